"""The inverse Cholesky factor, by an elimination that tolerates singular matrices."""

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, allocate_aligned
from covey.compute.jit import inline_kernel, inner_kernel, kernel
from covey.distances.symmetric_matrix import get_row_stride

_MIN_BLOCKED_SIZE = 40  # From this size, blocked elimination is faster.
_BLOCK_SIZE = 32  # Rows per block. A multiple of the lane count.
_WORK_PER_CALL = 1 << 23
# Relative to the diagonal entry. Smaller pivots are rounding error.
_MIN_RELATIVE_PIVOT = 1e-15


@inner_kernel
def invert_cholesky(matrix: Floats, size: int, out: Floats) -> float:
    """Write the lower triangular W with W'W = inv(matrix[:size, :size]); return log det W."""
    for row in range(size):
        for column in range(size):
            out[row, column] = matrix[row, column]
    log_determinant = 0.0
    for step in range(size):
        # A row holds the partial inverse left of the diagonal, and the unreduced matrix right of
        # it.
        scale = 1 / np.sqrt(max(out[step, step], _MIN_RELATIVE_PIVOT * matrix[step, step]))
        log_determinant += np.log(scale)
        out[step, step] = 1
        for column in range(size):
            out[step, column] *= scale
        for row in range(step + 1, size):
            factor = out[step, row]
            out[row, step] = 0
            for column in range(size):
                out[row, column] -= factor * out[step, column]
        for column in range(step + 1, size):
            out[step, column] = 0
    return log_determinant


@kernel
def _invert_cholesky_batch(matrices: Floats, out: Floats, log_determinants: Floats) -> None:
    for index in range(len(matrices)):
        log_determinants[index] = invert_cholesky(matrices[index], matrices.shape[1], out[index])


def compute_whitening_matrices(matrices: Floats) -> tuple[Floats, Floats]:
    """Return the inverse Cholesky factors of stacked matrices, and their log-determinants."""
    count, size, _ = matrices.shape
    out, log_determinants = np.empty(matrices.shape), np.empty(count)
    if size < _MIN_BLOCKED_SIZE:
        _invert_cholesky_batch(matrices, out, log_determinants)
        return out, log_determinants

    def invert_span(start: int, stop: int) -> None:
        workspace = allocate_aligned((size + 3, 2 * get_row_stride(size) - 8))
        for index in range(start, stop):
            log_determinants[index] = _invert_cholesky_blocked(
                matrices[index], workspace, out[index]
            )

    threads.map_spans(invert_span, count, 1 + _WORK_PER_CALL // size**3)
    return out, log_determinants


@kernel
def _invert_cholesky_blocked(matrix: Floats, workspace: Floats, out: Floats) -> float:
    """Run `invert_cholesky` in blocks.

    Each `workspace` row holds the unreduced matrix in its first half and the inverse in its second.
    """
    size, stride, lanes = len(matrix), workspace.shape[1], v.count_lanes(workspace)
    half, log_determinant = -(-size // _BLOCK_SIZE) * _BLOCK_SIZE, 0.0
    for first in range(0, size, _BLOCK_SIZE):
        last, end = min(first + _BLOCK_SIZE, size), half + first + _BLOCK_SIZE
        for row in range(first, min(first + _BLOCK_SIZE, len(workspace))):
            for offset in range(first, end, lanes):
                v.store(workspace, row * stride + offset, v.splat(workspace, 0))
        for row in range(first, last):
            for column in range(row, size):
                workspace[row, np.uintp(column)] = matrix[row, np.uintp(column)]
            workspace[row, half + row] = 1
        for offset in range(first, half + first, lanes):
            for row in range(first, last, 4):
                _eliminate_four_rows(workspace, row, offset, max(0, offset - half), first)
        for row in range(first, last):
            pivot = workspace[row, row]
            for step in range(first, row):
                pivot -= workspace[step, row] * workspace[step, row]
            scale = 1 / np.sqrt(max(pivot, _MIN_RELATIVE_PIVOT * matrix[row, row]))
            log_determinant += np.log(scale)
            for offset in range(first, end, lanes):
                remainder = v.load(workspace, row * stride + offset)
                for step in range(first, row):
                    factor = workspace[np.uintp(step), row]
                    remainder = v.fma(v.load(workspace, step * stride + offset), -factor, remainder)
                v.store(workspace, row * stride + offset, remainder * scale)
            for column in range(size):
                out[row, column] = workspace[row, np.uintp(half + column)] if column <= row else 0.0
    return log_determinant


@inline_kernel
def _eliminate_four_rows(workspace: Floats, row: int, offset: int, start: int, stop: int) -> None:
    """Subtract the finished rows `start:stop` from one vector of each of four rows."""
    stride = workspace.shape[1]
    a = b = c = d = v.splat(workspace, 0)
    for step in range(start, stop):
        values, pivot_row = v.load(workspace, step * stride + offset), np.uintp(step)
        a = v.fma(values, workspace[pivot_row, np.uintp(row)], a)
        b = v.fma(values, workspace[pivot_row, np.uintp(row + 1)], b)
        c = v.fma(values, workspace[pivot_row, np.uintp(row + 2)], c)
        d = v.fma(values, workspace[pivot_row, np.uintp(row + 3)], d)
    index = row * stride + offset
    v.store(workspace, index, v.load(workspace, index) - a)
    v.store(workspace, index + stride, v.load(workspace, index + stride) - b)
    v.store(workspace, index + 2 * stride, v.load(workspace, index + 2 * stride) - c)
    v.store(workspace, index + 3 * stride, v.load(workspace, index + 3 * stride) - d)
