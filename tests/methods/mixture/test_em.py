import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from covey.compute import simd as v
from covey.compute.jit import kernel
from covey.compute.simd_math import exp
from covey.errors import InputError
from covey.methods.mixture import gaussian_full
from covey.methods.mixture.categorical import CategoricalDistribution
from covey.methods.mixture.cholesky import compute_whitening_matrices
from covey.methods.mixture.column_blocks import MixtureRows
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import MixtureData
from tests.naive import mixture as naive

LEVEL_COUNTS = np.array([2, 14, 3])


def make_mixed_rows(row_count, column_count, missing_rate, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=row_count)
    numbers = (
        rng.normal(size=(row_count, column_count)) @ rng.normal(size=(column_count, column_count))
        + labels[:, None]
    )
    numbers += rng.normal(size=numbers.shape)
    counts = rng.poisson(1 + 2 * labels[:, None], (row_count, 2)).astype(float)
    codes = (rng.integers(LEVEL_COUNTS, size=(row_count, 3)) * (labels[:, None] > 0)).astype(
        np.int32
    )
    for values, missing_value in ((numbers, np.nan), (counts, np.nan), (codes, -1)):
        values[rng.random(values.shape) < missing_rate] = missing_value
    return MixtureRows(numbers, counts, codes, LEVEL_COUNTS), labels


def fit_from_labels(rows, labels, covariance, weights=None, max_iter=3):
    data = MixtureData(rows, weights, reg_covar=0)
    initial_model = data.initialize_mixture(data.build_template(3, covariance), labels)
    return data, data.run_em(initial_model, 0, max_iter)


def split_probabilities(categories):
    return np.split(categories.probabilities, LEVEL_COUNTS.cumsum()[:-1], axis=1)


@kernel
def _apply_exp(values):
    for initial_model in range(0, len(values), v.count_lanes(values)):
        v.store(values, initial_model, exp(v.load(values, initial_model)))


def test_exp_matches_numpy():
    powers = np.append(np.linspace(-599, 700, 6397), [0, -601, -np.inf])
    values = powers.copy()
    _apply_exp(values)
    assert_allclose(values[:-3], np.exp(powers[:-3]), rtol=1e-15)
    assert_array_equal(values[-3:], [1, 0, 0])


@pytest.mark.parametrize("column_count", [1, 2, 7, 39, 40, 64, 65, 203])
def test_whitening_inverts_cholesky_factor(column_count):
    samples = np.random.default_rng(0).normal(size=(3, column_count, 2 * column_count))
    matrices = samples @ samples.transpose(0, 2, 1)
    factors, log_determinants = compute_whitening_matrices(matrices)
    assert_allclose(factors, np.linalg.inv(np.linalg.cholesky(matrices)), atol=1e-12)
    assert_allclose(log_determinants, -np.linalg.slogdet(matrices)[1] / 2)


@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize(("column_count", "missing_rate"), [(1, 0.2), (3, 0), (4, 0.5), (10, 0.15)])
def test_em_iteration_matches_naive_reference(covariance, column_count, missing_rate):
    rows, labels = make_mixed_rows(300, column_count, missing_rate)
    weights = np.random.default_rng(1).uniform(0, 2, len(rows))
    data, result = fit_from_labels(rows, labels, covariance, weights)
    model = result.model
    counts, categories, gaussians = model.distributions
    if covariance == "full":
        covariances = gaussians.covariances
    else:
        covariances = [np.diag(variances) for variances in gaussians.covariances]
    log_joint = naive.compute_log_joint(
        *(rows.numbers, rows.counts, rows.codes, model.mixing_weights, gaussians.means),
        *(covariances, counts.rates, split_probabilities(categories)),
    )
    responsibilities = naive.compute_responsibilities(log_joint)
    assert_allclose(model.compute_responsibilities(rows), responsibilities, atol=1e-10)
    assert_allclose(model.score_rows(rows).log_densities, logsumexp(log_joint, axis=1), atol=1e-10)

    after = data.run_em(model, 0, 1).model
    assert_allclose(after.mixing_weights, weights @ responsibilities / weights.sum())
    for component, component_weights in enumerate(responsibilities.T * weights):
        if covariance == "full":
            before = gaussians.means[component], covariances[component]
            mean, expected_covariance = naive.update_gaussian(
                rows.numbers, component_weights, *before
            )
            assert_allclose(
                after.distributions[2].covariances[component], expected_covariance, atol=1e-9
            )
        else:
            mean = naive.compute_observed_mean(rows.numbers, component_weights)
            expected_covariance = naive.compute_observed_mean(
                (rows.numbers - mean) ** 2, component_weights
            )
            assert_allclose(after.distributions[2].covariances[component], expected_covariance)
        assert_allclose(after.distributions[2].means[component], mean, atol=1e-9)
        assert_allclose(
            after.distributions[0].rates[component],
            naive.compute_observed_mean(rows.counts, component_weights),
        )
        for codes, table in zip(
            rows.codes.T, split_probabilities(after.distributions[1]), strict=True
        ):
            expected = naive.compute_level_frequencies(codes, table.shape[1], component_weights)
            assert_allclose(table[component], expected, atol=1e-12)


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize("missing_rate", [0, 0.001])
def test_blas_moments_match_kernel_for_any_thread_count(covariance, missing_rate, monkeypatch):
    rows, labels = make_mixed_rows(900, gaussian_full._MIN_BLAS_COLUMNS, missing_rate)
    weights, covariances = np.arange(900.0) % 3 + labels % 2, []
    for thread_count, min_blas_columns in (("1", 128), ("3", 128), ("3", 129)):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        monkeypatch.setattr(gaussian_full, "_MIN_BLAS_COLUMNS", min_blas_columns)
        covariances.append(
            fit_from_labels(rows, labels, covariance, weights, 2)[1]
            .model.distributions[2]
            .covariances
        )
    assert_array_equal(covariances[0], covariances[1])
    assert_allclose(covariances[1], covariances[2], atol=1e-8)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_likelihood_is_monotonic_with_missing_values(covariance):
    scores = fit_from_labels(*make_mixed_rows(500, 5, 0.3), covariance, max_iter=40)[
        1
    ].log_likelihoods
    assert np.diff(scores).min() > -1e-10
    assert scores[-1] > scores[0]


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_integer_weights_match_repeated_rows(covariance):
    rows, labels = make_mixed_rows(400, 3, 0.1)
    repeats = np.random.default_rng(2).integers(3, size=len(rows))
    indices = np.repeat(np.arange(len(rows)), repeats)
    weighted = fit_from_labels(rows, labels, covariance, 1e9 * repeats, 8)[1]
    repeated = fit_from_labels(rows[indices], labels[indices], covariance, None, 8)[1]
    assert_allclose(weighted.log_likelihoods, repeated.log_likelihoods)
    assert_allclose(
        weighted.model.compute_responsibilities(rows),
        repeated.model.compute_responsibilities(rows),
        atol=1e-8,
    )


@pytest.mark.parametrize("missing_rate", [0, 0.05])
@pytest.mark.parametrize(
    ("covariance", "column_count"), [("full", 24), ("full", 64), ("tied", 24), ("diag", 24)]
)
def test_component_pruning_preserves_results(missing_rate, covariance, column_count, monkeypatch):
    rows, labels = make_mixed_rows(1500, column_count, missing_rate)
    rows.numbers[labels == 2] += 100
    labels[::7] = 0
    weights = np.arange(1500.0) % 3
    pruned = fit_from_labels(rows, labels, covariance, weights, 6)[1]
    row_scores = pruned.model.score_rows(rows)
    monkeypatch.setattr(Mixture, "benefits_from_sorting", False)
    assert_allclose(row_scores, pruned.model.score_rows(rows), rtol=1e-12, atol=1e-12)
    monkeypatch.setattr(gaussian_full, "_MIN_SHARED_WHITENING_COLUMNS", np.inf)
    unpruned = fit_from_labels(rows, labels, covariance, weights, 6)[1]
    assert_allclose(pruned.log_likelihoods, unpruned.log_likelihoods, rtol=1e-12)
    assert_allclose(
        pruned.model.distributions[2].covariances,
        unpruned.model.distributions[2].covariances,
        atol=1e-9,
    )


def test_em_is_independent_of_thread_count(monkeypatch):
    rows, labels = make_mixed_rows(30_000, 3, 0.1)
    results = []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(
            fit_from_labels(rows, labels, "full")[1].model.compute_responsibilities(rows)
        )
    assert_array_equal(*results)


def test_unknown_code_is_treated_as_missing():
    rows, labels = make_mixed_rows(100, 2, 0)
    model = fit_from_labels(rows, labels, "full")[1].model
    unknown, missing = (
        model.compute_responsibilities(
            MixtureRows(rows.numbers, rows.counts, np.full((100, 3), code), LEVEL_COUNTS)
        )
        for code in (99, -1)
    )
    assert_array_equal(unknown, missing)


def test_shapes_are_checked_before_any_kernel_runs():
    gaussians = FullGaussian(np.zeros((2, 3)), np.tile(np.eye(3), (2, 1, 1)), False)
    for use_invalid_shape in (
        lambda: FullGaussian(np.zeros((2, 3)), np.ones((2, 2, 2)), False),
        lambda: CategoricalDistribution(np.ones((2, 4)), np.array([2, 3])),
        lambda: CategoricalDistribution(np.ones((2, 4)), np.array([9, -5])),
        lambda: Mixture(np.ones(3), (gaussians,)),
        lambda: Mixture(np.ones(2), (gaussians,)).assign(np.zeros((5, 4))),
    ):
        with pytest.raises(InputError):
            use_invalid_shape()
