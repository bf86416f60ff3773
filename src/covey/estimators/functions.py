"""The clustering functions of `sklearn.cluster`, as calls to Covey's estimators and kernels."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import cluster as sklearn_cluster
from sklearn.utils import check_array, check_random_state

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest
from covey.errors import InputError
from covey.estimators.base.validation import FLOAT_DTYPES, get_seed
from covey.estimators.dbscan import DBSCAN
from covey.estimators.kmeans import KMeans
from covey.estimators.mean_shift import MeanShift
from covey.estimators.optics import OPTICS
from covey.estimators.spectral import SpectralClustering
from covey.methods.kmeans.fit import run_kmeans
from covey.neighbors.core_distances import compute_core_distances
from covey.neighbors.kd_tree import build_kd_tree


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans`, like `sklearn.cluster.k_means`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Training data.
    n_clusters : int
        Number of clusters.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.
    return_n_iter : bool, default=False
        Whether to return the number of iterations too.
    **params
        The other parameters of `KMeans`.

    Returns
    -------
    tuple
        `cluster_centers_`, `labels_`, `inertia_` and, if requested, `n_iter_`.

    Examples
    --------
    >>> import covey
    >>> covey.k_means([[0.0], [1.0], [10.0]], 2)[2]
    0.5
    """
    model = KMeans(n_clusters, **params).fit(X, sample_weight=sample_weight)
    result = model.cluster_centers_, model.labels_, model.inertia_
    return (*result, model.n_iter_) if return_n_iter else result


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, Ints]:
    """Select initial centers by greedy k-means++, like `sklearn.cluster.kmeans_plusplus`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows to select from. A sparse matrix is passed to scikit-learn.
    n_clusters : int
        Number of centers.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.
    x_squared_norms : array-like of shape (n_samples,), default=None
        Ignored, since distances use direct differences.
    random_state : int, RandomState or None, default=None
        The seed.
    n_local_trials : int, default=None
        Candidates for each center. None means 2 + log(k). A number is passed to scikit-learn.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The selected rows.
    indices : ndarray of shape (n_clusters,)
        Their indices in `X`.

    Examples
    --------
    >>> import covey
    >>> sorted(covey.kmeans_plusplus([[0.0], [0.0], [9.0]], 2, random_state=0)[1].tolist())
    [0, 2]
    """
    if issparse(X) or n_local_trials is not None:
        return sklearn_cluster.kmeans_plusplus(
            X,
            n_clusters,
            sample_weight=sample_weight,
            random_state=random_state,
            n_local_trials=n_local_trials,
        )
    rows = check_array(X, dtype=FLOAT_DTYPES, order="C")
    seed = get_seed(random_state)
    result = run_kmeans(rows, n_clusters, sample_weight, seed, init="k-means++", max_iter=0)
    indices = find_nearest(build_space(result.centers.astype(rows.dtype)), build_space(rows))[0]
    return rows[indices], indices


def dbscan(
    X: Any, eps: float = 0.5, *, sample_weight: Any = None, **params: Any
) -> tuple[Ints, Ints]:
    """Fit `DBSCAN`, like `sklearn.cluster.dbscan`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Training data.
    eps : float, default=0.5
        Neighborhood radius.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.
    **params
        The other parameters of `DBSCAN`. `metric` defaults to "minkowski".

    Returns
    -------
    tuple
        `core_sample_indices_` and `labels_`.

    Examples
    --------
    >>> import covey
    >>> covey.dbscan([[0.0], [0.2], [9.0]], min_samples=2)[1].tolist()
    [0, 0, -1]
    """
    params.setdefault("metric", "minkowski")
    model = DBSCAN(eps, **params).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_


def compute_optics_graph(X: Any, **params: Any) -> tuple[Ints, Floats, Floats, Ints]:
    """Compute the ordering of `OPTICS`, like `sklearn.cluster.compute_optics_graph`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Training data.
    **params
        The parameters of `OPTICS`.

    Returns
    -------
    tuple
        `ordering_`, `core_distances_`, `reachability_` and `predecessor_`.

    Examples
    --------
    >>> import covey
    >>> covey.compute_optics_graph([[0.0], [9.0], [1.0]], min_samples=2)[0].tolist()
    [0, 2, 1]
    """
    model = OPTICS(cluster_method="dbscan", **params).fit(X)  # The cheaper extraction.
    return model.ordering_, model.core_distances_, model.reachability_, model.predecessor_


def mean_shift(X: Any, **params: Any) -> tuple[Floats, Ints]:
    """Fit `MeanShift`, like `sklearn.cluster.mean_shift`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Training data.
    **params
        The parameters of `MeanShift`.

    Returns
    -------
    tuple
        `cluster_centers_` and `labels_`.

    Examples
    --------
    >>> import covey
    >>> covey.mean_shift([[0.0], [1.0], [9.0]], bandwidth=2)[0].tolist()
    [[0.5], [9.0]]
    """
    model = MeanShift(**params).fit(X)
    return model.cluster_centers_, model.labels_


def estimate_bandwidth(
    X: Any,
    *,
    quantile: float = 0.3,
    n_samples: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> float:
    """Estimate a bandwidth for `MeanShift`, like `sklearn.cluster.estimate_bandwidth`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Data.
    quantile : float, default=0.3
        The fraction of the rows that a neighborhood contains.
    n_samples : int, default=None
        The size of a random subsample. None uses all rows.
    random_state : int, RandomState or None, default=0
        Seed for the subsample.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.

    Returns
    -------
    float
        The mean radius of the rows' neighborhoods.

    Examples
    --------
    >>> import covey
    >>> covey.estimate_bandwidth([[0.0], [1.0], [3.0], [7.0]], quantile=0.5)
    2.0
    """
    if not 0 <= quantile <= 1:
        raise InputError(f"quantile must be from 0 to 1, not {quantile!r}.")
    rows = check_array(X, dtype=np.float64)
    if n_samples is not None:
        if n_samples < 1:
            raise InputError(f"n_samples must be an integer >= 1, not {n_samples!r}.")
        rows = rows[check_random_state(random_state).permutation(len(rows))[:n_samples]]
    space, neighbor_count = build_space(rows), max(1, int(len(rows) * quantile))
    return float(compute_core_distances(space, build_kd_tree(space), neighbor_count).mean())


def spectral_clustering(affinity: Any, **params: Any) -> Ints:
    """Fit `SpectralClustering` to a graph, like `sklearn.cluster.spectral_clustering`.

    Parameters
    ----------
    affinity : array-like or sparse matrix of shape (n_samples, n_samples)
        Symmetric, non-negative affinities.
    **params
        The other parameters of `SpectralClustering`.

    Returns
    -------
    ndarray of shape (n_samples,)
        Cluster label of each row.

    Examples
    --------
    >>> import covey, numpy as np
    >>> labels = covey.spectral_clustering(np.kron(np.eye(2), np.ones((3, 3))), n_clusters=2)
    >>> np.bincount(labels).tolist()
    [3, 3]
    """
    return SpectralClustering(affinity="precomputed", **params).fit(affinity).labels_
