"""The JSON data behind each view of the page."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.evaluation.n_clusters import sweep
from covey.learn import traces
from covey.methods.base import FitRequest
from covey.methods.density import mean_shift
from covey.methods.density.dbscan import run_dbscan
from covey.methods.hierarchical.agglomerative import build_dendrogram
from covey.methods.registry import METHODS
from covey.methods.training_data import TrainingData
from covey.utils.labels import renumber_by_first_occurrence
from covey.workflow.run import cluster

JsonObject = dict[str, Any]

# kprototypes and latentclass are for categorical data, optimal for very small tables, and leiden
# and embedding for many columns.
_UNCOMPARED_METHODS = ("kprototypes", "latentclass", "optimal", "leiden", "embedding")
COMPARED_METHODS = tuple(name for name in METHODS if name not in _UNCOMPARED_METHODS)
_TRAJECTORY_COUNT, _MAX_TRAJECTORY_STEPS = 30, 60
_TIE_TOLERANCE = 1e-9  # Relative. Heights that differ by less differ only by rounding.
_MIN_DOMINANT_FRACTION = 0.99  # Of the total variance.


def build_kmeans_view(points: Floats, initial_centers: Floats) -> JsonObject:
    """Return the initial state, then an assignment step and an update step per iteration."""
    labels, centers = np.full(len(points), -1), initial_centers
    steps: list[JsonObject] = [
        {"phase": "start", "iteration": 0, "labels": labels, "centers": initial_centers}
    ]
    for iteration_number, iteration in enumerate(traces.trace_kmeans(points, initial_centers), 1):
        cost = traces.compute_squared_distances(points, centers[iteration.nearest]).sum()
        assigned = {"labels": iteration.nearest, "centers": centers, "cost": cost}
        changed = np.flatnonzero(iteration.nearest != labels)
        steps.append(
            {"phase": "assign", "iteration": iteration_number, "changed": changed, **assigned}
        )
        if not len(changed):
            break
        labels, centers = iteration.labels, iteration.centres
        updated = {"labels": labels, "centers": centers, "cost": iteration.cost}
        empty_count = len(traces.find_empty_clusters(iteration.nearest, len(initial_centers)))
        steps.append(
            {
                "phase": "update",
                "iteration": iteration_number,
                "empty_count": empty_count,
                **updated,
            }
        )
    return {
        "steps": steps,
        "lower_cost": traces.find_lower_cost(points, len(initial_centers), steps[-1]["cost"]),
    }


def build_elbow_view(points: Floats) -> JsonObject:
    return {"curve": sweep(points, range(1, 9)).mean_distances}


def build_linkage_view(
    points: Floats, linkage: str, k: int | None, height: float | None
) -> JsonObject:
    """Return the dendrogram and a horizontal cut, at `height` or as near to `k` as one can be.

    An inverted merge is drawn level with its highest child, so a cut crosses one branch a cluster.
    """
    dendrogram = build_dendrogram(build_space(points), linkage)
    distances, heights = dendrogram.matrix[:, 2], traces.compute_monotonic_heights(dendrogram)
    max_height = 1.08 * heights.max(initial=0) or 1.0
    if height is None:
        levels = np.unique([0, *heights, max_height])
        is_gap = np.diff(levels) > _TIE_TOLERANCE * max_height
        cuts = (levels[:-1] + levels[1:])[is_gap] / 2
        cluster_counts = len(points) - np.searchsorted(np.sort(heights), cuts)
        height = float(cuts[max(0, np.count_nonzero(cluster_counts >= k) - 1)])
    return {
        "merges": np.column_stack([dendrogram.matrix[:, :2], heights, distances]),
        "inversions": np.flatnonzero(distances < heights * (1 - _TIE_TOLERANCE)),
        "leaves": traces.get_node_members(dendrogram)[-1],
        "labels": dendrogram.cut(height=height),
        "cut": min(height, max_height),
        "max_height": max_height,
    }


def build_dbscan_view(points: Floats, radius: float, min_samples: int) -> JsonObject:
    result = run_dbscan(TrainingData.from_rows(points, "euclidean", None), radius, min_samples)
    return {"labels": result.labels, "core_rows": result.core_rows}


def build_mean_shift_view(points: Floats, bandwidth: float) -> JsonObject:
    """Return the labels, the modes, and the trajectories of a sample of the points.

    Every point is a seed and every mode is kept. `mean_shift.fit` drops those with few points.
    """
    modes = mean_shift.run_mean_shift(points, None, bandwidth, points).centers

    @cache  # Trajectories that meet share their remaining steps.
    def shift_point(position: tuple[float, ...]) -> tuple[float, ...]:
        shifted = mean_shift.run_mean_shift(
            points, None, bandwidth, np.array([position]), max_iter=0
        )
        return tuple(shifted.centers[0])

    paths = []
    for point in mean_shift.draw_systematic_sample(points, None, _TRAJECTORY_COUNT):
        path = [tuple(point)]
        while len(path) <= _MAX_TRAJECTORY_STEPS and not np.allclose(
            shift_point(path[-1]), path[-1], 1e-12
        ):
            path.append(shift_point(path[-1]))
        paths.append(path)
    labels = compute_distance_matrix(build_space(points), build_space(modes)).argmin(axis=1)
    return {"labels": labels, "paths": paths, "modes": modes}


def build_comparison_view(
    points: Floats, k: int, scale: bool, methods: Iterable[str] = COMPARED_METHODS
) -> JsonObject:
    """Return the automatic selection, then the result of each method, with `k` if it takes one."""
    if (distinct_count := len(np.unique(points, axis=0))) < 2:
        raise InputError("Comparing methods needs points in at least 2 different places.")
    result = cluster(points, scale=scale)
    tiles = [
        {"method": "auto", "summary": result.method, "labels": _renumber_labels(result.labels)}
    ]
    for method in (METHODS[name] for name in methods):
        tile: JsonObject = {"method": method.name, "summary": method.summary}
        try:
            request = FitRequest(None if not method.accepts_k else k)
            tile["labels"] = _renumber_labels(
                method.fit(result.explanation.run.features, request).labels
            )
        except InputError as error:
            reason = f"needs {k} points in different places" if k > distinct_count else str(error)
            tile |= {"summary": reason, "labels": np.full(len(points), -1)}
        tiles.append(tile)
    view: JsonObject = {"verdict": result.verdict, "evidence": result.evidence, "tiles": tiles}
    return view if scale else view | {"scaling_effect": _describe_scaling_effect(points)}


def _describe_scaling_effect(points: Floats) -> JsonObject | None:
    """If one axis dominates unscaled distances, return it and the result with scaling."""
    variance_fractions = points.var(axis=0) / points.var(axis=0).sum()
    if not _MIN_DOMINANT_FRACTION < variance_fractions.max() < 1:
        return None
    scaled = cluster(points)
    return {"axis": variance_fractions.argmax(), "k": scaled.k, "verdict": scaled.verdict}


def _renumber_labels(labels: Ints) -> Ints:
    """Number clusters by first row, so that equal partitions get equal colors."""
    return renumber_by_first_occurrence(labels)
