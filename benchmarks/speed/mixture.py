"""Gaussian mixtures for a fixed number of EM iterations, and latent classes to convergence.

Both latent class implementations fit the same model to the same tolerance. Covey uses its default
eight initializations and StepMix three.
"""

import warnings
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.data import generate_clusters
from benchmarks.harness import Benchmark

MAX_ITER = 30
CLASSES, STEPMIX_N_INIT, TOLERANCE = 5, 3, 1e-7


def generate_points_and_means(row_count, column_count, k, dtype, size, seed):
    points = generate_clusters(int(row_count * size), column_count, k, seed, dtype)[0]
    return points, points[np.random.default_rng(seed).choice(len(points), k, replace=False)]


def fit_gaussian_mixture(library, covariance, data):
    points, means = data
    k, column_count = means.shape
    precisions = (
        np.tile(np.eye(column_count), (k, 1, 1)) if covariance == "full" else np.ones(means.shape)
    )
    model = import_module(library).GaussianMixture(
        k,
        covariance_type=covariance,
        tol=0,
        max_iter=MAX_ITER,
        weights_init=np.full(k, 1 / k),
        means_init=means,
        precisions_init=precisions.astype(points.dtype),
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit_predict(points)
    return model


def build_gaussian_benchmark(row_count, column_count, k, covariance="full", dtype=np.float64):
    return Benchmark(
        f"mixture-{covariance}-{row_count // 1000}kx{column_count}-k{k}-{dtype.__name__}",
        partial(generate_points_and_means, row_count, column_count, k, dtype),
        {
            "covey": partial(fit_gaussian_mixture, "covey", covariance),
            "scikit-learn": partial(fit_gaussian_mixture, "sklearn.mixture", covariance),
        },
        lambda data, model: model.score(data[0]),
    )


def generate_survey(numeric_count, category_count, missing_fraction, size, seed):
    """Generate numeric columns, then four-level categorical columns, with missing values."""
    rng = np.random.default_rng(seed)
    points, labels = generate_clusters(
        int(20_000 * size), numeric_count, CLASSES, seed, separation=1.5
    )
    bounds = rng.dirichlet(np.ones(4), (CLASSES, category_count)).cumsum(axis=2)[labels, :, :-1]
    table = np.hstack([points, (rng.random((len(labels), category_count, 1)) > bounds).sum(axis=2)])
    table[rng.random(table.shape) < missing_fraction] = np.nan
    return table, numeric_count


def fit_covey_latent_class(data):
    import covey

    table, numeric_count = data
    return covey.LatentClass(
        CLASSES,
        categorical=list(range(numeric_count, table.shape[1])),
        covariance_type="diag",
        reg_covar=1e-6,
        tol=TOLERANCE,
        random_state=0,
    ).fit(table)


def fit_stepmix(data):
    from stepmix import StepMix

    table, numeric_count = data
    suffix = "_nan" if np.isnan(table).any() else ""
    column_counts = {"continuous": numeric_count, "categorical": table.shape[1] - numeric_count}
    measurement = {
        column_type: {"model": column_type + suffix, "n_columns": count}
        for column_type, count in column_counts.items()
        if count
    }
    model = StepMix(
        CLASSES,
        measurement=measurement,
        n_init=STEPMIX_N_INIT,
        abs_tol=TOLERANCE,
        random_state=0,
        progress_bar=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(table)


def build_latent_class_benchmark(name, numeric_count, category_count, missing_fraction):
    return Benchmark(
        f"latentclass-20k-{name}",
        partial(generate_survey, numeric_count, category_count, missing_fraction),
        {"covey": fit_covey_latent_class, "stepmix": fit_stepmix},
        lambda data, model: model.score(data[0]),
    )


BENCHMARKS = [
    build_gaussian_benchmark(200_000, 8, 8),
    build_gaussian_benchmark(200_000, 8, 8, dtype=np.float32),
    build_gaussian_benchmark(200_000, 8, 8, "diag"),
    build_gaussian_benchmark(20_000, 100, 8),
    build_latent_class_benchmark("mixed-missing", 4, 6, 0.1),
    build_latent_class_benchmark("categories", 0, 12, 0),
]
