"""Primitives for traversing a k-d tree with one tile of queries at a time.

A bounding box is tested against all queries at once, one per lane. A bitmask tracks the queries
that are still active at a node. At a leaf, the lanes hold the leaf's rows, and only active queries
are compared with them.

    depth = start_at_root(state, query_count)
    while depth:
        depth, node, mask, box_distances = pop_node(tree, state, depth)
        mask &= v.to_bitmask(box_distances < bounds)
        if mask and is_leaf(tree, node):
            count = compute_leaf_distances(tree, state, tree.spans[node, 0], mask)
        elif mask:
            depth = push_descendants(tree, state, depth, node, mask, bounds)
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import dispatch_on_type, inline_kernel
from covey.distances.kernels import (
    CLIPPED_MEAN,
    DTW,
    PRECOMPUTED,
    accumulate_difference,
    compute_bounded_dtw,
    compute_tile_distances,
)
from covey.distances.sparse import SPARSE, InvertedIndex, fill_distance_row
from covey.neighbors.distance_filter import BLOCK_ROWS, encode_query, find_candidate_leaves
from covey.neighbors.kd_tree import KDTree, NoAuxiliaryIndex
from covey.neighbors.pca_bounds import PcaBounds, project_row

_MAX_STACK_DEPTH = 80  # Two entries per tree level, and the leaves of one filter block.
# Offsets into `TraversalState.box_distances`: none yet, and a vector that stays zero.
_UNCOMPUTED, _ZEROS = -1, 0
_MIN_FILTERED_LEAVES = 3  # With fewer candidates in a block, exact distances cost less.


class TraversalState(NamedTuple):
    """Scratch buffers for one thread."""

    tile: Floats  # The queries in bounding-box coordinates, column-major.
    queries: Floats  # The queries, row-major.
    bounds: Floats  # Each query's pruning bound, as a reduced distance.
    stack: Ints  # The nodes to visit: (node, mask, offset into `box_distances`).
    box_distances: Floats
    active_lanes: Ints  # Lanes that were compared with the last leaf.
    active_queries: Floats  # The query rows of `active_lanes`.
    distances: Floats  # One vector of reduced distances per active lane.
    auxiliary_index: NoAuxiliaryIndex | PcaBounds | InvertedIndex
    query_data: Floats  # Per query: its PCA projection, or all its sparse distances.
    encoded_queries: Floats  # For the tree's distance filter.
    encoded_projections: Floats  # For the filter of the PCA bounds.


def allocate_state(tree: KDTree) -> TraversalState:
    dtype, column_count, auxiliary_index = (
        tree.points.dtype,
        tree.points.shape[1],
        tree.auxiliary_index,
    )
    lanes, box_dimensions = v.get_lane_count(dtype), tree.boxes.shape[1]
    data_length = len(auxiliary_index.norms) if isinstance(auxiliary_index, InvertedIndex) else 0
    data_length = (
        auxiliary_index.projection.basis.shape[1]
        if isinstance(auxiliary_index, PcaBounds)
        else data_length
    )
    tile_offset = (1 + lanes) * lanes
    vectors = allocate_aligned_zeros(
        (tile_offset + (box_dimensions or column_count) * lanes,), dtype
    )
    return TraversalState(
        tile=vectors[tile_offset:],
        queries=np.empty((lanes, column_count), dtype),
        bounds=vectors[:lanes],
        stack=np.empty((_MAX_STACK_DEPTH, 3), np.int64),
        box_distances=allocate_aligned_zeros(((2 * _MAX_STACK_DEPTH + 1) * lanes,), dtype),
        active_lanes=np.empty(lanes, np.int64),
        active_queries=np.empty((lanes, column_count), dtype),
        distances=vectors[lanes:tile_offset],
        auxiliary_index=auxiliary_index,
        query_data=np.empty((lanes, data_length), dtype),
        encoded_queries=np.empty((lanes, column_count + 1), np.float32),
        encoded_projections=np.empty((lanes, box_dimensions + 1), np.float32),
    )


def make_state_getter(tree: KDTree) -> Callable[[], TraversalState]:
    """Return a function that returns the calling thread's state, allocated on first use."""
    get_thread_state = functools.cache(lambda thread_id: allocate_state(tree))
    return lambda: get_thread_state(threading.get_ident())


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Floats:
    zeros = allocate_aligned(shape, dtype)
    zeros.fill(0)
    return zeros


@inline_kernel
def set_query(
    tree: KDTree, state: TraversalState, lane: int, points: Floats, row: int, bound: float
) -> None:
    """Load `points[row]` into `lane`, with the reduced distance `bound` for pruning."""
    _load_query(state.auxiliary_index, state, lane, points, row)
    state.bounds[np.uintp(lane)] = bound
    if len(tree.distance_filter.tiles):
        encode_query(tree.distance_filter, points, row, state.encoded_queries, lane)


def _load_dense_query(
    auxiliary_index: NoAuxiliaryIndex, state: TraversalState, lane: int, points: Floats, row: int
) -> None:
    lanes, unsigned_lane = v.count_lanes(points), np.uintp(lane)
    for column in range(points.shape[1]):
        value = points[np.uintp(row), column]
        state.tile[np.uintp(column * lanes + lane)] = state.queries[unsigned_lane, column] = value


def _load_projected_query(
    auxiliary_index: PcaBounds, state: TraversalState, lane: int, points: Floats, row: int
) -> None:
    for column in range(points.shape[1]):
        state.queries[np.uintp(lane), column] = points[np.uintp(row), column]
    project_row(auxiliary_index.projection, points, row, state.query_data, lane)
    for column in range(auxiliary_index.projection.component_count):
        state.tile[column * v.count_lanes(points) + lane] = state.query_data[lane, column]
    encode_query(
        auxiliary_index.distance_filter, state.query_data, lane, state.encoded_projections, lane
    )


def _load_sparse_query(
    auxiliary_index: InvertedIndex, state: TraversalState, lane: int, points: Floats, row: int
) -> None:
    fill_distance_row(auxiliary_index, int(points[row, 0]), state.query_data, lane)


_load_query = dispatch_on_type(
    {
        NoAuxiliaryIndex: _load_dense_query,
        PcaBounds: _load_projected_query,
        InvertedIndex: _load_sparse_query,
    }
)


@inline_kernel
def start_at_root(state: TraversalState, query_count: int) -> int:
    """Push the root for the first `query_count` lanes, and return the stack depth."""
    return _push_node(state, 0, 1, (2 << (query_count - 1)) - 1, _UNCOMPUTED)


@inline_kernel
def start_at_leaf(tree: KDTree, state: TraversalState, query_count: int, position: int) -> int:
    """Start like `start_at_root`, but visit the leaf of `position` first and proceed outward."""
    mask, leaf = (2 << (query_count - 1)) - 1, get_leaf(tree, position)
    depth = v.count_bits(_get_deepest_level(tree) - 1) - (leaf < _get_deepest_level(tree))
    for level in range(depth):
        v.disable_unrolling()
        _push_node(state, level, (leaf >> (depth - 1 - level)) ^ 1, mask, _UNCOMPUTED)
    return _push_node(state, depth, leaf, mask, _UNCOMPUTED)


@inline_kernel
def start_before_leaf(tree: KDTree, state: TraversalState, mask: int, position: int) -> int:
    """Start like `start_at_leaf`, but visit only the nodes before the leaf of `position`."""
    node = get_leaf(tree, position)
    depth = index = v.count_bits(node) - 1  # Each right child on the path has an earlier sibling.
    while index:
        node >>= v.find_lowest_bit(node)
        node, index = node - 1, index - 1
        _push_node(state, index, node, mask, _UNCOMPUTED)
    return depth if mask else 0


@inline_kernel
def get_leaf(tree: KDTree, position: int) -> int:
    """Return the leaf node that holds `position`."""
    leaf = _get_deepest_level(tree) + position // v.count_lanes(tree.tiles)
    return leaf - len(tree.tiles) if leaf >= len(tree.spans) else leaf


@inline_kernel
def _get_deepest_level(tree: KDTree) -> int:
    """Return the first node of the deepest level: the highest power of two among the nodes."""
    nodes = len(tree.spans) - 1
    for exponent in range(6):
        nodes |= nodes >> (1 << exponent)
    return (nodes + 1) >> 1


@inline_kernel
def _push_node(state: TraversalState, depth: int, node: int, mask: int, offset: int) -> int:
    top = np.uintp(depth)
    state.stack[top, 0], state.stack[top, 1], state.stack[top, 2] = node, mask, offset
    return depth + (mask != 0)


@inline_kernel
def pop_node(tree: KDTree, state: TraversalState, depth: int) -> tuple[int, int, int, Any]:
    """Return the new depth, a node, its mask, and lower bounds on the distances to its rows."""
    top = np.uintp(depth - 1)
    node, mask, offset = state.stack[top, 0], state.stack[top, 1], state.stack[top, 2]
    if offset == _UNCOMPUTED:
        return depth - 1, node, mask, _compute_box_distances(tree, state, node)
    return depth - 1, node, mask, v.load(state.box_distances, offset)


@inline_kernel
def is_leaf(tree: KDTree, node: int) -> bool:
    return node >= len(tree.tiles)


@inline_kernel
def _compute_box_distances(tree: KDTree, state: TraversalState, node: int) -> Any:
    """Return each query's reduced distance to the node's box, a lower bound despite rounding."""
    lanes, node_index = v.count_lanes(state.tile), np.uintp(node)
    reduction, table = tree.spec.reduction, tree.spec.table
    distance, weight_sum = v.splat(state.tile, 0), 0.0
    for column in range(tree.boxes.shape[1]):
        values = v.load(state.tile, column * lanes)
        clamped = v.minimum(
            v.maximum(values, tree.boxes[node_index, column, 0]), tree.boxes[node_index, column, 1]
        )
        # A missing value adds 0, but its weight stays in the divisor.
        if reduction == CLIPPED_MEAN:
            difference = v.maximum(v.absolute(values - clamped), 0)
            distance = v.fma(
                v.minimum(difference * table[0, column], 1), table[1, column], distance
            )
            weight_sum += table[1, column]
        else:
            distance = accumulate_difference(reduction, distance, values - clamped)
    return distance / weight_sum if weight_sum else distance


@inline_kernel
def get_covering_mask(tree: KDTree, state: TraversalState, node: int, radius: float) -> int:
    """Return the mask of the queries whose reduced `radius` contains the node's entire box."""
    lanes, node_index = v.count_lanes(state.tile), np.uintp(node)
    max_distance = v.splat(state.tile, 0)
    for column in range(tree.boxes.shape[1]):
        values = v.load(state.tile, column * lanes)
        max_difference = v.maximum(
            values - tree.boxes[node_index, column, 0], tree.boxes[node_index, column, 1] - values
        )
        max_distance = accumulate_difference(tree.spec.reduction, max_distance, max_difference)
    has_full_boxes = (
        tree.boxes.shape[1] == tree.points.shape[1] and tree.spec.reduction != CLIPPED_MEAN
    )
    return v.to_bitmask(max_distance <= radius) if has_full_boxes else 0


@inline_kernel
def is_clique(tree: KDTree, state: TraversalState, node: int, radius: float) -> bool:
    """Return whether the node's box has a reduced diameter within `radius`. Clears the queries."""
    for column in range(tree.boxes.shape[1]):
        low = v.splat(state.tile, tree.boxes[np.uintp(node), column, 0])
        v.store(state.tile, column * v.count_lanes(state.tile), low)
    return get_covering_mask(tree, state, node, radius) != 0


@inline_kernel
def compute_box_separation(tree: KDTree, state: TraversalState, node: int, other: int) -> float:
    """Return the reduced distance between the boxes of two nodes. Clears the queries."""
    box, other_box = tree.boxes[np.uintp(node)], tree.boxes[np.uintp(other)]
    for column in range(tree.boxes.shape[1]):
        nearest = min(max(other_box[column, 0], box[column, 0]), box[column, 1])
        v.store(state.tile, column * v.count_lanes(state.tile), v.splat(state.tile, nearest))
    return v.reduce_min(_compute_box_distances(tree, state, other))


@inline_kernel
def _push_children(
    tree: KDTree, state: TraversalState, depth: int, node: int, mask: int, limits: Any
) -> int:
    """Push the children within `limits`, so that the one nearer to most queries is popped first.

    Testing both boxes here, without a branch, saves a misprediction for each pruned child.
    """
    lanes = v.count_lanes(state.tile)
    offset = (2 * depth + 1) * lanes
    for side in range(2):
        distances = _compute_box_distances(tree, state, 2 * node + side)
        v.store(state.box_distances, offset + side * lanes, distances)
    left, right = v.load(state.box_distances, offset), v.load(state.box_distances, offset + lanes)
    left_mask, right_mask = (
        mask & v.to_bitmask(left <= limits),
        mask & v.to_bitmask(right <= limits),
    )
    prefers_right = mask & v.to_bitmask(right < left)
    side = int(2 * v.count_bits(prefers_right) > v.count_bits(mask))
    near_mask = left_mask ^ ((left_mask ^ right_mask) & -side)
    # An unbounded query would visit its whole far subtree, so it follows its own order.
    minority_mask = near_mask & (prefers_right ^ -side) & v.to_bitmask(limits == np.inf)
    near, near_offset = 2 * node + side, offset + side * lanes
    far_mask = left_mask ^ right_mask ^ near_mask
    depth = _push_node(state, depth, near, minority_mask, near_offset)
    depth = _push_node(state, depth, near ^ 1, far_mask, offset + (1 - side) * lanes)
    return _push_node(state, depth, near, near_mask & ~minority_mask, near_offset)


@inline_kernel
def push_descendants(
    tree: KDTree, state: TraversalState, depth: int, node: int, mask: int, limits: Any
) -> int:
    """Push the node's children or, if a filter applies, its leaves that may be within `limits`."""
    lanes, start = v.count_lanes(state.tile), tree.spans[np.uintp(node), 0]
    leaf_count = (tree.spans[np.uintp(node), 1] - start + lanes - 1) // lanes
    has_filter = len(tree.distance_filter.tiles) > 0
    if (
        not (has_filter or 0 < tree.boxes.shape[1] < tree.points.shape[1])
        or not BLOCK_ROWS // 2 < leaf_count * lanes <= BLOCK_ROWS
        or leaf_count % 2
        or mask & v.to_bitmask(limits == np.inf)
    ):
        return _push_children(tree, state, depth, node, mask, limits)
    v.store(state.distances, 0, limits)
    for leaf in range(BLOCK_ROWS // lanes):
        state.stack[np.uintp(depth + leaf), 1] = 0
    all_leaves = 0
    while mask:
        lane = v.find_lowest_bit(mask)
        mask &= mask - 1
        limit = state.distances[np.uintp(lane)]
        leaves = _filter_projections(state.auxiliary_index, state, lane, limit, start)
        if has_filter and v.count_bits(leaves) >= _MIN_FILTERED_LEAVES:
            leaves &= find_candidate_leaves(
                tree.distance_filter, state.encoded_queries, lane, limit, start, lanes
            )
        all_leaves |= leaves
        for leaf in range(BLOCK_ROWS // lanes):
            state.stack[np.uintp(depth + leaf), 1] |= (leaves >> leaf & 1) << lane
    first_slot, all_leaves = depth, all_leaves & (1 << leaf_count) - 1
    while all_leaves:
        leaf = v.find_lowest_bit(all_leaves)
        all_leaves &= all_leaves - 1
        mask = state.stack[np.uintp(first_slot + leaf), 1]
        depth = _push_node(state, depth, get_leaf(tree, start + leaf * lanes), mask, _ZEROS)
    return depth


@inline_kernel
def compute_leaf_distances(tree: KDTree, state: TraversalState, start: int, mask: int) -> int:
    """Compute distances from the queries in `mask` to the leaf at position `start`.

    Returns the number of queries written to `state.active_lanes` and `state.distances`. Under DTW,
    a distance beyond the query's bound may be underestimated, but stays beyond it.
    """
    lanes = v.count_lanes(state.tile)
    leaf = np.uintp(start) // np.uintp(lanes)
    is_contiguous, count = mask & (mask + 1) == 0, v.count_bits(mask)
    for index in range(count):
        lane = state.active_lanes[index] = v.find_lowest_bit(mask)
        mask &= mask - 1
        if not is_contiguous:
            for column in range(state.queries.shape[1]):
                state.active_queries[index, column] = state.queries[np.uintp(lane), column]
    queries = state.queries if is_contiguous else state.active_queries
    if tree.spec.reduction == DTW:
        for index in range(count):
            bound = state.bounds[np.uintp(state.active_lanes[index])]
            v.store(state.distances, index * lanes, v.splat(state.tile, bound))
        compute_bounded_dtw(tree.spec, tree.tiles[leaf], queries, 0, count, state.distances)
    elif tree.spec.reduction == SPARSE:
        for index in range(count):
            distances = v.load(
                state.query_data, state.active_lanes[index] * state.query_data.shape[1] + start
            )
            v.store(state.distances, index * lanes, distances)
    elif (
        tree.spec.reduction == PRECOMPUTED
    ):  # Read along each query's row. The tiled kernel would read down columns.
        for index in range(count):
            row = np.uintp(state.queries[np.uintp(state.active_lanes[index]), 0])
            for lane in range(lanes):
                other = np.uintp(np.intp(tree.tiles[leaf, lane]))
                state.distances[np.uintp(index * lanes + lane)] = tree.spec.table[row, other]
    else:
        compute_tile_distances(tree.spec, tree.tiles[leaf], queries, 0, count, state.distances)
    return count


def _keep_all_leaves(
    auxiliary_index: NoAuxiliaryIndex | InvertedIndex,
    state: TraversalState,
    lane: int,
    limit: float,
    start: int,
) -> int:
    return -1


def _filter_with_pca_bounds(
    auxiliary_index: PcaBounds, state: TraversalState, lane: int, limit: float, start: int
) -> int:
    return find_candidate_leaves(
        auxiliary_index.distance_filter,
        state.encoded_projections,
        lane,
        limit,
        start,
        v.count_lanes(state.tile),
    )


_filter_projections = dispatch_on_type(
    {
        NoAuxiliaryIndex: _keep_all_leaves,
        PcaBounds: _filter_with_pca_bounds,
        InvertedIndex: _keep_all_leaves,
    }
)
