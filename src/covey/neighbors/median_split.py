"""The median splits that sort rows into the leaves of a k-d tree.

A histogram of the split column isolates the few rows near the median, and quickselect orders only
those. Each level takes linear time and memory.
"""

from typing import Any

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrowing_kernel, inline_kernel, inner_kernel

_SAMPLED_ROWS = 32  # Sample size for choosing a node's split axis.
_MAX_BINS = 1024
# In standard deviations. A median lies within one of the mean. The end bins take all other rows.
_HISTOGRAM_RADIUS = 1.25


def split_nodes(
    points: Floats, rows: Ints, spans: Ints, split_axes: Ints, root: int, level_count: int
) -> None:
    """Split `level_count` levels from node `root` down, reordering its indices into `points`."""
    bins, scratch = np.empty(len(rows), np.uint16), np.empty(len(rows), np.int64)
    counts, keys = np.empty(_MAX_BINS, np.int64), np.empty(len(rows), points.dtype)
    _split_nodes(points, rows, spans, split_axes, root, level_count, bins, scratch, counts, keys)


@borrowing_kernel
def _split_nodes(
    points: Floats,
    rows: Ints,
    spans: Ints,
    split_axes: Ints,
    root: int,
    level_count: int,
    bins: Ints,
    scratch: Ints,
    counts: Ints,
    keys: Floats,
) -> None:
    for level in range(level_count):
        for node in range(root << level, min((root + 1) << level, len(split_axes))):
            start, stop = spans[node, 0] - spans[root, 0], spans[node, 1] - spans[root, 0]
            middle = spans[2 * node, 1] - spans[root, 0]
            axis, mean, deviation = _find_split_axis(points, rows, start, stop)
            split_axes[node] = axis

            bin_count = min(stop - start, _MAX_BINS)
            for index in range(bin_count):
                counts[index] = 0
            low = mean - _HISTOGRAM_RADIUS * deviation
            scale, last_bin = bin_count / (2 * _HISTOGRAM_RADIUS * deviation), bin_count - 1.0
            for position in range(np.uintp(start), np.uintp(stop)):
                offset = (points[np.uintp(rows[position]), np.uintp(axis)] - low) * scale
                offset = offset if offset > 0 else 0.0  # Also for NaN, if `deviation` is 0.
                bins[position] = np.int64(offset if offset < last_bin else last_bin)
            # A separate loop: a store whose address is computed late can stall the next loads.
            for position in range(np.uintp(start), np.uintp(stop)):
                v.disable_unrolling()
                counts[bins[position]] += 1
            median_bin, bin_stop = 0, start + counts[0]
            while bin_stop < middle:
                median_bin += 1
                bin_stop += counts[np.uintp(median_bin)]

            bin_start = _partition_by_bin(rows, bins, scratch, start, stop, median_bin)
            if middle < bin_stop:
                for position in range(bin_start, bin_stop):
                    v.disable_unrolling()
                    keys[np.uintp(position)] = points[np.uintp(rows[np.uintp(position)]), axis]
                _select_median(keys, rows, bin_start, bin_stop, middle)


@inner_kernel
def _find_split_axis(points: Floats, rows: Ints, start: int, stop: int) -> tuple[int, float, float]:
    """Return the column of highest variance in a sample, with its mean and standard deviation."""
    step = max(1, (stop - start) // _SAMPLED_ROWS)
    sample_size = min(stop - start, _SAMPLED_ROWS)
    best_column, best_mean, max_variance, inverse_size = 0, 0.0, -1.0, 1 / sample_size
    for column in range(points.shape[1]):
        origin = points[np.uintp(rows[start]), column]
        total = total_squares = 0.0
        for index in range(1, sample_size):
            value = points[np.uintp(rows[np.uintp(start + index * step)]), column] - origin
            total += value
            total_squares += value * value
        variance = total_squares - total * (total * inverse_size)
        if variance > max_variance:
            best_column, best_mean, max_variance = column, origin + total * inverse_size, variance
    return best_column, best_mean, np.sqrt(max_variance * inverse_size)


@inline_kernel
def _partition_by_bin(
    rows: Ints, bins: Ints, scratch: Ints, start: int, stop: int, pivot_bin: int
) -> int:
    """Order the rows as below, in and above `pivot_bin`, and return where that bin starts.

    The partition is stable, so that the rows of a node are read in memory order.
    """
    below, inside, above = start, stop - start - 1, 0
    for position in range(np.uintp(start), np.uintp(stop)):
        row, row_bin = rows[position], bins[position]
        rows[np.uintp(below)] = scratch[np.uintp(inside)] = scratch[np.uintp(above)] = row
        below += row_bin < pivot_bin
        inside -= row_bin == pivot_bin
        above += row_bin > pivot_bin
    for index in range(stop - above - below):
        v.disable_unrolling()
        rows[np.uintp(below + index)] = scratch[np.uintp(stop - start - 1 - index)]
    for index in range(above):
        v.disable_unrolling()
        rows[np.uintp(stop - above + index)] = scratch[np.uintp(index)]
    return below


@inner_kernel
def _select_median(keys: Floats, rows: Ints, start: int, stop: int, middle: int) -> None:
    """Quickselect: reorder so that no key before `middle` exceeds a key at or after it."""
    random_state = start
    while start < middle < stop:
        random_state = (random_state * 1103515245 + 12345) & 0x7FFFFFFF
        third = (stop - start) // 3
        first = start + (random_state * third >> 31)
        a, b, c = keys[first], keys[first + third], keys[first + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        boundary = _partition_keys(keys, rows, start, stop, pivot, False)
        if boundary == start:
            start = _partition_keys(keys, rows, start, stop, pivot, True)
        elif boundary <= middle:
            start = boundary
        else:
            stop = boundary


@inline_kernel
def _partition_keys(
    keys: Floats, rows: Ints, start: int, stop: int, pivot: Any, equal: bool
) -> int:
    """Move the keys below `pivot`, or those `equal` to it, to the front without branching."""
    boundary = start
    for position in range(start, stop):
        source, target = np.uintp(position), np.uintp(boundary)
        key, row = keys[source], rows[source]
        keys[source], rows[source] = keys[target], rows[target]
        keys[target], rows[target] = key, row
        boundary += key == pivot if equal else key < pivot
    return boundary
