import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import AgglomerativeClustering, InputError
from covey.methods.hierarchical import connectivity
from tests.naive.hierarchical import is_same_partition

ROWS = generate_clusters(150, 3, 4)[0]


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_clusters": 7, "linkage": "complete", "metric": "l1"},
        {"n_clusters": 5, "linkage": "average", "metric": "cosine"},
        {"n_clusters": 5, "linkage": "average", "metric": "canberra"},
        {"n_clusters": 4, "linkage": "single"},
        {"n_clusters": None, "distance_threshold": 6.0},
        {"n_clusters": None, "distance_threshold": 0},
        {"n_clusters": 6, "connectivity": kneighbors_graph(ROWS, 70)},
    ],
)
def test_fit_matches_sklearn(parameters):
    actual = AgglomerativeClustering(**parameters).fit(ROWS)
    expected = cluster.AgglomerativeClustering(compute_distances=True, **parameters).fit(ROWS)
    assert is_same_partition(actual.labels_, expected.labels_)
    assert np.array_equal(actual.labels_, expected.labels_) or actual.linkage == "single"
    assert np.array_equal(np.sort(actual.children_), np.sort(expected.children_))
    np.testing.assert_allclose(actual.distances_, expected.distances_, rtol=1e-8)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_"):
        assert getattr(actual, name) == getattr(expected, name)
    assert np.array_equal(actual.predict(ROWS), actual.labels_)


@pytest.mark.filterwarnings("ignore:the number of connected components")
@pytest.mark.parametrize(
    "parameters",
    [
        {"linkage": "ward"},
        {"linkage": "ward", "compute_full_tree": False},
        {"linkage": "average", "metric": "cosine"},
        {"linkage": "average", "metric": "precomputed"},
        {"linkage": "complete", "metric": "l1"},
        {"linkage": "complete", "metric": lambda a, b: abs(a - b).max()},
        {"linkage": "single"},
    ],
)
@pytest.mark.parametrize("neighbors", [2, 12, 149])
def test_connectivity_merges_match_sklearn(parameters, neighbors, monkeypatch):
    monkeypatch.setattr(connectivity, "_MERGES_PER_CALL", 50)
    rows = cdist(ROWS, ROWS) if parameters.get("metric") == "precomputed" else ROWS
    parameters = {"n_clusters": 6, "connectivity": kneighbors_graph(ROWS, neighbors), **parameters}
    actual = AgglomerativeClustering(**parameters).fit(rows)
    expected = cluster.AgglomerativeClustering(compute_distances=True, **parameters).fit(rows)
    merge_count = len(expected.children_)
    assert np.array_equal(actual.children_[:merge_count], np.sort(expected.children_))
    np.testing.assert_allclose(actual.distances_[:merge_count], expected.distances_, rtol=1e-8)
    assert actual.n_connected_components_ == expected.n_connected_components_
    assert np.array_equal(actual.labels_, expected.labels_) or actual.linkage == "single"


def test_image_segmentation_with_ties_matches_sklearn():
    pixels = np.random.default_rng(0).integers(0, 5, (20 * 30, 1))
    parameters = {"n_clusters": 9, "connectivity": grid_to_graph(20, 30)}
    expected = cluster.AgglomerativeClustering(**parameters).fit(pixels)
    assert np.array_equal(
        AgglomerativeClustering(**parameters).fit_predict(pixels), expected.labels_
    )


def test_disconnected_graph_warns():
    with pytest.warns(UserWarning, match="connected components .* is 5"):
        model = AgglomerativeClustering(5, connectivity=np.eye(5)).fit(ROWS[:5])
    assert sorted(model.labels_) == list(range(5))


def test_distance_threshold_is_exclusive():
    model = AgglomerativeClustering(None, linkage="single", distance_threshold=2)
    assert model.fit([[0], [1], [3]]).n_clusters_ == 2


def test_predict_accepts_precomputed_distances():
    new_rows = generate_clusters(40, 3, 4)[0] + 0.5
    precomputed = AgglomerativeClustering(4, linkage="average", metric="precomputed")
    euclidean = AgglomerativeClustering(4, linkage="average").fit(ROWS)
    assert np.array_equal(
        precomputed.fit(cdist(ROWS, ROWS)).predict(cdist(new_rows, ROWS)),
        euclidean.predict(new_rows),
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"distance_threshold": 1.0}, "Exactly one"),
        ({"metric": "manhattan"}, "euclidean"),
        ({"linkage": "genie", "connectivity": np.eye(150)}, "connectivity"),
        ({"connectivity": np.eye(149)}, "shape"),
        ({"connectivity": np.eye(150), "metric": "cosine"}, "euclidean"),
    ],
)
def test_invalid_parameters_raise_input_error(parameters, message):
    with pytest.raises(InputError, match=message):
        AgglomerativeClustering(**parameters).fit(ROWS)
