"""Kernels that move nodes across district boundaries and keep every district connected.

The objective is the sum of squares within districts plus the weight of the edges between them, as
in the automatic zoning procedure (Openshaw 1977, "A geographical solution to scale and aggregation
problems in region-building") with a Potts smoothness term. A node moves together with any small
part of its district that it would cut off. A pass takes O(edges + boundary nodes x columns).
"""

import heapq
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel, kernel

MAX_DETACHED_NODES = 256
_MIN_GAIN = 1e-9


class NodeGraph(NamedTuple):
    """Locations or cells of locations, with their adjacency in CSR form."""

    offsets: Ints
    neighbors: Ints
    edge_costs: Floats
    # (nodes, 4 + columns): the row count, the amount, 1, the weight, and the weighted feature sums.
    statistics: Floats


ROWS, AMOUNT, NODES, WEIGHT, SUMS = range(5)


class Districts(NamedTuple):
    labels: Ints  # Per node.
    statistics: Floats  # (k, 4 + columns): the sums of the nodes' statistics.
    visit_stamps: Ints  # Per node, and last the latest stamp.
    moved_nodes: Ints  # Scratch space, one element per node.
    moved_statistics: Floats  # Scratch space, shaped like one node's statistics.


@kernel
def run_refinement_pass(
    graph: NodeGraph, districts: Districts, lower: Floats, upper: Floats
) -> int:
    """Make each move that lowers the objective and respects the bounds on rows and amounts.

    Return the number of moves.
    """
    labels, totals, _, _, moved = districts
    move_count = 0
    for node in range(len(labels)):
        source, best_target, best_cost = labels[node], -1, -_MIN_GAIN
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            target = labels[graph.neighbors[edge]]
            if target != source and totals[source, NODES] > 1:
                districts.moved_nodes[0] = node
                cost = _compute_move_cost(graph, districts, 1, target)
                if cost < best_cost:
                    best_target, best_cost = target, cost
        count = _collect_moved_nodes(graph, districts, node) if best_target >= 0 else 0
        if not count or _compute_move_cost(graph, districts, count, best_target) > -_MIN_GAIN:
            continue
        is_allowed = True
        for load in (ROWS, AMOUNT):
            is_allowed &= totals[source, load] - moved[load] >= lower[load]
            is_allowed &= totals[best_target, load] + moved[load] <= upper[load]
        if is_allowed:
            _apply_move(districts, count, best_target)
            move_count += 1
    return move_count


@kernel
def transfer_load(
    graph: NodeGraph,
    districts: Districts,
    source: int,
    target: int,
    load: int,
    min_total: float,
    max_total: float,
) -> float:
    """Grow `target` into `source`, cheapest node first, by `min_total` to `max_total` of `load`.

    Return the transferred load, which is lower if no other node can move.
    """
    labels, total, heap = districts.labels, 0.0, [(np.inf, -1)]
    for node in range(len(labels)):
        if labels[node] == target:
            _push_neighbors(graph, districts, node, source, heap)
    while total < min_total:
        node = heapq.heappop(heap)[1]
        if node < 0:
            break
        count = _collect_moved_nodes(graph, districts, node) if labels[node] == source else 0
        if not count:
            continue
        _compute_move_cost(graph, districts, count, target)
        if total + districts.moved_statistics[load] <= max_total:
            total += districts.moved_statistics[load]
            _apply_move(districts, count, target)
            _push_neighbors(graph, districts, node, source, heap)
    return total


@inner_kernel
def _push_neighbors(
    graph: NodeGraph, districts: Districts, node: int, source: int, heap: list[tuple[float, int]]
) -> None:
    """Push the neighbors of `node` in `source`, keyed by the cost per row of joining `node`."""
    for edge in range(graph.offsets[node], graph.offsets[node + 1]):
        neighbor = graph.neighbors[edge]
        if districts.labels[neighbor] == source and districts.statistics[source, NODES] > 1:
            districts.moved_nodes[0] = neighbor
            cost = _compute_move_cost(graph, districts, 1, districts.labels[node])
            heapq.heappush(heap, (cost / graph.statistics[neighbor, ROWS], neighbor))


@inner_kernel
def _collect_moved_nodes(graph: NodeGraph, districts: Districts, node: int) -> int:
    """Store `node` and the parts that its removal detaches in `moved_nodes`, and count them.

    A bounded search runs from each neighbor. Return 0 unless exactly one large part remains.
    """
    labels, stamps, queue = districts.labels, districts.visit_stamps, districts.moved_nodes
    source, first_stamp = labels[node], stamps[-1] + 1
    max_size = min(MAX_DETACHED_NODES, (districts.statistics[source, NODES] - 1) // 2)
    stamps[node] = stamps[-1] = first_stamp
    queue[0], count, has_main_part = node, 1, False
    for start_edge in range(graph.offsets[node], graph.offsets[node + 1]):
        start = graph.neighbors[start_edge]
        if labels[start] != source or stamps[start] >= first_stamp:
            continue
        stamps[start] = stamps[-1] = stamp = stamps[-1] + 1
        queue[count], head, tail, meets_main_part = start, count, count + 1, False
        while head < tail and tail - count <= max_size and not meets_main_part:
            for edge in range(graph.offsets[queue[head]], graph.offsets[queue[head] + 1]):
                other = graph.neighbors[edge]
                if labels[other] == source and stamps[other] < first_stamp:
                    stamps[other], queue[tail], tail = stamp, other, tail + 1
                elif first_stamp < stamps[other] < stamp:
                    meets_main_part = True
            head += 1
        if meets_main_part:
            continue
        if tail - count <= max_size:
            count = tail
        elif has_main_part:
            return 0
        else:
            has_main_part = True
    return count if has_main_part else 0


@inner_kernel
def _compute_move_cost(graph: NodeGraph, districts: Districts, count: int, target: int) -> float:
    """Return the objective's change if `count` of `moved_nodes` move. Set `moved_statistics`."""
    labels, totals, _, nodes, moved = districts
    source, cost = labels[nodes[0]], 0.0
    for column in range(len(moved)):
        moved[column] = 0
    for index in range(count):
        labels[nodes[index]] = -1
    for index in range(count):
        node = nodes[index]
        for column in range(len(moved)):
            moved[column] += graph.statistics[node, column]
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            label = labels[graph.neighbors[edge]]
            cost += graph.edge_costs[edge] * (int(label == source) - int(label == target))
    for index in range(count):
        labels[nodes[index]] = source
    weight = moved[WEIGHT]
    for district, sign in ((np.int64(target), 1.0), (np.int64(source), -1.0)):
        total_weight, squared_distance = totals[district, WEIGHT], 0.0
        for column in range(SUMS, len(moved)):
            difference = moved[column] / weight - totals[district, column] / total_weight
            squared_distance += difference * difference
        new_weight = max(total_weight + sign * weight, 1e-12 * weight)
        cost += sign * weight * total_weight / new_weight * squared_distance
    return cost


@inner_kernel
def _apply_move(districts: Districts, count: int, target: int) -> None:
    labels, totals, _, nodes, moved = districts
    for column in range(len(moved)):
        totals[labels[nodes[0]], column] -= moved[column]
        totals[target, column] += moved[column]
    for index in range(count):
        labels[nodes[index]] = target
