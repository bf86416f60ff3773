"""Regionalization: clusters that are each one connected district on the map.

Locations are grouped into at most a few thousand connected cells. Several initial partitions of the
cells are improved by local search, and the best is improved again on the locations, as in
multilevel graph partitioning (Hendrickson and Leland 1995, "A multilevel algorithm for partitioning
graphs"). Time and memory are near-linear in the rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.errors import InputError
from covey.methods.constrained.district_initialization import (
    build_regions,
    generate_partitions,
    merge_regions,
)
from covey.methods.constrained.district_moves import NODES, ROWS, SUMS, WEIGHT
from covey.methods.constrained.district_search import (
    DistrictGraph,
    LoadBounds,
    build_membership_matrix,
)
from covey.methods.constrained.location_graph import (
    LocationGraph,
    build_adjacency,
    build_location_graph,
)
from covey.methods.constrained.predictors import DistrictPredictor
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.unique_rows import find_unique_rows

# Contiguity already keeps near rows together, but even sizes would stretch districts into strips.
_LOCATION_WEIGHT, _LIMITED_LOCATION_WEIGHT = 0.03, 0.3
_EDGE_COST = 0.75  # Of one cut edge, relative to the variance between adjacent locations.
_USABLE_SIZE_RATIO = 0.2  # The default minimum size, relative to the mean size.
_BALANCE_TOLERANCE = 0.01
_MIN_CELL_COUNT, _CELLS_PER_DISTRICT = 2000, 30
_COARSE_SLACKS, _FINE_SLACKS = (0.3, 0.1, 0.03, 0.01), (0.02, 0.005, 0.0)
_MAX_FINE_ATTEMPTS = 4
_MAX_SELECTED_K, _MIN_EXPLAINED_FRACTION = 20, 0.8
_MIN_ELBOW_RATIO, _MIN_GAIN = 3, 0.004
_MAX_ELBOW_INDEX = 15  # Later gains must be observed to stay low.


class DistrictResult(NamedTuple):
    labels: Ints
    model: DistrictPredictor
    joined_island_count: int  # Islands that are not districts of their own.


@dataclass(frozen=True)
class DistrictData:
    """Rows that all have a location."""

    features: Features
    feature_indices: Ints  # The location's columns in `features.numbers`.
    coordinates: Floats  # Planar, or on the unit sphere.
    weights: Floats | None
    limits: SizeLimits


def find_districts(data: DistrictData, k_range: range, seed: int) -> DistrictResult:
    """Partition the rows into connected districts. Rows at one location stay together.

    The result violates `data.limits` if the search finds no partition that satisfies them.
    """
    first_rows, node_indices, _ = find_unique_rows(data.coordinates, None)
    if len(first_rows) < k_range[0]:
        raise InputError(
            f"Cannot form k={k_range[0]} districts from {len(first_rows):,} distinct locations. "
            "Decrease k."
        )
    k_range = range(k_range[0], min(k_range[-1], len(first_rows)) + 1)
    locations = build_location_graph(data.coordinates[first_rows])
    graph, rng = _build_graph(data, node_indices, locations), np.random.default_rng(seed)
    k = k_range[0] if len(k_range) == 1 else _select_k(graph, data.feature_indices, k_range, rng)
    bounds = _get_bounds(data.limits, graph, k)
    island_graph, island_count = _separate_islands(graph, locations, bounds.lower[ROWS], k)
    violation, labels = _search_partition(island_graph, data.feature_indices, bounds, k, rng)
    if any(violation) and island_count > 1:
        retry = _search_partition(graph, data.feature_indices, bounds, k, rng)
        violation, labels = min((violation, labels), retry, key=lambda result: result[0])
    points = data.features.numbers[first_rows][:, data.feature_indices]
    nearest = NearestNeighborPredictor(Metric("euclidean"), np.ascontiguousarray(points), labels)
    joined_count = np.count_nonzero(np.diff(labels[locations.crossings]) == 0)
    model = DistrictPredictor(data.feature_indices, nearest)
    return DistrictResult(labels[node_indices], model, int(joined_count))


def _build_graph(data: DistrictData, node_indices: Ints, locations: LocationGraph) -> DistrictGraph:
    points = data.features.embedded.astype(np.float64)
    points -= points.mean(axis=0)
    if has_attributes := points.shape[1] > len(data.feature_indices):
        is_limited = data.limits.max_size or data.limits.amounts is not None
        weight = _LIMITED_LOCATION_WEIGHT if is_limited else _LOCATION_WEIGHT
        points[:, data.feature_indices] *= np.sqrt(weight)
    points /= np.sqrt(np.einsum("ij,ij", points, points) / len(points)) or 1
    ones = np.ones(len(points))
    weights = ones if data.weights is None else np.maximum(data.weights / data.weights.mean(), 1e-6)
    amounts = 0 * ones if data.limits.amounts is None else data.limits.amounts
    membership = build_membership_matrix(node_indices).T
    statistics = membership @ np.column_stack([ones, amounts, ones, weights])
    statistics[:, NODES] = 1
    points *= weights[:, None]
    statistics = np.hstack([statistics, membership @ points])
    means = statistics[:, SUMS:] / statistics[:, WEIGHT, None]
    sampled_edges = locations.edges[:: 1 + len(locations.edges) // 50_000]
    differences = means[sampled_edges[:, 0]] - means[sampled_edges[:, 1]]
    variance = (differences**2).sum() / max(1, 2 * len(differences)) if has_attributes else 0
    edge_cost = max(_EDGE_COST * variance, 1e-3) * len(points) / len(means)
    return DistrictGraph(edge_cost * build_adjacency(locations.edges, len(means)), statistics)


def _get_bounds(limits: SizeLimits, graph: DistrictGraph, k: int) -> LoadBounds:
    row_count, total_amount = graph.statistics[:, :NODES].sum(axis=0)
    min_size = limits.min_size or np.ceil(_USABLE_SIZE_RATIO * row_count / k)
    margin = _BALANCE_TOLERANCE * total_amount / k
    return LoadBounds(
        np.array([min_size, total_amount / k - margin]),
        np.array([limits.max_size or row_count, total_amount / k + margin]),
    )


def _separate_islands(
    graph: DistrictGraph, locations: LocationGraph, min_size: float, k: int
) -> tuple[DistrictGraph, int]:
    """Cut the longest crossings that leave `min_size` rows on both sides, into at most k parts."""
    crossings = locations.crossings
    if not len(crossings):
        return graph, 1

    def remove_edges(edges: Ints) -> DistrictGraph:
        removed = graph.adjacency * build_adjacency(edges, len(graph))
        return replace(graph, adjacency=graph.adjacency - removed)

    islands = csgraph.connected_components(remove_edges(crossings).adjacency, directed=False)[1]
    sizes, is_cut = np.bincount(islands, graph.statistics[:, ROWS]), np.zeros(len(crossings), bool)
    for index in range(min(len(crossings), _CELLS_PER_DISTRICT * k)):
        is_cut[index] = True
        links = build_adjacency(islands[crossings[~is_cut]], len(sizes))
        part_sizes = np.bincount(csgraph.connected_components(links, directed=False)[1], sizes)
        is_cut[index] = len(part_sizes) <= k and part_sizes.min() >= min_size
    return remove_edges(crossings[is_cut]), int(is_cut.sum()) + 1


def _build_cells(graph: DistrictGraph, k: int, rng: np.random.Generator) -> Ints:
    """Return the label of each node's cell. Cells are connected, and have similar node counts."""
    cell_count = max(_MIN_CELL_COUNT, _CELLS_PER_DISTRICT * k)
    if len(graph) <= cell_count:
        return np.arange(len(graph))
    islands = csgraph.connected_components(graph.adjacency, directed=False)[1]
    island_seeds = np.unique(islands, return_index=True)[1]
    seeds = np.union1d(rng.choice(len(graph), cell_count, replace=False), island_seeds)
    seed_labels = np.full(len(graph), -1)
    seed_labels[seeds] = np.arange(len(seeds))
    return graph.grow_regions(seed_labels)


def _search_partition(
    graph: DistrictGraph,
    feature_indices: Ints,
    bounds: LoadBounds,
    k: int,
    rng: np.random.Generator,
) -> tuple[tuple[float, ...], Ints]:
    """Return the violations of the bounds on rows and amounts, and each node's district."""
    cells = _build_cells(graph, k, rng)
    coarse = graph.contract_nodes(cells)

    def measure_violation(level: DistrictGraph, labels: Ints) -> Floats:
        return bounds.measure_violations(level.sum_statistics(labels)).sum(axis=0)

    def rank_partition(labels: Ints) -> tuple[float, float]:
        totals = coarse.statistics[:, :NODES].sum(axis=0).clip(1e-300)
        excess = (measure_violation(coarse, labels) / totals).max() - 2 * _COARSE_SLACKS[-1]
        return max(float(excess), 0), coarse.compute_objective(labels)

    partitions = threads.map_items(
        lambda labels: coarse.improve_labels(labels, bounds, _COARSE_SLACKS),
        list(generate_partitions(coarse, feature_indices, bounds.lower[ROWS], k, rng)),
    )
    results = []
    for coarse_labels in sorted(partitions, key=rank_partition)[:_MAX_FINE_ATTEMPTS]:
        labels = graph.improve_labels(coarse_labels[cells], bounds, _FINE_SLACKS)
        results.append((tuple(measure_violation(graph, labels).tolist()), labels))
        if not any(results[-1][0]):
            break
    return min(results, key=lambda result: result[0])


def _select_k(
    graph: DistrictGraph, feature_indices: Ints, k_range: range, rng: np.random.Generator
) -> int:
    """Return the k after which one more district explains much less of the other columns.

    It must explain most of what the highest k does. Without an elbow, the lowest such k is used.
    """
    k_values = k_range[:_MAX_SELECTED_K]
    coarse = graph.contract_nodes(_build_cells(graph, k_values[-1], rng))
    columns = np.arange(coarse.statistics.shape[1] - SUMS)
    if len(columns) > len(feature_indices):
        columns = np.setdiff1d(columns, feature_indices)
    min_size = _USABLE_SIZE_RATIO * float(coarse.statistics[:, ROWS].sum()) / k_values[-1]
    compared = np.clip(np.arange(k_values[0] - 1, k_values[-1] + 2), 1, len(coarse)).tolist()
    labels, explained = build_regions(coarse, coarse.compute_means(), compared[-1]), []
    for k in compared[::-1]:
        labels = merge_regions(coarse, labels, k, min_size)
        totals = coarse.sum_statistics(labels)
        explained.append((totals[:, SUMS + columns] ** 2 / totals[:, WEIGHT, None]).sum())
    fractions = np.array(explained[::-1]) / (max(explained) or 1)
    gains, is_sufficient = np.diff(fractions).clip(0), fractions[1:-1] >= _MIN_EXPLAINED_FRACTION
    later_gains = np.maximum.accumulate(gains[::-1])[::-1][1:]
    is_elbow = (gains[:-1] >= _MIN_ELBOW_RATIO * later_gains) | (later_gains < _MIN_GAIN)
    is_elbow &= is_sufficient & (gains[:-1] >= _MIN_GAIN)
    if (elbows := np.flatnonzero(is_elbow[:_MAX_ELBOW_INDEX])).size:
        return k_values[elbows[-1]]
    return k_values[is_sufficient.argmax() if is_sufficient.any() or not max(explained) else -1]
