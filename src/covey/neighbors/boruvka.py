"""The exact minimum spanning tree of the rows, under any metric.

Borůvka's algorithm on a k-d tree, after March, Ram and Gray, "Fast Euclidean minimum spanning
tree", 2010. In each iteration every component finds its shortest outgoing edge, so the component
count at least halves. Time is about O(n log n) in low dimensions and O(n² log n) in the worst case.
Memory is linear.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN, argsort_floats, take_rows
from covey.distances.metric import MetricSpace
from covey.errors import InputError
from covey.neighbors import traversal
from covey.neighbors.kd_tree import (
    KDTree,
    build_kd_tree,
    choose_query_span_size,
    compute_node_ranges,
    from_reduced_distances,
    pad_to_leaves,
    to_reduced_distances,
)
from covey.neighbors.knn import NeighborLists, build_neighbor_lists
from covey.neighbors.traversal import TraversalState
from covey.neighbors.union_find import union_sets

_MIN_KNN_COLUMNS, _MAX_KNN_MIN_SAMPLES = 10, 64
# Neighbors listed beyond min_samples.
_COLUMNS_PER_EXTRA_NEIGHBOR, _MAX_EXTRA_NEIGHBORS = 5, 8
_BOUND_CACHE_SIZE = 256  # A power of two.


@dataclass(frozen=True)
class SpanningTree:
    """The n - 1 edges between rows, sorted by increasing length."""

    sources: Ints
    targets: Ints
    lengths: Floats


class _Forest(NamedTuple):
    """State between iterations, indexed by position, in reduced distances.

    A component is identified by its union-find root.
    """

    parents: Ints
    components: Floats  # `parents` as floats, for SIMD loads.
    core_distances: Floats
    best_targets: Ints  # Target of the shortest known edge to another component.
    best_lengths: Floats
    best_sources: Ints  # By component: the position of its shortest known edge.
    lower_bounds: Floats  # Lower bound on the length of any edge to another component.
    upper_bounds: Floats  # By component: shortest known edge, or -1 to skip this iteration.
    component_ranges: Floats  # By node.
    core_ranges: Floats


class _Scratch(NamedTuple):
    positions: Ints  # Of the queries.
    components: Floats
    lower_bounds: Floats
    # Thread-local (component, upper bound) pairs. Sharing them would make tie-breaking depend on
    # timing.
    bound_cache: Floats


def compute_spanning_tree(space: MetricSpace, core_distances: Floats | None = None) -> SpanningTree:
    """Compute the minimum spanning tree, under mutual reachability if given `core_distances`."""
    if len(space) < 2:
        return SpanningTree(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    tree = build_kd_tree(space, use_pca_bounds=True)
    return compute_indexed_spanning_tree(
        tree, core_distances, precompute_neighbor_lists(tree) if core_distances is None else None
    )


def precompute_neighbor_lists(tree: KDTree, min_samples: float = 1) -> NeighborLists | None:
    """Return k-NN lists that resolve most early iterations, or None if they would not pay off."""
    column_count = tree.points.shape[1] if tree.boxes.shape[1] else math.inf
    if column_count < _MIN_KNN_COLUMNS or min_samples > _MAX_KNN_MIN_SAMPLES:
        return None
    return build_neighbor_lists(
        tree,
        math.ceil(min_samples)
        + int(min(_MAX_EXTRA_NEIGHBORS, column_count / _COLUMNS_PER_EXTRA_NEIGHBOR)),
    )


def compute_indexed_spanning_tree(
    tree: KDTree, core_distances: Floats | None = None, neighbor_lists: NeighborLists | None = None
) -> SpanningTree:
    """Run `compute_spanning_tree` on an existing k-d tree, with optional `neighbor_lists`."""
    row_count = len(tree.rows)
    if core_distances is None:
        reduced_cores = pad_to_leaves(tree, 0, np.inf)
    elif np.shape(core_distances) == (row_count,) and np.min(core_distances) >= 0:
        core_distances = take_rows(np.asarray(core_distances, np.float64), tree.rows)
        reduced_cores = pad_to_leaves(tree, to_reduced_distances(tree, core_distances), np.inf)
    else:
        raise InputError(
            f"core_distances must hold one non-negative core distance for each of {row_count} rows."
        )
    endpoints, lengths = _run_boruvka(tree, reduced_cores, neighbor_lists)

    def convert_edges(start: int, stop: int) -> None:
        ends, reduced = endpoints[:, start:stop], lengths[start:stop]
        converted = from_reduced_distances(tree, reduced)
        # Edges that tie on a core distance must remain exactly equal.
        if core_distances is not None:
            max_core = core_distances.take(ends).max(axis=0)
            is_longer = reduced > reduced_cores.take(ends).max(axis=0)
            converted = np.where(is_longer, np.maximum(converted, max_core), max_core)
        ends[:], reduced[:] = tree.rows.take(ends), converted

    threads.map_spans(convert_edges, len(lengths), ROWS_PER_SPAN)
    order = argsort_floats(lengths)
    return SpanningTree(
        take_rows(endpoints[0], order), take_rows(endpoints[1], order), take_rows(lengths, order)
    )


def _run_boruvka(
    tree: KDTree, reduced_cores: Floats, neighbor_lists: NeighborLists | None
) -> tuple[Ints, Floats]:
    """Return the edges' endpoint positions, as (2, n - 1), and their reduced lengths."""
    row_count, dtype, lanes = (
        len(tree.rows),
        reduced_cores.dtype,
        v.get_lane_count(reduced_cores.dtype),
    )
    roots, components = np.arange(row_count), np.empty_like(reduced_cores)
    forest = _Forest(
        parents=roots.copy(),
        components=components,
        core_distances=reduced_cores,
        best_targets=np.zeros(row_count, np.int64),
        best_lengths=np.full(row_count, np.inf, dtype),
        best_sources=np.zeros(row_count, np.int64),
        lower_bounds=reduced_cores.copy(),
        upper_bounds=np.full(row_count, np.inf, dtype),
        component_ranges=np.empty((0, 2), dtype),
        core_ranges=compute_node_ranges(tree.spans, reduced_cores),
    )
    neighbor_lists = neighbor_lists or NeighborLists(np.empty((0, 0), np.int64), np.empty((0, 0)))
    candidates = np.empty(row_count, np.int64)
    # One extra slot, because an edge is written before it is known to join two components.
    endpoints, reduced_lengths = np.empty((2, row_count), np.int64), np.empty(row_count)
    get_state = traversal.make_state_getter(tree)

    def search_span(start: int, stop: int) -> None:
        bound_cache = np.full((_BOUND_CACHE_SIZE, 2), -1.0)
        zeros = np.zeros(lanes, dtype)
        scratch = _Scratch(np.empty(lanes, np.int64), zeros, zeros.copy(), bound_cache)
        _search_edges(tree, get_state(), scratch, forest, start, stop)

    def select_shortest_edges(refresh: bool) -> None:
        """Reduce by component. A span defers the positions whose root is in an earlier span."""

        def reduce_span(start: int, stop: int) -> Ints:
            if refresh:
                _refresh_positions(forest, neighbor_lists, start, stop)
            return candidates[start : _reduce_edges(forest, candidates, start, stop, True)]

        deferred = np.concatenate(threads.map_spans(reduce_span, row_count, ROWS_PER_SPAN))
        _reduce_edges(forest, deferred, 0, len(deferred), False)

    while len(roots) > 1:
        select_shortest_edges(refresh=True)
        components[row_count:] = components[row_count - 1]
        forest = forest._replace(component_ranges=compute_node_ranges(tree.spans, components))
        if len(roots) < row_count:
            # Skip the largest component: it is cheaper for the others to find their edges to it.
            sampled_roots = np.sort(forest.parents[:: 1 + row_count // 256])
            ranks = np.arange(len(sampled_roots)) - sampled_roots.searchsorted(sampled_roots)
            forest.upper_bounds[sampled_roots[ranks.argmax()]] = -1
        threads.map_spans(search_span, row_count, choose_query_span_size(tree))
        select_shortest_edges(refresh=False)
        root_count = _merge_components(forest, roots, endpoints, reduced_lengths)
        if root_count == len(roots):
            raise InputError("Cannot build a spanning tree: some distances are not finite.")
        roots = roots[:root_count]
        progress.report_progress(np.log(row_count / root_count), np.log(row_count))
    return endpoints[:, :-1], reduced_lengths[:-1]


@borrowing_kernel
def _refresh_positions(
    forest: _Forest, neighbor_lists: NeighborLists, start: int, stop: int
) -> None:
    """Relabel positions after a merge, and replace edges that became internal from their lists.

    Every parent is a root of the last iteration, and points at its new root.
    """
    parents, lengths, lower_bounds = forest.parents, forest.best_lengths, forest.lower_bounds
    neighbors, distances = neighbor_lists
    for position in range(np.uintp(start), np.uintp(stop)):
        component = parents[np.uintp(parents[position])]
        forest.components[position] = parents[position] = component
        if lengths[position] < np.inf:
            target_parent = parents[np.uintp(forest.best_targets[position])]
            is_internal = parents[np.uintp(target_parent)] == component
            lengths[position] = max(lengths[position], (0.0, np.inf)[int(is_internal)])
        if not len(neighbors):
            continue
        farthest = distances[position, -1]  # Bounds the unlisted edges.
        if lower_bounds[position] > farthest or lengths[position] <= lower_bounds[position]:
            continue
        for slot in range(1, distances.shape[1]):
            other = np.uintp(neighbors[position, slot])
            length = max(
                distances[position, slot],
                max(forest.core_distances[other], forest.core_distances[position]),
            )
            if parents[np.uintp(parents[other])] != component and length < lengths[position]:
                forest.best_targets[position], lengths[position] = other, length
        lower_bounds[position] = max(lower_bounds[position], min(lengths[position], farthest))


@borrowing_kernel
def _reduce_edges(forest: _Forest, positions: Ints, start: int, stop: int, is_span: bool) -> int:
    """Update the components' shortest edges from `positions[start:stop]`.

    If `is_span`, first fill that range with its own positions that have an edge. Positions whose
    root precedes `start` are skipped and moved to the front of the range. Returns where they end.
    """
    if is_span:
        end = start
        for position in range(start, stop):
            positions[np.uintp(end)] = position
            end += forest.best_lengths[np.uintp(position)] < np.inf
        stop = end
    end = start
    for index in range(start, stop):
        position = positions[np.uintp(index)]
        component, length = (
            forest.parents[np.uintp(position)],
            forest.best_lengths[np.uintp(position)],
        )
        if component < start:
            positions[np.uintp(end)], end = position, end + 1
            continue
        root = np.uintp(component)
        is_shortest = length <= forest.upper_bounds[root]
        forest.best_sources[root] += (position - forest.best_sources[root]) * is_shortest
        forest.upper_bounds[root] = min(forest.upper_bounds[root], length)
    return end


@borrowing_kernel
def _search_edges(
    tree: KDTree, state: TraversalState, scratch: _Scratch, forest: _Forest, start: int, stop: int
) -> None:
    """Search for shorter edges from the positions that could improve their component's best."""
    positions, bound_cache, size = scratch.positions, scratch.bound_cache, 0
    for position in range(start, stop):
        component = forest.parents[np.uintp(position)]
        slot = np.uintp(component & _BOUND_CACHE_SIZE - 1)
        upper_bound = forest.upper_bounds[np.uintp(component)]
        upper_bound = bound_cache[slot, 1] if bound_cache[slot, 0] == component else upper_bound
        positions[np.uintp(size)], state.bounds[np.uintp(size)] = position, upper_bound
        size += forest.lower_bounds[np.uintp(position)] < upper_bound
        if size == len(positions) or (position == stop - 1 and size):
            _search_tile(tree, state, scratch, forest, size)
            size = 0


@inline_kernel
def _search_tile(
    tree: KDTree, state: TraversalState, scratch: _Scratch, forest: _Forest, size: int
) -> None:
    lanes = v.count_lanes(state.tile)
    for lane in range(size):
        position = np.uintp(scratch.positions[lane])
        traversal.set_query(
            tree, state, lane, tree.points, scratch.positions[lane], state.bounds[lane]
        )
        scratch.components[lane], scratch.lower_bounds[lane] = (
            forest.components[position],
            forest.lower_bounds[position],
        )
    components, lower_bounds = v.load(scratch.components, 0), v.load(scratch.lower_bounds, 0)

    depth = traversal.start_at_leaf(tree, state, size, scratch.positions[size // 2])
    while depth:
        depth, node, mask, box_distances = traversal.pop_node(tree, state, depth)
        node_index = np.uintp(node)
        node_bounds = v.maximum(
            v.maximum(box_distances, lower_bounds), forest.core_ranges[node_index, 0]
        )
        mask &= v.to_bitmask(node_bounds < v.load(state.bounds, 0))
        if forest.component_ranges[node_index, 0] == forest.component_ranges[node_index, 1]:
            mask &= ~v.to_bitmask(components == forest.component_ranges[node_index, 0])
        if not mask:
            continue
        if not traversal.is_leaf(tree, node):
            depth = traversal.push_descendants(
                tree, state, depth, node, mask, v.load(state.bounds, 0)
            )
            continue
        first = tree.spans[node_index, 0]
        for index in range(traversal.compute_leaf_distances(tree, state, first, mask)):
            query_lane = np.uintp(state.active_lanes[index])
            component, position = (
                scratch.components[query_lane],
                np.uintp(scratch.positions[query_lane]),
            )
            lengths = v.maximum(
                v.load(state.distances, index * lanes), v.load(forest.core_distances, first)
            )
            lengths = v.select(v.load(forest.components, first) == component, np.inf, lengths)
            if v.to_bitmask(lengths < state.bounds[query_lane]):
                min_length = v.reduce_min(lengths)
                length = max(min_length, forest.core_distances[position])
                if length < state.bounds[query_lane]:
                    forest.best_targets[position] = first + v.find_lowest_bit(
                        v.to_bitmask(lengths == min_length)
                    )
                    forest.best_lengths[position] = length
                    v.store(
                        state.bounds,
                        0,
                        v.select(components == component, length, v.load(state.bounds, 0)),
                    )

    for lane in range(size):
        component, bound = scratch.components[lane], state.bounds[lane]
        forest.lower_bounds[np.uintp(scratch.positions[lane])] = max(
            scratch.lower_bounds[lane], bound
        )
        slot = np.uintp(int(component) & _BOUND_CACHE_SIZE - 1)
        scratch.bound_cache[slot, 0], scratch.bound_cache[slot, 1] = component, bound


@borrowing_kernel
def _merge_components(
    forest: _Forest, roots: Ints, endpoints: Ints, reduced_lengths: Floats
) -> int:
    """Add each component's shortest edge, move the remaining roots to the front and count them."""
    parents, upper_bounds = forest.parents, forest.upper_bounds
    edge_count = len(parents) - len(roots)
    for index in range(len(roots)):
        root = np.uintp(roots[index])
        if 0 <= upper_bounds[root] < np.inf:
            source, edge = forest.best_sources[root], np.uintp(edge_count)
            target = forest.best_targets[np.uintp(source)]
            endpoints[0, edge], endpoints[1, edge] = source, target
            reduced_lengths[edge] = upper_bounds[root]
            edge_count += union_sets(parents, roots[index], target)

    root_count = 0
    for index in range(len(roots)):
        root = np.uintp(roots[index])
        parent = parents[root] = parents[np.uintp(parents[root])]
        roots[np.uintp(root_count)], upper_bounds[root] = root, np.inf
        root_count += parent == np.int64(root)
    return root_count
