"""The dendrogram that every hierarchical method returns, and its cuts. A cut takes linear time."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints, as_kernel_array
from covey.compute.jit import kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN, argsort_floats
from covey.distances.metric import MetricSpace
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.union_find import build_linkage_matrix, union_sets
from covey.utils.validation import validate_n_clusters


@dataclass(frozen=True)
class Dendrogram:
    """A hierarchy of nested clusters, as in `AgglomerativeClustering.tree_`.

    Attributes
    ----------
    matrix : ndarray of shape (n_samples - 1, 4)
        A linkage matrix, as accepted by `scipy.cluster.hierarchy`. Row i holds the two nodes that
        merge into node `n_samples + i`, the merge height, and the number of rows in the new node.

    Examples
    --------
    >>> import covey
    >>> model = covey.AgglomerativeClustering(linkage="single").fit([[0.0], [1.0], [5.0]])
    >>> model.tree_.matrix.tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.0, 3.0]]
    """

    matrix: Floats

    def __post_init__(self) -> None:
        if self.matrix.ndim != 2 or self.matrix.shape[1] != 4:
            raise InputError(
                f"A linkage matrix must have shape (n - 1, 4), got {self.matrix.shape}."
            )

        def is_span_valid(start: int, stop: int) -> bool:
            left, right = self.matrix[start:stop].T[:2]
            is_ordered = np.maximum(left, right) < self.leaf_count + np.arange(start, stop)
            return bool(is_ordered.all() and np.minimum(left, right).min() >= 0)

        if not all(threads.map_spans(is_span_valid, len(self.matrix), ROWS_PER_SPAN)):
            raise InputError(
                "Invalid linkage matrix: a node index is negative or used before it is formed."
            )

    @property
    def leaf_count(self) -> int:
        """The number of clustered rows."""
        return len(self.matrix) + 1

    def cut(self, k: int | None = None, height: float | None = None) -> Ints:
        """Cut the dendrogram into flat clusters. Specify exactly one of `k` and `height`.

        Parameters
        ----------
        k : int, optional
            The number of clusters, from 1 to the number of rows.
        height : float, optional
            Keep the merges at or below this height, as SciPy's `fcluster` does with
            `criterion="distance"`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Cluster labels from 0, in the order in which the clusters split off from the root.

        Raises
        ------
        InputError
            If both or neither of `k` and `height` are given, or the value is out of range.

        Examples
        --------
        >>> import covey
        >>> model = covey.AgglomerativeClustering(linkage="single").fit([[0.0], [1.0], [5.0]])
        >>> model.tree_.cut(k=2).tolist()
        [0, 0, 1]
        >>> model.tree_.cut(height=4.0).tolist()
        [0, 0, 0]
        """
        validate_cut(k, height, self.leaf_count)
        matrix = as_kernel_array(self.specialize_for_k(k).matrix, np.float64)
        return _compute_cut_labels(
            matrix, self.leaf_count - int(k or 1), np.inf if height is None else float(height)
        )

    def specialize_for_k(self, k: int | None) -> Dendrogram:
        """Return the dendrogram whose top merges give the cut at `k`: `self`, if cuts nest."""
        return self


def convert_merges_to_dendrogram(merges: SpanningTree) -> Dendrogram:
    return Dendrogram(build_linkage_matrix(merges.sources, merges.targets, merges.lengths))


def reorder_edges(edges: SpanningTree, order: Ints) -> SpanningTree:
    """Return the edges as merges in `order`, with heights lowered to be non-decreasing."""
    heights = np.minimum.accumulate(edges.lengths[order[::-1]])[::-1]
    return SpanningTree(edges.sources[order], edges.targets[order], heights)


def sort_merges_by_height(merged_rows: Ints, heights: Floats) -> SpanningTree:
    """Sort merges stably by height. `merged_rows` holds one row from each side of each merge."""
    order = argsort_floats(heights)
    return SpanningTree(merged_rows[order, 0], merged_rows[order, 1], heights[order])


def enforce_monotonic_heights(merges: SpanningTree, cluster_heights: Floats) -> Floats:
    """Return the merge heights, raised where rounding put one below a cluster that it joins."""
    min_heights = np.maximum(cluster_heights[merges.sources], cluster_heights[merges.targets])
    return np.maximum.accumulate(np.maximum(merges.lengths, min_heights))


@kernel
def select_spanning_edges(row_count: int, sources: Ints, targets: Ints) -> Bools:
    """Mark the edges that join two components when taken in order (Kruskal's algorithm)."""
    parents, is_selected = np.empty(row_count, np.int64), np.empty(len(sources), np.bool_)
    for row in range(row_count):
        parents[row] = row
    for edge in range(len(sources)):
        is_selected[edge] = union_sets(parents, sources[edge], targets[edge])
    return is_selected


def validate_cut(k: Any, height: Any, row_count: int) -> None:
    if (k is None) == (height is None):
        raise InputError(f"Specify exactly one of k and height, got k={k!r} and height={height!r}.")
    if height is None:
        validate_n_clusters(k, row_count)
    elif not isinstance(height, Real) or not float(height) >= 0:
        raise InputError(f"height must be a number >= 0, got {height!r}.")


def get_requested_cut(request: FitRequest, row_count: int) -> tuple[int | None, float | None]:
    """Return the validated (k, height) of `request`. If it has neither, k defaults to 2."""
    k, height = request.k, request.options.get("height")
    if request.weights is not None:
        row_count = int(np.count_nonzero(request.weights))
    if k is None and height is None:
        k = min(2, row_count)
    validate_cut(k, height, row_count)
    return k, height


def build_fit_result(
    dendrogram: Dendrogram,
    space: MetricSpace,
    weights: Floats | None,
    k: int | None,
    height: float | None,
) -> FitResult:
    """Cut `dendrogram`, with a nearest-neighbor model of the rows that have positive weight."""
    model_rows = np.arange(len(space)) if weights is None else np.flatnonzero(weights)
    uncut_model = NearestNeighborPredictor(
        space.metric, space.points[model_rows], np.zeros(len(model_rows), np.int64)
    )
    details: FitDetails = {"tree": dendrogram, "model_rows": model_rows}
    return recut_dendrogram(
        FitResult(np.zeros(len(space), np.int64), uncut_model, details=details), k, height
    )


def recut_dendrogram(
    fit: FitResult, k: int | None = None, height: float | None = None
) -> FitResult:
    """Return a different cut of a hierarchical fit, without recomputing distances."""
    if "tree" not in fit.details:
        raise InputError("cut() requires a hierarchical method, such as method='ward'.")
    model_rows = fit.details["model_rows"]
    validate_cut(k, height, len(model_rows))
    dendrogram = fit.details["tree"].specialize_for_k(k)
    labels = dendrogram.cut(k, height)
    settings = fit.settings.copy()
    settings.pop("height", None)
    if height is not None:
        settings["height"] = height
    return replace(
        fit,
        labels=labels,
        model=replace(cast(NearestNeighborPredictor, fit.model), labels=labels[model_rows]),
        settings=settings,
        details={**fit.details, "tree": dendrogram},
    )


@kernel
def _compute_cut_labels(matrix: Floats, merge_count: int, height: float) -> Ints:
    """Apply the first `merge_count` merges up to `height`. Each other merge adds a label."""
    row_count = len(matrix) + 1
    is_split, labels = np.zeros(2 * row_count - 1, np.int64), np.zeros(2 * row_count - 1, np.int64)
    for step in range(row_count - 1):
        # Centroid and median linkage can have inversions: a merge lower than its children.
        is_child_split = is_split[int(matrix[step, 0])] | is_split[int(matrix[step, 1])]
        is_split[row_count + step] = (
            is_child_split | (step >= merge_count) | (matrix[step, 2] > height)
        )
    last_label = 0
    for step in range(row_count - 2, -1, -1):
        node = row_count + step
        last_label += is_split[node]
        labels[int(matrix[step, 0])] = last_label if is_split[node] else labels[node]
        labels[int(matrix[step, 1])] = labels[node]
    return labels[:row_count]
