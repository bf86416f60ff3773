import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import covey
from benchmarks.data import generate_clusters
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.neighbors.reachability import compute_reachability_graph
from tests.method_cases import is_same_partition
from tests.naive.optics import compute_ordering


def generate_points(row_count, seed=0, column_count=3):
    return generate_clusters(row_count, column_count, 4, seed)[0].astype(np.float64)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "gower", "precomputed"])
@pytest.mark.parametrize("seed", range(4))
def test_ordering_matches_naive_version_including_ties(metric, seed):
    rng = np.random.default_rng(seed)
    points = (generate_points(rng.integers(10, 200), seed) * rng.choice([1, 50])).round()
    if metric == "precomputed":
        points = np.abs(points[:, None] - points).sum(axis=2)
    space = build_space(points, metric)
    distances = compute_distance_matrix(space, space)
    weights = rng.integers(1, 4, len(points)) * 1.0 if seed % 2 else None
    max_eps = np.quantile(distances, 0.1) * 1.0001 if seed > 1 else np.inf
    graph = compute_reachability_graph(space, 4, max_eps, weights)
    ordering, cores, reachabilities, predecessors = compute_ordering(distances, 4, max_eps, weights)
    np.testing.assert_array_equal(graph.ordering, ordering)
    np.testing.assert_array_equal(graph.predecessors, predecessors)
    np.testing.assert_allclose(
        [graph.core_distances, graph.reachabilities], [cores, reachabilities]
    )


def test_box_hierarchy_gives_the_ordering_of_an_exhaustive_search():
    points = (generate_points(2500, column_count=2) * 40).round()  # Has several levels of boxes.
    space = build_space(points)
    exhaustive = build_space(compute_distance_matrix(space, space), "precomputed")
    graph, expected = (compute_reachability_graph(rows, 6) for rows in (space, exhaustive))
    np.testing.assert_equal(vars(graph), vars(expected))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"min_samples": 0.03, "min_cluster_size": 0.1, "xi": 0.1},
        {"max_eps": 1.0, "predecessor_correction": False, "p": 1},
        {"cluster_method": "dbscan", "eps": 0.8},
    ],
    ids=str,
)
def test_estimator_matches_scikit_learn(params):
    points = generate_points(300)
    model, expected = (
        type_(**params).fit(points) for type_ in (covey.OPTICS, sklearn.cluster.OPTICS)
    )
    for name in (name for name in vars(expected) if name.endswith("_")):
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), err_msg=name)
    np.testing.assert_array_equal(model.predict(points), model.labels_)
    assert model.predict([[1e3, 0, 0]]).tolist() == [-1]


def test_sparse_rows_give_the_dense_ordering():
    matrix = sparse.random_array((60, 4000), density=0.002, format="csr", rng=0)
    model, expected = covey.OPTICS().fit(matrix), covey.OPTICS().fit(matrix.toarray())
    np.testing.assert_allclose(np.sort(model.reachability_), np.sort(expected.reachability_))


def test_estimator_passes_scikit_learn_checks():
    reason = "The ordering depends on the order of the rows, which these checks shuffle."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(covey.OPTICS(), expected_failed_checks=dict.fromkeys(names, reason))


def test_method_finds_clusters_of_different_density_and_plots_them(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], 150)
    points = rng.random((450, 2)) * np.array([[0.2], [1], [3]])[truth] + 8 * truth[:, None]
    result = covey.cluster(points, method="optics")
    assert is_same_partition(result.labels, truth)
    np.testing.assert_array_equal(result.assign(points).labels, result.labels)
    assert [len(trace.x) for trace in covey.plot.reachability(result).data].count(150) == 2
    result.write(tmp_path)
    assert "Reachability" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"min_samples": 40}, "min_samples=40"),
        ({"min_cluster_size": 40}, "min_cluster_size=40"),
        ({"cluster_method": "dbscan", "eps": 2, "max_eps": 1}, "max_eps=1"),
    ],
)
def test_impossible_parameters_are_named(params, message):
    with pytest.raises(covey.InputError, match=message):
        covey.OPTICS(**params).fit(generate_points(30))
