import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import BisectingKMeans
from tests.naive.hierarchical import is_same_partition

ROWS = generate_clusters(400, 3, 6)[0]
RANDOM_INIT_REASON = "repeating rows changes the random initialization"


@parametrize_with_checks(
    [BisectingKMeans(3, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_INIT_REASON,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_INIT_REASON,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def select_extreme_rows(rows, k, random_state):
    values = rows.toarray() if hasattr(rows, "toarray") else rows
    return values[[values[:, 0].argmin(), values[:, 0].argmax()]]


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
@pytest.mark.parametrize("to_format", [np.asarray, csr_array])
def test_fit_matches_sklearn_with_same_init(strategy, to_format):
    parameters = {
        "n_clusters": 7,
        "init": select_extreme_rows,
        "tol": 0,
        "bisecting_strategy": strategy,
    }
    actual = BisectingKMeans(**parameters).fit(to_format(ROWS))
    expected = cluster.BisectingKMeans(**parameters).fit(ROWS)
    new_rows = generate_clusters(300, 3, 6, seed=1)[0]
    assert is_same_partition(actual.labels_, expected.labels_)
    assert is_same_partition(actual.predict(to_format(new_rows)), expected.predict(new_rows))
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert actual.score(new_rows) == pytest.approx(expected.score(new_rows))
    centers = actual.cluster_centers_[actual.labels_]
    np.testing.assert_allclose(centers, expected.cluster_centers_[expected.labels_])


def test_sample_weight_equals_repeated_rows():
    weights = np.random.default_rng(0).integers(1, 4, len(ROWS))
    weighted = BisectingKMeans(6, init=select_extreme_rows).fit(ROWS, sample_weight=weights)
    repeated = BisectingKMeans(6, init=select_extreme_rows).fit(np.repeat(ROWS, weights, axis=0))
    assert np.array_equal(np.repeat(weighted.labels_, weights), repeated.labels_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("k", [1, 9, 400])
def test_labels_centers_and_inertia_are_consistent(k):
    model = BisectingKMeans(k, random_state=0).fit(ROWS)
    assert len(set(model.labels_)) == k
    assert np.array_equal(model.predict(ROWS), model.labels_)
    inertia = ((ROWS - model.cluster_centers_[model.labels_]) ** 2).sum()
    assert model.inertia_ == pytest.approx(inertia, abs=1e-9)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 3"):
        model = BisectingKMeans(5, random_state=0).fit(np.repeat(ROWS[:3], 7, axis=0))
    assert is_same_partition(model.labels_, np.repeat(range(3), 7))
    assert model.cluster_centers_.shape == (5, 3)
