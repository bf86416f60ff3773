"""K-medoids estimator."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.distances.pairwise import compute_distance_matrix, find_nearest
from covey.errors import InputError
from covey.estimators.base.medoid import MedoidEstimator
from covey.estimators.base.validation import get_seed
from covey.methods.kmedoids.fit import run_kmedoids
from covey.utils.validation import validate_sample_weight


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MedoidEstimator):
    """K-medoids clustering under any metric, in linear memory.

    Each center is a training row. The FasterPAM swap search minimizes the total distance from the
    rows to their nearest medoids.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    metric : str, default="euclidean"
        Distance metric: euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation,
        haversine, hamming, gower, dtw or precomputed. "dtw:10" sets a window of 10 columns.
    categorical : list of str or int, boolean mask or "all", default=None
        Categorical columns, by name, index or mask. None selects the columns of string, boolean or
        category dtype. Requires the gower or hamming metric.
    init : "auto" or array-like of shape (n_clusters,), default="auto"
        Row indices of the initial medoids. "auto" keeps the best of `n_init` random
        initializations.
    n_init : int, default=None
        Number of initializations. None means 4, decreasing to 1 above 80 clusters.
    max_iter : int, default=100
        Maximum number of passes over the swap candidates.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        Row indices of the medoids.
    cluster_centers_ : ndarray of shape (n_clusters, n_features) or None
        The medoid rows, or None with a precomputed metric.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    inertia_ : float
        Weighted sum of distances from the rows to their medoids.
    n_iter_ : int
        Number of passes over the swap candidates.
    exhaustive_ : bool
        Whether every row was a swap candidate. False if the candidates were sampled.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import KMedoids
    >>> X = [[0], [1], [3], [10], [11], [15]]
    >>> model = KMedoids(2, metric="manhattan", random_state=0).fit(X)
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 8.0)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "metric": [str],
        "init": [StrOptions({"auto"}), "array-like"],
        "n_init": [Interval(Integral, 1, None, closed="left"), None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        categorical: Any = None,
        init: Any = "auto",
        n_init: int | None = None,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.categorical = categorical
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Select `n_clusters` medoids among the rows of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data, or a square distance matrix if `metric="precomputed"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        values, space, weights = self._prepare_training_data(X, sample_weight)
        seed = get_seed(self.random_state)
        initial_medoids = self._validate_initial_medoids(len(space))
        result = run_kmedoids(
            space, self.n_clusters, weights, seed, initial_medoids, self.n_init, self.max_iter
        )
        self._n_features_out = len(result.medoid_indices)
        self._set_fitted_attributes(
            space, result.medoid_indices, np.arange(len(result.medoid_indices)), result.labels
        )
        self.medoid_indices_, self.inertia_ = result.medoid_indices, result.cost
        self.cluster_centers_ = (
            None if space.metric.name == "precomputed" else values[result.medoid_indices]
        )
        self.n_iter_, self.exhaustive_ = result.pass_count, result.is_exhaustive
        return self

    def transform(self, X: Any) -> Floats:
        """Compute the distance from each row to each medoid.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Distances under `metric`.
        """
        return compute_distance_matrix(*self._build_query_and_reference_spaces(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negative total distance from the rows to their nearest medoids.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        float
            Negative weighted sum of distances. Higher is better.
        """
        distances = find_nearest(*self._build_query_and_reference_spaces(X))[1]
        weights = validate_sample_weight(sample_weight, len(distances))
        return -float(distances.sum() if weights is None else distances @ weights)

    def _validate_initial_medoids(self, row_count: int) -> Ints | None:
        if isinstance(self.init, str):
            return None
        initial_medoids = np.asarray(self.init)
        is_index_array = (
            initial_medoids.shape == (self.n_clusters,) and initial_medoids.dtype.kind in "iu"
        )
        if not is_index_array or initial_medoids.min() < 0 or initial_medoids.max() >= row_count:
            raise InputError(
                f"init must contain n_clusters={self.n_clusters} row indices "
                f"in [0, {row_count - 1}]."
            )
        return initial_medoids
