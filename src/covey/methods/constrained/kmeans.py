"""k-means with limits on the cluster sizes.

Bradley, Bennett and Demiriz 2000, "Constrained k-means clustering": Lloyd's algorithm, with a
transportation problem as its assignment step. Each step starts from the previous step's penalties.
Many initializations compete on a small sample, and the best advance to larger ones (successive
halving). Time O(rows x k x columns) per iteration, memory O(rows x k).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.methods.constrained.assignment import (
    SizedAssignment,
    assign_within_limits,
    check_cost_allocation,
    finalize_assignment,
)
from covey.methods.constrained.predictors import PenalizedCenterPredictor
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.kmeans import initialization, lloyd_kernels
from covey.methods.kmeans.input_types import COUNT, WEIGHT, FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor, get_rows_as_centers

_MIN_SAMPLE_SIZE, _SAMPLE_ROWS_PER_CLUSTER, _SAMPLE_GROWTH = 2000, 40, 10
_MAX_INIT_COUNT, _MIN_INIT_COUNT, _INIT_WORK = 48, 2, 2e7  # Work is rows x k x (k + columns).
_SURVIVOR_RATIO, _SAME_CLUSTER_FRACTION = 8, 0.9
DEFAULT_TOLERANCE, _SCREENING_TOLERANCE = 1e-6, 3e-4


class ConstrainedKMeansResult(NamedTuple):
    labels: Ints
    model: PenalizedCenterPredictor
    cost: float
    iteration_count: int


class _Run(NamedTuple):
    """Centers, and the optimal assignment to them."""

    offsets: Floats
    assignment: SizedAssignment | None = None
    cost: float = np.inf
    iteration_count: int = 0


@dataclass(frozen=True)
class _TrainingData:
    points: Any
    weights: Floats
    limits: SizeLimits
    layout: FeatureLayout

    def take_sample(self, rows: Ints) -> _TrainingData:
        limits = self.limits.scale_to_sample(rows, len(self.weights))
        return _TrainingData(self.points[rows], self.weights[rows], limits, self.layout)

    def compute_costs(self, offsets: Floats) -> Floats:
        costs = np.empty((len(self.weights), len(offsets)), offsets.dtype)
        lloyd_kernels.compute_all_distances(self.layout.wrap_rows(self.points), offsets, costs)
        return costs.astype(np.float64, copy=False)

    def compute_total_cost(self, costs: Floats, labels: Ints) -> float:
        assigned_costs = costs.ravel().take(np.arange(0, costs.size, costs.shape[1]) + labels)
        return float(np.einsum("i,i", assigned_costs, self.weights))

    def compute_centers(self, labels: Ints, previous_offsets: Floats) -> Floats:
        """Return the clusters' centers. A cluster without weight keeps its previous one."""
        rows, offsets = self.layout.wrap_rows(self.points), previous_offsets.copy()
        statistics = lloyd_kernels.compute_statistics(
            rows, self.weights, labels.astype(np.int32, copy=False), len(offsets)
        )
        statistics[:, 0, COUNT] = statistics[:, 0, WEIGHT] > 0
        shifts = lloyd_kernels.allocate_shifts(len(offsets))
        lloyd_kernels.update_centers(rows, statistics, offsets, shifts)
        return offsets


def run_constrained_kmeans(
    points: Any,
    initial_model: NearestCenterPredictor,
    limits: SizeLimits,
    weights: Floats | None = None,
    seed: int = 0,
    *,
    init_count: int | None = None,
    max_iter: int = 300,
    tolerance: float = DEFAULT_TOLERANCE,
) -> ConstrainedKMeansResult:
    """Cluster `points`, from the centers of `initial_model` and `init_count - 1` random ones.

    `limits` count rows, whatever their `weights`. A run stops when an iteration lowers the cost by
    less than the fraction `tolerance`.
    """
    row_count, (k, feature_count) = points.shape[0], initial_model.offsets.shape
    limits.validate_k(k, row_count)
    check_cost_allocation(row_count, k)
    weights = np.ones(row_count) if weights is None else weights
    data = _TrainingData(points, weights, limits, initial_model.layout)
    rng = np.random.default_rng(seed)
    sample_size = max(_MIN_SAMPLE_SIZE, _SAMPLE_ROWS_PER_CLUSTER * k)
    if init_count is None:
        work = min(sample_size, row_count) * k * (k + feature_count)
        init_count = int(np.clip(_INIT_WORK / work, _MIN_INIT_COUNT, _MAX_INIT_COUNT))
    runs = [_Run(initial_model.offsets)]
    while True:
        is_final = 2 * sample_size > row_count
        sample = data if is_final else data.take_sample(rng.choice(row_count, sample_size, False))
        if not runs[0].assignment:
            runs += _draw_initial_centers(sample, k, init_count - 1, rng)
        is_screened = len(runs) > _MAX_INIT_COUNT // _SURVIVOR_RATIO or not is_final
        stage_tolerance = max(tolerance, _SCREENING_TOLERANCE) if is_screened else tolerance
        runs = _run_all(sample, runs, max_iter, stage_tolerance)
        if not is_screened:
            break
        runs, sample_size = _select_survivors(runs), sample_size * _SAMPLE_GROWTH
    offsets, assignment, _, iteration_count = runs[0]
    assert assignment is not None
    costs = data.compute_costs(offsets)
    labels, penalties = finalize_assignment(costs, limits, assignment)
    model = PenalizedCenterPredictor(replace(initial_model, offsets=offsets), penalties)
    cost = data.compute_total_cost(costs, labels)
    return ConstrainedKMeansResult(labels.astype(np.int32), model, cost, iteration_count)


def _draw_initial_centers(
    data: _TrainingData, k: int, count: int, rng: np.random.Generator
) -> list[_Run]:
    """Alternate uniform rows, which suit even sizes, with k-means++, which suits loose limits."""
    runs, row_count, rows = [], len(data.weights), data.layout.wrap_rows(data.points)
    for index in range(count):
        if index % 2 and np.count_nonzero(data.weights) >= k:
            offsets = initialization.run_kmeans_plus_plus(rows, data.weights, k, rng)[0]
        else:
            offsets = get_rows_as_centers(data.layout, data.points, rng.choice(row_count, k, False))
        runs.append(_Run(offsets.astype(data.layout.origin.dtype)))
    return runs


def _run_all(
    data: _TrainingData, runs: Sequence[_Run], max_iter: int, tolerance: float
) -> list[_Run]:
    """Continue each run on `data`, and sort the results by cost."""
    results = threads.map_items(lambda run: _run_lloyd(data, run, max_iter, tolerance), runs)
    return sorted(results, key=lambda run: run.cost)


def _select_survivors(runs: Sequence[_Run]) -> list[_Run]:
    """Keep the best runs, but only one of those that reached the same local optimum."""
    survivors: list[_Run] = []
    for run in runs:
        if len(survivors) * _SURVIVOR_RATIO >= len(runs):
            break
        if not any(_is_same_optimum(run, survivor) for survivor in survivors):
            survivors.append(run)
    return survivors


def _is_same_optimum(run_a: _Run, run_b: _Run) -> bool:
    assert run_a.assignment is not None and run_b.assignment is not None
    k, labels_a, labels_b = len(run_a.offsets), run_a.assignment.labels, run_b.assignment.labels
    overlaps = np.bincount(labels_a * k + labels_b, minlength=k * k).reshape(k, k)
    return bool((overlaps.max(axis=1) > _SAME_CLUSTER_FRACTION * overlaps.sum(axis=1)).all())


def _run_lloyd(data: _TrainingData, initial: _Run, max_iter: int, tolerance: float) -> _Run:
    """Return the best iterate. With weights or amounts, the cost can increase."""
    offsets, best = initial.offsets, _Run(initial.offsets)
    duals = initial.assignment.dual_variables if initial.assignment else None
    for iteration in range(1, max_iter + 1):
        costs = data.compute_costs(offsets)
        assignment = assign_within_limits(costs, data.limits, duals)
        cost, previous_cost = data.compute_total_cost(costs, assignment.labels), best.cost
        if cost < previous_cost:
            best = _Run(offsets, assignment, cost, iteration)
        if cost >= previous_cost * (1 - tolerance):
            break
        offsets, duals = data.compute_centers(assignment.labels, offsets), assignment.dual_variables
        progress.report_progress(iteration, max_iter)
    return best
