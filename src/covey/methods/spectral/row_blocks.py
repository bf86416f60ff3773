"""Sparse and dense matrix operations on the thread pool, by blocks of rows.

SciPy's sparse operations are serial, and BLAS threads gain nothing on narrow matrices. Both release
the GIL. The blocks do not depend on the thread count, so neither does the rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from covey.compute import threads
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import kernel

_ENTRIES_PER_BLOCK = 1 << 17
_DENSE_ROWS_PER_BLOCK = 1 << 12


def map_row_blocks[Result](function: Callable[[slice], Result], matrix: Any) -> list[Result]:
    """Return `function(rows)` for each block of a CSR or dense `matrix`."""
    row_count = matrix.shape[0]
    block_size = max(1, _ENTRIES_PER_BLOCK * row_count // max(matrix.size, 1))
    if not sparse.issparse(matrix):
        block_size = min(block_size, _DENSE_ROWS_PER_BLOCK)
    return threads.map_spans(
        lambda start, stop: function(slice(start, stop)), row_count, block_size
    )


def transform_row_blocks(function: Callable[[slice, Any], Any], matrix: Any) -> Any:
    """Stack the CSR results of `function(rows, matrix[rows])`, which must not modify its block."""
    blocks = map_row_blocks(lambda rows: function(rows, view_rows(matrix, rows)), matrix)
    if len(blocks) == 1:
        return blocks[0]
    offsets, column_count = np.cumsum([0, *(block.nnz for block in blocks)]), blocks[0].shape[1]
    first_rows = np.cumsum([0, *(block.shape[0] for block in blocks)])
    index_dtype = sparse.get_index_dtype(maxval=max(offsets[-1], column_count))
    data, indices = np.empty(offsets[-1], blocks[0].dtype), np.empty(offsets[-1], index_dtype)
    indptr = np.zeros(matrix.shape[0] + 1, index_dtype)

    def copy_block(index: int) -> None:
        block, entries = blocks[index], slice(offsets[index], offsets[index + 1])
        data[entries], indices[entries] = block.data, block.indices
        indptr[first_rows[index] + 1 : first_rows[index + 1] + 1] = (
            block.indptr[1:] + offsets[index]
        )

    threads.map_items(copy_block, range(len(blocks)))
    return sparse.csr_array((data, indices, indptr), (matrix.shape[0], column_count))


def view_rows(matrix: Any, rows: slice) -> Any:
    """Return `matrix[rows]` of a CSR matrix. SciPy's slicing would test every column index."""
    if rows.stop - rows.start == matrix.shape[0]:
        return matrix
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return sparse.csr_array(
        (matrix.data[entries], matrix.indices[entries], indptr - indptr[0]),
        (len(indptr) - 1, matrix.shape[1]),
    )


def scale_entries(block: Any, row_scales: Floats, column_scales: Floats) -> Any:
    """Return a CSR `block` with each entry multiplied by the scales of its row and column."""
    factors = np.repeat(row_scales, np.diff(block.indptr)) * column_scales.take(block.indices)
    return sparse.csr_array((block.data * factors, block.indices, block.indptr), block.shape)


def build_diagonal_block(values: Floats, rows: slice, block: Any) -> Any:
    """Return the `rows` of a diagonal matrix, which hold `values`, in the format of `block`."""
    indptr = np.arange(block.shape[0] + 1, dtype=block.indices.dtype)
    return sparse.csr_array((values, indptr[:-1] + rows.start, indptr), block.shape)


def multiply_sparse(left: Any, right: Any) -> Any:
    return transform_row_blocks(lambda _, block: block @ right, left)


def compute_inner_products(left: Floats, right: Floats) -> Floats:
    """Return `left.T @ right`."""
    return np.sum(map_row_blocks(lambda rows: left[rows].T @ right[rows], left), axis=0)


def multiply_in_parallel(matrix: Any, vectors: Floats) -> Floats:
    """Return `matrix @ vectors` for a CSR or dense `matrix`."""
    vectors, out = as_kernel_array(vectors), np.empty((matrix.shape[0], vectors.shape[1]))
    map_row_blocks(lambda rows: multiply_rows(matrix, rows, vectors, out[rows]), matrix)
    return out


def multiply_rows(matrix: Any, rows: slice, vectors: Floats, out: Floats | None = None) -> Floats:
    """Return `matrix[rows] @ vectors`, for C-contiguous float64 `vectors`."""
    out = np.empty((rows.stop - rows.start, vectors.shape[1])) if out is None else out
    if sparse.issparse(matrix):
        _multiply_csr(matrix.indptr[rows.start :], matrix.indices, matrix.data, vectors, out)
    else:
        np.matmul(matrix[rows], vectors, out=out)
    return out


@kernel
def _multiply_csr(
    indptr: Ints, indices: Ints, values: Floats, vectors: Floats, out: Floats
) -> None:
    last = out.shape[1] - 1
    for row in range(len(out)):
        for first in range(0, last + 1, 4):
            a, b = np.uintp(first), np.uintp(min(first + 1, last))
            c, d = np.uintp(min(first + 2, last)), np.uintp(min(first + 3, last))
            sum_a = sum_b = sum_c = sum_d = 0.0
            for edge in range(indptr[row], indptr[row + 1]):
                other, value = np.uintp(indices[np.uintp(edge)]), values[np.uintp(edge)]
                sum_a += value * vectors[other, a]
                sum_b += value * vectors[other, b]
                sum_c += value * vectors[other, c]
                sum_d += value * vectors[other, d]
            out[row, a], out[row, b], out[row, c], out[row, d] = sum_a, sum_b, sum_c, sum_d
