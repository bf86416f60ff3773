import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.errors import InputError
from covey.methods.base import FitRequest
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.optimal import branch_and_bound
from covey.methods.optimal.fit import find_optimal_partition, fit
from covey.methods.optimal.objective import (
    PairwiseObjective,
    compute_lagrangian_bound,
    run_hartigan,
)
from tests.naive import partitions as naive

parametrize_objective = pytest.mark.parametrize("objective", ["pairwise", "kmeans"])


def generate_small_case(seed, objective):
    """Return points, weights, k and a function from labelings to costs."""
    rng = np.random.default_rng(seed)
    row_count, k = [(12, 2), (9, 3), (8, 4)][seed % 3]
    points = (
        rng.normal(size=(row_count, 3)) if seed % 4 else rng.integers(3, size=(row_count, 3)) * 1.0
    )
    weights = rng.lognormal(size=row_count) if seed % 2 else np.ones(row_count)
    if objective == "kmeans":
        return points, weights, k, lambda labels: naive.compute_kmeans_cost(points, weights, labels)
    return (
        points,
        weights,
        k,
        lambda labels: naive.compute_within_cluster_distance(
            cdist(points, points), weights, labels
        ),
    )


@parametrize_objective
@pytest.mark.parametrize("seed", range(12))
def test_optimum_matches_enumeration(objective, seed, monkeypatch):
    points, weights, k, compute_cost = generate_small_case(seed, objective)
    min_cost = compute_cost(naive.enumerate_labelings(len(points), k)).min()
    result = find_optimal_partition(build_space(points), k, weights, objective=objective)
    assert result.proven and len(set(result.labels)) == k
    assert [result.cost, result.lower_bound, compute_cost(result.labels)] == pytest.approx(
        [min_cost] * 3
    )

    # Branch and bound must find the optimum without local search too, however often it pauses.
    metric = "sqeuclidean" if objective == "kmeans" else "euclidean"
    pairs = PairwiseObjective(cdist(points, points, metric), weights, objective == "kmeans")
    monkeypatch.setattr(branch_and_bound, "run_hartigan", lambda _, k, labels: (1e9, labels.copy()))
    monkeypatch.setattr(branch_and_bound, "_STEPS_PER_CALL", 500)
    search_result = branch_and_bound.run_branch_and_bound(
        pairs, k, np.zeros(len(points), int), np.inf
    )
    assert [search_result.lower_bound, compute_cost(search_result.labels)] == pytest.approx(
        [min_cost] * 2
    )
    assert 0 < compute_lagrangian_bound(pairs, k) <= min_cost * (1 + 1e-12)


def test_search_recovers_planted_clusters_with_more_rows_than_lanes(monkeypatch):
    truth = np.arange(70) % 3
    points = np.random.default_rng(0).normal(size=(70, 3)) + 300 * np.eye(3)[truth]
    pairs = PairwiseObjective(cdist(points, points), np.ones(70), False)

    def return_suboptimal_bound(pairs, k, labels):
        return 1.1 * run_hartigan(pairs, k, labels)[0], np.zeros_like(labels)

    monkeypatch.setattr(branch_and_bound, "run_hartigan", return_suboptimal_bound)
    search_result = branch_and_bound.run_branch_and_bound(pairs, 3, truth, 60)
    assert len(set(zip(search_result.labels, truth, strict=True))) == 3
    assert search_result.lower_bound == pytest.approx(
        naive.compute_within_cluster_distance(pairs.distances, np.ones(70), truth)
    )


@parametrize_objective
def test_thirty_rows_are_proven_optimal_in_any_order(objective):
    points = generate_clusters(30, 4, 3)[0]
    order = np.random.default_rng(0).permutation(30)
    result, shuffled = (
        find_optimal_partition(build_space(rows), 3, objective=objective, time_limit=np.inf)
        for rows in (points, points[order])
    )
    assert result.proven
    assert len(set(zip(result.labels[order], shuffled.labels, strict=True))) == 3


@parametrize_objective
def test_timeout_returns_lower_bound_and_diagnostic(objective):
    points = generate_clusters(400, 4, 4)[0]
    features = Features.from_numbers(points)
    result = fit(features, FitRequest(4, options={"objective": objective, "time_limit": 0}))
    cost, lower_bound = result.details["cost"], result.details["lower_bound"]
    assert not result.details["proven"] and str(result.diagnostics[0]).startswith("Not proven")
    assert 0.6 * cost < lower_bound < cost
    assert_array_equal(result.model.assign(features), result.labels)
    if objective == "kmeans":
        assert cost <= run_kmeans(points, 4).cost * (1 + 1e-12)


@parametrize_objective
def test_weights_equal_repeated_rows(objective):
    points, repeats = generate_clusters(18, 2, 3)[0], np.arange(18) % 3
    weighted = find_optimal_partition(build_space(points), 3, 1.0 * repeats, objective=objective)
    repeated = find_optimal_partition(
        build_space(points.repeat(repeats, axis=0)), 3, objective=objective
    )
    assert weighted.cost == pytest.approx(repeated.cost)
    assert_array_equal(weighted.labels.repeat(repeats), repeated.labels)


@parametrize_objective
def test_extreme_k_is_proven_optimal(objective):
    for points, k in [(np.ones((1, 2)), 1), (np.ones((4, 2)), 1), (np.eye(6) * 1e130, 6)]:
        result = find_optimal_partition(build_space(points), k, objective=objective)
        assert (result.proven, result.cost, len(set(result.labels))) == (True, 0, k)
    assert find_optimal_partition(
        build_space(generate_clusters(9, 2, 2)[0] * 1e130), 2, objective=objective
    ).proven


@pytest.mark.parametrize(
    ("points", "fit_request", "message"),
    [
        (np.ones((5, 2)), FitRequest(2), "only 1 distinct"),
        (np.arange(6000.0)[:, None], FitRequest(2), "5,000"),
        (np.eye(4), FitRequest(2, options={"objective": "best"}), "objective"),
        (np.eye(4), FitRequest(2, "cosine", options={"objective": "kmeans"}), "cosine"),
        (np.eye(4), FitRequest(2, options={"time_limit": np.nan}), "time_limit"),
    ],
)
def test_invalid_request_raises_input_error(points, fit_request, message):
    with pytest.raises(InputError, match=message):
        fit(Features.from_numbers(points), fit_request)
