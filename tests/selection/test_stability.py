import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.methods.base import FitRequest
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.selection.bootstrap_refit import RefitTarget, build_refit, refit_kmeans
from covey.selection.label_voting import Voter, compute_vote_fractions
from covey.selection.select import select_clustering
from covey.selection.stability import compute_stability
from tests.datasets import generate_blobs


def fit_with_stability(points, method, **request_options):
    features, request = Features.from_numbers(points), FitRequest(**request_options)
    selection = select_clustering(features, request, method)
    return selection.fit.labels, compute_stability(features, request, selection)


def compute_reference_retention(estimator, points, labels, sample_size, bootstrap_count=25):
    rng, retention = np.random.default_rng(7), []
    for _ in range(bootstrap_count):
        refit_labels = estimator.fit(points[rng.integers(len(points), size=sample_size)]).predict(
            points
        )
        refit_clusters, original_clusters = linear_sum_assignment(
            contingency_matrix(refit_labels, labels), maximize=True
        )
        retention.append(original_clusters[np.searchsorted(refit_clusters, refit_labels)] == labels)
    return np.mean(retention, axis=0)


@pytest.mark.parametrize(
    ("method", "estimator", "cluster_size"),
    [
        ("kmeans", KMeans(3, n_init=3, random_state=0), 150),
        ("kmeans", KMeans(3, n_init=3, random_state=0), 3000),
        ("gmm", GaussianMixture(3, random_state=0), 300),
    ],
)
def test_confidence_correlates_with_reference_bootstrap(method, estimator, cluster_size):
    points = generate_blobs([cluster_size] * 3, separation=2.8)[0]
    labels, stability = fit_with_stability(points, method, k=3)
    retention = compute_reference_retention(estimator, points, labels, stability.sample_size)
    assert np.corrcoef(stability.confidence, retention)[0, 1] > 0.75
    assert abs(stability.confidence.mean() - retention.mean()) < 0.04


def test_true_cluster_is_more_stable_than_arbitrary_split():
    points, truth = generate_blobs((500, 60), separation=15)
    labels, stability = fit_with_stability(points, "kmeans", k=3)
    true_cluster = labels[truth == 1][0]
    assert (
        stability.cluster_jaccard[true_cluster] == 1
        and np.delete(stability.cluster_jaccard, true_cluster).max() < 0.92
    )
    assert stability.confidence[truth == 1].min() == 1


def test_unsampled_boundary_rows_have_low_confidence():
    points = generate_blobs((6000, 6000), separation=5)[0]
    _, stability = fit_with_stability(points, "lumbermark", k=2)
    is_boundary = np.abs(points[:, 0] - 2.5) < 0.2
    assert stability.sample_size < len(points)
    assert (
        stability.confidence[is_boundary].mean()
        < 0.9
        < 0.98
        < stability.confidence[~is_boundary].mean()
    )


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "meanshift", "spectral", "latentclass"])
def test_stability_supports_methods_that_infer_k(method):
    points = np.vstack([generate_blobs()[0], [[60, 60]]])
    labels, stability = fit_with_stability(points, method)
    largest = np.argsort(np.bincount(labels + 1)[1:])[-3:]
    assert stability.cluster_jaccard[largest].min() > 0.8 and stability.confidence.mean() > 0.9


@pytest.mark.parametrize("metric_name", ["euclidean", "cosine"])
@pytest.mark.parametrize("displacement", [0, 0.05, 2])
def test_votes_equal_those_of_assigning_every_row(metric_name, displacement):
    rng, metric = np.random.default_rng(0), Metric(metric_name)
    features = Features.from_numbers(rng.normal(size=(3000, 3)))
    centers = metric.transform(features).points[:4]
    labels = NearestCenterPredictor(metric, FeatureLayout(0 * centers[0]), centers).assign(features)
    labels[:50] = rng.integers(-1, 4, 50)
    voters = []
    for _ in range(6):
        order, origin = rng.permutation(4), rng.normal(size=centers.shape[1])
        offsets = centers[order] + displacement * rng.normal(size=centers.shape) - origin
        model = NearestCenterPredictor(metric, FeatureLayout(origin), offsets)
        voters.append(Voter(model, np.array([-1, *order, -2])))
    voters[-1].label_map[2] = -2  # An unmatched cluster.
    for subset in (voters, voters[-1:]):
        votes = [voter.label_map[voter.model.assign(features) + 1] == labels for voter in subset]
        fractions = compute_vote_fractions(features, labels, subset)
        np.testing.assert_array_equal(fractions, np.mean(votes, axis=0))


def test_wide_refit_equals_refit_on_all_columns():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    points = 100 + rng.normal(size=(60, 400)) + 0.2 * rng.normal(size=(3, 400))[labels]
    features, weights = Features.from_numbers(points), rng.poisson(1, 60).astype(float)
    target = RefitTarget("kmeans", 3, labels, None, {}, None)
    fit = build_refit(features, FitRequest(3), target)(weights, 1)
    expected = refit_kmeans(points, labels, weights, 1, spherical=False)
    np.testing.assert_array_equal(fit.labels, expected.labels)
    np.testing.assert_allclose(fit.model.offsets + fit.model.layout.origin, expected.centers)
