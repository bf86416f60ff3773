"""Reference graph algorithms on dense adjacency matrices."""

from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist


def build_fuzzy_adjacency(points, neighbor_count):
    distances, directed = cdist(points, points), np.zeros((len(points), len(points)))
    for row, row_distances in enumerate(distances):
        neighbors = np.argsort(row_distances)[1 : neighbor_count + 1]
        excess = row_distances[neighbors] - row_distances[neighbors[0]]
        rate = brentq(
            lambda rate, excess: np.exp(-rate * excess).sum() - np.log2(neighbor_count + 1),
            0,
            1e6,
            args=(excess,),
        )
        directed[row, neighbors] = np.exp(-rate * excess)
    return directed + directed.T - directed * directed.T


def build_modularity_matrix(adjacency, resolution):
    fractions = adjacency / adjacency.sum()
    return fractions - resolution * np.outer(fractions.sum(axis=1), fractions.sum(axis=1))


def compute_modularity(adjacency, labels, resolution=1.0):
    return build_modularity_matrix(adjacency, resolution)[labels[:, None] == labels].sum()


def find_max_modularity(adjacency, resolution):
    """Return the highest modularity over every partition of a few nodes."""
    partitions = [[0]]
    for _ in range(len(adjacency) - 1):
        partitions = [[*labels, label] for labels in partitions for label in range(max(labels) + 2)]
    labels = np.array(partitions)
    is_together = labels[:, :, None] == labels[:, None]
    return (is_together * build_modularity_matrix(adjacency, resolution)).sum(axis=(1, 2)).max()


def run_leiden_iteration(adjacency, resolution, labels, rng):
    """Run one iteration, with full passes over the nodes and greedy refinement."""
    gains = build_modularity_matrix(adjacency, resolution)
    aggregate_of, labels = np.arange(len(gains)), labels.copy()
    while True:
        np.fill_diagonal(gains, 0)
        _move_nodes(gains, labels, rng)
        subsets = np.unique(_refine_partition(gains, labels, rng), return_inverse=True)[1]
        if subsets.max() + 1 == len(gains):
            return aggregate_of
        membership = np.eye(subsets.max() + 1)[subsets]
        labels = np.unique(labels[membership.argmax(axis=0)], return_inverse=True)[1]
        gains, aggregate_of = membership.T @ gains @ membership, subsets[aggregate_of]


def _move_nodes(gains, labels, rng):
    has_moved = True
    while has_moved:
        has_moved = False
        for node in rng.permutation(len(gains)):
            totals = np.bincount(labels, gains[node], len(gains))
            if totals.max() > totals[labels[node]] + 1e-14:
                labels[node], has_moved = totals.argmax(), True


def _refine_partition(gains, labels, rng):
    subsets = np.arange(len(gains))

    def is_well_connected(subset):
        is_member = subsets == subset
        return gains[is_member][:, (labels == labels[subset]) & ~is_member].sum() >= 0

    for node in rng.permutation(len(gains)):
        if (subsets == subsets[node]).sum() == 1 and is_well_connected(node):
            totals = np.bincount(subsets, gains[node] * (labels == labels[node]))
            targets = list(filter(is_well_connected, np.flatnonzero(totals > 0)))
            subsets[node] = max(targets, key=totals.__getitem__, default=node)
    return subsets


def merge_communities(adjacency, labels, k):
    """Merge the pair with the highest ratio of observed to expected weight until `k` remain."""
    labels, degrees = labels.copy(), adjacency.sum(axis=1)

    def compute_ratio(pair):
        is_first, is_second = (labels == label for label in pair)
        volume_product = degrees[is_first].sum() * degrees[is_second].sum()
        return adjacency[is_first][:, is_second].sum() / volume_product

    while len(set(labels)) > k:
        kept, absorbed = max(combinations(set(labels), 2), key=compute_ratio)
        labels[labels == absorbed] = kept
    return labels
