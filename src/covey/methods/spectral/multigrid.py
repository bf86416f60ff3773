"""An algebraic multigrid preconditioner for a sparse graph Laplacian.

Vaněk, Mandel and Brezina, "Algebraic multigrid by smoothed aggregation", 1996. Setup and
application take time and memory about linear in the edges.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import kernel
from covey.methods.spectral.row_blocks import (
    map_row_blocks,
    multiply_in_parallel,
    multiply_rows,
    multiply_sparse,
    transform_row_blocks,
    view_rows,
)

_MAX_COARSEST_NODES = 400
_STRENGTH_THRESHOLD = 0.25  # Relative to a node's strongest edge.
_DAMPING = 1.5  # The Jacobi smoother diverges from 2.
_MAX_SMOOTHED_ROW_NONZEROS = 8  # Above this, smoothing would make the coarse levels dense.


class MultigridLevel:
    """A sparse positive definite matrix with a near-null vector, and its coarser levels."""

    def __init__(self, matrix: Any, null_vector: Floats) -> None:
        self.matrix, self.size = matrix, len(null_vector)
        self.coarser: MultigridLevel | None = None
        if self.size > _MAX_COARSEST_NODES:
            aggregates = _aggregate_nodes(matrix.indptr, matrix.indices, matrix.data)
            if aggregates.max() + 1 < self.size:
                self._build_coarser_level(null_vector, aggregates)
                return
        self._inverse = build_cholesky_solver(matrix.toarray())

    def _build_coarser_level(self, null_vector: Floats, aggregates: Ints) -> None:
        coarse_null_vector = np.sqrt(np.bincount(aggregates, null_vector * null_vector))
        indptr = np.arange(self.size + 1, dtype=aggregates.dtype)
        self.prolongation = sparse.csr_array(
            (null_vector / coarse_null_vector[aggregates], aggregates, indptr)
        )
        # Maps `null_vector` to the coarser level's.
        self.tentative_restriction = self.prolongation.T
        row_norms = map_row_blocks(
            lambda rows: abs(view_rows(self.matrix, rows)).sum(axis=1), self.matrix
        )
        self._jacobi_weights = _DAMPING / np.concatenate(row_norms)[:, None]
        self._matrix_times_prolongation = multiply_sparse(self.matrix, self.prolongation)
        if self._matrix_times_prolongation.nnz <= _MAX_SMOOTHED_ROW_NONZEROS * self.size:
            self.prolongation = transform_row_blocks(
                self._smooth_prolongation, self._matrix_times_prolongation
            )
            self._matrix_times_prolongation = multiply_sparse(self.matrix, self.prolongation)
        self.restriction = self.prolongation.T.tocsr()
        self.coarser = MultigridLevel(
            multiply_sparse(self.restriction, self._matrix_times_prolongation), coarse_null_vector
        )

    def _smooth_prolongation(self, rows: slice, product: Any) -> Any:
        weights = sparse.diags_array(self._jacobi_weights[rows, 0], format="csr")
        return view_rows(self.prolongation, rows) - weights @ product

    def multiply_vectors(self, vectors: Floats) -> Floats:
        return multiply_in_parallel(self.matrix, vectors)

    def apply_v_cycle(self, vectors: Floats) -> Floats:
        """Smooth, correct on the coarser level, and smooth again. The coarsest solve is exact."""
        if self.coarser is None:
            return self._inverse(vectors)
        vectors, weights = as_kernel_array(vectors), self._jacobi_weights
        smoothed, residual = np.empty_like(vectors), np.empty_like(vectors)

        def compute_residual(rows: slice) -> None:
            np.subtract(vectors[rows], multiply_rows(self.matrix, rows, smoothed), residual[rows])

        def apply_correction(rows: slice) -> None:
            block = residual[rows]
            block -= multiply_rows(self._matrix_times_prolongation, rows, correction)
            block += vectors[rows]
            block *= weights[rows]
            block += multiply_rows(self.prolongation, rows, correction)

        map_row_blocks(
            lambda rows: np.multiply(weights[rows], vectors[rows], smoothed[rows]), vectors
        )
        map_row_blocks(compute_residual, self.matrix)
        coarse_residual = multiply_in_parallel(self.restriction, residual)
        correction = as_kernel_array(self.coarser.apply_v_cycle(coarse_residual))
        map_row_blocks(apply_correction, self.matrix)
        return residual


def build_cholesky_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Return a solver for a dense positive definite system. Overwrites `matrix`."""
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return partial(cho_solve, factor, check_finite=False)


@kernel
def _aggregate_nodes(indptr: Ints, indices: Ints, values: Floats) -> Ints:
    """Return each node's aggregate.

    A node whose strong neighbors are all unassigned forms an aggregate with them. Each remaining
    node joins the aggregate of its strongest neighbor.
    """
    node_count = len(indptr) - 1
    aggregates, aggregate_count = np.empty(node_count, indices.dtype), 0
    for node in range(node_count):
        aggregates[node] = -1
    for node in range(node_count):
        threshold, is_free = 0.0, aggregates[node] < 0
        for edge in range(indptr[node], indptr[node + 1] if is_free else 0):
            threshold = min(threshold, _STRENGTH_THRESHOLD * values[edge])
        for edge in range(indptr[node], indptr[node + 1] if is_free else 0):
            is_free &= aggregates[indices[edge]] < 0 or values[edge] >= threshold
        if is_free:
            for edge in range(indptr[node], indptr[node + 1]):
                if values[edge] < threshold:
                    aggregates[indices[edge]] = aggregate_count
            aggregates[node] = aggregate_count
            aggregate_count += 1
    final_aggregates = aggregates.copy()
    for node in range(node_count):
        strongest = 0.0
        for edge in range(indptr[node], indptr[node + 1] if aggregates[node] < 0 else 0):
            if aggregates[indices[edge]] >= 0 and values[edge] < strongest:
                final_aggregates[node], strongest = aggregates[indices[edge]], values[edge]
    return final_aggregates
