"""Bisecting k-means estimator."""

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric
from covey.estimators.base.centroid import CHECK_PARAMS, CentroidEstimator
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.hierarchical.bisecting import (
    apply_splits,
    convert_members_to_labels,
    run_bisecting_kmeans,
)
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.utils.validation import validate_n_clusters, validate_sample_weight


class BisectingKMeans(CentroidEstimator):
    """Divisive clustering by repeated 2-means.

    Splits one cluster at a time until there are `n_clusters`. With fewer distinct rows than that,
    it warns and returns fewer clusters. Compatible with `sklearn.cluster.BisectingKMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of clusters.
    init : {"k-means++", "random"} or callable, default="random"
        Initialization of each split. A callable takes `(X, n_clusters, random_state)` and returns
        the centers.
    n_init : int, default=1
        Number of initializations for each split. The one with the lowest inertia is kept.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.
    max_iter : int, default=300
        Maximum number of Lloyd iterations for each split.
    verbose : int, default=0
        If nonzero, print the inertia of each split.
    tol : float, default=1e-4
        Convergence tolerance on the squared center shift, relative to the mean feature variance.
    copy_x : bool, default=True
        Ignored: `X` is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility with scikit-learn and ignored.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Whether to split the cluster with the largest inertia or the largest total weight.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster centers.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    inertia_ : float
        Weighted sum of squared distances from the rows to their centers.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import BisectingKMeans
    >>> X = [[0], [2], [10], [12], [50], [52]]
    >>> model = BisectingKMeans(3, init="k-means++", random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [1.0, 11.0, 51.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), callable],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "verbose": ["verbose"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "bisecting_strategy": [StrOptions({"biggest_inertia", "largest_cluster"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split the data until there are `n_clusters` clusters.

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
        points = validate_training_data(self, X, **CHECK_PARAMS)
        weights = validate_sample_weight(
            1 if sample_weight is None else sample_weight, points.shape[0]
        )
        assert weights is not None
        k = validate_n_clusters(self.n_clusters, int(np.count_nonzero(weights)))
        rng = check_random_state(self.random_state)
        split_largest = self.bisecting_strategy == "largest_cluster"
        result = run_bisecting_kmeans(
            points, k, weights, partial(self._split_cluster, rng=rng), split_largest
        )
        # If fewer than k clusters exist, the remaining entries repeat the last center.
        centers = result.centers[np.minimum(np.arange(k), len(result.centers) - 1)]
        self._splits, self._n_features_out = result.splits, k
        self.labels_, self.inertia_ = convert_members_to_labels(result.members), result.cost
        self.cluster_centers_ = centers.astype(points.dtype)
        layout = FeatureLayout.from_values(points)
        self._model = NearestCenterPredictor(Metric("euclidean"), layout, centers - layout.origin)
        if len(result.centers) < k:
            message = (
                f"X has too few distinct rows for n_clusters={k}: "
                f"only {len(result.centers)} clusters were found."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Ints:
        """Assign each row by descending the tree, taking the nearer center at each split.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        points = self._prepare_new_data(X)
        if not self._splits:
            return self._model.find_labels(points)
        return convert_members_to_labels(apply_splits(self._splits, points))

    def _split_cluster(
        self, points: Any, weights: Floats, rng: np.random.RandomState
    ) -> KMeansResult:
        initializations = [self.init]
        if callable(self.init):
            initializations = [self.init(points, 2, random_state=rng) for _ in range(self.n_init)]
        stopping_criteria: dict[str, Any] = {"max_iter": self.max_iter, "tolerance": self.tol}
        runs = (
            run_kmeans(
                points,
                2,
                weights,
                get_seed(rng),
                init=init,
                n_init=self.n_init,
                **stopping_criteria,
            )
            for init in initializations
        )
        result = min(runs, key=lambda run: run.cost)
        if self.verbose:
            print(f"Split {len(weights)} rows, inertia {result.cost}.")
        return result

    def _prepare_new_data(self, X: Any) -> Any:
        return validate_new_data(self, X, **CHECK_PARAMS)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
