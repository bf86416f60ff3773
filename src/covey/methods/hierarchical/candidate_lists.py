"""Nearest-cluster candidate lists with lower bounds, for average and complete linkage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import kernel
from covey.distances.kernels import (
    DistanceSpec,
    allocate_scratch,
    compute_tile_distances,
    fill_tile,
)
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import CHUNK_SIZE, choose_span_size
from covey.distances.symmetric_matrix import allocate_square_matrix
from covey.neighbors.knn import find_nearest_neighbors

_ROWS_PER_BLOCK = 256
_ELEMENTS_PER_BLOCK = 1 << 19

# Accumulates the distances from a block of clusters to every cluster from a given index on.
DistanceAccumulator = Callable[[Floats, int], None]


class ClusteredRows(NamedTuple):
    """Rows sorted by cluster. Cluster c is `offsets[c]:offsets[c + 1]`."""

    formula: DistanceSpec
    points: Floats
    weights: Floats
    offsets: Ints
    is_complete: bool  # Complete linkage (maximum distance) if True, else average linkage.


class CandidateLists(NamedTuple):
    """Equal-length lists, concatenated, then spare capacity. A list may contain its own cluster."""

    neighbors: Ints
    lower_bounds: Floats  # Per entry: a lower bound on the distance to that neighbor.
    is_exact: Bools  # Per entry: whether the bound is the distance.
    unlisted_bounds: Floats  # Per cluster: a lower bound for all clusters not in its list.
    length: int


def _allocate_lists(cluster_count: int, length: int) -> CandidateLists:
    size = cluster_count * (length + length // 4 + 1)
    unlisted_bounds = np.full(cluster_count, np.inf)
    return CandidateLists(
        np.empty(size, np.int32), np.empty(size), np.ones(size, bool), unlisted_bounds, length
    )


def _get_matrix_views(lists: CandidateLists) -> list[Any]:
    shape = len(lists.unlisted_bounds), lists.length
    return [field[: shape[0] * shape[1]].reshape(shape) for field in lists[:3]]


def build_from_means(
    space: MetricSpace, clustered_rows: ClusteredRows, length: int
) -> CandidateLists:
    """Build lists from cluster means, whose distance is a lower bound under a convex metric."""
    first_rows, is_singleton = clustered_rows.offsets[:-1], np.diff(clustered_rows.offsets) == 1
    means = clustered_rows.points
    if not is_singleton.all():
        weight_fractions = clustered_rows.weights / np.repeat(
            np.add.reduceat(clustered_rows.weights, first_rows), np.diff(clustered_rows.offsets)
        )
        means = np.add.reduceat(clustered_rows.points * weight_fractions[:, None], first_rows)
    lists = _allocate_lists(len(first_rows), length)
    neighbors, lower_bounds, is_exact = _get_matrix_views(lists)
    neighbors[:], lower_bounds[:] = find_nearest_neighbors(space.replace_points(means), length)
    is_exact[:] = is_singleton[neighbors] & is_singleton[:, None]
    if length < len(first_rows):
        lists.unlisted_bounds[:] = lower_bounds[:, -1]
    return lists


def build_from_all_pairs(
    space: MetricSpace, clustered_rows: ClusteredRows, length: int
) -> CandidateLists:
    """Build exact lists under any metric, in one pass over all row pairs."""
    lists = _allocate_lists(len(clustered_rows.offsets) - 1, length)
    neighbors, lower_bounds, _ = _get_matrix_views(lists)

    def store_block(first: int, last: int, accumulate_distances: DistanceAccumulator) -> None:
        table = np.zeros((last - first, len(neighbors)))
        accumulate_distances(table, 0)
        nearest = np.argpartition(table, length - 1, axis=1)[:, :length]
        neighbors[first:last], lower_bounds[first:last] = (
            nearest,
            np.take_along_axis(table, nearest, 1),
        )
        lists.unlisted_bounds[first:last] = lower_bounds[first:last, -1]

    _map_cluster_blocks(space, clustered_rows, store_block)
    return lists


def compute_cluster_distance_matrix(space: MetricSpace, clustered_rows: ClusteredRows) -> Floats:
    """Compute the padded matrix of cluster distances from one triangle of the row pairs."""
    cluster_count = len(clustered_rows.offsets) - 1
    matrix = allocate_square_matrix(cluster_count)

    def store_block(first: int, last: int, accumulate_distances: DistanceAccumulator) -> None:
        table = matrix[first:last]
        table[:, first:] = 0
        accumulate_distances(table, first)
        matrix[last:, first:last] = table[:, last:cluster_count].T

    _map_cluster_blocks(space, clustered_rows, store_block)
    return matrix


def _map_cluster_blocks(
    space: MetricSpace,
    clustered_rows: ClusteredRows,
    store_block: Callable[[int, int, DistanceAccumulator], None],
) -> None:
    """Call `store_block(first, last, accumulator)` for each block of clusters, in parallel."""
    cluster_count, sizes = len(clustered_rows.offsets) - 1, np.diff(clustered_rows.offsets)
    weight_fractions = clustered_rows.weights / np.repeat(
        np.add.reduceat(clustered_rows.weights, clustered_rows.offsets[:-1]), sizes
    )
    row_clusters = np.repeat(np.arange(cluster_count), sizes)
    block_starts = np.union1d(
        row_clusters[::_ROWS_PER_BLOCK],
        np.arange(0, cluster_count, 1 + _ELEMENTS_PER_BLOCK // cluster_count),
    )

    def process_block(block: tuple[int, int]) -> None:
        first, last = block

        def accumulate_distances(table: Floats, first_target: int) -> None:
            for start in range(
                clustered_rows.offsets[first],
                clustered_rows.offsets[last],
                span := choose_span_size(space),
            ):
                stop = min(start + span, clustered_rows.offsets[last])
                _accumulate_pair_distances(
                    clustered_rows,
                    weight_fractions,
                    row_clusters,
                    start,
                    stop,
                    first_target,
                    first,
                    table,
                )

        store_block(first, last, accumulate_distances)
        progress.report_progress(clustered_rows.offsets[last], len(row_clusters))

    threads.map_items(
        process_block,
        list(zip(block_starts.tolist(), [*block_starts[1:].tolist(), cluster_count], strict=True)),
    )


@kernel
def _accumulate_pair_distances(
    clustered_rows: ClusteredRows,
    weight_fractions: Floats,
    row_clusters: Ints,
    start: int,
    stop: int,
    first_target: int,
    first_source: int,
    table: Floats,
) -> None:
    """Accumulate rows `start:stop` into `table[source - first_source, target]`, by cluster."""
    formula, points, _, offsets, is_complete = clustered_rows
    lanes = v.count_lanes(points)
    tile, distances = (
        allocate_scratch(points.shape[1] * lanes, points),
        allocate_scratch(CHUNK_SIZE * lanes, points),
    )
    # Per cluster in the tile: the weight of each lane.
    lane_weights = allocate_scratch(lanes * lanes, points)
    for first in range(start, stop, lanes):
        fill_tile(points, first, stop, tile)
        last = min(first + lanes, stop) - 1
        first_cluster, tile_cluster_count = (
            row_clusters[first],
            row_clusters[last] - row_clusters[first] + 1,
        )
        for slot in range(tile_cluster_count):
            v.store(lane_weights, slot * lanes, v.splat(points, 0))
        for row in range(first, last + 1):
            lane_weights[(row_clusters[row] - first_cluster) * lanes + row - first] = (
                1 if is_complete else weight_fractions[row]
            )
        target, accumulator = first_target, v.splat(points, 0)
        for chunk in range(offsets[first_target], len(points), CHUNK_SIZE):
            end = min(chunk + CHUNK_SIZE, len(points))
            compute_tile_distances(formula, tile, points, chunk, end, distances)
            for row in range(chunk, end):
                row_distances = v.load(distances, (row - chunk) * lanes)
                if is_complete:
                    accumulator = v.maximum(accumulator, row_distances)
                else:
                    accumulator = v.fma(row_distances, weight_fractions[np.uintp(row)], accumulator)
                if row + 1 < offsets[np.uintp(target + 1)]:
                    continue
                for slot in range(tile_cluster_count):
                    element = np.uintp(first_cluster + slot - first_source), np.uintp(target)
                    contribution = accumulator * v.load(lane_weights, slot * lanes)
                    if is_complete:
                        table[element] = max(table[element], v.reduce_max(contribution))
                    else:
                        table[element] += v.reduce_sum(contribution)
                target, accumulator = target + 1, v.splat(points, 0)
