import numpy as np
import pytest

from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.base import FitRequest
from covey.selection.limits import SearchLimits
from covey.selection.select import select_clustering


def build_four_blobs(feature_count):
    rng = np.random.default_rng(0)
    centers = 12 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ np.eye(2, feature_count)
    points = centers.repeat(45, axis=0) + rng.normal(size=(180, feature_count))
    return Features.from_numbers(points)


@pytest.mark.parametrize("feature_count", [2, 6])
@pytest.mark.parametrize(
    ("k_range", "expected"),
    [(range(1, 9), {4}), (range(2, 4), {2, 3}), (range(9, 12), {9, 10, 11}), (range(5, 6), {5})],
)
def test_k_range_restricts_the_selection(feature_count, k_range, expected):
    selection = select_clustering(build_four_blobs(feature_count), FitRequest(), k_range=k_range)
    assert selection.fit.k in expected
    assert {scored.candidate.k for scored in selection.ranking} <= set(k_range)


@pytest.mark.parametrize("method", ["kmeans", "ward", "leiden"])
def test_k_range_applies_to_a_requested_method(method):
    selection = select_clustering(build_four_blobs(2), FitRequest(), method, k_range=range(6, 9))
    assert selection.method == method
    assert selection.fit.k in range(6, 9)


def test_k_range_applies_to_data_without_clusters():
    features = Features.from_numbers(np.random.default_rng(0).normal(size=(200, 2)))
    selection = select_clustering(features, FitRequest(), k_range=range(8, 11))
    assert selection.fit.k in range(8, 11)
    assert selection.verdict.kind == "none"


def test_long_k_range_is_thinned_but_keeps_its_bounds():
    k_values = SearchLimits(k_range=range(2, 501)).list_k_values()
    assert (k_values[0], k_values[-1]) == (2, 500)
    assert len(k_values) <= 30


@pytest.mark.parametrize(
    ("k", "method", "k_range", "message"),
    [
        (None, "auto", range(5, 3), "non-empty"),
        (None, "auto", range(2, 9, 2), "step 1"),
        (None, "auto", range(200, 300), "n_samples=180"),
        (3, "auto", range(2, 5), "fixed k"),
        (None, "dbscan", range(2, 5), "Leave out k=2-4"),
    ],
)
def test_invalid_k_range_is_rejected(k, method, k_range, message):
    with pytest.raises(InputError, match=message):
        select_clustering(build_four_blobs(2), FitRequest(k), method, k_range=k_range)
