"""Breathing k-means: escape local optima by adding centers and merging the redundant ones.

Fritzke 2020, "Breathing k-means". Here centers are added by k-means++ and removed by Ward's
criterion. One cycle takes about as long as a run of Lloyd's algorithm, in linear memory.
"""

import numpy as np

from covey.compute.arrays import Floats
from covey.compute.jit import inner_kernel, kernel
from covey.methods.kmeans import initialization
from covey.methods.kmeans.input_types import (
    WEIGHT,
    KernelRows,
    compute_center_distance,
    update_center,
)
from covey.methods.kmeans.subproblem import LocalOptimum, Subproblem

_MAX_ITER_WITH_EXTRA_CENTERS = 10
_DEPTH_HALVING_THRESHOLD = 3


def run_breathing(
    problem: Subproblem, best: LocalOptimum, depth: int, min_gain: float, rng: np.random.Generator
) -> LocalOptimum:
    """Improve `best` by cycles that add and remove `depth` centers.

    `depth` decreases whenever a cycle lowers the cost by less than the fraction `min_gain`.
    """
    rows, weights, k = problem.rows, problem.weights, len(best.centers)
    # Moving a center saves about a tenth of one cluster's cost.
    min_depth = 10 * k * min_gain
    while depth > min_depth and best.cost > 0:
        expanded_centers = initialization.add_centers(
            rows, weights, best.centers, best.distances, depth, rng
        )[0]
        expanded = problem.run_lloyd(expanded_centers, 10 * best.cost, _MAX_ITER_WITH_EXTRA_CENTERS)
        empty_rows = problem.layout.wrap_rows(expanded_centers[:0])
        candidate = problem.run_lloyd(
            _merge_centers(empty_rows, expanded.centers, expanded.statistics, k), best.cost
        )
        if not candidate.cost < best.cost * (1 - min_gain):
            depth = depth // 2 if depth > _DEPTH_HALVING_THRESHOLD else depth - 1
        best = candidate if candidate.cost < best.cost else best
    return best


@kernel
def _merge_centers(rows: KernelRows, centers: Floats, statistics: Floats, k: int) -> Floats:
    """Merge clusters by Ward's criterion until k remain. Modifies `centers` and `statistics`."""
    partners, costs = np.zeros(len(centers), np.intp), np.empty(len(centers))
    for cluster in range(len(centers)):
        partners[cluster], costs[cluster] = _find_merge_partner(rows, centers, statistics, cluster)
    for last in range(len(centers) - 1, k - 1, -1):
        cheapest = 0
        for cluster in range(last + 1):
            cheapest = cluster if costs[cluster] < costs[cheapest] else cheapest
        merged, removed = min(cheapest, partners[cheapest]), max(cheapest, partners[cheapest])
        for term in range(2):
            for statistic in range(rows.statistic_count):
                statistics[merged, term, statistic] += statistics[removed, term, statistic]
                statistics[removed, term, statistic] = statistics[last, term, statistic]
        for column in range(centers.shape[1]):
            centers[removed, column] = centers[last, column]
        if statistics[merged, 0, WEIGHT] > 0:
            update_center(rows, statistics, merged, centers[merged])
        # Ward's criterion is reducible, so the other clusters keep their merge partners.
        for cluster in range(last):
            partner = partners[cluster]
            if cluster in (merged, removed) or partner in (merged, removed):
                best_merge = _find_merge_partner(rows, centers[:last], statistics, cluster)
                partners[cluster], costs[cluster] = best_merge
            elif partner == last:
                partners[cluster] = removed
    return centers[:k]


@inner_kernel
def _find_merge_partner(
    rows: KernelRows, centers: Floats, statistics: Floats, cluster: int
) -> tuple[int, float]:
    """Return the cluster with the lowest Ward cost of merging with `cluster`, and that cost."""
    partner, min_cost, weight = int(cluster == 0), np.inf, statistics[cluster, 0, WEIGHT]
    for other in range(len(centers)):
        other_weight = statistics[other, 0, WEIGHT]
        ward_factor = weight * other_weight / (weight + other_weight) if weight > 0 else 0.0
        cost = ward_factor * compute_center_distance(rows, centers[cluster], centers[other])
        if cost < min_cost and other != cluster:
            partner, min_cost = other, cost
    return partner, min_cost
