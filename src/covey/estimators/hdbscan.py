"""HDBSCAN estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import choose_span_size, sum_distances_by_cluster
from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin
from covey.estimators.base.density import (
    DensityEstimator,
    build_training_data,
    predict_labels,
    to_dense,
)
from covey.estimators.base.validation import validate_new_data, validate_training_data
from covey.methods.density.hdbscan import ClusterSelectionOptions, run_hdbscan
from covey.utils.labels import renumber_by_first_occurrence
from covey.utils.validation import validate_sample_weight

_CHECK_PARAMS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_INFINITE_LABEL, _MISSING_LABEL = -2, -3


class HDBSCAN(UnroutedWeightsMixin, DensityEstimator):
    """Hierarchical density-based clustering with noise.

    Compatible with `sklearn.cluster.HDBSCAN`, and adds `predict`, `sample_weight` and
    `outlier_scores_`.

    Parameters
    ----------
    min_cluster_size : int, default=5
        Minimum total weight of a cluster.
    min_samples : int, default=None
        Number of neighbors that defines a row's core distance, including the row itself. None means
        `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that split below this distance are merged.
    max_cluster_size : int, default=None
        Maximum size of a cluster that the "eom" method selects. None means no limit.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw, minkowski, seuclidean, mahalanobis or precomputed. "dtw:10"
        sets a window of 10 columns. Callables are rejected.
    metric_params : dict, default=None
        `p` (1, 2 or infinity) and `w` for minkowski, `V` for seuclidean, and `V` or `VI` for
        mahalanobis.
    alpha : float, default=1.0
        Divisor of the distances between rows, as in robust single linkage. Core distances are not
        divided.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Accepted for compatibility with scikit-learn and ignored.
    leaf_size : int, default=40
        Accepted for compatibility with scikit-learn and ignored.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Whether to select clusters by excess of mass, or take the leaves of the condensed tree.
    allow_single_cluster : bool, default=False
        Whether the root of the tree may be selected as the only cluster.
    store_centers : {"centroid", "medoid", "both"}, default=None
        Which centers to compute. Not available with a precomputed metric.
    copy : bool, default=True
        Ignored: `X` is never modified.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row: -1 for noise, -2 for a row with an infinite value and -3
        for a row with a missing value. The gower and hamming metrics skip missing values.
    probabilities_ : ndarray of shape (n_samples,)
        Membership strength of each row, from 0 to 1. NaN for label -3.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH outlier score of each row, from 0 to 1. NaN for label -3.
    centroids_ : ndarray of shape (n_clusters, n_features)
        Cluster means, weighted by membership strength. Set only if `store_centers` requests them.
    medoids_ : ndarray of shape (n_clusters, n_features)
        Cluster medoids, weighted likewise. Set only if `store_centers` requests them.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import HDBSCAN
    >>> X = [[0.0], [0.1], [0.3], [5.0], [5.1], [5.3], [20.0]]
    >>> HDBSCAN(min_cluster_size=3).fit(X).labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "min_cluster_size": [Interval(Integral, 2, None, closed="left")],
        "min_samples": [Interval(Integral, 1, None, closed="left"), None],
        "cluster_selection_epsilon": [Interval(Real, 0, None, closed="left")],
        "max_cluster_size": [Interval(Integral, 1, None, closed="left"), None],
        "metric": [str, callable],
        "metric_params": [dict, None],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "algorithm": [StrOptions({"auto", "brute", "kd_tree", "ball_tree"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "cluster_selection_method": [StrOptions({"eom", "leaf"})],
        "allow_single_cluster": ["boolean"],
        "store_centers": [StrOptions({"centroid", "medoid", "both"}), None],
        "copy": ["boolean", StrOptions({"warn"})],
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the cluster hierarchy and select a flat clustering from it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training data, or a symmetric distance matrix if `metric="precomputed"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, metric = validate_training_data(self, X, **_CHECK_PARAMS), self._resolve_metric()
        if self.store_centers and metric == "precomputed":
            raise InputError("store_centers is not supported with metric='precomputed'.")
        weights = validate_sample_weight(sample_weight, X.shape[0])
        values = to_dense(X, metric) if self.store_centers else X
        labels, is_valid = _label_non_finite_rows(values, metric)
        if not is_valid.all():
            values, weights = values[is_valid], None if weights is None else weights[is_valid]
        data, self._sparse_space = build_training_data(
            self._feature_transform(values), metric, weights
        )
        selection = ClusterSelectionOptions(
            select_leaves=self.cluster_selection_method == "leaf",
            epsilon=self.cluster_selection_epsilon,
            max_size=self.max_cluster_size or np.inf,
            allow_root=self.allow_single_cluster,
        )
        min_samples = self.min_samples or self.min_cluster_size
        result = run_hdbscan(data, self.min_cluster_size, min_samples, selection, self.alpha)

        self.probabilities_ = np.where(labels == _MISSING_LABEL, np.nan, 0)
        self.outlier_scores_ = np.where(labels == _MISSING_LABEL, np.nan, 1)
        self.probabilities_[is_valid] = result.strengths
        self.outlier_scores_[is_valid] = result.outlier_scores
        labels[is_valid] = result.labels
        self.labels_, self._model, self._edges = labels, result.model, result.edges
        self._tree_row_indices = np.flatnonzero(is_valid)[data.active_indices]
        self._weights = data.weights
        if self.store_centers:
            memberships = result.strengths if weights is None else result.strengths * weights
            self._store_centers(
                values, data.full_space, np.where(memberships > 0, result.labels, -1), memberships
            )
        return self

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest training row.

        A row is noise if it is farther from that training row than the distance at which the
        training row's cluster split from its parent.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row, or a negative value as in `labels_`.
        """
        X = validate_new_data(self, X, **_CHECK_PARAMS)
        labels, is_valid = _label_non_finite_rows(X, self._model.metric.name)
        rows = self._feature_transform(X if is_valid.all() else X[is_valid])
        labels[is_valid] = predict_labels(self._model, self._sparse_space, rows)
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Ints:
        """Return the labels of DBSCAN without border rows, from the fitted hierarchy.

        Parameters
        ----------
        cut_distance : float
            Mutual reachability distance at which to cut, which corresponds to DBSCAN's `eps`.
        min_cluster_size : int, default=5
            Clusters with a smaller total weight become noise.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each training row, or a negative value as in `labels_`.
        """
        check_is_fitted(self)
        edges, row_count = self._edges, len(self._tree_row_indices)
        is_short = edges.lengths < cut_distance
        endpoints = edges.sources[is_short], edges.targets[is_short]
        _, components = connected_components(
            sparse.coo_array((is_short[is_short], endpoints), (row_count, row_count))
        )
        components[np.bincount(components, self._weights)[components] < min_cluster_size] = -1
        labels = np.minimum(self.labels_, -1)
        labels[self._tree_row_indices] = renumber_by_first_occurrence(components)
        return labels

    def _store_centers(
        self, values: Floats, space: MetricSpace, labels: Ints, memberships: Floats
    ) -> None:
        sizes = np.bincount(labels + 1)
        cluster_indices = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])[1:]
        if self.store_centers != "medoid":
            means = [
                np.average(values[indices], axis=0, weights=memberships[indices])
                for indices in cluster_indices
            ]
            self.centroids_ = np.reshape(means, (len(cluster_indices), values.shape[1]))
        if self.store_centers != "centroid":
            self.medoids_ = values[
                [
                    indices[_find_medoid(space.take_rows(indices), memberships[indices])]
                    for indices in cluster_indices
                ]
            ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _label_non_finite_rows(values: Any, metric: str) -> tuple[Ints, Bools]:
    """Return labels that flag infinite or missing rows, and a mask of the valid rows."""
    labels = np.zeros(values.shape[0], np.int64)
    stored_values = values.data if sparse.issparse(values) else values
    if metric != "precomputed" and not np.isfinite(stored_values).all():
        if sparse.issparse(values):  # The row sum is infinite or NaN if any entry is.
            values = abs(values.astype(np.float64)) @ np.ones((values.shape[1], 1))
        labels[np.isinf(values).any(axis=1)] = _INFINITE_LABEL
        if metric not in ("gower", "hamming"):
            labels[np.isnan(values).any(axis=1)] = _MISSING_LABEL
    return labels, labels == 0


def _find_medoid(cluster: MetricSpace, weights: Floats) -> int:
    points, cluster_ends = cluster.points, np.array([len(cluster)])
    sums = threads.map_spans(
        lambda start, stop: sum_distances_by_cluster(
            cluster.spec, points[start:stop], points, weights, cluster_ends
        ),
        len(cluster),
        choose_span_size(cluster),
    )
    return int(np.concatenate(sums).argmin())
