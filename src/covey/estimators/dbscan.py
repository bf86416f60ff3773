"""DBSCAN estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from scipy.sparse import issparse
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.parallel_arrays import take_rows
from covey.estimators.base.density import DensityEstimator, build_training_data
from covey.estimators.base.validation import validate_training_data
from covey.methods.density.dbscan import run_dbscan, run_sparse_dbscan
from covey.utils.validation import validate_sample_weight


class DBSCAN(DensityEstimator):
    """Density-based clustering with noise, in linear memory.

    A border row, or a new row, takes the label of the nearest core row within `eps`. Compatible
    with `sklearn.cluster.DBSCAN`.

    Parameters
    ----------
    eps : float or "auto", default=0.5
        Neighborhood radius. "auto" estimates it from the knee of the k-distance curve.
    min_samples : int, default=5
        Minimum total weight within `eps` of a core row, including the row itself.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw, minkowski, seuclidean, mahalanobis or precomputed. "dtw:10"
        sets a window of 10 columns. Callables are rejected.
    metric_params : dict, default=None
        `p` (1, 2 or infinity) and `w` for minkowski, `V` for seuclidean, and `V` or `VI` for
        mahalanobis.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted for compatibility with scikit-learn and ignored.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn and ignored.
    p : float, default=None
        Exponent of the minkowski metric: 1, 2 or infinity. None means 2.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row, or -1 for noise.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        Indices of the core rows.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        Copy of the core rows.
    eps_ : float
        The radius used.
    neighbor_distances_ : ndarray or None
        With `eps="auto"`, the sorted distances to each row's `min_samples`-th neighbor.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import DBSCAN
    >>> model = DBSCAN(eps=0.5, min_samples=2).fit([[0.0], [0.2], [5.0], [5.1], [9.0]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1, -1]
    >>> model.predict([[0.3], [7.0]]).tolist()
    [0, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "eps": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "min_samples": [Interval(Integral, 1, None, closed="left")],
        "metric": [str, callable],
        "metric_params": [dict, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="both"), None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the core rows and connect them into clusters.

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
        X = validate_training_data(self, X, accept_sparse="csr", ensure_all_finite=False)
        metric, eps = self._resolve_metric(), None if self.eps == "auto" else float(self.eps)
        if metric == "precomputed" and issparse(X) and eps is not None:
            weights = validate_sample_weight(sample_weight, X.shape[0])
            result = run_sparse_dbscan(X, weights, eps, self.min_samples)
        else:
            data, self._sparse_space = build_training_data(
                self._feature_transform(X), metric, sample_weight
            )
            result = run_dbscan(data, eps, self.min_samples)
        self.labels_, self._model = result.labels, result.model
        self.core_sample_indices_ = core_indices = result.core_rows
        self.components_ = X[core_indices] if issparse(X) else take_rows(X, core_indices)
        self.eps_, self.neighbor_distances_ = result.eps, result.neighbor_distances
        return self
