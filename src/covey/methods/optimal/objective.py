"""Objectives that sum over within-cluster pairs: their local search and lower bound.

W is the plain sum. The k-means cost divides each cluster's sum of squared distances by its weight.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, kernel

RELATIVE_TOLERANCE = 1e-12  # Costs within this fraction count as equal.
_MULTIPLIER_SAMPLE_SIZE = 200


class PairwiseObjective(NamedTuple):
    distances: Floats  # Symmetric, with a zero diagonal.
    weights: Floats  # All positive.
    is_normalized: bool  # Whether each cluster's sum is divided by its weight.

    def take(self, indices: Ints) -> PairwiseObjective:
        return PairwiseObjective(
            self.distances[np.ix_(indices, indices)], self.weights[indices], self.is_normalized
        )


@inline_kernel
def compute_cluster_cost(pair_sum: float, cluster_weight: float, is_normalized: bool) -> float:
    if not is_normalized:
        return pair_sum
    return pair_sum / cluster_weight if cluster_weight > 0 else 0.0


def run_hartigan(objective: PairwiseObjective, k: int, initial_labels: Ints) -> tuple[float, Ints]:
    """Return the cost and labels once no single-row move helps (Hartigan 1975). O(rows^2) time."""
    labels = initial_labels.astype(np.int64)
    cost = np.inf
    # Sums are recomputed between calls, so rounding errors neither accumulate nor cause cycles.
    while (current_cost := _relocate_rows(objective, k, next_labels := labels.copy())) < cost:
        cost, best_labels, labels = current_cost, labels, next_labels
        if np.array_equal(best_labels, next_labels):
            break
    return cost, best_labels


@kernel
def _relocate_rows(objective: PairwiseObjective, k: int, labels: Ints) -> float:
    """Move rows between clusters for up to 50 sweeps, and return the cost before any move."""
    distances, weights, is_normalized = objective
    row_count = len(labels)
    link_costs, pair_sums, cluster_weights = np.zeros((k, row_count)), np.zeros(k), np.zeros(k)
    sizes = np.zeros(k, np.int64)
    for row in range(row_count):
        source, weight = labels[row], weights[row]
        pair_sums[source] += weight * link_costs[source, row]
        cluster_weights[source] += weight
        sizes[source] += 1
        for other in range(row_count):
            link_costs[source, other] += weight * distances[row, other]
    cost = 0.0
    for cluster in range(k):
        cost += compute_cluster_cost(pair_sums[cluster], cluster_weights[cluster], is_normalized)

    for _ in range(50):
        converged = True
        for row in range(row_count):
            source, weight = labels[row], weights[row]
            if sizes[source] == 1:
                continue
            reduced_sum = pair_sums[source] - weight * link_costs[source, row]
            removal_gain = compute_cluster_cost(
                pair_sums[source], cluster_weights[source], is_normalized
            )
            removal_gain -= compute_cluster_cost(
                reduced_sum, cluster_weights[source] - weight, is_normalized
            )
            target, min_cost = source, removal_gain - RELATIVE_TOLERANCE * cost
            for cluster in range(k):
                increased_sum = pair_sums[cluster] + weight * link_costs[cluster, row]
                insertion_cost = compute_cluster_cost(
                    increased_sum, cluster_weights[cluster] + weight, is_normalized
                )
                insertion_cost -= compute_cluster_cost(
                    pair_sums[cluster], cluster_weights[cluster], is_normalized
                )
                if cluster != source and insertion_cost < min_cost:
                    target, min_cost = cluster, insertion_cost
            if target != source:
                pair_sums[source], pair_sums[target] = (
                    reduced_sum,
                    pair_sums[target] + weight * link_costs[target, row],
                )
                cluster_weights[source], cluster_weights[target] = (
                    cluster_weights[source] - weight,
                    cluster_weights[target] + weight,
                )
                sizes[source], sizes[target] = sizes[source] - 1, sizes[target] + 1
                for other in range(row_count):
                    link_costs[source, other] -= weight * distances[row, other]
                    link_costs[target, other] += weight * distances[row, other]
                labels[row], converged = target, False
        if converged:
            break
    return cost


def compute_lagrangian_bound(objective: PairwiseObjective, k: int) -> float:
    """Return a lower bound on the cost of any partition, in O(rows^2 log rows) time.

    A row in a cluster of weight s contributes at least half the cost of its pairs with its nearest
    neighbors of total weight s. Over all rows, weight / s sums to k. Relaxing that constraint with
    a Lagrange multiplier lets each row choose its own s. Any multiplier gives a valid bound.
    """
    row_count = len(objective.weights)
    sample = _SortedNeighbors(
        objective, slice(None, None, -(-row_count // _MULTIPLIER_SAMPLE_SIZE))
    )
    scale = objective.weights.sum() / sample.weights.sum()
    # The bound is concave in the multiplier, so bisect on its slope.
    high = float(objective.distances.max() * objective.weights.sum() ** 2) + 1e-200
    low = high * 1e-30
    for _ in range(20):
        multiplier = np.sqrt(low) * np.sqrt(high)
        slope = scale * (sample.weights / sample.minimize_row_costs(multiplier)[1]).sum() - k
        low, high = (multiplier, high) if slope > 0 else (low, multiplier)

    def sum_row_costs(initial_labels: int, stop: int) -> float:
        neighbors = _SortedNeighbors(objective, slice(initial_labels, stop))
        return float((neighbors.weights * neighbors.minimize_row_costs(low)[0]).sum())

    return max(0.0, sum(threads.map_spans(sum_row_costs, row_count, 64)) - low * k)


class _SortedNeighbors:
    """Ascending distances from a slice of rows, with cumulative weights and costs."""

    def __init__(self, objective: PairwiseObjective, rows: slice) -> None:
        order = objective.distances[rows].argsort(axis=1)
        self.weights, self.is_normalized = objective.weights[rows], objective.is_normalized
        self.half_distances = np.take_along_axis(objective.distances[rows], order, 1) / 2
        sorted_weights = objective.weights[order]
        self.cumulative_weights = sorted_weights.cumsum(axis=1)
        self.cumulative_costs = (sorted_weights * self.half_distances).cumsum(axis=1)
        self.previous_weights = np.maximum(
            self.cumulative_weights - sorted_weights, self.cumulative_weights[:, :1]
        )

    def minimize_row_costs(self, multiplier: float) -> tuple[Floats, Floats]:
        """Return each row's minimum relaxed cost per unit weight, and the minimizing s."""
        if self.is_normalized:
            sizes = self.cumulative_weights
            costs = (self.cumulative_costs + multiplier) / self.cumulative_weights
        else:
            # Between consecutive neighbors, the cost is linear in s plus multiplier / s.
            sizes = np.sqrt(multiplier) / np.sqrt(np.maximum(self.half_distances, 1e-300))
            sizes = np.clip(sizes, self.previous_weights, self.cumulative_weights)
            costs = (
                self.cumulative_costs
                - (self.cumulative_weights - sizes) * self.half_distances
                + multiplier / sizes
            )
        indices = np.arange(len(sizes)), costs.argmin(axis=1)
        return costs[indices], sizes[indices]
