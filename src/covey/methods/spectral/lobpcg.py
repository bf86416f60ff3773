"""LOBPCG: the smallest eigenpairs of a positive definite matrix, from block products.

Knyazev, "Toward the optimal preconditioned eigensolver", 2001, with an orthonormal basis. SciPy's
version stops on the residual norm, which is dominated by high-frequency error that changes no
label. This one stops on the residual's energy norm, which estimates the eigenvalue error. An
iteration takes one product, and memory for a few copies of the vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.methods.spectral.row_blocks import (
    compute_inner_products,
    map_row_blocks,
    multiply_in_parallel,
)

# Keep the last requested vector from converging to a later eigenvector.
GUARD_VECTOR_COUNT = 2
# A unit vector with a smaller squared residual is linearly dependent.
_RANK_TOLERANCE = 1e-10
_MIN_EIGENVALUE_RANGE = 1e-6
# Smaller eigenvalues (the maximum is 2) converge too slowly without a preconditioner.
_MIN_UNPRECONDITIONED_EIGENVALUE = 0.01


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats
    converged: bool  # Guard vectors are excluded.


def compute_smallest_eigenpairs(
    matmul: Callable[[Floats], Floats],
    preconditioner: Callable[[Floats], Floats] | None,
    constraints: Floats,
    initial_vectors: Floats,
    tolerance: float,
    max_iter: int,
) -> Eigenpairs:
    """Compute the `initial_vectors.shape[1]` smallest eigenpairs orthogonal to `constraints`.

    `constraints` holds orthonormal eigenvectors, and `preconditioner` applies an approximate
    inverse. `tolerance` bounds the eigenvalue error, relative to the range of the eigenvalues.
    """
    vector_count, directions = (
        initial_vectors.shape[1],
        _orthonormalize_vectors(initial_vectors, constraints),
    )
    # The basis [X, P] of Ritz vectors and conjugate directions, A @ basis, and basis.T @ A @ basis.
    basis, basis_products, projected = (
        initial_vectors[:, :0],
        initial_vectors[:, :0],
        np.empty((0, 0)),
    )
    for _ in range(max_iter):
        basis_size, direction_products = len(projected), matmul(directions)
        rayleigh_matrix = np.zeros((basis_size + directions.shape[1],) * 2)
        rayleigh_matrix[:basis_size, :basis_size], rayleigh_matrix[basis_size:, basis_size:] = (
            projected,
            compute_inner_products(directions, direction_products),
        )
        rayleigh_matrix[basis_size:, :basis_size] = compute_inner_products(
            direction_products, basis
        )
        values, rotation = np.linalg.eigh(rayleigh_matrix, "L")
        conjugate_directions = np.linalg.qr(rotation[:vector_count, vector_count:].T)[0]
        projected = np.zeros((vector_count + conjugate_directions.shape[1],) * 2)
        projected[:vector_count, :vector_count] = np.diag(values[:vector_count])
        projected[vector_count:, vector_count:] = (
            conjugate_directions.T * values[vector_count:]
        ) @ conjugate_directions
        rotation, values = (
            np.hstack(
                [rotation[:, :vector_count], rotation[:, vector_count:] @ conjugate_directions]
            ),
            values[:vector_count],
        )
        basis = _combine_columns(basis, directions, rotation)
        basis_products = _combine_columns(basis_products, direction_products, rotation)

        residuals = _compute_residuals(basis, basis_products, values)
        directions = residuals / values[-1] if preconditioner is None else preconditioner(residuals)
        # Tightly clustered eigenvalues far from 0 need a finer tolerance.
        eigenvalue_range = max(values[-1] - values[0], min(values[-1], _MIN_EIGENVALUE_RANGE))
        is_active = (
            compute_inner_products(residuals, directions).diagonal() * values[-1]
            > tolerance * eigenvalue_range**2
        )
        converged = not is_active[:-GUARD_VECTOR_COUNT].any()
        if converged or (preconditioner is None and values[-1] < _MIN_UNPRECONDITIONED_EIGENVALUE):
            break
        if not is_active.all():
            directions = directions.compress(is_active, axis=1)
        directions = _orthonormalize_vectors(directions, constraints, basis)
        if not directions.shape[1]:
            break
    return Eigenpairs(values, basis[:, :vector_count], converged)


def _combine_columns(left: Floats, right: Floats, coefficients: Floats) -> Floats:
    """Return `np.hstack([left, right]) @ coefficients`."""
    out, split = np.empty((len(left), coefficients.shape[1])), left.shape[1]

    def combine_rows(rows: slice) -> None:
        np.add(left[rows] @ coefficients[:split], right[rows] @ coefficients[split:], out[rows])

    map_row_blocks(combine_rows, out)
    return out


def _compute_residuals(basis: Floats, basis_products: Floats, values: Floats) -> Floats:
    out, columns = np.empty((len(basis), len(values))), slice(len(values))

    def subtract_rows(rows: slice) -> None:
        np.subtract(basis_products[rows, columns], basis[rows, columns] * values, out[rows])

    map_row_blocks(subtract_rows, out)
    return out


def _remove_projection(vectors: Floats, basis: Floats) -> Floats:
    out, coefficients = np.empty(vectors.shape), compute_inner_products(basis, vectors)
    map_row_blocks(
        lambda rows: np.subtract(vectors[rows], basis[rows] @ coefficients, out[rows]), out
    )
    return out


def _orthonormalize_vectors(vectors: Floats, *bases: Floats) -> Floats:
    """Return an orthonormal basis for the part of `vectors` orthogonal to orthonormal `bases`."""
    for _ in range(2):
        initial_norms = compute_inner_products(vectors, vectors).diagonal()
        for basis in bases:
            vectors = _remove_projection(vectors, basis)
        gram = compute_inner_products(vectors, vectors)
        remaining_norms = gram.diagonal()
        scales = 1 / np.sqrt(np.where(remaining_norms > 0, remaining_norms, 1))
        gram_eigenvalues, rotation = np.linalg.eigh(gram * scales * scales[:, None])
        is_independent = gram_eigenvalues > _RANK_TOLERANCE
        vectors = multiply_in_parallel(
            vectors,
            rotation[:, is_independent]
            * scales[:, None]
            / np.sqrt(gram_eigenvalues[is_independent]),
        )
        if (
            gram_eigenvalues.min(initial=1) * (remaining_norms / initial_norms).min(initial=1)
            > 1e-4
        ):
            break  # Little cancellation occurred, so reorthogonalization is unnecessary.
    return vectors
