"""The symmetric distance matrix of one set of rows, with each pair computed or read once.

Matrix rows are padded to a multiple of the vector size. The padding is undefined.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.compute import memory, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import inline_kernel, inner_kernel, kernel
from covey.distances.kernels import (
    DistanceSpec,
    allocate_scratch,
    compute_tile_distances,
    pack_tiles,
)
from covey.distances.metric import MetricSpace

_BLOCK_SIZE = v.MAX_LANES  # Side of the blocks that are mirrored across the diagonal.
_WORK_PER_CALL = 1 << 23
# Allowance for an optional matrix: a fixed size plus a multiple of the input size.
MATRIX_BYTES, _MATRIX_BYTES_PER_INPUT_BYTE = 140e6, 16
_MIN_BYTES, _MAX_BYTES = 1 << 24, 1 << 29


class PrecomputedDistances(NamedTuple):
    """Precomputed distances: d(i, j) is `values[offsets[i] + j]` for j > i."""

    values: Floats
    offsets: Ints

    @classmethod
    def from_square(cls, matrix: Floats) -> PrecomputedDistances:
        return cls(matrix.ravel(), np.arange(0, matrix.size, matrix.shape[1]))

    @classmethod
    def from_condensed(cls, distances: Floats, row_count: int) -> PrecomputedDistances:
        return cls(distances, np.arange(row_count - 1, -1, -1).cumsum() - row_count)


def get_max_matrix_rows(points: Floats) -> int:
    """Return the largest matrix side that keeps memory linear in `points` and within budget."""
    byte_count = min(
        MATRIX_BYTES + _MATRIX_BYTES_PER_INPUT_BYTE * points.nbytes,
        _MAX_BYTES,
        8 * len(points) ** 2,
    )
    if byte_count > _MIN_BYTES:
        byte_count = min(byte_count, max(memory.get_budget() / 2, _MIN_BYTES))
    return math.isqrt(int(byte_count) // 8)


def get_row_stride(row_count: int) -> int:
    """Return the padded row length. Powers of two are avoided, because they alias in cache."""
    return -(-row_count // _BLOCK_SIZE) * _BLOCK_SIZE + 16


def allocate_square_matrix(row_count: int, dtype: Any = np.float64) -> Floats:
    out = allocate_aligned((row_count, get_row_stride(row_count)), dtype)
    # Pre-fault pages in parallel, or the first mirrored block would fault all of them.
    if out.nbytes > _MIN_BYTES:
        threads.map_spans(
            lambda start, stop: out[start:stop, ::512].fill(0), row_count, 4 * _BLOCK_SIZE
        )
    return out


def compute_square_matrix(space: MetricSpace) -> Floats:
    """Return the padded matrix of distances between all points of `space`."""
    points, tiles = space.points, pack_tiles(space.points)
    row_count, column_count = points.shape
    out = allocate_square_matrix(row_count, points.dtype)
    threads.map_spans(
        lambda start, stop: _fill_distances(space.spec, points, tiles, out, start, stop),
        row_count,
        _choose_span_size(row_count, column_count),
    )
    return out


def expand_to_square_matrix(distances: PrecomputedDistances) -> Floats:
    """Return the padded symmetric matrix of precomputed `distances`."""
    row_count = len(distances.offsets)
    out = allocate_square_matrix(row_count)
    threads.map_spans(
        lambda *span: _copy_distances(*distances, out, *span),
        row_count,
        _choose_span_size(row_count, 0),
    )
    return out


def is_symmetric(matrix: Floats) -> bool:
    def is_span_symmetric(start: int, stop: int) -> bool:
        return np.array_equal(matrix[start:stop, start:], matrix[start:, start:stop].T)

    return all(threads.map_spans(is_span_symmetric, len(matrix), _choose_span_size(len(matrix), 0)))


def _choose_span_size(row_count: int, column_count: int) -> int:
    return _BLOCK_SIZE * (1 + _WORK_PER_CALL // (_BLOCK_SIZE * row_count * (column_count + 32)))


@inline_kernel
def load_with_prefetch(values: Floats, offset: int) -> Any:
    """Load a vector during a sequential scan, and prefetch one page ahead."""
    for lane in range(0, v.count_lanes(values), 8):
        v.prefetch(values, offset + lane + 512)
    return v.load(values, offset)


@kernel
def _fill_distances(
    spec: DistanceSpec, points: Floats, tiles: Floats, out: Floats, start: int, stop: int
) -> None:
    lanes, distances = (
        v.count_lanes(points),
        allocate_scratch(_BLOCK_SIZE * v.count_lanes(points), points),
    )
    for first in range(start, stop, _BLOCK_SIZE):
        last = min(first + _BLOCK_SIZE, stop)
        for tile in range(first // lanes, len(tiles)):
            column = tile * lanes
            compute_tile_distances(spec, tiles[tile], points, first, last, distances)
            for row in range(first, last):
                values = v.load(distances, (row - first) * lanes)
                v.store(out, row * out.shape[1] + column, values)
            if column >= last:
                _mirror_block(out, first, last, column, min(column + lanes, len(points)))


@kernel
def _copy_distances(values: Floats, offsets: Ints, out: Floats, start: int, stop: int) -> None:
    row_count = len(out)
    for first in range(start, stop, _BLOCK_SIZE):
        last = min(first + _BLOCK_SIZE, stop)
        for row in range(first, last):
            offset, out_row = offsets[row], out[row]
            for other in range(first, row):
                out_row[other] = out[other, row]
            out_row[row] = 0
            for other in range(row + 1, row_count):
                out_row[np.uintp(other)] = values[np.uintp(offset + other)]
        _mirror_block(out, first, last, last, row_count)


@inner_kernel
def _mirror_block(out: Floats, first: int, last: int, start: int, stop: int) -> None:
    for column in range(start, stop):
        for row in range(first, last):
            out[np.uintp(column), np.uintp(row)] = out[np.uintp(row), np.uintp(column)]
