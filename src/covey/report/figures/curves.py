"""Model selection curves: score by k, the elbow curve and DBSCAN's k-distance curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.compute import threads
from covey.evaluation.n_clusters import find_elbow
from covey.explain.explanation import ClusterExplanation
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.registry import METHODS
from covey.report.figures.base import (
    SECONDARY_COLOR,
    TEXT_COLOR,
    Chart,
    build_annotation,
    build_axis,
    build_horizontal_line,
    build_layout,
    round_significant,
)
from covey.report.figures.projection import embed_features
from covey.utils.linear_algebra import has_small_row_span, project_onto_row_span
from covey.utils.sampling import sample_rows

_HEIGHT = 290
_MAX_ELBOW_ROWS = 1000
_MIN_ELBOW_ROWS = 100
_MAX_ELBOW_ELEMENTS = 50_000
_DEFAULT_ELBOW_K = 10
_MAX_ELBOW_K = 16
_SCORE_CAPTIONS = {
    "score": "The best grouping of each size. Groups score higher if they stand apart from their "
    "neighbours, have no valley inside and describe the rows well.",
    "steadiness": "How alike the slices come out when the rows are resampled. Higher is steadier.",
    "ICL": "How well a mixture fits, less a price for its size and overlap. Lower is better.",
}


def build_score_chart(explanation: ClusterExplanation) -> Chart | None:
    """Plot the selection score of each k. Return None if only one k was scored."""
    run = explanation.run
    curves = dict(run.selection.curves)
    candidates = sorted(
        run.selection.fit.details.get("mixture_scores", ()), key=lambda score: -score.icl
    )
    curves["ICL"] = {k: icl for k, _, _, icl in candidates}
    name = next((name for name in _SCORE_CAPTIONS if len(curves.get(name, ())) > 1), None)
    if name is None:
        return None
    title = f"Each number of {run.noun}s, scored"
    return _build_chart_across_k(
        explanation, title, _SCORE_CAPTIONS[name], name, curves[name], {run.k: "chosen"}
    )


def build_elbow_chart(explanation: ClusterExplanation) -> Chart | None:
    """Plot short k-means runs on a sample. Return None if k-means does not represent the fit."""
    run = explanation.run
    row_count = _MAX_ELBOW_ELEMENTS // run.features.encoded_width
    row_count = min(_MAX_ELBOW_ROWS, max(_MIN_ELBOW_ROWS, row_count))
    rows = sample_rows(len(run.table), run.request.weights, row_count, seed=0)
    k_values = range(1, min(max(_DEFAULT_ELBOW_K, run.k + 4), len(rows) - 1) + 1)
    takes_k = METHODS[run.selection.method].accepts_k
    is_supported_metric = run.request.metric in ("euclidean", "cosine", "correlation")
    if not (takes_k and is_supported_metric and 3 < len(k_values) <= _MAX_ELBOW_K):
        return None
    points = embed_features(explanation, run.features.take_rows(rows))
    if has_small_row_span(points):
        points = project_onto_row_span(points)[0]

    def compute_mean_distance(k: int) -> float:
        return float(
            np.sqrt(run_kmeans(points, k, init="k-means++", n_init=2, max_iter=8).distances).mean()
        )

    distances = threads.map_items(compute_mean_distance, list(k_values))
    elbow_k = find_elbow(k_values, distances)
    sample_text = f" on a sample of {len(rows):,} rows" * (len(rows) < explanation.counts.row_count)
    caption = (
        f"From quick k-means runs{sample_text}. More centres are always nearer, and past the elbow "
        "they gain little. It is a rule of thumb, and played no part in the choice."
    )
    labels_by_k = {run.k: "used"} | {elbow_k: "elbow, used" if elbow_k == run.k else "elbow"}
    curve = dict(zip(k_values, distances, strict=True))
    return _build_chart_across_k(
        explanation, "Distance to the nearest centre", caption, "mean distance", curve, labels_by_k
    )


def build_k_distance_chart(explanation: ClusterExplanation) -> Chart | None:
    fit = explanation.run.selection.fit
    if (curve := fit.details.get("neighbor_distances")) is None:
        return None
    radius, percentiles = float(fit.settings["eps"]), np.linspace(0, 100, len(curve))
    y_max = min(float(curve[-1]), 4 * radius) * 1.05
    return Chart(
        "Distance to the neighbours",
        f"How far each row must reach to find {fit.settings['min_samples']:g} rows, sorted. "
        "Rows under the dashed radius are in dense regions. It was set near the bend.",
        [
            _build_line_trace(
                round_significant(percentiles), curve, "%{x:.0f}% of rows: within %{y}"
            )
            | {"mode": "lines"}
        ],
        build_layout(
            _HEIGHT,
            build_axis("share of rows", ticksuffix="%"),
            build_axis("distance", range=[0, max(y_max, 1.2 * radius)]),
            shapes=[build_horizontal_line(radius, f"radius {radius:.3g}")],
        ),
    )


def _build_chart_across_k(
    explanation: ClusterExplanation,
    title: str,
    caption: str,
    y_title: str,
    curve: Mapping[int, float],
    labels_by_k: Mapping[int, str],
) -> Chart:
    run = explanation.run
    k_values = sorted(map(int, curve))
    trace = _build_line_trace(k_values, [curve[k] for k in k_values], f"%{{x}} {run.noun}s: %{{y}}")
    trace["marker"] = {
        "size": [11 if k in labels_by_k else 6 for k in k_values],
        "color": ["#d55e00" if k == run.k else TEXT_COLOR for k in k_values],
        "opacity": 1,
    }
    arrow = {
        "showarrow": True,
        "arrowhead": 0,
        "arrowwidth": 1,
        "ax": 26,
        "standoff": 6,
        "arrowcolor": SECONDARY_COLOR,
    }
    annotations = [
        build_annotation(
            text, k, float(curve[k]), "white", ay=-26 - 22 * (k < max(labels_by_k)), **arrow
        )
        for k, text in labels_by_k.items()
        if k in curve
    ]
    x_axis = build_axis(
        f"number of {run.noun}s",
        showgrid=False,
        **({"dtick": 1} if k_values[-1] <= 16 else {}),
    )
    return Chart(
        title,
        caption,
        [trace],
        build_layout(_HEIGHT, x_axis, build_axis(y_title), annotations=annotations),
    )


def _build_line_trace(x: list[Any], y: Any, hover_template: str) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "x": x,
        "y": round_significant(y, 5),
        "line": {"color": TEXT_COLOR, "width": 1.8},
        "hovertemplate": hover_template + "<extra></extra>",
        "showlegend": False,
    }
