"""Cluster centroids and the distances of the rows to them. Two passes, in linear memory."""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel, reduction_kernel
from covey.distances.metric import validate_magnitude

_ELEMENTS_PER_TASK = 1 << 19
_MIN_TASK_ROWS_PER_CLUSTER = 16  # Keeps a task's accumulators much smaller than its rows.


class ClusterDispersion(NamedTuple):
    centers: Floats  # Relative to an origin inside the data, to avoid cancellation.
    sizes: Floats
    distance_sums: Floats  # Weighted sum of the distances to the center.
    squared_distance_sums: Floats


def compute_dispersion(points: Floats, labels: Ints, weights: Floats | None) -> ClusterDispersion:
    """Compute the dispersion for `labels` from 0 to k - 1, each with positive total weight."""
    if points.ndim != 2:
        validate_magnitude(points)
    k, feature_count = int(labels.max()) + 1, points.shape[1]
    weights = np.empty(0) if weights is None else weights
    sample = np.sort(points[:: 1 + len(points) // 7], axis=0)
    origin = sample[len(sample) // 2].astype(np.float64)

    def sum_over_spans(accumulate_span: Any, centers: Floats, sum_count: int) -> Floats:
        def sum_span(start: int, stop: int) -> Floats:
            span, sums = slice(start, stop), np.zeros((k, sum_count))
            accumulate_span(points[span], labels[span], weights[span], centers, sums)
            return sums

        span_size = max(_ELEMENTS_PER_TASK // (feature_count + 4), _MIN_TASK_ROWS_PER_CLUSTER * k)
        return np.add.reduce(threads.map_spans(sum_span, len(points), span_size))

    with np.errstate(invalid="ignore", over="ignore"):
        sums = sum_over_spans(_accumulate_offsets, origin, feature_count + 1)
        centers = sums[:, :-1] / sums[:, -1:]
        distance_sums, squared_sums = sum_over_spans(
            _accumulate_distances, np.vstack([centers, origin]), 2
        ).T
    # Only an extreme sum needs the extra validation pass.
    if not 1e-200 < squared_sums.sum() < 1e200:
        validate_magnitude(points)
    return ClusterDispersion(centers, sums[:, -1], distance_sums, squared_sums)


@kernel
def _accumulate_offsets(
    points: Floats, labels: Ints, weights: Floats, origin: Floats, sums: Floats
) -> None:
    for row in range(len(points)):
        cluster, weight = np.uintp(labels[row]), weights[row] if len(weights) else 1.0
        for column in range(len(origin)):
            sums[cluster, column] += weight * (points[row, column] - origin[column])
        sums[cluster, len(origin)] += weight


@kernel
def _accumulate_distances(
    points: Floats, labels: Ints, weights: Floats, centers: Floats, sums: Floats
) -> None:
    """Add each row's distance and squared distance to `sums`. `centers[-1]` is the origin."""
    for row in range(len(points)):
        cluster, weight = np.uintp(labels[row]), weights[row] if len(weights) else 1.0
        squared_distance = _compute_squared_distance(points, np.uintp(row), centers, cluster)
        sums[cluster, 0] += weight * np.sqrt(squared_distance)
        sums[cluster, 1] += weight * squared_distance


@reduction_kernel
def _compute_squared_distance(points: Floats, row: Any, centers: Floats, cluster: Any) -> float:
    squared_distance, origin_index = 0.0, np.uintp(len(centers) - 1)
    for column in range(points.shape[1]):
        squared_distance += (
            points[row, column] - centers[origin_index, column] - centers[cluster, column]
        ) ** 2
    return squared_distance
