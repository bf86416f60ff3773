"""Optimal partition estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval, StrOptions

from covey.estimators.base.medoid import MedoidEstimator
from covey.estimators.base.validation import get_seed
from covey.methods.optimal.fit import DEFAULT_TIME_LIMIT, OBJECTIVES, find_optimal_partition


class OptimalPartition(MedoidEstimator):
    """Globally optimal partition of a small data set, by branch and bound.

    If the search does not finish within `time_limit`, the result is the best partition that local
    search found, with a lower bound on the optimum. A new row takes the label of its nearest
    training row.

    Parameters
    ----------
    n_clusters : int, default=2
        Number of clusters.
    objective : {"pairwise", "kmeans"}, default="pairwise"
        "pairwise" is the sum of distances over the pairs of rows in the same cluster. "kmeans" is
        the sum of squared distances to the cluster means, and needs the Euclidean metric.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw or precomputed. "dtw:10" sets a window of 10 columns.
    categorical : list of str or int, boolean mask or "all", default=None
        Categorical columns, by name, index or mask. None selects the columns of string, boolean or
        category dtype. Requires the gower or hamming metric.
    time_limit : float, default=10
        Time limit for the proof of optimality, in seconds.
    random_state : int, RandomState or None, default=0
        Seed for the local search.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    cost_ : float
        Value of the objective.
    proven_ : bool
        Whether `cost_` is proven to be the minimum.
    lower_bound_ : float
        Lower bound on the cost of every partition.
    verdict_ : str
        A sentence that states whether optimality was proven.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import OptimalPartition
    >>> model = OptimalPartition(2).fit([[0], [1], [3], [10], [12]])
    >>> model.labels_.tolist(), model.cost_, model.proven_
    ([0, 0, 0, 1, 1], 8.0, True)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "objective": [StrOptions(set(OBJECTIVES))],
        "metric": [str],
        "time_limit": [Interval(Real, 0, float("inf"), closed="both")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        objective: str = "pairwise",
        metric: str = "euclidean",
        categorical: Any = None,
        time_limit: float = DEFAULT_TIME_LIMIT,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.objective = objective
        self.metric = metric
        self.categorical = categorical
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the partition of `X` that minimizes the objective.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data, or a square distance matrix if `metric="precomputed"`. At most 5,000
            distinct rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        _, space, weights = self._prepare_training_data(X, sample_weight)
        seed = get_seed(self.random_state)
        k = self.n_clusters
        result = find_optimal_partition(space, k, weights, seed, self.objective, self.time_limit)
        self._set_fitted_attributes(
            space, result.unique_indices, result.labels[result.unique_indices], result.labels
        )
        self.cost_, self.lower_bound_ = result.cost, result.lower_bound
        self.proven_, self.verdict_ = result.proven, str(result.verdict)
        return self
