"""The profiles section: one card per column, with one row per cluster."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.explain.column_statistics import MEDIAN_INDEX
from covey.explain.column_titles import ColumnTitles
from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile
from covey.explain.value_format import format_percentage
from covey.io.text_normalization import tokenize_name
from covey.report.html import (
    Html,
    insert_word_breaks,
    render_collapsed,
    render_interval,
    render_section,
    render_tag,
)
from covey.report.palette import GRAY, Palette, render_legend
from covey.utils.formatting import format_count, format_list

_MAX_EXPANDED_ROWS, _MAX_TOTAL_ROWS, _MAX_EXPANDED_CARDS = 130, 400, 12
_MAX_CLUSTER_COLUMNS, _MAX_LEVEL_ROWS, _MAX_LEVEL_COLUMNS = 5, 7, 4
# Use a log scale if the range above the median is this many times that below.
_LOG_SCALE_SKEW = 6

CellRenderer = Callable[[int], Any]  # Takes a cluster index, or -1 for the full table.


def render_profiles(explanation: ClusterExplanation) -> Html | None:
    run = explanation.run
    if not explanation.description.profiles or explanation.description.is_suppressed.all():
        return None
    palette = Palette.from_explanation(explanation)
    ordered = sorted(
        explanation.description.profile_by_column.values(),
        key=lambda profile: (
            profile.column in run.masked_columns,
            profile.is_used,
            -(profile.importance if math.isnan(value := profile.explained_fraction) else value),
        ),
    )
    rows_per_card = len(palette.disclosed_styles) + 4
    expanded_count = int(
        np.clip(_MAX_EXPANDED_ROWS // rows_per_card // 3 * 3, 3, _MAX_EXPANDED_CARDS)
    )
    cards = [
        _render_card(explanation, palette, p)
        for p in ordered[: max(_MAX_TOTAL_ROWS // rows_per_card, expanded_count)]
    ]
    collapsed, omitted_count = cards[expanded_count:], len(ordered) - len(cards)
    return render_section(
        "Profiles",
        f"Each column in its own units, those that separate the {run.noun}s most coming first. "
        "A box spans the middle half of the rows, with a mark at the median, and its line spans "
        "nine rows in ten. “Explained” is the share of a column's variation that lies between "
        f"the {run.noun}s."
        + (f" All figures are weighted by {run.weight_column}." if run.weight_column else ""),
        render_legend(palette),
        render_tag("div.cards", cards[:expanded_count]),
        collapsed
        and render_collapsed(
            format_count(len(collapsed), "more column"), render_tag("div.cards", collapsed)
        ),
        omitted_count > 0
        and render_tag(
            "p.note", f"{format_count(omitted_count, 'further column')}: see summary.json."
        ),
    )


def _render_card(explanation: ClusterExplanation, palette: Palette, profile: Profile) -> Html:
    run, titles = explanation.run, explanation.description.titles
    if isinstance(profile, NumericProfile):
        cluster_indices = [style.cluster_index for style in palette.disclosed_styles]
        cells = _build_numeric_cells(profile, cluster_indices, titles)
        body = _render_rows_by_cluster(palette, *cells)
    elif profile.is_binary:
        body = _render_rows_by_cluster(palette, *_build_binary_cells(profile, titles))
    else:
        body = _render_level_table(palette, profile, titles)
    facts = [
        _describe_source(explanation, profile.column),
        f"{format_percentage(profile.explained_fraction)} explained by the {run.noun}s"
        * (run.k > 1 and not np.isnan(profile.explained_fraction)),
        f"{format_percentage(profile.missing_fractions[-1])} missing"
        * bool(profile.missing_fractions[-1]),
    ]
    flag = "not used" if profile.column in run.masked_columns else "described only"
    return render_tag(
        "article.card",
        render_tag(
            "h3",
            titles.format_heading(profile.column),
            not profile.is_used and render_tag("span.flag", flag),
        ),
        render_tag("p.note", " · ".join(filter(None, facts))),
        body,
    )


def _describe_source(explanation: ClusterExplanation, name: str) -> str:
    """Return a derived column's operands, or the heading if the title does not spell it."""
    for derived in explanation.description.derived_columns:
        if derived.column.name == name:
            return f"the {derived.operation} of {format_list(derived.operands)}"
    title = explanation.description.titles.format_heading(name)
    return "" if tokenize_name(title)[: len(tokenize_name(name))] == tokenize_name(name) else name


def _render_rows_by_cluster(palette: Palette, headers: Any, render_cells: CellRenderer) -> Html:
    rows = [
        render_tag(
            "tr",
            render_tag("th", style.badge),
            render_cells(style.cluster_index),
            style=style.css,
            title=style.name,
        )
        for style in palette.disclosed_styles
    ]
    return _render_profile_table(
        "",
        headers,
        [
            rows,
            render_tag(
                "tr.overall",
                render_tag("th", "all"),
                render_cells(-1),
                style=f"--cluster-color:{GRAY}",
            ),
        ],
    )


def _render_profile_table(css_class: str, headers: Any, rows: Any) -> Html:
    return render_tag(
        f"table.profile.{css_class}",
        render_tag("thead", render_tag("tr", render_tag("th"), headers)),
        render_tag("tbody", rows),
    )


def _build_numeric_cells(
    profile: NumericProfile, cluster_indices: list[int], titles: ColumnTitles
) -> tuple[Any, CellRenderer]:
    quantiles = profile.unwrapped_quantiles
    displayed = quantiles[[*cluster_indices, -1]]
    low, high = np.fmin.reduce(displayed, None), np.fmax.reduce(displayed, None)
    overall_median = quantiles[-1, MEDIAN_INDEX]
    is_log = (
        profile.column_type == "number"
        and low >= 0
        and high - overall_median > _LOG_SCALE_SKEW * (overall_median - low) > 0
    )
    positions = (quantiles - low) / ((overall_median - low) / 4 if is_log else 1)
    positions = np.log1p(positions.clip(0)) if is_log else positions
    positions = positions / (np.fmax.reduce(positions[[*cluster_indices, -1]], None) or 1)
    totals = profile.fractions_of_total if profile.is_used else None
    second_header = (
        "of total" if totals is not None else "mean" if profile.column_type == "number" else ""
    )

    def render_cells(cluster_index: int) -> Any:
        p05, p25, p50, p75, p95 = positions[cluster_index].tolist()
        box = p05 == p05 and [
            render_interval("i.whisker", p05, p95),
            render_interval("i.box", p25, p75),
            render_interval("i.median", p50, p50),
        ]
        _, lower, median, upper, _ = (
            titles.format_number(value, profile.column, profile.column_type)
            for value in profile.quantiles[cluster_index]
        )
        second_value = titles.format_number(profile.means[cluster_index], profile.column, "number")
        if totals is not None:
            second_value = format_percentage(totals[cluster_index] if cluster_index >= 0 else 1)
        return [
            render_tag(
                "td.wide", render_tag("span.range", box), title=f"Half lie from {lower} to {upper}"
            ),
            render_tag("td.number", render_tag("b", median)),
            second_header and render_tag("td.number", second_value),
        ]

    headers = [render_tag("th", "log scale" * bool(is_log)), render_tag("th.number", "median")]
    return [*headers, second_header and render_tag("th.number", second_header)], render_cells


def _build_binary_cells(
    profile: CategoricalProfile, titles: ColumnTitles
) -> tuple[Any, CellRenderer]:
    fractions = profile.level_fractions[:, index := profile.positive_level_index]
    widths = np.nan_to_num(fractions)
    label = titles.get_level_label(profile.column, profile.levels[index])
    header = render_tag("th.number", f"share “{label}”", colspan=2)
    return header, lambda cluster_index: [
        render_tag(
            "td.wide", render_tag("span.track", render_interval("i", 0, widths[cluster_index]))
        ),
        render_tag("td.number", render_tag("b", format_percentage(fractions[cluster_index]))),
    ]


def _render_level_table(
    palette: Palette, profile: CategoricalProfile, titles: ColumnTitles
) -> Html:
    """Render levels as rows, or as columns if there are too many clusters for the width."""
    has_level_rows = len(palette.disclosed_styles) <= _MAX_CLUSTER_COLUMNS
    level_count = len(profile.levels)
    are_options = profile.column_type == "multilabel"  # Their fractions cannot be added.
    max_levels = _MAX_LEVEL_ROWS * (1 + are_options) if has_level_rows else _MAX_LEVEL_COLUMNS
    max_fractions = np.fmax.reduce(profile.level_fractions, axis=0)
    displayed_count = max_levels if level_count > max_levels + 1 else level_count
    level_indices = np.sort(np.argsort(-max_fractions, kind="stable")[:displayed_count])
    names = [titles.get_level_label(profile.column, profile.levels[i]) for i in level_indices]
    table = profile.level_fractions[:, level_indices]
    if len(level_indices) < level_count and not are_options:
        names.append("the rest")
        table = np.column_stack(
            [table, np.delete(profile.level_fractions, level_indices, axis=1).sum(axis=1)]
        )
    labels = [
        render_tag("th.level", render_tag("span", insert_word_breaks(name)), title=name)
        for name in names
    ]

    def render_cells(fractions: Any) -> list[Html]:
        return [
            render_tag(
                "td.fraction",
                format_percentage(fraction),
                style=f"--intensity:{np.nan_to_num(fraction) / 2:.0%}",
            )
            for fraction in fractions
        ]

    if not has_level_rows:
        return _render_rows_by_cluster(
            palette, labels, lambda cluster_index: render_cells(table[cluster_index])
        )
    headers = [
        [
            render_tag("th.level", style.badge, title=style.name)
            for style in palette.disclosed_styles
        ],
        render_tag("th.level", "all"),
    ]
    rows = zip(
        labels,
        table[[*(style.cluster_index for style in palette.disclosed_styles), -1]].T,
        strict=True,
    )
    return _render_profile_table(
        "transposed",
        headers,
        [render_tag("tr", label, render_cells(fractions)) for label, fractions in rows],
    )
