"""Sections for each cluster's rules and exemplar rows, and for the outliers."""

from typing import Any

from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import NumericProfile, Profile
from covey.explain.value_format import format_percentage, format_value
from covey.report import redaction
from covey.report.html import (
    Html,
    insert_word_breaks,
    render_collapsed,
    render_section,
    render_table,
    render_tag,
)
from covey.report.palette import MAX_EXPANDED_CLUSTERS, ClusterStyle, Palette
from covey.table.cycles import BEARING, wrap_values
from covey.utils.formatting import format_count

_MAX_RULES_PER_CLUSTER, _MAX_EXEMPLAR_COLUMNS = 3, 3
_LOW_FIDELITY, _MIN_RULE_PRECISION = 0.8, 1 / 3
_ROW_NUMBERING_HINT = "Row 1 is the first below the header of labels.csv."


def render_rules(explanation: ClusterExplanation) -> Html | None:
    run = explanation.run
    if run.k < 2 or explanation.description.is_suppressed.all():
        return None
    disclosable = redaction.get_disclosable_profiles(explanation)
    introduction = f"The most typical rows of each {run.noun}. {_ROW_NUMBERING_HINT}"
    palette = Palette.from_explanation(explanation)
    if not disclosable and not explanation.rules:  # For example documents, whose text is redacted.
        table_rows = [
            [
                style.label,
                _format_row_numbers(
                    explanation, explanation.clusters[style.cluster_index].exemplar_rows
                ),
            ]
            for style in palette.cluster_styles
        ]
        return render_section(
            "Typical rows",
            introduction,
            render_table("rows", [run.noun.title(), "Rows"], table_rows, 2),
        )
    cards = [_render_card(explanation, style, disclosable) for style in palette.disclosed_styles]
    if explanation.rules:
        fidelity = explanation.rule_fidelity
        introduction = (
            f"Simple rules put {format_percentage(fidelity)} of the rows in their own {run.noun}"
            + (", so take them as a sketch. " if fidelity < _LOW_FIDELITY else ". ")
            + f"“Covers” is the share of the {run.noun} that a rule finds, and “right” the share "
            f"of the rows it finds that belong. {_ROW_NUMBERING_HINT}"
        )
    collapsed = cards[MAX_EXPANDED_CLUSTERS:]
    return render_section(
        "Rules and typical rows" if explanation.rules else "Typical rows",
        introduction,
        render_tag("div.cards.two-column", cards[:MAX_EXPANDED_CLUSTERS]),
        collapsed
        and render_collapsed(
            format_count(len(collapsed), f"more {run.noun}"),
            render_tag("div.cards.two-column", collapsed),
        ),
    )


def _render_card(
    explanation: ClusterExplanation, style: ClusterStyle, disclosable: dict[str, Profile]
) -> Html:
    cluster = explanation.clusters[style.cluster_index]
    precise_rules = [
        (text, rule)
        for text, rule in cluster.rules
        if rule.correct_count >= _MIN_RULE_PRECISION * rule.matched_count
    ]
    table_rows = [
        [
            text,
            format_percentage(
                rule.correct_count / max(explanation.numbering.sizes[style.cluster_index], 1)
            ),
            format_percentage(rule.correct_count / max(rule.matched_count, 1)),
        ]
        for text, rule in precise_rules[:_MAX_RULES_PER_CLUSTER]
    ]
    omitted_count = len(precise_rules) - len(table_rows)
    feature_columns = [f.column for f in cluster.distinguishing_features if f.column in disclosable]
    names = dict.fromkeys([*feature_columns, *disclosable])
    columns = list(names)[:_MAX_EXEMPLAR_COLUMNS] if explanation.run.config.reveal_rows else []
    row_numbers = [redaction.format_row_number(explanation, row) for row in cluster.exemplar_rows]
    cells = [
        redaction.format_cells(explanation, disclosable[name], cluster.exemplar_rows)
        for name in columns
    ]
    return render_tag(
        "article.card",
        render_tag("h3", style.label),
        table_rows and render_table("rules", ["Rule", "covers", "right"], table_rows),
        omitted_count > 0
        and render_tag("p.note", f"{format_count(omitted_count, 'narrower rule')}: see rules.sql."),
        explanation.rules
        and not table_rows
        and render_tag("p.note", "No simple rule picks it out."),
        render_table(
            "exemplars",
            ["Typical row", *map(insert_word_breaks, columns)],
            zip(row_numbers, *cells, strict=True),
        )
        if columns
        else render_tag(
            "p.note", f"Typical rows: {_format_row_numbers(explanation, cluster.exemplar_rows)}"
        ),
        style=style.css,
    )


def _format_row_numbers(explanation: ClusterExplanation, rows: list[int]) -> str:
    return ", ".join(redaction.format_row_number(explanation, row) for row in rows)


def render_outliers(explanation: ClusterExplanation) -> Html:
    run = explanation.run
    palette = Palette.from_explanation(explanation)
    disclosable = redaction.get_disclosable_profiles(explanation)
    table_rows = [
        [
            redaction.format_row_number(explanation, row),
            palette.get_named_style(explanation, explanation.numbering.cluster_indices[row]).label,
            render_tag(
                "ul.features",
                (
                    render_tag("li", cause)
                    for cause in _render_causes(explanation, disclosable, row, names)
                ),
            ),
        ]
        for row, names in run.outliers.top_outliers
    ]
    content = render_table(
        "outliers", ["Row", run.noun.title(), "What makes it unusual"], table_rows, 3
    )
    if all(
        run.table.columns[name].column_type == "text"
        for _, names in run.outliers.top_outliers
        for name in names
    ):
        row_numbers = _format_row_numbers(
            explanation, [row for row, _ in run.outliers.top_outliers]
        )
        content = render_tag("p", f"By their wording: {row_numbers}.")
    return render_section(
        "Unusual rows",
        "The rows least like any others, the most unusual first. Unusual does not mean wrong: "
        f"these are the ones to check. {_ROW_NUMBERING_HINT}",
        content,
    )


def _render_causes(
    explanation: ClusterExplanation, disclosable: dict[str, Profile], row: int, names: list[str]
) -> list[Any]:
    run = explanation.run
    causes: dict[str, Any] = {}
    cluster_index = explanation.numbering.cluster_indices[row]
    for name in names:
        if (profile := disclosable.get(name)) is None:
            column_type = run.table.columns[name].column_type
            text = {"location": "its location", "text": "its wording"}.get(column_type, name)
            causes[text] = text
            continue
        if not run.config.reveal_rows:
            causes[name] = [
                name,
                " ",
                render_tag("b", _describe_deviation(explanation, profile, row)),
            ]
            continue
        cell = redaction.format_cells(explanation, profile, [row])[0]
        causes[name] = [name, " ", render_tag("b", cell)]
        if isinstance(profile, NumericProfile) and cell != "missing":
            median = format_value(
                profile.medians[cluster_index], profile.column_type, profile.column
            )
            scope_text = f"in its {run.noun}" if cluster_index >= 0 else "overall"
            causes[name] += [" ", render_tag("small", f"against a median of {median} {scope_text}")]
    return list(causes.values())


def _describe_deviation(explanation: ClusterExplanation, profile: Profile, row: int) -> str:
    """Return the direction of a cell from its cluster's median, or "" if that is not disclosed."""
    cluster_index = explanation.numbering.cluster_indices[row]
    if not isinstance(profile, NumericProfile) or (
        cluster_index >= 0 and explanation.description.is_suppressed[cluster_index]
    ):
        return ""
    offset = (
        explanation.run.table.columns[profile.column].data[row] - profile.medians[cluster_index]
    )
    if profile.cycle:
        offset = wrap_values(offset, -profile.cycle.period / 2, profile.cycle.period)
        if profile.column_type in (BEARING, "cyclic"):
            return "unlike the usual" if abs(offset) > 0 else ""
    is_temporal = profile.column_type == "date" or profile.cycle
    words = ("earlier", "later") if is_temporal else ("lower", "higher")
    return f"{words[int(offset > 0)]} than usual" if abs(offset) > 0 else ""
