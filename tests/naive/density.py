"""Reference implementations of DBSCAN, HDBSCAN and mean shift."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.naive.neighbors import compute_mutual_reachability


def is_same_partition(labels_a, labels_b):
    """Return whether two labelings are equal up to renumbering, with the same noise rows."""
    pairs = set(zip(labels_a, labels_b, strict=True))
    return np.array_equal(labels_a < 0, labels_b < 0) and len(pairs) == len(set(labels_a)) == len(
        set(labels_b)
    )


def run_dbscan(matrix, eps, min_samples):
    """Return the labels and the core mask. A border row joins its nearest core row."""
    is_core = (matrix <= eps).sum(axis=1) >= min_samples
    if not is_core.any():
        return np.full(len(matrix), -1), is_core
    _, components = connected_components(matrix[is_core][:, is_core] <= eps)
    to_cores = matrix[:, is_core]
    return np.where(to_cores.min(axis=1) <= eps, components[to_cores.argmin(axis=1)], -1), is_core


def run_hdbscan(matrix, min_size, min_samples):
    """Return the labels, recomputing connected components at each distinct distance."""
    graph = compute_mutual_reachability(matrix, np.sort(matrix, axis=1)[:, min_samples - 1])

    def select_clusters(rows, birth_distance):
        """Return the maximum stability within this cluster, and the clusters that attain it."""
        remaining, own_stability = rows, 0.0
        for level in np.unique(graph[np.ix_(rows, rows)])[::-1]:
            if level >= birth_distance:
                continue
            _, components = connected_components(graph[np.ix_(remaining, remaining)] < level)
            large = [
                remaining[components == component_id]
                for component_id in np.flatnonzero(np.bincount(components) >= min_size)
            ]
            surviving = large[0] if len(large) == 1 else []
            own_stability += (len(remaining) - len(surviving)) * (1 / level - 1 / birth_distance)
            if len(large) != 1:
                break
            remaining = surviving
        child_results = [select_clusters(component, level) for component in large]
        if birth_distance < np.inf and own_stability >= sum(
            stability for stability, _ in child_results
        ):
            return own_stability, [rows]
        return sum(stability for stability, _ in child_results), [
            cluster for _, clusters in child_results for cluster in clusters
        ]

    labels = np.full(len(matrix), -1)
    for label, rows in enumerate(select_clusters(np.arange(len(matrix)), np.inf)[1]):
        labels[rows] = label
    return labels


def shift_to_mode(points, seed, bandwidth):
    while True:
        mean = points[np.linalg.norm(points - seed, axis=1) <= bandwidth].mean(axis=0)
        if np.linalg.norm(mean - seed) <= 1e-3 * bandwidth:
            return mean
        seed = mean
