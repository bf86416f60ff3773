"""A heat map of ranks in the marker columns of each cluster."""

from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.cluster_names import select_name_parts
from covey.explain.column_statistics import compute_fractional_ranks
from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import NumericProfile
from covey.report import redaction
from covey.report.figures.base import Chart, build_axis, build_layout, escape_label
from covey.report.palette import MAX_EXPANDED_CLUSTERS, ClusterStyle, Palette

_MAX_COLUMNS, _TARGET_STRIPE_COUNT, _MIN_STRIPES_PER_CLUSTER = 40, 160, 5
_COLOR_SCALE = [
    [0, "#2166ac"],
    [0.25, "#92c5de"],
    [0.5, "#f7f7f7"],
    [0.75, "#f4a582"],
    [1, "#b2182b"],
]
_COLOR_BAR = {
    "orientation": "h",
    "thickness": 8,
    "len": 200,
    "lenmode": "pixels",
    "y": 0,
    "yanchor": "top",
    "outlinewidth": 0,
    "tickvals": [0, 50, 100],
    "ticktext": ["lowest", "middle", "highest"],
}


def build_heatmap_chart(explanation: ClusterExplanation) -> Chart | None:
    run = explanation.run
    disclosable = redaction.get_disclosable_profiles(explanation).values()
    numeric_profiles = [p for p in disclosable if isinstance(p, NumericProfile) and p.is_used]
    styles = Palette.from_explanation(explanation).disclosed_styles
    if len(numeric_profiles) < 2 or len(styles) < 2:
        return None
    cluster_indices = [style.cluster_index for style in styles]
    titles, name_parts = explanation.description.titles, select_name_parts(explanation.description)
    named_columns = {part.column for index in cluster_indices for part in name_parts[index]}
    marker_profiles = _select_marker_columns(numeric_profiles, cluster_indices, named_columns)
    if len(styles) > MAX_EXPANDED_CLUSTERS:
        ranks = np.array([profile.mean_ranks[cluster_indices] for profile in marker_profiles])
        column_labels, widths = [escape_label(style.title) for style in styles], [1] * len(styles)
        caption = f"Each stripe is a {run.noun}, coloured by the mean rank of its rows."
    else:
        ranks, column_labels, widths = _compute_row_ranks(explanation, marker_profiles, styles)
        caption = (
            "Each stripe is a sampled row, coloured by its rank in each column."
            if run.config.reveal_rows
            else "Each stripe is a few sampled rows, coloured by their mean rank in each column."
        )
    ends = np.cumsum(widths) - 0.5
    trace = {
        "type": "heatmap",
        "z": [
            [None if rank != rank else round(100 * rank) for rank in row] for row in ranks.tolist()
        ],
        "hovertext": [column_labels] * len(marker_profiles),
        "hovertemplate": "%{hovertext}<br>%{y}: above %{z}% of rows<extra></extra>",
        "hoverongaps": False,
        "colorscale": _COLOR_SCALE,
        "zmin": 0,
        "zmax": 100,
        "colorbar": _COLOR_BAR,
    }
    prefix = f"{run.noun} " * (len(styles) <= 4)
    x_axis = build_axis(side="top", showgrid=False, tickangle=0, tickfont={"size": 11})
    x_axis |= {
        "tickvals": (ends - np.divide(widths, 2)).tolist(),
        "ticktext": [prefix + style.id_text for style in styles],
    }
    y_axis = build_axis(autorange="reversed", showgrid=False, tickfont={"size": 11})
    y_axis |= {
        "tickvals": list(range(len(marker_profiles))),
        "ticktext": [escape_label(titles[p.column], 28) for p in marker_profiles],
    }
    selection_text = (
        f" These are the {len(marker_profiles)} of {len(numeric_profiles):,} columns "
        f"that best mark a {run.noun}."
    )
    return Chart(
        "Column by column",
        caption + selection_text * (len(marker_profiles) < len(numeric_profiles)),
        [trace],
        build_layout(
            120 + max(15 * len(marker_profiles), 150),
            x_axis,
            y_axis,
            shapes=[_build_separator(x) for x in ends[:-1]],
        ),
    )


def _select_marker_columns(
    profiles: list[NumericProfile], cluster_indices: list[int], named_columns: set[str]
) -> list[NumericProfile]:
    """Select `named_columns`, then each cluster's most distinctive ones round-robin.

    The result is sorted by the cluster in which a column is highest.
    """
    lifts = np.array([profile.mean_ranks[cluster_indices] for profile in profiles]) - 0.5
    scores = np.where(lifts > 0, lifts, -0.7 * lifts)
    selected = [index for index, p in enumerate(profiles) if p.column in named_columns]
    scores[selected] = -1
    for iteration in range(min(_MAX_COLUMNS, len(profiles)) - len(selected)):
        selected.append(best := int(scores[:, iteration % len(cluster_indices)].argmax()))
        scores[best] = -1
    return [
        profiles[index]
        for index in sorted(selected, key=lambda index: (lifts[index].argmax(), index))
    ]


def _compute_row_ranks(
    explanation: ClusterExplanation, profiles: list[NumericProfile], styles: list[ClusterStyle]
) -> tuple[Floats, list[str], list[int]]:
    """Return the mean ranks and label of each stripe, and the stripe count of each cluster."""
    run, sample = explanation.run, explanation.description.sample
    stripe_size = explanation.min_disclosed_size
    stripes, column_labels, widths = [], [], []
    for style in styles:
        members = np.flatnonzero(sample.labels == style.cluster_index)
        count = round(_TARGET_STRIPE_COUNT * style.size / explanation.counts.row_count)
        count = min(len(members) // stripe_size, max(_MIN_STRIPES_PER_CLUSTER, count))
        positions = np.linspace(0, len(members) - 1, count * stripe_size).astype(int)
        stripes.append(members[positions].reshape(count, stripe_size))
        widths.append(count)
        column_labels += [
            f"{run.noun} {style.id_text}"
            + f", row {redaction.format_row_number(explanation, row)}" * run.config.reveal_rows
            for row in sample.rows[stripes[-1][:, 0]].tolist()
        ]
    sample_indices, ranks = np.concatenate(stripes), []
    for profile in profiles:
        values = run.table.columns[profile.column].data[sample.rows]
        stripe_ranks = compute_fractional_ranks(values, sample.weights)[sample_indices].mean(axis=1)
        ranks.append(np.where(np.isnan(values)[sample_indices].all(axis=1), np.nan, stripe_ranks))
    return np.array(ranks), column_labels, widths


def _build_separator(x: float) -> dict[str, Any]:
    line = {"color": "white", "width": 3}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}
