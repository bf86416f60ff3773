"""Programs written for scikit-learn run after a change of import."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics.cluster
import sklearn.mixture
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey
from benchmarks.data import generate_clusters
from tests.method_cases import ESTIMATORS, build_estimator, is_same_partition

POINTS, LABELS = generate_clusters(120, 3, 3, 0, separation=12)
POINTS = POINTS.astype(np.float64)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(POINTS))
GRAPH = kneighbors_graph(POINTS, 70)
OPTICS_PARAMS = {"min_samples": 5, "max_eps": np.inf, "metric": "minkowski", "p": 2}
OPTICS_PARAMS |= {"metric_params": None, "algorithm": "auto", "leaf_size": 30, "n_jobs": None}


def test_every_public_name_exists():
    assert {*sklearn.cluster.__all__, *sklearn.mixture.__all__} <= {*covey.__all__}
    assert {*sklearn.metrics.cluster.__all__} <= {*covey.metrics.__all__}
    assert covey.Birch is sklearn.cluster.Birch


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("k_means", {"n_clusters": 3, "init": POINTS[:3], "n_init": 1, "return_n_iter": True}),
        ("dbscan", {"eps": 2.5, "p": 1, "sample_weight": WEIGHTS}),
        ("compute_optics_graph", OPTICS_PARAMS),
        ("estimate_bandwidth", {}),
        ("estimate_bandwidth", {"quantile": 0.1, "n_samples": 50, "random_state": 3}),
        ("estimate_bandwidth", {"quantile": 0}),
        ("ward_tree", {"return_distance": True}),
        ("ward_tree", {"connectivity": GRAPH, "n_clusters": 4, "return_distance": True}),
        ("linkage_tree", {"linkage": "average", "affinity": "manhattan"}),
        ("linkage_tree", {"connectivity": GRAPH, "n_clusters": 4}),
    ],
)
def test_function_matches_scikit_learn(name, params):
    results = [getattr(module, name)(POINTS, **params) for module in (covey, sklearn.cluster)]
    if name.endswith("tree"):  # The order of a node's two children is arbitrary.
        results = [(np.sort(children), *others) for children, *others in results]
    items = (result if isinstance(result, tuple) else (result,) for result in results)
    for value, expected in zip(*items, strict=True):
        assert value is None if expected is None else np.allclose(value, expected)


def test_mean_shift_and_spectral_functions_match_scikit_learn():
    affinity = np.exp(-0.05 * covey.metrics.pairwise_distances(POINTS) ** 2)
    modules = (covey, sklearn.cluster)
    assert is_same_partition(*(module.mean_shift(POINTS, bandwidth=4)[1] for module in modules))
    assert is_same_partition(
        *(module.spectral_clustering(affinity, n_clusters=3, random_state=0) for module in modules)
    )


@pytest.mark.parametrize("params", [{}, {"n_local_trials": 3}])
def test_kmeans_plusplus_selects_weighted_rows(params):
    centers, indices = covey.kmeans_plusplus(
        POINTS, 5, sample_weight=LABELS > 0, random_state=0, **params
    )
    np.testing.assert_array_equal(centers, POINTS[indices])
    assert len(set(indices)) == 5 and set(LABELS[indices]) == {1, 2}


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (POINTS > 0, {"metric": "jaccard"}),
        (POINTS, {"n_jobs": 2}),
        (POINTS, {"metric": "minkowski", "p": 3}),
        (POINTS, {"metric": lambda a, b: abs(a[0] - b[0])}),
        (sparse.csr_array(POINTS), {"metric": "cosine"}),
    ],
)
def test_scores_and_distances_accept_scikit_learn_arguments(rows, params):
    modules = (covey.metrics, sklearn.metrics)
    distances = [module.pairwise_distances(rows, **params) for module in modules]
    np.testing.assert_allclose(*distances, atol=1e-6)
    sample = {"sample_size": 60, "random_state": 0}
    scores = [module.silhouette_score(rows, LABELS, **sample, **params) for module in modules]
    np.testing.assert_allclose(*scores, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "OptimalPartition"])
def test_fit_predict_takes_weights_by_position(name):
    weights = 1.0 * (LABELS > 0)
    expected = build_estimator(name, 2).fit(POINTS, sample_weight=weights).predict(POINTS)
    np.testing.assert_array_equal(
        build_estimator(name, 2).fit_predict(POINTS, None, weights), expected
    )


@pytest.mark.parametrize(
    "name",
    [
        *("GaussianMixture", "AgglomerativeClustering", "HDBSCAN"),
        *("MeanShift", "OPTICS", "SpectralClustering"),
    ],
)
def test_routed_weights_reach_only_the_steps_that_request_them(name):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, build_estimator(name)).fit(POINTS, sample_weight=WEIGHTS)
        labels = pipeline.predict(POINTS)
    np.testing.assert_array_equal(
        labels, build_estimator(name).fit_predict(scaler.transform(POINTS))
    )


def test_linkage_takes_scipy_keyword():
    np.testing.assert_allclose(covey.linkage(y=POINTS), hierarchy.linkage(y=POINTS))
    with pytest.raises(covey.InputError, match="exactly one"):
        covey.linkage(POINTS, y=POINTS)
