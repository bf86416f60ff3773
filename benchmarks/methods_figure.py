"""The method comparison figure: `python -m benchmarks.methods_figure > methods.svg`."""

from collections.abc import Iterator

import numpy as np

from covey.learn.datasets import DATASETS, Dataset
from covey.learn.formatting import MARKER_STYLES
from covey.learn.views import JsonObject, build_comparison_view

_METHODS = ("kmeans", "gmm", "ward", "single", "dbscan", "hdbscan", "meanshift", "spectral")
_WIDTH, _HEIGHT, _PANEL_SPACING, _LEFT, _TOP = 132, 99, 6, 100, 28


def render_figure() -> str:
    """Return an SVG grid with a row per method and a column per data set."""
    colors, shapes = MARKER_STYLES["colors"], MARKER_STYLES["shapes"]
    width = _LEFT + len(DATASETS) * (_WIDTH + _PANEL_SPACING)
    height = _TOP + (len(_METHODS) + 1) * (_HEIGHT + _PANEL_SPACING) + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="13" fill="#1c2430">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _render_marker(-1, shapes[0], "#8a93a0", 0.28),
        *(
            _render_marker(label, *style, 0.48)
            for label, style in enumerate(zip(shapes, colors, strict=False))
        ),
    ]
    for column, dataset in enumerate(DATASETS.values()):
        left = _LEFT + column * (_WIDTH + _PANEL_SPACING)
        parts.append(_render_centered_text(left, 19, dataset.title))
        comparison = build_comparison_view(
            dataset.generate_points(0), dataset.k, scale=True, methods=_METHODS
        )
        for row, tile in enumerate([*comparison["tiles"][1:], comparison["tiles"][0]]):
            top = _TOP + row * (_HEIGHT + _PANEL_SPACING)
            if not column:
                parts.append(f'<text x="12" y="{top + _HEIGHT // 2 + 4}">{tile["method"]}</text>')
            parts += [
                f'<g transform="translate({left} {top})">',
                *_render_panel(dataset, tile),
                "</g>",
            ]
        parts.append(_render_centered_text(left, height - 8, f"verdict: {comparison['verdict']}"))
    return "\n".join([*parts, "</svg>"])


def _render_centered_text(left: int, y: int, text: str) -> str:
    return f'<text x="{left + _WIDTH // 2}" y="{y}" text-anchor="middle">{text}</text>'


def _render_marker(label: int, shape: str, color: str, size: float) -> str:
    path = f'<path d="{shape}" fill="{color}" transform="scale({size})"/>'
    return f'<marker id="m{label}" overflow="visible">{path}</marker>'


def _render_panel(dataset: Dataset, tile: JsonObject) -> Iterator[str]:
    """Draw each cluster as an invisible polyline with markers, which keeps the file small."""
    low, high = np.array([axis[1:] for axis in dataset.axes]).T
    fractions = (dataset.generate_points(0) - low) / (high - low)
    coordinates = np.round(fractions * (_WIDTH, -_HEIGHT) + (0, _HEIGHT)).astype(int)
    yield f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="5" fill="#f5f6f8"/>'
    for label in np.unique(tile["labels"]):
        cluster_coordinates = coordinates[tile["labels"] == label]
        points = " ".join(
            map(
                str,
                np.vstack(
                    [cluster_coordinates[:1], cluster_coordinates, cluster_coordinates[-1:]]
                ).flat,
            )
        )
        marker = label if label < 0 else label % len(MARKER_STYLES["shapes"])
        yield f'<polyline points="{points}" fill="none" marker-mid="url(#m{marker})"/>'


if __name__ == "__main__":
    print(render_figure())
