"""Intermediate states of k-means and agglomerative clustering, in textbook form."""

from collections.abc import Sequence

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import MetricSpace, build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.methods.hierarchical.dendrogram import Dendrogram
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.lloyd import LloydIteration


def sample_initial_centers(points: Floats, k: int, seed: int) -> Floats:
    return run_kmeans(points, k, seed=seed, init="k-means++", max_iter=0).centers


def trace_kmeans(points: Floats, initial_centers: Floats) -> Sequence[LloydIteration]:
    """Run Lloyd's algorithm to convergence, and return every iteration."""
    if len(initial_centers) > (distinct_count := len(np.unique(points, axis=0))):
        raise InputError(
            f"{len(initial_centers)} centers need as many distinct points, not {distinct_count}."
        )
    return run_kmeans(
        points, len(initial_centers), init=initial_centers, tolerance=0, trace=True
    ).trace


def find_empty_clusters(labels: Ints, k: int) -> Ints:
    return np.flatnonzero(np.bincount(labels, minlength=k) == 0)


def compute_squared_distances(points: Floats, targets: Floats) -> Floats:
    """Return the squared distance from each point to the corresponding target."""
    return ((points - targets) ** 2).sum(axis=1)


def find_lower_cost(
    points: Floats, k: int, cost: float, weights: Floats | None = None
) -> float | None:
    """Return the cost of a default k-means run if it is over 0.1% below `cost`, else None."""
    best_cost = run_kmeans(points, k, weights).cost
    return best_cost if best_cost < 0.999 * cost else None


# The linkages that always merge the two nearest clusters, and their cluster distances.
LINKAGE_DESCRIPTIONS = {
    "single": "the distance between their two nearest points",
    "complete": "the distance between their two farthest points",
    "average": "the mean distance from a point of one to a point of the other",
    "ward": "the root of twice what merging them adds to the total squared distance",
    "weighted": "the mean distance between their points, with each branch counting equally",
    "centroid": "the distance between their means",
    "median": "the distance between their midpoints, each halfway between its two branches",
}


def get_node_members(dendrogram: Dendrogram) -> list[list[int]]:
    """Return the rows under each node, in the dendrogram's leaf order."""
    members = [[row] for row in range(dendrogram.leaf_count)]
    for left, right in dendrogram.matrix[:, :2].astype(int):
        members.append(members[left] + members[right])
    return members


def compute_monotonic_heights(dendrogram: Dendrogram) -> Floats:
    """Return each merge's height, raised to that of the highest merge beneath it."""
    heights = [0.0] * dendrogram.leaf_count
    for left, right, distance in dendrogram.matrix[:, :3].tolist():
        heights.append(max(distance, heights[int(left)], heights[int(right)]))
    return np.array(heights[dendrogram.leaf_count :])


def get_active_nodes(dendrogram: Dendrogram, merge_count: int) -> list[int]:
    """Return the clusters that remain after `merge_count` merges, ordered by first row."""
    members, merged_nodes = (
        get_node_members(dendrogram),
        set(dendrogram.matrix[:merge_count, :2].astype(int).flat),
    )
    return sorted(
        set(range(dendrogram.leaf_count + merge_count)) - merged_nodes,
        key=lambda node: min(members[node]),
    )


def compute_linkage_distances(
    space: MetricSpace,
    dendrogram: Dendrogram,
    linkage: str,
    nodes: list[int],
    weights: Floats | None = None,
) -> Floats:
    """Compute the distance matrix of the clusters `nodes`, which the library never stores."""
    row_weights = np.ones(dendrogram.leaf_count) if weights is None else weights
    node_weights = list(np.diag(row_weights))  # The weight of each row in each node.
    for left, right in dendrogram.matrix[:, :2].astype(int):
        children = node_weights[left], node_weights[right]
        a, b = (
            child / child.sum() if linkage in ("weighted", "median") else child
            for child in children
        )
        node_weights.append(a + b)
    memberships = np.array([node_weights[node] for node in nodes])
    sizes = memberships.sum(axis=1)
    memberships /= sizes[:, None]
    if linkage in ("ward", "centroid", "median"):
        means = build_space(memberships @ space.points)
        scale = np.sqrt(2 / np.add.outer(1 / sizes, 1 / sizes)) if linkage == "ward" else 1
        return scale * compute_distance_matrix(means, means)
    pairwise_distances = compute_distance_matrix(space, space)
    if linkage in ("average", "weighted"):
        return memberships @ pairwise_distances @ memberships.T
    aggregate = np.min if linkage == "single" else np.max
    return np.array(
        [[aggregate(pairwise_distances[a > 0][:, b > 0]) for b in memberships] for a in memberships]
    )
