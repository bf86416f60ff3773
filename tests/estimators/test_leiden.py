import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import InputError, Leiden
from tests.method_cases import fit_by_name, is_same_partition
from tests.naive import graph as naive

POINTS = generate_clusters(300, 5, 4)[0]
DIRECTED_GRAPH = sparse.csr_array(kneighbors_graph(POINTS, 8))
CLIQUE_LABELS = np.arange(6).repeat(5)
RING_OF_CLIQUES = np.maximum(
    np.kron(np.eye(6), 1 - np.eye(5)), np.roll(np.eye(30), 1, 0) + np.roll(np.eye(30), -1, 0)
)


def fit_graph(adjacency, weights=None, **parameters):
    return Leiden(affinity="precomputed", random_state=0, **parameters).fit(
        adjacency, None, weights
    )


@parametrize_with_checks([Leiden(), Leiden(2, resolution=1)])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [None, 6])
def test_estimator_matches_registry_method(k):
    model = Leiden(k, n_neighbors=7, random_state=0).fit(sparse.csr_array(POINTS))
    expected = fit_by_name("leiden", POINTS, k=k, neighbors=7).fitted
    np.testing.assert_array_equal(model.labels_, expected.labels)
    assert (model.n_clusters_, model.resolution_) == (expected.k, expected.settings["resolution"])
    assert model.neighbor_recall_ == 1


@pytest.mark.parametrize("convert", [np.float32, np.bool, sparse.coo_array, sparse.csc_matrix])
@pytest.mark.parametrize("parameters", [{"resolution": 1}, {"n_clusters": 6}])
def test_precomputed_graph_gives_cliques(convert, parameters):
    model = fit_graph(convert(RING_OF_CLIQUES), **parameters)
    assert is_same_partition(model.labels_, CLIQUE_LABELS)
    np.testing.assert_array_equal(model.predict(convert(RING_OF_CLIQUES)), model.labels_)


@pytest.mark.parametrize("scale", [2.0**-1000, 1, 2.0**1020])
def test_directed_graph_is_symmetrized_at_any_scale(scale):
    symmetric = (DIRECTED_GRAPH + DIRECTED_GRAPH.T).toarray()
    model = fit_graph(DIRECTED_GRAPH * scale, resolution=2)
    np.testing.assert_array_equal(model.labels_, fit_graph(symmetric, resolution=2).labels_)
    assert model.modularity_ == pytest.approx(naive.compute_modularity(symmetric, model.labels_, 2))


def test_stored_zeros_are_not_edges_and_input_is_preserved():
    adjacency = sparse.csr_array(RING_OF_CLIQUES + 1)
    adjacency.data -= 1
    adjacency.data.flags.writeable = False
    assert is_same_partition(fit_graph(adjacency, n_clusters=6).labels_, CLIQUE_LABELS)
    assert adjacency.nnz == 900


def test_weights_scale_edges_and_zero_weight_nodes_are_predicted():
    weights = np.random.default_rng(0).uniform(1, 2, 30)
    weights[[2, 7]] = 0
    model = fit_graph(RING_OF_CLIQUES, weights, resolution=1)
    assert is_same_partition(model.labels_, CLIQUE_LABELS)
    scaled = RING_OF_CLIQUES * np.sqrt(np.outer(weights, weights))
    assert model.modularity_ == pytest.approx(naive.compute_modularity(scaled, model.labels_))


def test_predict_sums_edges_by_cluster_and_labels_isolated_rows_as_noise():
    model, edges = fit_graph(RING_OF_CLIQUES, resolution=1), np.zeros((2, 30))
    edges[0, [0, 5, 6]] = 1.5, 1, 1
    assert model.predict(edges).tolist() == [model.labels_[5], -1]


@pytest.mark.parametrize(("k", "expected_count"), [(None, 30_006), (6, 6), (3000, 3000)])
def test_isolated_nodes_take_linear_memory(k, expected_count):
    adjacency = sparse.block_diag([RING_OF_CLIQUES, sparse.csr_array((30_000, 30_000))])
    model = fit_graph(adjacency, n_clusters=k, resolution=1)
    assert model.n_clusters_ == len(set(model.labels_)) == expected_count


def test_graph_without_edges_gives_singletons():
    model = fit_graph(np.zeros((4, 4)))
    assert model.n_clusters_ == 4 and model.modularity_ == 0


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [(np.ones((3, 4)), "square"), (-np.ones((3, 3)), "Negative"), (np.ones((2, 2)), "n_clusters")],
)
def test_invalid_graph_is_rejected(adjacency, message):
    with pytest.raises(InputError, match=message):
        fit_graph(adjacency, n_clusters=3)
