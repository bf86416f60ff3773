"""Mean shift estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval

from covey.compute.arrays import Ints
from covey.distances.metric import Metric, validate_magnitude
from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin, WeightedClusterMixin
from covey.estimators.base.validation import validate_new_data, validate_training_data
from covey.methods.density.mean_shift import compute_bin_seeds, estimate_bandwidth, run_mean_shift
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.training_data import TrainingData
from covey.methods.unique_rows import find_unique_rows

_BANDWIDTH_QUANTILE = 0.3


class MeanShift(UnroutedWeightsMixin, WeightedClusterMixin, BaseEstimator):
    """Mean shift clustering with a flat kernel.

    Moves each seed to a mode of the density, and assigns each row to its nearest mode. Compatible
    with `sklearn.cluster.MeanShift`.

    Parameters
    ----------
    bandwidth : float, default=None
        Kernel radius. None means the mean distance within which a row has 30% of the rows,
        estimated on at most 4,096 rows.
    seeds : array-like of shape (n_seeds, n_features), default=None
        Initial positions. None uses every distinct row, or a grid if `bin_seeding` is set.
    bin_seeding : bool, default=False
        Whether to seed from the occupied bins of a grid with spacing `bandwidth`, which is faster.
    min_bin_freq : int, default=1
        Minimum total weight of a bin that becomes a seed.
    cluster_all : bool, default=True
        If False, `fit` and `predict` give -1 to rows farther than `bandwidth` from every mode.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.
    max_iter : int, default=300
        Maximum number of iterations for each seed.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The modes.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    bandwidth_ : float
        The bandwidth used.
    n_iter_ : int
        Largest iteration count of any seed.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import MeanShift
    >>> model = MeanShift(bandwidth=3).fit([[0], [1], [2], [10], [12]])
    >>> model.cluster_centers_.ravel().tolist()
    [1.0, 11.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
        "seeds": ["array-like", None],
        "bin_seeding": ["boolean"],
        "min_bin_freq": [Interval(Integral, 1, None, closed="left")],
        "cluster_all": ["boolean"],
        "n_jobs": [Integral, None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: Any = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the modes of the density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = validate_training_data(self, X)
        data = TrainingData.from_rows(X, "euclidean", sample_weight)
        points, weights = data.space.points, data.weights
        self.bandwidth_ = self.bandwidth or estimate_bandwidth(points, weights, _BANDWIDTH_QUANTILE)
        if self.seeds is not None:
            seeds = validate_magnitude(
                check_array(self.seeds, dtype=np.float64, input_name="seeds")
            )
            if seeds.shape[1] != X.shape[1]:
                raise InputError(f"seeds has {seeds.shape[1]} columns, but X has {X.shape[1]}.")
        elif self.bin_seeding:
            seeds = compute_bin_seeds(points, weights, self.bandwidth_, self.min_bin_freq)
        else:
            seeds = points[find_unique_rows(points, None)[0]]
        result = run_mean_shift(points, weights, self.bandwidth_, seeds, self.max_iter)
        self.cluster_centers_, self.n_iter_ = result.centers, result.n_iter
        self.labels_ = self._build_predictor().assign_transformed(data.full_space)
        return self

    def predict(self, X: Any) -> Ints:
        """Assign each row to its nearest mode.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row. With `cluster_all=False`, -1 beyond the bandwidth.
        """
        # The metric checks for non-finite values.
        X = validate_new_data(self, X, ensure_all_finite=False)
        return self._build_predictor().assign(X)

    def _build_predictor(self) -> NearestNeighborPredictor:
        cluster_count = len(self.cluster_centers_)
        radii = None if self.cluster_all else np.full(cluster_count, float(self.bandwidth_))
        return NearestNeighborPredictor(
            Metric("euclidean"), self.cluster_centers_, np.arange(cluster_count), radii
        )
