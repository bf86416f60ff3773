"""Linkages: from points, from distances, under other metrics and with a connectivity graph."""

from pkgutil import resolve_name

import numpy as np

from benchmarks.sweep.case import Case, list_other_tables, restrict_tables

SMALL_TABLES = ("100 rows", "1,000 rows")
SIZE_TABLES = (*SMALL_TABLES, "max rows", "embeddings")
WIDTH_TABLES = (*SIZE_TABLES, "2 columns", "40 columns", "1,000 columns")
VARIED_TABLES = (
    *WIDTH_TABLES,
    "1 column",
    "large k",
    "duplicates",
    "sorted",
    "no structure",
    "houses",
    "genes",
)
LINKAGES = {
    "covey": "covey:linkage",
    "fastcluster": "fastcluster:linkage",
    "SciPy": "scipy.cluster.hierarchy:linkage",
}
ESTIMATORS = {"covey": "covey", "scikit-learn": "sklearn.cluster"}


def build_case(name, implementations, tables, row_count=3000, max_rows=6000):
    return Case(name, implementations, row_count, max_rows, list_other_tables(*tables))


def wrap_linkage(function, *options, prepare=np.asarray):
    def prepare_steps(table):
        link, data = resolve_name(function), prepare(table.rows)
        return {"fit": lambda: link(data, *options)}

    return prepare_steps


def build_linkage_case(method, tables, metric="euclidean"):
    """Build a linkage case. SciPy copies more than fastcluster, so it runs only on small inputs."""
    implementations = {
        baseline: wrap_linkage(function, method, metric) for baseline, function in LINKAGES.items()
    }
    implementations["SciPy"] = restrict_tables(
        implementations["SciPy"], lambda table: len(table.rows) <= 1000
    )
    if method in ("single", "ward", "centroid", "median"):
        implementations["fastcluster, no matrix"] = wrap_linkage(
            "fastcluster:linkage_vector", method, metric
        )
    return build_case(f"linkage, {method}, {metric}", implementations, tables)


def build_condensed_case(method):
    def compute_condensed_distances(rows):
        return resolve_name("scipy.spatial.distance:pdist")(rows)

    implementations = {
        baseline: wrap_linkage(name, method, prepare=compute_condensed_distances)
        for baseline, name in LINKAGES.items()
    }
    return build_case(
        f"linkage, {method}, condensed", implementations, (*SMALL_TABLES, "no structure")
    )


def build_agglomerative_implementations(parameters, prepare=lambda rows: rows):
    def wrap_library(library):
        def prepare_steps(table):
            model = resolve_name(f"{library}:AgglomerativeClustering")(table.k, **parameters(table))
            data = prepare(table.rows)
            return {"fit": lambda: model.fit(data)}

        return prepare_steps

    return {baseline: wrap_library(library) for baseline, library in ESTIMATORS.items()}


def get_connectivity_parameters(table):
    graph = resolve_name("sklearn.neighbors:kneighbors_graph")
    return {"connectivity": graph(table.rows, 10)}


def compute_distance_matrix(rows):
    return resolve_name("scipy.spatial.distance:cdist")(rows, rows)


def build_spanning_tree_case(method, baseline, name):
    def wrap_class(name, **options):
        # A new model each time, because the baselines cache the spanning tree of their input.
        return lambda table: {"fit": lambda: resolve_name(name)(table.k, **options).fit(table.rows)}

    implementations = {
        "covey": wrap_class("covey:AgglomerativeClustering", linkage=method),
        baseline: wrap_class(name),
    }
    return build_case(
        f"linkage, {method}",
        implementations,
        (*SIZE_TABLES, "2 columns", "40 columns"),
        10_000,
        30_000,
    )


CASES = [
    build_linkage_case("ward", VARIED_TABLES),
    build_linkage_case("average", VARIED_TABLES),
    build_linkage_case("complete", (*SIZE_TABLES, "2 columns")),
    *(build_linkage_case(method, SIZE_TABLES) for method in ("single", "weighted", "centroid")),
    build_linkage_case("median", ("1,000 rows",)),
    *(
        build_linkage_case("average", ("1,000 rows", "embeddings"), m)
        for m in ("cosine", "cityblock")
    ),
    *(build_condensed_case(method) for method in ("single", "average")),
    build_case(
        "linkage, estimator",
        build_agglomerative_implementations(lambda _: {}),
        (*SMALL_TABLES, "data frame"),
    ),
    build_case(
        "linkage, precomputed",
        build_agglomerative_implementations(
            lambda _: {"metric": "precomputed", "linkage": "complete"}, compute_distance_matrix
        ),
        (*SMALL_TABLES, "no structure"),
    ),
    build_case(
        "linkage, connectivity",
        build_agglomerative_implementations(get_connectivity_parameters),
        (*SMALL_TABLES, "no structure"),
    ),
    build_spanning_tree_case("genie", "genieclust", "genieclust:Genie"),
    build_spanning_tree_case("lumbermark", "lumbermark", "lumbermark:Lumbermark"),
]
