"""Genie: single linkage that merges a smallest cluster while the sizes' Gini index is too high.

Gagolewski, Bartoszuk and Cena, "Genie: a new, fast, and outlier-resistant hierarchical clustering
algorithm", 2016. Given the spanning tree, time is O(n log n) and memory is linear.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, inner_kernel, kernel
from covey.methods.hierarchical.deduplication import convert_weights_to_counts
from covey.methods.hierarchical.dendrogram import (
    Dendrogram,
    convert_merges_to_dendrogram,
    reorder_edges,
)
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.union_find import find_root

GINI_THRESHOLD = 0.3
_MIN_WEIGHT_UNITS = 1 << 20
_MERGES_PER_CALL = 1 << 18


class _GenieState(NamedTuple):
    """Clusters are identified by root row. Edge e, by length, has endpoints 2e and 2e + 1."""

    endpoint_rows: Ints
    parents: Ints
    sizes: Ints
    heap_roots: Ints  # Per cluster: the root of a skew heap of its endpoints.
    heap_children: Ints  # Per endpoint: its two children in that heap, or -1.
    # A tournament tree of clusters, keyed by size and then shortest edge. Entry 1 is the minimum.
    tournament: Ints
    size_counts: Ints  # A Fenwick tree of (cluster count, total size), indexed by size.
    # One element: the sum of absolute size differences over cluster pairs.
    gini_numerator: Floats


def build_genie_dendrogram(
    edges: SpanningTree, weights: Floats | None = None, threshold: float = GINI_THRESHOLD
) -> Dendrogram:
    """Build the dendrogram of a spanning tree, whose cuts give Genie's clusters for every k."""
    return convert_merges_to_dendrogram(compute_genie_merges(edges, weights, threshold))


def compute_genie_merges(
    edges: SpanningTree, weights: Floats | None = None, threshold: float = GINI_THRESHOLD
) -> SpanningTree:
    """Return the edges in merge order. Above a Gini `threshold`, a smallest cluster merges."""
    row_count = len(edges.lengths) + 1
    sizes = np.ones(row_count, np.int64) if weights is None else _quantize_weights(weights)
    state = _GenieState(
        endpoint_rows=np.column_stack([edges.sources, edges.targets]).ravel().astype(np.int64),
        parents=np.arange(row_count),
        sizes=sizes,
        heap_roots=np.full(row_count, -1),
        heap_children=np.full((2 * row_count, 2), -1),
        tournament=np.full(2 * row_count, np.iinfo(np.int64).max),
        size_counts=np.zeros((sizes.sum() + 1, 2), np.int64),
        gini_numerator=np.zeros(1),
    )
    order = np.empty(row_count - 1, np.int64)
    for start, stop in threads.split_range(row_count - 1, _MERGES_PER_CALL):
        _run_merge_steps(state, float(threshold), order, start, stop)
    return reorder_edges(edges, order)


def _quantize_weights(weights: Floats) -> Ints:
    """Convert weights to integer units, because cluster sizes index a Fenwick tree."""
    total_units = max(_MIN_WEIGHT_UNITS, 16 * len(weights))
    if (counts := convert_weights_to_counts(weights)) is not weights or counts.sum() > total_units:
        counts = np.round(counts * (total_units / counts.sum()))
    return np.maximum(1, counts).astype(np.int64)


@kernel
def _run_merge_steps(
    state: _GenieState, threshold: float, order: Ints, start: int, stop: int
) -> None:
    (
        endpoint_rows,
        parents,
        sizes,
        heap_roots,
        heap_children,
        tournament,
        size_counts,
        gini_numerator,
    ) = state
    row_count, total_units = len(sizes), len(size_counts) - 1
    if start == 0:
        for endpoint in range(len(endpoint_rows) - 1, -1, -1):
            heap_children[endpoint, 0], heap_roots[endpoint_rows[endpoint]] = (
                heap_roots[endpoint_rows[endpoint]],
                endpoint,
            )
        for row in range(row_count):
            gini_numerator[0] += _update_size_counts(size_counts, sizes[row], 1)
            _update_tournament(tournament, row, sizes[row] * row_count + heap_roots[row] // 2)
    next_edge = 0
    for step in range(start, stop):
        if gini_numerator[0] / ((row_count - step - 1) * float(total_units)) > threshold:
            edge = tournament[1] % row_count
        else:
            while _is_internal_edge(parents, endpoint_rows, next_edge):
                next_edge += 1
            edge = next_edge
        order[step] = edge
        a, b = (
            find_root(parents, endpoint_rows[2 * edge]),
            find_root(parents, endpoint_rows[2 * edge + 1]),
        )
        if sizes[a] < sizes[b]:
            a, b = b, a
        gini_numerator[0] -= _update_size_counts(size_counts, sizes[a], -1) + _update_size_counts(
            size_counts, sizes[b], -1
        )
        parents[b], sizes[a] = a, sizes[a] + sizes[b]
        gini_numerator[0] += _update_size_counts(size_counts, sizes[a], 1)
        heap_root = _meld_heaps(heap_children, heap_roots[a], heap_roots[b])
        while heap_root >= 0 and _is_internal_edge(parents, endpoint_rows, heap_root // 2):
            heap_root = _meld_heaps(
                heap_children, heap_children[heap_root, 0], heap_children[heap_root, 1]
            )
        heap_roots[a] = heap_root
        _update_tournament(tournament, a, sizes[a] * row_count + heap_root // 2)
        _update_tournament(tournament, b, tournament[0])


@inline_kernel
def _is_internal_edge(parents: Ints, endpoint_rows: Ints, edge: int) -> bool:
    return find_root(parents, endpoint_rows[2 * edge]) == find_root(
        parents, endpoint_rows[2 * edge + 1]
    )


@inner_kernel
def _update_size_counts(size_counts: Ints, size: int, change: int) -> float:
    """Add (+1) or remove (-1) a cluster; return the sum of its absolute size differences."""
    slot = size
    while slot < len(size_counts):
        size_counts[slot, 0] += change
        size_counts[slot, 1] += change * size
        slot += slot & -slot
    size_counts[0, 0] += change
    size_counts[0, 1] += change * size
    slot, lower_differences = size, 0
    while slot:
        lower_differences += size_counts[slot, 0] * size - size_counts[slot, 1]
        slot &= slot - 1
    return float(2 * lower_differences + size_counts[0, 1] - size_counts[0, 0] * size)


@inner_kernel
def _update_tournament(tournament: Ints, cluster: int, key: int) -> None:
    slot = len(tournament) // 2 + cluster
    while slot and tournament[slot] != key:
        tournament[slot] = key
        key = min(key, tournament[slot ^ 1])
        slot //= 2


@inner_kernel
def _meld_heaps(heap_children: Ints, a: int, b: int) -> int:
    """Meld two skew heaps and return the new root."""
    if a < 0 or b < 0:
        return max(a, b)
    heap_root = parent = min(a, b)
    other = max(a, b)
    while True:
        child, heap_children[parent, 1] = heap_children[parent, 1], heap_children[parent, 0]
        if child < 0:
            heap_children[parent, 0] = other
            return heap_root
        heap_children[parent, 0] = min(child, other)
        parent, other = min(child, other), max(child, other)
