"""One interface to every registry method and estimator, so that a test can cover them all."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.registry import METHODS

ESTIMATORS = [
    name
    for name in covey.__all__
    if hasattr(value := getattr(covey, name), "predict") and value.__module__.startswith("covey")
]
METHODS_AND_ESTIMATORS = [*METHODS, *ESTIMATORS]


class FitOutcome(NamedTuple):
    labels: np.ndarray
    predict: Callable
    fitted: Any  # A FitResult or an estimator.


def build_estimator(name, k=3, **parameters):
    estimator = getattr(covey, name)()
    defaults = estimator.get_params()
    overrides = {"n_clusters" if "n_clusters" in defaults else "n_components": k, "random_state": 0}
    return estimator.set_params(
        **{key: overrides[key] for key in overrides if key in defaults} | parameters
    )


def fit_by_name(name, points, weights=None, k=3, **options):
    if name in ESTIMATORS:
        fitted = build_estimator(name, k, **options)
        return FitOutcome(fitted.fit_predict(points, sample_weight=weights), fitted.predict, fitted)
    request = FitRequest(k if accepts_k(name) else None, weights=weights, options=options)
    result = METHODS[name].fit(Features.from_numbers(points), request)
    return FitOutcome(
        result.labels, lambda rows: result.model.assign(Features.from_numbers(rows)), result
    )


def accepts_k(name):
    if name in METHODS:
        return METHODS[name].accepts_k
    return bool({"n_clusters", "n_components"} & set(build_estimator(name).get_params()))


def generate_points(name, seed=0, row_count=400):
    """Generate three adjacent clusters, with few rows for the exponential-time optimal method."""
    return generate_clusters(
        18 if "optimal" in name.lower() else row_count, 3, 3, seed, separation=3
    )[0]


def is_same_partition(a, b):
    return adjusted_rand_score(a, b) == 1 and ((a < 0) == (b < 0)).all()
