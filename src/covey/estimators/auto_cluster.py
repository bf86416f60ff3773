"""Estimator that selects the clustering method and the number of clusters."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.io.options import TableOptions
from covey.methods.base import FitRequest
from covey.preprocessing.fit import preprocess_table
from covey.selection.select import select_clustering
from covey.selection.stability import compute_stability
from covey.table.load import load_table
from covey.utils.validation import validate_sample_weight


class AutoCluster(WeightedClusterMixin, BaseEstimator):
    """Automatic selection of the clustering method and the number of clusters.

    Runs the model selection of `covey.cluster`, including its test for cluster structure.

    Parameters
    ----------
    n_clusters : int, default=None
        Number of clusters. None selects it.
    method : str, default="auto"
        "auto", or the name of a method, in which case only the number of clusters is selected.
    metric : str, default="euclidean"
        Distance metric.
    min_size : int, default=None
        Minimum number of rows in a cluster. None means 0.5% of the rows, and at least 5 in a table
        of 20 rows or more.
    scale : bool, default=False
        Whether to infer column types, and to scale and weight the columns, as `covey.cluster` does.
        In both cases a data frame may have categorical columns and missing values.
    random_state : int, RandomState or None, default=0
        Seed for sampling and initialization.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row, from 0 in order of decreasing size, or -1 for noise.
    n_clusters_ : int
        Number of clusters.
    method_ : str
        Name of the selected method.
    verdict_ : {"distinct", "overlapping", "none"}
        Result of the test for cluster structure.
    evidence_ : str
        The evidence for the verdict, in words.
    why_ : sequence of str
        Sentences that explain the selection.
    alternatives_ : sequence
        Other high-scoring clusterings, each with `method`, `k`, `score` and `role`.
    stability_ : ndarray of shape (n_clusters_,)
        Mean Jaccard index of each cluster over bootstrap refits.
    confidence_ : ndarray of shape (n_samples,)
        Fraction of bootstrap refits in which each row stays in its cluster.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey import AutoCluster
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 9 * rng.integers(3, size=(600, 1))
    >>> model = AutoCluster().fit(X)
    >>> model.verdict_, model.n_clusters_
    ('distinct', 3)
    """

    _parameter_constraints: ClassVar = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "method": [str],
        "metric": [str],
        "min_size": [Interval(Integral, 1, None, closed="left"), None],
        "scale": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "auto",
        metric: str = "euclidean",
        min_size: int | None = None,
        scale: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.min_size = min_size
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Select a clustering, fit it and measure its stability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Training data. Missing values are allowed.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        should_preprocess = self.scale or _has_non_numeric_columns(X)
        X = validate_training_data(self, X, **_get_check_params(X, should_preprocess))
        self._preprocessor = None
        if should_preprocess:
            options = TableOptions(scale=self.scale, metric=self.metric)
            preprocessed = preprocess_table(load_table(X, options), options)
            features, self._preprocessor = preprocessed.features, preprocessed.preprocessor
        else:
            features = Features.from_numbers(X)
        weights = validate_sample_weight(sample_weight, len(features))
        request = FitRequest(self.n_clusters, self.metric, weights, get_seed(self.random_state))
        selection = select_clustering(features, request, self.method, self.min_size)
        stability, fit = compute_stability(features, request, selection), selection.fit

        size_order = np.argsort(-np.bincount(fit.labels + 1, weights)[1:], kind="stable")
        self._model, self._label_map = fit.model, np.append(size_order.argsort(), -1)
        self.labels_ = self._label_map[fit.labels]
        self.n_clusters_, self.method_ = fit.k, selection.method
        self.verdict_, self.evidence_ = selection.verdict.kind, selection.verdict.evidence
        self.why_ = (*selection.reasons, *map(str, fit.diagnostics))
        self.alternatives_ = selection.alternatives
        self.stability_, self.confidence_ = (
            stability.cluster_jaccard[size_order],
            stability.confidence,
        )
        return self

    def predict(self, X: Any) -> Ints:
        """Assign each row to a cluster with the selected model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row, or -1 for noise.
        """
        preprocessor = getattr(self, "_preprocessor", None)
        X = validate_new_data(self, X, **_get_check_params(X, preprocessor is not None))
        if preprocessor is None:
            features = Features.from_numbers(X)
        else:
            features = preprocessor.transform(load_table(X, schema=preprocessor.schema))
        return self._label_map[self._model.assign(features)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


def _has_non_numeric_columns(X: Any) -> bool:
    """Return whether `X` is a data frame with a non-numeric column."""
    return hasattr(X, "columns") and np.asarray(X[:100]).dtype.kind not in "iuf"


def _get_check_params(X: Any, should_preprocess: bool) -> dict[str, Any]:
    if should_preprocess and hasattr(X, "columns"):
        return {"skip_check_array": True}
    return {"ensure_all_finite": "allow-nan"}
