"""Concurrent union-find for kernels, and the single-linkage matrix that it builds from a tree.

`parents` starts as `np.arange(count)` with dtype int64. A set's root is its lowest member. Several
threads may update one array concurrently: Anderson and Woll, "Wait-free parallel algorithms for the
union-find problem", 1991.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN
from covey.errors import InputError

_PREFETCH_STEPS = 8


@inline_kernel
def find_root(parents: Ints, member: int) -> int:
    """Return the root of the set that contains `member`, with path halving."""
    while True:
        parent = parents[np.uintp(member)]
        grandparent = parents[np.uintp(parent)]
        if grandparent == parent:
            return parent
        parents[np.uintp(member)] = grandparent
        member = grandparent


@inline_kernel
def union_sets(parents: Ints, a: int, b: int) -> bool:
    """Merge the sets of `a` and `b`. Return False if they were already the same set."""
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b:
            return False
        if _try_set_parent(parents, max(a, b), min(a, b)):
            return True


@kernel
def compress_paths(parents: Ints) -> None:
    """Point every member directly at its root."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]


@intrinsic
def _try_set_parent(typing_context: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Compare-and-swap the parent of `root`. Return False if it is no longer a root."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(parents)(context, builder, args[0]).data
        swap = builder.cmpxchg(builder.gep(data, [args[1]]), args[1], args[2], "seq_cst")
        return builder.extract_value(swap, 1)

    if parents.dtype != types.int64 or parents.layout != "C":
        return None
    return types.boolean(parents, types.int64, types.int64), generate_code


def build_linkage_matrix(sources: Ints, targets: Ints, lengths: Floats) -> Floats:
    """Return SciPy's linkage matrix for n - 1 edges over n rows, merged in the given order.

    Time is near-linear and memory is linear.
    """
    linkage_matrix = np.empty((len(lengths), 4))
    # One compact record per row, because nearly every lookup misses the cache.
    sets = np.empty((len(lengths) + 1, 2), np.int32 if len(lengths) < 1 << 30 else np.int64)

    def initialize_span(start: int, stop: int) -> None:
        sets[start:stop, 0], sets[start:stop, 1] = ~np.arange(start, stop), 1
        linkage_matrix[start:stop, 2] = lengths[start:stop]

    threads.map_spans(initialize_span, len(sets), ROWS_PER_SPAN)
    sources, targets = (np.require(ends, np.int64, ["C", "W"]) for ends in (sources, targets))
    if not sources.shape == targets.shape == (len(lengths),) or not _fill_linkage_matrix(
        sources, targets, sets, linkage_matrix
    ):
        raise InputError("The edges do not form a spanning tree.")
    return linkage_matrix


@kernel
def _fill_linkage_matrix(sources: Ints, targets: Ints, sets: Ints, linkage_matrix: Floats) -> bool:
    """`sets` holds each row's parent or, for a root, the complement of its node and its size."""
    row_count, last = len(sets), len(sources) - 1
    for step in range(last + 1):
        if min(sources[step], targets[step]) < 0 or max(sources[step], targets[step]) >= row_count:
            return False
    for step in range(last + 1):
        far, near = min(step + 2 * _PREFETCH_STEPS, last), min(step + _PREFETCH_STEPS, last)
        for ends in (sources, targets):
            v.prefetch(sets, 2 * ends[np.uintp(far)])
            v.prefetch(sets, 2 * max(sets[np.uintp(ends[np.uintp(near)]), 0], 0))
        a, b = _find_set(sets, sources[step]), _find_set(sets, targets[step])
        if a == b:
            return False
        node_a, node_b, size = ~sets[a, 0], ~sets[b, 0], sets[a, 1] + sets[b, 1]
        linkage_matrix[step, 0], linkage_matrix[step, 1] = min(node_a, node_b), max(node_a, node_b)
        linkage_matrix[step, 3] = size
        root, child = (b, a) if sets[a, 1] < sets[b, 1] else (a, b)
        sets[child, 0], sets[root, 0], sets[root, 1] = root, ~(row_count + step), size
    return True


@inline_kernel
def _find_set(sets: Ints, row: int) -> Any:
    """Return the root of `row`. Union by size keeps each path shorter than log2 of the rows."""
    root = np.uintp(row)
    while sets[root, 0] >= 0:
        root = np.uintp(sets[root, 0])
    return root
