"""Automatic `eps` and `bandwidth` where distances concentrate."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.registry import METHODS

pytestmark = pytest.mark.parametrize("method", ["dbscan", "meanshift"])


def generate_wide_blobs(row_count, column_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=row_count)
    centers = rng.normal(0, 10 / column_count**0.5, (4, column_count))
    return rng.normal(size=(row_count, column_count)) + centers[labels], labels


def fit_labels(method, points, weights=None):
    return METHODS[method].fit(Features.from_numbers(points), FitRequest(weights=weights)).labels


def test_workflow_finds_four_clusters_in_100_columns(method):
    points, labels = generate_wide_blobs(400, 100)
    result = covey.cluster(points, method=method)
    assert (result.k, result.verdict) == (4, "distinct")
    assert adjusted_rand_score(labels, result.labels) > 0.95
    np.testing.assert_array_equal(result.assign(points).labels, result.labels)


@pytest.mark.parametrize("shape", [(600, 50), (160, 200)])
def test_clusters_ignore_row_order_and_weight_scale(method, shape):
    points, expected = generate_wide_blobs(*shape)
    labels = fit_labels(method, points)
    assert adjusted_rand_score(expected, labels) > 0.9
    assert adjusted_rand_score(labels, fit_labels(method, points[::-1])[::-1]) == 1
    assert adjusted_rand_score(labels, fit_labels(method, points, np.full(shape[0], 64.0))) == 1


@pytest.mark.parametrize("column_count", [20, 100])
@pytest.mark.parametrize("distribution", ["uniform", "lognormal", "factor"])
def test_unimodal_data_gives_one_cluster(method, distribution, column_count):
    rng, shape = np.random.default_rng(0), (500, column_count)
    if distribution == "factor":
        points = rng.normal(size=shape) + np.outer(*(rng.normal(size=size) for size in shape))
    else:
        points = getattr(rng, distribution)(size=shape)
    assert fit_labels(method, points).max() == 0
