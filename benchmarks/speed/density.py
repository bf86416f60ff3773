"""DBSCAN, HDBSCAN, OPTICS, mean shift, spectral clustering and the spanning tree."""

from importlib import import_module

import numpy as np

from benchmarks.data import generate_clusters
from benchmarks.harness import Benchmark

MIN_SAMPLES = 10


def wrap_estimator(module, name, **parameters):
    """Return an implementation that fits with `parameters` and the input's own parameters."""

    def fit_labels(data):
        model = getattr(import_module(module), name)(**parameters, **data["parameters"])
        return model.fit(data["rows"]).labels_

    return fit_labels


def make_data_generator(row_count, column_count, k, parameters=lambda points: {}):
    def generate_data(size, seed):
        points, labels = generate_clusters(int(row_count * size), column_count, k, seed)
        return {"rows": points, "labels": labels, "parameters": parameters(points)}

    return generate_data


def estimate_dbscan_parameters(points):
    """Return parameters under which 90% of the rows are core points."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(points).query(points[:1000], [MIN_SAMPLES])
    return {"eps": float(f"{np.quantile(distances, 0.9):.3g}"), "min_samples": MIN_SAMPLES}


def generate_dense_blobs(size, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(12), int(15_000 * size)))
    points = rng.uniform(0, 20_000, (12, 2))[labels] + rng.normal(0, 15, (len(labels), 2))
    return {"rows": points, "labels": labels, "parameters": {"eps": 150, "min_samples": 10}}


def estimate_mean_shift_parameters(points):
    from sklearn.cluster import estimate_bandwidth

    return {"bandwidth": estimate_bandwidth(points, quantile=0.1, n_samples=1000)}


def format_agreement(data, labels):
    from sklearn.metrics import adjusted_rand_score

    score = adjusted_rand_score(data["labels"], labels)
    return f"{labels.max() + 1} clusters, {(labels < 0).sum()} noise, ARI {score:.4f}"


def run_dbscan_package(data):
    from dbscan import DBSCAN

    return DBSCAN(data["rows"], **data["parameters"])[0]


def run_covey_mst(data):
    from covey.distances.metric import build_space
    from covey.neighbors.boruvka import compute_spanning_tree

    return compute_spanning_tree(build_space(data["rows"])).lengths


def run_quitefastmst(data):
    from quitefastmst import mst_euclid

    return mst_euclid(data["rows"])[0]


def build_dbscan_benchmark(name, data, **baselines):
    return Benchmark(
        f"dbscan {name}",
        data,
        {"covey": wrap_estimator("covey", "DBSCAN"), **baselines},
        format_agreement,
    )


def build_hdbscan_benchmark(name, data):
    sizes = {"min_cluster_size": 100, "min_samples": MIN_SAMPLES}
    implementations = {
        "covey": wrap_estimator("covey", "HDBSCAN", **sizes),
        # fast_hdbscan's min_samples excludes the row itself.
        "fast_hdbscan": wrap_estimator(
            "fast_hdbscan", "HDBSCAN", **sizes | {"min_samples": MIN_SAMPLES - 1}
        ),
    }
    return Benchmark(f"hdbscan {name}", data, implementations, format_agreement)


SKLEARN_DBSCAN = {"scikit-learn": wrap_estimator("sklearn.cluster", "DBSCAN", n_jobs=-1)}
INTEL_DBSCAN = {"scikit-learn-intelex": wrap_estimator("sklearnex.cluster", "DBSCAN")}
SPECTRAL_PARAMETERS = {
    "n_clusters": 6,
    "affinity": "nearest_neighbors",
    "n_neighbors": 15,
    "random_state": 0,
}

BENCHMARKS = [
    build_dbscan_benchmark(
        "1M x 2",
        make_data_generator(1_000_000, 2, 10, estimate_dbscan_parameters),
        dbscan=run_dbscan_package,
    ),
    build_dbscan_benchmark(
        "200k x 5",
        make_data_generator(200_000, 5, 10, estimate_dbscan_parameters),
        dbscan=run_dbscan_package,
        **SKLEARN_DBSCAN,
    ),
    build_dbscan_benchmark(
        "30k x 64",
        make_data_generator(30_000, 64, 10, estimate_dbscan_parameters),
        **INTEL_DBSCAN,
        **SKLEARN_DBSCAN,
    ),
    build_dbscan_benchmark("12 dense blobs", generate_dense_blobs, dbscan=run_dbscan_package),
    build_hdbscan_benchmark("200k x 2", make_data_generator(200_000, 2, 10)),
    build_hdbscan_benchmark("50k x 10", make_data_generator(50_000, 10, 10)),
    Benchmark(
        "optics 50k x 4",
        make_data_generator(50_000, 4, 10, lambda points: {"min_cluster_size": 0.02}),
        {
            "covey": wrap_estimator("covey", "OPTICS", min_samples=MIN_SAMPLES),
            "scikit-learn": wrap_estimator("sklearn.cluster", "OPTICS", min_samples=MIN_SAMPLES),
        },
        format_agreement,
    ),
    Benchmark(
        "spanning tree 500k x 3",
        make_data_generator(500_000, 3, 10),
        {"covey": run_covey_mst, "quitefastmst": run_quitefastmst},
        lambda data, lengths: lengths.sum(),
    ),
    Benchmark(
        "mean shift 50k x 2",
        make_data_generator(50_000, 2, 10, estimate_mean_shift_parameters),
        {
            "covey": wrap_estimator("covey", "MeanShift", bin_seeding=True),
            "scikit-learn": wrap_estimator("sklearn.cluster", "MeanShift", bin_seeding=True),
        },
        format_agreement,
    ),
    Benchmark(
        "spectral 100k x 3",
        make_data_generator(100_000, 3, 6),
        {
            "covey": wrap_estimator("covey", "SpectralClustering", **SPECTRAL_PARAMETERS),
            "scikit-learn with pyamg": wrap_estimator(
                "sklearn.cluster",
                "SpectralClustering",
                eigen_solver="amg",
                n_jobs=-1,
                **SPECTRAL_PARAMETERS,
            ),
        },
        format_agreement,
    ),
]
