"""Each cluster's mean curve with a band of one standard deviation, in one panel per cluster."""

import math
from textwrap import wrap
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.explanation import ClusterExplanation
from covey.explain.series_curves import SeriesCurves
from covey.report.figures.base import (
    TEXT_COLOR,
    Chart,
    build_axis,
    build_layout,
    escape_label,
    round_significant,
)
from covey.report.palette import ClusterStyle, Palette

_MAX_PANELS, _MAX_POINTS, _TICK_COUNT = 24, 1000, 5
_PANEL_HEIGHT, _TITLE_HEIGHT, _TICK_HEIGHT = 250, 40, 40  # In pixels.
_TITLE_WIDTH = 120  # In characters, over all panels of a row.
_BAND_OPACITY, _REFERENCE_COLOR = 0.22, "#c5ccd6"
_MAX_REFERENCE_CURVES = 8


def build_series_chart(explanation: ClusterExplanation) -> Chart | None:
    """Return None unless the rows were clustered as series."""
    if (curves := explanation.description.series_curves) is None:
        return None
    styles = [
        style
        for style in Palette.from_explanation(explanation).cluster_styles
        if not style.is_suppressed and not np.isnan(curves.means[style.cluster_index]).all()
    ][:_MAX_PANELS]
    if not styles:
        return None
    names = curves.encoder.columns
    points = np.unique(np.linspace(0, len(names) - 1, _MAX_POINTS).round().astype(int))
    tick_step = math.ceil(len(names) / _TICK_COUNT) if len(names) > 2 * _TICK_COUNT else 1
    ticks = list(range(0, len(names), tick_step))
    column_count = 2 if len(styles) in (2, 4) else min(3, len(styles))
    row_count = math.ceil(len(styles) / column_count)
    height = _PANEL_HEIGHT * row_count
    layout = build_layout(height, {}, {}, margin={"l": 8, "r": 12, "t": 4, "b": 8}, annotations=[])
    traces = []
    for panel, style in enumerate(styles):
        row, column = divmod(panel, column_count)
        suffix = str(panel + 1) * bool(panel)
        left, top = column / column_count, 1 - (row * _PANEL_HEIGHT + _TITLE_HEIGHT) / height
        bottom = 1 - ((row + 1) * _PANEL_HEIGHT - _TICK_HEIGHT * (row < row_count - 1)) / height
        layout[f"xaxis{suffix}"] = build_axis(
            domain=[left, left + 0.94 / column_count],
            anchor=f"y{suffix}",
            tickvals=ticks,
            ticktext=[escape_label(names[index], 12) for index in ticks],
            range=[-0.5, len(names) - 0.5],
        )
        layout[f"yaxis{suffix}"] = build_axis(
            domain=[max(bottom, 0), top], anchor=f"x{suffix}", showticklabels=not column
        ) | ({"matches": "y"} if panel else {})
        title = "<br>".join(map(escape_label, wrap(style.title, _TITLE_WIDTH // column_count)[:2]))
        layout["annotations"].append(_build_title(title, left, top))
        others = styles if len(styles) <= _MAX_REFERENCE_CURVES else []
        for trace in _build_panel_traces(curves, style, others, points):
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
    caption = _format_caption(explanation, curves, len(styles))
    return Chart("Shapes", caption, traces, layout)


def _build_panel_traces(
    curves: SeriesCurves, style: ClusterStyle, others: list[ClusterStyle], points: Any
) -> list[dict[str, Any]]:
    def build_line(values: Floats, color: str, width: float) -> dict[str, Any]:
        y = [None if math.isnan(value) else value for value in round_significant(values[points])]
        line = {"color": color, "width": width}
        return {"type": "scatter", "mode": "lines", "x": points.tolist(), "y": y, "line": line}

    means, deviations = curves.means[style.cluster_index], curves.deviations[style.cluster_index]
    traces = [
        build_line(curves.means[other.cluster_index], _REFERENCE_COLOR, 1) | {"hoverinfo": "skip"}
        for other in others
        if other is not style
    ]
    shown = points[~np.isnan(means[points])]
    outline = np.append((means + deviations)[shown], (means - deviations)[shown][::-1])
    band = {
        "type": "scatter",
        "mode": "none",
        "x": [*shown.tolist(), *shown[::-1].tolist()],
        "y": round_significant(outline),
        "fill": "toself",
        "fillcolor": style.color,
        "opacity": _BAND_OPACITY,
        "hoverinfo": "skip",
    }
    mean = build_line(means, style.color, 2.5) | {
        "name": escape_label(style.title),
        "hovertext": [escape_label(curves.encoder.columns[index]) for index in points],
        "hovertemplate": "%{hovertext}: %{y}<extra></extra>",
    }
    return [*traces, band, mean]


def _build_title(text: str, left: float, bottom: float) -> dict[str, Any]:
    return {
        "text": f"<b>{text}</b>",
        "x": left,
        "y": bottom,
        "xref": "paper",
        "yref": "paper",
        "xanchor": "left",
        "yanchor": "bottom",
        "align": "left",
        "showarrow": False,
        "font": {"color": TEXT_COLOR, "size": 12},
    }


def _format_caption(explanation: ClusterExplanation, curves: SeriesCurves, panel_count: int) -> str:
    noun, counts = explanation.run.noun, explanation.counts
    sentences = [f"Each {noun}'s mean curve, with a band of one standard deviation on each side."]
    if curves.encoder.is_normalized:
        sentences.append("Every row is first scaled to a mean of 0 and a standard deviation of 1.")
    if curves.is_aligned:
        sentences.append("Rows are aligned in time, so a curve has the timing of a typical row.")
    if 1 < panel_count <= _MAX_REFERENCE_CURVES:
        sentences.append(f"Grey lines are the other {noun}s.")
    if any(explanation.column_usage[name].missing for name in curves.encoder.columns):
        sentences.append("Gaps are left out, and a curve stops where most rows have one.")
    is_drawn = curves.row_counts > 0
    if curves.row_counts.sum() < counts.cluster_sizes[is_drawn].sum():
        sentences.append(f"It is drawn from a sample of {curves.row_counts.sum():,} rows.")
    if panel_count < explanation.run.k:
        sentences.append(f"It shows {panel_count} of the {explanation.run.k:,} {noun}s.")
    return " ".join(sentences)
