import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import radius_neighbors_graph

from benchmarks.data import generate_clusters
from covey import DBSCAN, HDBSCAN, InputError
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.methods.density import dbscan
from covey.neighbors import connected_components, kd_tree, radius_sums
from tests.naive import density as naive


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "cosine", "haversine", "gower"]
)
@pytest.mark.parametrize(("quantile", "min_samples"), [(0.004, 1), (0.01, 6), (0.2, 90), (1e-4, 9)])
def test_dbscan_matches_naive(metric, quantile, min_samples):
    points, _ = generate_clusters(500, 2 if metric == "haversine" else 3, 5)
    points = np.radians(points) if metric == "haversine" else points
    space = build_space(points, metric)
    matrix = compute_distance_matrix(space, space)
    eps = np.quantile(matrix[matrix > 0], quantile) * 1.0001
    labels, core_rows = naive.run_dbscan(matrix, eps, min_samples)
    for fitted, X in [
        (DBSCAN(eps, min_samples=min_samples, metric=metric), points),
        (DBSCAN(eps, min_samples=min_samples, metric="precomputed"), matrix),
    ]:
        np.testing.assert_array_equal(fitted.fit_predict(X), labels)
        np.testing.assert_array_equal(fitted.core_sample_indices_, np.flatnonzero(core_rows))
        np.testing.assert_array_equal(fitted.predict(X), labels)


@pytest.mark.parametrize(
    ("row_count", "feature_count", "eps", "dtype"),
    [(20_000, 2, 0.06, "f8"), (4000, 5, 0.9, "f4"), (1500, 30, 5.0, "f4"), (3000, 1, 0.01, "f8")],
)
def test_core_and_noise_rows_match_scikit_learn(row_count, feature_count, eps, dtype):
    points, _ = generate_clusters(row_count, feature_count, 6, dtype=dtype)
    model, reference = DBSCAN(eps).fit(points), cluster.DBSCAN(eps).fit(points)
    core_rows = reference.core_sample_indices_
    assert 0 < len(core_rows) < row_count
    np.testing.assert_array_equal(model.core_sample_indices_, core_rows)
    np.testing.assert_array_equal(model.labels_[core_rows], reference.labels_[core_rows])
    np.testing.assert_array_equal(model.labels_ < 0, reference.labels_ < 0)
    np.testing.assert_array_equal(model.components_, reference.components_)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
@pytest.mark.parametrize("seed", range(6))
def test_dense_clumps_near_eps_apart_match_naive(metric, seed, monkeypatch):
    """Whole subtrees are cliques, and only some of the clumps reach each other."""
    monkeypatch.setenv("COVEY_THREADS", "3")
    monkeypatch.setattr(connected_components, "choose_query_span_size", lambda tree: 64)
    monkeypatch.setattr(dbscan, "ROWS_PER_SPAN", 100)
    rng = np.random.default_rng(seed)
    centers, row_count = rng.uniform(0, 4.5, (6, 2)), rng.integers(1500, 1700)
    clumps = centers[rng.integers(6, size=row_count)] + rng.normal(0, seed / 40, (row_count, 2))
    points, min_samples = np.vstack([clumps, rng.uniform(0, 9, (40, 2))]), [5, 280][seed % 2]
    labels, is_core = naive.run_dbscan(cdist(points, points, metric), 1, min_samples)
    fitted = DBSCAN(1, min_samples=min_samples, metric=metric).fit(points)
    np.testing.assert_array_equal(fitted.labels_, labels)
    np.testing.assert_array_equal(fitted.core_sample_indices_, np.flatnonzero(is_core))
    np.testing.assert_array_equal(fitted.predict(points), labels)


def test_interrupted_neighborhood_sums_are_completed(monkeypatch):
    monkeypatch.setattr(kd_tree, "_MIN_FILTER_ELEMENTS", 0)
    monkeypatch.setattr(radius_sums, "_LEAF_LIMITS", (1, 3, 1 << 62))
    points, _ = generate_clusters(900, 8, 3)
    labels, is_core = naive.run_dbscan(cdist(points, points), 2.5, 30)
    assert 0 < is_core.sum() < len(points)
    np.testing.assert_array_equal(DBSCAN(2.5, min_samples=30).fit_predict(points), labels)


def test_tied_border_row_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    points = rng.integers(0, 40, (1100, 2)).astype(float)
    labels = DBSCAN(1, min_samples=5).fit_predict(points)
    for order in (rng.permutation(len(points)) for _ in range(4)):
        fitted = DBSCAN(1, min_samples=5).fit(points[order])
        assert naive.is_same_partition(fitted.labels_, labels[order])
        np.testing.assert_array_equal(fitted.predict(points[order]), fitted.labels_)


def test_radius_graph_matches_raw_points():
    points, _ = generate_clusters(300, 2, 3)
    graph = radius_neighbors_graph(points, 0.5, mode="distance")
    labels = DBSCAN(0.5, metric="precomputed").fit_predict(graph)
    np.testing.assert_array_equal(labels, DBSCAN(0.5).fit_predict(points))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("min_samples", [1, 6, 1000])
def test_sparse_distances_match_dense_matrix(weighted, min_samples):
    rng = np.random.default_rng(0)
    points = rng.integers(0, 25, (400, 2))  # With ties, and distances of 0.
    matrix, weights = cdist(points, points), rng.integers(0, 3, 400) if weighted else None
    expected = DBSCAN(1.5, min_samples=min_samples, metric="precomputed").fit(matrix, None, weights)
    for is_stored in (np.triu(matrix < 2.1, 1), matrix < 2.1):
        graph = sparse.coo_array((matrix[is_stored], is_stored.nonzero()), matrix.shape)
        fitted = clone(expected).fit(graph, None, weights)
        np.testing.assert_array_equal(fitted.labels_, expected.labels_)
        np.testing.assert_array_equal(fitted.core_sample_indices_, expected.core_sample_indices_)
    for new_rows in (graph.tocsr()[:90], matrix[:90]):
        np.testing.assert_array_equal(fitted.predict(new_rows), expected.labels_[:90])


def test_sparse_distances_use_linear_memory_and_are_validated():
    chain = sparse.diags_array(np.arange(199_999) % 1000 / 998.5, offsets=1, format="coo").tocsr()
    model = DBSCAN(1, min_samples=2, metric="precomputed")
    assert model.fit_predict(chain + sparse.eye_array(200_000, k=1) / 1e9).max() == 199
    for invalid, message in [(-chain, "Negative"), (chain * np.nan, "NaN"), (chain[:9], "square")]:
        with pytest.raises(InputError, match=message):
            model.fit(invalid)


def test_weights_summing_to_min_samples_are_core_in_float32():
    points = np.ones((10, 20), np.float32) * np.arange(10, dtype=np.float32)[:, None]
    points = np.vstack([points / 1000, np.full((1, 20), 9, np.float32)])
    labels = DBSCAN(min_samples=7).fit_predict(points, sample_weight=np.full(11, 0.7))
    assert labels.tolist() == [0] * 10 + [-1]


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("seuclidean", {"V": [1, 4, 0.3]}),
        ("mahalanobis", {"VI": np.eye(3) + 0.6}),
        ("mahalanobis", {"V": np.eye(3) + 0.6}),
        ("minkowski", {"p": 1, "w": [2, 0, 0.5]}),
        ("minkowski", {"p": 2, "w": [2, 0, 0.5]}),
        ("minkowski", {"p": np.inf, "w": [2, 0, 0.5]}),
    ],
)
@pytest.mark.parametrize("estimator_class", [DBSCAN, HDBSCAN])
def test_parameterized_metrics_match_precomputed(metric, parameters, estimator_class):
    points, _ = generate_clusters(300, 3, 3)
    needs_inverse = metric == "mahalanobis" and "V" in parameters
    scipy_parameters = {"VI": np.linalg.inv(parameters["V"])} if needs_inverse else parameters
    expected = estimator_class(metric="precomputed").fit_predict(
        cdist(points, points, metric, **scipy_parameters)
    )
    for rows in (points, sparse.csr_array(points)):
        fitted = estimator_class(metric=metric, metric_params=parameters).fit(rows)
        assert naive.is_same_partition(fitted.labels_, expected)
        np.testing.assert_array_equal(fitted.predict(rows), fitted.labels_)


def test_auto_eps_recovers_moons():
    points, truth = make_moons(1000, noise=0.05, random_state=0)
    fitted = DBSCAN("auto", min_samples=10).fit(points)
    assert adjusted_rand_score(truth, fitted.labels_) > 0.95
    curve = np.sort(np.sort(cdist(points, points), axis=1)[:, 9])
    np.testing.assert_allclose(fitted.neighbor_distances_, curve)
    np.testing.assert_array_equal(
        fitted.labels_, DBSCAN(fitted.eps_, min_samples=10).fit_predict(points)
    )


def test_metric_parameters_are_applied_or_rejected():
    points, _ = generate_clusters(200, 2, 3)
    np.testing.assert_array_equal(
        DBSCAN(metric="minkowski", p=1).fit_predict(points),
        DBSCAN(metric="manhattan").fit_predict(points),
    )
    for message, invalid in [
        ("p=3", {"metric": "minkowski", "p": 3}),
        ("metric_params", {"metric_params": {"w": [1, 2]}}),
        ("'V'", {"metric": "seuclidean"}),
        ("must be positive", {"metric": "seuclidean", "metric_params": {"V": [1, 0]}}),
        ("definite", {"metric": "mahalanobis", "metric_params": {"VI": np.ones((2, 2))}}),
        ("canberra", {"metric": "canberra"}),
    ]:
        with pytest.raises(InputError, match=message):
            DBSCAN(**invalid).fit(points)
    with pytest.raises(InputError, match="symmetric"):
        DBSCAN(metric="precomputed").fit(np.triu(cdist(points, points)))


@pytest.mark.parametrize("element", [(0, 1), (599, 3), (300, 598)])
def test_matrix_asymmetry_is_tolerated_only_within_rounding(element):
    points, _ = generate_clusters(600, 2, 3)
    matrix, model = cdist(points, points), DBSCAN(metric="precomputed")
    matrix[element] *= 1 + 1e-7
    np.testing.assert_array_equal(model.fit_predict(matrix), DBSCAN().fit_predict(points))
    for factor, message in [(1.01, "symmetric"), (np.nan, "NaN")]:
        matrix[element] *= factor
        with pytest.raises(InputError, match=message):
            model.fit(matrix)
