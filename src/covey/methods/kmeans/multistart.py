"""The default k-means initialization: a multistart search on coresets, refined by breathing.

Each independent search runs several k-means++ initializations and improves the best by breathing.
On large or wide data the searches use small coresets, and are compared on a larger one. Time is
that of a few dozen runs of Lloyd's algorithm on a few thousand rows; memory is linear.
"""

from operator import attrgetter
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats
from covey.methods.kmeans import initialization
from covey.methods.kmeans.breathing import run_breathing
from covey.methods.kmeans.coreset import build_coreset, reduce_dimensions
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.subproblem import LocalOptimum, Subproblem

_VALIDATION_ROWS, _VALIDATION_ROWS_PER_CLUSTER = 12_000, 100
_SEARCH_ROWS, _SEARCH_ROWS_PER_CLUSTER = 2000, 30
_EXTRA_DIMENSIONS = 16  # In addition to one per cluster.
_SEARCH_COUNT = 2
_INITS_PER_SEARCH = 3
# From these k, breathing improves a result more cheaply than another initialization or search.
_SINGLE_INIT_MIN_K, _SINGLE_SEARCH_MIN_K = 20, 100
_SMALL_PROBLEM_WORK = 1 << 18  # Up to this, searches are added until enough results agree.
_MAX_SEARCH_BATCHES, _MIN_AGREEING_RESULTS = 3, 4
_MIN_PARALLEL_WORK = 50_000
_COST_TOLERANCE, _MIN_GAIN = 1e-3, 1e-4  # Relative to the cost.
_MIN_GAIN_PER_CLUSTER = 5e-6
_SAMPLING_ERROR = 0.03

_get_cost = attrgetter("cost")


def search_centers(
    values: Any, weights: Floats, layout: FeatureLayout, k: int, rng: np.random.Generator
) -> Floats:
    """Return k centers, as offsets, at or near a good local optimum of the k-means cost."""
    full_problem = Subproblem.from_values(values, weights, layout)
    coreset = build_coreset(
        full_problem, max(_VALIDATION_ROWS, _VALIDATION_ROWS_PER_CLUSTER * k), k, rng
    )
    reduced = reduce_dimensions(coreset, k + _EXTRA_DIMENSIONS, rng)
    best = _run_searches(reduced, k, rng)
    return best.centers if reduced is coreset else coreset.compute_centers(best.labels, k)


def _run_searches(problem: Subproblem, k: int, rng: np.random.Generator) -> LocalOptimum:
    work = problem.rows.values.size * k
    map_function = threads.map_items if work > _MIN_PARALLEL_WORK else map
    n_init = _INITS_PER_SEARCH if k < _SINGLE_INIT_MIN_K or work <= _SMALL_PROBLEM_WORK else 1
    search_count = _SEARCH_COUNT if k < _SINGLE_SEARCH_MIN_K else 1
    searches: list[list[LocalOptimum]] = []
    for _ in range(_MAX_SEARCH_BATCHES if work <= _SMALL_PROBLEM_WORK else 1):
        searches += map_function(
            lambda child_rng: _run_search(problem, k, n_init, child_rng), rng.spawn(search_count)
        )
        best = min((result for results in searches for result in results), key=_get_cost)
        agreeing_counts = [
            sum(result.cost <= best.cost * (1 + _COST_TOLERANCE) for result in results)
            for results in searches
        ]
        if sum(agreeing_counts) >= _MIN_AGREEING_RESULTS:
            return best
    if search_count > 1 and all(agreeing_counts):
        return best
    return run_breathing(problem, best, max(4, k // 20), _get_min_gain(k), rng)


def _get_min_gain(k: int) -> float:
    """Return the relative gain that a breathing cycle must achieve.

    It grows with k, because with many clusters the first cycle already outperforms restarts.
    """
    return max(_COST_TOLERANCE, k * _MIN_GAIN_PER_CLUSTER)


def _run_search(
    problem: Subproblem, k: int, n_init: int, rng: np.random.Generator
) -> list[LocalOptimum]:
    """Return the results of `n_init` initializations, the best refined by breathing."""
    coreset = build_coreset(problem, max(_SEARCH_ROWS, _SEARCH_ROWS_PER_CLUSTER * k), k, rng)
    initializations = (
        initialization.run_kmeans_plus_plus(coreset.rows, coreset.weights, k, rng)
        for _ in range(n_init)
    )
    best, *others = sorted(
        (coreset.run_lloyd(*seeding) for seeding in initializations), key=_get_cost
    )
    min_gain = _MIN_GAIN if coreset is problem and k < _SINGLE_SEARCH_MIN_K else _get_min_gain(k)
    best = run_breathing(coreset, best, max(min(5, 1 + k // 2), k // 10), min_gain, rng)
    if coreset is problem:
        return [best, *others]
    close_results = [
        result
        for result in others
        if 1 + _COST_TOLERANCE < result.cost / (best.cost or 1) < 1 + _SAMPLING_ERROR
    ]
    return [problem.run_lloyd(result.centers, result.cost) for result in (best, *close_results[:1])]
