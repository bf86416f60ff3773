"""k-means and its variants."""

from functools import partial

import numpy as np

from benchmarks.sweep.case import (
    Case,
    bind_k,
    is_dense_unweighted,
    list_other_tables,
    restrict_tables,
    wrap_estimator,
)
from benchmarks.sweep.scenarios import get_size_limits

LIBRARIES = {"covey": "covey", "scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}
MAX_ITER = 20


def build_implementations(name, parameters, libraries=tuple(LIBRARIES)):
    return {
        baseline: wrap_estimator(f"{LIBRARIES[baseline]}:{name}", parameters)
        for baseline in libraries
    }


def sample_initial_centers(table):
    rows = table.rows if hasattr(table.rows, "tocsr") else np.asarray(table.rows)
    sample = rows[np.random.default_rng(0).choice(rows.shape[0], table.k, replace=False)]
    return sample.toarray() if hasattr(sample, "toarray") else sample


def get_lloyd_parameters(table):
    return {
        "n_clusters": table.k,
        "init": sample_initial_centers(table),
        "n_init": 1,
        "max_iter": MAX_ITER,
        "tol": 0,
    }


def prepare_faiss_lloyd(table):
    import faiss

    model = faiss.Kmeans(
        table.rows.shape[1],
        table.k,
        niter=MAX_ITER,
        min_points_per_centroid=1,
        max_points_per_centroid=10**7,
    )
    centers = sample_initial_centers(table).astype(np.float32)
    return {
        "fit": lambda: model.train(np.asarray(table.rows), init_centroids=centers),
        "predict": lambda: model.assign(np.asarray(table.rows)),
    }


def build_case(name, implementations):
    return Case(name, implementations, 100_000, 10**6, excluded_tables=())


def get_constrained_parameters(table, names):
    limits = get_size_limits(len(table.rows), table.k).values()
    return {"n_clusters": table.k, "random_state": 0, **dict(zip(names, limits, strict=True))}


def wrap_constrained_kmeans(name, *limit_names):
    prepare_steps = wrap_estimator(name, partial(get_constrained_parameters, names=limit_names))
    # The baseline's `predict` also applies the limits, so only `fit` is comparable.
    return lambda table: {"fit": prepare_steps(table)["fit"]}


SEEDED = bind_k(random_state=0)
CASES = [
    build_case(
        "Lloyd",
        build_implementations("KMeans", get_lloyd_parameters)
        | {"faiss": restrict_tables(prepare_faiss_lloyd, is_dense_unweighted)},
    ),
    build_case(
        "KMeans, one start", build_implementations("KMeans", bind_k(n_init=1, random_state=0))
    ),
    # The baselines default to one initialization; Covey's search is comparable to ten.
    build_case("KMeans, defaults", build_implementations("KMeans", SEEDED)),
    build_case(
        "MiniBatchKMeans",
        build_implementations("MiniBatchKMeans", SEEDED, ["covey", "scikit-learn"]),
    ),
    build_case(
        "BisectingKMeans",
        build_implementations("BisectingKMeans", SEEDED, ["covey", "scikit-learn"]),
    ),
    Case(
        "ConstrainedKMeans",
        {
            "covey": wrap_constrained_kmeans("covey:ConstrainedKMeans", "min_size", "max_size"),
            "k-means-constrained": wrap_constrained_kmeans(
                "k_means_constrained:KMeansConstrained", "size_min", "size_max"
            ),
        },
        5000,
        20_000,
        list_other_tables("100 rows", "1,000 rows", "max rows", "40 columns", "duplicates"),
    ),
]
