"""When to use the generic linkage algorithm, and whether on cluster means or a distance matrix."""

from dataclasses import replace

import numpy as np

from covey.compute import memory
from covey.compute.arrays import Floats
from covey.distances.kernels import IDENTITY, PRECOMPUTED, SUM_SQUARES
from covey.distances.metric import MetricSpace
from covey.distances.symmetric_matrix import (
    MATRIX_BYTES,
    PrecomputedDistances,
    compute_square_matrix,
    expand_to_square_matrix,
    get_max_matrix_rows,
)
from covey.methods.hierarchical.generic_linkage import (
    GEOMETRIC_LINKAGES,
    LANCE_WILLIAMS_LINKAGES,
    merge_from_matrix,
    merge_from_means,
)
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.boruvka_precomputed import compute_precomputed_spanning_tree

_MAX_MATRIX_FREE_FEATURES = 10  # Up to this, recomputing from means is faster than a matrix lookup.
# The generic algorithm is fastest up to (base rows, additional rows per feature).
_GENERIC_ROW_LIMITS = {
    "single": (400, 15),
    "complete": (1400, 150),
    "average": (1400, 150),
    "ward": (300, 40),
}


def get_generic_row_limit(points: Floats, linkage: str) -> int:
    """Return the largest row count at which `merge_from_points` beats a specialized algorithm."""
    if linkage not in _GENERIC_ROW_LIMITS:
        return len(points)
    base_rows, rows_per_feature = _GENERIC_ROW_LIMITS[linkage]
    return min(base_rows + rows_per_feature * points.shape[1], get_max_matrix_rows(points))


def merge_from_points(space: MetricSpace, weights: Floats, linkage: str) -> SpanningTree:
    is_precomputed = space.spec.reduction == PRECOMPUTED
    if linkage in GEOMETRIC_LINKAGES and not is_precomputed:
        if space.points.shape[1] <= _MAX_MATRIX_FREE_FEATURES:
            return merge_from_means(space.points, weights, linkage)
        space = replace(space, spec=space.spec._replace(reduction=SUM_SQUARES, transform=IDENTITY))
    require_matrix_memory(len(space), linkage)
    distances = compute_square_matrix(
        space.replace_points(space.points.astype(np.float64, copy=False))
    )
    if linkage == "single":
        return compute_precomputed_spanning_tree(PrecomputedDistances.from_square(distances))
    return (_merge_from_distances if is_precomputed else merge_from_matrix)(
        distances, weights, linkage
    )


def can_merge_from_pairs(row_count: int, weights: Floats | None, linkage: str) -> bool:
    """Return whether `merge_from_pairs` supports this input and it fits in memory."""
    fits_in_memory = 8 * row_count**2 <= MATRIX_BYTES or 8 * row_count**2 <= memory.get_budget()
    is_supported = linkage == "single" or (linkage in LANCE_WILLIAMS_LINKAGES and fits_in_memory)
    return is_supported and (weights is None or bool(weights.all()))


def merge_from_pairs(
    pairs: PrecomputedDistances, weights: Floats | None, linkage: str
) -> SpanningTree:
    if linkage == "single":
        return compute_precomputed_spanning_tree(pairs)
    weights = np.ones(len(pairs.offsets)) if weights is None else weights
    return _merge_from_distances(expand_to_square_matrix(pairs), weights, linkage)


def require_matrix_memory(row_count: int, linkage: str, size_factor: float = 1) -> None:
    memory.check_allocation(
        8 * row_count**2 * size_factor,
        f"A distance matrix for {linkage} linkage of {row_count:,} rows",
        "Ward, average, complete and single linkage need no matrix with a built-in metric.",
    )


def _merge_from_distances(distances: Floats, weights: Floats, linkage: str) -> SpanningTree:
    if linkage in GEOMETRIC_LINKAGES:
        distances[:, : len(distances)] **= 2
    return merge_from_matrix(distances, weights, linkage)
