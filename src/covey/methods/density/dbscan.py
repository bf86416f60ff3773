"""DBSCAN: core rows have `min_samples` neighbors within `eps`, and connect into clusters.

Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters in large spatial
databases with noise", 1996. Time is about O(n log n) in low dimensions and O(n²) in high ones.
Memory is linear for any `eps`. A border row joins its nearest core row, so the result does not
depend on row order. On a sparse distance matrix, time and memory are about linear in the stored
entries.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import borrowing_kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN, take_rows
from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.density.condensed_tree import CondensedTree, build_condensed_tree
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import MethodOptions
from covey.methods.training_data import (
    TrainingData,
    renumber_by_min_point,
    validate_positive,
)
from covey.neighbors.connected_components import find_connected_components
from covey.neighbors.core_distances import (
    WEIGHT_THRESHOLD_FACTOR,
    compute_core_distances,
    compute_mutual_reachability_tree,
)
from covey.neighbors.kd_tree import KDTree, build_kd_tree, to_reduced_distances
from covey.neighbors.knn import search_neighbors
from covey.neighbors.radius_sums import RadiusSums
from covey.utils.labels import renumber_by_first_occurrence

_CURVE_POINTS = 1000
_MAX_CURVE_QUANTILE = 0.99  # Excludes outliers, which would shift the knee.
_KNEE_SEARCH_RANGE = (0.9, 1.3)
_MIN_CLUSTER_FRACTION = 0.01
# On a log scale. Gives the same clusters as its start, with less noise.
_PLATEAU_POSITION = 0.8
# From this intrinsic dimension, distances concentrate, and sampling noise splits off only clusters
# of about the minimum size.
_MIN_CONCENTRATED_DIMENSION, _MIN_SEPARATED_SIZE_FACTOR = 5, 2.5


@dataclass(frozen=True)
class DBSCANResult:
    labels: Ints  # Clusters are numbered by their first core row.
    core_rows: Ints
    eps: float
    neighbor_distances: Floats | None  # The sorted k-distances, if `eps` was estimated.
    model: NearestNeighborPredictor


class _RankedPositions(NamedTuple):
    rows: Ints
    points: Floats
    core_mask: Bools
    ranks: Ints


def run_dbscan(training_data: TrainingData, eps: float | None, min_samples: float) -> DBSCANResult:
    """Run DBSCAN. If `eps` is None, estimate it from the knee of the k-distance curve."""
    tree, k_distances = build_kd_tree(training_data.space, use_pca_bounds=True), None
    if eps is None:
        eps, k_distances = _estimate_eps(training_data, tree, min_samples)
    radius, min_weight = (
        float(to_reduced_distances(tree, eps)),
        min_samples * WEIGHT_THRESHOLD_FACTOR,
    )
    weights = training_data.weights
    weights = np.ones(len(tree.rows)) if weights is None else take_rows(weights, tree.rows)
    neighborhood_weights = RadiusSums(tree, weights[:, None], radius).compute_neighborhood_sums(
        min_weight
    )
    core_mask = neighborhood_weights >= min_weight
    # If each row counts itself as 1, a neighborhood weight of 1 rules out a core neighbor.
    counts_self = training_data.weights is None and training_data.space.metric.name != "precomputed"
    border_candidates = np.flatnonzero(~core_mask & (neighborhood_weights > int(counts_self)))
    ranks = _compute_cluster_ranks(tree, core_mask, border_candidates, radius)

    labels, points, core_labels = _label_rows(tree, core_mask, ranks)
    is_core = np.ones(len(labels), bool)
    is_core[tree.rows[~core_mask]] = False
    core_rows = np.flatnonzero(is_core)
    model = NearestNeighborPredictor(
        training_data.space.metric,
        points.astype(training_data.space.points.dtype, copy=False),
        core_labels,
        np.full(len(core_rows), float(eps)),
    )
    return DBSCANResult(
        training_data.expand_labels(labels, model),
        take_rows(training_data.active_indices, core_rows),
        eps,
        k_distances,
        model,
    )


def fit(features: Features, request: FitRequest) -> FitResult:
    training_data = TrainingData.from_rows(features, request.metric, request.weights)
    eps = validate_positive("eps", request.options.get("eps"))
    min_samples = validate_positive("min_samples", request.options.get("min_samples"))
    if min_samples is None:
        min_samples = get_default_min_samples(len(training_data.space)) * training_data.mean_weight
    result = run_dbscan(training_data, eps, min_samples)
    details: FitDetails = {}
    if (k_distances := result.neighbor_distances) is not None:
        curve_indices = np.linspace(
            0, len(k_distances) - 1, min(len(k_distances), _CURVE_POINTS)
        ).astype(int)
        details["neighbor_distances"] = k_distances[curve_indices]
    settings: MethodOptions = {"eps": result.eps, "min_samples": min_samples}
    return FitResult(result.labels, result.model, settings, details=details)


def get_default_min_samples(row_count: int) -> int:
    """Return the default `min_samples`. Spurious clusters grow with the log of `row_count`."""
    return min(row_count, max(2, round(1.5 * math.log2(row_count) - 4)))


def _estimate_eps(
    training_data: TrainingData, tree: KDTree, min_samples: float
) -> tuple[float, Floats]:
    """Return an `eps` near the knee of the sorted core distances, and those distances."""
    weights = training_data.weights
    core_distances, edges = compute_mutual_reachability_tree(
        training_data.space, tree, min_samples, weights
    )
    quantile_levels = np.linspace(0, _MAX_CURVE_QUANTILE, _CURVE_POINTS)
    quantiles = np.quantile(core_distances, quantile_levels, weights=weights, method="inverted_cdf")
    knee = quantiles[
        np.argmax(np.linspace(quantiles[0], quantiles[-1], len(quantiles)) - quantiles)
    ]
    k_distances = np.sort(core_distances)
    if knee == 0:  # Most rows are core rows through their duplicates alone.
        return float(
            k_distances[k_distances > 0][0] / 2 if k_distances[-1] else np.finfo(float).tiny
        ), k_distances

    # Take the widest range of radii over which no two large clusters merge.
    min_cluster_weight = max(
        min_samples,
        _MIN_CLUSTER_FRACTION * (len(core_distances) if weights is None else weights.sum()),
    )
    condensed_tree = build_condensed_tree(edges, core_distances, weights, float(min_cluster_weight))
    merge_distances = np.unique(condensed_tree.birth_distances)
    low, high = knee * np.array(_KNEE_SEARCH_RANGE)
    breakpoints = np.concatenate(
        [[low], merge_distances[(low < merge_distances) & (merge_distances < high)], [high]]
    )
    plateau_ratios = breakpoints[1:] / breakpoints[:-1]
    longest = plateau_ratios.argmax()
    eps = float(breakpoints[longest] * plateau_ratios[longest] ** _PLATEAU_POSITION)

    # In high dimensions, even distinct clusters merge at a radius close to the knee.
    coarse_tree = build_condensed_tree(
        edges, core_distances, weights, float(_MIN_SEPARATED_SIZE_FACTOR * min_cluster_weight)
    )
    separating_eps = _find_separating_eps(coarse_tree, weights, eps)
    if separating_eps < eps:
        dimension = _estimate_intrinsic_dimension(training_data, tree, min_samples, core_distances)
        eps = separating_eps if dimension >= _MIN_CONCENTRATED_DIMENSION else eps
    return eps, k_distances


def _find_separating_eps(tree: CondensedTree, weights: Floats | None, max_eps: float) -> float:
    """Return the radius, up to `max_eps`, that keeps the most weight in separate leaf clusters.

    Of the leaves that are merged at a radius, only the heaviest counts. The candidates other than
    `max_eps` lie between a merge and the next lower distance in the tree.
    """
    parents, cluster_count = tree.parents.tolist(), len(tree.parents)
    is_leaf = np.bincount(tree.parents[1:], minlength=cluster_count) == 0

    def compute_separated_weight(eps: float) -> float:
        is_counted = is_leaf[tree.row_clusters] & (tree.exit_distances <= eps)
        counted_weights = is_counted if weights is None else is_counted * weights
        leaf_weights = np.bincount(tree.row_clusters, counted_weights, cluster_count).tolist()
        for cluster in np.flatnonzero(tree.birth_distances <= eps)[::-1]:
            parent = parents[cluster]
            leaf_weights[parent] = max(leaf_weights[parent], leaf_weights[cluster])
            leaf_weights[cluster] = 0
        return sum(leaf_weights)

    distances = np.concatenate([tree.exit_distances, tree.birth_distances])
    candidates = [
        (merge_distance + distances.max(where=distances < merge_distance, initial=0)) / 2
        for merge_distance in np.unique(tree.birth_distances[tree.birth_distances <= max_eps])[::-1]
    ]
    return float(max([max_eps, *candidates], key=compute_separated_weight))


def _estimate_intrinsic_dimension(
    training_data: TrainingData, tree: KDTree, min_samples: float, core_distances: Floats
) -> float:
    """Return the d for which doubling `min_samples` multiplies core distances by 2 ** (1 / d)."""
    space, weights = training_data.space, training_data.weights
    doubled_distances = compute_core_distances(space, tree, 2 * min_samples, weights)
    is_positive = core_distances > 0
    log_ratios = np.log2(doubled_distances[is_positive] / core_distances[is_positive])
    mean_ratio = np.average(log_ratios, weights=None if weights is None else weights[is_positive])
    return float(1 / mean_ratio) if mean_ratio else 0  # 0 on a lattice, where distances tie.


def _compute_cluster_ranks(
    tree: KDTree, core_mask: Bools, border_candidates: Ints, radius: float
) -> Ints:
    """Return each tree position's cluster rank, or -1. Ranks do not depend on row order."""
    ranks = renumber_by_min_point(find_connected_components(tree, core_mask, radius), tree.points)
    if not len(border_candidates):
        return ranks

    def store_ranks(query_slice: slice, nearest_ranks: Ints, _: Floats) -> None:
        ranks[border_candidates[query_slice]] = nearest_ranks[:, 0]

    queries = tree.points.take(border_candidates, axis=0)
    search_neighbors(
        tree, np.where(core_mask, ranks, np.inf), queries, 1, store_ranks, max_distance=radius
    )
    return ranks


def _label_rows(tree: KDTree, core_mask: Bools, ranks: Ints) -> tuple[Ints, Floats, Ints]:
    """Return the labels by row, then the points and labels of the core rows, sorted by rank.

    In that order, the model breaks ties as the border rows did. The sort is a counting sort.
    """
    row_count, cluster_count = len(ranks), int(ranks.max()) + 1
    spans = threads.split_range(row_count, max(ROWS_PER_SPAN, cluster_count))
    counts = np.zeros((len(spans), cluster_count), np.int64)
    first_rows = np.full_like(counts, row_count)
    by_position = _RankedPositions(tree.rows, tree.points, core_mask, ranks)
    threads.map_items(
        lambda index: _count_core_rows(
            by_position, *spans[index], counts[index], first_rows[index]
        ),
        range(len(spans)),
    )
    rank_labels = np.append(first_rows.min(axis=0).argsort().argsort(), -1)
    offsets, core_count = counts.T.cumsum().reshape(counts.T.shape).T - counts, counts.sum()
    labels, core_labels = np.empty(row_count, np.int64), np.empty(core_count, np.int64)
    points = np.empty((core_count, tree.points.shape[1]), tree.points.dtype)
    threads.map_items(
        lambda index: _scatter_rows(
            by_position,
            *spans[index],
            rank_labels,
            offsets[index].copy(),
            labels,
            points,
            core_labels,
        ),
        range(len(spans)),
    )
    return labels, points, core_labels


@borrowing_kernel
def _count_core_rows(
    by_position: _RankedPositions, start: int, stop: int, counts: Ints, first_rows: Ints
) -> None:
    rows, _, core_mask, ranks = by_position
    for position in range(np.uintp(start), np.uintp(stop)):
        if core_mask[position]:
            rank = np.uintp(ranks[position])
            counts[rank] += 1
            first_rows[rank] = min(first_rows[rank], rows[position])


@borrowing_kernel
def _scatter_rows(
    by_position: _RankedPositions,
    start: int,
    stop: int,
    rank_labels: Ints,
    offsets: Ints,
    labels: Ints,
    core_points: Floats,
    core_labels: Ints,
) -> None:
    rows, points, core_mask, ranks = by_position
    for position in range(np.uintp(start), np.uintp(stop)):
        label = labels[np.uintp(rows[position])] = rank_labels[ranks[position]]
        if core_mask[position]:
            index = np.uintp(offsets[np.uintp(ranks[position])])
            offsets[np.uintp(ranks[position])] += 1
            core_labels[index] = label
            for column in range(points.shape[1]):
                core_points[index, column] = points[position, column]


def run_sparse_dbscan(
    graph: Any, weights: Floats | None, eps: float, min_samples: float
) -> DBSCANResult:
    """Run DBSCAN on a CSR distance matrix.

    An absent entry means a distance above `eps`. One triangle is enough, and the diagonal is
    optional.
    """
    row_count = graph.shape[0]
    if graph.shape[1] != row_count:
        raise InputError(f"A precomputed distance matrix must be square, got shape {graph.shape}.")
    weights = np.ones(row_count) if weights is None else weights
    adjacency = sparse.csr_array(
        (_validate_distances(graph) <= eps, graph.indices, graph.indptr), graph.shape
    )
    adjacency = adjacency + adjacency.T  # Addition drops the stored False entries.
    neighborhood_weights = adjacency @ weights + weights * ~adjacency.diagonal()
    core_rows = np.flatnonzero(
        (neighborhood_weights >= min_samples * WEIGHT_THRESHOLD_FACTOR) & (weights > 0)
    )

    labels = np.full(row_count, -1)
    # In a symmetric graph, strongly connected components are the components.
    if len(core_rows):
        components = connected_components(adjacency[core_rows][:, core_rows], connection="strong")[
            1
        ]
        labels[core_rows] = renumber_by_first_occurrence(components)
    by_cluster = core_rows[np.argsort(labels[core_rows], kind="stable")]
    points, radii = by_cluster[:, None].astype(np.float64), np.full(len(core_rows), eps)
    model = NearestNeighborPredictor(Metric("precomputed"), points, labels[by_cluster], radii)

    entries, is_core = graph.tocoo(), labels >= 0
    mixed_entries = np.flatnonzero(is_core[entries.row] != is_core[entries.col])
    entry_rows, entry_columns = entries.row[mixed_entries], entries.col[mixed_entries]
    non_core_ends, core_ends = (
        np.where(is_core[entry_rows], entry_columns, entry_rows),
        np.where(is_core[entry_rows], entry_rows, entry_columns),
    )
    border_labels = _assign_nearest_labels(
        model, non_core_ends, core_ends, entries.data[mixed_entries], graph.shape
    )
    return DBSCANResult(np.maximum(labels, border_labels), core_rows, eps, None, model)


def assign_from_sparse_distances(model: NearestNeighborPredictor, graph: Any) -> Ints:
    """Label new rows from a sparse matrix of their distances to the training rows."""
    entries = graph.tocoo()
    return _assign_nearest_labels(
        model, entries.row, entries.col, _validate_distances(entries), graph.shape
    )


def _validate_distances(graph: Any) -> Floats:
    if not (min_distance := graph.data.min(initial=0)) >= 0:
        invalid_values = "NaN" if np.isnan(min_distance) else "Negative values"
        raise InputError(f"{invalid_values} in data: precomputed distances must be >= 0.")
    return graph.data.astype(np.float64, copy=False)


def _assign_nearest_labels(
    model: NearestNeighborPredictor,
    entry_rows: Ints,
    entry_columns: Ints,
    distances: Floats,
    shape: tuple[int, int],
) -> Ints:
    sentinel_rank = len(model.points)
    ranks = np.full(shape[1], sentinel_rank)
    ranks[model.points[:, 0].astype(np.intp)] = np.arange(sentinel_rank)
    ranks = ranks[entry_columns]
    distances = np.where(ranks < sentinel_rank, distances.astype(np.float64, copy=False), np.inf)
    min_distances, nearest = np.full(shape[0], np.inf), np.full(shape[0], sentinel_rank)
    np.minimum.at(min_distances, entry_rows, distances)
    np.minimum.at(
        nearest, entry_rows, np.where(distances == min_distances[entry_rows], ranks, sentinel_rank)
    )
    labels = np.append(model.labels, -1)[nearest]
    if model.radii is not None:
        labels[min_distances > np.append(model.radii, 0)[nearest]] = -1
    return labels
