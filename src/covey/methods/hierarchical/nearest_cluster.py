"""Each cluster's cheapest merge, from a k-d tree over the cluster means.

The means give Ward's cost exactly. For average and complete linkage they give a lower bound under
a convex metric (Yu et al., "ParChain", 2021), and the rows give the cost. The mean squared distance
between two clusters is that of their means plus both variances, which tightens the bound on a
squared or maximum distance. All costs are reduced distances.
"""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import borrow_arrays, dispatch_on_type, inline_kernel, kernel
from covey.distances.kernels import HALVE, SQRT, SUM_SQUARES
from covey.distances.metric import MetricSpace
from covey.methods.hierarchical.candidate_lists import ClusteredRows
from covey.methods.hierarchical.cluster_distance import (
    DistanceWorkspace,
    allocate_workspace,
    compute_cluster_distance,
)
from covey.neighbors import traversal
from covey.neighbors.kd_tree import (
    KDTree,
    build_kd_tree,
    choose_query_span_size,
    compute_node_ranges,
    pad_to_leaves,
)
from covey.neighbors.traversal import TraversalState

_MIN_SPANS = 8
_PAIRS_PER_EVALUATION = 64  # The fixed cost of one cluster distance, in row distances.


class Clusters(NamedTuple):
    """State by slot. Row i starts in slot i, and a merge reuses one of its clusters' slots."""

    means: Floats
    weights: Floats  # 0 for a cluster that has been absorbed.
    costs: Floats  # Of the merge that formed the cluster.
    variances: Floats  # The mean squared distance from the mean.
    sizes: Ints
    # Each cluster's rows form a linked list that starts at its slot.
    next_members: Ints
    last_members: Ints

    @classmethod
    def from_means(cls, means: Floats, weights: Floats, costs: Floats) -> Clusters:
        """Treat each mean as one row. Merges update the three arrays in place."""
        slots, variances = np.arange(len(means)), np.zeros(len(means))
        return cls(means, weights, costs, variances, np.ones_like(slots), slots, slots.copy())


class _BoundTerms(NamedTuple):
    """The bound for two clusters is (distance + both offsets) / both divisors, by position."""

    offsets: Floats  # Infinite in padding lanes.
    divisors: Floats
    offset_ranges: Floats  # By node.
    divisor_ranges: Floats
    slots: Ints


class _WardCost(NamedTuple):
    """Marks that the bound is the cost."""


class _PairCost(NamedTuple):
    clustered_rows: ClusteredRows
    workspace: DistanceWorkspace
    sizes: Ints
    next_members: Ints


class NearestClusterSearch:
    """Writes searched clusters' neighbors to `nearest`, and their merge costs to `costs`."""

    def __init__(
        self,
        space: MetricSpace,
        clusters: Clusters,
        clustered_rows: ClusteredRows | None,
        nearest: Ints,
        costs: Floats,
    ) -> None:
        self._space, self._clusters, self._outputs = space, clusters, (nearest, costs)
        self._is_ward = clustered_rows is None
        self._uses_variances = (
            clustered_rows is not None
            and clustered_rows.formula.reduction == SUM_SQUARES
            and clustered_rows.formula.transform != SQRT
        )

        @functools.cache
        def get_cost(thread_id: int) -> _WardCost | _PairCost:
            if clustered_rows is None:
                return _WardCost()
            workspace = allocate_workspace(clustered_rows)
            return _PairCost(clustered_rows, workspace, clusters.sizes, clusters.next_members)

        self._get_cost = get_cost

    def update_neighbors(self, active: Ints, is_query: Bools) -> tuple[Ints, int]:
        """Search among the slots `active`. Return them in tree order, and the row pair count."""
        clusters = self._clusters
        tree = build_kd_tree(self._space.replace_points(clusters.means.take(active, axis=0)))
        slots, positions = active[tree.rows], np.flatnonzero(is_query[tree.rows])
        offsets = pad_to_leaves(
            tree, clusters.variances[slots] if self._uses_variances else 0, np.inf
        )
        divisors = pad_to_leaves(tree, 1 / clusters.weights[slots] if self._is_ward else 0.5, 0)
        ranges = (compute_node_ranges(tree.spans, values) for values in (offsets, divisors))
        terms = _BoundTerms(offsets, divisors, next(ranges), next(ranges), slots)
        get_state = traversal.make_state_getter(tree)

        def search_span(start: int, stop: int) -> int:
            cost, scratch = self._get_cost(threading.get_ident()), np.zeros((3, v.MAX_LANES))
            return _search_tree(
                tree, get_state(), terms, cost, scratch, positions[start:stop], *self._outputs
            )

        # The tree's estimate omits the work on the rows, which grows with the clusters.
        span_size = choose_query_span_size(tree, len(positions))
        if not self._is_ward:
            span_size = min(span_size, 1 + len(positions) // _MIN_SPANS)
        return slots, sum(threads.map_spans(search_span, len(positions), span_size))


@kernel
def _search_tree(
    tree: KDTree,
    state: TraversalState,
    terms: _BoundTerms,
    cost: _WardCost | _PairCost,
    scratch: Floats,
    positions: Ints,
    nearest: Ints,
    costs: Floats,
) -> int:
    """Find each query's cheapest partner. The traversal bounds are merge costs."""
    tree, state, terms, cost, scratch = borrow_arrays((tree, state, terms, cost, scratch))
    lanes, pair_count = v.count_lanes(scratch), 0
    query_offsets, query_divisors, leaf_bounds = scratch[0], scratch[1], scratch[2]
    for first in range(0, len(positions), lanes):
        size = min(lanes, len(positions) - first)
        for lane in range(size):
            position = positions[first + lane]
            traversal.set_query(tree, state, lane, tree.points, position, np.inf)
            query_offsets[lane] = terms.offsets[position]
            query_divisors[lane] = terms.divisors[position]
        depth = traversal.start_at_root(state, size)
        while depth:
            depth, node, mask, box_distances = traversal.pop_node(tree, state, depth)
            limits = v.load(state.bounds, 0) * (
                v.load(query_divisors, 0) + terms.divisor_ranges[np.uintp(node), 1]
            ) - (v.load(query_offsets, 0) + terms.offset_ranges[np.uintp(node), 0])
            mask &= v.to_bitmask(box_distances < limits)
            if not mask:
                continue
            if not traversal.is_leaf(tree, node):
                depth = traversal.push_descendants(tree, state, depth, node, mask, limits)
                continue
            start = tree.spans[np.uintp(node), 0]
            for index in range(traversal.compute_leaf_distances(tree, state, start, mask)):
                lane = state.active_lanes[index]
                numerators = v.load(state.distances, index * lanes) + (
                    v.load(terms.offsets, start) + query_offsets[lane]
                )
                divisors = v.load(terms.divisors, start) + query_divisors[lane]
                if not v.to_bitmask(numerators < divisors * state.bounds[lane]):
                    continue
                position = positions[first + lane]
                v.store(leaf_bounds, 0, numerators / divisors)
                if start <= position < start + lanes:
                    leaf_bounds[position - start] = np.inf
                while True:
                    bound = v.reduce_min(v.load(leaf_bounds, 0))
                    if not bound < state.bounds[lane]:
                        break
                    slot = v.find_lowest_bit(v.to_bitmask(v.load(leaf_bounds, 0) == bound))
                    a, b = terms.slots[position], terms.slots[start + slot]
                    value, work = _compute_cost(cost, a, b, bound, state.bounds[lane])
                    leaf_bounds[slot], pair_count = np.inf, pair_count + work
                    if value < state.bounds[lane]:
                        nearest[a], state.bounds[lane] = b, value
        for lane in range(size):
            costs[terms.slots[positions[first + lane]]] = state.bounds[lane]
    return pair_count


def _get_ward_cost(cost: _WardCost, a: int, b: int, bound: float, cutoff: float) -> Any:
    return bound, 0


def _compute_pair_cost(cost: _PairCost, a: int, b: int, bound: float, cutoff: float) -> Any:
    """Return the cost or a lower bound above `cutoff`, and the row distances computed."""
    clustered_rows, workspace, sizes, next_members = cost
    if sizes[a] + sizes[b] == 2:
        return bound, 0
    # A fixed order gives both clusters the same rounding, and so the same cost.
    a, b = min(a, b), max(a, b)
    _list_members(next_members, a, sizes[a], workspace.left)
    _list_members(next_members, b, sizes[b], workspace.right)
    value = compute_cluster_distance(clustered_rows, workspace, sizes[a], sizes[b], cutoff)[0]
    transform = clustered_rows.formula.transform
    value *= value if transform == SQRT else 2.0 if transform == HALVE else 1.0
    return value, sizes[a] * sizes[b] + _PAIRS_PER_EVALUATION


_compute_cost = dispatch_on_type({_WardCost: _get_ward_cost, _PairCost: _compute_pair_cost})


@inline_kernel
def _list_members(next_members: Ints, member: int, size: int, out: Ints) -> None:
    for index in range(size):
        out[index], member = member, next_members[np.uintp(member)]
