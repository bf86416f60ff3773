"""The transportation problem from many rows to few clusters, solved exactly.

Each row has an integer load, and each cluster's total load must lie within bounds. At the optimum,
every row is in a cluster that minimizes its cost plus that cluster's penalty, the dual variable.
Successive shortest paths find the penalties on a graph with one node per cluster, whose edge (a, b)
is the cheapest move of a row from a to b (Tokuyama and Nakano 1995, "Efficient algorithms for the
Hitchcock transportation problem"). Only rows near a boundary are kept in the edges' heaps.

Time O(rows x k + augmentations x k²), with about one augmentation per row that the initial
penalties misassign. Memory O(rows x k).
"""

from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import borrowing_kernel, inline_kernel, inner_kernel, kernel

_MIN_MARGIN_FRACTION, _MARGIN_GROWTH = 0.01, 4
_EXTRA_HEAP_ROWS = 4096
_OPTIMAL, _MARGIN_EXCEEDED, _HEAPS_FULL = range(3)


class TransportPlan(NamedTuple):
    flows: Ints  # (rows, k): the part of each row's load in each cluster.
    labels: Ints  # A cluster that holds some of each row's load.
    penalties: Floats  # (k,)


class _Network(NamedTuple):
    """The residual network. Node k is the sink, to which cluster j sends `quotas[j]`."""

    costs: Floats
    flows: Ints
    labels: Ints
    lower: Ints
    upper: Ints
    quotas: Ints
    excess: Ints  # (k + 1,) inflow minus outflow.
    penalties: Floats  # (k + 1,)


class _Heaps(NamedTuple):
    """A pairing heap of moves for each ordered pair of clusters, in one pool of entries."""

    roots: Ints  # (k, k), -1 if empty.
    key_bounds: Floats  # (k, k): a lower bound on the cost of the moves that are not in the heap.
    keys: Floats
    rows: Ints
    children: Ints
    siblings: Ints


def solve_transportation(
    costs: Floats, loads: Ints, lower: Ints, upper: Ints, initial_penalties: Floats
) -> TransportPlan:
    """Minimize `(flows * costs).sum()` subject to `lower <= flows.sum(axis=0) <= upper`.

    `costs` has shape (rows, k) and is finite. `loads`, `lower` and `upper` are int64, with
    `lower.sum() <= loads.sum() <= upper.sum()`. Any `initial_penalties` give an optimal plan.
    """
    row_count, k = costs.shape
    total_load = int(loads.sum())
    if not lower.sum() <= total_load <= upper.sum() or (lower > upper).any():
        raise ValueError(f"total_load={total_load} does not fit lower={lower} and upper={upper}.")
    network = _Network(
        as_kernel_array(costs, np.float64),
        np.zeros((row_count, k), np.int64),
        np.empty(row_count, np.int32),
        lower,
        upper,
        np.empty(k, np.int64),
        np.zeros(k + 1, np.int64),
        np.append(initial_penalties, 0.0),
    )
    mean_margin = _initialize_network(network, loads)
    if total_excess := int(np.abs(network.excess[:k]).sum() + abs(network.excess[k])):
        fraction = _MIN_MARGIN_FRACTION + 2 * total_excess / total_load
        margin, status = fraction * mean_margin or np.inf, _HEAPS_FULL
        distances, parents = np.empty(k + 1), np.empty(k + 1, np.int64)
        while status != _OPTIMAL:
            heaps = _allocate_heaps(np.count_nonzero(network.flows) + _EXTRA_HEAP_ROWS + 2 * k, k)
            status = _augment_paths(network, heaps, margin, distances, parents)
            margin *= _MARGIN_GROWTH if status == _MARGIN_EXCEEDED else 1
    return TransportPlan(
        network.flows, network.labels, network.penalties[:k] - network.penalties[k]
    )


def _allocate_heaps(max_rows: int, k: int) -> _Heaps:
    """Reserve k entries per row. The operating system commits only the pages that are used."""
    rows, children, siblings = np.empty((3, max_rows * k), np.int32)
    roots = np.full((k, k), -1, np.int32)
    return _Heaps(roots, np.empty((k, k)), np.empty(max_rows * k), rows, children, siblings)


@kernel
def _initialize_network(network: _Network, loads: Ints) -> float:
    """Assign rows by penalized cost. Return the mean margin to the second-best cluster."""
    costs, flows, labels, lower, upper, quotas, excess, penalties = network
    row_count, k = costs.shape
    margin_sum = 0.0
    for row in range(row_count):
        best, best_cost, second_cost = 0, np.inf, np.inf
        for cluster in range(k):
            cost = costs[row, cluster] + penalties[cluster]
            second_cost = min(second_cost, max(cost, best_cost))
            best = cluster if cost < best_cost else best
            best_cost = min(best_cost, cost)
        labels[row], flows[row, best] = best, loads[row]
        excess[best] += loads[row]
        excess[k] -= loads[row]
        margin_sum += second_cost - best_cost
    for cluster in range(k):
        quota = min(max(excess[cluster], lower[cluster]), upper[cluster])
        if penalties[cluster] != 0:  # Complementary slackness.
            quota = upper[cluster] if penalties[cluster] > 0 else lower[cluster]
        quotas[cluster] = quota
        excess[cluster] -= quota
        excess[k] += quota
    return margin_sum / row_count


@borrowing_kernel
def _augment_paths(
    network: _Network, heaps: _Heaps, margin: float, distances: Floats, parents: Ints
) -> int:
    """Augment until the plan is optimal or the heaps must be rebuilt, and return the reason."""
    costs, flows, labels, lower, upper, quotas, excess, penalties = network
    k, entry_count = len(quotas), 0
    for a in range(k):
        for b in range(k):
            heaps.key_bounds[a, b] = margin + penalties[a] - penalties[b]
    for row in range(len(costs)):
        for cluster in range(k):
            if flows[row, cluster]:
                entry_count = _push_moves(costs, heaps, row, cluster, entry_count)
    while entry_count + k * k <= len(heaps.keys):
        target = _find_shortest_path(network, heaps, distances, parents)
        if target < 0:
            return _OPTIMAL
        amount, b = -excess[target], target
        while parents[b] >= 0:
            a = parents[b]
            if a == k or b == k:
                capacity = quotas[b] - lower[b] if a == k else upper[a] - quotas[a]
            elif heaps.roots[a, b] < 0:
                return _MARGIN_EXCEEDED
            else:
                capacity = flows[heaps.rows[heaps.roots[a, b]], a]
            amount, b = min(amount, capacity), a
        amount = min(amount, excess[b])
        excess[b] -= amount
        excess[target] += amount
        b = target
        while parents[b] >= 0:  # Backward, so that no push changes a later root.
            a = parents[b]
            if a == k:
                quotas[b] -= amount
            elif b == k:
                quotas[a] += amount
            else:
                row = heaps.rows[heaps.roots[a, b]]
                if not flows[row, b]:
                    entry_count = _push_moves(costs, heaps, row, b, entry_count)
                flows[row, a] -= amount
                flows[row, b] += amount
                labels[row] = b
            b = a
    return _HEAPS_FULL


@inner_kernel
def _find_shortest_path(network: _Network, heaps: _Heaps, distances: Floats, parents: Ints) -> int:
    """Run Dijkstra's algorithm from the node with the most excess, and update the penalties.

    Return the nearest node with a deficit, or -1. A visited node stores -1 as its distance.
    """
    _, flows, _, lower, upper, quotas, excess, penalties = network
    k, source, radius = len(quotas), 0, 0.0
    for node in range(k + 1):
        distances[node], parents[node] = np.inf, -1
        source = node if excess[node] > excess[source] else source
    distances[source] = 0.0 if excess[source] > 0 else np.inf
    while True:
        a, distance = -1, np.inf
        for node in range(k + 1):
            if 0 <= distances[node] < distance:
                a, distance = node, distances[node]
        if a < 0:
            return -1
        for node in range(k + 1 if distance > radius else 0):
            if distances[node] < 0:
                penalties[node] += distance - radius
        if excess[a] < 0:
            return a
        radius, distances[a] = distance, -1
        for b in range(k + 1):
            if distances[b] < 0:
                continue
            if a == k or b == k:
                has_capacity = quotas[b] > lower[b] if a == k else quotas[a] < upper[a]
                cost = 0.0 if has_capacity else np.inf
            else:
                root = heaps.roots[a, b]
                while root >= 0 and not flows[heaps.rows[root], a]:
                    root = _pop_root(heaps, root)
                heaps.roots[a, b] = root
                cost = heaps.keys[root] if root >= 0 else heaps.key_bounds[a, b]
            candidate = radius + max(cost + penalties[b] - penalties[a], 0.0)
            if candidate < distances[b]:
                distances[b], parents[b] = candidate, a


@inline_kernel
def _push_moves(costs: Floats, heaps: _Heaps, row: int, a: int, entry: int) -> int:
    """Add the moves of `row` out of cluster `a`, and return the next free entry."""
    for b in range(costs.shape[1]):
        key = costs[row, b] - costs[row, a]
        if key <= heaps.key_bounds[a, b] and b != a:
            heaps.keys[entry], heaps.rows[entry], heaps.children[entry] = key, row, -1
            heaps.roots[a, b] = _meld_heaps(heaps, heaps.roots[a, b], entry)
            entry += 1
    return entry


@inline_kernel
def _meld_heaps(heaps: _Heaps, a: int, b: int) -> int:
    """Return the root of the union of two heaps. Only `a` may be empty."""
    if a < 0:
        return b
    root, child = (b, a) if heaps.keys[b] < heaps.keys[a] else (a, b)
    heaps.siblings[child], heaps.children[root] = heaps.children[root], child
    return root


@inner_kernel
def _pop_root(heaps: _Heaps, root: int) -> int:
    """Return the new root, by two-pass pairing (Fredman, Sedgewick, Sleator and Tarjan 1986)."""
    siblings, entry, pairs = heaps.siblings, heaps.children[root], -1
    while entry >= 0:
        partner = siblings[entry]
        following = siblings[partner] if partner >= 0 else partner
        pair = _meld_heaps(heaps, partner, entry)
        siblings[pair], pairs, entry = pairs, pair, following
    new_root = -1
    while pairs >= 0:
        following = siblings[pairs]
        new_root, pairs = _meld_heaps(heaps, new_root, pairs), following
    return new_root
