"""Leiden, and k-means on a neighbor embedding, from rows. Memory is linear."""

import math
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import MetricSpace
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.graph.affinity import Graph
from covey.methods.graph.neighbor_embedding import EMBEDDING_DIMENSIONS, EPOCH_COUNT, embed_graph
from covey.methods.graph.point_graph import (
    MAX_COMPONENTS,
    build_graph_with_recall,
    choose_neighbor_count,
    reduce_dimensions,
)
from covey.methods.graph.resolution_sweep import partition_graph
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import MethodOptions
from covey.methods.training_data import TrainingData, validate_positive
from covey.methods.unique_rows import find_unique_rows, validate_cluster_count
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.linear_algebra import normalize_rows
from covey.utils.validation import validate_n_clusters


@dataclass(frozen=True)
class RowGraph:
    """The neighbor graph of the training rows. Duplicate rows share one weighted node."""

    training_data: TrainingData
    row_nodes: Ints  # Per active row.
    space: MetricSpace  # Per node, like the following fields.
    weights: Floats
    coordinates: Floats  # The points in which neighbors were searched.
    graph: Graph
    neighbor_count: int
    recall: float | None  # Of an approximate search.

    @classmethod
    def from_request(cls, rows: Features | Floats, request: FitRequest) -> RowGraph:
        neighbors = validate_positive("neighbors", request.options.get("neighbors"))
        training_data = TrainingData.from_rows(rows, request.metric, request.weights)
        node_rows, row_nodes, weights = find_unique_rows(
            training_data.space.points, training_data.weights
        )
        if request.k is not None:
            validate_cluster_count(len(node_rows), validate_n_clusters(request.k, len(row_nodes)))
        space = training_data.space.take_rows(node_rows)
        coordinates = _compute_coordinates(space)
        neighbor_count = choose_neighbor_count(
            len(space), neighbors and math.ceil(min(neighbors, len(space)))
        )
        graph, recall = build_graph_with_recall(coordinates, neighbor_count)
        return cls(
            training_data, row_nodes, space, weights, coordinates, graph, neighbor_count, recall
        )

    def build_result(self, node_labels: Ints, settings: MethodOptions) -> FitResult:
        model = NearestNeighborPredictor(
            self.space.metric, self.space.points, node_labels.astype(np.int64)
        )
        labels = self.training_data.expand_labels(model.labels[self.row_nodes], model)
        diagnostics = []
        if self.space.points.shape[1] > self.coordinates.shape[1] == MAX_COMPONENTS:
            diagnostics.append(Diagnostic(DiagnosticCode.REDUCED_DIMENSIONS, count=MAX_COMPONENTS))
        if self.recall is not None:
            recall = f"{self.recall:.0%}"
            diagnostics.append(
                Diagnostic(DiagnosticCode.APPROXIMATE_NEIGHBORS, arguments=(recall,))
            )
        settings = {"neighbors": max(1, self.neighbor_count), **settings}
        return FitResult(labels, model, settings, tuple(diagnostics))


def fit_leiden(features: Features, request: FitRequest) -> FitResult:
    """Fit Leiden. With a k, the option `resolution` is the lowest resolution to try."""
    resolution = validate_positive("resolution", request.options.get("resolution"))
    if resolution == math.inf:
        raise InputError("resolution must be finite, not inf.")
    nodes = RowGraph.from_request(features, request)
    graph = nodes.graph.apply_node_weights(nodes.weights)
    labels, resolution = partition_graph(
        graph, nodes.coordinates, nodes.weights, request.k, resolution, request.seed
    )
    return nodes.build_result(labels, {"resolution": resolution})


def fit_embedding(features: Features, request: FitRequest) -> FitResult:
    """Fit k-means to the neighbor embedding. Row weights apply to the k-means step."""
    assert request.k is not None
    nodes, rng = RowGraph.from_request(features, request), np.random.default_rng(request.seed)
    initial_points = reduce_dimensions(nodes.coordinates, EMBEDDING_DIMENSIONS)
    embedding = embed_graph(nodes.graph, initial_points, rng, EPOCH_COUNT)
    labels = run_kmeans(embedding, request.k, nodes.weights, request.seed).labels
    return nodes.build_result(labels, {})


def _compute_coordinates(space: MetricSpace) -> Floats:
    """Return the points, or their leading principal components if they have more columns."""
    if space.points.shape[1] <= MAX_COMPONENTS:
        # Subtracting a row is exact, so a shift of the input cannot change the rounding.
        return np.subtract(space.points, space.points[len(space) // 2], dtype=np.float64)
    scores = reduce_dimensions(space.points, MAX_COMPONENTS)
    return scores if space.metric.name == "euclidean" else normalize_rows(scores)
