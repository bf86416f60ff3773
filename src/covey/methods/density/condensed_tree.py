"""HDBSCAN's condensed tree: clusters that lose rows and split as the distance decreases.

Campello, Moulavi, Zimek and Sander, "Hierarchical density estimates for data clustering,
visualization, and outlier detection", 2015. As in the paper, edges of equal length are removed
together, so the result depends on neither the row order nor the choice of minimum spanning tree.
Time and memory are linear.
"""

from dataclasses import dataclass

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.core_distances import WEIGHT_THRESHOLD_FACTOR
from covey.neighbors.union_find import build_linkage_matrix

_PREFETCH_MERGES = 16


@dataclass(frozen=True)
class CondensedTree:
    """Clusters in topological order: cluster 0 is the root, and each follows its parent."""

    parents: Ints
    # Per cluster: the distance at which it split off; inf for the root.
    birth_distances: Floats
    sizes: Floats  # Per cluster: its total weight at birth.
    row_clusters: Ints  # Per row: the deepest cluster that contains it.
    exit_distances: Floats  # Per row: the distance at which it leaves that cluster.


def build_condensed_tree(
    edges: SpanningTree, core_distances: Floats, weights: Floats | None, min_size: float
) -> CondensedTree:
    """Condense a spanning tree. A weighted row acts as duplicates split at its core distance."""
    row_count, merges = (
        len(core_distances),
        build_linkage_matrix(edges.sources, edges.targets, edges.lengths),
    )
    heights = np.concatenate([core_distances, merges[:, 2]])
    sizes = np.concatenate(
        [np.ones(row_count) if weights is None else weights, np.empty(row_count - 1)]
    )
    node_clusters, exit_distances = np.zeros(len(heights), np.int64), heights.copy()
    children = np.ascontiguousarray(merges[:, :2], np.int64)
    parents, birth_distances, cluster_nodes = _condense_merges(
        children, heights, sizes, min_size * WEIGHT_THRESHOLD_FACTOR, node_clusters, exit_distances
    )
    return CondensedTree(
        parents,
        birth_distances,
        sizes[cluster_nodes],
        node_clusters[:row_count],
        exit_distances[:row_count],
    )


@kernel
def _condense_merges(
    children: Ints,
    heights: Floats,
    sizes: Floats,
    min_size: float,
    node_clusters: Ints,
    exit_distances: Floats,
) -> tuple[Ints, Floats, Ints]:
    row_count, root = len(children) + 1, 2 * len(children)
    # Merges at one height form one multiway split, identified by its top node.
    # Only large nodes need these two entries, which spares most random reads.
    split_nodes, large_child_counts = np.empty(root + 1, np.int64), np.empty(root + 1, np.int64)
    is_large = np.empty((row_count - 1, 2), np.bool_)
    for merge in range(row_count - 1):
        for side in range(2):
            v.prefetch(sizes, children[min(merge + _PREFETCH_MERGES, row_count - 2), side])
            is_large[merge, side] = sizes[np.uintp(children[merge, side])] >= min_size
        sizes[row_count + merge] = sizes[children[merge, 0]] + sizes[children[merge, 1]]
    split_nodes[root], large_child_counts[root] = root, 0
    for node in range(root, row_count - 1, -1):
        for side in range(2):
            if is_large[node - row_count, side]:
                child = children[node - row_count, side]
                is_lower = heights[child] < heights[node]
                split_nodes[child] = child if is_lower else split_nodes[node]
                large_child_counts[child] = 0
                large_child_counts[split_nodes[node]] += is_lower

    parents, cluster_nodes = np.empty(root + 1, np.int64), np.empty(root + 1, np.int64)
    birth_distances = np.empty(root + 1)
    parents[0], birth_distances[0], cluster_nodes[0], cluster_count = -1, np.inf, root, 1
    for node in range(root, row_count - 1, -1):
        for side in range(2):
            child = children[node - row_count, side]
            node_clusters[child] = node_clusters[node]
            if not is_large[node - row_count, side] or split_nodes[child] != child:
                exit_distances[child] = exit_distances[node]
            elif large_child_counts[split_nodes[node]] > 1:
                (
                    parents[cluster_count],
                    birth_distances[cluster_count],
                    cluster_nodes[cluster_count],
                ) = node_clusters[node], heights[node], child
                node_clusters[child] = cluster_count
                cluster_count += 1
    return (
        parents[:cluster_count].copy(),
        birth_distances[:cluster_count].copy(),
        cluster_nodes[:cluster_count].copy(),
    )
