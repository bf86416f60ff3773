"""Validity indices and pairwise distances, with scikit-learn's names where they exist."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics as sklearn_metrics
from sklearn.metrics.cluster import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    completeness_score,
    consensus_score,
    contingency_matrix,
    expected_mutual_information,
    fowlkes_mallows_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    mutual_info_score,
    normalized_mutual_info_score,
    pair_confusion_matrix,
    rand_score,
    v_measure_score,
)
from sklearn.utils import check_array

from covey.compute.arrays import Floats
from covey.distances.metric import Metric, is_builtin_metric, normalize_metric_name
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.estimators.base.mixed_columns import MixedColumnEncoder, get_mixed_check_params
from covey.evaluation.internal_indices import (
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
    within_between,
)
from covey.evaluation.n_clusters import bic_curve, gap_statistic, sweep

__all__ = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "bic_curve",
    "calinski_harabasz_score",
    "completeness_score",
    "consensus_score",
    "contingency_matrix",
    "davies_bouldin_score",
    "expected_mutual_information",
    "fowlkes_mallows_score",
    "gap_statistic",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "pairwise_distances",
    "rand_score",
    "silhouette_samples",
    "silhouette_score",
    "sweep",
    "v_measure_score",
    "within_between",
]


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, categorical: Any = None, **kwds: Any
) -> Floats:
    """Compute the distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like of shape (n_samples_X, n_features)
        Data. The gower and hamming metrics accept categorical columns and missing values.
    Y : array-like of shape (n_samples_Y, n_features), default=None
        Data with the same columns. None means `X`.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower or dtw. Gower takes its column ranges from `X` and `Y` together.
        "dtw:10" and "dtw:10%" limit dynamic time warping to shifts of 10 columns or 10% of them.
    categorical : list of str or int, boolean mask or "all", default=None
        Categorical columns, by name, index or mask. None selects the columns of string, boolean or
        category dtype. Requires the gower or hamming metric.
    **kwds
        The other parameters of `sklearn.metrics.pairwise_distances`. That function computes the
        result for any but `n_jobs`, for sparse input, and for its other metrics and callables.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        The distance matrix.

    Examples
    --------
    >>> from covey.metrics import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    >>> pairwise_distances([[0, "a"]], [[4, "a"], [2, "b"]], "gower").tolist()
    [[0.5, 0.75]]
    >>> pairwise_distances([[0, 3, 0, 0]], [[0, 0, 3, 0]], "dtw").tolist()
    [[0.0]]
    """
    inputs = [X] if Y is None else [X, Y]
    has_categories = categorical is not None and np.size(categorical) > 0
    is_native = is_builtin_metric(metric) and kwds.keys() <= {"n_jobs"}
    if not has_categories and (not is_native or any(map(sparse.issparse, inputs))):
        return sklearn_metrics.pairwise_distances(X, Y, metric, **kwds)
    if normalize_metric_name(metric) in ("gower", "hamming"):
        arrays = [check_array(data, **get_mixed_check_params(data)) for data in inputs]
        stacked = np.vstack(arrays)
        encoder = MixedColumnEncoder.fit(X, stacked, categorical)
        fitted_metric = Metric.fit(metric, encoder.encode_rows(stacked))
        spaces = [fitted_metric.transform(encoder.encode_rows(array)) for array in arrays]
    elif has_categories:
        raise InputError(
            f"categorical={categorical!r} requires metric='gower' or 'hamming', because "
            f"metric={metric!r} treats every column as numeric."
        )
    else:
        spaces = [Metric(normalize_metric_name(metric)).transform(data) for data in inputs]
    return compute_distance_matrix(spaces[0], spaces[-1])
