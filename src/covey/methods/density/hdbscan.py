"""HDBSCAN: the most stable clusters in the hierarchy of DBSCAN results over all radii.

Campello, Moulavi and Sander, "Density-based clustering based on hierarchical density estimates",
2013. Outlier scores are GLOSH (Campello et al., 2015), and `epsilon` follows Malzer and Baum, 2020.
Time is about O(n log n) in low dimensions and O(n² log n) at worst. Memory is linear.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.density.condensed_tree import CondensedTree, build_condensed_tree
from covey.methods.density.dbscan import get_default_min_samples
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import MethodOptions
from covey.methods.training_data import TrainingData, renumber_by_min_point, validate_positive
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.core_distances import compute_mutual_reachability_tree
from covey.neighbors.kd_tree import build_kd_tree
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_DEFAULT_MIN_CLUSTER_FRACTION, _DEFAULT_MIN_CLUSTER_SIZE = 0.02, 5


@dataclass(frozen=True)
class ClusterSelectionOptions:
    """How to select flat clusters from the condensed tree."""

    select_leaves: bool = False  # Select the leaves instead of using excess of mass.
    epsilon: float = 0  # Splits below this distance are undone.
    max_size: float = math.inf
    allow_root: bool = False


@dataclass(frozen=True)
class HDBSCANResult:
    labels: Ints
    strengths: Floats  # Membership strength: 0 for noise, 1 in a cluster's densest part.
    outlier_scores: Floats  # GLOSH, from 0 to 1.
    edges: SpanningTree  # Over the rows with positive weight.
    model: NearestNeighborPredictor


def run_hdbscan(
    training_data: TrainingData,
    min_size: float,
    min_samples: float,
    options: ClusterSelectionOptions,
    alpha: float = 1,
) -> HDBSCANResult:
    """Run HDBSCAN. `alpha` divides the distances between rows, but not their core distances."""
    tree = build_kd_tree(training_data.space, use_pca_bounds=True)
    core_distances, edges = compute_mutual_reachability_tree(
        training_data.space, tree, min_samples, training_data.weights, alpha
    )
    edges, core_distances = replace(edges, lengths=edges.lengths / alpha), core_distances / alpha
    weights = (
        np.ones(len(core_distances)) if training_data.weights is None else training_data.weights
    )
    condensed_tree = build_condensed_tree(edges, core_distances, weights, min_size)

    selected_ancestors, max_distances = (
        _select_clusters(condensed_tree, weights, options)[condensed_tree.row_clusters],
        condensed_tree.birth_distances.copy(),
    )
    max_distances[0] = options.epsilon or _compute_death_distances(condensed_tree)[0]
    selected_ancestors[
        (selected_ancestors == 0) & (condensed_tree.exit_distances > max_distances[0])
    ] = -1
    labels = renumber_by_min_point(selected_ancestors, training_data.space.points)
    model = NearestNeighborPredictor(
        training_data.space.metric,
        training_data.space.points,
        labels,
        max_distances[selected_ancestors],
    )
    strengths, outlier_scores = _compute_row_scores(condensed_tree, selected_ancestors)

    labels = training_data.expand_labels(labels, model)
    if len(labels) > len(core_distances):
        neighbors, distances = find_nearest_neighbors(
            training_data.space, 1, training_data.full_space
        )
        nearest, nearest_distances = neighbors[:, 0], distances[:, 0]
        nearest[training_data.active_indices] = np.arange(len(core_distances))
        exit_distances = condensed_tree.exit_distances[nearest]
        attenuation = np.divide(
            exit_distances,
            nearest_distances,
            out=np.ones(len(nearest_distances)),
            where=nearest_distances > exit_distances,
        )
        strengths, outlier_scores = (
            strengths[nearest] * attenuation,
            1 - (1 - outlier_scores[nearest]) * attenuation,
        )
    return HDBSCANResult(labels, strengths * (labels >= 0), outlier_scores, edges, model)


def resolve_min_cluster_size(training_data: TrainingData, options: MethodOptions) -> Any:
    """Return the option `min_cluster_size`, or its default as a total weight."""
    min_size = validate_positive("min_cluster_size", options.get("min_cluster_size"))
    default_count = math.ceil(_DEFAULT_MIN_CLUSTER_FRACTION * len(training_data.space))
    return min_size or max(_DEFAULT_MIN_CLUSTER_SIZE, default_count) * training_data.mean_weight


def fit(features: Features, request: FitRequest) -> FitResult:
    training_data = TrainingData.from_rows(features, request.metric, request.weights)
    row_count, mean_weight = len(training_data.space), training_data.mean_weight
    min_size = resolve_min_cluster_size(training_data, request.options)
    min_samples = validate_positive("min_samples", request.options.get("min_samples"))
    if min_samples is None:
        min_samples = min(
            min_size, math.ceil(get_default_min_samples(row_count) * 2 / 3) * mean_weight
        )
    result = run_hdbscan(training_data, min_size, min_samples, ClusterSelectionOptions())
    settings: MethodOptions = {"min_cluster_size": min_size, "min_samples": min_samples}
    if result.labels.max() < 0:
        model = replace(result.model, labels=np.zeros(row_count, np.int64), radii=None)
        diagnostic = Diagnostic(DiagnosticCode.NO_DENSITY_SPLIT, arguments=(f"{min_size:g}",))
        return FitResult(np.zeros(len(features), np.int64), model, settings, (diagnostic,))
    details: FitDetails = {"strengths": result.strengths, "outlier_scores": result.outlier_scores}
    return FitResult(result.labels, result.model, settings, details=details)


def _compute_stabilities(condensed_tree: CondensedTree, weights: Floats) -> Floats:
    """Compute each cluster's excess of mass: its weight integrated over lambda = 1 / distance."""
    with np.errstate(divide="ignore", over="ignore"):
        birth_lambdas, exit_lambdas = (
            1 / condensed_tree.birth_distances,
            1 / condensed_tree.exit_distances,
        )
    stabilities, parents = np.zeros(len(birth_lambdas)), condensed_tree.parents[1:]
    np.add.at(
        stabilities,
        condensed_tree.row_clusters,
        weights * (exit_lambdas - birth_lambdas[condensed_tree.row_clusters]),
    )
    np.add.at(
        stabilities,
        parents,
        condensed_tree.sizes[1:] * (birth_lambdas[1:] - birth_lambdas[parents]),
    )
    return stabilities


def _select_clusters(
    condensed_tree: CondensedTree, weights: Floats, options: ClusterSelectionOptions
) -> Ints:
    """Return, for each cluster, the selected cluster that contains it, or -1."""
    parents, cluster_count = condensed_tree.parents.tolist(), len(condensed_tree.parents)
    stabilities, subtree_stabilities = (
        _compute_stabilities(condensed_tree, weights).tolist(),
        [0.0] * cluster_count,
    )
    is_within_max_size, is_below_epsilon = (
        condensed_tree.sizes <= options.max_size,
        condensed_tree.birth_distances < options.epsilon,
    )
    is_leaf = np.bincount(condensed_tree.parents[1:], minlength=cluster_count) == 0
    is_selected = [False] * cluster_count
    for cluster in reversed(range(0 if options.allow_root else 1, cluster_count)):
        parent = parents[cluster]
        is_preferred = (
            is_leaf[cluster]
            if options.select_leaves
            else stabilities[cluster] >= subtree_stabilities[cluster]
        )
        is_preferred = bool(is_preferred and (options.select_leaves or is_within_max_size[cluster]))
        is_selected[cluster] |= is_preferred
        if cluster:
            subtree_stabilities[parent] += (
                stabilities[cluster] if is_preferred else subtree_stabilities[cluster]
            )
            if (
                is_selected[cluster]
                and is_below_epsilon[cluster]
                and (parent or options.allow_root)
            ):
                is_selected[parent] = True

    selected_ancestors = [0 if is_selected[0] else -1]
    for cluster in range(1, cluster_count):
        ancestor = selected_ancestors[parents[cluster]]
        selected_ancestors.append(cluster if ancestor < 0 and is_selected[cluster] else ancestor)
    return np.array(selected_ancestors)


def _compute_death_distances(condensed_tree: CondensedTree) -> Floats:
    """Return the distance at which each cluster splits or loses its last row."""
    levels = np.full(len(condensed_tree.parents), np.inf)
    np.minimum.at(levels, condensed_tree.row_clusters, condensed_tree.exit_distances)
    levels[condensed_tree.parents[1:]] = condensed_tree.birth_distances[1:]
    return levels


def _compute_row_scores(
    condensed_tree: CondensedTree, selected_ancestors: Ints
) -> tuple[Floats, Floats]:
    """Return each row's membership strength and GLOSH outlier score."""
    # Duplicates at distance 0 would give every other row strength 0 and outlier score 1.
    levels = np.concatenate(
        [condensed_tree.exit_distances, condensed_tree.birth_distances[1:], [np.finfo(float).max]]
    )
    exit_distances = np.maximum(condensed_tree.exit_distances, levels[levels > 0].min())
    death_distances = _compute_death_distances(
        replace(condensed_tree, exit_distances=exit_distances)
    )
    min_subtree_distances = death_distances.tolist()
    for cluster, parent in reversed(list(enumerate(condensed_tree.parents.tolist()))[1:]):
        min_subtree_distances[parent] = min(
            min_subtree_distances[parent], min_subtree_distances[cluster]
        )
    return np.minimum(
        death_distances[selected_ancestors], exit_distances
    ) / exit_distances, 1 - np.array(min_subtree_distances)[
        condensed_tree.row_clusters
    ] / exit_distances
