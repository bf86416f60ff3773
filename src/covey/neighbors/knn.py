"""Exact k-nearest-neighbor search under any metric.

Time is about O(n log n) in low dimensions and O(n²) in high dimensions. Memory is proportional to
the output.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.compute import memory, progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import borrowing_kernel, inline_kernel, kernel
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import get_compatible_points
from covey.errors import InputError
from covey.neighbors import traversal
from covey.neighbors.kd_tree import (
    KDTree,
    build_kd_tree,
    choose_query_span_size,
    compute_node_ranges,
    from_reduced_distances,
    pad_to_leaves,
)
from covey.neighbors.pca_bounds import PcaBounds, project_points
from covey.neighbors.traversal import TraversalState

_NEIGHBORS_PER_CALL = 1 << 15  # The results of one call stay in the cache.
_MIN_PCA_QUERIES = 500  # With fewer queries, PCA bounds cost more than they save.


class NeighborLists(NamedTuple):
    """The neighbors of each position, nearest first."""

    positions: Ints
    reduced_distances: Floats


class _CandidateLists(NamedTuple):
    """Per lane: one vector of padding, then the current neighbors, nearest first."""

    distances: Floats
    ranks: Floats


def find_nearest_neighbors(
    space: MetricSpace, neighbor_count: int, queries: MetricSpace | None = None
) -> tuple[Ints, Floats]:
    """Return the indices of each query's nearest rows and their distances, nearest first.

    Ties go to the lowest row index. If `queries` is None, the rows are the queries and each is its
    own first neighbor.
    """
    if not 1 <= neighbor_count <= len(space):
        raise InputError(
            f"n_neighbors={neighbor_count} must be between 1 and n_samples={len(space)}."
        )
    tree, points, rows = prepare_queries(space, queries)
    memory.check_allocation(
        16 * len(rows) * neighbor_count,
        f"Finding {neighbor_count:,} neighbors for each of {len(rows):,} rows",
        "Decrease n_neighbors.",
    )
    indices, distances = (
        np.empty((len(rows), neighbor_count), np.int64),
        np.empty((len(rows), neighbor_count)),
    )

    def store_results(span: slice, neighbors: Ints, reduced: Floats) -> None:
        indices[rows[span]], distances[rows[span]] = (
            neighbors,
            from_reduced_distances(tree, reduced),
        )

    search_neighbors(
        tree,
        tree.rows,
        points,
        neighbor_count,
        store_results,
        self_ranks=rows if queries is None else None,
    )
    return indices, distances


def prepare_queries(space: MetricSpace, queries: MetricSpace | None) -> tuple[KDTree, Floats, Ints]:
    """Return a tree over `space`, the query points in leaf order, and their row indices."""
    if queries is None:
        tree = build_kd_tree(space, use_pca_bounds=True)
        return tree, tree.points, tree.rows
    points, indexed_points = get_compatible_points(queries, space)
    # Use the queries' specification: a precomputed matrix has one row per query.
    tree = build_kd_tree(
        queries.replace_points(indexed_points), use_pca_bounds=len(points) >= _MIN_PCA_QUERIES
    )
    points = as_kernel_array(points, tree.points.dtype)
    if len(tree.tiles) == 1 or not tree.boxes.shape[1]:
        return tree, points, np.arange(len(points))
    box_points = (
        project_points(tree.auxiliary_index.projection, points)[0]
        if isinstance(tree.auxiliary_index, PcaBounds)
        else points
    )
    rows = np.argsort(_locate_leaves(tree, box_points))
    return tree, points.take(rows, axis=0), rows


def build_neighbor_lists(tree: KDTree, neighbor_count: int) -> NeighborLists:
    """Return the `neighbor_count` nearest positions of every position, itself first."""
    positions = np.arange(len(tree.rows))
    shape = len(positions), min(neighbor_count, len(positions))
    neighbor_lists = NeighborLists(np.empty(shape, np.int64), np.empty(shape))

    def store_results(span: slice, neighbors: Ints, reduced: Floats) -> None:
        neighbor_lists.positions[span], neighbor_lists.reduced_distances[span] = neighbors, reduced

    search_neighbors(tree, positions, tree.points, shape[1], store_results, self_ranks=positions)
    return neighbor_lists


def search_neighbors(
    tree: KDTree,
    ranks: Ints | Floats,
    queries: Floats,
    neighbor_count: int,
    store_results: Callable[[slice, Ints, Floats], None],
    self_ranks: Ints | None = None,
    max_distance: float = np.inf,
) -> None:
    """Pass the neighbors' ranks and reduced distances to `store_results`, span by span.

    `ranks` identifies each position and breaks ties; an infinite rank excludes a position.
    `self_ranks` is the rank that each query returns first. A returned rank of -1 means that no
    neighbor is within the reduced distance `max_distance`.
    """
    ranks = pad_to_leaves(tree, ranks, np.inf)
    rank_ranges, lanes = compute_node_ranges(tree.spans, ranks), v.get_lane_count(ranks.dtype)
    query_ranks = np.full(len(queries), -1) if self_ranks is None else self_ranks
    get_state = traversal.make_state_getter(tree)

    def search_span(start: int, stop: int) -> None:
        span = slice(start, stop)
        neighbors, reduced = (
            np.empty((stop - start, neighbor_count), np.int64),
            np.full((stop - start, neighbor_count), max_distance),
        )
        candidates = _CandidateLists(
            *traversal.allocate_aligned_zeros(
                (2, lanes, lanes * (2 + (neighbor_count - 1) // lanes)), ranks.dtype
            )
        )
        candidates.distances[:, lanes - 1] = -np.inf
        _search_span(
            tree,
            get_state(),
            candidates,
            ranks,
            rank_ranges,
            queries[span],
            query_ranks[span],
            start if queries is tree.points else -1,
            neighbors,
            reduced,
        )
        store_results(span, neighbors, reduced)
        progress.report_progress(stop, len(queries))

    max_span_size = v.MAX_LANES * (1 + _NEIGHBORS_PER_CALL // (v.MAX_LANES * neighbor_count))
    span_size = min(choose_query_span_size(tree, len(queries)), max_span_size)
    threads.map_spans(search_span, len(queries), span_size)


@kernel
def _locate_leaves(tree: KDTree, points: Floats) -> Ints:
    """Return the first position of the leaf that contains each point."""
    leaf_starts = np.empty(len(points), np.int64)
    for row in range(len(points)):
        node = 1
        while node < len(tree.tiles):
            axis = tree.split_axes[node]
            node = 2 * node + (points[row, axis] > tree.boxes[2 * node, axis, 1])
        leaf_starts[row] = tree.spans[node, 0]
    return leaf_starts


@borrowing_kernel
def _search_span(
    tree: KDTree,
    state: TraversalState,
    candidates: _CandidateLists,
    ranks: Floats,
    rank_ranges: Floats,
    queries: Floats,
    self_ranks: Ints,
    first_position: int,
    neighbors: Ints,
    reduced: Floats,
) -> None:
    """`first_position` is that of `queries[0]` if the queries are the tree's points, else -1."""
    lanes, neighbor_count = v.count_lanes(queries), neighbors.shape[1]
    last = np.uintp(lanes + neighbor_count - 1)
    for first in range(0, len(queries), lanes):
        size = min(lanes, len(queries) - first)
        for lane in range(size):
            max_distance = reduced[first + lane, 0]
            for slot in range(lanes, candidates.distances.shape[1], lanes):
                v.store(
                    candidates.distances,
                    lane * candidates.distances.shape[1] + slot,
                    v.splat(queries, max_distance),
                )
                v.store(
                    candidates.ranks,
                    lane * candidates.distances.shape[1] + slot,
                    v.splat(queries, np.inf),
                )
            if self_ranks[first + lane] >= 0:
                candidates.distances[lane, lanes], candidates.ranks[lane, lanes] = (
                    -1,
                    self_ranks[first + lane],
                )
            traversal.set_query(
                tree, state, lane, queries, first + lane, candidates.distances[lane, last]
            )

        if first_position < 0:
            depth = traversal.start_at_root(state, size)
        else:
            depth = traversal.start_at_leaf(tree, state, size, first_position + first)
        while depth:
            depth, node, mask, box_distances = traversal.pop_node(tree, state, depth)
            bounds = v.load(state.bounds, 0)
            tied = mask & v.to_bitmask(box_distances == bounds)
            mask &= v.to_bitmask(box_distances <= bounds)
            while tied:  # Prune ties by rank, or every duplicate row would be visited.
                lane = v.find_lowest_bit(tied)
                tied &= tied - 1
                mask &= ~(int(candidates.ranks[lane, last] <= rank_ranges[node, 0]) << lane)
            if not mask or rank_ranges[node, 0] == np.inf:
                continue
            if not traversal.is_leaf(tree, node):
                depth = traversal.push_descendants(tree, state, depth, node, mask, bounds)
                continue
            start = tree.spans[node, 0]
            leaf_ranks = v.load(ranks, start)
            visible_mask = v.to_bitmask(leaf_ranks < np.inf)
            for index in range(traversal.compute_leaf_distances(tree, state, start, mask)):
                lane = state.active_lanes[index]
                unsigned_lane, distances = np.uintp(lane), v.load(state.distances, index * lanes)
                improving_mask = visible_mask & _get_improving_mask(
                    candidates, unsigned_lane, last, distances, leaf_ranks
                )
                improving_mask &= ~v.to_bitmask(leaf_ranks == self_ranks[np.uintp(first + lane)])
                while improving_mask:
                    slot = v.find_lowest_bit(improving_mask)
                    distance = state.distances[np.uintp(index * lanes + slot)]
                    _insert_candidate(candidates, lane, distance, ranks[np.uintp(start + slot)])
                    improving_mask &= (improving_mask - 1) & _get_improving_mask(
                        candidates, unsigned_lane, last, distances, leaf_ranks
                    )
                state.bounds[unsigned_lane] = candidates.distances[unsigned_lane, last]

        for lane in range(size):
            for slot in range(neighbor_count):
                rank = candidates.ranks[lane, np.uintp(lanes + slot)]
                neighbors[np.uintp(first + lane), slot] = rank if rank < np.inf else -1
                reduced[np.uintp(first + lane), slot] = max(
                    candidates.distances[lane, np.uintp(lanes + slot)], 0
                )


@inline_kernel
def _get_improving_mask(
    candidates: _CandidateLists, lane: Any, last: Any, distances: Any, ranks: Any
) -> int:
    """Return the mask of the leaf's rows that would displace the lane's last neighbor."""
    bound = candidates.distances[lane, last]
    return v.to_bitmask(
        (distances < bound) | ((distances == bound) & (ranks < candidates.ranks[lane, last]))
    )


@inline_kernel
def _insert_candidate(candidates: _CandidateLists, lane: int, distance: float, rank: float) -> None:
    """Insert in sorted order by shifting a vector at a time. A heap would mispredict branches."""
    lanes, first = v.count_lanes(candidates.distances), lane * candidates.distances.shape[1]
    slot = candidates.distances.shape[1]
    offset, shift_mask = first + slot, 1
    while shift_mask & 1:
        offset -= lanes
        distances = v.load(candidates.distances, offset)
        previous_distances = v.load(candidates.distances, offset - 1)
        ranks = v.select(distances > distance, rank, v.load(candidates.ranks, offset))
        ranks = v.select(previous_distances > distance, v.load(candidates.ranks, offset - 1), ranks)
        v.store(candidates.ranks, offset, ranks)
        v.store(
            candidates.distances,
            offset,
            v.minimum(v.maximum(previous_distances, distance), distances),
        )
        shift_mask = v.to_bitmask(previous_distances > distance)
        slot -= v.count_bits(v.to_bitmask(distances > distance))
    # The candidate now follows its ties, or the list's end. Move it before those of higher rank.
    row, end = np.uintp(lane), candidates.distances.shape[1]
    while (
        candidates.distances[row, np.uintp(slot - 1)] == distance
        and candidates.ranks[row, np.uintp(slot - 1)] > rank
    ):
        if slot < end:
            candidates.ranks[row, np.uintp(slot)] = candidates.ranks[row, np.uintp(slot - 1)]
        slot -= 1
        candidates.ranks[row, np.uintp(slot)] = rank
