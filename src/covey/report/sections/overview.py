"""The overview: the verdict, and each cluster's name, size, features and outcomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.column_titles import ColumnTitles
from covey.explain.explanation import ClusterDetails, ClusterExplanation
from covey.explain.outcomes import NOISE_INDEX, OVERALL_INDEX, Outcome
from covey.explain.profiles import CategoricalProfile
from covey.explain.value_format import format_percentage
from covey.report.html import (
    Html,
    insert_word_breaks,
    join_html,
    render_collapsed,
    render_interval,
    render_tag,
)
from covey.report.palette import MAX_EXPANDED_CLUSTERS, ClusterStyle, Palette
from covey.report.sections.selection import MIN_STABLE_JACCARD
from covey.utils.formatting import format_count

_MAX_LEVELS, _LEVEL_COVERAGE = 3, 0.9
# With more clusters, each shows fewer features and bars are scaled to the longest.
_COMPACT_LAYOUT_THRESHOLD = 8
_UNSTABLE_FLAG = render_tag(
    "a.flag", "fragile", href="#stability", title="It changes when rows are resampled."
)
_VERDICT_DESCRIPTIONS = {
    "distinct": "The rows fall into real groups, with clear gaps.",
    "overlapping": "The rows fall into real groups, but these blend into each other, so a row "
    "near a border could go either way.",
    "none": "The rows do not thin out between these slices. Slices are still a handy way to "
    "divide the rows, but the borders are a choice, not a discovery.",
}


@dataclass(frozen=True)
class _OutcomeColumn:
    """One statistic for each cluster, then for noise, then for the full table."""

    column: str
    statistic: str
    texts: list[Any]
    bar_lengths: Any = None  # In [0, 1].


def render_overview(explanation: ClusterExplanation) -> Html:
    run = explanation.run
    used_count = sum(use.used for use in explanation.column_usage.values())
    rfm_spec = run.table.schema.rfm_spec
    facts = [
        run.source_name,
        format_count(explanation.counts.row_count, "row")
        + (f", one per {rfm_spec.customer_column}" if rfm_spec else ""),
        f"{format_count(used_count, 'column')} used",
        run.weight_column and f"profiles and totals weighted by {run.weight_column}",
    ]
    return render_tag(
        "header.overview",
        render_tag("p.facts", " · ".join(filter(None, facts))),
        render_tag("h1", format_headline(explanation)),
        render_tag("p.verdict", _describe_verdict(explanation)),
        [render_tag("p.warning", warning) for warning in explanation.warnings],
        _render_cluster_table(explanation, Palette.from_explanation(explanation)),
    )


def format_headline(explanation: ClusterExplanation) -> str:
    run = explanation.run
    verdict = run.selection.verdict.kind
    if run.k < 2:
        return "All rows are noise" if run.k == 0 else "One group"
    if verdict == "none":
        return f"No natural groups: {run.k:,} slices"
    return f"{run.k:,} {verdict} groups" + ", as asked" * bool(run.config.k)


def _describe_verdict(explanation: ClusterExplanation) -> str:
    run = explanation.run
    if run.k < 2:
        outcome_text = "did not divide the rows" if run.k else "put no row in any group"
        return f"This run {outcome_text}. Try another method or setting."
    verdict = run.selection.verdict
    has_cuts = any(boundary.kind == "cut" for boundary in verdict.boundaries)
    caveat = " Some borders are only cuts through similar rows: see Borders below."
    return _VERDICT_DESCRIPTIONS[verdict.kind] + caveat * (has_cuts and verdict.kind != "none")


def _render_cluster_table(explanation: ClusterExplanation, palette: Palette) -> Html:
    run = explanation.run
    titles, has_noise = explanation.description.titles, explanation.counts.noise_count > 0
    is_comparison = run.k + has_noise > 1
    outcomes = [_format_outcome(item, titles) for item in explanation.outcomes if is_comparison]
    is_noise_disclosed = explanation.counts.noise_count >= explanation.min_disclosed_size
    full_bar_size = (
        max(style.size for style in palette.cluster_styles)
        if run.k > _COMPACT_LAYOUT_THRESHOLD
        else explanation.counts.row_count
    )
    weight_label = run.weight_column and f"Size, weighted by {run.weight_column}"
    style_fractions = np.bincount(
        palette.style_indices, explanation.counts.weighted_fractions, len(palette.all_styles)
    )
    headers = [
        render_tag("th", run.noun.title()),
        render_tag("th", "Size, unweighted" if run.weight_column else "Size"),
        weight_label and render_tag("th", weight_label),
        render_tag("th", "Why it matters, and what sets it apart"),
    ]
    headers += [
        render_tag(
            "th.outcome", render_tag("b", insert_word_breaks(outcome.column)), outcome.statistic
        )
        for outcome in outcomes
    ]

    def render_weighted_size(fraction: float, has_bar: bool = True) -> Html | None:
        if not weight_label:
            return None
        return render_tag(
            "td.outcome",
            render_tag("b", format_percentage(fraction)),
            has_bar and _render_bar(fraction),
            data_label=weight_label,
        )

    def render_row(style: ClusterStyle) -> Html:
        cluster = explanation.clusters[style.cluster_index] if style.id_text else None
        unstable_flag = (
            cluster and round(cluster.stability, 2) < MIN_STABLE_JACCARD and _UNSTABLE_FLAG
        )
        is_disclosed = (
            is_noise_disclosed if style.is_noise else cluster and not cluster.is_suppressed
        )
        return render_tag(
            "tr",
            render_tag("td.name", style.label, unstable_flag),
            render_tag(
                "td.size",
                render_tag("b", format_percentage(style.size / explanation.counts.row_count)),
                render_tag("small", format_count(style.size, "row")),
                _render_bar(min(1, style.size / full_bar_size)),
            ),
            render_weighted_size(style_fractions[palette.all_styles.index(style)]),
            render_tag(
                "td.features",
                is_disclosed and is_comparison and _render_highlight(explanation, style),
                cluster
                and _render_distinguishing_features(
                    cluster, 3 if run.k <= _COMPACT_LAYOUT_THRESHOLD else 2
                ),
            ),
            [
                _render_outcome_cell(
                    outcome, NOISE_INDEX if style.is_noise else style.cluster_index
                )
                if is_disclosed
                else render_tag("td.blank")
                for outcome in outcomes
            ],
            style=style.css,
            data_cluster=style.id_text or None,
        )

    total_row = bool(outcomes) and render_tag(
        "tr.overall",
        render_tag("td.name", "All rows"),
        render_tag(
            "td.size",
            render_tag("b", "100%"),
            render_tag("small", format_count(explanation.counts.row_count, "row")),
        ),
        render_weighted_size(1, has_bar=False),
        render_tag("td.features"),
        [_render_outcome_cell(outcome, OVERALL_INDEX) for outcome in outcomes],
    )

    def render_rows(styles: list[ClusterStyle], last_row: object = None) -> Html:
        return render_tag(
            "table.clusters",
            render_tag("thead", render_tag("tr", headers)),
            render_tag("tbody", map(render_row, styles), last_row),
        )

    collapsed = [
        style for style in palette.all_styles[MAX_EXPANDED_CLUSTERS:] if not style.is_noise
    ]
    expanded_table = render_rows(
        [style for style in palette.all_styles if style not in collapsed], total_row
    )
    percentage = format_percentage(
        sum(style.size for style in collapsed) / explanation.counts.row_count
    )
    count_text = format_count(run.k - MAX_EXPANDED_CLUSTERS, f"more {run.noun}")
    summary = f"{count_text}, with {percentage} of the rows"
    return join_html(
        [expanded_table, collapsed and render_collapsed(summary, render_rows(collapsed))]
    )


def _render_highlight(explanation: ClusterExplanation, style: ClusterStyle) -> Html:
    titles = explanation.disclosed_titles
    title = titles[style.cluster_index] if titles and not style.is_noise else ""
    return render_tag(
        "p.highlight",
        f"{explanation.highlights[style.cluster_index]}.",
        title and [" ", render_tag("small", f"For example: “{title}”")],
    )


def _render_distinguishing_features(cluster: ClusterDetails, max_items: int) -> Html:
    if cluster.is_suppressed:
        text = "Too few rows to describe without identifying them."
        return render_tag("ul.features", render_tag("li", render_tag("small", text)))
    items = [
        render_tag(
            "li", render_tag("b", feature.phrase), " ", render_tag("small", feature.evidence)
        )
        for feature in cluster.distinguishing_features[:max_items]
    ]
    if cluster.key_terms:
        terms = render_tag(
            "li.terms", [(render_tag("span", term), " ") for term in cluster.key_terms]
        )
        items = [terms, *items[: max_items - 1]]
    return render_tag(
        "ul.features",
        items or render_tag("li", render_tag("small", "Close to the whole table in every column.")),
    )


def _render_outcome_cell(outcome: _OutcomeColumn, cluster_index: int) -> Html:
    bar = (
        cluster_index != OVERALL_INDEX
        and outcome.bar_lengths is not None
        and _render_bar(outcome.bar_lengths[cluster_index])
    )
    label = f"{outcome.column}, {outcome.statistic}"
    return render_tag(
        "td.outcome", render_tag("b", outcome.texts[cluster_index]), bar, data_label=label
    )


def _render_bar(fraction: float) -> Html:
    return render_tag("span.track", render_interval("i", 0, fraction))


def _format_outcome(outcome: Outcome, titles: ColumnTitles) -> _OutcomeColumn:
    profile, statistic, values = outcome
    name, title = profile.column, titles[profile.column]
    if statistic == "fraction of total":
        texts = list(map(format_percentage, values))
        title = title.removeprefix("total ")
        return _OutcomeColumn(title, "share of total", texts, _scale_fraction_bars(values))
    if not isinstance(profile, CategoricalProfile):
        texts = [titles.format_number(value, name, profile.column_type) for value in values]
        has_bars = profile.column_type == "number" and statistic != "total"
        bars = _scale_to_maximum(values) if has_bars else None
        return _OutcomeColumn(titles.format_heading(name), statistic, texts, bars)
    labels = [titles.get_level_label(name, level) for level in profile.levels]
    if profile.is_binary:
        fractions = values[:, index := profile.positive_level_index]
        texts = list(map(format_percentage, fractions))
        statistic_text = f"share “{labels[index]}”"
        return _OutcomeColumn(title, statistic_text, texts, _scale_fraction_bars(fractions))
    return _OutcomeColumn(title, "commonest", [_render_top_levels(labels, row) for row in values])


def _render_top_levels(labels: list[str], fractions: Floats) -> Any:
    """List the most frequent levels, since the mode alone may cover a minority of the cluster."""
    order = np.argsort(-fractions, kind="stable")[:_MAX_LEVELS]
    preceding_fractions = fractions[order].cumsum() - fractions[order]
    lines = [
        render_tag(
            "span.line",
            labels[index],
            " ",
            render_tag("small", format_percentage(fractions[index])),
        )
        for index in order[(preceding_fractions < _LEVEL_COVERAGE) & (fractions[order] > 0)]
    ]
    return lines or "missing"


def _scale_fraction_bars(fractions: Any) -> Any:
    return (
        _scale_to_maximum(np.append(fractions[:OVERALL_INDEX], 0))
        if len(fractions) - 2 > _COMPACT_LAYOUT_THRESHOLD
        else np.nan_to_num(fractions).clip(0, 1)
    )


def _scale_to_maximum(values: Any) -> Any:
    values = np.nan_to_num(values).clip(0)
    return values / values.max() if values.max() > 0 else None
