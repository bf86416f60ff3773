import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import AutoCluster
from tests.datasets import generate_blobs

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Only the ratios of weights count as evidence, while repeated rows add to it."
    ),
}


@parametrize_with_checks([AutoCluster()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_clusters_are_numbered_by_size():
    points, true_labels = generate_blobs()
    model = AutoCluster().fit(points)
    np.testing.assert_array_equal(model.labels_, true_labels)
    np.testing.assert_array_equal(model.predict(points), true_labels)
    assert (model.n_clusters_, model.verdict_) == (3, "distinct")
    assert model.stability_.min() > 0.95 and model.confidence_.mean() > 0.95


@pytest.mark.parametrize("scale", [False, True])
def test_fit_accepts_categorical_columns(scale):
    points, true_labels = generate_blobs()
    frame = pd.DataFrame(points, columns=["a", "b"]).assign(kind=np.array(list("xyz"))[true_labels])
    model = AutoCluster(scale=scale).fit(frame)
    np.testing.assert_array_equal(model.labels_, true_labels)
    np.testing.assert_array_equal(model.predict(frame[:20]), true_labels[:20])


def test_fit_recovers_penguin_species(shared_data):
    frame = pd.read_csv(shared_data / "tables" / "penguins.csv")
    model = AutoCluster(scale=True).fit(frame.iloc[:, 2:6])
    assert model.verdict_ != "none"
    assert adjusted_rand_score(frame.species, model.labels_) >= 0.9


def test_fit_selects_five_mall_customer_clusters(shared_data):
    frame = pd.read_csv(shared_data / "tables" / "mall_customers.csv")
    assert AutoCluster(scale=True).fit(frame.iloc[:, 3:]).n_clusters_ == 5
