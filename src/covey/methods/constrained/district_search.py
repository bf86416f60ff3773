"""Local search for connected districts on one graph, under bounds on their rows and amounts."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from covey.compute.arrays import Floats, Ints
from covey.methods.constrained.district_moves import (
    AMOUNT,
    NODES,
    ROWS,
    SUMS,
    WEIGHT,
    Districts,
    NodeGraph,
    run_refinement_pass,
    transfer_load,
)

_MAX_PASSES = 30
_MAX_TRANSFERS_PER_DISTRICT, _MAX_REBALANCING_ROUNDS = 12, 5


class LoadBounds(NamedTuple):
    """The bounds of every district, indexed by `ROWS` and `AMOUNT`."""

    lower: Floats
    upper: Floats

    def measure_violations(self, totals: Floats) -> Floats:
        """Return the (k, 2) distances from the districts' loads to the bounds."""
        loads = totals[:, :NODES]
        return np.maximum(loads - self.upper, self.lower - loads).clip(0)


@dataclass(frozen=True, eq=False)
class DistrictGraph:
    """Nodes with the statistics of their rows, and edges with the cost of cutting them."""

    adjacency: sparse.csr_array
    statistics: Floats  # As in `NodeGraph`.

    def __len__(self) -> int:
        return len(self.statistics)

    @cached_property
    def edges(self) -> Ints:
        """Shape (2, 2 x edge_count): each edge in both directions, in the order of the matrix."""
        sources = np.repeat(np.arange(len(self)), np.diff(self.adjacency.indptr))
        return np.array([sources, self.adjacency.indices], np.int64)

    def compute_means(self) -> Floats:
        return self.statistics[:, SUMS:] / self.statistics[:, WEIGHT, None]

    def sum_statistics(self, labels: Ints) -> Floats:
        return build_membership_matrix(labels).T @ self.statistics

    def contract_nodes(self, cells: Ints) -> DistrictGraph:
        """Return the graph whose nodes are the connected `cells`."""
        membership = build_membership_matrix(cells)
        adjacency = sparse.csr_array(membership.T @ self.adjacency @ membership)
        adjacency -= sparse.diags_array(adjacency.diagonal())
        statistics = self.sum_statistics(cells)
        statistics[:, NODES] = 1
        return DistrictGraph(adjacency, statistics)

    def grow_regions(self, seed_labels: Ints) -> Ints:
        """Give each node labeled -1 the label of the nearest seed, if a path leads to one."""
        sources = csgraph.dijkstra(
            self.adjacency,
            indices=np.flatnonzero(seed_labels >= 0),
            return_predecessors=True,
            unweighted=True,
            min_only=True,
        )[2]
        return np.where(sources >= 0, seed_labels[sources.clip(0)], -1)

    def connect_labels(self, labels: Ints) -> Ints:
        """Keep each label's fragment with the most rows, and grow those over the other nodes."""
        sources, targets = self.edges[:, labels[self.edges[0]] == labels[self.edges[1]]]
        inner = sparse.csr_array((np.ones(len(sources)), (sources, targets)), self.adjacency.shape)
        fragments = csgraph.connected_components(inner, directed=False)[1]
        order = np.argsort(np.bincount(fragments, self.statistics[:, ROWS])[fragments], stable=True)
        largest_fragments = np.empty(labels.max() + 2, np.int64)
        largest_fragments[labels[order]] = fragments[order]  # The largest is written last.
        return self.grow_regions(np.where(fragments == largest_fragments[labels], labels, -1))

    def compute_objective(self, labels: Ints) -> float:
        """Return the sum of squares within districts, up to a constant, plus the cut edges."""
        totals = self.sum_statistics(labels)
        cut_cost = self.adjacency.data[labels[self.edges[0]] != labels[self.edges[1]]].sum() / 2
        return float(cut_cost - (totals[:, SUMS:] ** 2 / totals[:, WEIGHT, None]).sum())

    def improve_labels(self, labels: Ints, bounds: LoadBounds, slacks: tuple[float, ...]) -> Ints:
        """Alternate rebalancing and refinement, with `bounds` widened by each of `slacks`.

        A slack is a fraction of the mean load. Tight bounds alone would block every move.
        """
        totals = np.ascontiguousarray(self.sum_statistics(labels))
        districts = Districts(
            labels.astype(np.int64),
            totals,
            np.zeros(len(self) + 1, np.int64),
            np.empty(len(self), np.int64),
            np.empty(totals.shape[1]),
        )
        for slack in slacks:
            margins = slack * totals[:, :NODES].mean(axis=0)
            widened = LoadBounds(bounds.lower - margins, bounds.upper + margins)
            for load in (AMOUNT, ROWS):  # Rows come last, because their bounds are hard.
                self._rebalance_load(districts, load, widened)
            for _ in range(_MAX_PASSES):
                if not run_refinement_pass(self._kernel_graph, districts, *widened):
                    break
        return districts.labels

    @cached_property
    def _kernel_graph(self) -> NodeGraph:
        offsets, statistics = self.adjacency.indptr, np.ascontiguousarray(self.statistics)
        return NodeGraph(offsets.astype(np.int64), self.edges[1], self.adjacency.data, statistics)

    def _rebalance_load(self, districts: Districts, load: int, bounds: LoadBounds) -> None:
        """Run rounds of transfers while the violation of the bounds on `load` decreases."""
        previous_violation = np.inf
        for _ in range(_MAX_REBALANCING_ROUNDS):
            violations = bounds.measure_violations(districts.statistics)[:, load]
            if not 0 < violations.sum() < previous_violation:
                return
            previous_violation = float(violations.sum())
            self._run_transfers(districts, load, bounds)

    def _run_transfers(self, districts: Districts, load: int, bounds: LoadBounds) -> None:
        """Pass each violation along a path of adjacent districts to one that can absorb it."""
        loads, k = districts.statistics[:, load], len(districts.statistics)
        lower, upper = bounds.lower[load], bounds.upper[load]
        is_blocked, (is_abandoned, is_full) = np.zeros((k, k), bool), np.zeros((2, k), bool)
        for _ in range(_MAX_TRANSFERS_PER_DISTRICT * k):
            violations = bounds.measure_violations(districts.statistics)[:, load] * ~is_abandoned
            if not violations[start := int(violations.argmax())]:
                return
            is_over = loads[start] > upper
            capacities = (upper - loads if is_over else loads - lower) * ~is_full
            is_open = np.zeros((k, k), bool)
            is_open[tuple(districts.labels[self.edges])] = True
            is_open &= ~is_blocked
            path = _find_path(is_open if is_over else is_open.T, start, capacities > 0)
            is_abandoned[start] = not path
            if not path:
                continue
            max_total = min(capacities[path[-1]], violations[start] + upper - lower)
            total = min(violations[start], max_total)
            for pair in pairwise(path):
                source, target = pair if is_over else pair[::-1]
                total = transfer_load(
                    self._kernel_graph, districts, source, target, load, total, max_total
                )
                if not total:
                    # The cause is either a capacity too low for any node, or the shape.
                    is_full[path[-1]] = max_total < (upper - lower) / 4
                    is_blocked[source, target] = not is_full[path[-1]]
                    break


def build_membership_matrix(labels: Ints) -> sparse.csr_array:
    """Return the sparse one-hot encoding of `labels`."""
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def _find_path(is_adjacent: np.ndarray, start: int, is_goal: np.ndarray) -> list[int]:
    """Return a shortest path from `start` to a goal by breadth-first search, or an empty list."""
    paths, pending = {start: [start]}, deque([start])
    while pending:
        path = paths[pending.popleft()]
        for node in np.flatnonzero(is_adjacent[path[-1]]).tolist():
            if node not in paths:
                paths[node] = [*path, node]
                if is_goal[node]:
                    return paths[node]
                pending.append(node)
    return []
