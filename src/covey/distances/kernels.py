"""The tiled kernel that computes every dense distance.

A tile stores one row per SIMD lane, in column-major order, so vectors are full even with two
columns. Differences are computed directly, because expanding the square loses precision on data far
from the origin.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats
from covey.compute.jit import dispatch_on_type, inline_kernel, inner_kernel, kernel
from covey.distances.dtw import compute_dtw_distances

# Reductions over the per-column differences. DTW sums squares along the best alignment of columns.
SUM_SQUARES, SUM_ABSOLUTE, MAX_ABSOLUTE, CLIPPED_MEAN, PRECOMPUTED, DTW = range(6)
# Transforms applied to the reduced value.
IDENTITY, SQRT, HALVE, CHORD_TO_ARC = range(4)


class DistanceSpec(NamedTuple):
    """A distance metric in the form that kernels accept."""

    reduction: int
    transform: int
    # CLIPPED_MEAN: a row of scales and a row of weights. PRECOMPUTED: the distance matrix, and each
    # point has one column, which is its index in that matrix. DTW: the window, as a 1 x 1 matrix.
    table: Floats


class DtwSpec(DistanceSpec):
    """The specification of DTW. As a separate type, it keeps other metrics from compiling DTW."""

    __slots__ = ()


def _run_dtw(
    spec: DistanceSpec, tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    compute_dtw_distances(int(spec.table[0, 0]), tile, points, start, stop, out)


def _skip_dtw(
    spec: DistanceSpec, tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    pass


# `compute_dtw_distances` with the window of a specification. `out` holds the cutoffs on entry.
compute_bounded_dtw = dispatch_on_type({DtwSpec: _run_dtw, DistanceSpec: _skip_dtw})


@inner_kernel
def allocate_scratch(count: int, reference: Floats) -> Floats:
    """Allocate `count` uninitialized, cache-line-aligned elements of `reference.dtype`."""
    buffer = np.empty(count + 16, reference.dtype)
    offset = (64 - np.int64(buffer.ctypes.data) % 64) % 64 // buffer.itemsize
    return buffer[offset : offset + count]


@inner_kernel
def fill_tile(points: Floats, start: int, stop: int, tile: Floats) -> None:
    """Copy `points[start:stop]` into a flat tile. Padding lanes repeat the last row."""
    lanes = v.count_lanes(points)
    for lane in range(lanes):
        row = min(start + lane, stop - 1)
        for column in range(points.shape[1]):
            tile[column * lanes + lane] = points[row, column]


@kernel
def pack_tiles(points: Floats) -> Floats:
    """Return all points as tiles, with shape (tile_count, column_count * lanes)."""
    lanes, (row_count, column_count) = v.count_lanes(points), points.shape
    tile_count = (row_count + lanes - 1) // lanes
    tiles = allocate_scratch(tile_count * column_count * lanes, points).reshape(
        tile_count, column_count * lanes
    )
    for index in range(tile_count):
        fill_tile(points, index * lanes, row_count, tiles[index])
    return tiles


@inline_kernel
def accumulate_difference(reduction: int, accumulator: Any, difference: Any) -> Any:
    """Add one column's `difference` to `accumulator` under `reduction`."""
    if reduction == SUM_ABSOLUTE:
        return accumulator + v.absolute(difference)
    if reduction == MAX_ABSOLUTE:
        return v.maximum(accumulator, v.absolute(difference))
    return v.fma(difference, difference, accumulator)


@inline_kernel
def _reduce_columns(
    reduction: int, tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    # Processing four points at once reuses each load and hides arithmetic latency.
    lanes, last = v.count_lanes(tile), stop - 1
    for a in range(start, stop, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a = sum_b = sum_c = sum_d = v.splat(tile, 0)
        for column in range(points.shape[1]):
            v.disable_unrolling()
            values = v.load(tile, column * lanes)
            sum_a = accumulate_difference(reduction, sum_a, values - points[np.uintp(a), column])
            sum_b = accumulate_difference(reduction, sum_b, values - points[np.uintp(b), column])
            sum_c = accumulate_difference(reduction, sum_c, values - points[np.uintp(c), column])
            sum_d = accumulate_difference(reduction, sum_d, values - points[np.uintp(d), column])
        v.store(out, (a - start) * lanes, sum_a)
        v.store(out, (b - start) * lanes, sum_b)
        v.store(out, (c - start) * lanes, sum_c)
        v.store(out, (d - start) * lanes, sum_d)


@inline_kernel
def compute_squared_distances(
    tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    """Specialize `compute_tile_distances` to squared Euclidean, which compiles much faster."""
    _reduce_columns(SUM_SQUARES, tile, points, start, stop, out)


@inline_kernel
def _compute_clipped_mean(tile: Floats, points: Floats, point: int, table: Floats) -> Any:
    """Return Gower's distance. Clipping at 1 puts any two unequal codes at distance 1."""
    lanes = v.count_lanes(tile)
    weighted_sum = weight_sum = v.splat(tile, 0)
    for column in range(points.shape[1]):
        difference = v.absolute(v.load(tile, column * lanes) - points[point, column])
        is_present = difference == difference
        clipped = v.minimum(difference * table[0, column], 1)
        weighted_sum = v.select(
            is_present, v.fma(clipped, table[1, column], weighted_sum), weighted_sum
        )
        weight_sum = v.select(is_present, weight_sum + table[1, column], weight_sum)
    return v.select(weight_sum > 0, weighted_sum / weight_sum, 1)


@inner_kernel
def compute_tile_distances(
    spec: DistanceSpec, tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    """Write one vector of distances to the tile's rows for each of `points[start:stop]`."""
    lanes, count = v.count_lanes(tile), stop - start
    if spec.reduction == SUM_SQUARES:
        compute_squared_distances(tile, points, start, stop, out)
    elif spec.reduction == SUM_ABSOLUTE:
        _reduce_columns(SUM_ABSOLUTE, tile, points, start, stop, out)
    elif spec.reduction == MAX_ABSOLUTE:
        _reduce_columns(MAX_ABSOLUTE, tile, points, start, stop, out)
    elif spec.reduction == CLIPPED_MEAN:
        for index in range(count):
            v.store(
                out,
                index * lanes,
                _compute_clipped_mean(tile, points, start + index, spec.table),
            )
    elif spec.reduction == DTW:
        for index in range(count):
            v.store(out, index * lanes, v.splat(tile, np.inf))
        compute_bounded_dtw(spec, tile, points, start, stop, out)
    else:
        for index in range(count):
            column = int(points[start + index, 0])
            for lane in range(lanes):
                out[index * lanes + lane] = spec.table[int(tile[lane]), column]

    if spec.transform == SQRT:
        for index in range(count):
            v.store(out, index * lanes, v.sqrt(v.load(out, index * lanes)))
    elif spec.transform == HALVE:
        for index in range(count):
            v.store(out, index * lanes, v.load(out, index * lanes) * 0.5)
    elif spec.transform == CHORD_TO_ARC:
        for index in range(count * lanes):
            out[index] = 2 * np.arcsin(min(1.0, np.sqrt(out[index]) / 2))
