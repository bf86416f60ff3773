"""Lumbermark: cut the longest spanning tree edges that leave a large component on each side.

Gagolewski, "Lumbermark: resistant clustering by chopping up mutual reachability minimum spanning
trees", 2026. Given the spanning tree, a cut takes about O(n log n) time and linear memory.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel, kernel
from covey.distances.metric import MetricSpace
from covey.methods.hierarchical.deduplication import convert_weights_to_counts
from covey.methods.hierarchical.dendrogram import (
    Dendrogram,
    convert_merges_to_dendrogram,
    reorder_edges,
    select_spanning_edges,
)
from covey.neighbors.boruvka import (
    SpanningTree,
    compute_indexed_spanning_tree,
    compute_spanning_tree,
    precompute_neighbor_lists,
)
from covey.neighbors.kd_tree import build_kd_tree, from_reduced_distances
from covey.neighbors.knn import build_neighbor_lists

NEIGHBOR_COUNT = 5
MIN_CLUSTER_SIZE = 10
MIN_CLUSTER_FACTOR = 0.25  # Relative to the mean cluster size.


class _RootedTree(NamedTuple):
    """The spanning tree, rooted at row 0. Nodes are in preorder, so each subtree is a range."""

    parents: Ints
    subtree_stops: Ints
    subtree_sizes: Floats
    edge_children: Ints  # Per edge: its endpoint farther from the root.


class _Components(NamedTuple):
    """The connected components that remain after the cuts so far."""

    labels: Ints  # Per node.
    roots: Ints  # Per component: its node nearest the root.
    # A Fenwick tree whose sum over a subtree is the size cut from it.
    removed_sizes: Floats


@dataclass(frozen=True)
class LumbermarkDendrogram(Dendrogram):
    """A dendrogram for one k. The minimum cluster size depends on k, so cuts may not nest."""

    edges: SpanningTree
    rooted_tree: _RootedTree
    k: int | None

    def specialize_for_k(self, k: int | None) -> LumbermarkDendrogram:
        return self if k == self.k else _build_dendrogram_for_k(self.edges, self.rooted_tree, k)


def build_reachability_tree(space: MetricSpace, weights: Floats | None = None) -> SpanningTree:
    """Build the mutual reachability minimum spanning tree. All weights must be positive."""
    if len(space) < 2:
        return compute_spanning_tree(space)
    tree = build_kd_tree(space, use_pca_bounds=True)
    initial_lists = precompute_neighbor_lists(tree, NEIGHBOR_COUNT + 1)
    neighbor_lists = initial_lists or build_neighbor_lists(tree, NEIGHBOR_COUNT + 1)
    positions, raw_distances = (
        neighbor_lists.positions[:, : NEIGHBOR_COUNT + 1],
        neighbor_lists.reduced_distances[:, : NEIGHBOR_COUNT + 1],
    )
    neighbors, distances = np.empty(raw_distances.shape, np.int64), np.empty(raw_distances.shape)
    neighbors[tree.rows], distances[tree.rows] = (
        tree.rows[positions],
        from_reduced_distances(tree, raw_distances),
    )
    core_distances = distances[:, -1]
    if weights is not None:
        is_below_count = (
            np.cumsum(convert_weights_to_counts(weights)[neighbors[:, :-1]], axis=1)
            < NEIGHBOR_COUNT + 0.5
        )
        core_distances = distances[np.arange(len(space)), is_below_count.sum(axis=1)]
    return _break_ties_by_distance(
        compute_indexed_spanning_tree(tree, core_distances, initial_lists),
        core_distances,
        neighbors,
        distances,
    )


def _break_ties_by_distance(
    edges: SpanningTree, core_distances: Floats, neighbors: Ints, distances: Floats
) -> SpanningTree:
    """Rebuild the spanning tree, breaking reachability ties by the original distance.

    All edges from a row to its denser neighbors tie at the row's core distance.
    """
    by_core = np.argsort(core_distances)  # The final sort is faster on nearly sorted input.
    neighbors, distances = neighbors[:, 1:].take(by_core, 0), distances[:, 1:].take(by_core, 0)
    tied = np.flatnonzero(
        np.maximum(core_distances[neighbors], distances) <= core_distances[by_core, None]
    )
    tied_rows = by_core[tied // neighbors.shape[1]]
    lengths = np.append(core_distances[tied_rows], edges.lengths)
    # Complex numbers sort by their real part first.
    order = np.argsort(lengths + 1j * np.append(distances.take(tied), edges.lengths), kind="stable")
    sources = np.append(tied_rows, edges.sources)[order]
    targets = np.append(neighbors.take(tied), edges.targets)[order]
    is_selected = select_spanning_edges(len(core_distances), sources, targets)
    return SpanningTree(sources[is_selected], targets[is_selected], lengths[order[is_selected]])


def build_lumbermark_dendrogram(
    edges: SpanningTree, weights: Floats | None = None, k: int | None = None
) -> LumbermarkDendrogram:
    """Build the dendrogram of a spanning tree, whose `cut(k)` gives Lumbermark's clusters."""
    row_count = len(edges.lengths) + 1
    counts = np.ones(row_count) if weights is None else convert_weights_to_counts(weights)
    endpoints = np.column_stack([edges.sources, edges.targets]).astype(np.int64)
    degrees = np.bincount(endpoints[counts[endpoints].all(axis=1)].ravel(), minlength=row_count)
    # Leaves do not count toward cluster sizes.
    counts = np.maximum(0, counts - (degrees == 1))
    rooted_tree = _RootedTree(
        np.zeros(row_count, int),
        np.zeros(row_count, int),
        np.zeros(row_count),
        np.zeros(row_count, int),
    )
    _build_rooted_tree(endpoints.ravel(), counts, rooted_tree)
    return _build_dendrogram_for_k(edges, rooted_tree, k)


def _build_dendrogram_for_k(
    edges: SpanningTree, rooted_tree: _RootedTree, k: int | None
) -> LumbermarkDendrogram:
    edge_count = len(edges.lengths)
    min_size = max(
        MIN_CLUSTER_SIZE, MIN_CLUSTER_FACTOR * rooted_tree.subtree_sizes[0] // k if k else 0
    )
    cuts = np.empty(k - 1 if k else edge_count, np.int64)
    components = _Components(
        np.zeros(edge_count + 1, np.int64),
        np.zeros(edge_count + 1, np.int64),
        np.zeros(edge_count + 2),
    )
    cut_count = _cut_longest_edges(rooted_tree, components, float(min_size), cuts, 0)
    while cut_count < len(cuts) and min_size > 1:  # Relax min_size until there are k clusters.
        min_size //= 2
        cut_count = _cut_longest_edges(rooted_tree, components, float(min_size), cuts, cut_count)
    order = np.append(np.delete(np.arange(edge_count), cuts[:cut_count]), cuts[:cut_count][::-1])
    return LumbermarkDendrogram(
        convert_merges_to_dendrogram(reorder_edges(edges, order)).matrix, edges, rooted_tree, k
    )


@kernel
def _build_rooted_tree(endpoint_rows: Ints, counts: Floats, rooted_tree: _RootedTree) -> None:
    """Fill `rooted_tree` by depth-first search. Edge e has endpoints 2e and 2e + 1."""
    parents, subtree_stops, subtree_sizes, edge_children = rooted_tree
    row_count = len(counts)
    first_endpoints, next_endpoints = (
        np.empty(row_count, np.int64),
        np.empty(len(endpoint_rows), np.int64),
    )
    preorder_rows = np.zeros(row_count, np.int64)
    for row in range(row_count):
        first_endpoints[row] = -1
    for endpoint in range(len(endpoint_rows)):
        next_endpoints[endpoint], first_endpoints[endpoint_rows[endpoint]] = (
            first_endpoints[endpoint_rows[endpoint]],
            endpoint,
        )
    node, visited_count = 0, 1
    while not subtree_stops[0]:
        endpoint = first_endpoints[preorder_rows[node]]
        if endpoint < 0:
            subtree_stops[node] = visited_count
            subtree_sizes[node] += counts[preorder_rows[node]]
            if node:
                subtree_sizes[parents[node]] += subtree_sizes[node]
            node = parents[node]
            continue
        first_endpoints[preorder_rows[node]] = next_endpoints[endpoint]
        if not edge_children[endpoint // 2]:
            parents[visited_count], preorder_rows[visited_count], edge_children[endpoint // 2] = (
                node,
                endpoint_rows[endpoint ^ 1],
                visited_count,
            )
            node, visited_count = visited_count, visited_count + 1


@kernel
def _cut_longest_edges(
    rooted_tree: _RootedTree, components: _Components, min_size: float, cuts: Ints, cut_count: int
) -> int:
    """Append feasible edges to `cuts`, longest first, and return the new `cut_count`."""
    parents, subtree_stops, subtree_sizes, edge_children = rooted_tree
    labels, roots, removed_sizes = components
    for edge in range(len(labels) - 2, -1, -1):
        if cut_count == len(cuts):
            break
        child = edge_children[edge]
        if subtree_sizes[child] < min_size:
            continue
        component = labels[child]
        root = roots[component]
        child_size = subtree_sizes[child] - _sum_fenwick_range(
            removed_sizes, child, subtree_stops[child]
        )
        remaining_size = (
            subtree_sizes[root]
            - _sum_fenwick_range(removed_sizes, root, subtree_stops[root])
            - child_size
        )
        if min(child_size, remaining_size) < min_size:
            continue
        _add_to_fenwick_tree(removed_sizes, parents[child], child_size)
        if root:
            _add_to_fenwick_tree(removed_sizes, parents[root], -child_size)
        cuts[cut_count] = edge
        cut_count += 1
        # Relabel only the smaller side, so that a long path is not traversed at each cut.
        roots[cut_count], roots[component] = (
            (child, root) if child_size <= remaining_size else (root, child)
        )
        row = roots[cut_count]
        while row < subtree_stops[roots[cut_count]]:
            if labels[row] == component and row != roots[component]:
                labels[row] = cut_count
                row += 1
            else:
                row = subtree_stops[row]
    return cut_count


@inner_kernel
def _add_to_fenwick_tree(fenwick: Floats, row: int, amount: float) -> None:
    slot = row + 1
    while slot < len(fenwick):
        fenwick[slot] += amount
        slot += slot & -slot


@inner_kernel
def _sum_fenwick_range(fenwick: Floats, start: int, stop: int) -> float:
    total = 0.0
    while stop > start:
        total += fenwick[stop]
        stop &= stop - 1
    while start > stop:
        total -= fenwick[start]
        start &= start - 1
    return total
