import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import generate_clusters
from covey import InputError, SpectralClustering
from covey.distances.metric import build_space
from covey.methods.spectral import row_blocks
from covey.methods.spectral.embedding import compute_embedding
from covey.methods.spectral.fit import build_neighbor_graph
from covey.neighbors.knn import find_nearest_neighbors
from tests.naive.density import is_same_partition
from tests.naive.spectral import compute_smallest_eigenpairs

KNN_OPTIONS = {"affinity": "nearest_neighbors", "random_state": 0}


@pytest.mark.parametrize(
    ("row_count", "feature_count", "dense"),
    [(200, 2, False), (201, 2, False), (1200, 2, False), (900, 20, False), (700, 3, True)],
)
def test_eigenvectors_match_naive(row_count, feature_count, dense):
    points, _ = generate_clusters(row_count, feature_count, 4, separation=3)
    graph = build_neighbor_graph(find_nearest_neighbors(build_space(points), 10)[0])
    components = connected_components(graph)[1]
    embedding = compute_embedding(graph.toarray() if dense else graph, components, 6, 0, 1e-8)
    values, vectors = compute_smallest_eigenpairs(graph.toarray(), 6)
    assert embedding.converged
    np.testing.assert_allclose(embedding.eigenvalues, values, rtol=1e-5, atol=1e-10)
    assert subspace_angles(embedding.points, vectors).max() < 0.01


@pytest.mark.parametrize("gamma", [1e-4, 0.05, 1, 5])
def test_dense_solver_converges_from_uniform_to_nearly_disconnected(gamma):
    points = generate_clusters(400, 3, 5, separation=2)[0].clip(-4, 4)
    graph = np.exp(-gamma * cdist(points, points, "sqeuclidean"))
    embedding = compute_embedding(graph, np.zeros(400, int), 6, 0, None)
    assert embedding.converged
    expected = compute_smallest_eigenpairs(graph, 6)[0]
    np.testing.assert_allclose(embedding.eigenvalues, expected, atol=1e-5 * expected[-1] + 1e-12)


def test_repeated_eigenvalues_keep_multiplicity():
    for graph in (np.ones((300, 300)), np.kron(np.eye(6) + 0.01, np.ones((50, 50)))):
        for affinity_matrix in (graph, sparse.csr_array(graph)):
            embedding = compute_embedding(affinity_matrix, np.zeros(300, int), 7, 0, None)
            assert embedding.converged
            np.testing.assert_allclose(
                embedding.eigenvalues, compute_smallest_eigenpairs(graph, 7)[0], atol=1e-6
            )


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0.2},
        {"affinity": "laplacian", "gamma": 0.5, "assign_labels": "cluster_qr"},
        {"affinity": "nearest_neighbors", "n_neighbors": 25},
        {"gamma": 0.2, "assign_labels": "cluster_qr"},
        {"gamma": 0.2, "assign_labels": "discretize"},
        {"gamma": 0.2, "n_components": 2},
    ],
)
def test_spectral_approximates_scikit_learn(options):
    points, _ = generate_clusters(600, 2, 3, seed=4, separation=2.5)
    model = SpectralClustering(3, random_state=0, **options).fit(points)
    reference = cluster.SpectralClustering(3, random_state=0, **options).fit(points)
    assert adjusted_rand_score(model.labels_, reference.labels_) > 0.97
    assert abs(model.affinity_matrix_ - reference.affinity_matrix_).max() < 1e-9


def test_spectral_accepts_precomputed_affinities_and_distances():
    points, truth = make_circles(300, noise=0.04, factor=0.4, random_state=0)
    distances = cdist(points, points)
    similarities = np.exp(-40 * distances**2)
    for affinity, X in [
        ("precomputed", similarities),
        ("precomputed", sparse.csr_array(similarities * (similarities > 0.01))),
        ("precomputed_nearest_neighbors", distances),
    ]:
        model = SpectralClustering(2, affinity=affinity, random_state=0).fit(X)
        assert is_same_partition(model.labels_, truth)
        np.testing.assert_array_equal(model.predict(X[:50]), model.labels_[:50])


def test_surplus_components_join_nearest_cluster():
    rng = np.random.default_rng(0)
    sizes = [100, 12, 80, 12]
    points = np.repeat([0, 30, 100, 1000], sizes)[:, None] + rng.random((204, 2))
    labels = SpectralClustering(2, **KNN_OPTIONS).fit_predict(points)
    assert is_same_partition(labels, np.repeat([0, 0, 1, 1], sizes))


def test_isolated_row_does_not_form_cluster():
    points, _ = generate_clusters(200, 2, 2, seed=4, separation=3)
    labels = SpectralClustering(2, random_state=0).fit_predict(np.vstack([points, [[40, 40]]]))
    assert is_same_partition(labels[:-1], SpectralClustering(2, random_state=0).fit_predict(points))


@pytest.mark.parametrize("k", [2, 4, 7])
@pytest.mark.parametrize("separation", [5, 30])
def test_eigengap_selects_k(k, separation):
    angles = np.repeat(np.arange(k), 150) * 2 * np.pi / k
    centers = (
        np.column_stack([np.cos(angles), np.sin(angles)]) * separation / (2 * np.sin(np.pi / k))
    )
    points = centers + np.random.default_rng(k).normal(size=centers.shape)
    assert SpectralClustering("auto", **KNN_OPTIONS).fit(points).n_clusters_ == k


def test_infeasible_input_raises(monkeypatch):
    points, _ = generate_clusters(2000, 2, 2)
    with pytest.raises(InputError, match="negative"):
        SpectralClustering(2, affinity="linear").fit(points[:50] - points[:50].mean(axis=0))
    for affinity in ("rbf", "nearest_neighbors"):
        with pytest.raises(InputError, match="2 distinct"):
            SpectralClustering(3, affinity=affinity).fit(points[[0, 1] * 10])
    monkeypatch.setenv("COVEY_MEMORY_MB", "50")
    with pytest.raises(InputError, match="nearest_neighbors"):
        SpectralClustering(2).fit(points)


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_row_blocks_and_thread_count_do_not_change_the_result(affinity, monkeypatch):
    points, _ = generate_clusters(900, 3, 3, separation=2)
    points, weights = np.vstack([points[:50], points]), np.arange(950) % 4
    model = SpectralClustering(3, affinity=affinity, random_state=0)
    expected = clone(model).fit(points, sample_weight=weights)
    monkeypatch.setattr(row_blocks, "_ENTRIES_PER_BLOCK", 2000)
    eigenvalues = []
    for thread_count in "13":
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        eigenvalues.append(model.fit(points, sample_weight=weights).eigenvalues_)
        assert is_same_partition(model.labels_, expected.labels_)
        assert abs(model.affinity_matrix_ - expected.affinity_matrix_).max() == 0
    np.testing.assert_array_equal(*eigenvalues)
    np.testing.assert_allclose(eigenvalues[0], expected.eigenvalues_, atol=1e-8)
