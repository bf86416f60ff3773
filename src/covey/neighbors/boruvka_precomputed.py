"""The minimum spanning tree of precomputed distances, by Borůvka's algorithm (1926).

Each iteration scans the distances once in memory order, whereas Prim's algorithm would read down
columns. Time is O(n² log n), and the distances are not copied.
"""

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.distances.symmetric_matrix import PrecomputedDistances, load_with_prefetch
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.union_find import find_root, union_sets

_PAIRS_PER_CALL = 1 << 26


def compute_precomputed_spanning_tree(precomputed: PrecomputedDistances) -> SpanningTree:
    row_count, edge_count = len(precomputed.offsets), 0
    row_state, endpoints, lengths = (
        np.empty((3, row_count)),
        np.empty((2, row_count), np.int64),
        np.empty(row_count),
    )
    row_state[0] = parents = np.arange(row_count)
    row_state[1] = np.inf
    while edge_count < row_count - 1:
        for start, stop in threads.split_range(row_count, 1 + _PAIRS_PER_CALL // row_count):
            edge_count = _search_edges(
                *precomputed, row_state, parents, endpoints, lengths, edge_count, start, stop
            )
        progress.report_progress(edge_count, row_count)
    order = lengths[:edge_count].argsort(kind="stable")
    return SpanningTree(endpoints[0].take(order), endpoints[1].take(order), lengths.take(order))


@borrowing_kernel
def _search_edges(
    values: Floats,
    offsets: Ints,
    row_state: Floats,
    parents: Ints,
    endpoints: Ints,
    lengths: Floats,
    edge_count: int,
    start: int,
    stop: int,
) -> int:
    """Scan rows `start:stop`, merge components after the last row, and return the edge count.

    `row_state` holds each row's component, distance to the nearest other component, and nearest row
    there.
    """
    components, min_distances, targets = row_state[0], row_state[1], row_state[2]
    row_count, lanes = len(offsets), v.count_lanes(values)
    for row in range(start, stop):
        offset, component, row_distance, target = (
            offsets[row],
            components[row],
            min_distances[row],
            targets[row],
        )
        vector_start = row + 1 + (row_count - row - 1) % lanes
        for other in range(row + 1, vector_start):
            other_index = np.uintp(other)
            distance = (
                values[np.uintp(offset + other)] if components[other_index] != component else np.inf
            )
            targets[other_index] = (
                row if distance < min_distances[other_index] else targets[other_index]
            )
            min_distances[other_index] = min(min_distances[other_index], distance)
            target, row_distance = (
                (other if distance < row_distance else target),
                min(row_distance, distance),
            )
        for first in range(vector_start, row_count, lanes):
            distances = v.select(
                v.load(components, first) == component,
                np.inf,
                load_with_prefetch(values, offset + first),
            )
            other_distances = v.load(min_distances, first)
            if v.to_bitmask(distances < other_distances):
                v.store(
                    targets,
                    first,
                    v.select(distances < other_distances, row, v.load(targets, first)),
                )
                v.store(min_distances, first, v.minimum(distances, other_distances))
            if v.to_bitmask(distances < row_distance):
                row_distance = v.reduce_min(distances)
                target = first + v.find_lowest_bit(v.to_bitmask(distances == row_distance))
        min_distances[row], targets[row] = row_distance, target
    return (
        _merge_components(row_state, parents, endpoints, lengths, edge_count)
        if stop == row_count
        else edge_count
    )


@inline_kernel
def _merge_components(
    row_state: Floats, parents: Ints, endpoints: Ints, lengths: Floats, edge_count: int
) -> int:
    """Add each component's shortest edge, and reset `row_state` for the next iteration."""
    components, min_distances, targets = row_state[0], row_state[1], row_state[2]
    # A root is its component's first row and collects the best edge. Its `components` entry is
    # overwritten with -1 - (that edge's source row).
    for row in range(len(parents)):
        root = int(components[row])
        if root == row or min_distances[row] < min_distances[root]:
            min_distances[root], targets[root], components[root] = (
                min_distances[row],
                targets[row],
                -1 - row,
            )
    for root in range(len(parents)):
        source, target = -1 - int(components[root]), int(targets[root])
        if source >= 0 and union_sets(parents, source, target):
            endpoints[0, edge_count], endpoints[1, edge_count], lengths[edge_count] = (
                source,
                target,
                min_distances[root],
            )
            edge_count += 1
    for row in range(len(parents)):
        components[row], min_distances[row] = find_root(parents, row), np.inf
    return edge_count
