import itertools

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey import InputError
from covey.methods.kmeans.fit import run_kmeans
from tests.naive import kmeans as naive

EXAMPLE_POINTS = np.array([2.0, 4, 6, 20, 22, 24, 40, 44])[:, None]
# Two shapes for Hamerly bounds, one for the tile filter, one for Elkan bounds, and several blocks.
SHAPES = [(700, 3, 5), (900, 11, 30), (12_000, 9, 6), (1_500, 70, 18), (140_000, 2, 4)]


def test_trace_matches_worked_example():
    trace = run_kmeans(EXAMPLE_POINTS, 3, init=EXAMPLE_POINTS[:3], trace=True).trace
    assert [(*step.centres[:, 0], step.cost, step.changed) for step in trace] == [
        (2, 4, 26, 976, True),
        (2, 5, 30, 498, True),
        (2, 5, 30, 498, False),
    ]
    assert list(trace[0].labels) == [0, 1, 2, 2, 2, 2, 2, 2]
    better = run_kmeans(EXAMPLE_POINTS, 3, init=np.array([[2.0], [22], [42]]))
    assert (*better.centers[:, 0], better.cost) == (4, 22, 42, 24)
    assert run_kmeans(EXAMPLE_POINTS, 3).cost == 24


@pytest.mark.parametrize(("row_count", "column_count", "k"), SHAPES)
def test_lloyd_matches_naive_reference(row_count, column_count, k):
    points = generate_clusters(row_count, column_count, 3, seed=row_count, separation=1)[0]
    weights = np.random.default_rng(0).uniform(0.1, 3, row_count)
    labels, centers = naive.run_lloyd(points, points[:k], 15, weights)
    result = run_kmeans(points, k, weights, init=points[:k], max_iter=15, tolerance=0)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_allclose(result.centers, centers, atol=1e-10)
    assert result.cost == pytest.approx(weights @ ((points - centers[labels]) ** 2).sum(axis=1))


@pytest.mark.parametrize(("row_count", "column_count", "k"), SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_iteration_assigns_nearest_center_with_ties(row_count, column_count, k, dtype):
    points = np.random.default_rng(1).integers(0, 7, (row_count, column_count)).astype(dtype)
    init = np.unique(points[: 9 * k], axis=0)[:k]
    trace = run_kmeans(points, k, init=init, max_iter=12, tolerance=0, trace=True).trace
    for previous_step, step in itertools.pairwise(trace):
        squared_distances = ((points[:, None].astype(float) - previous_step.centres) ** 2).sum(
            axis=2
        )
        assigned_distances = squared_distances[np.arange(row_count), step.nearest]
        np.testing.assert_allclose(
            assigned_distances, squared_distances.min(axis=1), rtol=300 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("tolerance", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_kmeans_matches_sklearn_from_same_init(tolerance, wrap):
    points = np.maximum(generate_clusters(3000, 12, 6)[0], 0)
    baseline = sklearn.cluster.KMeans(9, init=points[:9], tol=tolerance).fit(wrap(points))
    result = run_kmeans(wrap(points), 9, init=points[:9], tolerance=tolerance)
    np.testing.assert_array_equal(result.labels, baseline.labels_)
    assert (result.iteration_count, result.cost) == (
        baseline.n_iter_,
        pytest.approx(baseline.inertia_),
    )


def test_empty_cluster_relocation_matches_sklearn():
    points = generate_clusters(300, 2, 3)[0]
    init = np.vstack([points[:3], [1e3, 1e3]])
    baseline = sklearn.cluster.KMeans(4, init=init, max_iter=1).fit(points)
    result = run_kmeans(points, 4, init=init, max_iter=1, trace=True)
    (step,) = result.trace
    assert (step.labels == 3).sum() == 1 and 3 not in step.nearest
    assert step.cost == pytest.approx(((points - step.centres[step.labels]) ** 2).sum())
    np.testing.assert_allclose(result.centers, baseline.cluster_centers_)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 5))
def test_weights_equal_repeated_rows_with_empty_clusters(seed, column_count, k):
    rng = np.random.default_rng(seed)
    points, counts = rng.normal(size=(40, column_count)), rng.integers(0, 4, 40)
    init = rng.normal(0, 3, (k, column_count))
    weighted = run_kmeans(points, k, counts, init=init)
    repeated = run_kmeans(points.repeat(counts, axis=0), k, init=init)
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-12)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-30, 30), min_size=4, max_size=11), st.integers(1, 4), st.booleans())
def test_1d_cost_matches_enumeration(values, k, has_outlier):
    values = np.array(values + [10**9] * has_outlier, float)
    weights = np.arange(len(values)) % 3 + 1.0
    expected = naive.compute_optimal_1d_cost(values, weights, k)
    assert run_kmeans(values[:, None], k, weights).cost == pytest.approx(
        expected, rel=1e-14, abs=1e-9
    )


def test_1d_cost_is_optimal_on_large_input():
    values = np.sort(generate_clusters(6000, 1, 5)[0][:, 0])
    sums, counts = np.cumsum(values - values.mean())[:-1], np.arange(1, 6000)
    min_cost = values.var() * 6000 - (sums**2 / counts + sums**2 / (6000 - counts)).max()
    assert run_kmeans(values[:, None], 2).cost == pytest.approx(min_cost)
    baseline = sklearn.cluster.KMeans(7, n_init=10, random_state=0).fit(values[:, None])
    assert run_kmeans(values[:, None], 7).cost <= baseline.inertia_ * (1 + 1e-12)


@pytest.mark.parametrize("init", ["search", "k-means++", "random"])
def test_result_is_invariant_to_thread_count_and_float32_shift(init, monkeypatch):
    points = (generate_clusters(70_000, 3, 6)[0] * 4).round().astype(np.float32)
    original, results = points.copy(), []
    for threads, shift in [("1", 0), ("3", 0), ("2", 2**23)]:
        monkeypatch.setenv("COVEY_THREADS", threads)
        result = run_kmeans(points + np.float32(shift) if shift else points, 6, init=init, n_init=2)
        results.append((result.labels.tobytes(), result.cost))
    assert results[0] == results[1] == results[2]
    np.testing.assert_array_equal(points, original)


def test_center_stays_exact_after_huge_row_is_reassigned():
    points = np.array([[0.25], [0.5], [0.75], [1e18], [1.2e18]])
    result = run_kmeans(points, 2, init=np.array([[0], [2.2e18]]), tolerance=0)
    assert result.centers[0, 0] == 0.5


def test_coreset_keeps_small_distant_cluster():
    points = np.random.default_rng(2).normal(size=(200_000, 2))
    points[:2] += 5000
    assert sorted(np.bincount(run_kmeans(points, 2).labels)) == [2, 199_998]


def test_search_cost_is_below_restarts_for_large_k():
    points = generate_clusters(4000, 2, 60, seed=3)[0]
    baseline = sklearn.cluster.KMeans(60, n_init=10, random_state=0).fit(points)
    assert run_kmeans(points, 60).cost < 0.99 * baseline.inertia_


def test_search_cost_matches_ten_restarts_on_shape_datasets(shared_data):
    for path in sorted(shared_data.glob("shapes/*/*.data.gz")):
        points = np.loadtxt(path)
        k = int(np.loadtxt(str(path).replace(".data.", ".labels0.")).max())
        baseline = sklearn.cluster.KMeans(k, n_init=10, random_state=0).fit(points)
        assert run_kmeans(points, k).cost <= 1.002 * baseline.inertia_, path.name


@pytest.mark.parametrize("init", ["search", "k-means++", "random"])
@pytest.mark.parametrize(
    ("points", "k", "nonempty_count"),
    [
        (np.ones((1, 3)), 1, 1),
        (np.ones((9, 2)), 3, 1),
        (np.eye(5, 40), 5, 5),
        (np.tile([[0.1, 0.7], [0.3, 0.2]], (50, 1)), 4, 2),
        (np.eye(3, dtype=np.float32) * 1e30, 3, 3),
        (np.eye(3, dtype=np.float32) * 1e-30, 3, 3),
    ],
)
def test_degenerate_input_converges_to_zero_cost(points, k, nonempty_count, init):
    result = run_kmeans(points, k, init=init)
    assert (result.nonempty_cluster_count, result.converged) == (nonempty_count, True)
    assert result.cost <= 1e-25 * float(points.max()) ** 2


@pytest.mark.parametrize(
    ("value", "k", "message"),
    [(np.nan, 2, "NaN"), (np.inf, 2, "infinity"), (1e200, 2, "Rescale"), (1, 5, "n_samples=4")],
)
def test_invalid_input_raises_descriptive_error(value, k, message):
    with pytest.raises(InputError, match=message):
        run_kmeans(np.array([[0, 1], [2, value], [3, 3], [4, 0]], float), k)


@pytest.mark.parametrize("timestamp_fraction", [1, 0.4])
@pytest.mark.parametrize("timestamp", [1.7e9, 1.7e12])
@pytest.mark.parametrize(
    "estimator_type", [covey.KMeans, covey.MiniBatchKMeans, covey.BisectingKMeans]
)
def test_sparse_fit_matches_dense_with_epoch_column(estimator_type, timestamp, timestamp_fraction):
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=600)
    dense = (rng.random((600, 100)) < 0.02) + 3.0 * (np.arange(100) // 3 == labels[:, None])
    dense[:, -1] = (timestamp + rng.integers(2, size=600)) * (labels < 5 * timestamp_fraction)
    dense_fit, sparse_fit = (
        estimator_type(5, random_state=0).fit(X) for X in (dense, sparse.csr_array(dense))
    )
    assert adjusted_rand_score(dense_fit.labels_, sparse_fit.labels_) == 1
    assert adjusted_rand_score(labels, sparse_fit.labels_) == 1
    assert sparse_fit.inertia_ == pytest.approx(dense_fit.inertia_, rel=1e-3)
    for fitted in (dense_fit, sparse_fit):
        np.testing.assert_array_equal(fitted.predict(sparse.csr_array(dense)), fitted.labels_)
    expected = cdist(dense, sparse_fit.cluster_centers_)
    np.testing.assert_allclose(sparse_fit.transform(sparse.csr_array(dense)), expected, rtol=1e-9)
