"""The graph kernels against naive versions, and the guarantees of the Leiden algorithm."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import generate_clusters
from covey.methods.graph import leiden
from covey.methods.graph.affinity import Graph
from covey.methods.graph.leiden import compute_modularity, run_leiden
from covey.methods.graph.merging import absorb_communities, merge_communities
from covey.methods.graph.point_graph import build_point_graph
from covey.methods.graph.resolution_sweep import find_communities
from tests.method_cases import is_same_partition
from tests.naive import graph as naive


def to_graph(adjacency):
    matrix = sparse.csr_array(adjacency)
    return Graph(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)


def to_matrix(graph):
    return sparse.csr_array((graph.weights, graph.indices, graph.indptr), (graph.node_count,) * 2)


def generate_adjacency(node_count, mean_degree, seed):
    """Generate a weighted graph with hubs and self-loops, and with isolated nodes if sparse."""
    rng = np.random.default_rng(seed)
    activities = rng.pareto(2, node_count) + 0.5
    probabilities = np.outer(activities, activities) * mean_degree / activities.sum()
    upper = np.triu(rng.uniform(0.1, 1, probabilities.shape))
    upper *= rng.random(probabilities.shape) < probabilities / activities.mean()
    return upper + upper.T


@pytest.fixture(params=["small graph", "large graph"])
def _either_code_path(request, monkeypatch):
    if request.param == "large graph":
        monkeypatch.setattr(leiden, "_MAX_CACHED_NODES", 20)
        monkeypatch.setattr(leiden, "_NODES_PER_BLOCK", 16)


def test_fuzzy_graph_matches_naive_version():
    points = generate_clusters(200, 6, 3)[0]
    matrix = to_matrix(build_point_graph(points))
    assert matrix.has_canonical_format and not (matrix != matrix.T).nnz
    np.testing.assert_allclose(matrix.toarray(), naive.build_fuzzy_adjacency(points, 15), atol=1e-3)


@pytest.mark.parametrize("resolution", [0.3, 1, 4])
def test_modularity_matches_naive_version(resolution):
    adjacency, labels = generate_adjacency(80, 3, 0), np.random.default_rng(0).integers(5, size=80)
    assert compute_modularity(to_graph(adjacency), labels, resolution) == pytest.approx(
        naive.compute_modularity(adjacency, labels, resolution)
    )


def test_modularity_matches_networkx_and_reaches_karate_club_optimum():
    networkx = pytest.importorskip("networkx")
    club = networkx.karate_club_graph()
    graph = to_graph(networkx.to_numpy_array(club, weight=None))
    labels = find_communities(graph, 1, np.random.default_rng(0))
    communities = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    expected = networkx.community.modularity(club, communities, weight=None)
    assert compute_modularity(graph, labels) == pytest.approx(expected)
    assert expected == pytest.approx(0.4198, abs=1e-4)


@pytest.mark.parametrize("resolution", [0.5, 1, 2])
def test_modularity_is_near_exhaustive_optimum(resolution):
    shortfalls = []
    for seed in range(20):
        adjacency = generate_adjacency(8, 4, seed)
        labels = find_communities(to_graph(adjacency), resolution, np.random.default_rng(seed))
        optimum = naive.find_max_modularity(adjacency, resolution)
        shortfalls.append(optimum - naive.compute_modularity(adjacency, labels, resolution))
    assert np.sum(np.abs(shortfalls) < 1e-12) >= 18 and np.mean(shortfalls) < 0.003


@pytest.mark.usefixtures("_either_code_path")
@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_mean_modularity_matches_naive_leiden(resolution):
    differences = []
    for seed in range(8):
        adjacency, rng = generate_adjacency(150, 5, seed), np.random.default_rng(seed)
        expected = np.arange(150)
        for _ in range(2):
            expected = naive.run_leiden_iteration(adjacency, resolution, expected, rng)
        actual = run_leiden(to_graph(adjacency), resolution, rng)
        differences.append(
            naive.compute_modularity(adjacency, actual, resolution)
            - naive.compute_modularity(adjacency, expected, resolution)
        )
    assert abs(np.mean(differences)) < 0.005


@pytest.mark.usefixtures("_either_code_path")
@pytest.mark.parametrize("resolution", [0.1, 1, 5])
@pytest.mark.parametrize("mean_degree", [1, 3, 10])
def test_communities_are_connected_and_separated(resolution, mean_degree):
    for seed in range(10):
        adjacency, rng = generate_adjacency(300, mean_degree, seed), np.random.default_rng(seed)
        initial_labels = rng.integers(4, size=300) if seed % 2 else None  # Disconnected at first.
        labels = run_leiden(to_graph(adjacency), resolution, rng, 1, initial_labels)
        internal = adjacency * (labels[:, None] == labels)
        assert connected_components(internal)[0] == labels.max() + 1
        membership = np.eye(labels.max() + 1)[labels]
        gains = membership.T @ naive.build_modularity_matrix(adjacency, resolution) @ membership
        assert np.triu(gains, 1).max() < 1e-12  # No merge increases the modularity.


@pytest.mark.usefixtures("_either_code_path")
def test_iterations_never_decrease_modularity_and_end_node_optimal():
    adjacency, rng = generate_adjacency(200, 6, 0), np.random.default_rng(0)
    graph, labels, modularities = to_graph(adjacency), None, []
    for _ in range(30):
        labels = run_leiden(graph, 1, rng, 1, labels)
        modularities.append(compute_modularity(graph, labels))
    assert np.diff(modularities).min() > -1e-12 and modularities[-1] > modularities[0]
    gains = naive.build_modularity_matrix(adjacency, 1) * (1 - np.eye(200))
    totals = gains @ np.eye(200)[labels]
    np.testing.assert_allclose(totals[np.arange(200), labels], totals.max(axis=1), atol=1e-12)


def test_merges_match_naive_version():
    adjacency, labels = generate_adjacency(120, 12, 0), np.arange(120) % 15
    label_maps = list(merge_communities(to_graph(adjacency), labels, np.zeros((120, 1))))
    assert len(label_maps) == 15
    for k in (1, 2, 5, 14):
        assert is_same_partition(
            label_maps[-k][labels], naive.merge_communities(adjacency, labels, k)
        )


def test_undersized_communities_merge_first():
    labels = np.repeat(np.arange(5), [40, 40, 3, 35, 2])
    graph = to_graph(generate_adjacency(120, 12, 0))
    finest_map = next(merge_communities(graph, labels, np.zeros((120, 1)), min_size=10))
    assert finest_map.max() == 2 and np.bincount(finest_map[labels]).min() >= 35


def test_small_communities_join_by_edges_or_else_by_nearest_mean():
    # Three components on a line. Only the first two contain a large community.
    components = np.repeat([0, 1, 2], [100, 100, 20])
    points = np.random.default_rng(0).normal(size=(220, 2))
    points[:, 0] += np.array([0, 100, 130])[components]
    labels = np.arange(220)
    labels[:10], labels[100:110] = 0, 100
    labels = np.unique(labels, return_inverse=True)[1]
    merged = absorb_communities(build_point_graph(points), labels, points, np.ones(220), 2)
    assert adjusted_rand_score(merged, components > 0) == 1
