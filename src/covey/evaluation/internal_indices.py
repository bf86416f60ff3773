"""Internal validity indices, with scikit-learn's names and definitions where they exist."""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import memory, threads
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.distances.kernels import CLIPPED_MEAN, PRECOMPUTED
from covey.distances.metric import (
    MetricSpace,
    build_space,
    is_builtin_metric,
    normalize_metric_name,
)
from covey.distances.pairwise import compute_distance_matrix
from covey.distances.sparse import build_sparse_space, should_stay_sparse
from covey.errors import InputError
from covey.evaluation.dispersion import ClusterDispersion, compute_dispersion
from covey.evaluation.distance_sums import map_cluster_distance_sums
from covey.utils.validation import validate_sample_weight


class Scatter(NamedTuple):
    """Sums of pairwise distances within and between clusters."""

    within: float
    between: float


def compute_silhouettes(space: MetricSpace, labels: Ints, weights: Floats | None = None) -> Floats:
    """Compute each row's silhouette (Rousseeuw, 1987) for `labels` from 0 to k - 1.

    Exact, in O(rows²) time and linear memory. A weight of 2 is equivalent to a duplicate row.
    """
    order = np.argsort(labels, kind="stable")
    labels, weights = labels[order], np.ones(len(space)) if weights is None else weights[order]
    sizes = np.bincount(labels, weights)

    def score_span(span: slice, sums: Floats) -> Floats:
        own_cluster = np.arange(len(sums)), labels[span]
        other_weight = sizes[own_cluster[1]] - np.minimum(1, weights[span])
        with np.errstate(divide="ignore", invalid="ignore"):
            intra_distances = sums[own_cluster] / other_weight
            sums[own_cluster] = np.inf
            nearest_distances = np.where(sizes > 0, sums / sizes, np.inf).min(axis=1)
            scores = (nearest_distances - intra_distances) / np.maximum(
                intra_distances, nearest_distances
            )
        return np.nan_to_num(scores)  # 0 / 0, as for a singleton cluster, scores 0.

    scores = np.empty(len(space))
    scores[order] = map_cluster_distance_sums(
        score_span, space.take_rows(order), weights, np.bincount(labels).cumsum(), nearest_only=True
    )
    return scores


def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", sample_weight: Any = None, **kwds: Any
) -> Floats:
    """Compute the silhouette coefficient of each row (Rousseeuw, 1987).

    The coefficient is `(b - a) / max(a, b)`, where `a` is the row's mean distance to the other rows
    of its cluster and `b` its mean distance to the nearest other cluster. It takes quadratic time
    and linear memory.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Numeric data, or a square distance matrix if `metric="precomputed"`.
    labels : array-like of shape (n_samples,)
        Cluster label of each row. Every distinct value is a cluster, including -1.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw or precomputed. "dtw:10" sets a window of 10 columns.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.
    **kwds
        Parameters of the metric. With any but `n_jobs`, or with a callable or another metric of
        scikit-learn, scikit-learn computes the result, and `sample_weight` must be None.

    Returns
    -------
    ndarray of shape (n_samples,)
        Coefficients from -1 to 1. A singleton cluster scores 0.

    Examples
    --------
    >>> from covey.metrics import silhouette_samples
    >>> silhouette_samples([[0], [2], [10]], [0, 0, 1]).round(2).tolist()
    [0.8, 0.75, 0.0]
    """
    if not is_builtin_metric(metric) or kwds.keys() - {"n_jobs"}:
        from sklearn import metrics

        if sample_weight is not None:
            raise InputError(f"sample_weight requires a built-in metric, not metric={metric!r}.")
        return metrics.silhouette_samples(X, labels, metric=metric, **kwds)
    X, metric = _to_array_or_csr(X), normalize_metric_name(metric)
    space = (
        build_sparse_space(X, metric)
        if should_stay_sparse(X, metric)
        else build_space(_to_dense(X), metric)
    )
    if space.metric.name == "precomputed" and np.abs(space.spec.table.diagonal()).max() > 1e-6:
        raise InputError("metric='precomputed' requires X to have zeros on its diagonal.")
    weights = validate_sample_weight(sample_weight, len(space))
    return compute_silhouettes(space, _encode_labels(labels, len(space)), weights)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    **kwds: Any,
) -> float:
    """Compute the mean silhouette coefficient.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Numeric data, or a square distance matrix if `metric="precomputed"`.
    labels : array-like of shape (n_samples,)
        Cluster label of each row. Every distinct value is a cluster, including -1.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw or precomputed. "dtw:10" sets a window of 10 columns.
    sample_size : int, default=None
        Size of a random subsample to score. None scores all rows exactly.
    random_state : int, RandomState or None, default=None
        Seed for the subsample.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.
    **kwds
        As for `silhouette_samples`, which also takes scikit-learn's other metrics.

    Returns
    -------
    float
        Weighted mean of `silhouette_samples`, from -1 to 1. Higher is better.

    Examples
    --------
    >>> from covey.metrics import silhouette_score
    >>> round(silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.798
    """
    if is_builtin_metric(metric):
        X, metric = _to_array_or_csr(X), normalize_metric_name(metric)
    else:  # Boolean metrics need the original dtype.
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    weights = validate_sample_weight(sample_weight, row_count := X.shape[0])
    if sample_size is not None:
        from sklearn.utils import check_random_state

        indices = check_random_state(random_state).permutation(row_count)[:sample_size]
        labels, weights = (
            _encode_labels(labels, row_count)[indices],
            None if weights is None else weights[indices],
        )
        X = X[np.ix_(indices, indices)] if metric == "precomputed" else X[indices]
    scores = silhouette_samples(X, labels, metric=metric, sample_weight=weights, **kwds)
    return float(np.average(scores, weights=weights))


def calinski_harabasz_score(X: Any, labels: Any, *, sample_weight: Any = None) -> float:
    """Compute the Calinski-Harabasz index (variance ratio criterion).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Numeric data. A sparse matrix is converted to a dense array.
    labels : array-like of shape (n_samples,)
        Cluster label of each row. Every distinct value is a cluster, including -1.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.

    Returns
    -------
    float
        Between-cluster variance divided by within-cluster variance, or 1 if the latter is 0. Higher
        is better.

    Examples
    --------
    >>> from covey.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    dispersion = _validate_and_compute_dispersion(X, labels, sample_weight)
    sizes, within = dispersion.sizes, dispersion.squared_distance_sums.sum()
    total_weight, k = sizes.sum(), len(sizes)
    between = sizes @ ((dispersion.centers - sizes @ dispersion.centers / total_weight) ** 2).sum(
        axis=1
    )
    return float(between * (total_weight - k) / (within * (k - 1))) if within else 1.0


def davies_bouldin_score(X: Any, labels: Any, *, sample_weight: Any = None) -> float:
    """Compute the Davies-Bouldin index.

    The similarity of two clusters is the sum of their rows' mean distances to their centroids,
    divided by the distance between the centroids.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Numeric data. A sparse matrix is converted to a dense array.
    labels : array-like of shape (n_samples,)
        Cluster label of each row. Every distinct value is a cluster, including -1.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.

    Returns
    -------
    float
        Mean over the clusters of the highest similarity to another cluster. Lower is better.

    Examples
    --------
    >>> from covey.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    dispersion = _validate_and_compute_dispersion(X, labels, sample_weight)
    radii, centers = dispersion.distance_sums / dispersion.sizes, build_space(dispersion.centers)
    center_distances = compute_distance_matrix(centers, centers)
    center_distances[center_distances == 0] = np.inf
    return float(((radii[:, None] + radii) / center_distances).max(axis=1).mean())


def _validate_and_compute_dispersion(X: Any, labels: Any, sample_weight: Any) -> ClusterDispersion:
    X = _to_dense(X)
    labels, weights = _encode_labels(labels, len(X)), validate_sample_weight(sample_weight, len(X))
    if weights is not None and not weights.all():
        return _validate_and_compute_dispersion(
            X[weights > 0], labels[weights > 0], weights[weights > 0]
        )
    return compute_dispersion(X, labels, weights)


def _to_array_or_csr(X: Any) -> Any:
    """Convert `X` to a float array, or to CSR format if it is sparse."""
    return X.tocsr() if hasattr(X, "tocsr") else as_kernel_array(X)


def _to_dense(X: Any) -> Floats:
    if hasattr(X, "toarray"):
        memory.check_allocation(
            8 * X.shape[0] * X.shape[1],
            "Converting sparse X to a dense array",
            "Reduce its columns with truncated SVD first.",
        )
        X = X.toarray()
    return as_kernel_array(X)


def _encode_labels(labels: Any, row_count: int) -> Ints:
    """Validate `labels` and encode them as consecutive integers from 0."""
    labels = np.asarray(labels)
    if labels.shape != (row_count,):
        raise InputError(f"labels must have shape ({row_count},), got {labels.shape}.")
    if (
        labels.dtype.kind == "i"
        and row_count
        and int(labels.max()) - (min_label := int(labels.min())) < row_count
    ):
        # Counting is faster than sorting.
        offsets = labels - np.int64(min_label) if min_label else labels
        is_present = np.bincount(offsets) > 0
        codes = offsets if is_present.all() else (is_present.cumsum() - 1)[offsets]
        label_count = int(is_present.sum())
    else:
        unique_labels = np.unique(labels)
        codes, label_count = np.searchsorted(unique_labels, labels), len(unique_labels)
    if not 1 < label_count < row_count:
        raise InputError(
            f"Number of labels is {label_count}. "
            f"It must be from 2 to n_samples - 1 = {row_count - 1}."
        )
    return codes.astype(np.int32)


def within_between(
    X: Any, labels: Any, *, metric: str = "euclidean", sample_weight: Any = None
) -> Scatter:
    """Compute the within-cluster and between-cluster sums of pairwise distances.

    Each pair counts once, multiplied by both rows' weights, so the two sums have the same total for
    every labeling. It takes quadratic time and linear memory.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Numeric data, or a square distance matrix if `metric="precomputed"`.
    labels : array-like of shape (n_samples,)
        Cluster label of each row. Every distinct value is a cluster, including -1.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw or precomputed. "dtw:10" sets a window of 10 columns.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.

    Returns
    -------
    within : float
        W, the sum over the pairs of rows in the same cluster.
    between : float
        B, the sum over the pairs of rows in different clusters.

    Examples
    --------
    >>> from covey.metrics import within_between
    >>> within_between([[0], [1], [10]], [0, 0, 1])
    Scatter(within=1.0, between=19.0)
    """
    space = build_space(X, metric)
    labels, weights = np.asarray(labels), validate_sample_weight(sample_weight, len(space))
    if labels.shape != (len(space),):
        raise InputError(f"labels must have shape ({len(space)},), got {labels.shape}.")
    codes = np.unique(labels, return_inverse=True)[1]
    order = np.argsort(codes, kind="stable")
    space, codes, ends = space.take_rows(order), codes[order], np.bincount(codes).cumsum()
    row_weights = np.ones(len(space)) if weights is None else weights[order]

    def sum_span(span: slice, sums: Floats) -> Floats:
        own_cluster = np.arange(len(sums)), codes[span]
        within, sums[own_cluster] = sums[own_cluster], 0
        return np.column_stack([within, sums.sum(axis=1)]) * row_weights[span, None] / 2

    if not len(space):
        return Scatter(0, 0)
    within, between = (
        map_cluster_distance_sums(sum_span, space, row_weights, ends).sum(axis=0).tolist()
    )
    if space.spec.reduction in (
        CLIPPED_MEAN,
        PRECOMPUTED,
    ):  # Only these metrics can give a row a nonzero distance to itself.
        for start, stop in threads.split_range(len(space), 64):
            rows = space.take_rows(slice(start, stop))
            within -= (
                row_weights[start:stop] ** 2 @ compute_distance_matrix(rows, rows).diagonal() / 2
            )
    return Scatter(float(within), between)
