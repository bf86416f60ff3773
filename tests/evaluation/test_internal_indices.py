import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

from benchmarks.data import generate_clusters
from covey import InputError, metrics
from covey.evaluation import distance_sums

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
def test_silhouettes_match_sklearn(metric):
    points, labels = generate_clusters(333, 5, 4)
    labels[0] = -1  # A singleton cluster.
    rows = sklearn.metrics.pairwise_distances(points) if metric == "precomputed" else points
    np.testing.assert_allclose(
        metrics.silhouette_samples(rows, labels, metric=metric),
        sklearn.metrics.silhouette_samples(rows, labels, metric=metric),
        atol=1e-12,
    )


def test_silhouettes_match_known_values():
    result = metrics.silhouette_samples([[0], [2], [10]], ["a", "a", "b"])
    np.testing.assert_allclose(result, [8 / 10, 6 / 8, 0])


@pytest.mark.parametrize("name", SCORES)
def test_weighted_scores_match_sklearn_on_repeated_rows(name):
    points, labels = generate_clusters(500, 3, 5)
    counts = np.arange(500) % 4
    expected = getattr(sklearn.metrics, name)(points.repeat(counts, 0), labels.repeat(counts))
    assert getattr(metrics, name)(points, labels, sample_weight=counts) == pytest.approx(expected)


@pytest.mark.parametrize("name", SCORES)
def test_single_cluster_is_rejected(name):
    with pytest.raises(InputError, match="Number of labels is 1"):
        getattr(metrics, name)(np.eye(4), [0] * 4)


def test_sweep_cost_decreases_and_elbow_is_marked():
    corners = np.eye(4).repeat(100, axis=0) * 10
    result = metrics.sweep(corners + np.random.default_rng(0).normal(size=corners.shape))
    assert result.elbow == result.ks[np.nanargmax(result.silhouettes)] == 4
    assert (np.diff(result.costs) < 0).all()
    assert str(result).splitlines()[4].endswith("elbow")


def test_gower_distances_accept_data_frames():
    left = pd.DataFrame({"age": [20, 60], "plan": ["a", "b"]})
    right = pd.DataFrame({"age": [30, None], "plan": ["c", "b"]})
    result = metrics.pairwise_distances(left, right, "gower")
    np.testing.assert_allclose(result, [[(0.25 + 1) / 2, 1], [(0.75 + 1) / 2, 0]])


@pytest.mark.parametrize("name", SCORES[1:])
@pytest.mark.parametrize("label_values", [[0, 1, 2], [-100, 5, 100], [-1, 10**12, 3], [0.5, 1, 2]])
def test_scores_are_invariant_to_label_values_and_shift(name, label_values):
    points, labels = generate_clusters(3000, 400, 3)
    points = np.round(points * 16)
    expected = getattr(sklearn.metrics, name)(points, labels)
    labels = np.array(label_values, np.int8 if label_values[0] == -100 else None)[labels]
    for rows in (points + 2.0**40, (points + 2**20).astype(np.float32)):
        assert getattr(metrics, name)(rows, labels) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_non_finite_and_overflowing_values_are_rejected(name, value):
    points, labels = generate_clusters(50, 3, 2)
    points[7, 1] = value
    with pytest.raises(InputError):
        getattr(metrics, name)(points, labels)


@pytest.mark.parametrize(("feature_count", "k"), [(63, 3), (64, 3), (64, 10), (64, 11), (600, 2)])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_symmetric_kernel_matches_sklearn_for_many_features(feature_count, k, metric, monkeypatch):
    monkeypatch.setattr(distance_sums, "_SPANS_PER_BATCH", 3)
    points, labels = generate_clusters(650, feature_count, k)
    counts = np.arange(650) % 3
    result = metrics.silhouette_samples(points, labels, metric=metric, sample_weight=counts)
    repeated = points.repeat(counts, 0), labels.repeat(counts)
    expected = sklearn.metrics.silhouette_samples(*repeated, metric=metric)
    np.testing.assert_allclose(result.repeat(counts), expected, atol=1e-7)


def test_symmetric_kernel_matches_sklearn_for_many_rows(monkeypatch):
    monkeypatch.setattr("covey.evaluation.distance_sums._SYMMETRIC_MIN_ROWS", 500)
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(700, 3)), rng.integers(0, 6, 700)
    expected = sklearn.metrics.silhouette_samples(points, labels)
    np.testing.assert_allclose(metrics.silhouette_samples(points, labels), expected, atol=1e-12)


def test_sampled_silhouette_ignores_case_of_precomputed():
    points = np.random.default_rng(0).normal(size=(60, 2))
    labels, sampling = points[:, 0] > 0, {"sample_size": 30, "random_state": 0}
    matrix = metrics.pairwise_distances(points)
    score = metrics.silhouette_score(matrix, labels, metric="Precomputed", **sampling)
    assert score == pytest.approx(metrics.silhouette_score(points, labels, **sampling))


@pytest.mark.parametrize("categorical", [[1], 0, "all"])
def test_categorical_is_rejected_under_numeric_metric(categorical):
    with pytest.raises(ValueError, match="requires metric='gower' or 'hamming'"):
        metrics.pairwise_distances([[0, 1], [2, 3]], categorical=categorical)
