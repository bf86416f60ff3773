"""Reference implementations of k-means and k-prototypes."""

from itertools import combinations

import numpy as np


def run_lloyd(points, centers, iteration_count, weights=None):
    centers = np.array(centers, float)
    weights = np.ones(len(points)) if weights is None else weights

    def find_nearest():
        return ((points[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)

    for _ in range(iteration_count):
        labels = find_nearest()
        for cluster in set(labels):
            centers[cluster] = np.average(points[labels == cluster], 0, weights[labels == cluster])
    return find_nearest(), centers


def compute_optimal_1d_cost(values, weights, k):
    order = np.argsort(values)

    def compute_segment_cost(segment):
        return (
            weights[segment]
            @ (values[segment] - np.average(values[segment], weights=weights[segment])) ** 2
        )

    splits = combinations(range(1, len(values)), k - 1)
    return min(sum(map(compute_segment_cost, np.split(order, list(split)))) for split in splits)


def run_kprototypes(numbers, codes, initial_rows, gamma, iteration_count):
    """Return the labels and cost. NaN marks missing values; `initial_rows` must have none."""
    means, modes = numbers[initial_rows], codes[initial_rows]

    def compute_distances():
        unequal = (codes[:, None] != modes) & ~np.isnan(codes[:, None])
        return np.nansum((numbers[:, None] - means) ** 2, axis=2) + gamma * unequal.sum(axis=2)

    for _ in range(iteration_count):
        labels = compute_distances().argmin(axis=1)
        for cluster in range(len(initial_rows)):
            means[cluster] = np.nanmean(numbers[labels == cluster], axis=0)
            for column, values in enumerate(codes[labels == cluster].T):
                modes[cluster, column] = np.bincount(values[~np.isnan(values)].astype(int)).argmax()
    return compute_distances().argmin(axis=1), compute_distances().min(axis=1).sum()
