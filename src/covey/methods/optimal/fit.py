"""The partition with the minimum within-cluster scatter, proven optimal if time allows.

The "combinatorial" method of Hastie, Tibshirani and Friedman 2009, section 14.3.5. Local search
gives an upper bound, and branch and bound proves it optimal or finds the optimum. Exponential time
under a time limit; O(rows^2) memory.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.distances.features import Features
from covey.distances.kernels import IDENTITY, PRECOMPUTED
from covey.distances.metric import MetricSpace, build_space
from covey.distances.pairwise import compute_distance_matrix, find_nearest
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.optimal.branch_and_bound import run_branch_and_bound
from covey.methods.optimal.objective import (
    RELATIVE_TOLERANCE,
    PairwiseObjective,
    compute_lagrangian_bound,
    run_hartigan,
)
from covey.methods.registry import MethodOptions
from covey.methods.unique_rows import find_unique_weighted_rows, validate_cluster_count
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.labels import renumber_by_first_occurrence
from covey.utils.validation import validate_n_clusters

OBJECTIVES = ("pairwise", "kmeans")
DEFAULT_TIME_LIMIT = 10.0
MAX_UNIQUE_ROWS = 5000
_LOCAL_SEARCH_WORK = 2e8  # Matrix elements, over all initializations.


@dataclass(frozen=True)
class OptimalPartitionResult:
    labels: Ints
    cost: float
    lower_bound: float
    proven: bool
    unique_indices: Ints  # Unique rows of positive weight. Others take their nearest one's label.

    @property
    def verdict(self) -> Diagnostic:
        if self.proven:
            return Diagnostic(DiagnosticCode.PROVEN_OPTIMAL, arguments=(f"{self.cost:.6g}",))
        costs = (f"{self.cost:.6g}", f"{self.lower_bound:.6g}")
        return Diagnostic(DiagnosticCode.NOT_PROVEN_OPTIMAL, arguments=costs)


def find_optimal_partition(
    space: MetricSpace,
    k: int,
    weights: Floats | None = None,
    seed: int = 0,
    objective: str = "pairwise",
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> OptimalPartitionResult:
    """Minimize W, the sum of within-cluster pairwise distances, or the k-means cost."""
    _validate_parameters(space, objective, time_limit)
    k = validate_n_clusters(k, len(space) if weights is None else int(np.count_nonzero(weights)))
    unique_indices, unique_weights = find_unique_weighted_rows(space, weights)
    if len(unique_indices) > MAX_UNIQUE_ROWS:
        raise InputError(
            f"The optimal method takes up to {MAX_UNIQUE_ROWS:,} distinct rows, "
            f"not {len(unique_indices):,}. Use kmedoids or kmeans, or take a sample."
        )
    k, max_weight = min(k, len(unique_indices)), unique_weights.max()
    unique_space = space.replace_points(as_kernel_array(space.points[unique_indices], np.float64))
    pairwise_objective = PairwiseObjective(
        _compute_cost_matrix(unique_space, objective),
        unique_weights / max_weight,
        objective == "kmeans",
    )

    cost, labels = _run_local_search(unique_space, pairwise_objective, k, seed)
    lower_bound = compute_lagrangian_bound(pairwise_objective, k) if k > 1 else cost
    if lower_bound < cost * (1 - RELATIVE_TOLERANCE):
        search_result = run_branch_and_bound(pairwise_objective, k, labels, time_limit)
        lower_bound = max(lower_bound, search_result.lower_bound)
        if search_result.labels is not None and search_result.lower_bound < cost * (
            1 - RELATIVE_TOLERANCE
        ):
            cost, labels = run_hartigan(pairwise_objective, k, search_result.labels)
            lower_bound = cost
    is_proven = bool(lower_bound >= cost * (1 - RELATIVE_TOLERANCE))

    labels = _fill_empty_and_renumber(labels, k)
    if len(unique_indices) < len(space):
        all_labels = labels[find_nearest(space, space.take_rows(unique_indices))[0]]
    else:
        all_labels = np.empty(len(unique_indices), np.int64)
    all_labels[unique_indices] = labels
    scale = float(max_weight if pairwise_objective.is_normalized else max_weight**2)
    return OptimalPartitionResult(
        all_labels,
        cost * scale,
        float(cost if is_proven else lower_bound) * scale,
        is_proven,
        unique_indices,
    )


def fit(features: Features, request: FitRequest) -> FitResult:
    assert request.k is not None
    space = build_space(features, request.metric, request.weights)
    objective = request.options.get("objective", "pairwise")
    time_limit = request.options.get("time_limit", DEFAULT_TIME_LIMIT)
    result = find_optimal_partition(
        space, request.k, request.weights, request.seed, objective, time_limit
    )
    settings = MethodOptions(objective=objective, time_limit=time_limit)
    validate_cluster_count(len(np.unique(result.labels)), request.k)
    model = NearestNeighborPredictor(
        space.metric, space.points[result.unique_indices], result.labels[result.unique_indices]
    )
    details = FitDetails(cost=result.cost, lower_bound=result.lower_bound, proven=result.proven)
    return FitResult(result.labels, model, settings, (result.verdict,), details)


def _validate_parameters(space: MetricSpace, objective: str, time_limit: float) -> None:
    if objective not in OBJECTIVES:
        raise InputError(f"objective must be pairwise or kmeans, not {objective!r}.")
    if objective == "kmeans" and space.metric.name not in ("euclidean", "sqeuclidean"):
        raise InputError(f"The kmeans objective is Euclidean; it cannot use {space.metric.name}.")
    if not isinstance(time_limit, Real) or not time_limit >= 0:
        raise InputError(f"time_limit must be 0 or more seconds, not {time_limit!r}.")


def _compute_cost_matrix(space: MetricSpace, objective: str) -> Floats:
    if objective == "kmeans":
        space = MetricSpace(space.points, space.metric, space.spec._replace(transform=IDENTITY))
    distances = compute_distance_matrix(space, space)
    if space.spec.reduction == PRECOMPUTED:
        distances = as_kernel_array((distances + distances.T) / 2)
    np.fill_diagonal(distances, 0)
    return distances


def _run_local_search(
    space: MetricSpace, pairwise_objective: PairwiseObjective, k: int, seed: int
) -> tuple[float, Ints]:
    """Return the best of many local optima. The k-means objective also starts from k-means."""
    rng, row_count = np.random.default_rng(seed), len(space)
    n_init = int(np.clip(_LOCAL_SEARCH_WORK / (row_count * (row_count + 50 * k)), 6, 100))
    initializations = [
        pairwise_objective.distances[rng.choice(row_count, k, replace=False)].argmin(axis=0)
        for _ in range(n_init)
    ]
    if pairwise_objective.is_normalized:
        initializations.append(
            run_kmeans(space.points, k, pairwise_objective.weights, seed).labels.astype(np.intp)
        )
    results = threads.map_items(
        lambda labels: run_hartigan(pairwise_objective, k, labels), initializations
    )
    return min(results, key=lambda result: result[0])


def _fill_empty_and_renumber(labels: Ints, k: int) -> Ints:
    """Give each empty cluster a row, which never adds cost, and renumber by first occurrence."""
    labels = labels.copy()
    for empty_cluster in np.setdiff1d(np.arange(k), labels):
        labels[np.argmax(labels == np.bincount(labels).argmax())] = empty_cluster
    return renumber_by_first_occurrence(labels)
