"""Reference versions of the size-limited assignment and of contiguity."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def compute_min_transport_cost(costs, loads, lower, upper):
    """Solve the transportation problem as a general linear program."""
    row_count, k = costs.shape
    row_sums = sparse.kron(sparse.eye(row_count), np.ones((1, k)))
    cluster_sums = sparse.kron(np.ones((1, row_count)), sparse.eye(k))
    inequalities = sparse.vstack([cluster_sums, -cluster_sums])
    return linprog(costs.ravel(), inequalities, np.r_[upper, -lower], row_sums, loads).fun


def count_fragments(edges, labels):
    """Return the number of connected components of each label, by depth-first search."""
    neighbors = {node: [] for node in range(len(labels))}
    for a, b in edges:
        if labels[a] == labels[b]:
            neighbors[a].append(b)
            neighbors[b].append(a)
    counts = np.zeros(labels.max() + 1, int)
    while neighbors:
        node, pending = neighbors.popitem()
        counts[labels[node]] += 1
        while pending:
            pending += neighbors.pop(pending.pop(), [])
    return counts
