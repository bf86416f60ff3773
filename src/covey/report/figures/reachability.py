"""The reachability plot of OPTICS."""

import numpy as np

from covey.explain.explanation import ClusterExplanation
from covey.report.figures.base import (
    Chart,
    build_axis,
    build_layout,
    escape_label,
    round_significant,
)
from covey.report.palette import Palette

_HEIGHT, _MAX_BARS = 300, 500
_VISIBLE_PERCENTILE, _HEADROOM = 95, 2


def build_reachability_chart(explanation: ClusterExplanation) -> Chart | None:
    details = explanation.run.selection.fit.details
    if (reachabilities := details.get("reachabilities")) is None or len(reachabilities) < 2:
        return None
    # The first row has no reachability. A bar shows the highest of its rows, which keeps the peaks.
    rows, reachabilities = details["ordered_rows"][1:], reachabilities[1:]
    bar_width = -(-len(rows) // _MAX_BARS)
    starts = np.arange(0, len(rows), bar_width)
    heights = np.maximum.reduceat(reachabilities, starts)
    palette = Palette.from_explanation(explanation)
    middle_rows = rows[np.minimum(starts + bar_width // 2, len(rows) - 1)]
    style_indices = palette.style_indices[explanation.numbering.cluster_indices[middle_rows]]
    traces = [
        {
            "type": "bar",
            "name": escape_label(style.title),
            "x": (starts[is_shown] + 1).tolist(),
            "y": round_significant(heights[is_shown]),
            "width": bar_width,
            "marker": {"color": style.color, "line": {"width": 0}},
            "hovertemplate": f"<b>{escape_label(style.title)}</b><br>%{{y}}<extra></extra>",
        }
        for index, style in enumerate(palette.all_styles)
        if (is_shown := style_indices == index).any()
    ]
    y_max = min(heights.max() * 1.05, _HEADROOM * np.percentile(heights, _VISIBLE_PERCENTILE))
    return Chart(
        "Reachability",
        "The rows in the order in which OPTICS visits them, and the distance at which each is "
        "reached. A valley is a dense region, and a peak is the way to the next."
        + " The highest peaks are cut off."
        * bool(y_max < heights.max()),
        traces,
        build_layout(
            _HEIGHT,
            build_axis("distinct rows, in order", showgrid=False),
            build_axis("distance", range=[0, float(y_max) or 1]),
            barmode="overlay",
        ),
    )
