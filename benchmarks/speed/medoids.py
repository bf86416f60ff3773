"""k-medoids from points, so that the baseline's time includes its distance matrix."""

from functools import partial

import numpy as np

from benchmarks.data import generate_clusters, generate_embeddings
from benchmarks.harness import Benchmark


def run_covey(k, metric, points):
    import covey

    return covey.KMedoids(k, metric=metric, random_state=0).fit(points).medoid_indices_


def run_fasterpam(k, metric, points):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    return kmedoids.fasterpam(pairwise_distances(points, metric=metric), k, random_state=0).medoids


def compute_cost(metric, points, medoids):
    from scipy.spatial.distance import cdist

    return float(cdist(points, points[np.asarray(medoids)], metric).min(axis=1).sum())


def build_benchmark(row_count, column_count, k, metric="euclidean", generate=generate_clusters):
    return Benchmark(
        f"kmedoids-{row_count // 1000}kx{column_count}-k{k}-{metric}",
        lambda size, seed: generate(int(row_count * size), column_count, k, seed)[0],
        {"covey": partial(run_covey, k, metric), "kmedoids": partial(run_fasterpam, k, metric)},
        partial(compute_cost, metric),
    )


BENCHMARKS = [
    build_benchmark(15_000, 8, 10),
    build_benchmark(15_000, 8, 100),
    build_benchmark(10_000, 128, 20, "cosine", generate_embeddings),
]
