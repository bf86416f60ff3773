import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import covey
from benchmarks.data import generate_clusters
from covey.distances import symmetric_matrix
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.methods.hierarchical import (
    average_complete,
    generic_linkage,
    nn_chain,
    strategy,
    ward_nn_chain,
)
from covey.neighbors import boruvka_precomputed, kd_tree
from tests.naive import hierarchical as naive

LINEAR_MEMORY_LINKAGES = ["single", "complete", "average", "ward"]
SCIPY_LINKAGES = [*LINEAR_MEMORY_LINKAGES, "weighted", "centroid", "median"]


@pytest.fixture(params=["means", "all pairs", "rounds", "generic"])
def small_work_limits(request, monkeypatch):
    """Lower the size thresholds, so that small inputs take the code paths of large ones."""
    monkeypatch.setattr(generic_linkage, "_WORK_PER_CALL", 1000)
    if request.param == "generic":
        return
    monkeypatch.setattr(symmetric_matrix, "MATRIX_BYTES", 8 * 12**2)
    monkeypatch.setattr(symmetric_matrix, "_MATRIX_BYTES_PER_INPUT_BYTE", 0)
    monkeypatch.setattr(average_complete, "_MIN_LIST_ENTRIES", 0)
    monkeypatch.setattr(average_complete, "_ENTRIES_PER_ROW", 3)
    monkeypatch.setattr(
        average_complete, "_PAIRS_PER_ENTRY", 0 if request.param == "means" else 1e9
    )
    monkeypatch.setattr(nn_chain, "_WORK_PER_CALL", 1000)
    monkeypatch.setattr(ward_nn_chain, "_WORK_PER_CALL", 1000)
    monkeypatch.setattr(kd_tree, "_MIN_FILTER_ROWS", 0)
    monkeypatch.setattr(kd_tree, "_MIN_FILTER_ELEMENTS", 0)
    use_rounds = request.param == "rounds"
    monkeypatch.setattr(ward_nn_chain, "_MIN_ROUND_ELEMENTS", 0 if use_rounds else 10**9)
    monkeypatch.setattr(average_complete, "_MAX_ROUND_FEATURES", np.inf if use_rounds else 0)
    monkeypatch.setattr(average_complete, "_MIN_ROUND_CLUSTERS", 5)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("method", SCIPY_LINKAGES)
@pytest.mark.parametrize(
    "shape",
    [(2, 1), (3, 2), (33, 1), (65, 3), (1800, 2), (700, 8), (60, 130), (129, 10), (900, 11)],
)
def test_linkage_matches_scipy(method, shape):
    rows = generate_clusters(*shape, 4)[0]
    assert_close(covey.linkage(rows, method), hierarchy.linkage(rows, method))


@pytest.mark.parametrize("method", ["average", "complete"])
@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "correlation"]
)
@pytest.mark.parametrize("shape", [(1200, 3), (300, 40)])
def test_multipass_linkage_matches_scipy(small_work_limits, method, metric, shape):
    rows = generate_clusters(*shape, 3, seed=1)[0]
    assert_close(covey.linkage(rows, method, metric), hierarchy.linkage(rows, method, metric))


@pytest.mark.parametrize("method", ["ward", "average", "complete"])
def test_rounds_break_ties_independently_of_thread_count(method, monkeypatch):
    rows, matrices = np.random.default_rng(0).integers(0, 4, (3500, 7)), []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        matrices.append(covey.linkage(rows, method))
    np.testing.assert_array_equal(*matrices)


@pytest.mark.parametrize("shape", [(1200, 3), (300, 40)])
def test_ward_reciprocal_nn_and_nn_chain_match_scipy(small_work_limits, shape):
    rows = generate_clusters(*shape, 3, seed=1)[0]
    assert_close(covey.linkage(rows, "ward"), hierarchy.linkage(rows, "ward"))


@pytest.mark.parametrize("method", SCIPY_LINKAGES)
@pytest.mark.parametrize("row_count", [2, 90, 700])
def test_linkage_accepts_precomputed_distances(method, row_count):
    distances = pdist(generate_clusters(row_count, 3, 3)[0])
    expected = hierarchy.linkage(distances, method)
    assert_close(covey.linkage(distances, method), expected)
    assert_close(covey.linkage(squareform(distances), method, "precomputed"), expected)
    assert_close(covey.linkage(np.triu(squareform(distances)), method, "precomputed"), expected)


@pytest.mark.parametrize("method", SCIPY_LINKAGES)
@pytest.mark.parametrize("min_weight", [0, 1])
@pytest.mark.parametrize("feature_count", [3, 30])
def test_weighted_distances_match_weighted_rows(method, min_weight, feature_count):
    rows = generate_clusters(90, feature_count, 3)[0]
    weights = np.random.default_rng(0).integers(min_weight, 4, 90) / 3
    expected = covey.linkage(rows, method, sample_weight=weights)
    actual = covey.linkage(pdist(rows), method, sample_weight=weights)
    assert_close(hierarchy.cophenet(actual), hierarchy.cophenet(expected))


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_distances_over_memory_budget_are_read_in_place(monkeypatch, method):
    monkeypatch.setattr(strategy, "MATRIX_BYTES", 0)
    monkeypatch.setenv("COVEY_MEMORY_MB", "0")
    distances = pdist(generate_clusters(200, 3, 3)[0])
    actual = covey.linkage(np.triu(squareform(distances)), method, "precomputed")
    assert_close(actual, hierarchy.linkage(distances, method))


@pytest.mark.parametrize("metric", ["canberra", lambda a, b: abs(a - b).sum() ** 0.5])
def test_linkage_accepts_scipy_and_callable_metrics(metric):
    rows = abs(generate_clusters(40, 3, 3)[0])
    assert_close(covey.linkage(rows, "average", metric), hierarchy.linkage(rows, "average", metric))


def test_single_linkage_of_mostly_duplicate_rows_matches_scipy():
    rows = generate_clusters(100, 3, 3)[0][np.random.default_rng(0).integers(100, size=2000)]
    actual, expected = covey.linkage(rows), hierarchy.linkage(rows)
    assert_close(hierarchy.cophenet(actual), hierarchy.cophenet(expected))


def test_optimal_ordering_matches_scipy():
    rows = generate_clusters(50, 2, 3)[0]
    expected = hierarchy.linkage(rows, "ward", optimal_ordering=True)
    assert_close(covey.linkage(rows, "ward", optimal_ordering=True), expected)


def build_degenerate_inputs():
    rng = np.random.default_rng(0)
    return {
        "grid": np.indices((7, 7)).reshape(2, -1).T,
        "ratings": rng.integers(0, 3, (60, 3)),
        "equidistant": np.eye(40),
        "identical": np.ones((20, 2)),
        "increasing spacing": (np.arange(60.0) ** 2)[:, None],
        "deep": (2.0 ** np.arange(50))[:, None],
        "hub": np.vstack([np.zeros(40), np.diag(1 + rng.random(40))]),
    }


@pytest.mark.parametrize("method", LINEAR_MEMORY_LINKAGES)
@pytest.mark.parametrize("name", build_degenerate_inputs())
def test_each_merge_joins_closest_clusters(small_work_limits, method, name):
    rows = build_degenerate_inputs()[name]
    weights = np.random.default_rng(1).choice([0.5, 1, 3], len(rows))
    matrix = covey.linkage(rows, method, sample_weight=weights)
    steps = naive.replay_merges(
        matrix, squareform(pdist(rows)), weights, naive.LINKAGE_DISTANCES[method]
    )
    np.testing.assert_allclose(steps, [matrix[:, 2]] * 2, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", build_degenerate_inputs())
def test_single_linkage_with_ties_matches_scipy(name, monkeypatch):
    monkeypatch.setattr(boruvka_precomputed, "_PAIRS_PER_CALL", 500)
    distances = pdist(build_degenerate_inputs()[name])
    actual, expected = covey.linkage(distances), hierarchy.linkage(distances)
    assert_close(hierarchy.cophenet(actual), hierarchy.cophenet(expected))


@pytest.mark.parametrize("method", ["single", "complete", "average"])
@pytest.mark.parametrize("metric", ["gower", "hamming", "chebyshev", "haversine"])
def test_each_merge_joins_closest_clusters_under_other_metrics(small_work_limits, method, metric):
    rng = np.random.default_rng(2)
    rows = rng.integers(0, 4, (50, 2 if metric == "haversine" else 5)) / 3
    if metric in ("gower", "hamming"):
        rows[rng.random(50) < 0.3, 0] = np.nan
    space, matrix = build_space(rows, metric), covey.linkage(rows, method, metric)
    steps = naive.replay_merges(
        matrix, compute_distance_matrix(space, space), np.ones(50), naive.LINKAGE_DISTANCES[method]
    )
    np.testing.assert_allclose(steps, [matrix[:, 2]] * 2, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("method", LINEAR_MEMORY_LINKAGES)
@pytest.mark.parametrize(("scale", "weight"), [(1e130, 1e200), (1e-130, 1e-200)])
def test_extreme_magnitudes_only_scale_heights(method, scale, weight):
    rows = generate_clusters(100, 2, 3)[0]
    expected = covey.linkage(rows, method)
    expected[:, 2] *= scale * (weight**0.5 if method == "ward" else 1)
    actual = covey.linkage(rows * scale, method, sample_weight=weight)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.0], [np.nan]],), "NaN"),
        (([1.0, 2.0],), "condensed distances"),
        (([-1.0],), "Negative"),
        ((np.empty((0, 2)),), "shape"),
        ((np.eye(3), "nearest"), "Unknown linkage"),
        ((np.eye(3), "ward", "cosine"), "euclidean"),
        ((np.eye(3), "single", "bogus"), "bogus"),
        ((np.ones((3, 2)), "single", "precomputed"), "square"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(covey.InputError, match=message):
        covey.linkage(*arguments)


def test_matrix_over_memory_budget_raises(monkeypatch):
    monkeypatch.setenv("COVEY_MEMORY_MB", "100")
    with pytest.raises(covey.InputError, match=r"weighted.*GB.*Ward"):
        covey.linkage(np.arange(20_000.0)[:, None], "weighted")


@pytest.mark.parametrize("method", ["average", "complete", "ward", "centroid", "median"])
def test_extreme_outlier_preserves_precision(method, small_work_limits):
    X = np.random.default_rng(0).normal(size=(101, 3))
    X[np.argsort(X[:, 0])[50], 2] = 1e17
    assert_close(covey.linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2])
