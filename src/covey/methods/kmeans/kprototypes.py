"""k-prototypes: means for numeric columns and modes for categories, on the k-means loop.

Huang 1998, "Extensions to the k-means algorithm for clustering large data sets with categorical
values". Without numeric columns it is k-modes. A missing value contributes to neither distances nor
centers (Chi, Chi and Baraniuk 2016, "k-POD"). Time O(rows x k x columns) per iteration, memory
linear in the rows.
"""

from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.distances.metric import Metric, stack_numbers_and_codes, validate_magnitude
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.kmeans.fit import build_fit_result, run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.lloyd import KMeansResult


def run_kprototypes(
    features: Features,
    k: int,
    gamma: float = 1.0,
    weights: Floats | None = None,
    seed: int = 0,
    **options: Any,
) -> KMeansResult:
    """Cluster mixed features. A category mismatch costs `gamma` times its column's weight.

    `options` are passed to `run_kmeans`.
    """
    validate_magnitude(np.where(np.isnan(features.numbers), 0, features.numbers))
    if not 0 < gamma < np.inf:
        raise InputError(f"gamma must be above zero, not {gamma}.")
    values = stack_numbers_and_codes(features)
    # The origin is the approximate column median, as for k-means. NaN sorts last.
    sample = np.sort(values[:: max(1, len(values) // 255)], axis=0)
    median_indices = np.count_nonzero(~np.isnan(sample), axis=0) // 2
    origin = np.nan_to_num(sample[median_indices, np.arange(values.shape[1])])
    origin[features.numbers.shape[1] :] = 0
    layout = FeatureLayout(
        origin, level_counts=features.level_counts, category_weights=gamma * features.code_weights
    )
    return run_kmeans(values, k, weights, seed, tolerance=0, layout=layout, **options)


def fit(features: Features, request: FitRequest) -> FitResult:
    assert request.k is not None
    gamma = request.options.get("gamma", 1.0)
    result = run_kprototypes(features, request.k, gamma, request.weights, request.seed)
    return build_fit_result(result, Metric("euclidean"), gamma=gamma)
