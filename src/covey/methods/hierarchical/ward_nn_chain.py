"""Ward linkage from cluster means, by the nearest-neighbor chain algorithm.

Ward, "Hierarchical grouping to optimize an objective function", 1963; Murtagh, "A survey of recent
advances in hierarchical clustering algorithms", 1983. There are about 3n searches, so time is about
O(n log n) in low dimensions and O(n²) in high ones. Memory is linear.

A chain queries one cluster at a time, so the search uses a bounding-box tree with one child per
SIMD lane.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute import simd as v
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import borrow_arrays, inline_kernel, kernel
from covey.distances.metric import MetricSpace, build_space
from covey.methods.hierarchical.deduplication import rescale_weights
from covey.methods.hierarchical.dendrogram import enforce_monotonic_heights, sort_merges_by_height
from covey.methods.hierarchical.nearest_cluster import Clusters
from covey.methods.hierarchical.reciprocal_nn import Merges, merge_in_rounds
from covey.methods.hierarchical.strategy import get_generic_row_limit, merge_from_points
from covey.methods.kmeans.input_types import FeatureLayout
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.kd_tree import build_kd_tree

_WORK_PER_CALL = 1 << 30
_COLUMNS_PER_CHECK = 8
# Parallel rounds come first from this many elements. Below it, a chain has less overhead.
_MIN_ROUND_ELEMENTS = 1 << 13


class WardClusters(NamedTuple):
    """Per-cluster state. A merged cluster reuses the slot of one of its children."""

    means: Floats
    weights: Floats  # 0 for a cluster that has been absorbed.
    costs: Floats  # The cost of the merge that formed the cluster.
    representative_rows: Ints  # Any one row of the cluster.


class _BoxTree(NamedTuple):
    """Nodes are numbered leaves first, root last. A slot is `node * lanes + lane`."""

    tiles: Floats  # Cluster means. An excluded cluster has inf as its first feature.
    # One tile per internal node: the corners of its children's boxes.
    lower_corners: Floats
    upper_corners: Floats
    max_inverse_weights: Floats  # Per slot: the maximum of 1 / weight in its subtree.
    children: Ints  # Per slot.
    parent_slots: Ints  # Per node: its slot in its parent, or -1.


def compute_ward_merges(space: MetricSpace, weights: Floats) -> SpanningTree:
    """Compute the merges. A height is sqrt(2 x the increase in the sum of squares)."""
    row_count, feature_count = space.points.shape
    centered = space.points - FeatureLayout.from_values(space.points).origin
    clusters = WardClusters(
        centered, rescale_weights(weights), np.zeros(row_count), np.arange(row_count)
    )
    weight_scale = weights.max() / clusters.weights.max()
    merged_rows, costs = np.empty((row_count - 1, 2), np.int64), np.empty(row_count - 1)
    merge_count, generic_limit = 0, get_generic_row_limit(centered, "ward")
    while row_count - merge_count > generic_limit:
        merge_count += _merge_in_rounds(
            space,
            clusters,
            Merges(merged_rows[merge_count:], costs[merge_count:]),
            max(generic_limit, _MIN_ROUND_ELEMENTS // feature_count),
        )
        if row_count - merge_count <= generic_limit:
            break
        clusters, box_tree = _build_box_tree(clusters)
        chain, chain_costs = (
            np.empty(len(clusters.representative_rows), np.int64),
            np.empty(len(clusters.representative_rows)),
        )
        max_searches = max(1, _WORK_PER_CALL // clusters.means.size, 1024 // feature_count)
        is_unmerged, state = (
            np.ones(len(clusters.representative_rows), bool),
            np.array([merge_count, 0, 0]),
        )
        # One pass merges every cluster at least once and half-empties the tiles, so rebuild after
        # it.
        while not _follow_chains(
            clusters,
            box_tree,
            chain,
            chain_costs,
            is_unmerged,
            state,
            max_searches,
            merged_rows,
            costs,
        ):
            progress.report_progress(state[0], row_count)
        merge_count = int(state[0])
    remaining = np.flatnonzero(clusters.weights)
    final_merges = merge_from_points(
        space.replace_points(clusters.means[remaining]), clusters.weights[remaining], "ward"
    )
    merged_rows[merge_count:] = clusters.representative_rows[
        remaining[np.column_stack([final_merges.sources, final_merges.targets])]
    ]
    heights = np.append(
        np.sqrt(2 * costs[:merge_count]),
        enforce_monotonic_heights(final_merges, np.sqrt(2 * clusters.costs[remaining])),
    )
    return sort_merges_by_height(merged_rows, heights * np.sqrt(weight_scale))


def _merge_in_rounds(
    space: MetricSpace, clusters: WardClusters, merges: Merges, min_clusters: int
) -> int:
    """Merge in place, down to about `min_clusters`, and return the number of merges."""
    max_merge_count, merge_count = len(merges.costs) + 1 - min_clusters, 0
    if max_merge_count > 0:
        round_clusters = Clusters.from_means(clusters.means, clusters.weights, clusters.costs)
        for merge_count, _ in merge_in_rounds(space, round_clusters, merges):
            if merge_count >= max_merge_count:
                break
        merges.slots[:merge_count] = clusters.representative_rows[merges.slots[:merge_count]]
    return merge_count


def _build_box_tree(clusters: WardClusters) -> tuple[WardClusters, _BoxTree]:
    active = np.flatnonzero(clusters.weights)
    tree = build_kd_tree(build_space(clusters.means[active]))
    clusters = WardClusters._make(field[active[tree.rows]] for field in clusters)
    leaf_count, lanes = len(tree.tiles), v.get_lane_count(np.float64)
    # Space out the shallower leaves, so that each run of `lanes` positions is one k-d subtree.
    deep_leaf_count = 2 * leaf_count - (1 << (leaf_count - 1).bit_length())
    positions = np.append(
        np.arange(deep_leaf_count), deep_leaf_count + 2 * np.arange(leaf_count - deep_leaf_count)
    )
    levels, node_count = [], leaf_count
    while True:
        levels.append(node_count * lanes + positions)
        positions = np.arange(positions[-1] // lanes + 1)
        node_count += len(positions)
        if len(positions) == 1:
            break
    parent_slots = np.concatenate([*levels, [-1]])
    children = np.zeros(node_count * lanes, np.int64)
    children[parent_slots[:-1]] = np.arange(node_count - 1)
    lower_corners = np.full((node_count - leaf_count, tree.tiles.shape[1]), np.inf)
    box_tree = _BoxTree(
        tree.tiles,
        lower_corners,
        -lower_corners,
        np.zeros(node_count * lanes),
        children,
        parent_slots,
    )
    box_tree.tiles[-1, len(active) - (leaf_count - 1) * lanes : lanes] = np.inf
    _insert_all_clusters(clusters, box_tree)
    return clusters, box_tree


@kernel
def _insert_all_clusters(clusters: WardClusters, box_tree: _BoxTree) -> None:
    for cluster in range(len(clusters.representative_rows)):
        _insert_cluster(clusters.means, clusters.weights, box_tree, cluster)


@inline_kernel
def _insert_cluster(means: Floats, weights: Floats, box_tree: _BoxTree, cluster: int) -> None:
    """Make `cluster` searchable, and expand the bounding boxes of its ancestors."""
    tiles, lower_corners, upper_corners, max_inverse_weights, _, parent_slots = box_tree
    lanes = v.count_lanes(tiles)
    for column in range(means.shape[1]):
        tiles[cluster // lanes, column * lanes + cluster % lanes] = means[cluster, column]
    max_inverse_weights[cluster] = 1 / weights[cluster]
    slot = parent_slots[cluster // lanes]
    while slot >= 0:
        max_inverse_weights[slot] = max(max_inverse_weights[slot], max_inverse_weights[cluster])
        for column in range(means.shape[1]):
            element = np.uintp(slot // lanes - len(tiles)), np.uintp(column * lanes + slot % lanes)
            lower_corners[element] = min(lower_corners[element], means[cluster, column])
            upper_corners[element] = max(upper_corners[element], means[cluster, column])
        slot = parent_slots[slot // lanes]


@kernel
def _follow_chains(
    clusters: WardClusters,
    box_tree: _BoxTree,
    chain: Ints,
    chain_costs: Floats,
    is_unmerged: Bools,
    state: Ints,
    max_searches: int,
    merged_rows: Ints,
    merge_costs: Floats,
) -> bool:
    """Run up to `max_searches` chain steps. Return True when the pass is complete.

    Each cluster in `chain` is the nearest to its predecessor, at the cost in `chain_costs`.
    """
    (means, weights, costs, representative_rows), box_tree = borrow_arrays((clusters, box_tree))
    lanes = v.count_lanes(means)
    merge_count, depth, cursor = state[0], state[1], state[2]
    nodes, bounds = np.empty(32 * lanes, np.int64), np.empty(33 * lanes)
    for _ in range(max_searches):
        if depth:
            nearest, cost = _find_nearest_cluster(
                means, box_tree, chain[depth - 1], chain_costs[depth - 1], nodes, bounds
            )
        else:
            while cursor < len(representative_rows) and not (
                weights[cursor] and is_unmerged[cursor]
            ):
                cursor += 1
            if cursor == len(representative_rows):
                state[0] = merge_count
                return True
            nearest, cost = cursor, np.inf
        if nearest >= 0:
            # By reducibility, no cluster on the chain is nearer to its top than the predecessor, so
            # exclude it from searches.
            box_tree.tiles[nearest // lanes, nearest % lanes] = np.inf
            chain[depth], chain_costs[depth] = nearest, cost
            depth += 1
            continue
        depth -= 2
        a, b = chain[depth], chain[depth + 1]
        if weights[a] < weights[b]:
            a, b = b, a
        # Keep heights monotonic despite rounding.
        costs[a] = merge_costs[merge_count] = max(cost, max(costs[a], costs[b]))
        merged_rows[merge_count, 0], merged_rows[merge_count, 1] = (
            representative_rows[a],
            representative_rows[b],
        )
        weights[a] += weights[b]
        fraction, weights[b] = weights[b] / weights[a], 0
        for column in range(means.shape[1]):
            means[a, column] += fraction * (means[b, column] - means[a, column])
        _insert_cluster(means, weights, box_tree, a)
        merge_count += 1
        is_unmerged[a] = False
    state[0], state[1], state[2] = merge_count, depth, cursor
    return False


@inline_kernel
def _find_nearest_cluster(
    means: Floats, box_tree: _BoxTree, cluster: int, best_cost: float, nodes: Ints, bounds: Floats
) -> tuple[int, float]:
    """Return the cluster with the lowest merge cost under `best_cost` (or -1), and the cost."""
    tiles, lower_corners, upper_corners, max_inverse_weights, children, parent_slots = box_tree
    lanes, nearest, scratch_offset = v.count_lanes(tiles), -1, len(nodes)
    query_leaf = cluster // lanes
    nodes[0], nodes[1], bounds[0], bounds[1] = len(parent_slots) - 1, query_leaf, 0, 0
    stack_size = 2
    while stack_size:
        stack_size -= 1
        node = nodes[stack_size]
        if bounds[stack_size] >= best_cost:
            continue
        scale = v.load(max_inverse_weights, node * lanes) + max_inverse_weights[cluster]
        if node < len(tiles):
            limits = scale * best_cost
            squared_distances = _compute_leaf_distances(tiles, node, means, cluster, limits)
            if v.to_bitmask(squared_distances < limits):
                costs = squared_distances / scale
                min_cost = v.reduce_min(costs)
                if min_cost < best_cost:
                    nearest = node * lanes + v.find_lowest_bit(v.to_bitmask(costs == min_cost))
                    best_cost = min_cost
            continue
        costs = (
            _compute_box_distances(lower_corners, upper_corners, node - len(tiles), means, cluster)
            / scale
        )
        v.store(bounds, scratch_offset, costs)
        candidate_mask = v.to_bitmask(costs < best_cost)
        nearest_mask = candidate_mask & v.to_bitmask(costs == v.reduce_min(costs))
        for mask in (candidate_mask ^ nearest_mask, nearest_mask):
            while mask:
                lane = v.find_lowest_bit(mask)
                mask &= mask - 1
                nodes[stack_size], bounds[stack_size] = (
                    children[node * lanes + lane],
                    bounds[scratch_offset + lane],
                )
                stack_size += nodes[stack_size] != query_leaf
    return nearest, best_cost


@inline_kernel
def _compute_leaf_distances(
    tiles: Floats, leaf: int, means: Floats, cluster: int, limits: Any
) -> Any:
    """Return squared distances to a leaf's clusters, stopping early once all exceed `limits`."""
    lanes, feature_count = v.count_lanes(tiles), means.shape[1]
    squared_distances = v.splat(tiles, 0)
    for start in range(0, feature_count, _COLUMNS_PER_CHECK):
        if start and not v.to_bitmask(squared_distances < limits):
            break
        for column in range(start, min(start + _COLUMNS_PER_CHECK, feature_count)):
            difference = v.load(tiles, (leaf * feature_count + column) * lanes)
            difference -= means[np.uintp(cluster), np.uintp(column)]
            squared_distances = v.fma(difference, difference, squared_distances)
    return squared_distances


@inline_kernel
def _compute_box_distances(
    lower_corners: Floats, upper_corners: Floats, node: int, means: Floats, cluster: int
) -> Any:
    """Return the squared distance from `cluster` to each child box of `node`."""
    lanes, feature_count = v.count_lanes(lower_corners), means.shape[1]
    squared_distances = v.splat(lower_corners, 0)
    for column in range(feature_count):
        value, offset = means[np.uintp(cluster), column], (node * feature_count + column) * lanes
        box_distance = v.maximum(
            v.maximum(v.load(lower_corners, offset) - value, value - v.load(upper_corners, offset)),
            0,
        )
        squared_distances = v.fma(box_distance, box_distance, squared_distances)
    return squared_distances
