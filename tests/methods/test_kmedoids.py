import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.methods.base import FitRequest
from covey.methods.kmedoids import fit as module
from covey.methods.kmedoids.fasterpam import FasterPam, build_distance_source
from covey.methods.kmedoids.fit import fit, run_kmedoids
from tests.naive import partitions as naive


def build_space_and_matrix(metric, column_count, row_count=150):
    rng = np.random.default_rng(0)
    points = generate_clusters(row_count, column_count, 4)[0]
    if metric == "precomputed":  # Asymmetric.
        points = cdist(points, points) * rng.uniform(0.5, 2, (row_count, row_count))
    elif metric == "gower":
        points[:, 1:][rng.random((row_count, column_count - 1)) < 0.2] = np.nan
    space = build_space(points, metric)
    return space, compute_distance_matrix(space, space)


@pytest.mark.parametrize("k", [1, 2, 7, 70])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [3, 10, 11])
def test_swap_deltas_match_naive_reference(k, dtype, column_count):
    points = generate_clusters(130, column_count, 4, dtype=dtype)[0]
    weights, distances = np.linspace(0.1, 2, 130), cdist(points, points)
    search = FasterPam(
        build_distance_source(build_space(points), np.arange(130)), weights, np.arange(k)
    )
    expected = naive.compute_swap_costs(distances, weights, np.arange(k))
    actual = search.cost + search.compute_swap_deltas(np.arange(130))
    assert_allclose(actual, expected, rtol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "gower", "precomputed"])
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("column_count", [4, 12])
def test_result_is_swap_optimal(metric, k, column_count):
    space, distances = build_space_and_matrix(metric, column_count)
    weights = np.random.default_rng(1).uniform(0.1, 2, len(space))
    result = run_kmedoids(space, k, weights)
    assert len(result.medoid_indices) == k
    assert_array_equal(result.labels, distances[:, result.medoid_indices].argmin(axis=1))
    assert result.cost == pytest.approx(
        naive.compute_medoid_cost(distances, weights, result.medoid_indices)
    )
    assert naive.compute_swap_costs(
        distances, weights, result.medoid_indices
    ).min() >= result.cost * (1 - 1e-9)


@pytest.mark.parametrize(
    ("row_count", "column_count"), [(4000, 5), (900, 15), (901, 15), (1500, 80)]
)
def test_large_input_is_swap_optimal_for_any_thread_count(monkeypatch, row_count, column_count):
    space, results = build_space(generate_clusters(row_count, column_count, 6)[0]), []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(run_kmedoids(space, 12).medoid_indices)
    assert_array_equal(*results)
    source = build_distance_source(space, np.arange(row_count))
    assert (
        FasterPam(source, np.ones(row_count), results[0])
        .compute_swap_deltas(np.arange(row_count))
        .min()
        > -1e-8
    )


def test_weights_equal_repeated_rows_after_shuffle_and_shift():
    rng = np.random.default_rng(0)
    points = (np.round(generate_clusters(300, 2, 5)[0] * 64) / 64).astype(np.float32)
    repeats = rng.integers(3, size=300).astype(float)
    repeated_points = rng.permutation(points.repeat(repeats.astype(int), axis=0))
    weighted = run_kmedoids(build_space(points), 9, repeats)
    repeated = run_kmedoids(build_space(repeated_points + np.float32(4096)), 9)
    assert repeats[weighted.medoid_indices].all()
    assert sorted(points[weighted.medoid_indices].tolist()) == sorted(
        repeated_points[repeated.medoid_indices].tolist()
    )
    assert weighted.cost == pytest.approx(repeated.cost)


def test_large_input_samples_candidates_and_reports_diagnostic(monkeypatch):
    features = Features.from_numbers(generate_clusters(5000, 3, 5)[0])
    exact = fit(features, FitRequest(5))
    monkeypatch.setattr(module, "_MAX_EXHAUSTIVE_ROWS", 100)
    monkeypatch.setattr(module, "_MAX_EXHAUSTIVE_WORK", 0)
    sampled = fit(features, FitRequest(5))
    assert not exact.diagnostics and "sample" in str(sampled.diagnostics[0])
    assert sampled.details["cost"] <= exact.details["cost"] * 1.001
    assert_array_equal(sampled.labels[sampled.details["medoids"]], range(5))


def test_extreme_k_gives_valid_medoids_or_input_error():
    points = np.repeat(np.eye(3), 4, axis=0)
    assert run_kmedoids(build_space(points[:1]), 1).cost == 0
    assert len(set(run_kmedoids(build_space(np.eye(5) * 1e100), 5).labels)) == 5
    assert sorted(run_kmedoids(build_space(points), 3).medoid_indices) == [0, 4, 8]
    with pytest.raises(InputError, match="only 3 distinct values"):
        fit(Features.from_numbers(points), FitRequest(4))
