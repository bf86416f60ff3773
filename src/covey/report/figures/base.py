"""Builders of Plotly layouts, traces and annotations, shared by all figures."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.report.palette import ClusterStyle

TEXT_COLOR, SECONDARY_COLOR, GRID_COLOR = "#1c2430", "#5b6675", "#e3e7ec"
_FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, Arial, sans-serif"
_MARKER_SIZE_FACTORS = {
    "square": 0.9,
    "diamond": 0.95,
    "triangle-up": 1.3,
    "triangle-down": 1.3,
    "star": 1.15,
    "x": 0.8,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[dict[str, Any]]
    layout: dict[str, Any]


def escape_label(text: str, max_length: int = 70) -> str:
    """Truncate and escape user text, in which Plotly would interpret tags and `%{x}`."""
    text = text if len(text) <= max_length else text[: max_length - 1] + "…"
    return escape(text, quote=False).replace("%{", "%&#123;")


def round_significant(values: Any, digit_count: int = 4) -> list[float]:
    return [float(f"{value:.{digit_count}g}") for value in np.asarray(values).tolist()]


def find_plane_neighbors(points: Floats, neighbor_count: int) -> Ints:
    """Return the indices of the nearest other points, for a figure's 2-D `points` of unit scale.

    Time and memory are quadratic, but a k-d tree takes seconds to compile on a first run.
    """
    x, y = points.astype(np.float32).T
    distances = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
    np.fill_diagonal(distances, np.inf)
    return np.argpartition(distances, neighbor_count - 1)[:, :neighbor_count]


def build_layout(
    height: int, x_axis: dict[str, Any], y_axis: dict[str, Any], **overrides: Any
) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 24, "b": 8},
        "font": {"family": _FONT, "size": 12, "color": SECONDARY_COLOR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "align": "left", "font": {"color": TEXT_COLOR}},
        "showlegend": False,
        "xaxis": x_axis,
        "yaxis": y_axis,
    } | overrides


def build_axis(title: str = "", **overrides: Any) -> dict[str, Any]:
    heading = {"text": title, "standoff": 8, "font": {"size": 12}}
    return {
        "title": heading,
        "gridcolor": GRID_COLOR,
        "zeroline": False,
        "automargin": True,
    } | overrides


def build_scatter_trace(
    style: ClusterStyle, x: Any, y: Any, hover_texts: list[str], size: Any, opacity: float = 1
) -> dict[str, Any]:
    """Build one cluster's trace. `hover_texts` must already be escaped by `escape_label`."""
    size = np.round(np.multiply(size, _MARKER_SIZE_FACTORS.get(style.shape, 1)), 1).tolist()
    return {
        "type": "scatter",
        "mode": "markers",
        "name": escape_label(style.title),
        "x": x,
        "y": y,
        "hovertext": hover_texts,
        "hovertemplate": f"<b>{escape_label(style.title)}</b><br>%{{hovertext}}<extra></extra>",
        "marker": {
            "color": style.color,
            "symbol": style.shape,
            "size": size,
            "opacity": opacity,
            "line": {"width": 0},
        },
    }


def build_annotation(
    text: str, x: float, y: float, color: str = TEXT_COLOR, **overrides: Any
) -> dict[str, Any]:
    """Build a boxed label at (x, y)."""
    return {
        "text": f"<b>{text}</b>",
        "x": x,
        "y": y,
        "showarrow": False,
        "font": {"color": TEXT_COLOR, "size": 12},
        "bgcolor": "rgba(255,255,255,.9)",
        "bordercolor": color,
        "borderwidth": 1.5,
        "borderpad": 2,
    } | overrides


def build_horizontal_line(height: float, text: str) -> dict[str, Any]:
    """Build a labeled dashed line at y = `height`."""
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": height,
        "y1": height,
        "line": {"color": TEXT_COLOR, "width": 1, "dash": "dash"},
        "label": {
            "text": f"  {text}",
            "textposition": "start",
            "font": {"color": TEXT_COLOR, "size": 12},
        },
    }
