"""Deduplication of rows, in a sorted order that is independent of the input order."""

import numpy as np

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import inline_kernel, kernel
from covey.compute.parallel_arrays import argsort_floats
from covey.distances.metric import MetricSpace
from covey.errors import InputError


def find_unique_rows(points: Floats, weights: Floats | None) -> tuple[Ints, Ints, Floats]:
    """Return the unique rows' first indices, the inverse indices and the total weights.

    The unique rows are in lexicographic order.
    """
    order, inverse = argsort_floats(points[:, 0]), np.empty(len(points), np.int64)
    first_indices = order[
        : _sort_and_deduplicate(as_kernel_array(points, np.float64), order, inverse)
    ]
    return first_indices, inverse, np.bincount(inverse, weights).astype(np.float64, copy=False)


@kernel
def _sort_and_deduplicate(points: Floats, order: Ints, inverse: Ints) -> int:
    """Move each unique row's first index to the front of `order`, and return their count.

    `order` must be sorted by the first column. Ties are sorted by multikey quicksort (Bentley and
    Sedgewick 1997).
    """
    row_count, column_count = points.shape
    # Indexed by the start of each range of tied rows: its end, and the next column to compare.
    stops, next_columns = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    start = unique_count = 0
    for index in range(1, row_count + 1):
        if index == row_count or _is_less(points[order[start], 0], points[order[index], 0]):
            stops[start], next_columns[start], start = index, 1, index
    start, random_state = 0, 1
    while start < row_count:
        stop, column = stops[start], next_columns[start]
        if stop == start + 1 or column == column_count:
            first = order[start]
            for index in range(start, stop):
                inverse[order[index]], first = unique_count, min(first, order[index])
            order[unique_count], unique_count, start = first, unique_count + 1, stop
            continue
        random_state = (random_state * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = points[order[start + (random_state * (stop - start) >> 31)], column]
        low, index, high = start, start, stop
        while index < high:
            row = order[index]
            if _is_less(pivot, points[row, column]):
                high -= 1
                order[index], order[high] = order[high], row
                continue
            if _is_less(points[row, column], pivot):
                order[index], order[low] = order[low], row
                low += 1
            index += 1
        stops[start] = low
        stops[low], next_columns[low] = high, column + 1
        if high < stop:
            stops[high], next_columns[high] = stop, column
    return unique_count


@inline_kernel
def _is_less(a: float, b: float) -> bool:
    """Compare in NumPy's sort order, in which NaNs are equal and last."""
    return a == a and not a >= b


def find_unique_weighted_rows(space: MetricSpace, weights: Floats | None) -> tuple[Ints, Floats]:
    """Return one row index per unique point with positive weight, and its total weight.

    A method that fits these treats a weight of 2 and a repeated row identically.
    """
    if weights is None:
        return find_unique_rows(space.points, None)[::2]
    active_indices = np.flatnonzero(weights)
    rows, _, unique_weights = find_unique_rows(
        space.points[active_indices], weights[active_indices]
    )
    return active_indices[rows], unique_weights


def validate_cluster_count(nonempty_count: int, k: int) -> None:
    if nonempty_count < k:
        raise InputError(
            f"Cannot form k={k} clusters: the rows have only {nonempty_count} distinct values. "
            "Decrease k."
        )
