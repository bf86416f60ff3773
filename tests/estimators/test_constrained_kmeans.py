import itertools

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import ConstrainedKMeans, InputError, KMeans
from tests.naive.constrained import compute_min_transport_cost

ROWS = generate_clusters(600, 3, 5)[0]
RANDOM_INIT_REASON = "repeating rows changes the random initialization"


@parametrize_with_checks(
    [ConstrainedKMeans(3, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_INIT_REASON,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_INIT_REASON,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_are_optimal_for_centers_and_predictable(dtype):
    rows = ROWS.astype(dtype)
    model = ConstrainedKMeans(5, min_size=110, max_size=125, random_state=0).fit(rows)
    sizes, costs = np.bincount(model.labels_), model.transform(rows).astype(float) ** 2
    assert 110 <= sizes.min() <= sizes.max() <= 125
    assert np.array_equal(model.predict(rows), model.labels_)
    expected = compute_min_transport_cost(costs, np.ones(600), np.full(5, 110), np.full(5, 125))
    assert model.inertia_ == pytest.approx(expected, rel=1e-5)
    means = np.array([rows[model.labels_ == label].mean(axis=0) for label in range(5)])
    assert model.cluster_centers_ == pytest.approx(means, abs=1e-2)


def test_inertia_matches_exhaustive_search():
    rows = np.random.default_rng(0).exponential(size=(10, 2))
    halves = (np.isin(range(10), half) for half in itertools.combinations(range(10), 5))
    expected = min(5 * (rows[half].var(0) + rows[~half].var(0)).sum() for half in halves)
    model = ConstrainedKMeans(2, min_size=5, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(expected)


def test_without_limits_inertia_is_no_higher_than_kmeans():
    model = ConstrainedKMeans(5, random_state=0).fit(ROWS)
    assert model.inertia_ <= KMeans(5, random_state=0).fit(ROWS).inertia_ * (1 + 1e-9)


def test_result_is_independent_of_thread_count(monkeypatch):
    rows, labelings = generate_clusters(4500, 2, 4)[0], []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        labelings.append(ConstrainedKMeans(4, max_size=1200, random_state=0).fit_predict(rows))
    assert np.array_equal(*labelings)


def test_limits_hold_for_identical_rows():
    labels = ConstrainedKMeans(4, max_size=5, random_state=0).fit_predict(np.ones((20, 2)))
    assert np.bincount(labels).tolist() == [5] * 4


def test_min_size_above_max_size_is_rejected():
    with pytest.raises(InputError, match="min_size=9 exceeds max_size=8"):
        ConstrainedKMeans(2, min_size=9, max_size=8).fit(ROWS)
