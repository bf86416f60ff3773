"""Assignment of new rows to a saved model: sizes, drift, and who moved."""

from pathlib import Path

from covey.app.documents import Keywords, Lineage
from covey.app.messages import build_message, reword_text
from covey.app.tasks import store
from covey.app.tasks.models import load_uploaded_model
from covey.errors import InputError
from covey.explain.summary import build_transitions_summary
from covey.explain.summary_schema import AssignmentSummary
from covey.explain.transitions import ClusterTransitions
from covey.explain.value_format import format_percentage
from covey.report.html import Html, render_interval, render_table, render_tag
from covey.report.palette import COLORS, ClusterStyle
from covey.utils.formatting import format_count
from covey.web.server import JsonObject
from covey.workflow.assignment import Assignment
from covey.workflow.naming import NOISE_NAME

_MAX_LISTED_MOVERS, _MAX_LISTED_TRANSITIONS = 100, 10


def assign_rows(
    lineage: Lineage, model_path: Path, path: Path | None, options: Keywords
) -> JsonObject:
    """Return the view of the assignment, or only that of the model if there is no `path`."""
    model = load_uploaded_model(model_path)
    schema = model.record.preprocessor.schema
    view: JsonObject = {
        "title": f"A model of {format_count(model.k, 'group')}",
        "model_k": model.k,
        "model_columns": [spec.name for spec in (schema.rfm_spec or schema).parse_specs],
        "write_options": {},
    }
    if path is None:
        return view
    earlier, id_column = options.pop("earlier", None), options.pop("id_column", None)
    assignment = model.assign(path, **options)
    summary = assignment.summary()
    store.save_checkpoint(lineage, assignment)
    notes = [
        f"{name}: {format_count(row_count, 'row')} with a category that is new."
        for name, row_count in summary["unseen"].items()
    ]
    if summary["fits_nowhere"]:
        notes.append(f"Far from every group: {format_count(summary['fits_nowhere'], 'row')}.")
    view |= {
        "title": f"{format_count(summary['rows'], 'row')} assigned",
        "html": _render_sizes(summary),
        "clusters": summary["groups"],
        "noise_count": summary["noise"],
        "column_names": list(summary["columns"]),
        "drift_text": reword_text(summary["drift"]["advice"]),
        "has_drift": summary["drift"]["refit"],
        "notes": [build_message(note) for note in (*notes, *summary["notes"])],
    }
    return view | _compare_labels(assignment, earlier, id_column) if earlier else view


def _compare_labels(assignment: Assignment, earlier: Path, id_column: str | None) -> JsonObject:
    table = assignment.table
    id_names = (name for name, column in table.columns.items() if column.column_type == "id")
    id_column = id_column or next(id_names, None)
    if not id_column:
        return {
            "moves_error": build_message("Choose the column that identifies a row in both files.")
        }
    try:
        transitions = assignment.moves(earlier, id_column)
    except InputError as error:  # The assignment itself stands.
        return {"moves_error": build_message(str(error).replace(str(earlier), earlier.name))}
    summary = build_transitions_summary(transitions)
    return {
        "write_options": {"earlier": earlier, "id_column": id_column},
        "id_column": transitions.id_column,
        "moves": {key: count for key, count in summary.items() if key != "counts"},
        "moves_html": _render_transitions(transitions, assignment.names),
    }


def _render_sizes(summary: AssignmentSummary) -> Html:
    rows = []
    for index, cluster in enumerate(summary["groups"]):
        color, share = COLORS[cluster["id"] % len(COLORS)], cluster["share"]
        style = ClusterStyle(index, str(cluster["id"]), cluster["name"], 0, color, "circle")
        change = round(100 * share) - round(100 * cluster["trained_share"])
        rows.append(
            [
                style.label,
                render_tag("span.track", render_interval("i", 0, share), style=style.css),
                f"{cluster['size']:,}",
                format_percentage(share),
                format_percentage(cluster["trained_share"]),
                f"{change:+} point{'s' * (abs(change) > 1)}" if change else "none",
            ]
        )
    if noise := summary["noise"]:
        rows.append(["In no group", "", f"{noise:,}", format_percentage(noise / summary["rows"])])
    headers = ["Group", "", "Rows", "Share now", "Share before", "Change"]
    return render_table("shares", headers, rows, 2)


def _render_transitions(transitions: ClusterTransitions, names: list[str]) -> Html:
    def format_names(source: int, target: int) -> list[str]:
        return [transitions.earlier_names[source], [*names, NOISE_NAME][target]]

    changes = sorted(
        ((count, pair) for pair, count in transitions.counts.items() if pair[0] != pair[1]),
        reverse=True,
    )
    rows = [[*format_names(*pair), f"{count:,}"] for count, pair in changes]
    movers = [
        [row_id, *format_names(source, target)]
        for row_id, source, target in transitions.movers[:_MAX_LISTED_MOVERS]
    ]
    return render_tag(
        "div",
        movers
        and [
            render_tag("h3", "The commonest moves"),
            render_table("moves", ["From", "To", "Rows"], rows[:_MAX_LISTED_TRANSITIONS], 2),
            render_tag(
                "details",
                render_tag(
                    "summary", f"List {len(movers):,} of the {len(transitions.movers):,} moves"
                ),
                render_table("moves", [transitions.id_column, "From", "To"], movers, 3),
            ),
        ],
    )
