import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import InputError, LatentClass


@parametrize_with_checks(
    [LatentClass()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Repeated rows change the initialization and count as more evidence, "
            "whereas the scale of sample_weight is ignored."
        )
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def make_customers(row_count=3000, missing_fraction=0.15):
    rng = np.random.default_rng(0)
    is_loyal = rng.random(row_count) < 0.3
    age = rng.normal(35 + 20 * is_loyal, 5)
    frame = pd.DataFrame(
        {
            "age": age,
            "plan": np.where(rng.random(row_count) < 0.1 + 0.8 * is_loyal, "gold", "basic"),
            "visits": rng.poisson(1 + 5 * is_loyal),
            "income": 1000 * age * np.where(is_loyal, -1, 1) + rng.normal(0, 3000, row_count),
            "app": (rng.random(row_count) < 0.2 + 0.5 * is_loyal).astype(int),
        }
    )
    return frame.mask(rng.random(frame.shape) < missing_fraction), is_loyal


def test_fit_recovers_all_column_types_with_missing_values():
    frame, is_loyal = make_customers()
    model = LatentClass(None, counts="visits", random_state=0).fit(frame)
    assert (model.n_components_, model.covariance_type_) == (2, "full")
    assert adjusted_rand_score(is_loyal, model.labels_) > 0.97
    assert_array_equal(model.predict(frame), model.labels_)
    assert [*model.numeric_, *model.counts_, *model.categorical_] == [0, 3, 2, 1, 4]
    order = model.weights_.argsort()[::-1]
    assert_allclose(model.weights_[order], [0.7, 0.3], atol=0.03)
    assert_allclose(model.means_[order, 0], [35, 55], atol=0.5)
    assert_allclose(model.covariances_[order, 0, 1], [25_000, -25_000], rtol=0.15)
    assert_allclose(model.rates_[order, 0], [1, 6], rtol=0.1)
    assert list(model.categories_[0]) == ["basic", "gold"]
    assert_allclose(model.category_probabilities_[0][order, 1], [0.1, 0.9], atol=0.04)
    assert model.lower_bound_ == pytest.approx(model.score(frame))


def test_all_missing_row_gets_mixing_weights():
    frame = make_customers(300)[0]
    model = LatentClass(counts=[2], random_state=0).fit(frame)
    missing_row = pd.DataFrame([[np.nan, "unseen", np.nan, np.nan, np.nan]], columns=frame.columns)
    assert_allclose(model.predict_proba(missing_row)[0], model.weights_)
    assert model.score(missing_row) == pytest.approx(0, abs=1e-9)


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_empty_columns_do_not_change_labels(covariance_type):
    frame, _ = make_customers(300)
    extended_frame = frame.assign(none=np.nan, nothing=np.nan)
    parameters = {
        "categorical": ["plan", "app"],
        "covariance_type": covariance_type,
        "random_state": 0,
    }
    labels = LatentClass(**parameters).fit_predict(frame)
    for extra in ([], ["nothing"]):
        parameters["categorical"] += extra
        assert (
            adjusted_rand_score(labels, LatentClass(**parameters).fit_predict(extended_frame))
            > 0.95
        )


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_numeric_only_likelihood_matches_sklearn(covariance_type):
    points = make_customers(500, missing_fraction=0)[0][["age", "income"]].to_numpy()
    parameters = {"covariance_type": covariance_type, "reg_covar": 1e-6, "random_state": 0}
    expected = mixture.GaussianMixture(2, tol=1e-9, **parameters).fit(points)
    actual = LatentClass(2, **parameters).fit(points)
    assert actual.bic(points) == pytest.approx(expected.bic(points))


@pytest.mark.parametrize("counts", ["age", "plan", "height", [9]])
def test_invalid_counts_are_rejected(counts):
    with pytest.raises(InputError, match="counts"):
        LatentClass(counts=counts).fit(make_customers(50)[0])
