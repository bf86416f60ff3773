"""Lower bounds on Euclidean distances from float32 dot products, to skip rows before a search.

A dot product in float32 costs a quarter of a direct difference in float64. The squared norms are
reduced by a bound on all rounding errors (Higham, "Accuracy and stability of numerical algorithms",
2002, section 3.1), so no row within the limit is skipped, and the search stays exact. The filter
takes 4 bytes per element.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, allocate_aligned
from covey.compute.jit import borrowing_kernel, inline_kernel, inner_kernel

FILTER_LANES = v.get_lane_count(np.float32)
BLOCK_ROWS = 4 * FILTER_LANES  # One call of `find_candidate_leaves` tests this many rows.
_SAMPLED_ROWS = 31
_MAX_SQUARED_NORM = 1e30  # A larger row could overflow, so it always passes.
_MIN_DEVIATION, _UNDERFLOW_TOLERANCE = 1e-150, 1e-30


class DistanceFilter(NamedTuple):
    """Centered and scaled rows. A filter without tiles is disabled."""

    # One tile per vector of rows: the columns times -2, then the reduced squared norms.
    tiles: Floats
    origin: Floats
    scale: float
    norm_factor: float  # 1 minus the relative rounding error.
    tolerance: float  # Added to each scaled limit.


DISABLED_FILTER = DistanceFilter(np.empty((0, 0), np.float32), np.empty(0), 1.0, 1.0, 0.0)


def allocate_filter(points: Floats, tolerance: float = 0) -> DistanceFilter:
    """Return a filter for `fill_filter` to complete. It adds `tolerance` to each squared limit."""
    row_count, column_count = points.shape
    sample = points[:: 1 + row_count // _SAMPLED_ROWS].astype(np.float64)
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    deviations = np.sort(np.abs(sample - origin).max(axis=1))
    scale = 1 / max(float(deviations[len(sample) // 2] or deviations[-1] or 1), _MIN_DEVIATION)
    tile_count = (row_count + BLOCK_ROWS) // FILTER_LANES + 1
    tiles = allocate_aligned((tile_count, (column_count + 1) * FILTER_LANES), np.float32)
    tiles[row_count // FILTER_LANES :] = 0
    tolerance += column_count * float(np.finfo(points.dtype).tiny)
    return DistanceFilter(
        tiles,
        origin,
        scale,
        1 - (2 * column_count + 8) * float(np.finfo(np.float32).eps),
        tolerance * scale * scale + _UNDERFLOW_TOLERANCE,
    )


@borrowing_kernel
def fill_filter(
    distance_filter: DistanceFilter, points: Floats, start: int, stop: int, scratch: Floats
) -> None:
    """Store `points[start:stop]` from the first tile that begins at or after position `start`."""
    tiles, column_count = distance_filter.tiles, points.shape[1]
    lanes = v.count_lanes(tiles)
    for first in range(start, stop, lanes):
        tile = np.uintp((first + lanes - 1) // lanes)
        for lane in range(lanes):
            encode_query(distance_filter, points, min(first + lane, stop - 1), scratch, 0)
            for column in range(column_count):
                v.disable_unrolling()
                tiles[tile, np.uintp(column * lanes + lane)] = -2 * scratch[0, column]
            tiles[tile, np.uintp(column_count * lanes + lane)] = scratch[0, column_count]


@inner_kernel
def encode_query(
    distance_filter: DistanceFilter, points: Floats, row: int, out: Floats, lane: int
) -> None:
    """Write `points[row]` and its reduced squared norm to the float32 row `out[lane]`."""
    norm, column_count = 0.0, len(distance_filter.origin)
    for column in range(column_count):
        value = points[np.uintp(row), column] - distance_filter.origin[column]
        value *= distance_filter.scale
        out[np.uintp(lane), column] = value
        norm += value * value
    out[np.uintp(lane), np.uintp(column_count)] = (
        norm * distance_filter.norm_factor if norm <= _MAX_SQUARED_NORM else np.nan
    )


@inline_kernel
def find_candidate_leaves(
    distance_filter: DistanceFilter,
    queries: Floats,
    lane: int,
    limit: float,
    start: int,
    leaf_size: int,
) -> int:
    """Return a mask of the block's leaves that may have a row within `limit` of `queries[lane]`.

    The block starts at position `start`, and `limit` is a squared distance.
    """
    tiles, column_count = distance_filter.tiles, len(distance_filter.origin)
    lanes, stride = v.count_lanes(tiles), tiles.shape[1]
    offset = (start + lanes - 1) // lanes * stride
    end = offset + column_count * lanes
    a, b = v.load(tiles, end), v.load(tiles, end + stride)
    c, d = v.load(tiles, end + 2 * stride), v.load(tiles, end + 3 * stride)
    for column in range(column_count):
        v.disable_unrolling()
        value = queries[np.uintp(lane), column]
        a = v.fma(v.load(tiles, offset), value, a)
        b = v.fma(v.load(tiles, offset + stride), value, b)
        c = v.fma(v.load(tiles, offset + 2 * stride), value, c)
        d = v.fma(v.load(tiles, offset + 3 * stride), value, d)
        offset += lanes
    threshold = limit * distance_filter.scale * distance_filter.scale + distance_filter.tolerance
    threshold -= queries[np.uintp(lane), np.uintp(column_count)]
    # The NaN norm of a huge row or query fails every comparison, so the row passes.
    leaf_mask, leaves_per_vector = 0, lanes // leaf_size
    for vector in (d, c, b, a):
        row_mask = ~v.to_bitmask(vector > threshold)
        for leaf in range(leaves_per_vector - 1, -1, -1):
            leaf_rows = row_mask >> (leaf * leaf_size) << (64 - leaf_size)
            leaf_mask = 2 * leaf_mask + (leaf_rows != 0)
    return leaf_mask
