import numpy as np
import pytest

from benchmarks.data import generate_clusters
from covey import metrics
from covey.distances.metric import build_space
from covey.evaluation import distance_sums
from covey.evaluation.centroid_bounds import ClusterMoments
from covey.evaluation.internal_indices import compute_silhouettes

TRANSFORMS = {
    "clusters": lambda points, _: points,
    "offset": lambda points, _: points.round() + 2.0**40,
    "duplicates": lambda points, labels: points[labels // 2],
    "offset of most clusters": lambda points, labels: points + 1e20 * (labels[:, None] > 2),
}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_silhouettes_match_all_pairs(metric, transform, is_weighted, monkeypatch):
    points, labels = generate_clusters(1200, 3, 12)
    labels[:2] = 13, 0  # An empty cluster, a singleton, and a misplaced row.
    weights = (np.arange(1, 1201.0) % 3) * (labels != 4) if is_weighted else None
    shifted = TRANSFORMS[transform](points, labels)
    space = build_space(points if (metric, transform) == ("cosine", "offset") else shifted, metric)
    result = compute_silhouettes(space, labels, weights)
    monkeypatch.setattr(distance_sums, "_CENTROID_MIN_WORK", np.inf)
    np.testing.assert_allclose(result, compute_silhouettes(space, labels, weights), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_zero_weight_outlier_acts_as_removed_row(metric):
    points, labels = generate_clusters(1200, 3, 12)
    expected = compute_silhouettes(build_space(points[1:], metric), labels[1:])
    points[0], weights = 1e20, np.append(0, np.ones(1199))
    result = compute_silhouettes(build_space(points, metric), labels, weights)
    np.testing.assert_allclose(result[1:], expected, atol=1e-12)


def test_scatter_matches_distance_matrix():
    points, labels = generate_clusters(1200, 3, 5)
    distances = metrics.pairwise_distances(points, metric="cosine") / 2
    is_within = labels[:, None] == labels
    expected = distances[is_within].sum(), distances[~is_within].sum()
    assert metrics.within_between(points, labels, metric="cosine") == pytest.approx(expected)


def test_separated_clusters_have_few_candidates():
    points, labels = generate_clusters(1200, 8, 20)
    space, ends = build_space(points[labels.argsort()]), np.bincount(labels).cumsum()
    assert ClusterMoments(space, np.ones(1200), ends).estimate_candidate_fraction() < 0.25
