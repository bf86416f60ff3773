"""The OPTICS ordering: each step takes the unprocessed row that is reached at the lowest distance.

Ankerst, Breunig, Kriegel and Sander, "OPTICS: ordering points to identify the clustering
structure", 1999. The paper compares each processed row with all others. Here a row is compared only
with the leaves near it, and is queued again under the distance to the nearest box that it skipped,
as in Bentley and Friedman's spanning tree (1978). The ordering is exact. Time is about O(n log n)
in low dimensions and O(n²) in high dimensions. Memory is linear.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.distances.kernels import CLIPPED_MEAN, IDENTITY, accumulate_difference
from covey.distances.metric import MetricSpace
from covey.neighbors import traversal
from covey.neighbors.core_distances import compute_core_distances
from covey.neighbors.kd_tree import (
    KDTree,
    build_kd_tree,
    choose_query_span_size,
    from_reduced_distances,
    pad_to_leaves,
    to_reduced_distances,
)
from covey.neighbors.traversal import TraversalState

_RADIUS_GROWTH = 2.0  # A search covers this multiple of the current reduced distance.
_UNREACHED = float(np.finfo(np.float64).max)  # As a queue key. Infinity marks an absent entry.
_PROCESSED = -1.0  # As a reachability, which no distance can lower.


@dataclass(frozen=True)
class ReachabilityGraph:
    """The ordering, and three arrays by row. An undefined distance is infinite."""

    ordering: Ints
    core_distances: Floats
    reachabilities: Floats
    predecessors: Ints  # -1 for an unreached row.


class _BoxTree(NamedTuple):
    """The leaves' bounding boxes, one per lane, so that a single query fills a vector.

    Box i bounds leaf i. The boxes of higher levels follow, and each bounds one group: a vector of
    boxes of the level below. The last group is the root.
    """

    lows: Floats  # (groups, dimensions * lanes)
    highs: Floats
    child_groups: Ints  # By box, or -1 for a leaf.
    parent_boxes: Ints  # By group, or -1 for the root.


class _Frontier(NamedTuple):
    """The state of the ordering. Distances are reduced."""

    # A tournament tree. Entry i < n is the resumed search of the row processed at step i, and entry
    # n + r is row r. Ties go to the lowest entry, so a search precedes the rows that it could tie.
    keys: Floats
    winners: Ints
    positions: Ints  # By row.
    ordering: Ints  # The position that each step processed.
    max_reachabilities: Floats  # By box.
    # By position:
    core_distances: Floats
    reachabilities: Floats  # _PROCESSED once the row is processed.
    final_reachabilities: Floats
    predecessor_steps: Ints


def compute_reachability_graph(
    space: MetricSpace, min_samples: float, max_eps: float = np.inf, weights: Floats | None = None
) -> ReachabilityGraph:
    """Order the rows. Ties go to the lowest row index, and to the earliest predecessor."""
    tree, row_count = build_kd_tree(space), len(space)
    # A round trip through the metric's units would break ties between a core distance and an edge.
    reduced_tree = tree._replace(transform=IDENTITY)
    core_distances = compute_core_distances(space, reduced_tree, min_samples, weights)
    max_distance = float(to_reduced_distances(tree, max_eps))
    core_distances[core_distances > max_distance] = np.inf
    boxes, state = _build_box_tree(tree), traversal.allocate_state(tree)
    frontier = _create_frontier(tree, boxes, core_distances)
    stack = np.empty(len(boxes.parent_boxes), np.int64)
    span_size = choose_query_span_size(tree)
    for start in range(0, row_count, span_size):
        stop = min(start + span_size, row_count)
        _process_rows(tree, boxes, state, stack, frontier, max_distance, start, stop)
        progress.report_progress(start, row_count)

    def to_metric_units(reduced: Floats) -> Floats:
        return np.where(np.isinf(reduced), np.inf, from_reduced_distances(tree, reduced))

    ordering = tree.rows[frontier.ordering]
    return ReachabilityGraph(
        ordering,
        to_metric_units(core_distances),
        to_metric_units(frontier.final_reachabilities[frontier.positions]),
        np.append(ordering, -1)[frontier.predecessor_steps[frontier.positions]],
    )


def _build_box_tree(tree: KDTree) -> _BoxTree:
    leaf_count, lanes = len(tree.tiles), v.get_lane_count(tree.points.dtype)
    level = tree.boxes[leaf_count + np.argsort(tree.spans[leaf_count:, 0])]
    if tree.spec.reduction == CLIPPED_MEAN:  # Its boxes need the weights, so visit every leaf.
        level = level[:, :0]
    levels: list[Floats] = []
    child_groups, group_count = np.full(leaf_count, -1), 0
    while not levels or len(level) > 1:
        padding = -len(level) % lanes
        level = np.concatenate([level, level[-1:].repeat(padding, axis=0)])
        groups = level.reshape(len(level) // lanes, lanes, *level.shape[1:])
        levels.append(groups.transpose(3, 0, 2, 1).reshape(2, len(groups), level.shape[1] * lanes))
        level = np.stack([groups[..., 0].min(axis=1), groups[..., 1].max(axis=1)], axis=-1)
        next_groups = np.arange(group_count, group_count := group_count + len(groups))
        child_groups = np.concatenate([child_groups, np.full(padding, -1), next_groups])
    parent_boxes = np.append(np.flatnonzero(child_groups >= 0)[:-1], -1)
    lows, highs = np.concatenate(levels, axis=1)
    return _BoxTree(lows.copy(), highs.copy(), child_groups[:-1], parent_boxes)


def _create_frontier(tree: KDTree, boxes: _BoxTree, core_distances: Floats) -> _Frontier:
    row_count, leaf_count = len(tree.rows), len(tree.tiles)
    entry_count = 1 << (2 * row_count - 1).bit_length()
    keys = np.full(entry_count, np.inf)
    keys[row_count : 2 * row_count] = _UNREACHED
    winners = np.arange(-entry_count, entry_count)
    level = entry_count // 2
    while level:
        left, right = winners[2 * level : 4 * level].reshape(level, 2).T
        winners[level : 2 * level] = np.where(keys[right] < keys[left], right, left)
        level //= 2
    reachabilities = pad_to_leaves(tree, np.inf, _PROCESSED)
    is_padding = (boxes.child_groups < 0) & (np.arange(len(boxes.child_groups)) >= leaf_count)
    return _Frontier(
        keys,
        winners,
        np.argsort(tree.rows),
        np.empty(row_count, np.int64),
        np.where(is_padding, _PROCESSED, np.inf).astype(reachabilities.dtype),
        core_distances[tree.rows].astype(reachabilities.dtype),
        reachabilities,
        np.empty(row_count),
        np.full(row_count, -1),
    )


@borrowing_kernel
def _process_rows(
    tree: KDTree,
    boxes: _BoxTree,
    state: TraversalState,
    stack: Ints,
    frontier: _Frontier,
    max_distance: float,
    step: int,
    stop: int,
) -> None:
    row_count, lanes = len(tree.rows), v.count_lanes(tree.points)
    while step < stop:
        entry = frontier.winners[1]
        level = frontier.keys[entry]
        source_step, searched_distance = entry, level
        if entry >= row_count:
            position = frontier.ordering[step] = frontier.positions[entry - row_count]
            frontier.final_reachabilities[position] = frontier.reachabilities[position]
            frontier.reachabilities[position] = _PROCESSED
            _update_maxima(boxes, frontier, position // lanes)
            _set_key(frontier, entry, np.inf)
            source_step, searched_distance, step = step, -1.0, step + 1
            level = frontier.core_distances[position]
        if level < np.inf:
            radius = level * _RADIUS_GROWTH
            next_distance = _relax_rows(
                tree,
                boxes,
                state,
                stack,
                frontier,
                source_step,
                searched_distance,
                radius,
                max_distance,
            )
            _set_key(frontier, source_step, next_distance)


@inline_kernel
def _relax_rows(
    tree: KDTree,
    boxes: _BoxTree,
    state: TraversalState,
    stack: Ints,
    frontier: _Frontier,
    step: int,
    searched_distance: float,
    radius: float,
    max_distance: float,
) -> float:
    """Lower reachabilities from the row of `step`, in leaves from `searched_distance` to `radius`.

    Returns the distance to the nearest box that remains, or infinity. A negative
    `searched_distance` marks the row's first search, which loses every tie to an earlier row.
    """
    source = frontier.ordering[step]
    core_distance, is_first = frontier.core_distances[source], searched_distance < 0
    traversal.set_query(tree, state, 0, tree.points, source, np.inf)
    lanes, depth, next_distance = v.count_lanes(tree.points), 1, np.inf
    stack[0] = len(boxes.parent_boxes) - 1
    while depth:
        depth -= 1
        group = stack[depth]
        box_distances = _compute_box_distances(tree, boxes, group, source)
        bounds = v.maximum(box_distances, core_distance)
        limits = v.load(frontier.max_reachabilities, group * lanes)
        can_lower = bounds < limits if is_first else bounds <= limits
        box_distances = v.select(can_lower, box_distances, np.inf)
        skipped = v.select(box_distances > radius, box_distances, np.inf)
        next_distance = min(next_distance, v.reduce_min(skipped))
        box_mask = v.to_bitmask(box_distances <= min(radius, max_distance))
        if boxes.child_groups[group * lanes] < 0:
            box_mask &= v.to_bitmask(box_distances >= searched_distance)
        while box_mask:
            box = group * lanes + v.find_lowest_bit(box_mask)
            box_mask &= box_mask - 1
            if boxes.child_groups[box] >= 0:
                stack[depth], depth = boxes.child_groups[box], depth + 1
                continue
            state.bounds[0] = frontier.max_reachabilities[box]
            traversal.compute_leaf_distances(tree, state, box * lanes, 1)
            distances = v.maximum(v.load(state.distances, 0), core_distance)
            current = v.load(frontier.reachabilities, box * lanes)
            mask = v.to_bitmask(distances < current if is_first else distances <= current)
            mask &= v.to_bitmask(distances <= max_distance)
            if mask:
                v.store(state.distances, 0, distances)
                _lower_reachabilities(tree, frontier, state.distances, box * lanes, mask, step)
                _update_maxima(boxes, frontier, box)
    return next_distance if next_distance <= max_distance else np.inf


@inline_kernel
def _compute_box_distances(tree: KDTree, boxes: _BoxTree, group: int, position: int) -> Any:
    lanes, distances = v.count_lanes(tree.points), v.splat(tree.points, 0)
    for column in range(boxes.lows.shape[1] // lanes):
        offset, value = group * boxes.lows.shape[1] + column * lanes, tree.points[position, column]
        clamped = v.minimum(
            v.maximum(v.load(boxes.lows, offset), value), v.load(boxes.highs, offset)
        )
        distances = accumulate_difference(tree.spec.reduction, distances, clamped - value)
    return distances


@inline_kernel
def _lower_reachabilities(
    tree: KDTree, frontier: _Frontier, distances: Floats, start: int, mask: int, step: int
) -> None:
    while mask:
        lane = v.find_lowest_bit(mask)
        mask &= mask - 1
        position = np.uintp(start + lane)
        if distances[lane] < frontier.reachabilities[position]:
            frontier.reachabilities[position] = distances[lane]
            frontier.predecessor_steps[position] = step
            _set_key(frontier, len(tree.rows) + tree.rows[position], distances[lane])
        else:
            frontier.predecessor_steps[position] = min(step, frontier.predecessor_steps[position])


@inline_kernel
def _update_maxima(boxes: _BoxTree, frontier: _Frontier, box: int) -> None:
    """Recompute the maximum reachability of the leaf `box` and of its ancestors."""
    maxima, lanes = frontier.max_reachabilities, v.count_lanes(frontier.reachabilities)
    value = v.reduce_max(v.load(frontier.reachabilities, box * lanes))
    while box >= 0 and maxima[box] != value:
        maxima[box], group = value, box // lanes
        value, box = v.reduce_max(v.load(maxima, group * lanes)), boxes.parent_boxes[group]


@inline_kernel
def _set_key(frontier: _Frontier, entry: int, key: float) -> None:
    keys, winners = frontier.keys, frontier.winners
    keys[np.uintp(entry)] = key
    node = (len(keys) + entry) >> 1
    while node:
        left, right = winners[np.uintp(2 * node)], winners[np.uintp(2 * node + 1)]
        winner = right if keys[np.uintp(right)] < keys[np.uintp(left)] else left
        if winner != entry and winner == winners[np.uintp(node)]:
            break
        winners[np.uintp(node)] = winner
        node >>= 1
