"""Spectral embedding: the smallest eigenvectors of a graph's normalized Laplacian.

Each connected component gives one null vector directly, and LOBPCG finds the rest. Time and memory
are about linear in the edges, except that a nearly disconnected dense graph takes O(n³) time.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from covey.compute import memory
from covey.compute.arrays import Floats, Ints
from covey.compute.threads import limit_blas_threads
from covey.methods.spectral.lobpcg import (
    GUARD_VECTOR_COUNT,
    Eigenpairs,
    compute_smallest_eigenpairs,
)
from covey.methods.spectral.multigrid import MultigridLevel, build_cholesky_solver
from covey.methods.spectral.row_blocks import (
    build_diagonal_block,
    multiply_in_parallel,
    scale_entries,
    transform_row_blocks,
)

_MAX_DIRECT_SOLVER_NODES = 200
_MIN_THREADED_BLAS_NODES = 3000  # From this size, factorization gains from BLAS threads.
_SHIFT = 1e-7  # Makes the Laplacian invertible.
# Relative to the eigenvalue range. On a large graph, a tighter tolerance changes few labels.
_TOLERANCE, _LARGE_GRAPH_TOLERANCE, _LARGE_GRAPH_NODES = 1e-7, 1e-3, 20_000
_COARSE_TOLERANCE = 1e-2  # Coarse levels only provide initial vectors.
_MIN_NODES_PER_VECTOR = 6  # With fewer, LOBPCG's basis would fill most of the space.
_MAX_ITER, _MAX_UNPRECONDITIONED_ITER = 150, 40
_LIVE_BLOCK_COUNT = 16  # Blocks of vectors held in memory at once.


@dataclass(frozen=True)
class Embedding:
    eigenvalues: Floats  # Ascending, with one zero per connected component.
    points: Floats  # (nodes, eigenvalues)
    converged: bool


class _SolverOptions(NamedTuple):
    vector_count: int
    seed: int
    tolerance: float

    def draw_initial_vectors(self, node_count: int) -> Floats:
        return np.random.default_rng(self.seed).normal(size=(node_count, self.vector_count))


def compute_embedding(
    affinity: Any, components: Ints, eigenvector_count: int, seed: int, tolerance: float | None
) -> Embedding:
    """Compute the embedding. `components` labels at most `eigenvector_count` components."""
    node_count, component_count = len(components), int(components.max()) + 1
    use_direct_solver = node_count <= max(
        _MAX_DIRECT_SOLVER_NODES, _MIN_NODES_PER_VECTOR * (eigenvector_count + GUARD_VECTOR_COUNT)
    )
    matrix_bytes = (
        16 * node_count**2
        if use_direct_solver or not sparse.issparse(affinity)
        else 40 * affinity.nnz
    )
    memory.check_allocation(
        matrix_bytes
        + 8 * node_count * _LIVE_BLOCK_COUNT * (eigenvector_count + GUARD_VECTOR_COUNT),
        f"Computing {eigenvector_count:,} eigenvectors of a graph of {node_count:,} rows",
        "Decrease k, or use a nearest-neighbor graph instead of a dense affinity.",
    )
    degrees = np.maximum(affinity.sum(axis=1), np.finfo(float).tiny)
    sqrt_degrees = np.sqrt(degrees)
    null_vectors = np.zeros((node_count, component_count))
    null_vectors[np.arange(node_count), components] = (
        sqrt_degrees / np.sqrt(np.bincount(components, degrees))[components]
    )

    default_tolerance = _TOLERANCE if node_count < _LARGE_GRAPH_NODES else _LARGE_GRAPH_TOLERANCE
    options = _SolverOptions(
        eigenvector_count - component_count + GUARD_VECTOR_COUNT,
        seed,
        tolerance or default_tolerance,
    )
    if eigenvector_count <= component_count:
        eigenpairs = Eigenpairs(np.empty(0), np.empty((node_count, 0)), True)
    # Eigenvalues are at most 2, so adding 3 moves the null vectors to the end.
    elif use_direct_solver:
        with limit_blas_threads(node_count < _MIN_THREADED_BLAS_NODES):
            deflated = (
                _build_shifted_laplacian(affinity, 1 / sqrt_degrees)
                + 3 * null_vectors @ null_vectors.T
            )
            values, vectors = eigh(
                deflated, subset_by_index=(0, eigenvector_count - component_count - 1)
            )
        eigenpairs = Eigenpairs(values, vectors, True)
    elif sparse.issparse(affinity):
        # On narrow blocks of vectors, BLAS threads only contend with the thread pool.
        with limit_blas_threads():
            level = MultigridLevel(
                _build_shifted_laplacian(affinity, 1 / sqrt_degrees), null_vectors.sum(axis=1)
            )
            eigenpairs = _solve_multilevel(level, null_vectors, options)
    else:
        eigenpairs = _solve_dense(affinity, 1 / sqrt_degrees, null_vectors, options)
    eigenvalues = np.concatenate(
        [np.zeros(component_count), np.maximum(eigenpairs.values - _SHIFT, 0)]
    )
    points = (
        np.hstack([null_vectors, eigenpairs.vectors])[:, :eigenvector_count]
        * (sqrt_degrees.max() / sqrt_degrees)[:, None]
    )
    return Embedding(eigenvalues[:eigenvector_count], points, eigenpairs.converged)


def _build_shifted_laplacian(affinity: Any, scales: Floats) -> Any:
    if sparse.issparse(affinity):
        diagonal = np.full(len(scales), 1 + _SHIFT)
        return transform_row_blocks(
            lambda rows, block: (
                build_diagonal_block(diagonal[rows], rows, block)
                - scale_entries(block, scales[rows], scales)
            ),
            affinity,
        )
    laplacian = affinity * -scales[:, None]
    laplacian *= scales
    laplacian.flat[:: len(scales) + 1] += 1 + _SHIFT
    return laplacian


def _solve_multilevel(
    level: MultigridLevel, null_vectors: Floats, options: _SolverOptions
) -> Eigenpairs:
    """Run LOBPCG, initialized with the prolonged eigenvectors of the coarser level."""
    coarser = level.coarser
    if coarser is None or coarser.size < _MIN_NODES_PER_VECTOR * (
        options.vector_count + null_vectors.shape[1]
    ):
        initial_vectors = options.draw_initial_vectors(level.size)
    else:
        coarse_options = options._replace(tolerance=_COARSE_TOLERANCE)
        initial_vectors = multiply_in_parallel(
            level.prolongation,
            _solve_multilevel(
                coarser, level.tentative_restriction @ null_vectors, coarse_options
            ).vectors,
        )
    return compute_smallest_eigenpairs(
        level.multiply_vectors,
        level.apply_v_cycle,
        null_vectors,
        initial_vectors,
        options.tolerance,
        _MAX_ITER,
    )


def _solve_dense(
    affinity: Floats, scales: Floats, null_vectors: Floats, options: _SolverOptions
) -> Eigenpairs:
    """Run LOBPCG unpreconditioned, and factorize only if the graph is nearly disconnected."""
    scale_column, initial_vectors = scales[:, None], options.draw_initial_vectors(len(scales))

    def multiply_laplacian(vectors: Floats) -> Floats:
        return (1 + _SHIFT) * vectors - scale_column * multiply_in_parallel(
            affinity, scale_column * vectors
        )

    with limit_blas_threads():
        eigenpairs = compute_smallest_eigenpairs(
            multiply_laplacian,
            None,
            null_vectors,
            initial_vectors,
            options.tolerance,
            _MAX_UNPRECONDITIONED_ITER,
        )
    if eigenpairs.converged:
        return eigenpairs
    with limit_blas_threads(len(scales) < _MIN_THREADED_BLAS_NODES):
        preconditioner = build_cholesky_solver(_build_shifted_laplacian(affinity, scales))
    with limit_blas_threads():
        return compute_smallest_eigenpairs(
            multiply_laplacian,
            preconditioner,
            null_vectors,
            eigenpairs.vectors,
            options.tolerance,
            _MAX_ITER,
        )
