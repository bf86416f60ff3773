"""The globally optimal partition, by repetitive branch and bound.

Brusco and Stahl 2005, "Branch-and-bound applications in combinatorial data analysis"; Brusco 2006
for the k-means cost. The last m rows are solved for increasing m. The cost is superadditive over
disjoint sets of rows, so each optimum is a lower bound on the cost of the unassigned rows in the
later, larger searches. Exponential time, O(rows^2) memory.
"""

import time
from typing import NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import kernel
from covey.methods.optimal.objective import (
    RELATIVE_TOLERANCE,
    PairwiseObjective,
    compute_cluster_cost,
    run_hartigan,
)

_MAX_SEARCH_ROWS = 600
_STEPS_PER_CALL = 1 << 26
_MAX_PROJECTED_TIME_RATIO = (
    # Stop if the remaining searches, each as slow as the last, would take this multiple of
    # time_limit.
    5
)


class BranchAndBoundResult(NamedTuple):
    labels: Ints | None  # The optimum, if the search finished.
    lower_bound: float


class _SearchState(NamedTuple):
    """A resumable depth-first search. Per-depth arrays hold the state before that row."""

    optima: Floats  # The optimal cost of the rows from each depth on.
    labels: Ints  # The current cluster at each depth.
    used_cluster_counts: (
        # Per depth. A row may open only the next cluster, which breaks label symmetry.
        Ints
    )
    costs: Floats  # Per depth.
    pair_sums: Floats  # Per cluster: the sum of its pair costs.
    cluster_weights: Floats  # Per cluster.
    # Per depth: the previous pair sum and weight of its row's cluster.
    saved_totals: Floats
    best_labels: Ints
    # The remaining arrays have one column per row, padded to whole vectors.
    pair_costs: Floats  # Per depth: the cost of sharing a cluster with each other row.
    link_costs: Floats  # Per cluster: the sum of its rows' `pair_costs`.
    saved_link_costs: Floats  # Per depth.
    row_indices: Floats

    @classmethod
    def create_initial(
        cls, objective: PairwiseObjective, k: int, optima: Floats, best_labels: Ints
    ) -> _SearchState:
        row_count = len(best_labels)
        padded_count = -(-row_count // v.MAX_LANES) * v.MAX_LANES
        pair_costs, link_costs, saved_link_costs = (
            allocate_aligned((count, padded_count)) for count in (row_count, k, row_count)
        )
        pair_costs[:], link_costs[:] = 0, 0
        pair_costs[:, :row_count] = objective.distances * np.outer(
            objective.weights, objective.weights
        )
        return cls(
            optima=optima,
            labels=np.full(row_count, -1),
            used_cluster_counts=np.zeros(row_count, np.int64),
            costs=np.zeros(row_count),
            pair_sums=np.zeros(k),
            cluster_weights=np.zeros(k),
            saved_totals=np.empty((row_count, 2)),
            best_labels=best_labels,
            pair_costs=pair_costs,
            link_costs=link_costs,
            saved_link_costs=saved_link_costs,
            row_indices=np.arange(float(padded_count)),
        )


def run_branch_and_bound(
    objective: PairwiseObjective, k: int, initial_labels: Ints, time_limit: float
) -> BranchAndBoundResult:
    """Search for at most `time_limit` seconds. `initial_labels` give the upper bounds."""
    order = _order_farthest_first(objective)
    row_count = len(order)
    optima = np.zeros(row_count + 1)
    best_labels: Ints = np.empty(0, np.int64)
    remaining_seconds, search_seconds = time_limit, 0.0
    for first in range(row_count - 1, -1, -1):
        if (
            remaining_seconds <= 0
            or search_seconds * first > _MAX_PROJECTED_TIME_RATIO * time_limit
        ):
            return BranchAndBoundResult(None, optima.max())
        suffix = objective.take(order[first:])
        cost, best_labels = min(
            (
                run_hartigan(suffix, k, start)
                for start in (initial_labels[order[first:]], np.append(0, best_labels))
            ),
            key=lambda result: result[0],
        )
        search = _SearchState.create_initial(
            suffix, k, np.append(cost, optima[first + 1 :]), best_labels
        )
        # Excludes compilation from the time limit.
        depth = _advance_search(suffix, search, 0, 0)
        start_time = time.perf_counter()
        while depth >= 0:
            depth = _advance_search(
                suffix, search, depth, _STEPS_PER_CALL // (len(best_labels) * k)
            )
            search_seconds = time.perf_counter() - start_time
            progress.report_progress(time_limit - remaining_seconds + search_seconds, time_limit)
            if depth >= 0 and search_seconds > remaining_seconds:
                return BranchAndBoundResult(None, optima.max())
        optima[first], remaining_seconds = search.optima[0], remaining_seconds - search_seconds
    return BranchAndBoundResult(
        best_labels[np.argsort(order)] if row_count == len(initial_labels) else None, optima[0]
    )


def _order_farthest_first(objective: PairwiseObjective) -> Ints:
    """Order the rows so that the first are mutually distant, which prunes branches early."""
    order = [int(objective.distances.sum(axis=1).argmax())]
    distances = objective.distances[order[0]] * objective.weights
    combine = np.minimum if objective.is_normalized else np.add
    while len(order) < min(len(distances), _MAX_SEARCH_ROWS):
        distances[order[-1]] = -np.inf
        order.append(int(distances.argmax()))
        distances = combine(distances, objective.distances[order[-1]] * objective.weights)
    return np.array(order)


@kernel
def _advance_search(
    objective: PairwiseObjective, search: _SearchState, start_depth: int, max_steps: int
) -> int:
    """Run at most `max_steps` steps, and return the depth: -1 once the search is complete."""
    (
        optima,
        labels,
        used_cluster_counts,
        costs,
        pair_sums,
        cluster_weights,
        saved_totals,
        best_labels,
    ) = search[:8]
    pair_costs, link_costs, saved_link_costs, row_indices = search[8:]
    weights, is_normalized = objective.weights, objective.is_normalized
    depth, row_count, lanes = start_depth, len(labels), v.count_lanes(link_costs)
    k, padded_count = link_costs.shape
    for _ in range(max_steps):
        cluster, weight, first_unassigned = labels[depth], weights[depth], depth // lanes * lanes
        if cluster >= 0:
            pair_sums[cluster] = saved_totals[depth, 0]
            cluster_weights[cluster] = saved_totals[depth, 1]
            for row in range(first_unassigned, row_count, lanes):
                v.store(
                    link_costs,
                    cluster * padded_count + row,
                    v.load(saved_link_costs, depth * padded_count + row),
                )

        cost = new_pair_sum = 0.0
        cutoff = optima[0] * (1 - RELATIVE_TOLERANCE) - optima[depth + 1]
        labels[depth] = -1
        for candidate in range(cluster + 1, min(k, used_cluster_counts[depth] + 1)):
            new_pair_sum = pair_sums[candidate] + link_costs[candidate, depth]
            cost = costs[depth] + compute_cluster_cost(
                new_pair_sum, cluster_weights[candidate] + weight, is_normalized
            )
            cost -= compute_cluster_cost(
                pair_sums[candidate], cluster_weights[candidate], is_normalized
            )
            # Without normalization, each unassigned row adds at least its minimum link cost.
            remaining_bound = v.splat(link_costs, 0)
            for row in range(first_unassigned, 0 if is_normalized else row_count, lanes):
                min_link = v.load(link_costs, candidate * padded_count + row) + v.load(
                    pair_costs, depth * padded_count + row
                )
                for other in range(k):
                    if other != candidate:
                        min_link = v.minimum(
                            v.load(link_costs, other * padded_count + row), min_link
                        )
                remaining_bound = v.select(
                    v.load(row_indices, row) > depth, remaining_bound + min_link, remaining_bound
                )
            if cost + v.reduce_sum(remaining_bound) < cutoff:
                labels[depth] = candidate
                break

        cluster = labels[depth]
        if cluster < 0:
            depth -= 1
            if depth < 0:
                break
            continue
        saved_totals[depth, 0] = pair_sums[cluster]
        saved_totals[depth, 1] = cluster_weights[cluster]
        pair_sums[cluster] = new_pair_sum
        cluster_weights[cluster] = cluster_weights[cluster] + weight
        for row in range(first_unassigned, row_count, lanes):
            previous = v.load(link_costs, cluster * padded_count + row)
            v.store(saved_link_costs, depth * padded_count + row, previous)
            v.store(
                link_costs,
                cluster * padded_count + row,
                previous + v.load(pair_costs, depth * padded_count + row),
            )
        if depth < row_count - 1:
            depth += 1
            costs[depth] = cost
            used_cluster_counts[depth] = max(used_cluster_counts[depth - 1], cluster + 1)
        else:
            optima[0] = cost
            for row in range(row_count):
                best_labels[row] = labels[row]
    return depth
