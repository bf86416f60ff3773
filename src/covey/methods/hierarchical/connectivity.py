"""Connectivity-constrained linkage: only clusters joined by a graph edge may merge.

Average and complete linkage use only the graph's edges, as in scikit-learn. As in
`generic_linkage`, each cluster caches its nearest older neighbor. A merge takes time proportional
to the cluster's edges, and memory is linear in the edges.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel, inner_kernel
from covey.methods.hierarchical.dendrogram import (
    Dendrogram,
    convert_merges_to_dendrogram,
    select_spanning_edges,
)
from covey.neighbors.boruvka import SpanningTree

LINKAGES = ("ward", "average", "complete", "single")
_WARD, _AVERAGE = range(2)
_MERGES_PER_CALL = 1 << 12


class _GraphState(NamedTuple):
    """Edge e has endpoints 2e and 2e + 1. Clusters are numbered as in the linkage matrix."""

    endpoint_clusters: Ints  # Per endpoint: its cluster, or -1 once the edge is removed.
    next_endpoints: Ints  # Per endpoint: the next endpoint of the same cluster, or -1.
    lengths: Floats  # Per edge. For Ward, the increase in the sum of squares.
    first_endpoints: Ints  # Per cluster: the head of its endpoint list.
    nearest: Ints  # Per cluster: its nearest older neighbor, which may have merged since.
    bounds: Floats  # Per cluster: the distance to that neighbor.
    sizes: Floats  # 0 for a cluster that has been merged.
    sums: Floats  # For Ward, the sum of each cluster's rows.
    # During a merge: the endpoint already kept for an edge to this cluster.
    retained_endpoints: Ints
    # A tournament tree of clusters, keyed by bound. Entry 1 is the minimum.
    tournament: Ints


def build_constrained_dendrogram(
    points: Floats, edges: Ints, lengths: Floats | None, linkage: str
) -> Dendrogram:
    """Build the dendrogram of a connected graph.

    `edges` lists each pair of rows once. `lengths` may be None for Ward.
    """
    row_count, node_count = len(points), 2 * len(points) - 1
    lengths = np.zeros(len(edges)) if lengths is None else np.array(lengths, np.float64)
    if linkage == "single":
        order = np.argsort(lengths, kind="stable")
        order = order[select_spanning_edges(row_count, edges[order, 0], edges[order, 1])]
        return convert_merges_to_dendrogram(
            SpanningTree(edges[order, 0], edges[order, 1], lengths[order])
        )
    sums = np.empty((node_count, points.shape[1] if linkage == "ward" else 0))
    sums[:row_count] = points[:, : sums.shape[1]]
    endpoint_clusters = edges.astype(np.int64).ravel()
    first_endpoints, nearest, retained_endpoints = np.full((3, node_count), -1)
    bounds, sizes, tournament = (
        np.full(node_count, np.inf),
        np.ones(node_count),
        np.arange(2 * node_count) % node_count,
    )
    # The root's bound stays infinite, so it is a neutral filler.
    tournament[:node_count] = node_count - 1
    state = (
        endpoint_clusters,
        endpoint_clusters.copy(),
        lengths,
        first_endpoints,
        nearest,
        bounds,
        sizes,
        sums,
        retained_endpoints,
        tournament,
    )
    matrix = np.empty((row_count - 1, 4))
    for start, stop in threads.split_range(row_count - 1, _MERGES_PER_CALL):
        _merge_nearest(LINKAGES.index(linkage), _GraphState(*state), matrix, start, stop)
        progress.report_progress(stop, row_count)
    return Dendrogram(matrix)


@borrowing_kernel
def _merge_nearest(
    linkage_code: int, graph: _GraphState, matrix: Floats, start: int, stop: int
) -> None:
    row_count = len(matrix) + 1
    if start == 0:
        for endpoint in range(len(graph.endpoint_clusters)):
            cluster = graph.endpoint_clusters[endpoint]
            graph.next_endpoints[endpoint], graph.first_endpoints[cluster] = (
                graph.first_endpoints[cluster],
                endpoint,
            )
        for row in range(row_count):
            _update_nearest_neighbor(graph, row, linkage_code == _WARD)
    for step in range(start, stop):
        while not graph.sizes[graph.nearest[graph.tournament[1]]]:
            _update_nearest_neighbor(graph, graph.tournament[1], False)
        a, merged = graph.tournament[1], row_count + step
        b, cost = graph.nearest[a], graph.bounds[a]
        _contract_clusters(linkage_code, graph, a, b, merged)
        matrix[step, 0], matrix[step, 1], matrix[step, 3] = b, a, graph.sizes[merged]
        matrix[step, 2] = np.sqrt(2 * cost) if linkage_code == _WARD else cost
        _update_nearest_neighbor(graph, merged, linkage_code == _WARD)


@inline_kernel
def _contract_clusters(linkage_code: int, graph: _GraphState, a: int, b: int, merged: int) -> None:
    """Move the edges of `a` and `b` to `merged`, combining parallel edges."""
    (
        endpoint_clusters,
        next_endpoints,
        lengths,
        first_endpoints,
        _,
        _,
        sizes,
        sums,
        retained_endpoints,
        _,
    ) = graph
    sizes[merged] = sizes[a] + sizes[b]
    for column in range(sums.shape[1]):
        sums[merged, column] = sums[a, column] + sums[b, column]
    for side in (a, b):
        next_endpoint = first_endpoints[side]
        while next_endpoint >= 0:
            endpoint, other, next_endpoint = (
                next_endpoint,
                endpoint_clusters[next_endpoint ^ 1],
                next_endpoints[next_endpoint],
            )
            retained = retained_endpoints[other]
            if other < 0 or other in (a, b):
                endpoint_clusters[endpoint] = endpoint_clusters[endpoint ^ 1] = -1
            elif retained >= 0 and endpoint_clusters[retained] == merged:
                retained_length, parallel_length = lengths[retained // 2], lengths[endpoint // 2]
                mean = (sizes[a] * retained_length + sizes[b] * parallel_length) / sizes[merged]
                lengths[retained // 2] = (
                    mean if linkage_code == _AVERAGE else max(retained_length, parallel_length)
                )
                endpoint_clusters[endpoint] = endpoint_clusters[endpoint ^ 1] = -1
            else:
                endpoint_clusters[endpoint], retained_endpoints[other] = merged, endpoint
                next_endpoints[endpoint], first_endpoints[merged] = (
                    first_endpoints[merged],
                    endpoint,
                )
    for side in (a, b):
        sizes[side] = 0
        _update_tournament(graph, side, np.inf)


@inner_kernel
def _update_nearest_neighbor(graph: _GraphState, cluster: int, recompute_costs: bool) -> None:
    """Find the nearest older neighbor; ties go to the oldest. Ward may recompute edge costs."""
    endpoint_clusters, next_endpoints, lengths, first_endpoints, nearest, _, sizes, sums, _, _ = (
        graph
    )
    endpoint, min_length = first_endpoints[cluster], np.inf
    while endpoint >= 0:
        other = endpoint_clusters[endpoint ^ 1]
        if 0 <= other < cluster:
            if recompute_costs:
                squared_distance = 0.0
                for column in range(sums.shape[1]):
                    difference = (
                        sums[cluster, column] / sizes[cluster] - sums[other, column] / sizes[other]
                    )
                    squared_distance += difference * difference
                size_factor = sizes[cluster] * sizes[other] / (sizes[cluster] + sizes[other])
                lengths[endpoint // 2] = squared_distance * size_factor
            if lengths[endpoint // 2] < min_length or (
                lengths[endpoint // 2] == min_length and other < nearest[cluster]
            ):
                min_length, nearest[cluster] = lengths[endpoint // 2], other
        endpoint = next_endpoints[endpoint]
    _update_tournament(graph, cluster, min_length)


@inner_kernel
def _update_tournament(graph: _GraphState, cluster: int, bound: float) -> None:
    bounds, tournament = graph.bounds, graph.tournament
    bounds[cluster], slot = bound, len(bounds) + cluster
    while slot > 1:
        opponent = tournament[slot ^ 1]
        if bounds[opponent] < bounds[cluster] or (
            bounds[opponent] == bounds[cluster] and opponent < cluster
        ):
            cluster = opponent
        slot //= 2
        tournament[slot] = cluster
