"""Spectral clustering estimator."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import KERNEL_PARAMS, pairwise_kernels
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_symmetric
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute import memory, threads
from covey.compute.arrays import Floats, Ints
from covey.compute.simd import MAX_LANES
from covey.distances.metric import MetricSpace
from covey.distances.sparse import make_distance_function
from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin, WeightedClusterMixin
from covey.estimators.base.density import build_training_data, predict_labels, to_dense
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.spectral.fit import (
    apply_sample_weights,
    assign_unlabeled_components,
    build_neighbor_graph,
    expand_affinity,
    run_spectral_clustering,
    validate_unique_row_count,
)
from covey.methods.spectral.normalized_cut import CutOptions, GraphCut, compute_normalized_cut
from covey.methods.training_data import TrainingData
from covey.methods.unique_rows import find_unique_rows
from covey.neighbors.kd_tree import to_reduced_space
from covey.utils.validation import validate_sample_weight

_PRECOMPUTED_AFFINITIES = ("precomputed", "precomputed_nearest_neighbors")
_DISTANCE_AFFINITIES = ("rbf", "nearest_neighbors")
_CHECK_PARAMS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64}
_DENSE_MATRIX_COUNT = 3  # The affinity, the weighted affinity and the Laplacian.


class SpectralClustering(UnroutedWeightsMixin, WeightedClusterMixin, BaseEstimator):
    """Spectral clustering by the normalized cut of an affinity graph.

    Compatible with `sklearn.cluster.SpectralClustering`, and adds `predict`, `sample_weight` and
    `n_clusters="auto"`.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        Number of clusters. "auto" selects it by the eigengap.
    eigen_solver : {"arpack", "lobpcg", "amg"}, default=None
        Accepted for compatibility with scikit-learn and ignored.
    n_components : int, default=None
        Number of eigenvectors in the embedding. None means `n_clusters`.
    random_state : int, RandomState or None, default=None
        Seed for the eigensolver and for k-means.
    n_init : int, default=10
        Number of k-means initializations, with `assign_labels="kmeans"`.
    gamma : float, default=1.0
        Coefficient of the rbf, poly, sigmoid, laplacian and chi2 kernels.
    affinity : str or callable, default="rbf"
        "nearest_neighbors", "precomputed", "precomputed_nearest_neighbors", a kernel name from
        `sklearn.metrics.pairwise_kernels`, or a function of two rows. A kernel needs `24 *
        n_samples**2` bytes.
    n_neighbors : int, default=10
        Number of neighbors in a nearest-neighbor graph, including the row itself.
    eigen_tol : float or "auto", default="auto"
        Bound on the estimated eigenvalue error, relative to the range of the computed eigenvalues.
        "auto" means 1e-7, or 1e-3 from 20,000 rows.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        Method that converts the embedding to labels.
    degree : float, default=3
        Degree of the polynomial kernel.
    coef0 : float, default=1
        Constant term of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable `affinity`.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.
    verbose : bool, default=False
        Accepted for compatibility with scikit-learn and ignored.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    affinity_matrix_ : ndarray or sparse matrix of shape (n_samples, n_samples)
        The affinity matrix. In a nearest-neighbor graph, the first of several identical rows holds
        their edges.
    n_clusters_ : int
        Number of clusters.
    eigenvalues_ : ndarray
        Smallest eigenvalues of the normalized Laplacian.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import SpectralClustering
    >>> X = [[0, 0], [0, 2], [1, 1], [10, 0], [10, 2]]
    >>> labels = SpectralClustering(2, gamma=0.1, random_state=0).fit_predict(X)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False]
    """

    _sparse_space: MetricSpace | None = None  # Set if the training data stayed sparse.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "eigen_solver": [StrOptions({"arpack", "lobpcg", "amg"}), None],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "gamma": [Interval(Real, 0, None, closed="left")],
        "affinity": [
            callable,
            StrOptions({*KERNEL_PARAMS, "nearest_neighbors", *_PRECOMPUTED_AFFINITIES}),
        ],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "eigen_tol": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "assign_labels": [StrOptions({"kmeans", "discretize", "cluster_qr"})],
        "degree": [Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "kernel_params": [dict, None],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the affinity graph and partition it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training data. A square matrix of affinities if `affinity="precomputed"`, or of
            distances if `affinity="precomputed_nearest_neighbors"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = validate_training_data(self, X, **_CHECK_PARAMS)
        options = CutOptions(
            k=None if self.n_clusters == "auto" else int(self.n_clusters),
            seed=get_seed(self.random_state),
            n_components=self.n_components,
            assign_labels=self.assign_labels,
            n_init=self.n_init,
            tolerance=None if self.eigen_tol == "auto" else float(self.eigen_tol),
        )
        if self.affinity in _PRECOMPUTED_AFFINITIES:
            result = self._fit_precomputed(
                X, validate_sample_weight(sample_weight, X.shape[0]), options
            )
        else:
            # The other kernels are not functions of distance and need dense rows.
            values = X if self.affinity in _DISTANCE_AFFINITIES else to_dense(X, "euclidean")
            data, self._sparse_space = build_training_data(values, "euclidean", sample_weight)
            fit_graph = (
                self._fit_neighbors if self.affinity == "nearest_neighbors" else self._fit_kernel
            )
            result = fit_graph(data, options)
        self.eigenvalues_, self.n_clusters_ = result.eigenvalues, int(self.labels_.max()) + 1
        if not result.converged:
            message = (
                f"The eigensolver did not converge with eigen_tol={self.eigen_tol!r}, "
                "so the labels are approximate."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest, or most similar, training row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. With a precomputed affinity, a matrix
            of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        X = validate_new_data(self, X, **_CHECK_PARAMS)
        if self.affinity in _PRECOMPUTED_AFFINITIES:
            return self._predict_precomputed(X, self._reference_indices)
        return predict_labels(self._model, self._sparse_space, X)

    def _fit_neighbors(self, data: TrainingData, options: CutOptions) -> GraphCut:
        result = run_spectral_clustering(data, self.n_neighbors, options)
        self.labels_, self._model = result.labels, result.model
        self.affinity_matrix_ = expand_affinity(result, len(data.full_space))
        return result.graph_cut

    def _fit_kernel(self, data: TrainingData, options: CutOptions) -> GraphCut:
        points = data.full_space.points
        memory.check_allocation(
            _DENSE_MATRIX_COUNT * 8 * len(points) ** 2,
            f"A dense affinity between {len(points):,} rows",
            'Use affinity="nearest_neighbors".',
        )
        validate_unique_row_count(
            options.k, len(find_unique_rows(data.space.points, None)[0]), len(data.space)
        )
        if self.affinity == "rbf":
            affinity = _compute_rbf_affinity(data.full_space, self.gamma)
        else:
            kernel_params = dict(self.kernel_params or {})
            if not callable(self.affinity):
                kernel_params |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            affinity = pairwise_kernels(
                points, metric=self.affinity, filter_params=True, **kernel_params
            )
        self.affinity_matrix_ = affinity
        result = _validate_and_cut(
            _take_submatrix(affinity, data.active_indices), data.weights, options
        )
        space = data.space
        self._model = NearestNeighborPredictor(
            space.metric, space.points, assign_unlabeled_components(result, space)
        )
        self.labels_ = data.expand_labels(self._model.labels, self._model)
        return result

    def _fit_precomputed(self, X: Any, weights: Floats | None, options: CutOptions) -> GraphCut:
        if X.shape[0] != X.shape[1]:
            raise InputError(f"A precomputed affinity must be square, got shape {X.shape}.")
        indices = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
        if self.affinity == "precomputed":
            self.affinity_matrix_, affinity = X, check_symmetric(_take_submatrix(X, indices))
        else:
            neighbors = _find_precomputed_neighbors(
                _take_submatrix(X, indices), min(self.n_neighbors, len(indices))
            )
            self.affinity_matrix_ = affinity = build_neighbor_graph(neighbors)
        result = _validate_and_cut(affinity, None if weights is None else weights[indices], options)
        self._reference_indices, self.labels_ = indices[result.labels >= 0], np.full(X.shape[0], -1)
        self.labels_[indices] = result.labels
        if len(unlabeled := np.flatnonzero(self.labels_ < 0)):
            self.labels_[unlabeled] = self._predict_precomputed(
                X[unlabeled], self._reference_indices
            )
        self._reference_indices = indices
        return result

    def _predict_precomputed(self, X: Any, reference_indices: Ints) -> Ints:
        X, labels = X[:, reference_indices], self.labels_[reference_indices]
        if self.affinity == "precomputed":
            return labels[np.asarray(X.argmax(axis=1)).ravel()]
        return labels[to_dense(X, "precomputed").argmin(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in _PRECOMPUTED_AFFINITIES
        return tags


def _compute_rbf_affinity(space: MetricSpace, gamma: float) -> Floats:
    squared_space = to_reduced_space(space)
    affinity, compute_distances = (
        np.empty((len(space), len(space))),
        make_distance_function(squared_space),
    )

    def fill_rows(start: int, stop: int) -> None:
        block = compute_distances(squared_space.take_rows(slice(start, stop)))
        block *= -gamma
        np.exp(block, out=affinity[start:stop])

    threads.map_spans(fill_rows, len(space), MAX_LANES)
    return affinity


def _take_submatrix(matrix: Any, indices: Ints) -> Any:
    return matrix if len(indices) == matrix.shape[0] else matrix[np.ix_(indices, indices)]


def _find_precomputed_neighbors(distances: Any, n_neighbors: int) -> Ints:
    """Find neighbors with scikit-learn, which accepts a sparse distance graph directly."""
    search = NearestNeighbors(n_neighbors=n_neighbors, metric="precomputed").fit(distances)
    return search.kneighbors(distances, return_distance=False)


def _validate_and_cut(affinity: Any, weights: Floats | None, options: CutOptions) -> GraphCut:
    if not 0 <= affinity.min() <= affinity.max() < 1e300:
        raise InputError("Affinities must be finite and not negative. Use another affinity.")
    weights = np.ones(affinity.shape[0]) if weights is None else weights
    return compute_normalized_cut(apply_sample_weights(affinity, weights), weights, options)
