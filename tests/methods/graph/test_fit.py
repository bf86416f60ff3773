import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters, generate_embeddings
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.graph import point_graph, resolution_sweep
from covey.methods.graph.neighbor_embedding import embed_graph
from covey.methods.registry import METHODS
from covey.utils.diagnostics import DiagnosticCode
from tests.method_cases import fit_by_name, is_same_partition

parametrize_methods = pytest.mark.parametrize("name", ["leiden", "embedding"])


def generate_blobs(k, size, separation=8):
    rng, labels = np.random.default_rng(0), np.arange(k).repeat(size)
    return rng.normal(size=(k * size, 20)) + rng.normal(0, separation / 4, (k, 20))[labels], labels


@parametrize_methods
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_method_recovers_clusters_in_many_columns(name, metric):
    points, labels = generate_embeddings(1200, 200, 6)
    result = METHODS[name].fit(Features.from_numbers(points), FitRequest(6, metric))
    assert adjusted_rand_score(labels, result.labels) > 0.9
    assert [item.code for item in result.diagnostics] == [DiagnosticCode.REDUCED_DIMENSIONS]


@parametrize_methods
@pytest.mark.parametrize("k", [1, 2, 7, 59, 60])
def test_method_returns_exactly_k_clusters(name, k):
    assert set(fit_by_name(name, generate_blobs(3, 20)[0], k=k).labels) == set(range(k))


@pytest.mark.parametrize("k", [3, 8, 20])
def test_leiden_returns_k_clusters_above_merge_limit(k, monkeypatch):
    monkeypatch.setattr(resolution_sweep, "_MAX_MERGED_COMMUNITIES", 8)
    points, labels = generate_blobs(12, 30)
    actual = fit_by_name("leiden", points, k=k).labels
    assert set(actual) == set(range(k))
    assert len(set(zip(labels, actual, strict=True))) == max(k, 12)  # The partitions are nested.


@pytest.mark.parametrize(("k", "size", "separation"), [(2, 400, 8), (5, 200, 5), (150, 25, 8)])
def test_leiden_finds_cluster_count(k, size, separation):
    points, labels = generate_blobs(k, size, separation)
    result = fit_by_name("leiden", points, k=None)
    assert result.fitted.k == k and adjusted_rand_score(labels, result.labels) > 0.97


def test_higher_resolution_gives_more_clusters():
    points = np.random.default_rng(0).random((600, 2))
    fits = [fit_by_name("leiden", points, k=None, resolution=value).fitted for value in (0.2, 1, 5)]
    assert fits[0].k < fits[1].k < fits[2].k
    assert fits[2].settings == {"neighbors": 15, "resolution": 5}


@parametrize_methods
def test_weight_equals_repeated_rows_in_any_order(name):
    points, rng = generate_clusters(300, 3, 3, separation=1)[0], np.random.default_rng(0)
    weights = rng.integers(1, 30, 300)
    rows = rng.permutation(np.arange(300).repeat(weights))
    weighted = fit_by_name(name, points, weights * 1.0, k=5).labels
    np.testing.assert_array_equal(weighted[rows], fit_by_name(name, points[rows], k=5).labels)
    assert not is_same_partition(weighted, fit_by_name(name, points, k=5).labels)


@parametrize_methods
def test_large_fit_reports_recall_and_ignores_thread_count(name, monkeypatch):
    monkeypatch.setattr(point_graph, "MAX_EXACT_ROWS", 1000)
    points, labels = generate_embeddings(5000, 80, 5)
    results = []
    for thread_count in ("1", "5"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(fit_by_name(name, points, k=5))
    np.testing.assert_array_equal(results[0].labels, results[1].labels)
    assert adjusted_rand_score(labels, results[0].labels) > 0.9
    assert results[0].fitted.diagnostics[-1].code is DiagnosticCode.APPROXIMATE_NEIGHBORS


@pytest.mark.parametrize("option", ["resolution", "neighbors"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), "high"])
def test_invalid_option_is_rejected(option, value):
    with pytest.raises(covey.InputError, match=option):
        fit_by_name("leiden", generate_blobs(2, 20)[0], **{option: value})


def test_embedding_keeps_more_neighbors_than_principal_components():
    points = generate_blobs(20, 30)[0]
    scores = point_graph.reduce_dimensions(points, 2)
    embedding = embed_graph(point_graph.build_point_graph(points), scores, np.random.default_rng(0))
    assert trustworthiness(points, embedding) > 0.98 > trustworthiness(points, scores)
