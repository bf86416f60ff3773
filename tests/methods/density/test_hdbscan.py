import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import generate_clusters
from covey import HDBSCAN
from tests.naive import density as naive


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("min_size", "min_samples"), [(4, 4), (8, 3), (3, 6)])
def test_hdbscan_matches_naive(seed, min_size, min_samples):
    points, _ = generate_clusters(45, 2, 4, seed, separation=3)
    if seed % 2:
        points = np.unique(np.round(points * 2), axis=0)  # Many equal distances.
    labels = naive.run_hdbscan(cdist(points, points), min_size, min_samples)
    assert naive.is_same_partition(HDBSCAN(min_size, min_samples).fit_predict(points), labels)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"metric": "manhattan"},
        {"alpha": 1.5},
    ],
)
def test_hdbscan_matches_scikit_learn_without_ties(options):
    points, _ = generate_clusters(700, 2, 6, separation=5)
    options = {"min_cluster_size": 12, "min_samples": 1, "store_centers": "both"} | options
    model, reference = (
        HDBSCAN(**options).fit(points),
        cluster.HDBSCAN(copy=True, **options).fit(points),
    )
    assert naive.is_same_partition(model.labels_, reference.labels_)
    np.testing.assert_allclose(model.probabilities_, reference.probabilities_)
    np.testing.assert_allclose(np.sort(model.centroids_, 0), np.sort(reference.centroids_, 0))
    np.testing.assert_allclose(np.sort(model.medoids_, 0), np.sort(reference.medoids_, 0))


def test_hdbscan_approximates_scikit_learn_with_ties():
    points, _ = generate_clusters(1500, 3, 6)
    model, reference = HDBSCAN(15).fit(points), cluster.HDBSCAN(15, copy=True).fit(points)
    assert adjusted_rand_score(model.labels_, reference.labels_) > 0.99
    assert naive.is_same_partition(model.dbscan_clustering(0.9), reference.dbscan_clustering(0.9))


@pytest.mark.parametrize("epsilon", [0.0, 0.8])
def test_allow_single_cluster_matches_scikit_learn(epsilon):
    points = np.random.default_rng(0).normal(size=(200, 2))
    options = {"allow_single_cluster": True, "cluster_selection_epsilon": epsilon}
    reference = cluster.HDBSCAN(30, 1, copy=True, **options).fit_predict(points)
    assert reference.max() == 0
    np.testing.assert_array_equal(HDBSCAN(30, 1, **options).fit_predict(points), reference)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("epsilon", "expected"), [(2, [0, 1, 2, 3]), (5, [0, 0, 1, 2]), (20, [0, 0, 0, 1])]
)
def test_epsilon_merges_splits_below_threshold(method, epsilon, expected):
    points = np.add.outer([0, 3, 13, 100], [0, 0.01, 0.03]).reshape(-1, 1)
    model = HDBSCAN(3, 1, epsilon, cluster_selection_method=method).fit(points)
    np.testing.assert_array_equal(model.labels_, np.repeat(expected, 3))


def test_outlier_scores_are_relative_to_local_mode():
    points = np.array([0.0, 1, 2, 3, 7, 100, 102, 104, 106, 114])[:, None]
    model = HDBSCAN(3, 1).fit(points)
    assert model.labels_.tolist() == [0] * 5 + [1] * 5
    np.testing.assert_allclose(model.outlier_scores_, [0, 0, 0, 0, 0.75] * 2)
    np.testing.assert_allclose(model.probabilities_, [1, 1, 1, 1, 0.25] * 2)
    assert model.predict([[5], [110], [1000]]).tolist() == [0, 1, -1]


def test_duplicate_rows_keep_probabilities_positive():
    points, _ = generate_clusters(200, 2, 2)
    model = HDBSCAN(20, 5).fit(np.vstack([points, points[[0] * 8]]))
    assert (model.probabilities_[model.labels_ >= 0] > 0).all()
    assert ((model.outlier_scores_ >= 0) & (model.outlier_scores_ < 1)).all()


def test_non_finite_rows_get_special_labels():
    points, _ = generate_clusters(100, 2, 2)
    points[0, 0], points[1, 1] = np.nan, np.inf
    model = HDBSCAN().fit(points)
    assert model.labels_[:2].tolist() == [-3, -2]
    np.testing.assert_array_equal(model.labels_[2:], HDBSCAN().fit_predict(points[2:]))
    np.testing.assert_array_equal(model.predict(points), model.labels_)
