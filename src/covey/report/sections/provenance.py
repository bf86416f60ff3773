"""Provenance sections: how each column was used, and the command that repeats the run."""

import shlex
from collections import defaultdict
from typing import Any

from covey.explain.diagnostic_folding import format_diagnostics
from covey.explain.disclosure import redact_diagnostics
from covey.explain.explanation import ClusterExplanation
from covey.report.html import Html, render_collapsed, render_section, render_table, render_tag
from covey.utils.formatting import format_count

_MAX_EXPANDED_NAMES, _MAX_EXPANDED_DIAGNOSTICS = 30, 15


def render_column_usage(explanation: ClusterExplanation) -> Html:
    by_reason: dict[bool, dict[str, list[str]]] = {
        True: defaultdict(list),
        False: defaultdict(list),
    }
    for name, use in explanation.column_usage.items():
        missing_text = f" ({use.missing:,} missing)" * (use.missing > 0)
        by_reason[use.used][use.why].append(name + missing_text)
    parts = []
    for used, title, header in ((True, "Used", "How"), (False, "Left out", "Why")):
        if reasons := by_reason[used]:
            rows = [[reason, _render_column_names(names)] for reason, names in reasons.items()]
            count_text = format_count(sum(map(len, reasons.values())), "column")
            parts += [
                render_tag("h3", f"{title}: {count_text}"),
                render_table("columns", [header, "Columns"], rows, 2),
            ]
    columns = explanation.run.table.columns
    # A diagnostic may quote cells, so those on columns without a profile are dropped.
    omitted = columns.keys() - {profile.column for profile in explanation.description.profiles}
    diagnostics = redact_diagnostics(explanation.diagnostics, columns, omitted)
    if items := [render_tag("li", message) for message in format_diagnostics(diagnostics)]:
        parts += [
            render_tag("h3", "Repairs and notes"),
            render_tag("ul.notes", items[:_MAX_EXPANDED_DIAGNOSTICS]),
        ]
        if collapsed := items[_MAX_EXPANDED_DIAGNOSTICS:]:
            parts.append(
                render_collapsed(
                    format_count(len(collapsed), "more note"), render_tag("ul.notes", collapsed)
                )
            )
    return render_section("The data", "", parts)


def _render_column_names(names: list[str]) -> Any:
    collapsed = names[_MAX_EXPANDED_NAMES:]
    collapsed_html = collapsed and render_collapsed(
        f"{len(collapsed):,} more", ", ".join(collapsed)
    )
    return [", ".join(names[:_MAX_EXPANDED_NAMES]), collapsed_html]


def format_repeat_commands(explanation: ClusterExplanation) -> list[str]:
    """Return the shell command that repeats the run, then one for each edit."""
    run, edits = explanation.run, explanation.edits
    return [
        run.config.format_command(run.source_name) + " --out DIR" * bool(edits),
        *(shlex.join(["covey", "edit", "DIR", *edit.format_arguments()]) for edit in edits),
    ]


def render_repeat_command(explanation: ClusterExplanation) -> Html:
    run = explanation.run
    subject = "these commands give" if explanation.edits else "this command gives"
    introduction = f"With the same file, {subject} the same {run.noun}s."
    if not run.source_name:
        introduction = (
            "This run was made in Python. With the table in a file, the command would be:"
        )
    cluster_command, *edit_commands = format_repeat_commands(explanation)
    program, *arguments = cluster_command.split(" ")
    # The spans prevent line breaks inside a flag.
    command = [program, [(" ", render_tag("span", argument)) for argument in arguments]]
    command += ["\n" + edit_command for edit_command in edit_commands]
    edits = [render_tag("li", str(edit)) for edit in explanation.edits]
    return render_section(
        "Repeat this run",
        introduction,
        render_tag("pre", render_tag("code", command)),
        edits and [render_tag("h3", "Edits"), render_tag("ol.notes", edits)],
    )
