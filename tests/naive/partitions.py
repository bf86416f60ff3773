"""Reference costs from a full distance matrix, and minima by enumeration."""

from itertools import product

import numpy as np


def compute_medoid_cost(distances, weights, medoids):
    return weights @ distances[:, medoids].min(axis=1)


def compute_swap_costs(distances, weights, medoids):
    """Return the cost after swapping each row with each medoid."""
    return np.array(
        [
            [
                compute_medoid_cost(distances, weights, [*np.delete(medoids, slot), row])
                for slot in range(len(medoids))
            ]
            for row in range(len(distances))
        ]
    )


def compute_within_cluster_distance(distances, weights, labels):
    """Return W for one labeling or a stack of labelings."""
    same_cluster = labels[..., :, None] == labels[..., None, :]
    return (same_cluster * np.triu(distances * np.outer(weights, weights), 1)).sum(axis=(-1, -2))


def compute_kmeans_cost(points, weights, labels):
    """Return the k-means cost of one labeling or a stack of labelings."""
    same_cluster = (labels[..., :, None] == labels[..., None, :]) * weights
    centers = same_cluster @ points / same_cluster.sum(axis=-1, keepdims=True)
    return ((points - centers) ** 2).sum(axis=-1) @ weights


def enumerate_labelings(row_count, k):
    return np.array([(0, *rest) for rest in product(range(k), repeat=row_count - 1)])
