"""The normalized cut: cluster labels from an affinity graph.

Shi and Malik, "Normalized cuts and image segmentation", 2000; von Luxburg, "A tutorial on spectral
clustering", 2007. Time and memory are those of `embedding`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import polar, qr

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.spectral.embedding import compute_embedding
from covey.methods.spectral.row_blocks import map_row_blocks
from covey.neighbors.union_find import compress_paths, union_sets
from covey.utils.validation import validate_n_clusters

_MAX_EIGENGAP_K = 16
_MIN_NODES_PER_CLUSTER = 4  # On average, when the eigengap selects k.
# Relative to the median. Below it, a node's embedding is rounding error.
_MIN_RELATIVE_DEGREE = 1e-6
# Relative to the largest eigenvalue. Suppresses eigengaps near zero.
_EIGENGAP_OFFSET = 0.005
_MIN_COMPONENT_FRACTION = 0.01
_MAX_ROTATIONS = 30


@dataclass(frozen=True)
class CutOptions:
    """Parameters of the cut. If `k` is None, the eigengap selects it."""

    k: int | None
    seed: int = 0
    n_components: int | None = None  # The number of eigenvectors. Defaults to k.
    assign_labels: str = "kmeans"  # Or "cluster_qr" or "discretize".
    n_init: int | None = None  # k-means++ initializations. None uses the multistart search.
    tolerance: float | None = None


@dataclass(frozen=True)
class GraphCut:
    labels: Ints  # -1 for nodes with no effective edge to any cluster.
    unlabeled_components: Ints  # Per node: its component if it is unlabeled, otherwise -1.
    eigenvalues: Floats
    converged: bool


def compute_normalized_cut(affinity: Any, weights: Floats, options: CutOptions) -> GraphCut:
    """Partition a graph. `affinity` is a symmetric, non-negative, weighted dense or CSR array.

    With more than k connected components, the k with the most weight are the clusters, and the
    others are left unlabeled.
    """
    node_count = len(weights)
    k = None if options.k is None else validate_n_clusters(options.k, node_count)
    if (
        k is None
        and node_count < 2 * _MIN_NODES_PER_CLUSTER
        and weights.min() >= _MIN_NODES_PER_CLUSTER
    ):
        k = node_count  # A few repeated points: too few for an eigengap.
    degrees = affinity.sum(axis=1) / weights
    active_nodes = np.flatnonzero(degrees > _MIN_RELATIVE_DEGREE * np.median(degrees))
    if len(active_nodes) < (k or 1):
        active_nodes = np.arange(node_count)
    elif len(active_nodes) < node_count:
        affinity, weights = affinity[np.ix_(active_nodes, active_nodes)], weights[active_nodes]
    components = _label_components_by_weight(affinity, weights)
    component_count = int(components.max()) + 1
    if k is None and component_count > _MAX_EIGENGAP_K:
        k = (
            int((np.bincount(components, weights) >= _MIN_COMPONENT_FRACTION * weights.sum()).sum())
            or component_count
        )

    eigenvalues: Floats
    if k is not None and component_count >= k:
        active_labels, eigenvalues, converged = (
            np.where(components < k, components, -1),
            np.zeros(k),
            True,
        )
    else:
        eigenvector_count = (
            options.n_components
            or k
            or min(_MAX_EIGENGAP_K + 1, len(active_nodes) // _MIN_NODES_PER_CLUSTER + 1)
        )
        eigenvector_count = min(
            len(active_nodes), max(eigenvector_count, component_count + (k is None))
        )
        embedding = compute_embedding(
            affinity, components, eigenvector_count, options.seed, options.tolerance
        )
        eigenvalues, converged = embedding.eigenvalues, embedding.converged
        k = k or max(component_count, _select_k_by_eigengap(eigenvalues))
        active_labels = _assign_labels(
            embedding.points[:, : options.n_components or k], weights, k, options
        )

    labels, node_components = (
        np.full(node_count, -1),
        np.arange(component_count, component_count + node_count),
    )
    labels[active_nodes], node_components[active_nodes] = active_labels, components
    return GraphCut(labels, np.where(labels < 0, node_components, -1), eigenvalues, converged)


def _select_k_by_eigengap(eigenvalues: Floats) -> int:
    """Return the k >= 2 after which the eigenvalues grow by the largest factor."""
    if len(eigenvalues) < 3 or not eigenvalues[-1]:
        return 1
    shifted = eigenvalues[1:] + _EIGENGAP_OFFSET * eigenvalues[-1]
    return int(np.argmax(shifted[1:] / shifted[:-1])) + 2


def _assign_labels(points: Floats, weights: Floats, k: int, options: CutOptions) -> Ints:
    if options.assign_labels == "kmeans":
        init = "search" if options.n_init is None else "k-means++"
        labels = run_kmeans(
            points, k, weights, options.seed, init=init, n_init=options.n_init or 1
        ).labels
    else:
        # Damle, Minden and Ying, 2019: rotate the pivot rows of a pivoted QR onto the axes.
        pivots = qr(points.T, mode="r", pivoting=True)[1][: points.shape[1]]
        labels = np.abs(points @ polar(points[pivots].T)[0]).argmax(axis=1)
    if options.assign_labels == "discretize":
        # Yu and Shi, 2003: alternate rotation and discretization until no label changes.
        directions = points / np.sqrt(weights @ points**2)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        for _ in range(_MAX_ROTATIONS):
            sums = np.zeros((points.shape[1], points.shape[1]))
            np.add.at(sums, labels, directions * weights[:, None])
            previous_labels, labels = labels, (directions @ polar(sums.T)[0]).argmax(axis=1)
            if np.array_equal(previous_labels, labels):
                break
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def _label_components_by_weight(affinity: Any, weights: Floats) -> Ints:
    components = np.arange(len(weights))

    def union_rows(rows: slice) -> None:
        if sparse.issparse(affinity):
            _union_sparse_edges(
                affinity.indptr, affinity.indices, components, rows.start, rows.stop
            )
        else:
            _union_dense_edges(np.ascontiguousarray(affinity[rows]), components, rows.start)

    map_row_blocks(union_rows, affinity)
    compress_paths(components)
    components = (np.cumsum(components == np.arange(len(weights))) - 1)[components]
    return np.argsort(np.argsort(-np.bincount(components, weights), kind="stable"))[components]


@kernel
def _union_sparse_edges(indptr: Ints, indices: Ints, parents: Ints, start: int, stop: int) -> None:
    for row in range(start, stop):
        for edge in range(indptr[row], indptr[row + 1]):
            other = indices[np.uintp(edge)] + 0  # Widens to int64.
            if other < row and parents[np.uintp(row)] != parents[np.uintp(other)]:
                union_sets(parents, row, other)


@kernel
def _union_dense_edges(block: Floats, parents: Ints, start: int) -> None:
    for row in range(start, start + len(block)):
        for other in range(row):
            if block[row - start, other] > 0 and parents[row] != parents[other]:
                union_sets(parents, row, other)
