"""Leiden on a given graph, and the approximate k-nearest-neighbor graph."""

from contextlib import suppress

import numpy as np

from benchmarks.data import generate_clusters, generate_embeddings
from benchmarks.harness import Benchmark

NEIGHBOR_COUNT = 16  # Including the row itself.


def build_adjacency(points):
    from scipy import sparse

    from covey.methods.graph.point_graph import build_point_graph

    indptr, indices, weights = build_point_graph(points)
    return sparse.csr_array((weights, indices, indptr), (len(points), len(points)))


def build_igraph_input(adjacency):
    import igraph
    from scipy import sparse

    edges = sparse.triu(adjacency, format="coo")
    return igraph.Graph(edges.shape[0], np.column_stack(edges.coords)), edges.data.tolist()


def generate_graph(size, seed):
    """Return the graph in each library's own format, so that conversion is not timed."""
    points = generate_clusters(int(1_000_000 * size), 10, 40, seed, separation=1.5)[0]
    data = {"adjacency": build_adjacency(points)}
    with suppress(ImportError):  # run_igraph reports it.
        data["igraph"] = build_igraph_input(data["adjacency"])
    return data


def run_covey_leiden(data):
    from covey import Leiden

    model = Leiden(resolution=1, affinity="precomputed", random_state=0)
    return model.fit(data["adjacency"]).labels_


def run_igraph(data):
    from igraph import Graph

    graph, weights = data["igraph"]
    return np.array(Graph.community_leiden(graph, "modularity", weights, n_iterations=2).membership)


def format_modularity(data, labels):
    edges = data["adjacency"].tocoo()
    weights = edges.data / edges.data.sum()
    volumes = np.bincount(labels[edges.row], weights)
    modularity = weights[labels[edges.row] == labels[edges.col]].sum() - volumes @ volumes
    return f"{labels.max() + 1} clusters, modularity {modularity:.5f}"


def run_covey_neighbors(points):
    from covey.neighbors.inverted_file import find_approximate_neighbors

    return find_approximate_neighbors(points, NEIGHBOR_COUNT).indices


def run_pynndescent(points):
    from pynndescent import NNDescent

    return NNDescent(points, n_neighbors=NEIGHBOR_COUNT, n_jobs=-1).neighbor_graph[0]


def bind_faiss(probe_count):
    def run_faiss(points):
        import faiss

        points = points.astype(np.float32)
        list_count = max(1, min(int(2 * len(points) ** 0.5), len(points) // 256))
        index = faiss.index_factory(points.shape[1], f"IVF{list_count},Flat")
        index.train(points)
        index.add(points)
        index.nprobe = probe_count
        return index.search(points, NEIGHBOR_COUNT)[1]

    return run_faiss


def format_recall(points, indices):
    from sklearn.neighbors import NearestNeighbors

    rows = np.random.default_rng(1).choice(len(points), min(len(points), 1000), replace=False)
    search = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT, algorithm="brute").fit(points)
    expected = search.kneighbors(points[rows], return_distance=False)[:, 1:]
    return f"recall {(expected[:, :, None] == indices[rows, None]).any(axis=2).mean():.3f}"


def build_neighbor_benchmark(name, generate_points, row_count, faiss_probe_count):
    """`faiss_probe_count` gives faiss about the same recall as Covey."""
    return Benchmark(
        f"neighbor graph {name}",
        lambda size, seed: generate_points(int(row_count * size), 50, 40, seed)[0].astype(float),
        {
            "covey": run_covey_neighbors,
            "faiss": bind_faiss(faiss_probe_count),
            "pynndescent": run_pynndescent,
        },
        format_recall,
    )


BENCHMARKS = [
    Benchmark(
        "leiden 1M nodes",
        generate_graph,
        {"covey": run_covey_leiden, "igraph": run_igraph},
        format_modularity,
    ),
    build_neighbor_benchmark("100k x 50", generate_clusters, 100_000, 12),
    build_neighbor_benchmark("1M x 50 embeddings", generate_embeddings, 1_000_000, 32),
]
