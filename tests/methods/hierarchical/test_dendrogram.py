"""Invariants of every hierarchical method, and dendrogram cuts."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.hierarchical.agglomerative import LINKAGES
from covey.methods.hierarchical.dendrogram import Dendrogram, recut_dendrogram
from covey.methods.registry import get_method
from tests.naive.hierarchical import is_same_partition

ROWS = generate_clusters(200, 3, 4)[0]
parametrize_methods = pytest.mark.parametrize("method", [*LINKAGES, "divisive"])


def fit_method(method, rows=ROWS, k=None, height=None, **request):
    options = {} if height is None else {"height": height}
    features = Features.from_numbers(rows)
    return get_method(method).fit(features, FitRequest(k, options=options, **request))


@parametrize_methods
def test_recut_matches_direct_fit(method):
    initial_fit = fit_method(method)
    assert initial_fit.k == 2
    for cut in ({"k": 1}, {"k": 5}, {"k": 77}, {"k": 200}, {"height": 1.5}):
        recut_fit, direct_fit = (
            recut_dendrogram(recut_dendrogram(initial_fit, 3), **cut),
            fit_method(method, **cut),
        )
        assert np.array_equal(recut_fit.labels, direct_fit.labels)
        assert recut_fit.settings == direct_fit.settings
        assert len(set(recut_fit.labels)) == cut.get("k", recut_fit.k) == recut_fit.k
        assert np.array_equal(recut_fit.model.assign(Features.from_numbers(ROWS)), recut_fit.labels)


@parametrize_methods
def test_linkage_matrix_is_valid_and_reproduces_cut(method):
    result = fit_method(method, k=4)
    matrix = result.details["tree"].matrix
    assert hierarchy.is_valid_linkage(matrix)
    assert hierarchy.is_monotonic(matrix) or method in ("centroid", "median")
    assert np.array_equal(Dendrogram(matrix).cut(4), result.labels)
    for height in (0, *matrix[::9, 2]):
        expected = hierarchy.fcluster(matrix, height, "distance")
        assert is_same_partition(Dendrogram(matrix).cut(height=height), expected)


@parametrize_methods
def test_weights_match_repeated_and_removed_rows(method):
    weights = np.random.default_rng(0).integers(0, 4, len(ROWS))
    weighted = fit_method(method, k=6, weights=weights.astype(float))
    repeated = fit_method(method, np.repeat(ROWS, weights, axis=0), k=6)
    assert is_same_partition(np.repeat(weighted.labels, weights), repeated.labels)
    assert np.array_equal(weighted.model.assign(Features.from_numbers(ROWS)), weighted.labels)
    new_features = Features.from_numbers(generate_clusters(300, 3, 4)[0])
    assert is_same_partition(
        weighted.model.assign(new_features), repeated.model.assign(new_features)
    )


@parametrize_methods
def test_fit_is_invariant_to_row_order_shift_and_threads(method, monkeypatch):
    rows = (np.round(ROWS * 512) / 512).astype(np.float32)
    original, order = rows.copy(), np.random.default_rng(0).permutation(len(rows))
    result = fit_method(method, rows, k=5)
    assert np.array_equal(rows, original)
    assert is_same_partition(fit_method(method, rows[order], k=5).labels, result.labels[order])
    assert is_same_partition(fit_method(method, rows + np.float32(4096), k=5).labels, result.labels)
    monkeypatch.setenv("COVEY_THREADS", "3")
    assert np.array_equal(
        fit_method(method, rows, k=5).details["tree"].matrix, result.details["tree"].matrix
    )


@parametrize_methods
def test_fit_handles_single_and_duplicate_rows(method):
    assert fit_method(method, np.ones((1, 3))).labels.tolist() == [0]
    assert fit_method(method, np.ones((5, 2)), k=3).k == 3
    duplicated = np.repeat(ROWS[:4], 30, axis=0)
    assert is_same_partition(fit_method(method, duplicated, k=4).labels, np.repeat(range(4), 30))
    assert fit_method(method, duplicated, height=0).k == 4


@pytest.mark.parametrize("method", ["ward", "average", "lumbermark", "divisive"])
def test_cosine_is_invariant_to_row_norm(method):
    lengths = 2.0 ** np.random.default_rng(0).integers(-5, 5, (len(ROWS), 1))
    scaled = fit_method(method, ROWS * lengths, k=4, metric="cosine")
    assert is_same_partition(scaled.labels, fit_method(method, k=4, metric="cosine").labels)


def test_each_divisive_split_is_two_means_fixed_point():
    matrix = fit_method("divisive").details["tree"].matrix
    members = [[row] for row in range(len(ROWS))]
    for left, right, height, _ in matrix:
        children = members[int(left)], members[int(right)]
        members.append(children[0] + children[1])
        rows = ROWS[members[-1]]
        assert height == pytest.approx(np.sqrt(2 * ((rows - rows.mean(axis=0)) ** 2).sum()))
        distances = [np.linalg.norm(rows - ROWS[child].mean(axis=0), axis=1) for child in children]
        assert np.argmin(distances, axis=0).tolist() == [0] * len(children[0]) + [1] * len(
            children[1]
        )


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({}, "exactly one"),
        ({"k": 2, "height": 1.0}, "exactly one"),
        ({"k": 0}, "integer >= 1"),
        ({"k": 201}, "n_samples=200"),
        ({"height": np.nan}, ">= 0"),
        ({"height": -1}, ">= 0"),
    ],
)
def test_invalid_cut_raises(cut, message):
    with pytest.raises(InputError, match=message):
        recut_dendrogram(fit_method("ward"), **cut)


def test_missing_or_invalid_dendrogram_raises():
    with pytest.raises(InputError, match="hierarchical"):
        recut_dendrogram(FitResult(np.zeros(3, int), None), 2)
    with pytest.raises(InputError, match="before it is formed"):
        Dendrogram(np.array([[0, 7, 1.0, 2]]))
