"""Reference implementations of the linkage distances, Genie and Lumbermark."""

from itertools import combinations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def compute_average_distance(distances, weights, a, b):
    return weights[a] @ distances[np.ix_(a, b)] @ weights[b] / weights[a].sum() / weights[b].sum()


def compute_complete_distance(distances, weights, a, b):
    return distances[np.ix_(a, b)].max()


def compute_single_distance(distances, weights, a, b):
    return distances[np.ix_(a, b)].min()


def compute_ward_distance(distances, weights, a, b):
    def compute_sum_of_squares(rows):
        return compute_average_distance(distances**2, weights, rows, rows) * weights[rows].sum() / 2

    return np.sqrt(
        2
        * max(
            0, compute_sum_of_squares(a + b) - compute_sum_of_squares(a) - compute_sum_of_squares(b)
        )
    )


LINKAGE_DISTANCES = {
    "average": compute_average_distance,
    "complete": compute_complete_distance,
    "single": compute_single_distance,
    "ward": compute_ward_distance,
}


def replay_merges(matrix, distances, weights, linkage):
    """Return each merge's cluster distance, and the minimum over all pairs at that step."""
    clusters = {row: [row] for row in range(len(distances))}
    pair_distances = {
        (a, b): linkage(distances, weights, [a], [b]) for a, b in combinations(clusters, 2)
    }
    steps = []
    for node, (a, b) in enumerate(matrix[:, :2].astype(int).tolist(), len(distances)):
        steps.append((pair_distances[a, b], min(pair_distances.values())))
        merged = clusters.pop(a) + clusters.pop(b)
        pair_distances = {
            pair: value for pair, value in pair_distances.items() if a not in pair and b not in pair
        }
        for other, rows in clusters.items():
            pair_distances[other, node] = linkage(distances, weights, rows, merged)
        clusters[node] = merged
    return np.array(steps).T


def label_components(edges, is_used):
    row_count = len(edges.lengths) + 1
    endpoints = edges.sources[is_used], edges.targets[is_used]
    return connected_components(
        coo_array((np.ones(is_used.sum()), endpoints), (row_count, row_count)), False
    )[1]


def run_genie(edges, weights, k, threshold):
    is_used = np.zeros(len(edges.lengths), bool)
    for _ in range(len(weights) - k):
        labels = label_components(edges, is_used)
        sizes = np.bincount(labels, weights)
        gini = abs(sizes - sizes[:, None]).sum() / 2 / (len(sizes) - 1) / sizes.sum()
        is_in_smallest = sizes[labels] == sizes.min()
        is_allowed = (
            is_in_smallest[edges.sources] | is_in_smallest[edges.targets] | (gini <= threshold)
        )
        is_used[np.flatnonzero(is_allowed & ~is_used)[0]] = True
    return label_components(edges, is_used)


def run_lumbermark(edges, k):
    is_internal = np.bincount(np.append(edges.sources, edges.targets)) > 1
    min_size = max(10, is_internal.sum() // (4 * k))
    is_used = np.ones(len(edges.lengths), bool)
    while True:
        for edge in np.flatnonzero(is_used)[::-1]:
            if (~is_used).sum() == k - 1:
                return label_components(edges, is_used)
            is_used[edge] = False
            labels = label_components(edges, is_used)
            sides = labels[[edges.sources[edge], edges.targets[edge]]]
            is_used[edge] = np.bincount(labels, is_internal)[sides].min() < min_size
        min_size //= 2


def is_same_partition(labels_a, labels_b):
    return (
        len(set(zip(labels_a, labels_b, strict=True))) == len(set(labels_a)) == len(set(labels_b))
    )
