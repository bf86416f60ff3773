"""Agglomerative clustering estimator."""

from heapq import heappush, heappushpop
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import build_space, is_builtin_metric, normalize_metric_name
from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin, WeightedClusterMixin
from covey.estimators.base.connectivity import build_connected_edges, compute_edge_lengths
from covey.estimators.base.validation import validate_new_data, validate_training_data
from covey.methods.hierarchical import connectivity
from covey.methods.hierarchical.agglomerative import LINKAGES, build_dendrogram
from covey.methods.hierarchical.dendrogram import Dendrogram
from covey.methods.hierarchical.linkage import build_linkage_space
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.utils.validation import validate_n_clusters, validate_sample_weight


class AgglomerativeClustering(UnroutedWeightsMixin, WeightedClusterMixin, BaseEstimator):
    """Agglomerative hierarchical clustering.

    Builds the full merge tree and cuts it at `n_clusters` or `distance_threshold`. Compatible with
    `sklearn.cluster.AgglomerativeClustering`.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Number of clusters. Must be None if `distance_threshold` is set.
    metric : str or callable, default="euclidean"
        Distance metric, or "precomputed". Ward, centroid and median linkage need Euclidean
        distances. A callable, or a metric that only SciPy implements, needs a full distance matrix
        in memory.
    memory : str or joblib.Memory, default=None
        Accepted for compatibility with scikit-learn and ignored.
    connectivity : array-like, sparse matrix or callable, default=None
        Adjacency matrix, or a function of `X` that returns one. Only adjacent clusters are merged.
        Requires ward, complete, average or single linkage, and no `sample_weight`.
    compute_full_tree : "auto" or bool, default="auto"
        The full tree is always built. With `connectivity`, this affects only the label numbering,
        which follows scikit-learn's.
    linkage : str, default="ward"
        Linkage criterion: ward, complete, average, single, weighted, centroid, median, genie or
        lumbermark.
    distance_threshold : float, default=None
        Merges at or above this distance are not made. Requires `n_clusters=None`.
    compute_distances : bool, default=False
        Ignored: `distances_` is always set.

    Attributes
    ----------
    n_clusters_ : int
        Number of clusters in the cut.
    labels_ : ndarray of shape (n_samples,)
        Cluster label of each training row.
    n_leaves_ : int
        Number of leaves in the tree.
    n_connected_components_ : int
        Number of connected components of `connectivity`, or 1 without it.
    children_ : ndarray of shape (n_samples - 1, 2)
        The two nodes joined by each merge. Nodes below `n_samples` are rows, and merge `i` creates
        node `n_samples + i`.
    distances_ : ndarray of shape (n_samples - 1,)
        Height of each merge.
    tree_ : object
        The dendrogram. `tree_.matrix` is SciPy's linkage matrix, and `tree_.cut(k=, height=)`
        returns the labels of another cut.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import AgglomerativeClustering
    >>> X = [[0, 0], [0, 2], [1, 1], [10, 0], [10, 2]]
    >>> model = AgglomerativeClustering(2, linkage="average").fit(X)
    >>> model.labels_.tolist()
    [1, 1, 1, 0, 0]
    >>> model.predict([[9, 1]]).tolist()
    [0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "metric": [str, callable],
        "memory": [str, HasMethods("cache"), None],
        "connectivity": ["array-like", "sparse matrix", callable, None],
        "compute_full_tree": [StrOptions({"auto"}), "boolean"],
        "linkage": [StrOptions(set(LINKAGES))],
        "distance_threshold": [Interval(Real, 0, None, closed="left"), None],
        "compute_distances": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the merge tree and cut it.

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
        rows = validate_training_data(self, X, **self._get_check_params())
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError(
                "Exactly one of n_clusters and distance_threshold must be set, got "
                f"n_clusters={self.n_clusters} and distance_threshold={self.distance_threshold}. "
                "Pass n_clusters=None to use distance_threshold."
            )
        weights = validate_sample_weight(sample_weight, len(rows))
        active_indices = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
        k = self.n_clusters and validate_n_clusters(self.n_clusters, len(active_indices))
        self.n_leaves_, self.n_connected_components_ = len(rows), 1
        is_builtin = is_builtin_metric(self.metric)
        if is_builtin and self.connectivity is None:
            space = build_linkage_space(rows, self.linkage, self.metric, weights)
        else:
            space = build_space(rows, self.metric if is_builtin else "euclidean", weights)
        if self.connectivity is None:
            linkage_space = (
                space if is_builtin else build_linkage_space(rows, self.linkage, self.metric)
            )
            self.tree_ = build_dendrogram(linkage_space, self.linkage, weights, k)
        else:
            self.tree_ = self._build_structured_tree(rows, weights)
        self.children_ = self.tree_.matrix[:, :2].astype(np.intp)
        self.distances_ = self.tree_.matrix[:, 2].copy()
        if self.distance_threshold is not None:
            k = min(
                len(active_indices), 1 + int((self.distances_ >= self.distance_threshold).sum())
            )
        assert k is not None
        self.n_clusters_ = k
        self.labels_ = self._renumber_like_sklearn(Dendrogram(self.tree_.matrix).cut(k), k)
        self._model = NearestNeighborPredictor(
            space.metric, space.points[active_indices], self.labels_[active_indices]
        )
        return self

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest training row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        rows = validate_new_data(self, X, **self._get_check_params())
        if is_builtin_metric(self.metric):
            return self._model.assign(rows)
        nearest = pairwise_distances_argmin(rows, self._model.points, metric=self.metric)
        return self._model.labels[nearest]

    def _get_check_params(self) -> dict[str, Any]:
        # Built-in metrics check for non-finite values when they transform the rows.
        return {"dtype": np.float64, "ensure_all_finite": not is_builtin_metric(self.metric)}

    def _uses_metric(self, *metrics: str) -> bool:
        return is_builtin_metric(self.metric) and normalize_metric_name(self.metric) in metrics

    def _renumber_like_sklearn(self, labels: Ints, k: int) -> Ints:
        """Number the clusters as scikit-learn does: by their index in a max-heap of tree nodes."""
        children, leaf_count = self.children_, self.n_leaves_
        heap = [2 - 2 * leaf_count]
        for _ in range(k - 1):
            left, right = children[-heap[0] - leaf_count].tolist()
            heappush(heap, -left)
            heappushpop(heap, -right)
        is_full_tree = self.compute_full_tree
        is_full_tree = k < max(100, leaf_count / 50) if is_full_tree == "auto" else is_full_tree
        if not (is_full_tree or self.connectivity is None or self.n_clusters is None):
            # scikit-learn stops this tree early and numbers by node index.
            heap.sort(reverse=True)
        label_map = np.empty(k, np.intp)
        for label, negated_node in enumerate(heap):
            node = -negated_node
            while node >= leaf_count:
                node = children[node - leaf_count, 0]
            label_map[labels[node]] = label
        return label_map[labels]

    def _build_structured_tree(self, rows: Floats, weights: Floats | None) -> Dendrogram:
        if weights is not None or self.linkage not in connectivity.LINKAGES:
            raise InputError(
                f"connectivity requires sample_weight=None and a linkage in "
                f"{list(connectivity.LINKAGES)}, got linkage={self.linkage!r}."
            )
        if self.linkage == "ward" and not self._uses_metric("euclidean"):
            raise InputError(
                f"Ward linkage with connectivity requires metric='euclidean', got {self.metric!r}."
            )
        edges, self.n_connected_components_ = build_connected_edges(
            self.connectivity, rows, self.metric
        )
        lengths = None if self.linkage == "ward" else compute_edge_lengths(edges, rows, self.metric)
        return connectivity.build_constrained_dendrogram(rows, edges, lengths, self.linkage)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._uses_metric("precomputed")
        tags.input_tags.allow_nan = self._uses_metric("gower", "hamming")
        return tags
