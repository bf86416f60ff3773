"""The nearest-neighbor chain algorithm on candidate lists, for average and complete linkage.

It performs every merge that the lists prove correct. A merge combines two lists into lower bounds,
and a distance is computed only when its bound is the minimum of a list. A cluster is blocked when
its nearest neighbor might be absent from its list.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrow_arrays, inline_kernel, inner_kernel, kernel
from covey.methods.hierarchical.candidate_lists import CandidateLists, ClusteredRows
from covey.methods.hierarchical.cluster_distance import (
    DistanceWorkspace,
    allocate_workspace,
    compute_cluster_distance,
)
from covey.neighbors.union_find import find_root

_WORK_PER_CALL = 1 << 27
# A tie with the unlisted bound must not block, or a pass could merge nothing.
_TIE_TOLERANCE = 1 + 1e-13
_MAX_TIE_EVALUATIONS = 4
_NONE_NEARER, _BLOCKED = -1, -2
_MERGES, _DEPTH, _CURSOR, _LIST_END, _WORK = range(5)

_CLUSTER_DTYPE = np.dtype(
    [
        *((name, np.float64) for name in ("weight", "unlisted_bound", "height")),
        ("blocked_above", np.float64),  # In this pass, it cannot merge above this height.
        # The range of its candidate list.
        *((name, np.int64) for name in ("start", "stop")),
        ("member_count", np.int64),  # The number of initial clusters that it contains.
        # A linked list of those.
        *((name, np.int64) for name in ("first", "last", "next")),
        # Scratch for `_refresh_list`: this cluster's entry, and how much of it the entries cover.
        *((name, np.int64) for name in ("entry", "covered_count")),
        ("covered_weight", np.float64),
        ("on_chain", np.int64),
    ]
)


class _ChainState(NamedTuple):
    """The state of one pass. Merge i creates cluster `len(lists.unlisted_bounds) + i`."""

    clusters: Any  # Records of _CLUSTER_DTYPE.
    parents: Ints
    merged_pairs: Ints
    chain: Ints
    chain_distances: Floats  # From each cluster on the chain to its predecessor.
    counters: Ints


def merge_from_candidate_lists(
    clustered_rows: ClusteredRows, lists: CandidateLists, heights: Floats, min_clusters: int
) -> tuple[Ints, Floats]:
    """Merge while more than `min_clusters` remain and the lists prove the merges correct.

    Return each merge's pair of initial clusters, one from each side, and its height.
    """
    cluster_count = len(lists.unlisted_bounds)
    clusters = np.zeros(2 * cluster_count, _CLUSTER_DTYPE)
    clusters["entry"], clusters["next"], clusters["blocked_above"] = -1, -1, np.inf
    initial_clusters = clusters[:cluster_count]
    initial_clusters["weight"] = np.add.reduceat(
        clustered_rows.weights, clustered_rows.offsets[:-1]
    )
    (
        initial_clusters["unlisted_bound"],
        initial_clusters["height"],
        initial_clusters["member_count"],
    ) = lists.unlisted_bounds, heights, 1
    initial_clusters["first"] = initial_clusters["last"] = np.arange(cluster_count)
    initial_clusters["start"] = np.arange(cluster_count) * lists.length
    initial_clusters["stop"] = initial_clusters["start"] + lists.length
    counters = np.array([0, 0, 0, cluster_count * lists.length, 0])
    chain, merged_pairs = (
        np.empty(cluster_count, np.int64),
        np.empty((cluster_count - min_clusters, 2), np.int64),
    )
    state = _ChainState(
        clusters,
        np.arange(2 * cluster_count),
        merged_pairs,
        chain,
        np.empty(cluster_count),
        counters,
    )
    workspace = allocate_workspace(clustered_rows)
    while not _follow_chains(clustered_rows, lists, state, workspace, _WORK_PER_CALL):
        pass
    return merged_pairs[: counters[_MERGES]], clusters["height"][
        cluster_count : cluster_count + counters[_MERGES]
    ]


@kernel
def _follow_chains(
    clustered_rows: ClusteredRows,
    lists: CandidateLists,
    state: _ChainState,
    workspace: DistanceWorkspace,
    max_work: int,
) -> bool:
    """Do about `max_work` operations. Return True when no further merge is possible."""
    clustered_rows, lists, state, workspace = borrow_arrays(
        (clustered_rows, lists, state, workspace)
    )
    clusters, parents, merged_pairs, chain, chain_distances, counters = state
    cluster_count, depth = len(lists.unlisted_bounds), counters[_DEPTH]
    counters[_WORK] = 0
    while counters[_WORK] < max_work:
        if counters[_MERGES] == len(merged_pairs):
            return True
        if depth:
            nearest, distance = _find_nearest_cluster(
                clustered_rows,
                lists,
                state,
                workspace,
                chain[depth - 1],
                chain_distances[depth - 1],
            )
        else:
            nearest, distance = counters[_CURSOR], np.inf
            if nearest == cluster_count + counters[_MERGES]:
                return True
            counters[_CURSOR] += 1
            if parents[nearest] != nearest or clusters[nearest].blocked_above < np.inf:
                continue
        if nearest == _NONE_NEARER:
            depth -= 2
            _merge_clusters(
                lists, state, clustered_rows.is_complete, chain[depth], chain[depth + 1], distance
            )
        elif nearest == _BLOCKED or distance > clusters[nearest].blocked_above * _TIE_TOLERANCE:
            while depth:
                depth -= 1
                clusters[chain[depth]].on_chain, clusters[chain[depth]].blocked_above = 0, distance
                distance = chain_distances[depth]
        else:
            chain[depth], chain_distances[depth], clusters[nearest].on_chain = nearest, distance, 1
            depth += 1
    counters[_DEPTH] = depth
    return False


@inner_kernel
def _find_nearest_cluster(
    clustered_rows: ClusteredRows,
    lists: CandidateLists,
    state: _ChainState,
    workspace: DistanceWorkspace,
    cluster: int,
    max_distance: float,
) -> tuple[int, float]:
    """Return the nearest cluster under `max_distance` (or a sentinel), and its distance."""
    neighbors, lower_bounds, is_exact, _, _ = lists
    clusters, record = state.clusters, state.clusters[cluster]
    _refresh_list(lists, state, clustered_rows.is_complete, cluster)
    unlisted_bound, left_count, tie_count = record.unlisted_bound * _TIE_TOLERANCE, 0, 0
    cutoff = min(max_distance, unlisted_bound)
    while True:
        best_entry, min_bound = -1, max_distance
        for entry in range(record.start, record.stop):
            # By reducibility, no cluster on the chain is nearer to its top than the predecessor.
            if (
                lower_bounds[np.uintp(entry)] < min_bound
                and not clusters[neighbors[entry]].on_chain
            ):
                best_entry, min_bound = entry, lower_bounds[entry]
        state.counters[_WORK] += record.stop - record.start
        if min_bound > unlisted_bound:
            return _BLOCKED, record.unlisted_bound
        if best_entry < 0:
            return _NONE_NEARER, max_distance
        if is_exact[best_entry]:
            return neighbors[best_entry], min_bound
        # Only an exact tie with the unlisted bound could still merge.
        tie_count += min_bound >= record.unlisted_bound
        if tie_count > _MAX_TIE_EVALUATIONS:
            return _BLOCKED, record.unlisted_bound
        left_count = left_count or _gather_rows(
            clustered_rows.offsets, clusters, cluster, workspace.left
        )
        right_count = _gather_rows(
            clustered_rows.offsets, clusters, neighbors[best_entry], workspace.right
        )
        lower_bounds[best_entry], is_exact[best_entry] = compute_cluster_distance(
            clustered_rows, workspace, left_count, right_count, cutoff
        )
        cutoff = min(cutoff, lower_bounds[best_entry])
        state.counters[_WORK] += (left_count * right_count // 8 + 32) * clustered_rows.points.shape[
            1
        ]


@inner_kernel
def _gather_rows(starts: Ints, clusters: Any, cluster: int, out: Ints) -> int:
    member, row_count = clusters[cluster].first, 0
    for _ in range(clusters[cluster].member_count):
        for row in range(starts[member], starts[member + 1]):
            out[row_count] = row
            row_count += 1
        member = clusters[member].next
    return row_count


@inline_kernel
def _combine_distances(
    is_complete: bool, a: float, a_weight: float, b: float, b_weight: float
) -> float:
    """Return the distance to the union of two clusters, from the distance to each."""
    if is_complete or a == b:
        return max(a, b)
    return (a * a_weight + b * b_weight) / (a_weight + b_weight)


@inner_kernel
def _refresh_list(
    lists: CandidateLists, state: _ChainState, is_complete: bool, cluster: int
) -> None:
    """Update the list of `cluster` to one entry per current cluster."""
    neighbors, lower_bounds, is_exact, _, _ = lists
    clusters, record = state.clusters, state.clusters[cluster]
    write_index = record.start
    for entry in range(record.start, record.stop):
        part, root = clusters[neighbors[entry]], find_root(state.parents, int(neighbors[entry]))
        if root == cluster:
            continue
        root_record = clusters[root]
        root_entry = root_record.entry
        if root_entry < 0:
            neighbors[write_index], lower_bounds[write_index], is_exact[write_index] = (
                root,
                lower_bounds[entry],
                is_exact[entry],
            )
            root_record.entry, root_record.covered_count, root_record.covered_weight = (
                write_index,
                part.member_count,
                part.weight,
            )
            write_index += 1
        else:
            lower_bounds[root_entry] = _combine_distances(
                is_complete,
                lower_bounds[root_entry],
                root_record.covered_weight,
                lower_bounds[entry],
                part.weight,
            )
            is_exact[root_entry] &= is_exact[entry]
            root_record.covered_count += part.member_count
            root_record.covered_weight += part.weight
    record.stop = write_index
    for entry in range(record.start, record.stop):
        root_record = clusters[neighbors[entry]]
        root_record.entry = -1
        if root_record.covered_count < root_record.member_count:
            uncovered_weight = max(0.0, root_record.weight - root_record.covered_weight)
            lower_bounds[entry] = _combine_distances(
                is_complete,
                lower_bounds[entry],
                root_record.covered_weight,
                record.unlisted_bound,
                uncovered_weight,
            )
            is_exact[entry] = False


@inner_kernel
def _merge_clusters(
    lists: CandidateLists, state: _ChainState, is_complete: bool, a: int, b: int, height: float
) -> None:
    """Merge `a` and `b`. The list of `b` must be up to date."""
    neighbors, lower_bounds, is_exact, _, _ = lists
    clusters, parents, merged_pairs, _, _, counters = state
    merged = len(lists.unlisted_bounds) + counters[_MERGES]
    left, right, new = clusters[a], clusters[b], clusters[merged]
    _refresh_list(lists, state, is_complete, a)
    if counters[_LIST_END] + len(lists.unlisted_bounds) > len(neighbors):
        counters[_LIST_END] = _compact_lists(lists, clusters, parents, merged)
    new.start = end = counters[_LIST_END]
    for entry in range(right.start, right.stop):
        clusters[neighbors[entry]].entry = entry
    for entry in range(left.start, left.stop):
        right_entry, clusters[neighbors[entry]].entry = clusters[neighbors[entry]].entry, -1
        right_bound = right.unlisted_bound if right_entry < 0 else lower_bounds[right_entry]
        lower_bounds[end] = _combine_distances(
            is_complete, lower_bounds[entry], left.weight, right_bound, right.weight
        )
        neighbors[end], is_exact[end] = (
            neighbors[entry],
            right_entry >= 0 and is_exact[entry] and is_exact[right_entry],
        )
        end += neighbors[entry] != b
    for entry in range(right.start, right.stop):
        if clusters[neighbors[entry]].entry >= 0:
            lower_bounds[end] = _combine_distances(
                is_complete, left.unlisted_bound, left.weight, lower_bounds[entry], right.weight
            )
            neighbors[end], is_exact[end], clusters[neighbors[entry]].entry = (
                neighbors[entry],
                False,
                -1,
            )
            end += neighbors[entry] != a
    new.stop = counters[_LIST_END] = end
    new.unlisted_bound = _combine_distances(
        is_complete, left.unlisted_bound, left.weight, right.unlisted_bound, right.weight
    )
    # Keep heights monotonic despite rounding.
    new.height = max(height, max(left.height, right.height))
    new.weight, new.member_count = (
        left.weight + right.weight,
        left.member_count + right.member_count,
    )
    new.first, clusters[left.last].next, new.last = (
        left.first,
        right.first,
        right.last,
    )
    merged_pairs[counters[_MERGES], 0], merged_pairs[counters[_MERGES], 1] = (
        left.first,
        right.first,
    )
    parents[a] = parents[b] = merged
    counters[_MERGES] += 1


@inner_kernel
def _compact_lists(lists: CandidateLists, clusters: Any, parents: Ints, cluster_count: int) -> int:
    """Move the live lists to the front of the buffer, and return the end offset."""
    neighbors, lower_bounds, is_exact, _, _ = lists
    end = 0
    for cluster in range(cluster_count):
        if parents[cluster] == cluster:
            start, clusters[cluster].start = clusters[cluster].start, end
            for entry in range(start, clusters[cluster].stop):
                neighbors[end], lower_bounds[end], is_exact[end] = (
                    neighbors[entry],
                    lower_bounds[entry],
                    is_exact[entry],
                )
                end += 1
            clusters[cluster].stop = end
    return end
