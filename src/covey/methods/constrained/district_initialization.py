"""Initial partitions of a graph into connected districts.

Contiguity-constrained Ward linkage (Guo 2008, "Regionalization with dynamically constrained
agglomerative clustering and partitioning") on smoothed values gives several times as many regions
as districts. Local search corrects their borders before they are merged. Time O(edges x regions x
columns) at most, memory linear.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph

from covey.compute.arrays import Floats, Ints
from covey.methods.constrained.district_moves import ROWS, SUMS, WEIGHT
from covey.methods.constrained.district_search import DistrictGraph, LoadBounds
from covey.methods.hierarchical.connectivity import build_constrained_dendrogram
from covey.methods.kmeans.fit import run_kmeans

_WARD_LOCATION_SCALES, _KMEANS_LOCATION_SCALES = (0.5, 2.0, 6.0), (2.0, 6.0, 20.0)
_SMOOTHING_STEPS = 2
_REGIONS_PER_DISTRICT, _EXTRA_REGIONS = 2, 20
_NO_BOUNDS = LoadBounds(np.full(2, -np.inf), np.full(2, np.inf))


def generate_partitions(
    graph: DistrictGraph, feature_indices: Ints, min_size: float, k: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Yield connected partitions into k districts, both elongated and compact."""
    islands = csgraph.connected_components(graph.adjacency, directed=False)[1]

    def scale_locations(scale: float) -> Floats:
        points = graph.compute_means()
        points[:, feature_indices] *= scale
        return points

    for scale in _WARD_LOCATION_SCALES:
        yield merge_regions(graph, build_regions(graph, scale_locations(scale), k), k, min_size)
    for scale in _KMEANS_LOCATION_SCALES:
        points, seed = _add_island_axis(scale_locations(scale), islands), int(rng.integers(1 << 31))
        kmeans_fit = run_kmeans(points, k, graph.statistics[:, WEIGHT], seed, init="k-means++")
        labels = graph.connect_labels(kmeans_fit.labels)
        if labels.min() >= 0 and len(np.unique(labels)) == k:
            yield labels


def build_regions(graph: DistrictGraph, points: Floats, k: int) -> Ints:
    """Return connected regions of similar `points`, more than k if there are enough nodes."""
    region_count = _REGIONS_PER_DISTRICT * k + _EXTRA_REGIONS
    if len(graph) <= region_count:
        return np.arange(len(graph))
    degrees = graph.adjacency.sum(axis=1)[:, None].clip(1e-300)
    for _ in range(_SMOOTHING_STEPS):
        points = (points + graph.adjacency @ points / degrees) / 2
    islands = csgraph.connected_components(graph.adjacency, directed=False)[1]
    first_nodes = np.unique(islands, return_index=True)[1]
    links = [first_nodes[:-1], first_nodes[1:]]  # The linkage requires a connected graph.
    edges = np.hstack([graph.edges[:, graph.edges[0] < graph.edges[1]], links]).T
    tree = build_constrained_dendrogram(_add_island_axis(points, islands), edges, None, "ward")
    return graph.improve_labels(tree.cut(region_count), _NO_BOUNDS, (0.0,))


def merge_regions(graph: DistrictGraph, labels: Ints, k: int, min_size: float) -> Ints:
    """Merge adjacent regions down to k, by the least increase of the objective.

    Regions below `min_size` rows merge first. The graph may have at most k components.
    """
    regions = graph.contract_nodes(labels)
    totals, pairs, cut_costs = regions.statistics.copy(), regions.edges, regions.adjacency.data
    parents = np.arange(len(regions))
    for _ in range(len(regions) - k):
        keys, inverse = np.unique(
            parents[pairs[0]] * len(regions) + parents[pairs[1]], return_inverse=True
        )
        pairs, cut_costs = np.array(np.divmod(keys, len(regions))), np.bincount(inverse, cut_costs)
        sources, targets = totals[pairs[0]], totals[pairs[1]]
        differences = (
            sources[:, SUMS:] / sources[:, WEIGHT, None]
            - targets[:, SUMS:] / targets[:, WEIGHT, None]
        )
        weights = 1 / (1 / sources[:, WEIGHT] + 1 / targets[:, WEIGHT])
        costs = weights * (differences**2).sum(axis=1) - cut_costs
        best = np.lexsort((costs, sources[:, ROWS] >= min_size, pairs[0] == pairs[1]))[0]
        source, target = pairs[:, best]
        totals[target] += totals[source]
        parents[parents == source] = target
    return np.unique(parents, return_inverse=True)[1][labels]


def _add_island_axis(points: Floats, islands: Ints) -> Floats:
    """Append a coordinate that sets the islands so far apart that no cluster spans two."""
    return np.column_stack([points, islands * len(points) * (1 + np.ptp(points))])
