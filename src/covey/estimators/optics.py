"""OPTICS estimator."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.cluster import cluster_optics_dbscan
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions

from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin
from covey.estimators.base.density import DensityEstimator, build_training_data
from covey.estimators.base.validation import validate_training_data
from covey.methods.density.optics import build_optics_predictor, extract_xi_clusters
from covey.methods.training_data import TrainingData
from covey.neighbors.reachability import ReachabilityGraph, compute_reachability_graph


class OPTICS(UnroutedWeightsMixin, DensityEstimator):
    """Order the rows by density reachability, and extract clusters from that ordering.

    Compatible with `sklearn.cluster.OPTICS`, and adds `predict` and `sample_weight`. A new row
    takes the label of its nearest training row, if that is within the highest reachability of the
    row's cluster.

    Parameters
    ----------
    min_samples : int or float, default=5
        Minimum total weight in the neighborhood of a core row, including the row itself. A float
        is a fraction of the total weight.
    max_eps : float, default=inf
        The largest distance at which two rows are neighbors.
    metric : str, default="minkowski"
        Distance metric, as for `DBSCAN`.
    p : float, default=2
        Exponent of the minkowski metric: 1, 2 or infinity.
    metric_params : dict, default=None
        Parameters of the metric, as for `DBSCAN`.
    cluster_method : {"xi", "dbscan"}, default="xi"
        Whether clusters are the valleys of the reachability plot, or its parts below `eps`.
    eps : float, default=None
        The radius for `cluster_method="dbscan"`. None means `max_eps`.
    xi : float, default=0.05
        The relative change in reachability that makes the side of a valley.
    predecessor_correction : bool, default=True
        Whether a valley omits the final rows that were reached from outside it.
    min_cluster_size : int or float, default=None
        Minimum total weight of a valley, or a fraction of the total weight. None means
        `min_samples`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted for compatibility with scikit-learn and ignored.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn and ignored.
    memory : str or joblib.Memory, default=None
        Accepted for compatibility with scikit-learn and ignored.
    n_jobs : int, default=None
        Ignored. The environment variable `COVEY_THREADS` sets the thread count.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row, or -1 for noise.
    ordering_ : ndarray of shape (n_samples,)
        The indices of the rows in the order of processing. Rows of weight 0 come last.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. `reachability_[ordering_]` is the plot.
    core_distances_ : ndarray of shape (n_samples,)
        The radius at which each row becomes a core row, or infinity beyond `max_eps`.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each row was reached, or -1.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        For "xi": the first and last index into `ordering_` of each valley, nested ones included.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[0.0], [0.1], [0.2], [5.0], [5.5], [6.0]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1]
    >>> model.predict([[6.4], [2.5]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "min_samples": [
            Interval(Integral, 2, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="both"),
        ],
        "max_eps": [Interval(Real, 0, None, closed="both")],
        "metric": [str, callable],
        "p": [Interval(Real, 1, None, closed="both"), None],
        "metric_params": [dict, None],
        "cluster_method": [StrOptions({"dbscan", "xi"})],
        "eps": [Interval(Real, 0, None, closed="both"), None],
        "xi": [Interval(Real, 0, 1, closed="left")],
        "predecessor_correction": ["boolean"],
        "min_cluster_size": [
            Interval(Integral, 2, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "memory": [str, HasMethods("cache"), None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Order the rows and extract the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training data, or a symmetric distance matrix if `metric="precomputed"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights, which count towards `min_samples` and `min_cluster_size`.
            None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = validate_training_data(self, X, accept_sparse="csr", ensure_all_finite=False)
        metric, eps = self._resolve_metric(), self.max_eps if self.eps is None else self.eps
        if self.cluster_method == "dbscan" and eps > self.max_eps:
            raise InputError(f"eps={eps} must be at most max_eps={self.max_eps}.")
        data, self._sparse_space = build_training_data(
            self._feature_transform(X), metric, sample_weight
        )
        min_samples = _resolve_size("min_samples", self.min_samples, data)
        graph = compute_reachability_graph(data.space, min_samples, self.max_eps, data.weights)
        if np.isinf(graph.reachabilities).all():
            warnings.warn(
                f"All reachability values are inf at max_eps={self.max_eps}. Increase max_eps.",
                stacklevel=2,
            )
        if self.cluster_method == "xi":
            min_size = self.min_cluster_size or self.min_samples
            labels, self.cluster_hierarchy_ = extract_xi_clusters(
                graph,
                data.weights,
                min_samples,
                _resolve_size("min_cluster_size", min_size, data),
                self.xi,
                self.predecessor_correction,
            )
        else:
            labels = cluster_optics_dbscan(
                reachability=graph.reachabilities,
                core_distances=graph.core_distances,
                ordering=graph.ordering,
                eps=eps,
            )
        self._model = build_optics_predictor(data.space, graph, labels)
        if self.cluster_method == "dbscan":
            self._model = replace(self._model, radii=np.full(len(labels), float(eps)))
        self.labels_ = data.expand_labels(labels, self._model)
        self._set_graph_attributes(graph, data)
        return self

    def _set_graph_attributes(self, graph: ReachabilityGraph, data: TrainingData) -> None:
        """Index the graph by training row. A row of weight 0 is never reached."""
        row_count, active = len(data.full_space), data.active_indices
        self.ordering_ = np.append(active[graph.ordering], np.delete(np.arange(row_count), active))
        self.reachability_, self.core_distances_ = np.full((2, row_count), np.inf)
        self.predecessor_ = np.full(row_count, -1)
        self.reachability_[active] = graph.reachabilities
        self.core_distances_[active] = graph.core_distances
        self.predecessor_[active] = np.append(active, -1)[graph.predecessors]


def _resolve_size(name: str, size: float, data: TrainingData) -> float:
    """Convert a count, or a fraction of the total weight, to a count."""
    total_weight = data.mean_weight * len(data.space)
    if size > total_weight:
        raise InputError(
            f"{name}={size} must be no greater than the number of rows, or their total weight "
            f"(n_samples={total_weight:g})."
        )
    return size if size > 1 else max(2, int(size * total_weight))
