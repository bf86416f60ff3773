"""Mini-batch k-means estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.sparsefuncs import mean_variance_axis

from covey.compute.arrays import Floats
from covey.distances.metric import Metric
from covey.errors import InputError
from covey.estimators.base.centroid import CHECK_PARAMS
from covey.estimators.base.dask_input import is_dask_collection
from covey.estimators.base.validation import get_seed, validate_training_data
from covey.estimators.kmeans import KMeans
from covey.methods.kmeans import minibatch
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.utils.sampling import draw_priority_sample
from covey.utils.validation import validate_n_clusters, validate_sample_weight

_KMEANS_PARAMETERS = ("n_clusters", "init", "n_init", "tol", "verbose", "random_state")


class MiniBatchKMeans(KMeans):
    """Mini-batch k-means clustering.

    `partial_fit` processes a stream one batch at a time. Compatible with
    `sklearn.cluster.MiniBatchKMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    init : {"auto", "k-means++", "random"}, callable or array-like, default="auto"
        Initialization method, or initial centers of shape (n_clusters, n_features). "auto" runs the
        search of `KMeans` on `init_size` rows, or means "k-means++" if `n_init` is set.
    max_iter : int, default=100
        Maximum number of passes over the data.
    batch_size : int, default=1024
        Number of rows in a mini-batch.
    verbose : int, default=0
        If nonzero, print the step count and the inertia after each call.
    compute_labels : bool, default=True
        Whether to compute `labels_` and the exact `inertia_` after fitting.
    random_state : int, RandomState or None, default=None
        Seed for the initialization and the batches.
    tol : float, default=0.0
        Fitting stops when the squared center shift, relative to the mean feature variance, is at
        most this. 0 disables the criterion.
    max_no_improvement : int or None, default=10
        Fitting stops after this many consecutive batches without a decrease in the smoothed
        inertia. None disables the criterion.
    init_size : int, default=None
        Number of rows sampled for the initialization. None means `3 * batch_size`. A value below
        `n_clusters` becomes `3 * n_clusters`.
    n_init : "auto" or int, default="auto"
        Number of initializations, of which only the best is run. "auto" means 3 for a random or
        callable `init`, and 1 otherwise.
    reassignment_ratio : float, default=0.01
        A center whose accumulated weight is below this fraction of the largest is moved to a random
        row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster centers.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each row of the last `X`. Set only if `compute_labels` is True.
    inertia_ : float
        Weighted sum of squared distances from those rows to their centers. Without
        `compute_labels`, `fit` estimates it from the batches.
    n_iter_ : int
        Number of passes over the data that `fit` started.
    n_steps_ : int
        Number of mini-batches processed.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, random_state=0)
    >>> for batch in ([[0], [2], [10], [12]], [[1], [11]]):
    ...     model = model.partial_fit(batch)
    >>> sorted(model.cluster_centers_.round(3).ravel().tolist())
    [1.0, 11.0]
    """

    metric = "euclidean"
    max_iter: int
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: KMeans._parameter_constraints[name] for name in _KMEANS_PARAMETERS},
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [Interval(Integral, 1, None, closed="left"), None],
        "reassignment_ratio": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the cluster centers from random mini-batches of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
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
        points, weights = self._prepare_batch(X, sample_weight, is_first=True)
        row_count = points.shape[0]
        mean_cost = minibatch.run_minibatch(
            self._state,
            points,
            _drop_uniform_weights(weights),
            self._rng,
            batch_size=self.batch_size,
            max_epochs=self.max_iter,
            tolerance=self.tol and self.tol * _compute_mean_variance(points),
            max_no_improvement=self.max_no_improvement,
            reassignment_ratio=self.reassignment_ratio,
        )
        self.n_iter_ = -(-self._state.step_count * min(self.batch_size, row_count) // row_count)
        self.inertia_ = mean_cost * (row_count if weights is None else float(weights.sum()))
        return self._set_attributes_from_state(points, weights)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the cluster centers with `X` as one mini-batch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch. The first batch also initializes the centers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        points, weights = self._prepare_batch(
            X, sample_weight, is_first=not hasattr(self, "_state")
        )
        self._state.process_batch(points, weights, self.reassignment_ratio, self._rng)
        return self._set_attributes_from_state(points, weights)

    def _prepare_batch(
        self, X: Any, sample_weight: Any, is_first: bool
    ) -> tuple[Any, Floats | None]:
        if is_dask_collection(X):
            raise InputError("MiniBatchKMeans does not support Dask input. Use covey.KMeans.")
        points = (
            validate_training_data(self, X, **CHECK_PARAMS)
            if is_first
            else self._prepare_new_data(X)
        )
        weights = validate_sample_weight(sample_weight, points.shape[0])
        if is_first:
            self._initialize_state(points, weights)
        else:  # The user may have modified `cluster_centers_`.
            self._state.offsets = self._get_predictor().offsets
        return points, weights

    def _initialize_state(self, points: Any, weights: Floats | None) -> None:
        k, seed = validate_n_clusters(self.n_clusters, points.shape[0]), get_seed(self.random_state)
        self._rng = np.random.default_rng(seed)
        weights = _drop_uniform_weights(weights)
        sample_size = self.init_size or 3 * self.batch_size
        sample_size = sample_size if sample_size >= k else 3 * k
        if sample_size < points.shape[0] and weights is None:
            points = points[self._rng.choice(points.shape[0], sample_size, replace=False)]
        elif weights is not None:
            active_indices = np.flatnonzero(weights)
            sample_indices, weights = draw_priority_sample(
                weights[active_indices], sample_size, self._rng
            )
            points = points[active_indices[sample_indices]]
        runs = (
            run_kmeans(
                points, k, weights, seed, init=init, n_init=self._get_init_count(), max_iter=0
            )
            for init in self._list_initializations(points)
        )
        best = min(runs, key=lambda run: run.cost)
        self._state = minibatch.MiniBatchState(best.layout, best.offsets, np.zeros(k))

    def _get_init_method(self) -> str | None:
        is_unset = isinstance(self.init, str) and self.init == "auto" and self.n_init == "auto"
        return "search" if is_unset else super()._get_init_method()

    def _get_init_count(self) -> int:
        init_count = super()._get_init_count()
        return min(init_count, 3) if self.n_init == "auto" else init_count

    def _set_attributes_from_state(self, points: Any, weights: Floats | None) -> Self:
        state = self._state
        self._model = NearestCenterPredictor(Metric("euclidean"), state.layout, state.offsets)
        self.cluster_centers_ = (state.offsets + state.layout.origin).astype(points.dtype)
        self._n_features_out, self.n_steps_ = self.n_clusters, state.step_count
        if self.compute_labels:
            self.labels_, squared_distances = self._model.find_nearest(points)
            self.inertia_ = float(
                squared_distances.sum() if weights is None else squared_distances @ weights
            )
        if self.verbose:
            print(f"{state.step_count} steps, inertia {getattr(self, 'inertia_', 'not measured')}.")
        return self


def _drop_uniform_weights(weights: Floats | None) -> Floats | None:
    """Return None for uniform weights, so that they sample the same rows as no weights."""
    return None if weights is None or weights.min() == weights.max() else weights


def _compute_mean_variance(points: Any) -> float:
    if isinstance(points, np.ndarray):
        return float(points.var(axis=0, dtype=np.float64).mean())
    return float(mean_variance_axis(points, axis=0)[1].mean())
