"""Sparse input is not densified, and gives the same results as dense input."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import covey
from benchmarks.sweep.tables import generate_word_counts
from covey.distances.sparse import build_sparse_space, make_distance_function, should_stay_sparse
from tests.naive.density import is_same_partition

METRICS = ["euclidean", "sqeuclidean", "cosine", "manhattan"]


def generate_documents(row_count=260):
    """Return sparse word counts with duplicate and empty rows, and no other ties."""
    rng = np.random.default_rng(0)
    X = generate_word_counts(row_count, vocabulary_size=400, topic_count=3)
    X.data *= rng.uniform(0.8, 1.2, X.nnz)
    return sparse.vstack([X, X[:9], sparse.csr_array((1, 400))], "csr")


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparse_distances_preserve_precision(metric, offset):
    dense = generate_documents().toarray() * np.where(np.arange(400) % 2, 1, -1)
    dense[:, 7] += offset
    space = build_sparse_space(sparse.csr_array(dense), metric)
    actual = make_distance_function(space)(space)
    expected = cdist(dense, dense, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(actual, expected, rtol=1e-11)
    np.testing.assert_array_equal(actual, actual.T)


def test_sparse_path_requires_low_density_and_supported_metric():
    assert should_stay_sparse(generate_documents(), "cosine")
    assert not should_stay_sparse(generate_documents(), "chebyshev")
    assert not should_stay_sparse(generate_documents().toarray(), "cosine")
    assert not should_stay_sparse(sparse.csr_array(np.ones((5, 400))), "cosine")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_dbscan_and_hdbscan_match_dense(metric, weighted):
    X, new_rows = generate_documents(), generate_word_counts(70, vocabulary_size=400, topic_count=3)
    weights = np.arange(X.shape[0]) % 3 if weighted else None
    eps = covey.DBSCAN("auto", metric=metric).fit(X).neighbor_distances_[100] * 1.0001
    for model in (covey.DBSCAN(eps, metric=metric), covey.HDBSCAN(4, metric=metric)):
        expected = np.append(model.fit(X.toarray(), None, weights).labels_, model.predict(new_rows))
        model = pickle.loads(pickle.dumps(model.fit(X, None, weights)))
        assert is_same_partition(np.append(model.labels_, model.predict(new_rows)), expected)
        np.testing.assert_array_equal(model.predict(X), model.labels_)
        np.testing.assert_array_equal(model.predict(new_rows.toarray()), model.predict(new_rows))


def test_large_min_samples_with_non_finite_rows_matches_dense():
    X = generate_documents()
    X.data[[0, 100]] = np.nan, -np.inf
    actual, expected = (covey.HDBSCAN(5, 200).fit(rows) for rows in (X, X.toarray()))
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    np.testing.assert_allclose(actual.outlier_scores_, expected.outlier_scores_, atol=1e-12)
    np.testing.assert_array_equal(actual.predict(X), actual.labels_)
    with pytest.raises(covey.InputError, match="NaN"):
        covey.DBSCAN().fit(X)


@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_sparse_spectral_matches_dense(affinity):
    X, model = generate_documents(), covey.SpectralClustering(3, affinity=affinity, random_state=0)
    graph, values = model.fit(X.toarray()).affinity_matrix_, model.eigenvalues_
    assert abs(model.fit(X).affinity_matrix_ - graph).max() < 1e-12
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-5)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_silhouettes_match_dense(metric):
    X = generate_documents()
    labels, weights = np.arange(X.shape[0]) % 4, np.arange(X.shape[0]) % 3
    actual, expected = (
        covey.metrics.silhouette_samples(rows, labels, metric=metric, sample_weight=weights)
        for rows in (X.tocoo(), X.toarray())
    )
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_wide_sparse_input_is_not_densified(monkeypatch):
    X = generate_documents()
    labels = covey.HDBSCAN(metric="cosine").fit_predict(X)
    monkeypatch.setenv("COVEY_MEMORY_MB", "50")
    X.resize(X.shape[0], 1 << 20)
    assert is_same_partition(covey.HDBSCAN(metric="cosine").fit_predict(X), labels)
    assert not covey.DBSCAN().fit_predict(sparse.csr_array((9, 1 << 20))).any()
