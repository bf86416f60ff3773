"""Invariants of the density-based and spectral methods."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.registry import METHODS
from tests.naive.density import is_same_partition

EXPLICIT_OPTIONS = {
    "dbscan": {"eps": 0.6, "min_samples": 8},
    "hdbscan": {"min_cluster_size": 4, "min_samples": 3},
    "meanshift": {"bandwidth": 2.0},
    "spectral": {"neighbors": 8},
}
ROWS = np.round(generate_clusters(400, 2, 4, seed=1)[0] * 1024) / 1024
parametrize_methods = pytest.mark.parametrize("name", EXPLICIT_OPTIONS)


def fit_method(name, points, **request):
    return METHODS[name].fit(Features.from_numbers(points), FitRequest(**request))


@parametrize_methods
def test_default_parameters_recover_separated_clusters(name):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(3), [300, 200, 100])
    result = fit_method(name, 10 * np.eye(3)[truth] + rng.normal(size=(600, 3)))
    assert result.k == 3
    assert adjusted_rand_score(truth, result.labels) > 0.9


@parametrize_methods
def test_fit_is_invariant_to_row_order_shift_and_threads(name, monkeypatch):
    labels, order = fit_method(name, ROWS).labels, np.random.default_rng(0).permutation(len(ROWS))
    assert is_same_partition(fit_method(name, ROWS[order]).labels, labels[order])
    assert is_same_partition(fit_method(name, ROWS + 2.0**30).labels, labels)
    assert is_same_partition(fit_method(name, (ROWS + 4096).astype(np.float32)).labels, labels)
    monkeypatch.setenv("COVEY_THREADS", "3")
    np.testing.assert_array_equal(fit_method(name, ROWS).labels, labels)


@parametrize_methods
def test_weights_match_repeated_rows(name):
    weights = np.random.default_rng(0).integers(0, 6, len(ROWS))
    weighted = fit_method(name, ROWS, weights=weights.astype(float), options=EXPLICIT_OPTIONS[name])
    repeated = fit_method(name, ROWS.repeat(weights, axis=0), options=EXPLICIT_OPTIONS[name])
    assert is_same_partition(weighted.labels.repeat(weights), repeated.labels)
    assert is_same_partition(weighted.labels, repeated.model.assign(Features.from_numbers(ROWS)))


@parametrize_methods
def test_default_parameters_are_invariant_to_weight_scale(name):
    weights = np.random.default_rng(0).uniform(0.2, 3, len(ROWS))
    labels = fit_method(name, ROWS, weights=weights).labels
    for scale in (1e-4, 1e5):
        assert is_same_partition(fit_method(name, ROWS, weights=weights * scale).labels, labels)


@parametrize_methods
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "manhattan", "gower"])
def test_model_reproduces_training_labels(name, metric):
    points = np.round(ROWS, 1) / 30
    if metric == "gower":
        points[::9, 0] = np.nan
    if metric not in (METHODS[name].metrics or [metric]):
        with pytest.raises(covey.InputError, match=metric):
            fit_method(name, points, metric=metric)
        return
    original = points.copy()
    result = fit_method(name, points, metric=metric)
    np.testing.assert_array_equal(result.model.assign(Features.from_numbers(points)), result.labels)
    np.testing.assert_array_equal(np.unique(result.labels[result.labels >= 0]), np.arange(result.k))
    np.testing.assert_array_equal(points, original)


@parametrize_methods
@pytest.mark.filterwarnings("error")
def test_fit_handles_degenerate_inputs(name):
    for points in (np.ones((1, 3)), np.ones((60, 2))):
        assert not fit_method(name, points).labels.any()
    truth = np.repeat([0, 1], 40)
    assert is_same_partition(fit_method(name, np.column_stack([truth, np.ones(80)])).labels, truth)
    for points in (np.eye(2), np.eye(5, 40), 1.2 ** np.arange(900.0)[:, None]):
        assert fit_method(name, points).k >= 1
    for scale in (2.0**400, 2.0**-400):
        assert is_same_partition(
            fit_method(name, ROWS * scale).labels, fit_method(name, ROWS).labels
        )


@parametrize_methods
@pytest.mark.parametrize("value", [0, -1, np.nan, "wide"])
def test_invalid_option_error_names_option(name, value):
    for option in EXPLICIT_OPTIONS[name]:
        with pytest.raises(covey.InputError, match=option):
            fit_method(name, ROWS, options={option: value})


@parametrize_with_checks(
    [
        covey.DBSCAN(),
        covey.HDBSCAN(),
        covey.MeanShift(),
        covey.SpectralClustering(2),
        covey.SpectralClustering(2, affinity="nearest_neighbors"),
    ]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)
