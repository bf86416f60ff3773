"""Ward, average and complete linkage in parallel rounds that merge all reciprocal neighbors.

Sumengen et al., "Scaling hierarchical agglomerative clustering to billion-sized datasets", 2021.
This takes more searches than a nearest-neighbor chain, but they are tiled and multithreaded. The
rounds stop when they merge too few clusters, and the caller's algorithm completes the hierarchy.
Memory is linear.

These linkages are reducible: a merge brings no cluster nearer to a third. So the cost that a search
found stays a lower bound for that cluster, and stays exact until its neighbor merges.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import borrowing_kernel
from covey.distances.metric import MetricSpace
from covey.methods.hierarchical.candidate_lists import ClusteredRows
from covey.methods.hierarchical.nearest_cluster import Clusters, NearestClusterSearch

_MAX_SEARCHES_PER_MERGE = 40  # Above this, a nearest-neighbor chain is faster.
_ROWS_INDEXED_PER_SEARCH = 8  # The cost of a search, in rows added to the tree.
# From this many columns, searches cost more than rounds, so a round postpones some of them.
_MIN_POSTPONING_FEATURES, _SEARCHED_FRACTION = 5, 0.6
_UNKNOWN, _MERGED = -1, -2  # Sentinels for a nearest cluster.


class Merges(NamedTuple):
    """Preallocated for all merges."""

    slots: Ints  # (merges, 2): the kept and the absorbed cluster.
    costs: Floats


class RoundSummary(NamedTuple):
    total_merge_count: int
    pairs_per_merge: float  # The row distances that this round computed, per merge.


def merge_in_rounds(
    space: MetricSpace,
    clusters: Clusters,
    merges: Merges,
    clustered_rows: ClusteredRows | None = None,
) -> Iterator[RoundSummary]:
    """Merge `clusters` in place, one round per item, while the rounds are efficient.

    `space` supplies the metric. `clustered_rows` holds the rows for average or complete linkage,
    and is None for Ward linkage.
    """
    active: Ints = np.flatnonzero(clusters.weights)
    merge_count = 0
    nearest, bounds = np.full(len(clusters.weights), _UNKNOWN), np.zeros(len(clusters.weights))
    search = NearestClusterSearch(space, clusters, clustered_rows, nearest, bounds)
    while len(active) > 1:
        is_stale = nearest.take(active) < 0
        if clusters.means.shape[1] >= _MIN_POSTPONING_FEATURES:
            is_stale &= _select_likely_merges(active, is_stale, nearest, bounds)
        active, pair_count = search.update_neighbors(active, is_stale)
        new_count = _merge_reciprocal_pairs(clusters, active, nearest, bounds, merges, merge_count)
        merge_count += new_count
        progress.report_progress(merge_count, len(merges.costs))
        yield RoundSummary(merge_count, pair_count / max(new_count, 1))
        search_count = max(int(is_stale.sum()), len(active) // _ROWS_INDEXED_PER_SEARCH)
        if search_count >= _MAX_SEARCHES_PER_MERGE * new_count:
            return
        active = active[: len(active) - new_count]


def _select_likely_merges(active: Ints, is_stale: Bools, nearest: Ints, bounds: Floats) -> Bools:
    """Mark the `active` clusters that have a low bound, or are another cluster's neighbor."""
    active_bounds, is_neighbor = bounds.take(active), np.zeros(len(nearest) + 1, bool)
    is_neighbor[nearest.take(active)] = True
    stale_bounds = active_bounds.compress(is_stale)
    stale_bounds.partition(rank := int(_SEARCHED_FRACTION * len(stale_bounds)))
    return (active_bounds <= stale_bounds[rank]) | is_neighbor.take(active)


@borrowing_kernel
def _merge_reciprocal_pairs(
    clusters: Clusters, active: Ints, nearest: Ints, bounds: Floats, merges: Merges, first: int
) -> int:
    """Record merges from index `first`, and return their count. Compacts `active`.

    A cluster merges with its neighbor if the cost attains that neighbor's bound, so ties merge too.
    """
    means, weights, costs, variances, sizes, next_members, last_members = clusters
    merge = first
    for index in range(len(active)):
        a = active[index]
        b, cost = nearest[a], bounds[a]
        if b < 0 or nearest[b] == _MERGED or bounds[b] < cost:
            continue
        if weights[a] < weights[b]:
            a, b = b, a
        # Keep heights monotonic despite rounding.
        bounds[a] = costs[a] = merges.costs[merge] = max(cost, max(costs[a], costs[b]))
        merges.slots[merge, 0], merges.slots[merge, 1] = a, b
        nearest[a] = nearest[b] = _MERGED
        weights[a] += weights[b]
        fraction, weights[b], squared_distance = weights[b] / weights[a], 0, 0.0
        for column in range(means.shape[1]):
            difference = means[b, column] - means[a, column]
            means[a, column] += fraction * difference
            squared_distance += difference * difference
        variances[a] = (1 - fraction) * (variances[a] + fraction * squared_distance)
        variances[a] += fraction * variances[b]
        next_members[last_members[a]], last_members[a] = b, last_members[b]
        sizes[a] += sizes[b]
        merge += 1

    for index in range(len(active)):
        if nearest[active[index]] >= 0 and nearest[nearest[active[index]]] == _MERGED:
            nearest[active[index]] = _UNKNOWN
    kept_count = 0
    for index in range(len(active)):
        active[kept_count] = cluster = active[index]
        nearest[cluster] = max(nearest[cluster], _UNKNOWN)
        kept_count += weights[cluster] > 0
    return merge - first
