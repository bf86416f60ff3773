"""Average and complete linkage under any metric, without a distance matrix.

In few columns, `reciprocal_nn` first merges the small clusters in parallel. Each later pass lists
every cluster's nearest clusters and performs the merges that the lists prove correct. The lists
grow as the cluster count falls, until a matrix holds all pairs. After Loewenstein et al.,
"Efficient algorithms for accurate hierarchical clustering of huge datasets", 2008, with the
centroid bound of Yu et al., "ParChain", 2021. Memory is linear. Time is O(n²), or about O(n log n)
for complete linkage in low dimensions.
"""

import math
from dataclasses import replace

import numpy as np

from covey.compute import memory, progress
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.distances import kernels
from covey.distances.metric import MetricSpace
from covey.distances.symmetric_matrix import get_max_matrix_rows
from covey.methods.hierarchical import candidate_lists
from covey.methods.hierarchical.candidate_lists import ClusteredRows
from covey.methods.hierarchical.deduplication import rescale_weights
from covey.methods.hierarchical.dendrogram import enforce_monotonic_heights, sort_merges_by_height
from covey.methods.hierarchical.generic_linkage import merge_from_matrix
from covey.methods.hierarchical.nearest_cluster import Clusters
from covey.methods.hierarchical.nn_chain import merge_from_candidate_lists
from covey.methods.hierarchical.reciprocal_nn import Merges, merge_in_rounds
from covey.methods.kmeans.input_types import FeatureLayout
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.kd_tree import build_kd_tree, from_reduced_distances
from covey.neighbors.union_find import find_root, union_sets

_MIN_LIST_ENTRIES = 1 << 22
_ENTRIES_PER_ROW = 48
# In high dimensions, distances cost far more than longer lists.
_INITIAL_LIST_LENGTH_RANGE = (24, 64)
_LOW_MERGE_RATE, _NEGLIGIBLE_MERGE_RATE = 0.3, 0.01  # Merges per cluster in one pass.
_PAIRS_PER_ENTRY = 1000  # The cost of one mean-based list entry, in row-pair distances.
_MAX_PRUNING_FEATURES, _PRUNING_ROWS_PER_FEATURE = 6, 5000
_MAX_ROUND_FEATURES = 16  # In more columns, the bounds from the means exclude too few clusters.
_MIN_ROUND_CLUSTERS, _PAIRS_PER_MATRIX_ENTRY = 1000, 8


def compute_average_or_complete_merges(
    space: MetricSpace, weights: Floats, is_complete: bool
) -> SpanningTree:
    """Compute the merges of complete linkage if `is_complete`, else of average linkage."""
    row_count, feature_count = space.points.shape
    max_entries = max(_MIN_LIST_ENTRIES, _ENTRIES_PER_ROW * row_count)
    memory.check_allocation(
        40 * min(max_entries, row_count**2),
        f"{'Complete' if is_complete else 'Average'} linkage of {row_count:,} rows",
        "Use ward linkage, or fewer rows.",
    )
    tree = build_kd_tree(space)
    order = tree.rows  # Spatial order improves cache locality.
    is_convex = space.spec.reduction in (
        kernels.SUM_SQUARES,
        kernels.SUM_ABSOLUTE,
        kernels.MAX_ABSOLUTE,
    )
    points = (
        tree.points - FeatureLayout.from_values(tree.points).origin if is_convex else tree.points
    )
    formula = tree.spec if is_complete else space.spec  # A maximum needs no square roots.
    space = replace(space, spec=formula)
    clustered_rows = ClusteredRows(
        formula, points, rescale_weights(weights)[order], np.arange(row_count + 1), is_complete
    )
    # Average linkage needs every row pair eventually, and one parallel pass is the fastest way.
    can_prune = (
        is_complete
        and formula.reduction == kernels.SUM_SQUARES
        and feature_count <= _MAX_PRUNING_FEATURES
    )
    merged_rows: list[Ints] = [np.empty((0, 2), np.int64)]
    heights: list[Floats] = [np.empty(0)]
    cluster_heights: Floats = np.zeros(row_count)  # The height at which each cluster formed.
    use_rounds = (
        is_convex
        and formula.transform != kernels.CHORD_TO_ARC
        and feature_count <= _MAX_ROUND_FEATURES
    )
    if use_rounds:
        pairs, merge_heights = _merge_reciprocal_neighbors(space, clustered_rows, can_prune)
        merged_rows.append(order[pairs])
        heights.append(merge_heights)
        clustered_rows, permutation, cluster_heights = _sort_by_merged_cluster(
            clustered_rows, cluster_heights, pairs, merge_heights
        )
        order = order[permutation]
    target_length = min(
        max(_INITIAL_LIST_LENGTH_RANGE[0], 2 * feature_count), _INITIAL_LIST_LENGTH_RANGE[1]
    )
    while (cluster_count := len(cluster_heights)) > 1:
        length = min(cluster_count, max_entries // cluster_count)
        is_mean_bound_cheap = (
            is_convex
            and target_length * cluster_count * _PAIRS_PER_ENTRY < row_count**2
            and target_length < 4 * length
        )
        fits_matrix = cluster_count <= get_max_matrix_rows(points)
        # Lists first if the rounds did not run or stalled, but not to repeat what they completed.
        needs_lists = not (use_rounds and fits_matrix) and length < cluster_count
        is_first_pass = len(heights) == 1 + use_rounds and 2 * cluster_count > row_count
        if (is_first_pass and cluster_count > 4 * target_length) or (
            is_mean_bound_cheap and (can_prune or needs_lists)
        ):
            lists = candidate_lists.build_from_means(
                space, clustered_rows, min(target_length, length)
            )
        elif not fits_matrix:
            lists = candidate_lists.build_from_all_pairs(space, clustered_rows, length)
        else:
            weights = np.add.reduceat(clustered_rows.weights, clustered_rows.offsets[:-1])
            distances = candidate_lists.compute_cluster_distance_matrix(space, clustered_rows)
            final_merges = merge_from_matrix(
                distances, weights, "complete" if is_complete else "average"
            )
            pairs = np.column_stack([final_merges.sources, final_merges.targets])
            merged_rows.append(order[clustered_rows.offsets[pairs]])
            heights.append(enforce_monotonic_heights(final_merges, cluster_heights))
            break
        # Once a matrix fits, it is faster than serial pair-by-pair evaluation.
        min_clusters = (
            1 if can_prune else min(math.isqrt(max_entries), row_count // 5 + 1, cluster_count - 1)
        )
        pairs, merge_heights = merge_from_candidate_lists(
            clustered_rows, lists, cluster_heights, min_clusters
        )
        del lists
        merged_rows.append(order[clustered_rows.offsets[pairs]])
        heights.append(merge_heights)
        clustered_rows, permutation, cluster_heights = _sort_by_merged_cluster(
            clustered_rows, cluster_heights, pairs, merge_heights
        )
        order = order[permutation]
        if len(pairs) < _LOW_MERGE_RATE * cluster_count:
            target_length *= 4 if len(pairs) > _NEGLIGIBLE_MERGE_RATE * cluster_count else 64
        progress.report_progress(row_count - len(cluster_heights), row_count)
    raw_heights = np.concatenate(heights)
    return sort_merges_by_height(
        np.concatenate(merged_rows),
        from_reduced_distances(tree, raw_heights) if is_complete else raw_heights,
    )


def _merge_reciprocal_neighbors(
    space: MetricSpace, clustered_rows: ClusteredRows, can_prune: bool
) -> tuple[Ints, Floats]:
    """Merge single rows in parallel rounds, while a merge costs less than it would later."""
    row_count, max_matrix_rows = len(space), get_max_matrix_rows(clustered_rows.points)
    # With few rows, one pass over all pairs is cheaper than the pruned distances of large clusters.
    can_finish = can_prune and row_count > _PRUNING_ROWS_PER_FEATURE * space.points.shape[1]
    clusters = Clusters.from_means(
        clustered_rows.points.copy(), clustered_rows.weights.copy(), np.zeros(row_count)
    )
    merges, merge_count = Merges(np.empty((row_count - 1, 2), np.int64), np.empty(row_count - 1)), 0
    for merge_count, pairs_per_merge in merge_in_rounds(space, clusters, merges, clustered_rows):
        cluster_count = row_count - merge_count
        # In a matrix, a merge costs one row. Without one, each pass computes all row pairs.
        max_pairs = (
            _PAIRS_PER_MATRIX_ENTRY * cluster_count
            if cluster_count <= max_matrix_rows
            else row_count**2 / cluster_count
        )
        if not can_finish and (cluster_count <= _MIN_ROUND_CLUSTERS or pairs_per_merge > max_pairs):
            break
    return merges.slots[:merge_count], from_reduced_distances(
        space.spec, merges.costs[:merge_count]
    )


def _sort_by_merged_cluster(
    clustered_rows: ClusteredRows, cluster_heights: Floats, pairs: Ints, heights: Floats
) -> tuple[ClusteredRows, Ints, Floats]:
    """Return the rows sorted by merged cluster, that permutation, and the clusters' heights."""
    labels = _label_components(len(cluster_heights), pairs)
    new_heights = np.zeros(len(cluster_heights) - len(pairs))
    np.maximum.at(
        new_heights, np.append(labels, labels[pairs[:, 0]]), np.append(cluster_heights, heights)
    )
    row_clusters = np.repeat(labels, np.diff(clustered_rows.offsets))
    permutation = np.argsort(row_clusters, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(row_clusters)))
    sorted_rows = clustered_rows._replace(
        points=clustered_rows.points[permutation],
        weights=clustered_rows.weights[permutation],
        offsets=starts,
    )
    return sorted_rows, permutation, new_heights


@kernel
def _label_components(node_count: int, pairs: Ints) -> Ints:
    """Label the connected components of the edges `pairs`, in order of first appearance."""
    parents, labels = np.empty(node_count, np.int64), np.empty(node_count, np.int64)
    for node in range(node_count):
        parents[node] = node
    for pair in range(len(pairs)):
        union_sets(parents, pairs[pair, 0], pairs[pair, 1])
    label_count = 0
    for node in range(node_count):
        root = find_root(parents, node)
        labels[node] = label_count if root == node else labels[root]
        label_count += root == node
    return labels
