"""Pairwise distance matrices and the silhouette score."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.data import generate_clusters, generate_mixed_frame
from benchmarks.harness import Benchmark


def generate_labeled_points(size, seed):
    return generate_clusters(int(30_000 * size), 8, 8, seed)


def compute_silhouette(module, data):
    return import_module(module).silhouette_score(*data)


def generate_points(metric, size, seed):
    points = generate_clusters(int(6000 * size), 2 if metric == "haversine" else 16, 8, seed)[0]
    return {"haversine": np.radians(points), "hamming": points.round()}.get(metric, points)


def compute_matrix(module, metric, points):
    return import_module(module).pairwise_distances(points, metric=metric)


def compute_scipy_matrix(metric, points):
    from scipy.spatial.distance import cdist

    return cdist(points, points, metric)


def compute_gower_matrix(frame):
    import gower

    categorical = [dtype.kind not in "fi" for dtype in frame.dtypes]
    return gower.gower_matrix(frame.to_numpy(object), cat_features=categorical)


def generate_series(size, seed):
    walks = np.random.default_rng(seed).normal(size=(int(2000 * size), 200)).cumsum(axis=1)
    return (walks - walks.mean(axis=1, keepdims=True)) / walks.std(axis=1, keepdims=True)


def compute_dtaidistance_matrix(window, series):
    from dtaidistance import dtw

    # Its window counts the diagonal too.
    return dtw.distance_matrix_fast(series, window=window and window + 1)


def compute_aeon_matrix(window, series):
    from aeon.distances import dtw_pairwise_distance

    fraction = window and window / series.shape[1]
    return np.sqrt(dtw_pairwise_distance(series, window=fraction, n_jobs=-1))


def build_dtw_benchmark(window):
    metric = "dtw" if window is None else f"dtw:{window}"
    implementations = {
        "covey": partial(compute_matrix, "covey.metrics", metric),
        "dtaidistance": partial(compute_dtaidistance_matrix, window),
        "aeon": partial(compute_aeon_matrix, window),
    }
    name = f"distances 2k series of 200, {metric}"
    return Benchmark(name, generate_series, implementations, compute_mean)


def compute_mean(_, result):
    return float(np.mean(result, dtype=np.float64))


def build_matrix_benchmark(metric):
    implementations = {
        "covey": partial(compute_matrix, "covey.metrics", metric),
        "scikit-learn": partial(compute_matrix, "sklearn.metrics", metric),
    }
    if metric != "haversine":
        implementations["scipy"] = partial(compute_scipy_matrix, metric)
    return Benchmark(
        f"distances 6k x 6k, {metric}",
        partial(generate_points, metric),
        implementations,
        compute_mean,
    )


BENCHMARKS = [
    Benchmark(
        "silhouette 30k x 8",
        generate_labeled_points,
        {
            "covey": partial(compute_silhouette, "covey.metrics"),
            "scikit-learn": partial(compute_silhouette, "sklearn.metrics"),
        },
        compute_mean,
    ),
    *map(
        build_matrix_benchmark,
        ["euclidean", "cityblock", "cosine", "correlation", "haversine", "hamming"],
    ),
    *map(build_dtw_benchmark, [None, 20]),
    Benchmark(
        "distances 3k x 3k, gower",
        lambda size, seed: generate_mixed_frame(int(3000 * size), 4, 4, 6, seed),
        {"covey": partial(compute_matrix, "covey.metrics", "gower"), "gower": compute_gower_matrix},
        compute_mean,
    ),
]
