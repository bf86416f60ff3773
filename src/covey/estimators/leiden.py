"""Leiden community detection estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.density import to_dense
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.base import FitRequest
from covey.methods.graph.affinity import Graph
from covey.methods.graph.fit import RowGraph
from covey.methods.graph.leiden import compute_modularity
from covey.methods.graph.resolution_sweep import partition_graph
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS
from covey.utils.validation import validate_n_clusters, validate_sample_weight


class Leiden(WeightedClusterMixin, BaseEstimator):
    """Communities of high modularity in a nearest-neighbor graph, or in a precomputed graph.

    Implements Traag, Waltman and van Eck (2019), "From Louvain to Leiden: guaranteeing
    well-connected communities". Without `n_clusters`, every cluster is a connected subgraph.

    Parameters
    ----------
    n_clusters : int, default=None
        Number of clusters. The resolution increases until there are enough communities, and those
        are merged. None means that the resolution determines the number.
    resolution : float, default=None
        Resolution of modularity. Higher values give more clusters. With `n_clusters`, the lowest
        resolution to try. Otherwise None selects the resolution, from 0.12 to 8, whose partition
        agrees most with those at half and at twice the resolution.
    n_neighbors : int, default=None
        Number of neighbors of each row, excluding itself. None means 15, or fewer below 75 rows.
    metric : {"euclidean", "cosine", "correlation", "haversine"}, default="euclidean"
        Distance between rows. More than 50 columns are reduced to 50 principal components.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        With "precomputed", `X` is the graph's adjacency matrix, and `n_neighbors` and `metric` are
        unused.
    random_state : int, RandomState or None, default=None
        Seed for the order in which nodes are visited.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    n_clusters_ : int
        Number of clusters.
    resolution_ : float
        The resolution that was used.
    modularity_ : float
        Modularity of the clusters at `resolution_`.
    neighbor_recall_ : float
        Estimated fraction of the true nearest neighbors that the graph contains. The search is
        approximate above 20,000 distinct rows in 8 or more columns. Otherwise this is 1.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey import Leiden
    >>> X = np.random.default_rng(0).normal(size=(300, 20)) + 10 * np.eye(3, 20).repeat(100, axis=0)
    >>> np.bincount(Leiden(random_state=0).fit_predict(X)).tolist()
    [100, 100, 100]
    >>> two_triangles = np.kron(np.eye(2), 1 - np.eye(3))
    >>> Leiden(resolution=1, affinity="precomputed").fit(two_triangles).labels_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "resolution": [Interval(Real, 0, None, closed="neither"), None],
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "metric": [StrOptions(set(METHODS["leiden"].metrics or ()))],
        "affinity": [StrOptions({"nearest_neighbors", "precomputed"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float | None = None,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        affinity: str = "nearest_neighbors",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.affinity = affinity
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the graph and partition it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training data. With `affinity="precomputed"`, a square matrix of non-negative edge
            weights. An asymmetric matrix is replaced by `(X + X.T) / 2`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. Each edge is scaled by the geometric mean of its rows'
            weights. A row of weight 0 is not fitted, and gets its label from `predict`.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = validate_training_data(self, X, accept_sparse="csr")
        weights = validate_sample_weight(sample_weight, X.shape[0])
        if self.affinity == "precomputed":
            self._fit_adjacency(X, np.ones(X.shape[0]) if weights is None else weights)
        else:
            request = FitRequest(self.n_clusters, self.metric, weights)
            if self.n_neighbors:
                request.options["neighbors"] = self.n_neighbors
            nodes = RowGraph.from_request(to_dense(X, self.metric), request)
            labels = self._partition_nodes(nodes.graph, nodes.coordinates, nodes.weights)
            result = nodes.build_result(labels, {})
            self.labels_, self._model = result.labels, result.model
            self.neighbor_recall_ = 1.0 if nodes.recall is None else nodes.recall
        return self

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest training row.

        With `affinity="precomputed"`, return the cluster with the highest total edge weight to the
        row, or -1 if the row has no edge.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Data with the same columns as the training data. With `affinity="precomputed"`, edge
            weights of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        X = validate_new_data(self, X, accept_sparse="csr")
        if self.affinity == "precomputed":
            return self._assign_by_edges(_validate_adjacency(X))
        return cast(NearestNeighborPredictor, self._model).assign(to_dense(X, self.metric))

    def _partition_nodes(self, graph: Graph, points: Floats, weights: Floats) -> Ints:
        graph, seed = graph.apply_node_weights(weights), get_seed(self.random_state)
        labels, self.resolution_ = partition_graph(
            graph, points, weights, self.n_clusters, self.resolution, seed
        )
        self.n_clusters_ = int(labels.max()) + 1
        self.modularity_ = compute_modularity(graph, labels, self.resolution_)
        return labels

    def _fit_adjacency(self, X: Any, weights: Floats) -> None:
        if X.shape[0] != X.shape[1]:
            raise InputError(f"A precomputed affinity must be square, got shape {X.shape}.")
        adjacency, nodes = _symmetrize_adjacency(_validate_adjacency(X)), np.flatnonzero(weights)
        validate_n_clusters(self.n_clusters or 1, len(nodes))
        active = adjacency if weights.all() else adjacency[nodes][:, nodes]
        graph = Graph(
            np.require(active.indptr, np.int64, ["C", "W"]),
            np.require(active.indices, np.int32, ["C", "W"]),
            active.data / (active.data.max(initial=0) or 1),
        )
        labels = self._partition_nodes(graph, np.zeros((len(nodes), 1)), weights[nodes])
        self._memberships = sparse.csr_array(
            (np.sqrt(weights[nodes]), (nodes, labels)), (len(weights), self.n_clusters_)
        )
        self.labels_, self.neighbor_recall_ = np.empty(len(weights), np.int64), 1.0
        self.labels_[nodes] = labels
        if not weights.all():
            self.labels_[weights == 0] = self._assign_by_edges(adjacency[weights == 0])

    def _assign_by_edges(self, adjacency: Any) -> Ints:
        totals = adjacency @ self._memberships
        return np.where(np.diff(totals.indptr), totals.argmax(axis=1), -1).astype(np.int64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags


def _validate_adjacency(X: Any) -> Any:
    """Return `X` as a float64 CSR array of positive weights, without modifying it."""
    adjacency = sparse.csr_array(X, dtype=np.float64)
    adjacency.check_format()  # The kernels do not check bounds.
    if (min_weight := adjacency.data.min(initial=1)) < 0:
        raise InputError("Negative values in data: edge weights must be non-negative.")
    if min_weight == 0:
        adjacency = adjacency.copy()
        adjacency.eliminate_zeros()
    return adjacency


def _symmetrize_adjacency(adjacency: Any) -> Any:
    # Freivalds' test is much faster than a transposition. A false mismatch only costs time.
    vector = np.random.default_rng(0).random(adjacency.shape[0]) / adjacency.shape[0]
    if np.array_equal(adjacency @ vector, vector @ adjacency):
        return adjacency
    return adjacency / 2 + adjacency.T / 2
