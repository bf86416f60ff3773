"""All-pairs computations: the distance matrix, nearest points and per-cluster distance sums."""

import numpy as np

from covey.compute import memory, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import kernel
from covey.distances.kernels import (
    DTW,
    PRECOMPUTED,
    SQRT,
    DistanceSpec,
    allocate_scratch,
    compute_bounded_dtw,
    compute_squared_distances,
    compute_tile_distances,
    fill_tile,
)
from covey.distances.metric import MetricSpace
from covey.distances.symmetric_matrix import compute_square_matrix
from covey.errors import InputError

# Points compared with a tile per call, so that their distances fit in L1 cache.
CHUNK_SIZE = 64
_WORK_PER_CALL = 1 << 26


def choose_span_size(others: MetricSpace) -> int:
    """Return how many rows one short kernel call should compare with all of `others`."""
    row_count = _WORK_PER_CALL // max(1, len(others) * (others.points.shape[1] + 8))
    return v.MAX_LANES * min(64, max(1, row_count // v.MAX_LANES))


def get_compatible_points(rows: MetricSpace, others: MetricSpace) -> tuple[Floats, Floats]:
    """Return the points of both spaces in a common dtype, after checking their shapes."""
    if rows.points.shape[1] != others.points.shape[1]:
        raise InputError(
            f"The two inputs have different numbers of columns: {rows.points.shape[1]} "
            f"and {others.points.shape[1]}."
        )
    if rows.spec.reduction == PRECOMPUTED and rows.spec.table.shape[1] <= others.points.max(
        initial=-1
    ):
        raise InputError("The distance matrix needs one column for each training row.")
    dtype = np.result_type(rows.points, others.points)
    return as_kernel_array(rows.points, dtype), as_kernel_array(others.points, dtype)


def compute_distance_matrix(rows: MetricSpace, others: MetricSpace) -> Floats:
    """Return the distances from `rows` to `others`, with shape (len(rows), len(others))."""
    row_points, other_points = get_compatible_points(rows, others)
    memory.check_allocation(
        len(row_points) * len(other_points) * row_points.itemsize,
        f"A matrix of {len(row_points):,} by {len(other_points):,} distances",
        "Compute it for fewer rows at a time.",
    )
    if rows is others and rows.spec.reduction == DTW and len(rows):  # Worth mirroring.
        return compute_square_matrix(rows)[:, : len(rows)]
    out = np.empty((len(row_points), len(other_points)), row_points.dtype)
    threads.map_spans(
        lambda start, stop: _fill_matrix(
            rows.spec, row_points[start:stop], other_points, out[start:stop]
        ),
        len(row_points),
        choose_span_size(others),
    )
    return out


@kernel
def _fill_matrix(spec: DistanceSpec, rows: Floats, others: Floats, out: Floats) -> None:
    lanes = v.count_lanes(rows)
    tile, scratch = (
        allocate_scratch(rows.shape[1] * lanes, rows),
        allocate_scratch(CHUNK_SIZE * lanes, rows),
    )
    for first in range(0, len(rows), lanes):
        fill_tile(rows, first, len(rows), tile)
        for start in range(0, len(others), CHUNK_SIZE):
            stop = min(start + CHUNK_SIZE, len(others))
            compute_tile_distances(spec, tile, others, start, stop, scratch)
            for lane in range(min(lanes, len(rows) - first)):
                out_row = out[first + lane, start:stop]
                for index in range(len(out_row)):
                    out_row[index] = scratch[np.uintp(index * lanes + lane)]


@kernel
def sum_distances_by_cluster(
    spec: DistanceSpec, rows: Floats, others: Floats, weights: Floats, cluster_ends: Ints
) -> Floats:
    """Return each row's weighted distance sum to each cluster of `others`, as (rows, clusters).

    `others` is sorted by cluster, and cluster c ends at index `cluster_ends[c]`.
    """
    lanes = v.count_lanes(rows)
    tile, scratch = (
        allocate_scratch(rows.shape[1] * lanes, rows),
        allocate_scratch(CHUNK_SIZE * lanes, rows),
    )
    sums = np.zeros((len(rows), len(cluster_ends)))
    for first in range(0, len(rows), lanes):
        fill_tile(rows, first, len(rows), tile)
        for cluster in range(len(cluster_ends)):
            for start in range(
                cluster_ends[cluster - 1] if cluster else 0, cluster_ends[cluster], CHUNK_SIZE
            ):
                stop = min(start + CHUNK_SIZE, cluster_ends[cluster])
                compute_tile_distances(spec, tile, others, start, stop, scratch)
                total = v.splat(rows, 0)
                for index in range(stop - start):
                    total = v.fma(v.load(scratch, index * lanes), weights[start + index], total)
                v.store(scratch, 0, total)
                for lane in range(min(lanes, len(rows) - first)):
                    sums[first + lane, cluster] += scratch[lane]
    return sums


def find_nearest(rows: MetricSpace, others: MetricSpace) -> tuple[Ints, Floats]:
    """Return the index of each row's nearest point in `others`, and the distance to it.

    Ties go to the lowest index.
    """
    row_points, other_points = get_compatible_points(rows, others)
    nearest, distances = np.empty(len(row_points), np.int64), np.empty(len(row_points))
    fill_nearest = _fill_nearest_by_dtw if rows.spec.reduction == DTW else _fill_nearest
    threads.map_spans(
        lambda start, stop: fill_nearest(
            rows.spec,
            row_points[start:stop],
            other_points,
            nearest[start:stop],
            distances[start:stop],
        ),
        len(row_points),
        choose_span_size(others),
    )
    return nearest, distances


@kernel
def _fill_nearest(
    spec: DistanceSpec, rows: Floats, others: Floats, nearest: Ints, distances: Floats
) -> None:
    lanes = v.count_lanes(rows)
    tile, scratch = (
        allocate_scratch(rows.shape[1] * lanes, rows),
        allocate_scratch(CHUNK_SIZE * lanes, rows),
    )
    for first in range(0, len(rows), lanes):
        fill_tile(rows, first, len(rows), tile)
        # Indices are split into chunk and offset, because float32 is exact only up to 2**24.
        best, best_chunk, best_offset = v.splat(rows, np.inf), v.splat(rows, 0), v.splat(rows, 0)
        for start in range(0, len(others), CHUNK_SIZE):
            stop = min(start + CHUNK_SIZE, len(others))
            compute_tile_distances(spec, tile, others, start, stop, scratch)
            previous_best = best
            for index in range(stop - start):
                distance = v.load(scratch, index * lanes)
                best_offset = v.select(distance < best, index, best_offset)
                best = v.minimum(distance, best)
            best_chunk = v.select(best < previous_best, start // CHUNK_SIZE, best_chunk)
        v.store(scratch, 0, best)
        v.store(scratch, lanes, best_chunk)
        v.store(scratch, 2 * lanes, best_offset)
        for lane in range(min(lanes, len(rows) - first)):
            distances[first + lane] = scratch[lane]
            nearest[first + lane] = int(scratch[lanes + lane]) * CHUNK_SIZE + int(
                scratch[2 * lanes + lane]
            )


@kernel
def _fill_nearest_by_dtw(
    spec: DistanceSpec, rows: Floats, others: Floats, nearest: Ints, distances: Floats
) -> None:
    """Abandon each alignment that costs more than the best so far, or than the best diagonal."""
    lanes = v.count_lanes(rows)
    tile, scratch = allocate_scratch(rows.shape[1] * lanes, rows), allocate_scratch(lanes, rows)
    for first in range(0, len(rows), lanes):
        fill_tile(rows, first, len(rows), tile)
        size, cutoff = min(lanes, len(rows) - first), v.splat(rows, np.inf)
        for index in range(len(others)):
            compute_squared_distances(tile, others, index, index + 1, scratch)
            cutoff = v.minimum(v.load(scratch, 0), cutoff)
        for row in range(first, first + size):
            nearest[row], distances[row] = 0, np.inf
        for index in range(len(others)):
            v.store(scratch, 0, cutoff)
            compute_bounded_dtw(spec, tile, others, index, index + 1, scratch)
            cutoff = v.minimum(v.load(scratch, 0), cutoff)
            for lane in range(size):
                if scratch[lane] < distances[first + lane]:
                    nearest[first + lane], distances[first + lane] = index, scratch[lane]
        if spec.transform == SQRT:
            for row in range(first, first + size):
                distances[row] = np.sqrt(distances[row])
