"""Gaussian mixtures, and latent classes on tables with half their columns discretized."""

from dataclasses import replace

import numpy as np

from benchmarks.sweep.case import Case, bind_k, list_other_tables, wrap_estimator

LIBRARIES = {"covey": "covey", "scikit-learn": "sklearn.mixture"}
SIZE_TABLES = ("100 rows", "1,000 rows", "max rows", "embeddings")
LEVEL_COUNT = 4


def build_case(name, implementations, tables, row_count=20_000, max_rows=50_000):
    return Case(name, implementations, row_count, max_rows, list_other_tables(*tables))


def build_gaussian_case(name, tables, **options):
    parameters = bind_k("n_components", random_state=0, **options)
    implementations = {
        baseline: wrap_estimator(f"{library}:GaussianMixture", parameters)
        for baseline, library in LIBRARIES.items()
    }
    return build_case(f"mixture, {name}", implementations, tables, 10_000)


def build_fixed_iteration_case(covariance, tables):
    """Build a case of ten EM iterations, because the count to convergence varies by seed."""
    return build_gaussian_case(
        f"{covariance}, 10 iterations", tables, covariance_type=covariance, max_iter=10, tol=0
    )


def discretize_input(implementation):
    def prepare_steps(table):
        rows = np.array(table.rows)
        for column in rows.T[rows.shape[1] // 2 :]:
            column[:] = np.digitize(
                column, np.quantile(column, np.arange(1, LEVEL_COUNT) / LEVEL_COUNT)
            )
        return implementation(replace(table, rows=rows))

    return prepare_steps


def get_covey_parameters(table):
    column_count = table.rows.shape[1]
    options = {
        "categorical": list(range(column_count // 2, column_count)),
        "covariance_type": "diag",
    }
    return {"n_components": table.k, "reg_covar": 1e-6, "tol": 1e-5, "random_state": 0, **options}


def get_stepmix_parameters(table):
    """Return parameters with one initialization, against Covey's eight."""
    column_count = table.rows.shape[1]
    column_counts = {
        "continuous": column_count // 2,
        "categorical": column_count - column_count // 2,
    }
    measurement = {
        column_type: {"model": column_type, "n_columns": count}
        for column_type, count in column_counts.items()
    }
    options = {"abs_tol": 1e-5, "random_state": 0, "progress_bar": 0}
    return {"n_components": table.k, "measurement": measurement, **options}


CASES = [
    build_gaussian_case(
        "defaults", (*SIZE_TABLES, "1 column", "k 2", "data frame", "duplicates", "houses")
    ),
    build_gaussian_case("3 iterations", ("1,000 columns",), max_iter=3, tol=0),
    build_fixed_iteration_case(
        "full", ("100 rows", "2 columns", "40 columns", "large k", "float32")
    ),
    build_fixed_iteration_case("tied", ("1,000 rows", "40 columns")),
    build_fixed_iteration_case(
        "diag", ("100 rows", "embeddings", "1,000 columns", "genes", "no structure")
    ),
    build_fixed_iteration_case("spherical", ("1,000 rows",)),
    build_case(
        "mixture, latent classes",
        {
            "covey": discretize_input(wrap_estimator("covey:LatentClass", get_covey_parameters)),
            "StepMix": discretize_input(wrap_estimator("stepmix:StepMix", get_stepmix_parameters)),
        },
        ("100 rows", "1,000 rows", "40 columns"),
        5000,
        10_000,
    ),
]
