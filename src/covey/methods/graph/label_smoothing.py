"""Smoothing of cluster boundaries on a graph, by synchronous label propagation.

Each node joins the cluster that a two-step random walk most often reaches, less a penalty on the
cluster's volume, as in modularity. Runs that differ only in
their boundary nodes then converge. Time is O(edges x k) and memory O(nodes x k).
"""

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import kernel
from covey.methods.graph.affinity import Graph

_MAX_ITERATIONS = 4
_MAX_CLUSTERS = 32
_VOLUME_PENALTY = 0.5


def smooth_labels(graph: Graph, labels: Ints, source_graph: Graph) -> Ints:
    """Return `labels` smoothed on `graph`, with the same clusters. Over 32 are left unchanged.

    Only the nodes on a boundary in `source_graph` move, so a gap in that graph is never crossed.
    """
    if (k := int(labels.max()) + 1) > _MAX_CLUSTERS:
        return labels
    degrees, labels = graph.degrees, labels.astype(np.int64)
    is_boundary = np.zeros(len(labels), np.bool_)
    _mark_boundary_nodes(source_graph.indptr, source_graph.indices, labels, is_boundary)
    nodes = np.flatnonzero(is_boundary)
    for _ in range(_MAX_ITERATIONS):
        penalties = _VOLUME_PENALTY * np.bincount(labels, degrees, k) / degrees.sum()
        one_step, two_steps = np.zeros((len(labels), k)), np.zeros((len(nodes), k))
        _sum_walk_weights(*graph, degrees, labels, nodes, one_step, two_steps)
        smoothed = labels.copy()
        smoothed[nodes] = (two_steps - degrees[nodes, None] * penalties).argmax(axis=1)
        if not np.bincount(smoothed, minlength=k).all() or np.array_equal(smoothed, labels):
            break
        labels = smoothed
    return labels


@kernel
def _mark_boundary_nodes(indptr: Ints, indices: Ints, labels: Ints, is_boundary: Bools) -> None:
    for node in range(len(labels)):
        for edge in range(indptr[node], indptr[node + 1]):
            is_boundary[node] |= labels[indices[edge]] != labels[node]


@kernel
def _sum_walk_weights(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    degrees: Floats,
    labels: Ints,
    nodes: Ints,
    one_step: Floats,
    two_steps: Floats,
) -> None:
    """For each of `nodes`, add its degree times each cluster's probability after two steps."""
    for node in range(len(labels)):
        for edge in range(indptr[node], indptr[node + 1]):
            one_step[node, labels[indices[edge]]] += weights[edge] / degrees[node]
    for index in range(len(nodes)):
        for edge in range(indptr[nodes[index]], indptr[nodes[index] + 1]):
            neighbor, weight = indices[edge], weights[edge]
            for cluster in range(one_step.shape[1]):
                two_steps[index, cluster] += weight * one_step[neighbor, cluster]
