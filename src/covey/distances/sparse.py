"""Distances between sparse rows, such as documents, without densifying them.

One row is compared with all others through an inverted index: each distance starts as the sum of
the two rows' norms, and the overlap in each shared column is subtracted. A norm here is squared L2,
or L1 for manhattan. Time is O(n²), and memory is linear in the nonzero entries. As with a
precomputed matrix, a point has one column, which is a row index into the specification's table.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey.compute import memory
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, inner_kernel, kernel
from covey.distances import kernels
from covey.distances.kernels import DistanceSpec
from covey.distances.metric import Metric, MetricSpace, validate_magnitude
from covey.distances.pairwise import compute_distance_matrix

# A `DistanceSpec.reduction` whose table is `CsrRows`. Not for the tiled kernel.
SPARSE = -1
_TRANSFORMS = {
    "euclidean": kernels.SQRT,
    "sqeuclidean": kernels.IDENTITY,
    "cosine": kernels.HALVE,
    "manhattan": kernels.IDENTITY,
}
# Dense columns that cost as much per pair as one shared entry.
_DENSE_COLUMNS_PER_ENTRY = 25
_CANCELLATION_THRESHOLD = (
    # Relative to the sum of norms. Smaller distances suffer cancellation and are recomputed.
    1e-3
)


class CsrRows(NamedTuple):
    """The arrays of a CSR matrix with sorted column indices."""

    indptr: Ints
    indices: Ints
    values: Floats
    column_count: int
    squared: bool  # Squared differences if true, else absolute differences.

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        shape = len(self.indptr) - 1, self.column_count
        return csr_array((self.values, self.indices, self.indptr), shape)


class InvertedIndex(NamedTuple):
    """A subset of the rows, indexed by their nonzero columns."""

    rows: CsrRows
    row_indices: Ints  # Row index at each position.
    norms: Floats  # By position. Infinite in the padding lanes of the last vector.
    by_column: CsrRows  # The transpose, whose column indices are positions.


def should_stay_sparse(X: Any, metric: str) -> bool:
    """Return whether `X` is a CSR matrix whose distances are faster to compute in sparse form.

    A CSR matrix that fails the cost test has few enough columns to densify.
    """
    if not hasattr(X, "indptr") or metric not in _TRANSFORMS:
        return False
    memory.check_allocation(
        16 * X.shape[1], f"Indexing {X.shape[1]:,} columns", "Drop all-zero columns."
    )
    mean_shared_entries = np.square(np.bincount(X.indices) / max(1, X.shape[0])).sum()
    return bool(_DENSE_COLUMNS_PER_ENTRY * (1 + mean_shared_entries) < X.shape[1])


def build_sparse_space(X: Any, metric: str) -> MetricSpace:
    """Build a space in which duplicate rows share a point, independently of row order."""
    matrix = _transform_matrix(X, metric)
    _, first, points = np.unique(_hash_rows(matrix), return_index=True, return_inverse=True)
    return _wrap_in_space(matrix[first], points, Metric(metric))


def build_query_space(training: MetricSpace, X: Any) -> MetricSpace:
    """Build a space for the new rows `X` in which the training points remain valid."""
    from scipy.sparse import vstack

    training_matrix, query_matrix = (
        _get_csr_rows(training).to_scipy(),
        _transform_matrix(X, training.metric.name),
    )
    points = training_matrix.shape[0] + np.arange(query_matrix.shape[0])
    return _wrap_in_space(vstack([training_matrix, query_matrix], "csr"), points, training.metric)


def build_inverted_index(space: MetricSpace) -> InvertedIndex:
    rows, row_indices = _get_csr_rows(space), space.points[:, 0].astype(np.int64)
    matrix = rows.to_scipy()[row_indices]
    norms = np.full(len(row_indices) + -len(row_indices) % v.MAX_LANES, np.inf)
    _fill_norms(rows, row_indices, norms)
    return InvertedIndex(rows, row_indices, norms, _to_csr_rows(matrix.T.tocsr(), rows.squared))


def make_distance_function(others: MetricSpace) -> Callable[[MetricSpace], Floats]:
    """Return a function from a block of rows to its distances to `others`, sparse or dense."""
    if others.spec.reduction != SPARSE:
        return partial(compute_distance_matrix, others=others)
    index = build_inverted_index(others)

    def compute_distances(rows: MetricSpace) -> Floats:
        out = np.empty((len(rows), len(index.norms)))
        _fill_distance_rows(index, rows.points, out)
        if others.spec.transform == kernels.SQRT:
            np.sqrt(out, out=out)
        elif others.spec.transform == kernels.HALVE:
            out /= 2
        return out[:, : len(others)]

    return compute_distances


def _get_csr_rows(space: MetricSpace) -> CsrRows:
    return space.spec.table  # type: ignore[return-value]


def _wrap_in_space(matrix: Any, points: Ints, metric: Metric) -> MetricSpace:
    rows: Any = _to_csr_rows(matrix, squared=metric.name != "manhattan")
    spec = DistanceSpec(SPARSE, _TRANSFORMS[metric.name], rows)
    return MetricSpace(points.astype(np.float64).reshape(-1, 1), metric, spec)


def _to_csr_rows(matrix: Any, squared: bool) -> CsrRows:
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    return CsrRows(indptr, indices, matrix.data, int(matrix.shape[1]), squared)


def _transform_matrix(X: Any, metric: str) -> Any:
    """Return a canonical CSR copy. For cosine, normalize rows; zero rows map to an extra axis."""
    from scipy.sparse import csr_array, hstack

    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    validate_magnitude(matrix.data[None])
    if metric != "cosine":
        return matrix
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.where(norms > 0, norms, 1).repeat(np.diff(matrix.indptr))
    return hstack([matrix, csr_array((norms == 0)[:, None], dtype=np.float64)], "csr")


def _hash_rows(matrix: Any) -> Ints:
    """Return a 64-bit hash of each row."""

    def mix_bits(bits: Ints) -> Ints:
        for _ in range(2):
            bits = (bits ^ (bits >> 31)) * np.uint64(0x9E3779B97F4A7C15)
        return bits ^ (bits >> 31)

    entries = mix_bits(mix_bits(matrix.indices.astype(np.uint64)) ^ matrix.data.view(np.uint64))
    return np.diff(np.append(np.uint64(0), entries.cumsum())[matrix.indptr])


@inline_kernel
def _compute_term(rows: CsrRows, difference: float) -> float:
    return difference * difference if rows.squared else abs(difference)


@inner_kernel
def _compute_norm(rows: CsrRows, row: int) -> float:
    norm = 0.0
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        norm += _compute_term(rows, rows.values[entry])
    return norm


@inner_kernel
def _compute_exact_distance(rows: CsrRows, a: int, b: int) -> float:
    """Return the reduced distance between rows `a` and `b` by merging their entries."""
    entry_a, entry_b, total = rows.indptr[a], rows.indptr[b], 0.0
    while a != b and (entry_a < rows.indptr[a + 1] or entry_b < rows.indptr[b + 1]):
        column_a = rows.indices[entry_a] if entry_a < rows.indptr[a + 1] else rows.column_count
        column_b = rows.indices[entry_b] if entry_b < rows.indptr[b + 1] else rows.column_count
        difference = rows.values[entry_a] if column_a <= column_b else 0.0
        difference -= rows.values[entry_b] if column_b <= column_a else 0.0
        total += _compute_term(rows, difference)
        entry_a, entry_b = entry_a + (column_a <= column_b), entry_b + (column_b <= column_a)
    return total


@inner_kernel
def fill_distance_row(index: InvertedIndex, row: int, out: Floats, out_row: int) -> None:
    """Write the reduced distance from `row` to each indexed position into `out[out_row]`.

    The result is bitwise symmetric in the two rows of a pair.
    """
    rows, by_column, lanes = index.rows, index.by_column, v.count_lanes(out)
    norm, offset, unsigned_row = _compute_norm(rows, row), out_row * out.shape[1], np.uintp(out_row)
    for start in range(0, len(index.norms), lanes):
        v.store(out, offset + start, v.load(index.norms, start) + norm)
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        column, value = rows.indices[entry], rows.values[entry]
        for other in range(by_column.indptr[column], by_column.indptr[column + 1]):
            other_value = by_column.values[np.uintp(other)]
            if rows.squared:
                overlap = 2 * value * other_value
            else:
                overlap = abs(value) + abs(other_value) - abs(value - other_value)
            out[unsigned_row, np.uintp(by_column.indices[np.uintp(other)])] -= overlap
    for start in range(0, len(index.norms), lanes):
        norms = v.load(index.norms, start) + norm
        imprecise = v.to_bitmask(v.load(out, offset + start) < norms * _CANCELLATION_THRESHOLD)
        while imprecise:
            position = start + v.find_lowest_bit(imprecise)
            out[unsigned_row, position] = _compute_exact_distance(
                rows, row, index.row_indices[position]
            )
            imprecise &= imprecise - 1


@kernel
def _fill_norms(rows: CsrRows, row_indices: Ints, norms: Floats) -> None:
    for position in range(len(row_indices)):
        norms[position] = _compute_norm(rows, row_indices[position])


@kernel
def _fill_distance_rows(index: InvertedIndex, points: Floats, out: Floats) -> None:
    for row in range(len(points)):
        fill_distance_row(index, int(points[row, 0]), out, row)
