"""Indexing and sorting of large arrays on the thread pool. NumPy releases the GIL in each part."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey.compute import threads
from covey.compute.arrays import Floats, Ints

ROWS_PER_SPAN = 1 << 15  # For passes that do a few operations per row.


def take_rows[Scalar: np.generic](values: NDArray[Scalar], indices: Ints) -> NDArray[Scalar]:
    """Return `values[indices]`. The `indices` must be in range, and may be negative."""
    if len(indices) <= ROWS_PER_SPAN or not values.flags.carray:  # `take` would copy `values`.
        return values.take(indices, axis=0)
    out = np.empty((len(indices), *values.shape[1:]), values.dtype)
    threads.map_spans(
        lambda start, stop: values.take(indices[start:stop], 0, out[start:stop], "wrap"),
        len(indices),
        ROWS_PER_SPAN,
    )
    return out


def argsort_floats(values: Floats) -> Ints:
    """Return `np.argsort(values, kind="stable")` for a 1-D array.

    Each index replaces the lowest bits of its value, because sorting such keys is several times
    faster than an indirect sort. A last pass orders the values that differ only in those bits.
    """
    if len(values) <= ROWS_PER_SPAN // 16:
        return values.argsort(kind="stable")
    keys, index_mask = np.empty(len(values), np.int64), (1 << len(values).bit_length()) - 1

    def encode_keys(start: int, stop: int) -> None:
        span_values = values[start:stop].astype(np.float64) + 0.0  # Converts -0.0 to 0.0.
        span_values[np.isnan(span_values)] = np.nan  # Clears the sign bit.
        bits = span_values.view(np.int64)
        bits ^= (bits >> 63) & np.iinfo(np.int64).max  # Negative floats descend as integers.
        np.bitwise_or(bits & ~index_mask, np.arange(start, stop), out=keys[start:stop])

    def split_at_median(part: Any) -> tuple[Any, Any]:
        part.partition(len(part) // 2)
        return part[: len(part) // 2], part[len(part) // 2 :]

    def sort_part(part: Any) -> None:
        part.sort()
        part &= index_mask

    threads.map_spans(encode_keys, len(values), ROWS_PER_SPAN)
    parts = [keys]
    while len(parts[0]) > ROWS_PER_SPAN:
        parts = [half for halves in threads.map_items(split_at_median, parts) for half in halves]
    threads.map_items(sort_part, parts)
    sorted_values = take_rows(values, keys)
    if (sorted_values[:-1] <= sorted_values[1:]).all():
        return keys
    return take_rows(keys, sorted_values.argsort(kind="stable"))  # Linear on nearly sorted input.
