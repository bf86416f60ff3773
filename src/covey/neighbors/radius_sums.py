"""Sums over the rows within a radius, without listing those rows.

A node entirely inside the radius contributes its precomputed sum, so the cost follows the ball's
surface rather than its volume. Memory is linear for any radius.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN
from covey.neighbors import traversal
from covey.neighbors.kd_tree import KDTree, choose_query_span_size, update_bottom_up
from covey.neighbors.traversal import TraversalState

_MAX_COLUMNWISE_VALUES = (
    16  # Leaves are summed by column up to this many value columns, and by row beyond it.
)


# A query stops after this many leaves in each pass. The next pass packs the rest into full tiles.
_LEAF_LIMITS = (32, 256, 1 << 62)
_MIN_SPANS = 8


class _Summands(NamedTuple):
    row_values: Floats  # By position.
    node_values: Floats
    column_values: Floats  # `row_values` in column-major order, or no columns.
    radius: float


class RadiusSums:
    """Sums `values`, which has one row per position, within a fixed reduced `radius`."""

    def __init__(self, tree: KDTree, values: Floats, radius: float) -> None:
        self._tree, self._get_state = tree, traversal.make_state_getter(tree)
        values, dtype = as_kernel_array(values, np.float64), tree.points.dtype
        # float32 sums could fall just below a threshold that the weights meet exactly.
        is_columnwise = values.shape[1] <= _MAX_COLUMNWISE_VALUES and dtype == np.float64
        position_count = len(tree.tiles) * v.get_lane_count(dtype)
        column_values = np.empty((values.shape[1] * is_columnwise, position_count), dtype)
        column_values[:, len(values) :] = 0
        node_values = np.empty((len(tree.spans), values.shape[1]))
        self._summands = _Summands(values, node_values, column_values, float(radius))
        update_bottom_up(
            partial(_sum_nodes, tree.spans, self._summands), len(values), ROWS_PER_SPAN
        )

    def compute_sums(self, centers: Floats) -> Floats:
        """Return a row of sums per center."""
        centers = as_kernel_array(centers, self._tree.points.dtype)
        sums = np.empty((len(centers), self._summands.row_values.shape[1]))
        self._sum_queries(centers, np.arange(len(centers)), sums, np.inf, _LEAF_LIMITS[-1])
        return sums

    def compute_neighborhood_sums(self, stop_threshold: float) -> Floats:
        """Return column 0 summed around each position. A sum may stop at `stop_threshold`."""
        points = self._tree.points
        sums = np.empty((len(points), self._summands.row_values.shape[1]))
        pending: Ints = np.arange(len(points))
        # Without boxes, loading a query may cost as much as completing it.
        for leaf_limit in _LEAF_LIMITS[0 if self._tree.boxes.shape[1] else -1 :]:
            pending = self._sum_queries(points, pending, sums, float(stop_threshold), leaf_limit)
        return sums[:, 0]

    def _sum_queries(
        self, centers: Floats, queries: Ints, sums: Floats, stop_threshold: float, leaf_limit: int
    ) -> Ints:
        """Fill `sums[queries]`, and return the queries that `leaf_limit` interrupted."""

        def sum_span(start: int, stop: int) -> Ints:
            interrupted_count = _accumulate_sums(
                self._tree,
                self._get_state(),
                self._summands,
                centers,
                queries[start:stop],
                sums,
                stop_threshold,
                leaf_limit,
            )
            progress.report_progress(stop, len(queries))
            return queries[start : start + interrupted_count]

        span_size = choose_query_span_size(self._tree, len(queries))
        if stop_threshold == np.inf and len(self._tree.rows) > ROWS_PER_SPAN:
            # A complete sum visits a whole surface, so even a few centers are worth dividing.
            lanes = v.get_lane_count(centers.dtype)
            span_size = min(span_size, lanes * (1 + len(queries) // (lanes * _MIN_SPANS)))
        return np.concatenate([queries[:0], *threads.map_spans(sum_span, len(queries), span_size)])


@borrowing_kernel
def _sum_nodes(spans: Ints, summands: _Summands, root: int, level_count: int) -> None:
    row_values, node_values, column_values, _ = summands
    for level in range(level_count - 1, -1, -1):
        for node in range(root << level, min((root + 1) << level, len(spans))):
            for column in range(row_values.shape[1]):
                if 2 * node < len(spans):
                    total = node_values[2 * node, column] + node_values[2 * node + 1, column]
                else:
                    total = 0.0
                    for position in range(np.uintp(spans[node, 0]), np.uintp(spans[node, 1])):
                        total += row_values[position, column]
                        if len(column_values):
                            column_values[column, position] = row_values[position, column]
                node_values[node, column] = total


@inline_kernel
def _add_row(sums: Floats, row: int, row_values: Floats, source_row: int) -> None:
    for column in range(row_values.shape[1]):
        sums[np.uintp(row), column] += row_values[np.uintp(source_row), column]


@borrowing_kernel
def _accumulate_sums(
    tree: KDTree,
    state: TraversalState,
    summands: _Summands,
    centers: Floats,
    queries: Ints,
    sums: Floats,
    stop_threshold: float,
    leaf_limit: int,
) -> int:
    """Fill `sums[queries]`. Move the interrupted queries to the front, and return their count.

    With a finite `stop_threshold`, the queries are ascending positions, searched from their leaves.
    """
    row_values, node_values, column_values, radius = summands
    lanes, interrupted_count, can_stop = v.count_lanes(centers), 0, stop_threshold < np.inf
    for first in range(0, len(queries), lanes):
        size = min(lanes, len(queries) - first)
        if can_stop:
            node = traversal.get_leaf(tree, queries[first])
            while node > 1 and (
                node_values[np.uintp(node), 0] < stop_threshold
                or tree.spans[np.uintp(node), 1] <= queries[first + size - 1]
            ):
                node >>= 1
            if traversal.is_clique(tree, state, node, radius):  # Heavy enough, or the root.
                for lane in range(size):
                    sums[np.uintp(queries[np.uintp(first + lane)]), 0] = node_values[node, 0]
                continue
        for lane in range(size):
            traversal.set_query(tree, state, lane, centers, queries[np.uintp(first + lane)], radius)
            for column in range(sums.shape[1]):
                sums[np.uintp(queries[np.uintp(first + lane)]), column] = 0
        if can_stop:
            depth = traversal.start_at_leaf(tree, state, size, queries[first + size // 2])
        else:
            depth = traversal.start_at_root(state, size)
        active_mask, leaf_count = (2 << (size - 1)) - 1, 0
        while depth and active_mask and leaf_count < leaf_limit:
            depth, node, mask, box_distances = traversal.pop_node(tree, state, depth)
            mask &= active_mask & v.to_bitmask(box_distances <= radius)
            if not mask:
                continue
            covered = mask & traversal.get_covering_mask(tree, state, node, radius)
            mask &= ~covered
            while covered:
                lane = v.find_lowest_bit(covered)
                covered &= covered - 1
                query = queries[np.uintp(first + lane)]
                _add_row(sums, query, node_values, node)
                active_mask &= ~(int(sums[np.uintp(query), 0] >= stop_threshold) << lane)
            if not traversal.is_leaf(tree, node):
                limits = v.splat(centers, radius)
                depth = traversal.push_descendants(tree, state, depth, node, mask, limits)
                continue
            start, stop = tree.spans[np.uintp(node), 0], tree.spans[np.uintp(node), 1]
            leaf_count += 1
            for index in range(traversal.compute_leaf_distances(tree, state, start, mask)):
                is_inside = v.load(state.distances, index * lanes) <= radius
                if not v.to_bitmask(is_inside):
                    continue
                lane = state.active_lanes[index]
                query = queries[np.uintp(first + lane)]
                for column in range(len(column_values)):
                    leaf = v.load(column_values, column * column_values.shape[1] + start)
                    sums[np.uintp(query), column] += v.reduce_sum(v.select(is_inside, leaf, 0))
                row_mask = 0 if len(column_values) else v.to_bitmask(is_inside)
                row_mask &= (2 << (stop - start - 1)) - 1
                while row_mask:
                    _add_row(sums, query, row_values, start + v.find_lowest_bit(row_mask))
                    row_mask &= row_mask - 1
                active_mask &= ~(int(sums[np.uintp(query), 0] >= stop_threshold) << lane)
        while depth and active_mask:
            queries[interrupted_count] = queries[first + v.find_lowest_bit(active_mask)]
            interrupted_count, active_mask = interrupted_count + 1, active_mask & (active_mask - 1)
    return interrupted_count
