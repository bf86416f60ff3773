"""Distance lower bounds from a PCA projection, to prune distant rows in high dimensions.

Rows are projected onto approximate principal axes (Halko, Martinsson and Tropp, "Finding structure
with randomness", 2011). An orthogonal projection never increases a distance, so pruning is exact.
The remaining distances are computed in full.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, allocate_aligned, as_kernel_array
from covey.compute.jit import inner_kernel, kernel
from covey.compute.threads import limit_blas_threads
from covey.neighbors.distance_filter import DistanceFilter
from covey.utils.linear_algebra import compute_principal_axes

# Below these sizes, the projection costs more than it saves.
_MIN_ROWS, _MIN_LEAVES, _MIN_COLUMNS = 500, 24, 64
_MAX_COMPONENTS = 64
_COLUMNS_PER_COMPONENT, _ROWS_PER_COMPONENT, _SAMPLES_PER_COMPONENT = (
    8,
    32,
    6,
)
_SHRINK_FACTOR = 0.99  # Absorbs the rounding error of both distances.
_ROWS_PER_CALL = 512


class Projection(NamedTuple):
    origin: Floats
    basis: Floats  # (columns, components padded to full vectors)
    component_count: int  # Number of basis columns that are not padding.


class PcaBounds(NamedTuple):
    projection: Projection
    distance_filter: DistanceFilter  # Over the projected points.


def should_use_pca_bounds(points: Floats) -> bool:
    """Return whether `points` has enough rows and columns for the bounds to pay off."""
    min_rows = max(_MIN_ROWS, _MIN_LEAVES * v.get_lane_count(points.dtype))
    return len(points) >= min_rows and points.shape[1] >= _MIN_COLUMNS


def fit_projection(points: Floats) -> Projection:
    """Fit approximate principal axes to a random sample of `points`."""
    column_count, lanes = points.shape[1], v.get_lane_count(points.dtype)
    component_count = min(
        _MAX_COMPONENTS, column_count // _COLUMNS_PER_COMPONENT, len(points) // _ROWS_PER_COMPONENT
    )
    rng = np.random.default_rng(0)
    sample = points[
        rng.integers(len(points), size=_SAMPLES_PER_COMPONENT * component_count)
    ].astype(np.float64)
    sample -= (origin := sample.mean(axis=0))
    sample /= np.abs(sample).max() or 1
    with limit_blas_threads():
        directions = np.linalg.qr(sample.T @ (sample @ sample[:component_count].T))[0]
        directions = directions @ compute_principal_axes(sample @ directions)[1]
    basis = allocate_aligned(
        (column_count, component_count + -component_count % lanes), points.dtype
    )
    basis[:, :component_count], basis[:, component_count:] = directions * _SHRINK_FACTOR, 0
    return Projection(origin.astype(points.dtype), basis, component_count)


def project_points(projection: Projection, points: Floats) -> tuple[Floats, float]:
    """Return the projected points, and a bound on the rounding error of any coordinate."""
    out = np.empty((len(points), projection.basis.shape[1]), points.dtype)
    max_norms = threads.map_spans(
        lambda start, stop: _project_rows(projection, points[start:stop], out[start:stop]),
        len(points),
        _ROWS_PER_CALL,
    )
    # Covers queries up to twice as far from the origin. Beyond that, the shrink factor absorbs the
    # error.
    error = (points.shape[1] + 2) * np.finfo(points.dtype).eps * 2 * max(max_norms, default=0)
    # Smaller differences underflow when squared.
    underflow_limit = np.sqrt(np.finfo(points.dtype).tiny)
    return as_kernel_array(out[:, : projection.component_count]), float(error + underflow_limit)


def compute_bound_tolerance(projection: Projection, error: float) -> float:
    """Return the maximum excess of a projected squared distance over the true one.

    It follows from (s * d + e)² <= d² + e² / (1 - s²), where s is the shrink factor and e is the
    combined rounding error of both rows.
    """
    return projection.component_count * (2 * error) ** 2 / (1 - _SHRINK_FACTOR**2)


@inner_kernel
def project_row(
    projection: Projection, points: Floats, row: int, out: Floats, out_row: int
) -> None:
    origin, basis, _ = projection
    for first in range(0, basis.shape[1], v.count_lanes(basis)):
        total = v.splat(basis, 0)
        for column in range(len(origin)):
            offset = points[np.uintp(row), column] - origin[column]
            total = v.fma(v.load(basis, column * basis.shape[1] + first), offset, total)
        v.store(out, out_row * out.shape[1] + first, total)


@kernel
def _project_rows(projection: Projection, points: Floats, out: Floats) -> float:
    """Project all points into `out`, and return their maximum distance from the origin."""
    max_squared_norm = 0.0
    for row in range(len(points)):
        project_row(projection, points, row, out, row)
        squared_norm = 0.0
        for column in range(points.shape[1]):
            squared_norm += np.float64(points[row, column] - projection.origin[column]) ** 2
        max_squared_norm = max(max_squared_norm, squared_norm)
    return np.sqrt(max_squared_norm)
