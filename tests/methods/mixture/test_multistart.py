import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.errors import InputError
from covey.io.options import TableOptions
from covey.methods.base import FitRequest
from covey.methods.mixture.multistart import fit_mixture
from covey.methods.mixture.yeo_johnson import get_transformed_columns
from covey.methods.registry import get_method
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table

parametrize_methods = pytest.mark.parametrize(
    "method", [get_method("gmm"), get_method("latentclass")], ids=["gmm", "latentclass"]
)


def make_blobs(row_count, k, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=row_count)
    return rng.normal(size=(row_count, k)) + 8 * np.eye(k)[labels], labels


@parametrize_methods
@pytest.mark.parametrize("row_count", [400, 12_000])
def test_k_is_selected_and_sampling_is_reported(method, row_count):
    points, true_labels = make_blobs(row_count, 4)
    points[np.random.default_rng(1).random(points.shape) < 0.03] = np.nan
    features = Features.from_numbers(points)
    fit = method.fit(features, FitRequest())
    assert fit.k == 4
    assert adjusted_rand_score(true_labels, fit.labels) > 0.97
    assert_array_equal(fit.model.assign(features), fit.labels)
    assert ("sample" in str(fit.diagnostics[0])) == (row_count > 5000)


@parametrize_methods
def test_tied_values_do_not_create_clusters(method):
    rng = np.random.default_rng(0)
    for points in (np.round(rng.normal(size=(1500, 3))), rng.poisson(2, (1500, 2))):
        assert method.fit(Features.from_numbers(points), FitRequest()).k == 1


@parametrize_methods
def test_fit_is_invariant_to_weight_scale(method):
    features = Features.from_numbers(make_blobs(300, 3)[0])
    weights = np.arange(300.0) % 4
    small, large = (
        method.fit(features, FitRequest(weights=weights * x)) for x in (2.0**-40, 2.0**40)
    )
    assert_array_equal(small.labels, large.labels)
    assert small.details["bic"] == pytest.approx(large.details["bic"])


@parametrize_methods
@pytest.mark.parametrize(
    ("points", "k", "expected"),
    [
        (np.ones((1, 2)), None, 1),
        (np.ones((9, 2)), 3, 1),
        (np.repeat(np.eye(2), 5, axis=0), 2, 2),
        (np.repeat(np.eye(2), 5, axis=0), 4, 2),
        (np.repeat([[0.0], [10], [1000]], [20, 30, 40], axis=0), 3, 3),
        (np.random.default_rng(0).normal(size=(5, 2)), 5, 5),
        (np.random.default_rng(0).normal(size=(12, 300)), 2, 2),
        (make_blobs(60, 2)[0] * 1e120, 2, 2),
        (make_blobs(60, 2)[0] * 1e-120, 2, 2),
    ],
)
def test_degenerate_tables_have_expected_cluster_count(method, points, k, expected):
    fit = method.fit(Features.from_numbers(points), FitRequest(k))
    assert len(np.unique(fit.labels)) == fit.k == fit.model.k == expected
    assert np.isfinite(fit.details["icl"])
    assert any("Only" in str(diagnostic) for diagnostic in fit.diagnostics) == (expected < (k or 0))


def test_concentric_components_are_recovered():
    true_labels = np.arange(600) < 90
    points = np.random.default_rng(0).normal(size=(600, 6)) * np.where(true_labels, 5, 1)[:, None]
    assert adjusted_rand_score(true_labels, fit_mixture(points, 2).labels) > 0.85


@parametrize_methods
@pytest.mark.parametrize("seed", range(3))
def test_blood_donors_are_separated_from_patients(method, seed, shared_data):
    path = shared_data / "tables" / "hcvdat0.csv"
    options = TableOptions(ignore=("Category",))
    features = preprocess_table(load_table(path, options), options).features
    donors = pd.read_csv(path)["Category"] == "0=Blood Donor"
    assert adjusted_rand_score(donors, method.fit(features, FitRequest(2, seed=seed)).labels) >= 0.7


def test_shrinkage_reduces_only_spurious_correlations():
    points = np.random.default_rng(0).normal(size=(60, 8))

    def fit_correlations(values):
        covariance = fit_mixture(values, 1).model.distributions[0].covariances[0]
        scales = np.sqrt(covariance.diagonal())
        return np.triu(covariance / np.outer(scales, scales), 1)

    assert abs(fit_correlations(points)).sum() < abs(np.triu(np.corrcoef(points.T), 1)).sum() / 2
    points[:, 1] = points[:, 0] + points[:, 1] / 100
    assert fit_correlations(points)[0, 1] > 0.98


def test_dominant_weights_leave_sample_large_enough():
    points = make_blobs(6000, 3)[0]
    assert fit_mixture(points, 3, weights=np.where(np.arange(6000) < 2, 1e9, 1)).model.k == 3


@pytest.mark.parametrize(("missing_rate", "expected"), [(0.01, "full"), (0.5, "diag")])
def test_high_missing_rate_selects_diagonal_covariance(missing_rate, expected):
    rng = np.random.default_rng(0)
    points = np.where(rng.random((300, 60)) < missing_rate, np.nan, rng.normal(size=(300, 60)))
    fit = get_method("gmm").fit(Features.from_numbers(points), FitRequest(1))
    assert fit.settings["covariance"] == expected


@parametrize_methods
def test_power_transform_applies_only_to_within_cluster_skew(method):
    rng = np.random.default_rng(0)
    true_labels = rng.random(2000) < 0.2
    symmetric = rng.normal(size=(2000, 2)) + 4 * true_labels[:, None]
    assert method.fit(Features.from_numbers(symmetric), FitRequest(2)).model.power_transform is None

    skewed = np.column_stack([rng.lognormal(0, 0.6, 2000), symmetric[:, 1] + 4 * true_labels])
    skewed[:50, 0] = np.nan
    features = Features.from_numbers(skewed)
    fit = method.fit(features, FitRequest(2))
    assert list(get_transformed_columns(fit.model.power_transform)) == [0] and "power scale" in str(
        fit.diagnostics[0]
    )
    assert adjusted_rand_score(true_labels, fit.labels) > 0.98
    assert_array_equal(fit.model.assign(features), fit.labels)
    grid = np.column_stack([np.arange(-20, 100, 0.01), np.full(12_000, np.nan)])
    assert np.exp(fit.model.score_rows(grid).log_densities).sum() / 100 == pytest.approx(
        1, abs=0.02
    )


def test_multistart_is_independent_of_thread_count(monkeypatch):
    points, results = generate_clusters(1500, 24, 4)[0], []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(fit_mixture(points, 5).log_likelihood)
    assert results[0] == results[1]


def test_transformed_mixture_round_trips_through_model_file(tmp_path):
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.lognormal(0, 0.6, 600), make_blobs(600, 2)[0]])
    result = covey.cluster(points, k=2, method="gmm", scale=False)
    result.save(tmp_path / "model.covey")
    assert any("power scale" in diagnostic for diagnostic in result.notes)
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(points).labels, result.labels)


def test_given_labels_initialize_em():
    points, true_labels = generate_clusters(500, 4, 3, separation=8)
    assert_array_equal(fit_mixture(points, 3, labels=true_labels).labels, true_labels)
    with pytest.raises(InputError, match="labels"):
        fit_mixture(points, 2, labels=true_labels)


def test_invalid_input_is_rejected():
    with pytest.raises(InputError, match="covariance"):
        fit_mixture(np.eye(4), 2, "round")
    with pytest.raises(InputError, match="infinity"):
        fit_mixture(np.array([[1.0], [np.inf]]), 1)
