"""SciPy's linkages other than single, by repeatedly merging the closest pair of clusters.

After the generic algorithm of Müllner, "Modern hierarchical, agglomerative clustering algorithms",
2011. Each cluster caches its nearest older cluster, and searches again only when that neighbor has
merged and the cached bound is the global minimum. Time is about O(n²), and O(n³) on adversarial
input.

With a distance matrix, a merge updates one matrix row but no column, which would miss the cache on
every element. A matrix row applies its pending Lance-Williams updates when its own cluster merges.
With cluster means instead of a matrix, memory is linear.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel, inner_kernel
from covey.distances.symmetric_matrix import get_row_stride, load_with_prefetch
from covey.methods.hierarchical.deduplication import rescale_weights
from covey.methods.kmeans.input_types import FeatureLayout
from covey.neighbors.boruvka import SpanningTree

LANCE_WILLIAMS_LINKAGES = ("complete", "average", "weighted", "ward", "centroid", "median")
_COMPLETE, _AVERAGE, _WEIGHTED, _WARD, _CENTROID, _MEDIAN = range(6)
GEOMETRIC_LINKAGES = LANCE_WILLIAMS_LINKAGES[_WARD:]
_WORK_PER_CALL = 1 << 26
_EMPTY_MATRIX = np.empty((0, 0))


class _LinkageState(NamedTuple):
    """Per-cluster arrays, then per-merge arrays. A merge reuses its heavier cluster's slot."""

    weights: Floats
    inverse_weights: Floats
    creation_steps: (
        # -row for a singleton, the 1-based merge step after that, and inf once absorbed.
        Floats
    )
    bounds: Floats  # A lower bound on the distance to any older cluster.
    # The cluster at that bound, valid while it is still the older of the two.
    nearest: Ints
    block_min_bounds: Floats  # The minimum of each SIMD vector of `bounds`.
    kept_clusters: Ints
    absorbed_clusters: Ints
    heights: Floats
    # The new center's position from the kept (0) to the absorbed (1).
    merge_fractions: Floats
    merge_corrections: Floats  # The term that the Lance-Williams update subtracts.


def merge_from_matrix(distances: Floats, weights: Floats, linkage: str) -> SpanningTree:
    """Return the merges in order, overwriting `distances` (squared for `GEOMETRIC_LINKAGES`)."""
    return _compute_merges(distances, _EMPTY_MATRIX, weights, linkage)


def merge_from_means(points: Floats, weights: Floats, linkage: str) -> SpanningTree:
    """Return the merges of one of `GEOMETRIC_LINKAGES`, computing distances on demand."""
    means = np.zeros((points.shape[1], get_row_stride(len(points))))
    origin = FeatureLayout.from_values(points).origin
    np.subtract(points, origin, out=means.T[: len(points)], dtype=np.float64)
    return _compute_merges(_EMPTY_MATRIX, means, weights, linkage)


def _compute_merges(
    distances: Floats, means: Floats, weights: Floats, linkage: str
) -> SpanningTree:
    row_count, padded_length, linkage_code = (
        len(weights),
        get_row_stride(len(weights)),
        LANCE_WILLIAMS_LINKAGES.index(linkage),
    )
    # Pack the state in two arrays: each kernel argument adds call overhead to a small fit.
    float_state, int_state = np.empty((8, padded_length)), np.empty((3, row_count), np.int64)
    scaled_weights, max_steps, merge_count = (
        rescale_weights(weights),
        1 + _WORK_PER_CALL // (padded_length + means.size // 4),
        -1,
    )
    while (
        merge_count := _run_merge_steps(
            linkage_code,
            distances,
            means,
            scaled_weights,
            float_state,
            int_state,
            merge_count,
            max_steps,
        )
    ) < row_count - 1:
        progress.report_progress(merge_count, row_count)
    height_scale = (
        math.sqrt(2) * math.sqrt(weights.max() / scaled_weights.max())
        if linkage_code == _WARD
        else 1
    )
    return SpanningTree(
        int_state[1, :merge_count],
        int_state[2, :merge_count],
        float_state[5, :merge_count] * height_scale,
    )


@borrowing_kernel
def _run_merge_steps(
    linkage_code: int,
    distances: Floats,
    means: Floats,
    weights: Floats,
    float_state: Floats,
    int_state: Ints,
    merge_count: int,
    max_steps: int,
) -> int:
    """Run up to `max_steps` steps and return the new `merge_count`. Pass -1 to initialize."""
    floats, ints, row_count, lanes = float_state, int_state, len(weights), v.count_lanes(weights)
    state = _LinkageState(
        floats[0],
        floats[1],
        floats[2],
        floats[3],
        ints[0],
        floats[4],
        ints[1],
        ints[2],
        floats[5],
        floats[6],
        floats[7],
    )
    if merge_count < 0:
        _initialize_state(state, weights)
        merge_count = 0
    for _ in range(max_steps):
        if merge_count == row_count - 1:
            break
        a = lanes * _find_argmin(state.block_min_bounds, 0, -(-row_count // lanes))
        a = _find_argmin(state.bounds, a, a + 1)
        b, cost = state.nearest[a], state.bounds[a]
        if state.creation_steps[b] < state.creation_steps[a]:
            if state.weights[a] < state.weights[b]:
                a, b = b, a
            _merge_clusters(linkage_code, distances, means, state, a, b, cost, merge_count)
            _set_bound(state, b, np.inf)
            merge_count += 1
        _update_nearest_neighbor(linkage_code, distances, means, state, a)
    return merge_count


@inline_kernel
def _initialize_state(state: _LinkageState, weights: Floats) -> None:
    for cluster in range(len(state.bounds)):
        state.creation_steps[cluster] = state.bounds[cluster] = state.block_min_bounds[cluster] = (
            np.inf
        )
        state.inverse_weights[cluster] = 1
    for row in range(len(weights)):
        state.weights[row], state.inverse_weights[row] = weights[row], 1 / weights[row]
        state.creation_steps[row], state.nearest[row] = -row, row
        state.bounds[row] = state.block_min_bounds[row // v.count_lanes(weights)] = -np.inf


@inline_kernel
def _set_bound(state: _LinkageState, cluster: int, bound: float) -> None:
    lanes = v.count_lanes(state.bounds)
    state.bounds[cluster] = bound
    state.block_min_bounds[cluster // lanes] = v.reduce_min(
        v.load(state.bounds, cluster // lanes * lanes)
    )


@inline_kernel
def _find_argmin(values: Floats, start: int, stop: int) -> int:
    lane_minima, lane_offsets = v.load(values, start), v.splat(values, start)
    for offset in range(start + v.count_lanes(values), stop, v.count_lanes(values)):
        lane_offsets = v.select(v.load(values, offset) < lane_minima, offset, lane_offsets)
        lane_minima = v.minimum(v.load(values, offset), lane_minima)
    return _reduce_lane_argmin(lane_minima, lane_offsets)


@inline_kernel
def _reduce_lane_argmin(lane_minima: Any, lane_offsets: Any) -> int:
    """Return the first index of the minimum, from each lane's minimum and vector offset."""
    lane_offsets = v.select(lane_minima == v.reduce_min(lane_minima), lane_offsets, np.inf)
    first_offset = v.reduce_min(lane_offsets)
    return int(first_offset) + v.find_lowest_bit(v.to_bitmask(lane_offsets == first_offset))


@inline_kernel
def _update_nearest_neighbor(
    linkage_code: int, distances: Floats, means: Floats, state: _LinkageState, cluster: int
) -> None:
    """Find the nearest cluster among those older than `cluster`."""
    creation_step, lanes = state.creation_steps[cluster], v.count_lanes(distances)
    lane_minima, lane_offsets = v.splat(distances, np.inf), v.splat(distances, 0)
    for offset in range(
        0 if creation_step > 0 else cluster // lanes * lanes, len(state.nearest), lanes
    ):
        costs = (
            v.splat(distances, 0)
            if len(means)
            else load_with_prefetch(distances, cluster * distances.shape[1] + offset)
        )
        for column in range(len(means)):
            difference = (
                v.load(means, column * means.shape[1] + offset) - means[column, np.uintp(cluster)]
            )
            costs = v.fma(difference, difference, costs)
        if linkage_code == _WARD:
            costs /= (
                v.load(state.inverse_weights, offset) + state.inverse_weights[np.uintp(cluster)]
            )
        is_nearer = (v.load(state.creation_steps, offset) < creation_step) & (costs < lane_minima)
        lane_minima, lane_offsets = (
            v.select(is_nearer, costs, lane_minima),
            v.select(is_nearer, offset, lane_offsets),
        )
    state.nearest[cluster] = _reduce_lane_argmin(lane_minima, lane_offsets)
    _set_bound(state, cluster, v.reduce_min(lane_minima))


@inline_kernel
def _merge_clusters(
    linkage_code: int,
    distances: Floats,
    means: Floats,
    state: _LinkageState,
    a: int,
    b: int,
    cost: float,
    step: int,
) -> None:
    weight = state.weights[a] + state.weights[b]
    fraction = 0.5 if linkage_code in (_WEIGHTED, _MEDIAN) else state.weights[b] / weight
    squared_distance = cost * (
        state.inverse_weights[a] + state.inverse_weights[b] if linkage_code == _WARD else 1
    )
    correction = fraction * (1 - fraction) * squared_distance if linkage_code >= _WARD else 0.0
    height = np.sqrt(max(cost, 0.0)) if linkage_code >= _WARD else cost
    if step and linkage_code <= _WARD:  # Keep heights monotonic despite rounding.
        height = max(height, state.heights[step - 1])
    state.kept_clusters[step], state.absorbed_clusters[step], state.heights[step] = a, b, height
    state.merge_fractions[step], state.merge_corrections[step] = fraction, correction
    for column in range(len(means)):
        means[column, a] += fraction * (means[column, b] - means[column, a])
    if len(distances):
        # Synchronize the two rows, so that the remaining updates apply once, to the merged row.
        applied_to_a, applied_to_b = (
            int(max(state.creation_steps[a], 0)),
            int(max(state.creation_steps[b], 0)),
        )
        applied_count = max(applied_to_a, applied_to_b)
        stale_row = distances[a if applied_to_a < applied_count else b]
        _apply_pending_merges(
            linkage_code, stale_row, state, min(applied_to_a, applied_to_b), applied_count
        )
        for offset in range(0, len(distances), v.count_lanes(distances)):
            to_a, to_b = (
                load_with_prefetch(distances[a], offset),
                load_with_prefetch(distances[b], offset),
            )
            if linkage_code == _COMPLETE:
                v.store(distances[a], offset, v.maximum(to_a, to_b))
            else:
                v.store(distances[a], offset, v.fma(to_b - to_a, fraction, to_a) - correction)
        _apply_pending_merges(linkage_code, distances[a], state, applied_count, step)
    state.weights[a], state.inverse_weights[a] = weight, 1 / weight
    state.creation_steps[a], state.creation_steps[b] = step + 1, np.inf


@inner_kernel
def _apply_pending_merges(
    linkage_code: int, matrix_row: Floats, state: _LinkageState, start: int, stop: int
) -> None:
    if start < stop:
        for offset in range(0, len(matrix_row), 8):
            v.prefetch(matrix_row, offset)
    for step in range(np.uintp(start), np.uintp(stop)):
        kept = np.uintp(state.kept_clusters[step])
        to_a, to_b = matrix_row[kept], matrix_row[np.uintp(state.absorbed_clusters[step])]
        if linkage_code == _COMPLETE:
            matrix_row[kept] = max(to_a, to_b)
        else:
            matrix_row[kept] = (
                to_a + (to_b - to_a) * state.merge_fractions[step] - state.merge_corrections[step]
            )
