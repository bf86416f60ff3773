import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import GaussianMixture, InputError

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
ATTRIBUTES = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks([GaussianMixture()])
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_models_match(actual, expected, points):
    for name in [*ATTRIBUTES, "lower_bound_", "n_iter_", "converged_"]:
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6, atol=1e-9)
    for name in ["predict", "predict_proba", "score_samples", "score", "bic", "aic"]:
        assert_allclose(getattr(actual, name)(points), getattr(expected, name)(points), 1e-6, 1e-8)


# "tied" is omitted for the row-seeded initializations: scikit-learn then initializes the covariance
# from the uncentered squares of the other rows.
@pytest.mark.parametrize(
    ("covariance_type", "init_params"),
    [(covariance_type, "random") for covariance_type in COVARIANCE_TYPES]
    + [("full", "k-means++"), ("diag", "random_from_data"), ("spherical", "k-means++")],
)
def test_fit_matches_sklearn_with_same_seed(covariance_type, init_params):
    points = generate_clusters(700, 6, 3)[0]
    parameters = {
        "covariance_type": covariance_type,
        "init_params": init_params,
        "random_state": 1,
        "n_init": 2,
    }
    actual = GaussianMixture(3, **parameters).fit(points)
    expected = mixture.GaussianMixture(3, **parameters).fit(points)
    assert_models_match(actual, expected, points)
    assert_allclose(actual.sample(50)[0], expected.sample(50)[0], atol=1e-5)
    assert_array_equal(actual.sample(50)[1], expected.sample(50)[1])


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_warm_start_matches_sklearn_with_initial_parameters(covariance_type):
    points = generate_clusters(9000, 3, 3, separation=1)[0]
    initial_model = mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(
        points[:60]
    )
    parameters = {
        f"{name}init": getattr(initial_model, name)
        for name in ("weights_", "means_", "precisions_")
    }
    parameters |= {
        "covariance_type": covariance_type,
        "max_iter": 3,
        "warm_start": True,
        "reg_covar": 0.01,
    }
    actual, expected = GaussianMixture(3, **parameters), mixture.GaussianMixture(3, **parameters)
    for _ in range(2):
        assert_models_match(actual.fit(points), expected.fit(points), points)
        assert_allclose(actual.lower_bounds_, expected.lower_bounds_)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reg_covar", [1e-6, 0])
def test_degenerate_data_keeps_variances_positive(covariance_type, dtype, reg_covar):
    rng = np.random.default_rng(0)
    column = rng.normal(size=(60, 1))
    for points in (
        np.ones((20, 3)),
        np.repeat(rng.normal(size=(2, 3)), 10, axis=0),
        np.hstack([column, 2 * column, -column]) * 1e9,
        column * 1e30,
        rng.normal(size=(6, 40)),
        rng.normal(size=(3, 2)),
    ):
        points = points.astype(dtype)
        model = GaussianMixture(
            3, covariance_type=covariance_type, reg_covar=reg_covar, random_state=0
        )
        variances = model.fit(points).covariances_
        if covariance_type in ("full", "tied"):
            variances = np.linalg.cholesky(variances).diagonal(0, -2, -1)
        assert (variances > 0).all()
        assert np.isfinite(model.score(points))
        assert_allclose(model.predict_proba(points + dtype(1e30)).sum(axis=1), 1)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_float32_fit_is_shift_invariant(covariance_type):
    points = (np.round(generate_clusters(500, 3, 3)[0] * 8) / 8).astype(np.float32)
    shifted = points + np.float32(2**19)
    model, shifted_model = (
        GaussianMixture(3, covariance_type=covariance_type, random_state=0) for _ in range(2)
    )
    assert_array_equal(model.fit_predict(points), shifted_model.fit_predict(shifted))
    assert_allclose(model.covariances_, shifted_model.covariances_, atol=1e-7)


@pytest.mark.parametrize("name", ["means_", "covariances_"])
def test_scores_use_mutated_attributes(name):
    rows = np.random.default_rng(0).normal(size=(50, 2))
    model = GaussianMixture(1).fit(rows)
    getattr(model, name)[:] *= 2
    expected = multivariate_normal(model.means_[0], model.covariances_[0]).logpdf(rows)
    np.testing.assert_allclose(model.score_samples(rows), expected)


def test_weighted_scores_equal_repeated_rows():
    points = generate_clusters(200, 2, 2, separation=1)[0]
    repeats = np.arange(200) % 3
    model = GaussianMixture(2, random_state=0).fit(points, sample_weight=repeats)
    repeated = points.repeat(repeats, axis=0)
    for score in (model.score, model.aic, model.bic, model.icl):
        assert score(points, sample_weight=repeats) == pytest.approx(score(repeated))
    entropy = -np.log(model.predict_proba(points).max(axis=1)).sum()
    assert model.icl(points) == pytest.approx(model.bic(points) + 2 * entropy)


def test_non_convergence_warns():
    with pytest.warns(ConvergenceWarning):
        GaussianMixture(2, max_iter=1).fit(generate_clusters(50, 2, 2)[0])


@pytest.mark.parametrize(
    "parameters",
    [
        {"weights_init": [0.9, 0.9]},
        {"means_init": np.zeros((2, 5))},
        {"precisions_init": -np.ones((2, 2, 2))},
        {"precisions_init": [1, 0], "covariance_type": "spherical"},
    ],
)
def test_invalid_initial_parameter_is_named_in_error(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        GaussianMixture(2, **parameters).fit(generate_clusters(50, 2, 2)[0])
