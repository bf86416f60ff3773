"""Spectral clustering on the k-nearest-neighbor graph of the rows. Memory is linear."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import MetricSpace
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.spectral.normalized_cut import CutOptions, GraphCut, compute_normalized_cut
from covey.methods.spectral.row_blocks import (
    build_diagonal_block,
    map_row_blocks,
    scale_entries,
    transform_row_blocks,
    view_rows,
)
from covey.methods.training_data import TrainingData, validate_positive
from covey.methods.unique_rows import find_unique_rows, validate_cluster_count
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.diagnostics import Diagnostic, DiagnosticCode


@dataclass(frozen=True)
class SpectralResult:
    labels: Ints
    model: NearestNeighborPredictor
    graph_cut: GraphCut
    neighbor_count: int
    affinity: Any  # Between the nodes, before sample weights are applied.
    node_rows: Ints  # Per node: the first row with its coordinates.


def run_spectral_clustering(
    training_data: TrainingData, neighbor_count: int | None, options: CutOptions
) -> SpectralResult:
    """Cluster the rows. Duplicates form one weighted node, so they do not fill neighbor lists."""
    unique_indices, inverse_indices, weights = find_unique_rows(
        training_data.space.points, training_data.weights
    )
    space = training_data.space.take_rows(unique_indices)
    validate_unique_row_count(options.k, len(space), len(training_data.space))
    neighbor_count = min(
        len(space), neighbor_count or _get_default_neighbor_count(len(space), options.k)
    )
    affinity = build_neighbor_graph(find_nearest_neighbors(space, neighbor_count)[0])
    graph_cut = compute_normalized_cut(
        apply_sample_weights(affinity, weights, has_duplicates=False), weights, options
    )
    model = NearestNeighborPredictor(
        space.metric, space.points, assign_unlabeled_components(graph_cut, space)
    )
    labels = training_data.expand_labels(model.labels[inverse_indices], model)
    return SpectralResult(
        labels,
        model,
        graph_cut,
        neighbor_count,
        affinity,
        training_data.active_indices[unique_indices],
    )


def fit(features: Features, request: FitRequest) -> FitResult:
    training_data = TrainingData.from_rows(features, request.metric, request.weights)
    neighbor_count = validate_positive("neighbors", request.options.get("neighbors"))
    result = run_spectral_clustering(
        training_data,
        neighbor_count and math.ceil(neighbor_count),
        CutOptions(request.k, request.seed),
    )
    diagnostics = []
    if (result.graph_cut.labels < 0).any():
        diagnostics.append(Diagnostic(DiagnosticCode.DISCONNECTED_GRAPH))
    if not result.graph_cut.converged:
        diagnostics.append(Diagnostic(DiagnosticCode.EIGENSOLVER_NOT_CONVERGED))
    details: FitDetails = {"eigenvalues": result.graph_cut.eigenvalues}
    return FitResult(
        result.labels,
        result.model,
        {"neighbors": result.neighbor_count},
        tuple(diagnostics),
        details,
    )


def validate_unique_row_count(k: int | None, unique_row_count: int, row_count: int) -> None:
    """Raise if `k` clusters would require separating identical rows."""
    if k is not None and k <= row_count:
        validate_cluster_count(unique_row_count, k)


def build_neighbor_graph(neighbors: Ints) -> Any:
    """Build a symmetric affinity: 1 for mutual neighbors, and 0.5 for one-way neighbors."""
    row_count, neighbor_count = neighbors.shape
    index_dtype = sparse.get_index_dtype(maxval=2 * neighbors.size)
    indptr = np.arange(0, neighbors.size + 1, neighbor_count, dtype=index_dtype)
    indices = np.empty(neighbors.shape, index_dtype)

    def sort_neighbors(rows: slice) -> None:
        indices[rows] = neighbors[rows]
        indices[rows].sort(axis=1)

    map_row_blocks(sort_neighbors, indices)
    # Single bytes make the transposition, which is serial, faster.
    edges = sparse.csr_array(
        (np.ones(indices.size, np.uint8), indices.ravel(), indptr), (row_count, row_count)
    )
    reversed_edges = edges.T.tocsr()
    return transform_row_blocks(
        lambda rows, block: (block + view_rows(reversed_edges, rows)) * np.float64(0.5), edges
    )


def expand_affinity(result: SpectralResult, row_count: int) -> Any:
    """Return the affinity between the rows. Only the first row of each node has entries."""
    index_dtype = sparse.get_index_dtype(result.affinity.indices, maxval=row_count)
    node_rows, nodes = result.node_rows.astype(index_dtype), np.argsort(result.node_rows)

    def relabel_block(block_rows: slice, _: Any) -> Any:
        block = result.affinity[nodes[block_rows]]
        entries = block.data, node_rows.take(block.indices), block.indptr
        block = sparse.csr_array(entries, (block.shape[0], row_count))
        block.sort_indices()
        return block

    stacked, entry_counts = (
        transform_row_blocks(relabel_block, result.affinity),
        np.zeros(row_count + 1, index_dtype),
    )
    entry_counts[node_rows[nodes] + 1] = np.diff(stacked.indptr)
    indptr = entry_counts.cumsum(dtype=index_dtype)
    return sparse.csr_array((stacked.data, stacked.indices, indptr), (row_count, row_count))


def apply_sample_weights(affinity: Any, weights: Floats, has_duplicates: bool = True) -> Any:
    """Scale each affinity by the weights of its two nodes.

    With `has_duplicates`, a weight counts duplicate rows, whose affinities form a self-loop.
    Otherwise the diagonal is dropped.
    """
    scales = weights / weights.max()
    loop_scales = scales * np.maximum(weights - 1, 0) / weights.max() * has_duplicates
    if not sparse.issparse(affinity):
        scaled = affinity * scales[:, None]
        if scales.min() < 1:
            scaled *= scales
        np.fill_diagonal(scaled, affinity.diagonal() * loop_scales)
        return scaled

    def scale_block(rows: slice, block: Any) -> Any:
        scaled = scale_entries(block, scales[rows], scales)
        sources = np.repeat(np.arange(rows.start, rows.stop), np.diff(block.indptr))
        scaled.data[sources == block.indices] = 0
        self_loops = block.diagonal(rows.start) * loop_scales[rows]
        return scaled + build_diagonal_block(self_loops, rows, block)  # Drops stored zeros.

    return transform_row_blocks(scale_block, sparse.csr_array(affinity, dtype=np.float64))


def assign_unlabeled_components(graph_cut: GraphCut, space: MetricSpace) -> Ints:
    """Return the labels, with each unlabeled component joined to its nearest cluster."""
    labels, is_unlabeled = graph_cut.labels.copy(), graph_cut.labels < 0
    if is_unlabeled.any():
        nearest, distances = find_nearest_neighbors(
            space.take_rows(~is_unlabeled), 1, space.take_rows(is_unlabeled)
        )
        order, components = (
            np.argsort(distances[:, 0], kind="stable"),
            graph_cut.unlabeled_components[is_unlabeled],
        )
        component_ids, closest = np.unique(components[order], return_index=True)
        labels[is_unlabeled] = labels[~is_unlabeled][nearest[order[closest], 0]][
            np.searchsorted(component_ids, components)
        ]
    return labels


def _get_default_neighbor_count(row_count: int, k: int | None) -> int:
    """Return about log n neighbors, which keeps a cluster connected; fewer for small clusters."""
    return max(2, min(round(1.2 * math.log2(row_count)) + 1, row_count // (2 * (k or 2)) + 1))
