import itertools

import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from scipy.spatial.distance import cdist

from benchmarks.data import generate_clusters
from covey.methods.kmeans import breathing, initialization, lloyd_kernels, predict
from covey.methods.kmeans.coreset import build_coreset, reduce_dimensions
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.subproblem import Subproblem


def build_subproblem(points, weights=None):
    weights = np.ones(points.shape[0]) if weights is None else weights
    return Subproblem.from_values(points, weights, FeatureLayout.from_values(points))


def run_naive_kmeans_plus_plus(points, weights, k, rng):
    uniforms = rng.random((k, 2 + int(np.log(k))))
    uniforms[0] = uniforms[0, 0]
    chosen, distances = [], np.ones(len(points))
    for trials in np.sort(uniforms):
        cumulative_costs = np.cumsum(weights * distances)
        candidates = np.searchsorted(cumulative_costs, trials * cumulative_costs[-1], "right")
        trial_distances = cdist(points[candidates], points, "sqeuclidean")
        trial_distances = np.minimum(trial_distances, distances) if chosen else trial_distances
        best = (trial_distances @ weights).argmin()
        chosen.append(candidates[best])
        distances = trial_distances[best]
    return points[chosen], distances @ weights


@pytest.mark.parametrize(
    ("row_count", "thread_count"), [(70, 1), (700, 1), (60_000, 1), (60_000, 3)]
)
def test_kmeans_plus_plus_matches_naive_reference(row_count, thread_count, monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", str(thread_count))
    points = generate_clusters(row_count, 9, 5)[0]
    weights = np.random.default_rng(0).integers(0, 4, row_count) * 1e9
    problem = build_subproblem(points, weights)
    offsets, cost = initialization.run_kmeans_plus_plus(
        problem.rows, weights, 9, np.random.default_rng(1)
    )
    centers, expected = run_naive_kmeans_plus_plus(points, weights, 9, np.random.default_rng(1))
    np.testing.assert_allclose(offsets + problem.layout.origin, centers, atol=1e-12)
    assert cost == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_center_merging_matches_ward_criterion(seed):
    points = generate_clusters(300, 3, 6, seed)[0]
    problem, labels = build_subproblem(points), np.arange(300) % 25
    statistics = lloyd_kernels.compute_statistics(problem.rows, problem.weights, labels, 25)
    merged = breathing._merge_centers(
        problem.rows, problem.compute_centers(labels, 25), statistics, 4
    )

    def compute_cost(rows):
        return ((rows - rows.mean(axis=0)) ** 2).sum()

    clusters = [points[labels == cluster] for cluster in range(25)]
    while len(clusters) > 4:
        a, b = min(
            itertools.combinations(range(len(clusters)), 2),
            key=lambda p: (
                compute_cost(np.vstack([clusters[i] for i in p]))
                - sum(compute_cost(clusters[i]) for i in p)
            ),
        )
        clusters[a] = np.vstack([clusters[a], clusters.pop(b)])
    expected = sorted(tuple(members.mean(axis=0)) for members in clusters)
    np.testing.assert_allclose(sorted(map(tuple, merged + problem.layout.origin)), expected)


def test_coreset_preserves_weight_and_cost_of_heavy_tailed_rows():
    rng = np.random.default_rng(0)
    points, weights = rng.lognormal(0, 2, (50_000, 3)), rng.integers(0, 3, 50_000).astype(float)
    coreset = build_coreset(build_subproblem(points, weights), 3000, 5, rng)
    assert len(coreset.weights) <= 3000 and coreset.weights.all()
    assert coreset.total_weight == pytest.approx(weights.sum(), rel=0.05)
    costs = [
        w @ cdist(rows, points[:5], "sqeuclidean").min(axis=1)
        for rows, w in ((points, weights), (coreset.values, coreset.weights))
    ]
    assert costs[1] == pytest.approx(costs[0], rel=0.02)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_projection_preserves_distances_with_fewer_rows_than_columns(wrap):
    points = generate_clusters(15, 400, 3)[0]
    projected = reduce_dimensions(
        build_subproblem(wrap(points)), 20, np.random.default_rng(0)
    ).values
    assert projected.shape == (15, 14)
    np.testing.assert_allclose(cdist(projected, projected), cdist(points, points), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outlier_scale", [0, 1e3, 1e6, 1e9])
def test_search_cost_matches_ten_restarts_on_wide_data_with_outliers(outlier_scale, dtype):
    points = generate_clusters(1500, 200, 12, 1, dtype, separation=0.4)[0]
    points[:2] += outlier_scale * np.random.default_rng(0).normal(size=(2, 200))
    assert (
        run_kmeans(points, 14).cost
        <= 1.002 * run_kmeans(points, 14, init="k-means++", n_init=10).cost
    )


def test_search_is_invariant_to_thread_count_on_wide_data(monkeypatch):
    points, results = generate_clusters(4000, 300, 30, separation=0.2)[0], []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(run_kmeans(points, 6).centers)
    np.testing.assert_array_equal(*results)


def test_single_search_cost_is_below_restarts_for_120_clusters():
    points = generate_clusters(12_000, 3, 120, seed=4)[0]
    baseline = sklearn.cluster.KMeans(120, n_init=3, random_state=0).fit(points)
    assert run_kmeans(points, 120).cost < baseline.inertia_


@pytest.mark.parametrize("k", [1, 3, 4, 32, 33, 70])
def test_sparse_distances_match_cdist_for_any_k(k):
    rng = np.random.default_rng(k)
    rows, centers = sparse.random_array((90, 7), density=0.3, rng=rng).tocsr(), rng.random((k, 7))
    distances = predict.compute_center_distances(
        predict.split_into_blocks(rows, None, k), FeatureLayout.from_values(rows), centers
    )
    np.testing.assert_allclose(distances, cdist(rows.toarray(), centers, "sqeuclidean"))
