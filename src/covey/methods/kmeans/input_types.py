"""The steps of the k-means loop that differ between dense, sparse and mixed rows.

Centers are stored as offsets from an origin inside the data, which makes results shift-invariant.
Sufficient statistics have shape (k, 2, statistic_count): compensated sums and their rounding
errors. The last two statistics are each cluster's total weight and row count.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import dispatch_on_type, inline_kernel, reduction_kernel
from covey.compute.simd_math import gather_tile
from covey.distances.kernels import compute_squared_distances
from covey.errors import InputError
from covey.utils.sampling import estimate_column_medians

WEIGHT, COUNT = -2, -1
# Relative to the squared norms. Smaller sparse distances suffer cancellation and are recomputed.
_CANCELLATION_THRESHOLD = 1e-6


class DenseRows(NamedTuple):
    values: Floats
    origin: Floats
    statistic_count: int
    spherical: bool


class SparseRows(NamedTuple):
    values: Floats
    indices: Ints
    indptr: Ints
    origin: Floats  # Zeros.
    statistic_count: int
    spherical: bool


class MixedRows(NamedTuple):
    """Numeric columns, then category codes, with NaN for missing values.

    The statistics are the numeric sums, the observed weights, then the category weights.
    """

    values: Floats
    origin: Floats  # Zero for category columns.
    statistic_count: int
    category_weights: Floats
    category_offsets: Ints  # Each category column's offset in the statistics, then the end.


type KernelRows = DenseRows | SparseRows | MixedRows


@dataclass(frozen=True)
class FeatureLayout:
    """The centering origin and feature metadata with which rows are compared to centers."""

    origin: Floats  # Its dtype is used for all arithmetic.
    spherical: bool = False
    level_counts: Ints | None = None  # Set for mixed rows, even without category columns.
    category_weights: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        category_count = 0 if self.level_counts is None else len(self.level_counts)
        if self.origin.ndim != 1 or not len(self.category_weights) == category_count <= len(
            self.origin
        ):
            raise InputError(
                "origin must be one-dimensional and cover the category columns, and "
                "level_counts and category_weights must have equal lengths."
            )

    @classmethod
    def from_values(cls, values: Any, spherical: bool = False) -> FeatureLayout:
        """Use approximate column medians as the origin, or zeros for sparse or spherical rows."""
        if not isinstance(values, np.ndarray):
            return cls(np.zeros(values.shape[1]), spherical)
        if spherical:
            return cls(np.zeros(values.shape[1], values.dtype), spherical)
        return cls(estimate_column_medians(values))

    def wrap_rows(self, values: Any) -> Any:
        """Wrap a dense array or a CSR matrix as the `KernelRows` that the kernels take."""
        feature_count = len(self.origin)
        if values.shape[1] != feature_count:
            raise InputError(f"Expected {feature_count} columns, not {values.shape[1]}.")
        if not isinstance(values, np.ndarray):
            indices, index_offsets = (
                np.require(a, None, ["C", "W"]) for a in (values.indices, values.indptr)
            )
            data = as_kernel_array(values.data, np.float64)
            return SparseRows(
                data,
                indices,
                index_offsets,
                np.zeros(feature_count),
                feature_count + 2,
                self.spherical,
            )
        values = as_kernel_array(values, self.origin.dtype)
        if self.level_counts is None:
            return DenseRows(values, self.origin, feature_count + 2, self.spherical)
        index_offsets = np.cumsum(
            [2 * (feature_count - len(self.level_counts)), *self.level_counts], dtype=np.intp
        )
        return MixedRows(
            values, self.origin, int(index_offsets[-1]) + 2, self.category_weights, index_offsets
        )


@inline_kernel
def _add_with_error(a: float, b: float) -> tuple[float, float]:
    """Return `a + b` and its exact rounding error (Knuth's two-sum)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


@inline_kernel
def add_compensated(statistics: Floats, cluster: int, statistic: int, value: float) -> None:
    """Add `value` and keep the rounding error, so that removing a huge row later leaves none."""
    total, error = _add_with_error(statistics[cluster, 0, statistic], value)
    statistics[cluster, 0, statistic] = total
    statistics[cluster, 1, statistic] += error


@inline_kernel
def get_statistic(statistics: Floats, cluster: int, statistic: int) -> float:
    return statistics[cluster, 0, statistic] + statistics[cluster, 1, statistic]


def _pack_unchanged(rows: KernelRows, centers: Floats) -> Floats:
    return centers


def _pack_transposed(rows: SparseRows, centers: Floats) -> Floats:
    """Return the transposed centers, then rows of their squared norms and its rounding errors.

    Padding rows follow, because a vector load may read past the end of a row.
    """
    k, feature_count = centers.shape
    packed_centers = np.zeros((feature_count + 3 + v.MAX_LANES // k, k))
    for column in range(feature_count):
        for cluster in range(k):
            packed_centers[column, cluster] = value = centers[cluster, column]
            total, error = _add_with_error(packed_centers[feature_count, cluster], value * value)
            packed_centers[feature_count, cluster] = total
            packed_centers[feature_count + 1, cluster] += error
    return packed_centers


@inline_kernel
def _compute_exact_sparse_distance(
    rows: SparseRows, row: int, packed_centers: Floats, cluster: int
) -> float:
    """Return a squared distance without cancellation, in time linear in the row's entries.

    The columns that the row lacks contribute the center's squared norm, minus the squares of the
    other columns. Compensated sums make that difference accurate.
    """
    norm_row, stored_sum = len(rows.origin), 0.0
    absent_sum, error_sum = packed_centers[norm_row, cluster], packed_centers[norm_row + 1, cluster]
    for entry in range(np.uintp(rows.indptr[row]), np.uintp(rows.indptr[row + 1])):
        center_value = packed_centers[np.uintp(rows.indices[entry]), cluster]
        difference = rows.values[entry] - center_value
        stored_sum += difference * difference
        absent_sum, error = _add_with_error(absent_sum, -center_value * center_value)
        error_sum += error
    return stored_sum + abs(absent_sum + error_sum)


@inline_kernel
def gather_centered_tile(
    rows: DenseRows | MixedRows, indices: Ints, first: int, tile: Floats
) -> None:
    lanes = v.count_lanes(tile)
    gather_tile(rows.values, indices, first, tile)
    for column in range(len(rows.origin)):
        v.store(tile, column * lanes, v.load(tile, column * lanes) - rows.origin[column])


def _compute_dense_distances(
    rows: DenseRows, indices: Ints, first: int, centers: Floats, tile: Floats, distance_tile: Floats
) -> None:
    gather_centered_tile(rows, indices, first, tile)
    compute_squared_distances(tile, centers, 0, len(centers), distance_tile)


def _compute_sparse_distances(
    rows: SparseRows,
    indices: Ints,
    first: int,
    packed_centers: Floats,
    products: Floats,
    distance_tile: Floats,
) -> None:
    lanes, k, norm_row = v.count_lanes(distance_tile), packed_centers.shape[1], len(rows.origin)
    for lane in range(lanes):
        row = indices[first + lane]
        entries = range(np.uintp(rows.indptr[row]), np.uintp(rows.indptr[row + 1]))
        for start in range(0, k, 1 if k < 4 else lanes):
            squared_norm = product = 0.0
            if k < 4:
                for entry in entries:
                    value = rows.values[entry]
                    product += (
                        value * packed_centers[np.uintp(rows.indices[entry]), np.uintp(start)]
                    )
                    squared_norm += value * value
                products[0] = product
            else:
                total = v.splat(distance_tile, 0)
                for entry in entries:
                    value, offset = rows.values[entry], rows.indices[entry] * k + start
                    total = v.fma(v.load(packed_centers, offset), value, total)
                    squared_norm += value * value
                v.store(products, 0, total)
            for cluster in range(start, start + 1 if k < 4 else min(start + lanes, k)):
                norm_sum = squared_norm + packed_centers[norm_row, cluster]
                distance = norm_sum - 2 * products[np.uintp(cluster - start)]
                if distance < _CANCELLATION_THRESHOLD * norm_sum:
                    distance = _compute_exact_sparse_distance(rows, row, packed_centers, cluster)
                distance_tile[np.uintp(cluster * lanes + lane)] = distance


def _compute_mixed_distances(
    rows: MixedRows, indices: Ints, first: int, centers: Floats, tile: Floats, distance_tile: Floats
) -> None:
    lanes, numeric_count = v.count_lanes(tile), len(rows.origin) - len(rows.category_weights)
    gather_centered_tile(rows, indices, first, tile)
    for cluster in range(len(centers)):
        total = v.splat(tile, 0)
        for column in range(numeric_count):
            difference = v.load(tile, column * lanes) - centers[cluster, column]
            total += v.maximum(difference * difference, 0)  # A missing value contributes 0.
        for category_column in range(len(rows.category_weights)):
            difference = (
                v.load(tile, (numeric_count + category_column) * lanes)
                - centers[cluster, numeric_count + category_column]
            )
            total = v.select(
                difference * difference > 0, total + rows.category_weights[category_column], total
            )
        v.store(distance_tile, cluster * lanes, total)


def _add_dense_row(
    rows: DenseRows, row: int, weight: float, statistics: Floats, cluster: int
) -> None:
    for column in range(len(rows.origin)):
        offset = rows.values[row, column] - rows.origin[column]
        add_compensated(statistics, cluster, column, weight * offset)


def _add_sparse_row(
    rows: SparseRows, row: int, weight: float, statistics: Floats, cluster: int
) -> None:
    for entry in range(rows.indptr[row], rows.indptr[np.intp(row) + 1]):
        add_compensated(statistics, cluster, rows.indices[entry], weight * rows.values[entry])


def _add_mixed_row(
    rows: MixedRows, row: int, weight: float, statistics: Floats, cluster: int
) -> None:
    numeric_count = len(rows.origin) - len(rows.category_weights)
    for column in range(len(rows.origin)):
        offset = rows.values[row, column] - rows.origin[column]
        if np.isnan(offset):
            continue
        if column < numeric_count:
            add_compensated(statistics, cluster, column, weight * offset)
            add_compensated(statistics, cluster, numeric_count + column, weight)
        else:
            add_compensated(
                statistics,
                cluster,
                rows.category_offsets[column - numeric_count] + int(offset),
                weight,
            )


def _update_mean(
    rows: DenseRows | SparseRows, statistics: Floats, cluster: int, center: Floats
) -> None:
    divisor = get_statistic(statistics, cluster, WEIGHT)
    if rows.spherical:
        squared_norm = 0.0
        for column in range(len(center)):
            squared_norm += (get_statistic(statistics, cluster, column) / divisor) ** 2
        divisor *= np.sqrt(squared_norm)
    if divisor > 0:  # If the unit vectors sum to zero, the center is unchanged.
        for column in range(len(center)):
            center[column] = get_statistic(statistics, cluster, column) / divisor


def _update_prototype(rows: MixedRows, statistics: Floats, cluster: int, center: Floats) -> None:
    numeric_count = len(center) - len(rows.category_weights)
    # Rounding residue of removed rows.
    rounding_threshold = 1e-20 * get_statistic(statistics, cluster, WEIGHT)
    for column in range(numeric_count):
        observed_weight = get_statistic(statistics, cluster, numeric_count + column)
        if observed_weight > rounding_threshold:
            center[column] = get_statistic(statistics, cluster, column) / observed_weight
    for category_column in range(len(rows.category_weights)):
        max_weight = rounding_threshold
        for statistic in range(
            rows.category_offsets[category_column], rows.category_offsets[category_column + 1]
        ):
            observed_weight = get_statistic(statistics, cluster, statistic)
            if observed_weight > max_weight:
                max_weight = observed_weight
                center[numeric_count + category_column] = (
                    statistic - rows.category_offsets[category_column]
                )


def _compute_mean_distance(rows: DenseRows | SparseRows, a: Floats, b: Floats) -> float:
    return _sum_squared_differences(a, b)


@reduction_kernel
def _sum_squared_differences(a: Floats, b: Floats) -> float:
    total = 0.0
    for column in range(len(a)):
        total += (np.float64(a[column]) - b[column]) ** 2
    return total


def _compute_prototype_distance(rows: MixedRows, a: Floats, b: Floats) -> float:
    numeric_count, total = len(a) - len(rows.category_weights), 0.0
    for column in range(len(a)):
        if column < numeric_count:
            total += (a[column] - b[column]) ** 2
        elif a[column] != b[column]:
            total += rows.category_weights[column - numeric_count]
    return total


# pack_centers(rows, centers): the centers in the layout that `compute_tile_distances` takes.
pack_centers = dispatch_on_type(
    {DenseRows: _pack_unchanged, SparseRows: _pack_transposed, MixedRows: _pack_unchanged}
)
# compute_tile_distances(rows, indices, first, packed_centers, scratch, distance_tile): one vector
# of squared distances per center, to the rows `indices[first:first + lanes]`.
compute_tile_distances = dispatch_on_type(
    {
        DenseRows: _compute_dense_distances,
        SparseRows: _compute_sparse_distances,
        MixedRows: _compute_mixed_distances,
    }
)
# update_center(rows, statistics, cluster, center): write the cluster's mean or prototype.
update_center = dispatch_on_type(
    {DenseRows: _update_mean, SparseRows: _update_mean, MixedRows: _update_prototype}
)
# compute_center_distance(rows, a, b): the squared distance between two centers.
compute_center_distance = dispatch_on_type(
    {
        DenseRows: _compute_mean_distance,
        SparseRows: _compute_mean_distance,
        MixedRows: _compute_prototype_distance,
    }
)
_add_columns = dispatch_on_type(
    {DenseRows: _add_dense_row, SparseRows: _add_sparse_row, MixedRows: _add_mixed_row}
)


@inline_kernel
def add_row(rows: KernelRows, row: Any, weight: float, statistics: Floats, cluster: Any) -> None:
    """Add a row to a cluster's statistics. A negative `weight` removes it."""
    _add_columns(rows, row, weight, statistics, cluster)
    add_compensated(statistics, cluster, WEIGHT, weight)
    statistics[cluster, 0, COUNT] += np.sign(weight)
