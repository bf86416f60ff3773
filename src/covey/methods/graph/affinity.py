"""The fuzzy k-nearest-neighbor graph, on which Leiden and the neighbor embedding run.

McInnes, Healy and Melville (2018), "UMAP: Uniform manifold approximation and projection", section
3.1. Time is O(m log m) and memory O(m) for m neighbor pairs.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints

_BISECTION_STEPS = 16
_ROWS_PER_CALL = 4096


class Graph(NamedTuple):
    """An undirected weighted graph in CSR form. Each edge is stored in both directions."""

    indptr: Ints  # (node_count + 1,) int64
    indices: Ints  # int32
    weights: Floats  # float64

    @property
    def node_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def sources(self) -> Ints:
        return np.repeat(np.arange(self.node_count, dtype=np.int32), np.diff(self.indptr))

    @property
    def degrees(self) -> Floats:
        """The total edge weight of each node."""
        degrees, has_edges = np.zeros(self.node_count), np.diff(self.indptr) > 0
        degrees[has_edges] = np.add.reduceat(self.weights, self.indptr[:-1][has_edges])
        return degrees

    def apply_node_weights(self, node_weights: Floats) -> Graph:
        """Scale each edge by the geometric mean of its nodes' positive weights.

        The total degree of a region is then proportional to its weight.
        """
        if node_weights.min() == node_weights.max():
            return self
        scales = np.sqrt(node_weights / node_weights.max())
        return self._replace(weights=self.weights * (scales[self.sources] * scales[self.indices]))


def add_graphs(first: Graph, second: Graph) -> Graph:
    """Return the graph with the summed edge weights of two graphs on the same nodes."""
    node_count = first.node_count
    keys = [graph.sources * np.int64(node_count) + graph.indices for graph in (first, second)]
    edges, edge_indices = np.unique(np.concatenate(keys), return_inverse=True)
    weights = np.bincount(edge_indices, np.append(first.weights, second.weights))
    indptr = np.searchsorted(edges, np.arange(node_count + 1) * node_count)
    return Graph(indptr, (edges % node_count).astype(np.int32), weights)


def build_fuzzy_graph(neighbors: Ints, distances: Floats) -> Graph:
    """Build the graph from each row's sorted `neighbors`, which exclude the row itself."""
    node_count, neighbor_count = neighbors.shape
    memberships = np.vstack(
        threads.map_spans(
            lambda start, stop: _compute_memberships(distances[start:stop]),
            node_count,
            _ROWS_PER_CALL,
        )
    )
    by_target = np.argsort(neighbors, axis=1)
    complements = np.take_along_axis(1 - memberships, by_target, 1).ravel()
    targets = np.take_along_axis(neighbors, by_target, 1).astype(np.int64)
    # Sorting packed values and merging two sorted runs is several times faster than one argsort.
    reversed_sources, reversed_edges = np.divmod(
        np.sort(targets.ravel() * targets.size + np.arange(targets.size)), targets.size
    )
    keys = np.append(
        targets + np.arange(node_count)[:, None] * node_count,
        reversed_sources * node_count + reversed_edges // neighbor_count,
    )
    complements = np.append(complements, complements[reversed_edges])
    del memberships, by_target, targets, reversed_sources, reversed_edges  # Lowers the peak memory.
    order = np.argsort(keys, kind="stable")
    keys, complements = keys[order], complements[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    # The fuzzy union of the two directions: a + b - ab.
    keys, weights = keys[starts], 1 - np.multiply.reduceat(complements, starts)
    indptr = np.searchsorted(keys, np.arange(node_count + 1) * node_count)
    return Graph(indptr, (keys % node_count).astype(np.int32), weights)


def _compute_memberships(distances: Floats) -> Floats:
    """Return exp(-excess distance / bandwidth), with a row sum of log2(neighbor_count + 1)."""
    excess = distances - distances[:, :1]
    excess = (excess / np.maximum(excess[:, -1:], np.finfo(np.float64).tiny)).astype(np.float32)
    target = np.log2(distances.shape[1] + 1)
    log_rates, step = np.full((len(excess), 1), 2, np.float32), 2.0
    for _ in range(_BISECTION_STEPS):
        memberships = np.exp(-excess * np.exp(log_rates))
        log_rates += np.copysign(step, memberships.sum(axis=1, keepdims=True) - target)
        step /= 2
    return np.maximum(memberships, 1e-6, dtype=np.float64)
