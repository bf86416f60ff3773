"""DBSCAN, HDBSCAN, OPTICS, mean shift, spectral clustering and the spanning tree."""

from functools import partial
from pkgutil import resolve_name

import numpy as np

from benchmarks.sweep.case import (
    Case,
    bind_k,
    is_dense_unweighted,
    list_other_tables,
    restrict_tables,
    transform_input,
    wrap_estimator,
)

MIN_SAMPLES = 10
OTHER_TABLES = list_other_tables("1,000 rows", "k 2", "40 columns", "embeddings")


def sample_distances(table, metric="euclidean"):
    from sklearn.metrics import pairwise_distances

    rows = table.rows if hasattr(table.rows, "tocsr") else np.asarray(table.rows)
    sample = rows[:: 1 + rows.shape[0] // 50]
    return sample if metric == "precomputed" else pairwise_distances(sample, rows, metric=metric)


def limit_rows(max_rows):
    """Return a table predicate, for a baseline that is too slow above `max_rows`."""
    return lambda table: table.rows.shape[0] <= max_rows


def bind_dbscan_parameters(metric, **options):
    """Choose an eps that makes about half the rows core points and equals no distance."""

    def get_parameters(table):
        core_distances = np.partition(sample_distances(table, metric), MIN_SAMPLES)[:, MIN_SAMPLES]
        eps = max(float(np.median(core_distances)) * 1.001, 0.01)
        return {"eps": eps, "min_samples": MIN_SAMPLES, "metric": metric, **options}

    return get_parameters


def compute_distance_matrix(table):
    from scipy.spatial.distance import cdist

    return cdist(table.rows, table.rows)


def build_radius_graph(table):
    from sklearn.neighbors import radius_neighbors_graph, sort_graph_by_row_values

    neighbor_graph = radius_neighbors_graph(
        table.rows, bind_dbscan_parameters("euclidean")(table)["eps"], mode="distance"
    )
    return sort_graph_by_row_values(neighbor_graph, warn_when_not_sorted=False)


def build_metric_cases(name, implementations, row_count):
    """Return a case on a few tables for each non-Euclidean metric."""
    cases = [
        Case(f"{name}, {metric}", implementations(metric), row_count, 0, OTHER_TABLES)
        for metric in METRICS
    ]
    return cases + [
        Case(
            f"{name}, {metric}",
            transform_input(implementations(metric), transform),
            row_count,
            0,
            list_other_tables("k 2"),
        )
        for metric, transform in INPUT_TRANSFORMS.items()
    ]


def prepare_dbscan_package(table):
    fit, eps = resolve_name("dbscan:DBSCAN"), bind_dbscan_parameters("euclidean")(table)["eps"]
    if not is_dense_unweighted(table) or not 2 <= table.rows.shape[1] <= 20:
        return {}
    return {"fit": lambda: fit(np.ascontiguousarray(table.rows, float), eps, MIN_SAMPLES)}


def build_dbscan_implementations(metric):
    return {
        "covey": wrap_estimator("covey:DBSCAN", bind_dbscan_parameters(metric)),
        "scikit-learn": wrap_estimator(
            "sklearn.cluster:DBSCAN", bind_dbscan_parameters(metric, n_jobs=-1)
        ),
    }


def build_hdbscan_implementations(metric):
    def get_parameters(_):
        return {"min_cluster_size": 25, "min_samples": MIN_SAMPLES, "metric": metric, "copy": True}

    baseline = wrap_estimator("sklearn.cluster:HDBSCAN", get_parameters)
    return {
        "covey": wrap_estimator("covey:HDBSCAN", get_parameters),
        # On more rows it takes many seconds, and fast_hdbscan is much faster.
        "scikit-learn": restrict_tables(
            baseline, lambda table: table.weights is None and limit_rows(4000)(table)
        ),
    }


def build_optics_implementations(metric):
    def get_parameters(_):
        return {"min_samples": MIN_SAMPLES, "metric": metric}

    baseline = wrap_estimator("sklearn.cluster:OPTICS", get_parameters)
    return {
        "covey": wrap_estimator("covey:OPTICS", get_parameters),
        "scikit-learn": restrict_tables(baseline, is_dense_unweighted),
    }


def prepare_fast_hdbscan(table):
    if table.rows.shape[1] > 30:  # It would switch to approximate neighbors.
        return {}
    # fast_hdbscan's min_samples excludes the row itself.
    model = resolve_name("fast_hdbscan:HDBSCAN")(min_cluster_size=25, min_samples=MIN_SAMPLES - 1)
    weights = {} if table.weights is None else {"sample_weight": table.weights.astype(np.float32)}
    return {"fit": lambda: model.fit(np.ascontiguousarray(table.rows), **weights)}


def prepare_covey_mst(table):
    from covey.distances.metric import build_space
    from covey.neighbors.boruvka import compute_spanning_tree

    return {"fit": lambda: compute_spanning_tree(build_space(table.rows))}


def prepare_quitefastmst(table):
    from quitefastmst import mst_euclid

    if table.rows.shape[1] == 1:
        return {}
    return {"fit": lambda: mst_euclid(np.ascontiguousarray(table.rows))}


def get_mean_shift_parameters(binned, table):
    bandwidth = np.quantile(sample_distances(table), 0.1, axis=1).mean()
    return {"bandwidth": float(bandwidth), "bin_seeding": binned}


def build_mean_shift_implementations(binned):
    get_parameters = partial(get_mean_shift_parameters, binned)
    baseline = wrap_estimator("sklearn.cluster:MeanShift", get_parameters)
    return {
        "covey": wrap_estimator("covey:MeanShift", get_parameters),
        # In many columns its binned seeds have no rows within the bandwidth, and it raises.
        "scikit-learn": restrict_tables(
            baseline, lambda table: not binned or table.rows.shape[1] <= 10
        ),
    }


def build_spectral_implementations(parameters, **solvers):
    def bind_solver(solver):
        return lambda table: parameters(table) | {"eigen_solver": solver, "n_jobs": -1}

    baselines = {
        baseline: wrap_estimator("sklearn.cluster:SpectralClustering", bind_solver(solver))
        for baseline, solver in solvers.items()
    }
    return {"covey": wrap_estimator("covey:SpectralClustering", parameters), **baselines}


def get_rbf_parameters(table):
    gamma = 1 / np.quantile(sample_distances(table), 0.2) ** 2
    return {"n_clusters": table.k, "gamma": float(gamma), "random_state": 0}


KNN_GRAPH_PARAMETERS = bind_k(affinity="nearest_neighbors", n_neighbors=15, random_state=0)
INTELEX = restrict_tables(
    wrap_estimator("sklearnex.cluster:DBSCAN", bind_dbscan_parameters("euclidean")),
    limit_rows(7000),
)
METRICS = ("manhattan", "chebyshev", "cosine")
INPUT_TRANSFORMS = {
    "haversine": lambda table: np.arctan(table.rows[:, :2] / 30),
    "hamming": lambda table: table.rows.round(),
    "precomputed": compute_distance_matrix,
}
PRECOMPUTED_GRAPH_PARAMETERS = {"eps": 1e9, "min_samples": MIN_SAMPLES, "metric": "precomputed"}
GRAPH_IMPLEMENTATIONS = {
    "covey": wrap_estimator("covey:DBSCAN", lambda _: PRECOMPUTED_GRAPH_PARAMETERS),
    "scikit-learn": wrap_estimator(
        "sklearn.cluster:DBSCAN", lambda _: PRECOMPUTED_GRAPH_PARAMETERS
    ),
}
CASES = [
    Case(
        "DBSCAN, euclidean",
        build_dbscan_implementations("euclidean")
        | {"intelex": INTELEX, "dbscan": prepare_dbscan_package},
        20_000,
        50_000,
        excluded_tables=(),
    ),
    *build_metric_cases("DBSCAN", build_dbscan_implementations, 4000),
    Case(
        "DBSCAN, sparse graph",
        transform_input(GRAPH_IMPLEMENTATIONS, build_radius_graph),
        30_000,
        0,
        list_other_tables("k 2"),
    ),
    Case(
        "HDBSCAN, euclidean",
        build_hdbscan_implementations("euclidean") | {"fast_hdbscan": prepare_fast_hdbscan},
        8000,
        50_000,
        excluded_tables=(),
    ),
    *build_metric_cases("HDBSCAN", build_hdbscan_implementations, 3000),
    Case("OPTICS, euclidean", build_optics_implementations("euclidean"), 1000, 4000),
    *build_metric_cases("OPTICS", build_optics_implementations, 1000),
    Case(
        "spanning tree",
        {"covey": prepare_covey_mst, "quitefastmst": prepare_quitefastmst},
        20_000,
        200_000,
    ),
    Case("MeanShift, binned", build_mean_shift_implementations(True), 600, 3000),
    Case(
        "MeanShift, every row",
        build_mean_shift_implementations(False),
        300,
        0,
        list_other_tables("k 2", "40 columns", "genes"),
    ),
    Case(
        "SpectralClustering, neighbours",
        build_spectral_implementations(KNN_GRAPH_PARAMETERS, arpack="arpack", pyamg="amg"),
        2000,
        8000,
        excluded_tables=("weights",),
    ),
    Case(
        "SpectralClustering, rbf",
        build_spectral_implementations(get_rbf_parameters, arpack="arpack"),
        1500,
        3000,
        ("weights",),
    ),
]
