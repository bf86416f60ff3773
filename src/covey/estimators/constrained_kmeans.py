"""Size-constrained k-means estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.constrained.kmeans import run_constrained_kmeans
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.utils.validation import validate_n_clusters, validate_sample_weight


class ConstrainedKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, WeightedClusterMixin, BaseEstimator
):
    """K-means clustering with a minimum and a maximum number of rows in each cluster.

    Each assignment step is an exact minimum-cost flow. A row's cluster minimizes its squared
    distance plus `penalties_`, so `predict` reproduces `labels_`, except for identical rows that
    the limits force apart.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    min_size : int, default=None
        Minimum number of rows in a cluster. None means 1.
    max_size : int, default=None
        Maximum number of rows in a cluster. None means no limit.
    init : "auto" or array-like of shape (n_clusters, n_features), default="auto"
        Initial centers. "auto" tries the unconstrained solution, random rows and k-means++.
    n_init : "auto" or int, default="auto"
        Number of initializations, which compete on a sample of the rows. "auto" means 2 to 48,
        fewer for a larger problem. Ignored if `init` is an array.
    max_iter : int, default=300
        Maximum number of iterations for each run.
    tol : float, default=1e-6
        A run stops when an iteration lowers the inertia by less than this fraction.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster centers.
    penalties_ : ndarray of shape (n_clusters,)
        The amount added to the squared distance to each center. The lowest is 0.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    inertia_ : float
        Weighted sum of squared distances from the rows to their centers.
    n_iter_ : int
        Number of iterations of the final run.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import ConstrainedKMeans
    >>> X = [[1], [2], [3], [4], [5], [20]]
    >>> model = ConstrainedKMeans(2, min_size=3, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.ravel().round(1).tolist())
    [2.0, 9.7]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "min_size": [Interval(Integral, 1, None, closed="left"), None],
        "max_size": [Interval(Integral, 1, None, closed="left"), None],
        "init": [StrOptions({"auto"}), "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, 1, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_size = min_size
        self.max_size = max_size
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the cluster centers and their penalties.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights, for the centers and the inertia. The limits count rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        points = validate_training_data(self, X, accept_sparse="csr")
        k, seed = validate_n_clusters(self.n_clusters, points.shape[0]), get_seed(self.random_state)
        limits = SizeLimits(self.min_size, self.max_size)
        limits.validate_k(k, points.shape[0])
        weights = validate_sample_weight(sample_weight, points.shape[0])
        if isinstance(self.init, str):
            initial = run_kmeans(points, k, weights, seed)
            init_count = None if self.n_init == "auto" else int(self.n_init)
        else:
            initial, init_count = run_kmeans(points, k, weights, init=self.init, max_iter=0), 1
        self.labels_, self._model, self.inertia_, self.n_iter_ = run_constrained_kmeans(
            points,
            NearestCenterPredictor(Metric("euclidean"), initial.layout, initial.offsets),
            limits,
            weights,
            seed,
            init_count=init_count,
            max_iter=self.max_iter,
            tolerance=self.tol,
        )
        centers = self._model.centers.offsets + initial.layout.origin
        self.cluster_centers_, self.penalties_ = centers.astype(points.dtype), self._model.penalties
        self._n_features_out = k
        return self

    def predict(self, X: Any) -> Ints:
        """Assign each row by squared distance plus penalty. The limits do not apply to new rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        points = validate_new_data(self, X, accept_sparse="csr")
        return self._model.assign_points(points)

    def transform(self, X: Any) -> Floats:
        """Compute the distance from each row to each center, without the penalties.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            The distances.
        """
        points = validate_new_data(self, X, accept_sparse="csr")
        squared_distances = self._model.centers.compute_squared_distances(points)
        return np.sqrt(squared_distances).astype(points.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
