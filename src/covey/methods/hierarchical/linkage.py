"""`covey.linkage`: a replacement for SciPy's `linkage` that avoids the distance matrix."""

import math
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, as_kernel_array
from covey.distances.metric import (
    Metric,
    MetricSpace,
    build_space,
    is_builtin_metric,
    normalize_metric_name,
)
from covey.distances.pairwise import compute_distance_matrix
from covey.distances.symmetric_matrix import PrecomputedDistances
from covey.errors import InputError
from covey.methods.hierarchical.agglomerative import build_dendrogram
from covey.methods.hierarchical.dendrogram import convert_merges_to_dendrogram
from covey.methods.hierarchical.generic_linkage import GEOMETRIC_LINKAGES
from covey.methods.hierarchical.strategy import (
    can_merge_from_pairs,
    merge_from_pairs,
    require_matrix_memory,
)
from covey.utils.validation import validate_sample_weight


def linkage(
    X: Any = None,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    sample_weight: Any = None,
    y: Any = None,
) -> Floats:
    """Cluster hierarchically and return a SciPy linkage matrix.

    Single, complete, average, Ward, Genie and Lumbermark linkage need memory linear in the rows.

    Parameters
    ----------
    X : array-like
        Rows of shape (n_samples, n_features), condensed distances as returned by
        `scipy.spatial.distance.pdist`, or a square distance matrix with `metric="precomputed"`, of
        which the upper triangle is used. It is not modified.
    method : str, default="single"
        "single", "complete", "average", "weighted", "centroid", "median", "ward", "genie" or
        "lumbermark". "centroid", "median" and "ward" require Euclidean distances.
    metric : str or callable, default="euclidean"
        The distance between rows. A callable, or a metric that only SciPy implements, needs a full
        distance matrix. Ignored for condensed distances.
    optimal_ordering : bool, default=False
        Whether to reorder the leaves to minimize the distances between adjacent leaves. This needs
        a full distance matrix.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative row weights. A weight of 2 acts as a repeated row, and a row of weight 0 joins
        its nearest row at height 0.
    y : array-like, optional
        SciPy's name for `X`. Pass one of the two.

    Returns
    -------
    matrix : ndarray of shape (n_samples - 1, 4)
        Row i holds the two nodes that merge into node `n_samples + i`, the merge height, and the
        number of rows in the new node.

    Raises
    ------
    InputError
        If an argument is invalid, or a required distance matrix exceeds the memory budget.

    Examples
    --------
    >>> import covey
    >>> covey.linkage([[0.0], [1.0], [5.0]], "average").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]]
    """
    if (X is None) == (y is None):
        raise InputError("Pass the rows or distances as exactly one of X and y.")
    values = as_kernel_array(y if X is None else X, np.float64)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"X must be a non-empty 1-D or 2-D array, got shape {values.shape}.")
    row_count = len(values) if values.ndim == 2 else _get_condensed_row_count(len(values))
    weights = validate_sample_weight(sample_weight, row_count)
    if (
        values.ndim == 1
        and not optimal_ordering
        and can_merge_from_pairs(row_count, weights, method)
    ):
        Metric("precomputed").transform(values[None])  # Validates the distances.
        return convert_merges_to_dendrogram(
            merge_from_pairs(
                PrecomputedDistances.from_condensed(values, row_count), weights, method
            )
        ).matrix
    if values.ndim == 1:
        values, metric = _expand_condensed_distances(values, method), "precomputed"
    space = build_linkage_space(values, method, metric, weights)
    matrix = build_dendrogram(space, method, weights).matrix
    if not optimal_ordering or row_count < 2:
        return matrix
    from scipy.cluster.hierarchy import optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    require_matrix_memory(row_count, "optimally ordered", 1.5)
    return optimal_leaf_ordering(
        matrix, squareform(compute_distance_matrix(space, space), checks=False)
    )


def build_linkage_space(
    values: Floats, method: str, metric: Any, weights: Floats | None = None
) -> MetricSpace:
    """Return `values` under a built-in metric, or as distances precomputed by SciPy's `pdist`."""
    is_builtin = is_builtin_metric(metric)
    if method in GEOMETRIC_LINKAGES and not (
        is_builtin and normalize_metric_name(metric) in ("euclidean", "precomputed")
    ):
        raise InputError(
            f"{method} linkage requires metric='euclidean', got {metric!r}. Use average linkage."
        )
    if is_builtin:
        return build_space(values, metric, weights)
    from scipy.spatial.distance import pdist

    require_matrix_memory(len(values), method, 1.5)
    try:
        distances = pdist(values, metric)
    except ValueError as error:
        raise InputError(f"Invalid metric={metric!r}: {error}") from error
    return build_space(_expand_condensed_distances(distances, method), "precomputed")


def _get_condensed_row_count(pair_count: int) -> int:
    row_count = (1 + math.isqrt(1 + 8 * pair_count)) // 2
    if row_count * (row_count - 1) // 2 != pair_count:
        raise InputError(
            f"A 1-D X must hold n * (n - 1) / 2 condensed distances, got {pair_count}. "
            "For a single feature, use X.reshape(-1, 1)."
        )
    return row_count


def _expand_condensed_distances(distances: Floats, method: str) -> Floats:
    from scipy.spatial.distance import squareform

    require_matrix_memory(_get_condensed_row_count(len(distances)), method)
    return squareform(distances)
