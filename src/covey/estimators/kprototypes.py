"""K-prototypes estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.distances.metric import stack_numbers_and_codes
from covey.estimators.base.centroid import CentroidEstimator
from covey.estimators.base.dask_input import DaskDataset, is_dask_collection
from covey.estimators.base.mixed_columns import MixedColumnEncoder, get_mixed_check_params
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.kmeans.kprototypes import run_kprototypes
from covey.utils.validation import validate_sample_weight


class KPrototypes(CentroidEstimator):
    """K-prototypes clustering of mixed numeric and categorical data.

    The squared distance is the squared Euclidean distance over the numeric columns, which are not
    scaled, plus `gamma` for each categorical mismatch. Missing values and unseen categories add
    nothing. With only categorical columns, this is k-modes.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    gamma : float, default=None
        Cost of one categorical mismatch. None means the mean variance of the numeric columns, so
        that a categorical column has slightly less influence than a numeric one.
    categorical : list of str or int, boolean mask or "all", default=None
        Categorical columns, by name, index or mask. None selects the columns of string, boolean or
        category dtype.
    init : {"auto", "k-means++", "random"} or array-like, default="auto"
        Initialization method, or initial centers with the columns of `X`. As in `KMeans`, a
        multistart search runs if `init`, `n_init` and `max_iter` all have their defaults.
    n_init : "auto" or int, default="auto"
        Number of initializations. "auto" means 10 for `init="random"`, and 1 otherwise.
    max_iter : int, default=None
        Maximum number of iterations for each run. None means 300.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Mean of each numeric column and mode of each categorical column.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row. A lazy Dask array if `X` is a Dask collection.
    inertia_ : float
        Weighted sum of squared distances from the rows to their centers.
    n_iter_ : int
        Number of iterations of the final run.
    gamma_ : float
        The mismatch cost used.
    categorical_ : ndarray of int
        Indices of the categorical columns.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import KPrototypes
    >>> X = [["basic", 1.0], ["basic", 2.0], ["gold", 10.0], ["gold", 12.0]]
    >>> sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_.tolist())
    [['basic', 1.5], ['gold', 11.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "gamma": [Interval(Real, 0, None, closed="neither"), None],
        "init": [StrOptions({"auto", "k-means++", "random"}), "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        categorical: Any = None,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.categorical = categorical
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the cluster prototypes.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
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
        if is_dask_collection(X):
            return self._fit_dask(DaskDataset(X, sample_weight))
        values = self._fit_columns(X)
        weights = validate_sample_weight(sample_weight, len(values))
        features = self._columns.encode_rows(values)
        self.gamma_ = self.gamma or _compute_mean_variance(features, weights) or 1.0
        result = run_kprototypes(
            features,
            self.n_clusters,
            self.gamma_,
            weights,
            get_seed(self.random_state),
            init=self._get_init_method() or self._encode_initial_centers(),
            n_init=self._get_init_count(),
            max_iter=self.max_iter or 300,
        )
        self._set_fitted_attributes(result)
        self.categorical_ = self._columns.categorical_indices
        self.cluster_centers_ = self._columns.decode_points(result.centers)
        return self

    def _fit_dask(self, dataset: DaskDataset) -> Self:
        self._validate_params()
        sample = dataset.draw_sample(self.n_clusters, self.random_state)
        self._fit_columns(sample[0])
        sample = dataset.add_missing_categories(self, self._columns, sample)
        self._fit_columns(sample[0])
        initial_centers = None if self._get_init_method() else self._encode_initial_centers()
        result = self._fit_partitions(dataset, sample, initial_centers, tolerance=0)
        self.cluster_centers_ = self._columns.decode_points(result.centers)
        self.labels_ = self.predict(dataset.X)
        return self

    def _fit_columns(self, X: Any) -> np.ndarray:
        values = validate_training_data(self, X, **get_mixed_check_params(X))
        self._columns = MixedColumnEncoder.fit(X, values, self.categorical)
        return values

    def _encode_initial_centers(self) -> Floats:
        return np.nan_to_num(self._encode_rows(np.array(self.init, object)))

    def _encode_rows(self, values: np.ndarray) -> Floats:
        return stack_numbers_and_codes(self._columns.encode_rows(values))

    def _prepare_new_data(self, X: Any) -> Floats:
        return self._encode_rows(validate_new_data(self, X, **get_mixed_check_params(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@np.errstate(over="ignore", invalid="ignore")  # Overflowing values are rejected afterwards.
def _compute_mean_variance(features: Features, weights: Floats | None) -> float:
    """Return the mean weighted variance of the numeric columns, ignoring missing values."""
    variances = []
    for column in features.numbers.T:
        observed_weights = np.where(np.isnan(column), 0, 1 if weights is None else weights)
        if observed_weights.any():
            offsets = np.nan_to_num(column - column[observed_weights.argmax()])
            mean = np.average(offsets, weights=observed_weights)
            variances.append(np.average((offsets - mean) ** 2, weights=observed_weights))
    return float(np.mean(variances)) if variances else 0.0
