"""K-means estimator."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from covey.errors import InputError
from covey.estimators.base.centroid import CHECK_PARAMS, CentroidEstimator
from covey.estimators.base.dask_input import DaskDataset, is_dask_collection
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.predict import NearestCenterPredictor


class KMeans(CentroidEstimator):
    """K-means clustering.

    If `init`, `n_init` and `max_iter` all have their defaults, it runs a multistart breathing
    k-means search, and solves one-dimensional data exactly. Setting any of them selects the
    procedure of `sklearn.cluster.KMeans`: independent runs of Lloyd's algorithm.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    init : {"auto", "k-means++", "random"}, callable or array-like, default="auto"
        Initialization method, or initial centers of shape (n_clusters, n_features). A callable
        takes `(X, n_clusters, random_state)` and returns the centers. "auto" means "k-means++" if
        `n_init` or `max_iter` is set.
    n_init : "auto" or int, default="auto"
        Number of initializations. The run with the lowest inertia is kept. "auto" means 10 for a
        random or callable `init`, and 1 otherwise.
    max_iter : int, default=None
        Maximum number of Lloyd iterations for each run. None means 300.
    tol : float, default=1e-4
        Convergence tolerance on the squared center shift, relative to the mean feature variance.
    verbose : int, default=0
        If nonzero, print the inertia of each iteration of the best run.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.
    copy_x : bool, default=True
        Ignored: `X` is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility with scikit-learn and ignored.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" gives spherical k-means: rows and centers are normalized to unit length, and
        `inertia_` is twice the total cosine distance.
    trace : bool, default=False
        Whether to record each iteration in `trace_`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster centers.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row. A lazy Dask array if `X` is a Dask collection.
    inertia_ : float
        Weighted sum of squared distances from the rows to their centers.
    n_iter_ : int
        Number of Lloyd iterations of the final run.
    trace_ : list
        With `trace=True`, one record for each iteration, with `labels`, `centres`, `cost` after the
        center update, `changed`, and `nearest`, the labels before empty clusters were refilled.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import KMeans
    >>> X = [[2], [4], [6], [20], [22], [24], [40], [44]]
    >>> model = KMeans(3, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [4.0, 22.0, 42.0]
    >>> model.inertia_
    24.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"auto", "k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "trace": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        trace: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.trace = trace

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the cluster centers.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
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
        if is_dask_collection(X):
            return self._fit_dask(X, sample_weight)
        points = self._normalize_if_cosine(validate_training_data(self, X, **CHECK_PARAMS))
        seed = get_seed(self.random_state)
        runs = (
            run_kmeans(
                points,
                self.n_clusters,
                sample_weight,
                seed,
                init=init,
                n_init=self._get_init_count(),
                max_iter=self.max_iter or 300,
                tolerance=self.tol,
                spherical=self.metric == "cosine",
                trace=self.trace or bool(self.verbose),
            )
            for init in self._list_initializations(points)
        )
        result = min(runs, key=lambda run: run.cost)
        self._set_fitted_attributes(result)
        self.cluster_centers_: Any = result.centers.astype(points.dtype)
        self.trace_ = list(result.trace)
        for iteration, step in enumerate(result.trace if self.verbose else ()):
            print(f"Iteration {iteration}, inertia {step.cost}.")
        return self

    def _fit_dask(self, X: Any, sample_weight: Any) -> Self:
        self._validate_params()
        if self.trace or self.verbose:
            raise InputError("trace and verbose are not supported when X is a Dask collection.")
        dataset = DaskDataset(X, sample_weight)
        initial_centers = (
            None
            if self._get_init_method() or callable(self.init)
            else self._normalize_if_cosine(self.init)
        )
        sample = dataset.draw_sample(self.n_clusters, self.random_state)
        result = self._fit_partitions(dataset, sample, initial_centers, self.tol)
        self.cluster_centers_ = result.centers.astype(self.cluster_centers_.dtype)
        self.labels_ = self.predict(dataset.X)
        return self

    def _list_initializations(self, points: Any) -> list[Any]:
        if callable(self.init):
            rng = check_random_state(self.random_state)
            init_count = self._get_init_count()
            return [self.init(points, self.n_clusters, random_state=rng) for _ in range(init_count)]
        return [self._get_init_method() or self._normalize_if_cosine(self.init)]

    def _normalize_if_cosine(self, rows: Any) -> Any:
        return normalize(rows) if self.metric == "cosine" else rows

    def _prepare_new_data(self, X: Any) -> Any:
        # Each thread converts its own block to C order.
        return self._normalize_if_cosine(validate_new_data(self, X, order=None, **CHECK_PARAMS))

    def _get_predictor(self) -> NearestCenterPredictor:
        """Return the fitted float64 centers, or `cluster_centers_` if the user has changed it."""
        model, public_centers = self._model, np.asarray(self.cluster_centers_)
        if np.array_equal(
            (model.offsets + model.layout.origin).astype(public_centers.dtype), public_centers
        ):
            return model
        return replace(model, offsets=public_centers - model.layout.origin)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
