"""Weighted sums of distances from each row to each cluster. O(rows²) time, linear memory.

The rows are sorted by cluster, and cluster c ends at row `ends[c]`.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.distances.kernels import (
    HALVE,
    IDENTITY,
    SQRT,
    SUM_SQUARES,
    DistanceSpec,
    allocate_scratch,
    compute_tile_distances,
    fill_tile,
)
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import CHUNK_SIZE, choose_span_size, sum_distances_by_cluster
from covey.distances.sparse import SPARSE, make_distance_function
from covey.evaluation.centroid_bounds import ClusterMoments

# Above either size, the symmetric kernel, which visits each pair once, is faster.
_SYMMETRIC_MIN_FEATURES, _SYMMETRIC_MIN_ROWS = 64, 12_000
_SYMMETRIC_MAX_CLUSTERS = 32
_SPANS_PER_BATCH = 128
# Centroids pay for their setup from this many pairs of rows, times the column count plus 8.
_CENTROID_MIN_WORK = 1 << 23
_MAX_CANDIDATE_FRACTION = 0.6  # Above it, the symmetric kernel is as fast.


def map_cluster_distance_sums(
    reduce_span: Callable[[slice, Floats], Floats],
    space: MetricSpace,
    weights: Floats,
    ends: Ints,
    nearest_only: bool = False,
) -> Floats:
    """Apply `reduce_span` to the (rows, clusters) sums of each span, and concatenate the results.

    With `nearest_only`, a sum may be infinite unless it is for the row's own cluster or for the
    other cluster with the lowest mean distance. For sparse input, no cluster may be empty.
    """
    row_count, feature_count = space.points.shape

    def map_sums(compute_sums: Callable[[slice], Floats], span_size: int) -> Floats:
        def process_span(start: int, stop: int) -> Floats:
            sums = compute_sums(span := slice(start, stop))
            progress.report_progress(stop, row_count)
            return reduce_span(span, sums)

        return np.concatenate(threads.map_spans(process_span, row_count, span_size))

    if space.spec.reduction == SPARSE:
        compute_distances, starts = make_distance_function(space), [0, *ends[:-1]]
        return map_sums(
            lambda span: np.add.reduceat(
                compute_distances(space.take_rows(span)) * weights, starts, axis=1
            ),
            v.MAX_LANES,
        )
    span_size = choose_span_size(space)
    if (
        space.spec.reduction == SUM_SQUARES
        and row_count**2 * (feature_count + 8) >= _CENTROID_MIN_WORK
    ):
        if space.spec.transform in (IDENTITY, HALVE):
            span_size = choose_span_size(space.take_rows(slice(len(ends))))
            return map_sums(ClusterMoments(space, weights, ends).sum_squared_metric, span_size)
        if space.spec.transform == SQRT and nearest_only:
            moments = ClusterMoments(space, weights, ends)
            if (fraction := moments.estimate_candidate_fraction()) < _MAX_CANDIDATE_FRACTION:
                # Longer spans fill the lanes, since a row has few candidates.
                span_size = max(span_size, min(span_size * int(1 / fraction), 1024))
                return map_sums(moments.sum_candidates, span_size)
    is_expensive = feature_count >= _SYMMETRIC_MIN_FEATURES or row_count >= _SYMMETRIC_MIN_ROWS
    # With few clusters, the full matrix of sums is about the size of the data and few SIMD lanes
    # are idle.
    if is_expensive and len(ends) <= min(
        max(feature_count, _SYMMETRIC_MAX_CLUSTERS), row_count // v.MAX_LANES
    ):
        return reduce_span(slice(0, row_count), _compute_symmetric_sums(space, weights, ends))
    return map_sums(
        lambda span: sum_distances_by_cluster(
            space.spec, space.points[span], space.points, weights, ends
        ),
        span_size,
    )


def _compute_symmetric_sums(space: MetricSpace, weights: Floats, ends: Ints) -> Floats:
    """Compute the (rows, clusters) sums, evaluating each pair of rows once."""
    sums, span_size = np.zeros((len(space), len(ends))), choose_span_size(space)
    spans = [
        (cluster, start, min(start + span_size, end))
        for cluster, (first, end) in enumerate(pairwise([0, *ends.tolist()]))
        for start in range(first, end, span_size)
    ]

    def process_span(span: tuple[int, int, int]) -> Floats:
        _, start, stop = span
        backward_sums = np.zeros(len(space))
        _accumulate_symmetric_sums(
            space.spec, space.points, weights, ends, start, stop, sums, backward_sums
        )
        return backward_sums[stop:]

    for first, last in threads.split_range(len(spans), _SPANS_PER_BATCH):
        batch = spans[first:last]
        for (cluster, _, stop), backward_sums in zip(
            batch, threads.map_items(process_span, batch), strict=True
        ):
            sums[stop:, cluster] += backward_sums
        progress.report_progress(1 - (1 - stop / len(space)) ** 2, 1)
    return sums


@kernel
def _accumulate_symmetric_sums(
    spec: DistanceSpec,
    points: Floats,
    weights: Floats,
    ends: Ints,
    start: int,
    stop: int,
    sums: Floats,
    backward_sums: Floats,
) -> None:
    """Compare rows `start:stop` with all rows from `start` on, and add to the sums of both."""
    lane_count = v.count_lanes(points)
    tile, scratch = (
        allocate_scratch(points.shape[1] * lane_count, points),
        allocate_scratch(CHUNK_SIZE * lane_count, points),
    )
    for tile_start in range(start, stop, lane_count):
        fill_tile(points, tile_start, stop, tile)
        for lane in range(lane_count):
            scratch[lane] = weights[tile_start + lane] if tile_start + lane < stop else 0
        tile_weights = v.load(scratch, 0)
        for cluster in range(len(ends)):
            for chunk_start in range(
                max(start, ends[cluster - 1] if cluster else 0), ends[cluster], CHUNK_SIZE
            ):
                chunk_size, forward_sums = (
                    min(CHUNK_SIZE, ends[cluster] - chunk_start),
                    v.splat(points, 0),
                )
                compute_tile_distances(
                    spec, tile, points, chunk_start, chunk_start + chunk_size, scratch
                )
                for index in range(chunk_size):
                    distances = v.load(scratch, index * lane_count)
                    forward_sums = v.fma(distances, weights[chunk_start + index], forward_sums)
                    backward_sums[chunk_start + index] += v.reduce_sum(distances * tile_weights)
                v.store(scratch, 0, forward_sums)
                for lane in range(min(lane_count, stop - tile_start)):
                    sums[tile_start + lane, cluster] += scratch[lane]
