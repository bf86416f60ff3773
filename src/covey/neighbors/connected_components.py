"""Connected components of the radius graph, without materializing its edges.

Each leaf is first split into local components, unless it lies in a clique: a node whose box is
smaller than the radius. Each leaf is then connected to earlier leaves, skipping any node already
known to be in the query's component. Memory is linear for any radius.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.neighbors import traversal
from covey.neighbors.kd_tree import (
    KDTree,
    choose_query_span_size,
    compute_node_ranges,
    pad_to_leaves,
)
from covey.neighbors.traversal import TraversalState
from covey.neighbors.union_find import find_root, union_sets

_MIN_CLIQUE_HEIGHT = 3  # A lower node has too few leaves to repay the tests of its box.


class _Components(NamedTuple):
    is_member: Floats  # By position: 1 for a vertex of the graph, else 0.
    member_ranges: Floats  # Minimum and maximum of `is_member` in each node.
    parents: Ints
    leaf_masks: Ints  # By position: mask of its local component within its leaf.
    representatives: Ints  # By node: a member if all are known to be connected, else -1.


def find_connected_components(tree: KDTree, members: Bools, radius: float) -> Ints:
    """Return each position's component, numbered from 0, or -1 if it is not in `members`.

    Edges connect the positions in `members` that are within the reduced distance `radius`.
    """
    row_count, flags = len(members), pad_to_leaves(tree, members, 0)
    leaf_masks, representatives = np.empty(row_count, np.int64), np.full(len(tree.spans), -1)
    components = _Components(
        flags,
        compute_node_ranges(tree.spans, flags),
        np.arange(row_count),
        leaf_masks,
        representatives,
    )
    get_state = traversal.make_state_getter(tree)

    def connect_within(start: int, stop: int) -> None:
        _connect_within_leaves(tree, get_state(), components, float(radius), start, stop)

    def connect_across(start: int, stop: int) -> None:
        _connect_across_leaves(tree, get_state(), components, float(radius), start, stop)
        progress.report_progress(stop, row_count)

    threads.map_spans(connect_within, row_count, min(1 << 15, 8 * choose_query_span_size(tree)))
    threads.map_spans(connect_across, row_count, choose_query_span_size(tree))
    _number_components(components.parents, members)
    return components.parents


@borrowing_kernel
def _number_components(parents: Ints, members: Bools) -> None:
    """Replace each parent with its component's number. A parent precedes its children."""
    component_count = 0
    for position in range(len(parents)):
        if not members[position]:
            parents[position] = -1
        elif parents[position] == position:
            parents[position], component_count = component_count, component_count + 1
        else:
            parents[position] = parents[np.uintp(parents[position])]


@inline_kernel
def _set_leaf_queries(
    tree: KDTree, state: TraversalState, components: _Components, first: int, radius: float
) -> int:
    """Load the members of the leaf at position `first` as queries, and return their mask."""
    members = remaining = v.to_bitmask(v.load(components.is_member, first) > 0)
    while remaining:
        lane = v.find_lowest_bit(remaining)
        traversal.set_query(tree, state, lane, tree.points, first + lane, radius)
        remaining &= remaining - 1
    return members


@borrowing_kernel
def _connect_within_leaves(
    tree: KDTree,
    state: TraversalState,
    components: _Components,
    radius: float,
    start: int,
    stop: int,
) -> None:
    lanes = v.count_lanes(state.tile)
    clique_start = clique_stop = 0
    for first in range(start, stop, lanes):
        node = traversal.get_leaf(tree, first)
        ancestor = 0 if first < clique_stop else node >> _MIN_CLIQUE_HEIGHT
        while (
            ancestor
            and components.member_ranges[ancestor, 0]
            and traversal.is_clique(tree, state, ancestor, radius)
        ):
            clique_start, clique_stop = tree.spans[ancestor, 0], tree.spans[ancestor, 1]
            ancestor >>= 1
        if first < clique_stop:
            for member in range(np.uintp(first), np.uintp(first + lanes)):
                components.parents[member] = clique_start
                components.leaf_masks[member] = (2 << (lanes - 1)) - 1
            while node and tree.spans[node, 0] >= clique_start:  # The nodes that end here.
                components.representatives[node] = clique_start
                node = (node >> 1) * (node & 1)
            continue
        unvisited = _set_leaf_queries(tree, state, components, first, radius)
        while unvisited:
            root = v.find_lowest_bit(unvisited)
            leaf_mask = frontier = 1 << root
            while frontier and leaf_mask != unvisited:
                reached = 0
                for index in range(traversal.compute_leaf_distances(tree, state, first, frontier)):
                    reached |= v.to_bitmask(v.load(state.distances, index * lanes) <= radius)
                frontier = reached & unvisited & ~leaf_mask
                leaf_mask |= frontier
            unvisited &= ~leaf_mask
            remaining = leaf_mask
            while remaining:
                position = np.uintp(first + v.find_lowest_bit(remaining))
                components.parents[position], components.leaf_masks[position] = (
                    first + root,
                    leaf_mask,
                )
                remaining &= remaining - 1


@borrowing_kernel
def _connect_across_leaves(
    tree: KDTree,
    state: TraversalState,
    components: _Components,
    radius: float,
    start: int,
    stop: int,
) -> None:
    lanes = v.count_lanes(state.tile)
    skipped_stop = 0
    for first in range(start, stop, lanes):
        if first >= skipped_stop:
            skipped_stop = _skip_connected_node(tree, state, components, radius, first)
        if first < skipped_stop:
            continue
        query_mask = _set_leaf_queries(tree, state, components, first, radius)
        depth = traversal.start_before_leaf(tree, state, query_mask, first)
        while depth:
            depth, node, mask, box_distances = traversal.pop_node(tree, state, depth)
            other = tree.spans[np.uintp(node), 0]
            if not components.member_ranges[np.uintp(node), 1]:
                continue
            mask &= v.to_bitmask(box_distances <= radius)
            if mask and _is_single_component(tree, components, node):
                mask &= ~_get_connected_mask(
                    components, first, mask, components.representatives[np.uintp(node)]
                )
            if not mask:
                continue
            if not traversal.is_leaf(tree, node):
                limits = v.splat(state.tile, radius)
                depth = traversal.push_descendants(tree, state, depth, node, mask, limits)
                continue
            members = v.to_bitmask(v.load(components.is_member, other) > 0)
            joined_mask = 0  # The queries that are connected to all of `members`.
            for index in range(traversal.compute_leaf_distances(tree, state, other, mask)):
                lane = state.active_lanes[index]
                neighbor_mask = members & v.to_bitmask(
                    v.load(state.distances, index * lanes) <= radius
                )
                while neighbor_mask and not joined_mask >> lane & 1:
                    position = other + v.find_lowest_bit(neighbor_mask)
                    union_sets(components.parents, first + lane, position)
                    neighbor_mask &= ~components.leaf_masks[np.uintp(position)]
                    if components.leaf_masks[np.uintp(position)] == members:
                        joined_mask |= components.leaf_masks[np.uintp(first + lane)]

        # Record the nodes that this leaf completes, so that later queries skip them at once.
        node = traversal.get_leaf(tree, first)
        while query_mask and _is_single_component(tree, components, node) and node & 1 and node > 1:
            node >>= 1


@inline_kernel
def _skip_connected_node(
    tree: KDTree, state: TraversalState, components: _Components, radius: float, first: int
) -> int:
    """Return the end of the largest node from `first` that is connected to all it can reach.

    Only earlier rows count. Returns `first` if there is no such node.
    """
    leaf = node = traversal.get_leaf(tree, first)
    while not node & 1 and components.representatives[node >> 1] >= 0:
        node >>= 1
    while node << _MIN_CLIQUE_HEIGHT <= leaf:
        if components.representatives[node] < 0:  # It has no members.
            return tree.spans[node, 1]
        root = find_root(components.parents, components.representatives[node])
        stack, depth = state.stack, traversal.start_before_leaf(tree, state, 1, first)
        while depth:
            depth, other = depth - 1, stack[depth - 1, 0]
            if (
                not components.member_ranges[other, 1]
                or traversal.compute_box_separation(tree, state, node, other) > radius
            ):
                continue
            representative = components.representatives[other]
            if representative >= 0 and find_root(components.parents, representative) == root:
                continue
            if representative >= 0 or traversal.is_leaf(tree, other):
                break
            stack[depth, 0], stack[depth + 1, 0], depth = 2 * other, 2 * other + 1, depth + 2
        else:
            return tree.spans[node, 1]
        node *= 2
    return first


@inline_kernel
def _get_connected_mask(components: _Components, first: int, mask: int, member: int) -> int:
    """Return the leaf's local components that intersect `mask` and are connected to `member`."""
    root, connected_mask = find_root(components.parents, member), 0
    while mask:
        position = first + v.find_lowest_bit(mask)
        leaf_mask = components.leaf_masks[np.uintp(position)]
        if find_root(components.parents, position) == root:
            connected_mask |= leaf_mask
        mask &= ~leaf_mask
    return connected_mask


@inline_kernel
def _is_single_component(tree: KDTree, components: _Components, node: int) -> bool:
    """Return whether all members of `node` are known to be connected, and cache the result."""
    node_index = np.uintp(node)
    if components.representatives[node_index] >= 0:
        return True
    if traversal.is_leaf(tree, node):
        first = tree.spans[node_index, 0]
        members = v.to_bitmask(v.load(components.is_member, first) > 0)
        member = first + v.find_lowest_bit(members)
        if _get_connected_mask(components, first, members, member) == members:
            components.representatives[node_index] = member
    else:  # A child without members is represented by its sibling.
        a = components.representatives[2 * node + (components.member_ranges[2 * node, 1] == 0)]
        b = components.representatives[2 * node + (components.member_ranges[2 * node + 1, 1] != 0)]
        if (
            a >= 0
            and b >= 0
            and find_root(components.parents, a) == find_root(components.parents, b)
        ):
            components.representatives[node_index] = a
    return components.representatives[node_index] >= 0
