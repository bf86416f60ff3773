"""Lloyd's algorithm, default k-means, optimal one-dimensional k-means and k-prototypes."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.data import generate_clusters, generate_embeddings, generate_mixed_frame
from benchmarks.harness import Benchmark

ESTIMATORS = {"covey": "covey", "scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}


def compute_inertia(data, centers):
    """Compute the k-means cost in float64, identically for all implementations."""
    from sklearn.metrics import pairwise_distances_argmin_min

    points, centers = data[0].astype(np.float64), np.asarray(centers, np.float64)
    return float((pairwise_distances_argmin_min(points, centers)[1] ** 2).sum())


def generate_lloyd_input(generate, row_count, column_count, k, max_iter, size, seed, **options):
    points = generate(max(int(row_count * size), 4 * k), column_count, k, seed, **options)[0]
    return (
        points,
        points[np.random.default_rng(seed).choice(len(points), k, replace=False)],
        max_iter,
    )


def run_lloyd(module, data):
    points, initial_centers, max_iter = data
    model = import_module(module).KMeans(
        len(initial_centers), init=initial_centers, n_init=1, max_iter=max_iter, tol=0
    )
    return model.fit(points).cluster_centers_


def run_faiss_lloyd(data):
    import faiss

    points, initial_centers, max_iter = data
    model = faiss.Kmeans(
        points.shape[1], len(initial_centers), niter=max_iter, max_points_per_centroid=10**7
    )
    model.train(points, init_centroids=initial_centers.astype(np.float32))
    return model.centroids


def build_lloyd_benchmark(name, *shape, **options):
    implementations = {label: partial(run_lloyd, module) for label, module in ESTIMATORS.items()}
    data = partial(generate_lloyd_input, *shape, **options)
    return Benchmark(name, data, implementations | {"faiss": run_faiss_lloyd}, compute_inertia)


def generate_input(row_count, column_count, k, size, seed):
    return generate_clusters(max(int(row_count * size), 4 * k), column_count, k, seed)[0], k


def run_multistart(module, data):
    options = {} if module == "covey" else {"n_init": 10}
    model = import_module(module).KMeans(data[1], random_state=0, **options)
    return model.fit(data[0]).cluster_centers_


def build_default_benchmark(name, *shape):
    implementations = {
        label: partial(run_multistart, module) for label, module in ESTIMATORS.items()
    }
    return Benchmark(name, partial(generate_input, *shape), implementations, compute_inertia)


def run_ckwrap(data):
    import ckwrap

    return ckwrap.ckmeans(data[0][:, 0], data[1]).centers[:, None]


def run_kprototypes(module, frame):
    model = import_module(module).KPrototypes(6, gamma=2.0, n_init=2, random_state=0)
    if module == "covey":
        return model.fit(frame).inertia_
    return model.fit(frame, categorical=[4, 5, 6, 7]).cost_


BENCHMARKS = [
    Benchmark(
        "k-prototypes 10k x (4 + 4), k 6",
        lambda size, seed: generate_mixed_frame(int(10_000 * size), 4, 4, 6, seed),
        {
            "covey": partial(run_kprototypes, "covey"),
            "kmodes": partial(run_kprototypes, "kmodes.kprototypes"),
        },
        lambda _, cost: cost,
    ),
    build_lloyd_benchmark("lloyd 1M x 8, k 8", generate_clusters, 10**6, 8, 8, 30),
    build_lloyd_benchmark(
        "lloyd 1M x 16 float32, k 64", generate_clusters, 10**6, 16, 64, 30, dtype=np.float32
    ),
    build_lloyd_benchmark("lloyd 200k x 2, k 100", generate_clusters, 200_000, 2, 100, 50),
    build_lloyd_benchmark("lloyd 100k x 6, k 1000", generate_clusters, 100_000, 6, 1000, 20),
    build_lloyd_benchmark(
        "lloyd 100k x 384 float32, k 256", generate_embeddings, 100_000, 384, 256, 20
    ),
    build_default_benchmark("default k-means 1M x 8, k 8", 10**6, 8, 8),
    build_default_benchmark("default k-means 500 x 5, k 5", 500, 5, 5),
    Benchmark(
        "optimal k-means 1M x 1, k 8",
        partial(generate_input, 10**6, 1, 8),
        {"covey": partial(run_multistart, "covey"), "ckwrap": run_ckwrap},
        compute_inertia,
    ),
]
