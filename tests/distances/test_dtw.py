import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, silhouette_score

import covey
from covey import InputError, metrics
from covey.distances.dtw import resolve_window
from covey.distances.dtw_averaging import align_with_barycenter
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest
from covey.methods.kmedoids import fit as kmedoids
from covey.neighbors.knn import find_nearest_neighbors
from tests.naive.distances import compute_dtw_matrix

WINDOWS = [None, 0, 1, 4]


def format_metric(window):
    return "dtw" if window is None else f"dtw:{window}"


def generate_walks(row_count, length, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, length)).cumsum(axis=1)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("length", [1, 2, 3, 12, 19])
def test_distances_match_naive(length, window):
    rows, others = generate_walks(70, length), generate_walks(9, length, seed=1)
    matrix = metrics.pairwise_distances(rows, metric=format_metric(window))
    np.testing.assert_allclose(matrix, compute_dtw_matrix(rows, rows, window), atol=1e-12)
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_allclose(
        metrics.pairwise_distances(rows, others, format_metric(window)),
        compute_dtw_matrix(rows, others, window),
    )


def test_distances_match_dtaidistance():
    dtw = pytest.importorskip("dtaidistance.dtw")
    rows = generate_walks(20, 31)
    # Its window counts the diagonal too.
    expected = dtw.distance_matrix_fast(rows, window=5, parallel=False)
    np.testing.assert_allclose(metrics.pairwise_distances(rows, metric="dtw:4"), expected)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("length", [2, 20, 21])
def test_pruned_searches_are_exact(length, window):
    rows = generate_walks(250, length)
    rows[100:120] = rows[:20]
    space, expected = (
        build_space(rows, format_metric(window)),
        compute_dtw_matrix(rows, rows, window),
    )
    np.testing.assert_allclose(find_nearest_neighbors(space, 5)[1], np.sort(expected)[:, :5])
    nearest, distances = find_nearest(space, space.take_rows(slice(130)))
    np.testing.assert_array_equal(nearest, expected[:, :130].argmin(axis=1))
    np.testing.assert_allclose(distances, expected[:, :130].min(axis=1))


def test_estimators_and_scores_match_precomputed_distances():
    rows = generate_walks(800, 18)
    matrix = np.array(metrics.pairwise_distances(rows, metric="dtw:3"))
    eps = float(np.quantile(matrix, 0.01))
    fitted = covey.DBSCAN(eps=eps, metric="dtw:3").fit(rows)
    expected = DBSCAN(eps=eps, metric="precomputed").fit(matrix)
    np.testing.assert_array_equal(fitted.core_sample_indices_, expected.core_sample_indices_)
    core = expected.core_sample_indices_
    assert adjusted_rand_score(fitted.labels_[core], expected.labels_[core]) == 1
    for method in ("single", "average"):  # Single linkage searches a tree at this size.
        heights = linkage(squareform(matrix), method)[:, 2]
        np.testing.assert_allclose(covey.linkage(rows, method, "dtw:3")[:, 2], heights)
    medoids = covey.KMedoids(3, metric="dtw:3", random_state=0).fit(rows)
    np.testing.assert_array_equal(medoids.predict(rows), medoids.labels_)
    assert medoids.inertia_ == pytest.approx(matrix[:, medoids.medoid_indices_].min(axis=1).sum())
    assert metrics.silhouette_score(rows, medoids.labels_, metric="dtw:3") == pytest.approx(
        silhouette_score(matrix, medoids.labels_, metric="precomputed")
    )


def test_kmedoids_samples_rows_whose_matrix_is_too_costly(monkeypatch):
    monkeypatch.setattr(kmedoids, "_MAX_DTW_STEPS", 1)
    labels = np.arange(500) % 2
    result = kmedoids.run_kmedoids(
        build_space(generate_walks(500, 8) + 50 * labels[:, None], "dtw"), 2
    )
    assert (result.sample_size, result.is_exhaustive) == (200, False)
    assert adjusted_rand_score(labels, result.labels) == 1


@pytest.mark.parametrize(
    ("window", "expected"), [("", 49), ("7", 7), ("500", 49), ("14%", 7), ("2.5%", 2), ("0%", 0)]
)
def test_window_is_resolved_to_columns(window, expected):
    assert resolve_window(window, 50) == expected


@pytest.mark.parametrize("window", ["-1", "0.1", "101%", "wide"])
def test_invalid_window_is_rejected(window):
    with pytest.raises(InputError, match="DTW window"):
        build_space(np.ones((1, 2)), f"dtw:{window}")


def test_barycenter_keeps_the_height_of_shifted_peaks():
    rows = np.exp(-((np.arange(40) - np.arange(10, 30)[:, None]) ** 2) / 4)
    is_observed = np.ones(rows.shape, bool)
    _, aligned, is_aligned = align_with_barycenter(rows, is_observed, np.ones(20), "dtw")
    assert rows.mean(axis=0).max() < 0.2
    assert aligned.mean(axis=0).max() > 0.8
    assert aligned.std(axis=0).max() < 0.01
    assert is_aligned.all()
    np.testing.assert_array_equal(
        align_with_barycenter(rows, is_observed, np.ones(20), "dtw:0")[1], rows
    )
