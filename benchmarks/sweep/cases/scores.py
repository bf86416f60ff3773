"""Internal validity indices."""

from pkgutil import resolve_name

import numpy as np

from benchmarks.sweep.case import Case
from benchmarks.sweep.cases.density import build_metric_cases


def build_score_implementations(name, **options):
    def wrap_library(library):
        def prepare_steps(table):
            score = resolve_name(f"{library}.metrics:{name}")
            labels = np.random.default_rng(0).integers(table.k, size=table.rows.shape[0])
            return {"score": lambda: score(table.rows, labels, **options)}

        return prepare_steps

    return {"covey": wrap_library("covey"), "scikit-learn": wrap_library("sklearn")}


CASES = [
    Case(
        "silhouette, euclidean",
        build_score_implementations("silhouette_score"),
        4000,
        10_000,
        ("weights",),
    ),
    *build_metric_cases(
        "silhouette",
        lambda metric: build_score_implementations("silhouette_score", metric=metric),
        3000,
    ),
    Case(
        "Calinski-Harabasz", build_score_implementations("calinski_harabasz_score"), 100_000, 10**6
    ),
    Case("Davies-Bouldin", build_score_implementations("davies_bouldin_score"), 100_000, 10**6),
]
