"""OPTICS: clusters as the valleys of the reachability plot, which may differ in density.

Ankerst, Breunig, Kriegel and Sander, "OPTICS: ordering points to identify the clustering
structure", 1999. `neighbors.reachability` computes the plot and bounds the time and memory.
scikit-learn finds its steep areas, with the predecessor correction of Schubert and Gertz, 2018.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import MetricSpace
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.density.dbscan import get_default_min_samples
from covey.methods.density.hdbscan import resolve_min_cluster_size
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import MethodOptions
from covey.methods.training_data import TrainingData, validate_positive
from covey.methods.unique_rows import find_unique_rows
from covey.neighbors.core_distances import WEIGHT_THRESHOLD_FACTOR
from covey.neighbors.reachability import ReachabilityGraph, compute_reachability_graph
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

# A steeper xi and a smoother plot than scikit-learn's, whose valleys are mostly sampling noise.
_DEFAULT_XI, _MIN_SAMPLES_FACTOR = 0.1, 2


class XiClusters(NamedTuple):
    labels: Ints
    hierarchy: Ints  # (clusters, 2): the first and last step of each. A child precedes its parent.


def extract_xi_clusters(
    graph: ReachabilityGraph,
    weights: Floats | None,
    min_samples: float,
    min_size: float,
    xi: float,
    predecessor_correction: bool = True,
) -> XiClusters:
    """Label the innermost valleys that weigh `min_size` and whose sides fall by a fraction `xi`."""
    from sklearn.cluster import cluster_optics_xi

    row_count = len(graph.ordering)
    ordered_weights = np.ones(row_count) if weights is None else weights[graph.ordering]
    hierarchy = np.empty((0, 2), np.int64)
    if row_count > 1:
        with np.errstate(divide="ignore", over="ignore"):  # Duplicates have reachability 0.
            _, ranges = cluster_optics_xi(
                reachability=graph.reachabilities,
                predecessor=graph.predecessors,
                ordering=graph.ordering,
                min_samples=int(np.clip(round(min_samples / ordered_weights.mean()), 2, row_count)),
                min_cluster_size=2,
                xi=xi,
                predecessor_correction=predecessor_correction,
            )
        hierarchy = ranges.astype(np.int64).reshape(-1, 2)
    totals = np.append(0, ordered_weights.cumsum())
    sizes = totals[hierarchy[:, 1] + 1] - totals[hierarchy[:, 0]]
    hierarchy = hierarchy[sizes >= min_size * WEIGHT_THRESHOLD_FACTOR]
    labels, label, labeled_stop = np.full(row_count, -1), 0, 0
    for first, last in hierarchy.tolist():
        if first >= labeled_stop:
            labels[graph.ordering[first : last + 1]] = label
            label, labeled_stop = label + 1, last + 1
    return XiClusters(labels, hierarchy)


def build_optics_predictor(
    space: MetricSpace, graph: ReachabilityGraph, labels: Ints
) -> NearestNeighborPredictor:
    """Give each row's label the radius of the highest reachability inside its cluster."""
    ordered_labels, radii = labels[graph.ordering], np.zeros(labels.max() + 2)
    is_inner = np.append(False, ordered_labels[1:] == ordered_labels[:-1])
    reachabilities = graph.reachabilities[graph.ordering]
    is_inner &= np.isfinite(reachabilities)
    np.maximum.at(radii, ordered_labels[is_inner], reachabilities[is_inner])
    return NearestNeighborPredictor(space.metric, space.points, labels, radii[labels])


def fit(features: Features, request: FitRequest) -> FitResult:
    """Fit the distinct rows in sorted order, since the ordering depends on the row that starts."""
    data = TrainingData.from_rows(features, request.metric, request.weights)
    row_count, options = len(data.space), request.options
    min_size = resolve_min_cluster_size(data, options)
    min_samples: Any = validate_positive("min_samples", options.get("min_samples"))
    default_count = min(row_count, _MIN_SAMPLES_FACTOR * get_default_min_samples(row_count))
    min_samples = min_samples or default_count * data.mean_weight
    if (xi := validate_positive("xi", options.get("xi", _DEFAULT_XI))) >= 1:
        raise InputError(f"xi must be above 0 and below 1, not {xi!r}.")
    settings: MethodOptions = {"min_cluster_size": min_size, "min_samples": min_samples, "xi": xi}

    unique_indices, inverse, weights = find_unique_rows(data.space.points, data.weights)
    space = data.space.take_rows(unique_indices)
    graph = compute_reachability_graph(space, min_samples, weights=weights)
    labels = extract_xi_clusters(graph, weights, min_samples, min_size, xi).labels
    model = build_optics_predictor(space, graph, labels)
    details: FitDetails = {
        "ordered_rows": data.active_indices[unique_indices[graph.ordering]],
        "reachabilities": graph.reachabilities[graph.ordering],
    }
    if labels.max() < 1:
        model = replace(model, labels=np.zeros_like(labels), radii=None)
        diagnostic = Diagnostic(DiagnosticCode.NO_DENSITY_SPLIT, arguments=(f"{min_size:g}",))
        return FitResult(np.zeros(len(features), np.int64), model, settings, (diagnostic,), details)
    return FitResult(data.expand_labels(labels[inverse], model), model, settings, details=details)
