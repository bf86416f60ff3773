"""k-means: initialize the centers, run Lloyd's algorithm, and keep the lowest-cost result.

MacQueen 1967; Lloyd 1982. Time O(rows x k x columns) per iteration, memory linear in the rows.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, as_kernel_array
from covey.distances.features import Features
from covey.distances.metric import Metric, validate_magnitude
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.kmeans import initialization, lloyd, multistart, optimal_1d, predict
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.registry import MethodOptions
from covey.methods.unique_rows import validate_cluster_count
from covey.utils.validation import validate_n_clusters, validate_sample_weight


def run_kmeans(
    points: Any,
    k: int,
    weights: Floats | None = None,
    seed: int = 0,
    *,
    init: str | Floats = "search",
    n_init: int = 1,
    max_iter: int = 300,
    tolerance: float = 1e-4,
    spherical: bool = False,
    trace: bool = False,
    layout: FeatureLayout | None = None,
) -> KMeansResult:
    """Cluster a dense array or a CSR matrix. Spherical k-means expects unit-norm rows.

    `init` is "search" (the multistart search, which is exact for one column), "k-means++" or
    "random" (the best of `n_init` runs), or an array of initial centers.
    """
    weights = validate_sample_weight(weights, points.shape[0])
    k = validate_n_clusters(
        k, points.shape[0] if weights is None else int(np.count_nonzero(weights))
    )
    total_sum_of_squares = None
    if layout is None:
        points, layout, total_sum_of_squares = _prepare_points(points, weights, spherical)

    def run_from(offsets: Floats) -> KMeansResult:
        blocks = predict.split_into_blocks(points, weights, k, is_iterative=True)
        return lloyd.run_lloyd(
            blocks, layout, offsets, max_iter, tolerance, total_sum_of_squares, trace
        )

    def run_best_of(initializations: Iterable[Floats]) -> KMeansResult:
        return min(map(run_from, initializations), key=lambda result: result.cost)

    if not isinstance(init, str):
        return run_from(validate_centers(init, k, points.shape[1]) - layout.origin)
    rng = np.random.default_rng(seed)
    row_weights = np.ones(points.shape[0]) if weights is None else weights
    if init == "random":
        samples = (
            initialization.sample_random_rows(row_weights, k, child_rng)
            for child_rng in rng.spawn(n_init)
        )
        return run_best_of(
            predict.get_rows_as_centers(layout, points, indices) for indices in samples
        )
    if init == "k-means++":
        initialize = partial(
            initialization.run_kmeans_plus_plus, layout.wrap_rows(points), row_weights, k
        )
        return run_best_of(
            centers for centers, _ in threads.map_items(initialize, rng.spawn(n_init))
        )
    if points.shape[1] == 1 and layout.level_counts is None and not spherical:
        column = (points.toarray() if hasattr(points, "toarray") else points)[:, 0]
        return run_from(
            optimal_1d.compute_optimal_centers(column - layout.origin[0], weights, k)[:, None]
        )
    return run_from(multistart.search_centers(points, row_weights, layout, k, rng))


def fit(features: Features, request: FitRequest) -> FitResult:
    """Fit k-means, from `request.initial_centers` if set. The option `trace` records iterations."""
    metric = Metric(request.metric)
    points, spherical = get_points(features, metric), request.metric != "euclidean"
    assert request.k is not None
    run = partial(run_kmeans, points, request.k, request.weights, request.seed, spherical=spherical)
    is_traced = bool(request.options.get("trace"))
    if request.initial_centers is not None:
        initial_centers = get_points(request.initial_centers, metric)
    elif is_traced:
        initial_centers = run(init="k-means++", max_iter=0).centers
    else:
        return build_fit_result(run(), metric)
    result = run(init=initial_centers, tolerance=0, trace=is_traced)
    details = FitDetails(cost=result.cost, initial_centers=initial_centers, trace=result.trace)
    return replace(build_fit_result(result, metric), details=details)


def build_fit_result(
    result: KMeansResult, metric: Metric, **settings: Unpack[MethodOptions]
) -> FitResult:
    validate_cluster_count(result.nonempty_cluster_count, len(result.offsets))
    model = NearestCenterPredictor(metric, result.layout, result.offsets)
    return FitResult(result.labels, model, settings, details=FitDetails(cost=result.cost))


def _prepare_points(
    points: Any, weights: Floats | None, spherical: bool
) -> tuple[Any, FeatureLayout, float]:
    """Return the validated points, their layout and their sum of squares about its origin."""
    if is_dense := isinstance(points, np.ndarray):
        points = as_kernel_array(points)
    while True:
        layout = FeatureLayout.from_values(points, spherical)
        total_sum_of_squares = predict.compute_total_sum_of_squares(
            predict.split_into_blocks(points, weights, 1), layout
        )
        # This range implies finite values of a safe magnitude, so no further pass is needed.
        if 1e-20 < total_sum_of_squares / points.shape[0] < 1e25:
            return points, layout, total_sum_of_squares
        validated = validate_magnitude(points if is_dense else points.data[None])
        if not is_dense or validated is points:
            return points, layout, total_sum_of_squares
        points = validated


def validate_centers(centers: Any, k: int, feature_count: int) -> Floats:
    """Return `centers` as a finite float64 array of shape (k, feature_count)."""
    centers = validate_magnitude(as_kernel_array(centers, np.float64))
    if centers.shape != (k, feature_count):
        raise InputError(
            f"The shape of the initial centers {centers.shape} does not match "
            f"k={k} clusters and {feature_count} features."
        )
    return centers
