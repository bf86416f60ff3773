import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.neighbors import boruvka, kd_tree
from covey.neighbors.boruvka import compute_spanning_tree
from covey.neighbors.core_distances import compute_core_distances, compute_mutual_reachability_tree
from covey.neighbors.kd_tree import build_kd_tree
from covey.neighbors.knn import find_nearest_neighbors
from covey.neighbors.union_find import build_linkage_matrix
from tests.naive import neighbors as naive

METRICS = "euclidean sqeuclidean manhattan chebyshev cosine correlation haversine hamming gower"


def generate_spaces():
    rng = np.random.default_rng(0)
    for metric in METRICS.split():
        points = rng.normal(size=(330, 2 if metric == "haversine" else 4))
        if metric == "haversine":
            points[:, 0] = np.arctan(points[:, 0])
        if metric == "gower":
            points[rng.random(len(points)) < 0.2, 1] = np.nan
        yield pytest.param(build_space(points, metric), id=metric)
    points = rng.normal(size=(150, 3))
    yield pytest.param(build_space(cdist(points, points), "precomputed"), id="precomputed")
    for row_count in (2, 31, 32, 33, 64, 65, 97, 1100):
        yield pytest.param(build_space(rng.standard_t(2, (row_count, 2))), id=f"{row_count} rows")
    yield pytest.param(build_space(rng.integers(0, 4, (900, 3))), id="duplicates")
    mixed = np.column_stack([rng.normal(size=1000), rng.integers(0, 3, (1000, 2))])
    mixed[rng.random(mixed.shape) < 0.1] = np.nan
    yield pytest.param(build_space(mixed, "gower"), id="missing values and duplicates")
    yield pytest.param(build_space(np.ones((200, 2))), id="one point")
    yield pytest.param(build_space(np.arange(500.0)[:, None] ** 2), id="sorted")
    for column_count in (9, 10):  # From 10 columns, Borůvka starts from k-NN lists.
        yield pytest.param(
            build_space(rng.integers(0, 3, (500, column_count))), id=f"{column_count} columns"
        )
    yield pytest.param(build_space(rng.integers(0, 3, (400, 40)).astype("f4")), id="wide float32")


@pytest.mark.parametrize("space", list(generate_spaces()))
@pytest.mark.parametrize("neighbor_count", [1, 2, 40])
def test_neighbors_match_stable_sort(space, neighbor_count):
    neighbor_count = min(neighbor_count, len(space))
    matrix = compute_distance_matrix(space, space)
    queries = space.take_rows(np.arange(0, len(space), 7))
    indices, distances = find_nearest_neighbors(space, neighbor_count, queries)
    expected = naive.find_nearest_neighbors(matrix[::7], neighbor_count)
    np.testing.assert_array_equal(indices, expected[0])
    np.testing.assert_allclose(distances, expected[1], rtol=1e-6)

    np.fill_diagonal(matrix, -1)
    indices, distances = find_nearest_neighbors(space, neighbor_count)
    expected = naive.find_nearest_neighbors(matrix, neighbor_count)
    np.testing.assert_array_equal(indices, expected[0])
    np.testing.assert_allclose(distances, expected[1].clip(0), rtol=1e-6)


@pytest.mark.parametrize("space", list(generate_spaces()))
@pytest.mark.parametrize("min_samples", [1, 6])
def test_spanning_tree_is_minimal(space, min_samples):
    core_distances = find_nearest_neighbors(space, min(min_samples, len(space)))[1][:, -1]
    matrix = naive.compute_mutual_reachability(
        compute_distance_matrix(space, space), core_distances
    )
    tree = compute_spanning_tree(space, core_distances if min_samples > 1 else None)
    np.testing.assert_allclose(tree.lengths, naive.compute_spanning_tree_lengths(matrix), rtol=1e-6)
    np.testing.assert_allclose(tree.lengths, matrix[tree.sources, tree.targets], rtol=1e-6)
    assert build_linkage_matrix(tree.sources, tree.targets, tree.lengths)[-1, 3] == len(space)


@pytest.mark.parametrize("space", list(generate_spaces()))
@pytest.mark.parametrize("fraction", [0.01, 0.3, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_weighted_core_distances_match_repeated_rows(space, fraction, weighted):
    rng = np.random.default_rng(0)
    repeats = rng.choice([1, 2, 40], len(space), p=[0.6, 0.38, 0.02]) if weighted else 1
    matrix = compute_distance_matrix(space, space)
    np.fill_diagonal(matrix, 0)
    matrix = np.sort(matrix.repeat(repeats, axis=1), axis=1)
    min_samples = int(np.ceil(fraction * matrix.shape[1]))
    actual = compute_core_distances(
        space, build_kd_tree(space), min_samples, repeats * 1.0 if weighted else None
    )
    np.testing.assert_allclose(actual, matrix[:, min_samples - 1], rtol=1e-6)


@pytest.mark.parametrize("space", list(generate_spaces()))
@pytest.mark.parametrize("min_samples", [2, 64, 65])
@pytest.mark.parametrize("weighted", [False, True])
def test_shared_search_matches_separate_core_distances_and_tree(space, min_samples, weighted):
    weights = np.random.default_rng(0).lognormal(0, 1.5, len(space)) if weighted else None
    min_samples, tree = (
        min(min_samples, weights.sum() if weighted else len(space)),
        build_kd_tree(space),
    )
    core_distances, edges = compute_mutual_reachability_tree(space, tree, min_samples, weights)
    np.testing.assert_allclose(
        core_distances, compute_core_distances(space, tree, min_samples, weights), rtol=1e-6
    )
    np.testing.assert_allclose(
        edges.lengths, compute_spanning_tree(space, core_distances).lengths, rtol=1e-6
    )


def test_precomputed_queries_match_scipy():
    rng = np.random.default_rng(1)
    training, queries = rng.normal(size=(90, 3)), rng.normal(size=(140, 3))
    space = build_space(cdist(training, training), "precomputed")
    indices, _ = find_nearest_neighbors(space, 3, space.metric.transform(cdist(queries, training)))
    np.testing.assert_array_equal(indices, KDTree(training).query(queries, 3)[1])


def test_large_input_matches_scipy():
    points = np.random.default_rng(2).standard_t(3, (70_000, 2))
    indices, _ = find_nearest_neighbors(build_space(points), 3)
    np.testing.assert_array_equal(indices, KDTree(points).query(points, 3)[1])


def test_linkage_matrix_matches_single_linkage():
    points = np.random.default_rng(3).normal(size=(2500, 3))
    tree = compute_spanning_tree(build_space(points))
    linkage_matrix = build_linkage_matrix(tree.sources, tree.targets, tree.lengths)
    np.testing.assert_allclose(linkage_matrix, hierarchy.linkage(points, "single"))


@pytest.mark.parametrize("column_count", [2, 10])
def test_spanning_tree_is_minimal_when_components_cross_spans(column_count, monkeypatch):
    monkeypatch.setattr(boruvka, "ROWS_PER_SPAN", 64)
    monkeypatch.setattr(kd_tree, "_MIN_FILTER_ELEMENTS", 0)
    monkeypatch.setenv("COVEY_THREADS", "3")
    points = np.random.default_rng(5).integers(0, 80 // column_count, (900, column_count))
    expected = naive.compute_spanning_tree_lengths(cdist(points, points))
    np.testing.assert_allclose(compute_spanning_tree(build_space(points)).lengths, expected)


def test_tie_breaking_is_independent_of_thread_count(monkeypatch):
    monkeypatch.setattr(boruvka, "ROWS_PER_SPAN", 512)
    space = build_space(np.random.default_rng(4).integers(0, 60, (6000, 2)))
    trees = []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        trees.append(compute_spanning_tree(space))
    np.testing.assert_array_equal(trees[0].sources, trees[1].sources)
    np.testing.assert_array_equal(trees[0].targets, trees[1].targets)


def test_single_row_is_accepted_and_invalid_input_rejected():
    space = build_space(np.zeros((1, 2)))
    assert len(compute_spanning_tree(space).lengths) == 0
    assert find_nearest_neighbors(space, 1)[0].tolist() == [[0]]
    with pytest.raises(InputError, match="n_neighbors=2"):
        find_nearest_neighbors(space, 2)
    with pytest.raises(InputError, match="core distance"):
        compute_spanning_tree(build_space(np.eye(3)), np.array([0, np.nan, 1]))
    for targets in ([1, 1], [1, 3]):
        with pytest.raises(InputError, match="spanning tree"):
            build_linkage_matrix(np.zeros(2, int), np.array(targets), np.ones(2))
