"""A filter for Lloyd's algorithm on many features, with one lower bound per row and center.

Elkan 2003, "Using the triangle inequality to accelerate k-means". A row with many expired bounds
gets new ones from a float32 matrix product, less its worst-case rounding error. Labels come from
direct differences, so they do not depend on BLAS.

An iteration takes O(rows x k x columns) time at most, and memory is O(rows x k).
"""

from typing import Any

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrow_arrays, inline_kernel, kernel, reduction_kernel
from covey.distances.kernels import allocate_scratch
from covey.methods.kmeans.input_types import DenseRows
from covey.methods.kmeans.lloyd_kernels import (
    DRIFT,
    MAX_DISTANCE,
    PATH_LENGTH,
    UNDERFLOW_ERROR,
    allocate_float32_matrix,
    filter_by_hamerly_bounds,
    get_rounding_error_bound,
    move_row,
)

_LANES = v.get_lane_count(np.float32)
_VALUES_PER_PRODUCT = 1 << 18
_UNCERTAIN, _EXPIRED = 1, 2


class ElkanFilter:
    """The bounds of one block, for one run.

    Each bound is stored relative to its center's path length, so a center's shift updates none.
    """

    def __init__(self, rows: DenseRows, k: int) -> None:
        row_count = len(rows.values)
        self._rows = rows
        # Infinite for padding, and for the row's own center if its upper bound is finite.
        self._lower_bounds = allocate_float32_matrix(row_count, -(-k // _LANES) * _LANES)
        self._upper_bounds, self._drift_limits = np.empty(row_count), np.zeros(row_count)

    def reassign_rows(
        self, weights: Floats, centers: Floats, shifts: Floats, labels: Ints, statistics: Floats
    ) -> Ints:
        """Update `labels` and `statistics`, and return the rows whose label is uncertain."""
        rows, (k, feature_count) = self._rows, centers.shape
        bounds = self._lower_bounds, self._upper_bounds, self._drift_limits
        arguments = rows, weights, labels, statistics, centers, shifts, *bounds
        indices = filter_by_hamerly_bounds(shifts, labels, self._drift_limits)
        if labels[0] == k:  # No row is assigned yet.
            outcomes: Ints = np.full(len(indices), _EXPIRED)
        else:  # A direct distance costs about as much as three elements of the product.
            outcomes = _reassign_rows(*arguments, indices, 4 + k // 3)
        uncertain_rows, expired_rows = (
            indices[outcomes == _UNCERTAIN],
            indices[outcomes == _EXPIRED],
        )
        if not len(expired_rows):
            return uncertain_rows
        results, span_size = [uncertain_rows], max(256, _VALUES_PER_PRODUCT // feature_count)
        with threads.limit_blas_threads(), np.errstate(all="ignore"):
            float32_centers = np.zeros((self._lower_bounds.shape[1], feature_count), np.float32)
            float32_centers[:k] = centers
            center_norms = np.vecdot(float32_centers, float32_centers)
            for start, stop in threads.split_range(len(expired_rows), span_size):
                indices = expired_rows[start:stop]
                offsets = _gather_offsets(rows, indices)
                products = np.zeros((len(indices), len(center_norms)), np.float32)
                np.matmul(offsets, float32_centers[:k].T, out=products[:, :k])
                row_norms = np.vecdot(offsets, offsets)
                _reset_bounds(rows, products, row_norms, center_norms, shifts, indices, *bounds[:2])
                results.append(indices[_reassign_rows(*arguments, indices, k) == _UNCERTAIN])
        return np.concatenate(results)


@kernel
def _gather_offsets(rows: DenseRows, indices: Ints) -> Floats:
    offsets = np.empty((len(indices), len(rows.origin)), np.float32)
    for index in range(len(indices)):
        row = np.uintp(indices[index])
        for column in range(len(rows.origin)):
            offsets[index, column] = rows.values[row, column] - rows.origin[column]
    return offsets


@kernel
def _reset_bounds(
    rows: DenseRows,
    products: Floats,
    row_norms: Floats,
    center_norms: Floats,
    shifts: Floats,
    indices: Ints,
    lower_bounds: Floats,
    upper_bounds: Floats,
) -> None:
    """Write the bounds of the rows at `indices`, from their dot products and squared norms."""
    lanes, padded_k = v.count_lanes(products), products.shape[1]
    factor = 1 - get_rounding_error_bound(rows)
    path_lengths = _scale_path_lengths(shifts, factor, np.inf, lower_bounds)
    for index in range(len(indices)):
        row = indices[index]
        upper_bounds[row] = np.inf
        for first in range(0, padded_k, lanes):
            norm_sum = v.load(center_norms, first) + row_norms[index]
            squared = norm_sum * factor - v.load(products, index * padded_k + first) * 2
            # Nothing is known where the terms overflow.
            squared = v.select(norm_sum < MAX_DISTANCE**2, v.maximum(squared, 0), 0)
            bound = v.fma(v.sqrt(squared), factor, v.load(path_lengths, first))
            v.store(lower_bounds, row * padded_k + first, bound)


@inline_kernel
def _scale_path_lengths(
    shifts: Floats, factor: float, padding: float, lower_bounds: Floats
) -> Floats:
    """Return the centers' path lengths times `factor`, as float32 like a row of `lower_bounds`."""
    path_lengths = allocate_scratch(lower_bounds.shape[1], lower_bounds)
    for cluster in range(len(path_lengths)):
        is_padding = cluster >= shifts.shape[1] - 1
        path_lengths[cluster] = padding if is_padding else shifts[PATH_LENGTH, cluster] * factor
    return path_lengths


@kernel
def _reassign_rows(
    rows: DenseRows,
    weights: Floats,
    labels: Ints,
    statistics: Floats,
    centers: Floats,
    shifts: Floats,
    lower_bounds: Floats,
    upper_bounds: Floats,
    drift_limits: Floats,
    indices: Ints,
    max_candidates: int,
) -> Ints:
    """Assign the rows at `indices`, and return 0, _UNCERTAIN or _EXPIRED for each."""
    rows, weights, labels, statistics = borrow_arrays((rows, weights, labels, statistics))
    error = get_rounding_error_bound(rows)
    path_lengths = _scale_path_lengths(shifts, 1 + error, 0.0, lower_bounds)
    offsets, candidates = (
        allocate_scratch(len(rows.origin), centers),
        np.empty(len(centers), np.intp),
    )
    outcomes = np.empty(len(indices), np.int8)
    for index in range(len(indices)):
        row, next_row = indices[index], indices[min(index + 1, len(indices) - 1)]
        _prefetch_row(lower_bounds, next_row)
        outcomes[index], label = 0, np.intp(labels[row])
        min_bound = _find_min_bound(lower_bounds, row, path_lengths)
        if upper_bounds[row] == np.inf:
            _list_candidates(lower_bounds, row, path_lengths, min_bound, candidates)
            label = candidates[0]
        else:
            margin = min_bound - upper_bounds[row] - path_lengths[label]
            if margin > 0:
                drift_limits[row] = shifts[DRIFT, label] + margin
                continue
        _prefetch_row(rows.values, next_row)
        for column in range(len(offsets)):
            offsets[column] = rows.values[np.uintp(row), column] - rows.origin[column]
        best = _compute_distance(offsets, centers, label)
        upper_bound = best * (1 + error) + UNDERFLOW_ERROR
        lower_bounds[row, label] = np.inf
        candidate_count = _list_candidates(lower_bounds, row, path_lengths, upper_bound, candidates)
        if candidate_count > max_candidates:
            outcomes[index] = _EXPIRED
            continue
        for position in range(candidate_count):
            farther = candidates[position]
            distance = _compute_distance(offsets, centers, farther)
            if distance < best:
                label, best, farther, distance = farther, distance, label, best
            lower_bounds[row, farther] = _encode_bound(distance, shifts, farther, error)
        upper_bound = best * (1 + error) + UNDERFLOW_ERROR
        lower_bounds[row, label] = np.inf
        margin = _find_min_bound(lower_bounds, row, path_lengths) - upper_bound
        if margin > 0:
            upper_bounds[row] = upper_bound - shifts[PATH_LENGTH, label]
            drift_limits[row] = shifts[DRIFT, label] + margin
            move_row(rows, np.uintp(row), weights, np.uintp(label), labels, statistics)
        else:
            lower_bounds[row, label] = _encode_bound(best, shifts, label, error)
            upper_bounds[row], drift_limits[row], outcomes[index] = np.inf, 0, _UNCERTAIN
    return outcomes


@inline_kernel
def _encode_bound(distance: float, shifts: Floats, cluster: Any, error: float) -> float:
    return (min(distance, MAX_DISTANCE) + shifts[PATH_LENGTH, cluster]) * (1 - error)


@inline_kernel
def _load_bounds(lower_bounds: Floats, row: int, path_lengths: Floats, first: int) -> Any:
    """Return a vector of current lower bounds, which are 0 where a path length overflows."""
    stored = v.load(lower_bounds, row * len(path_lengths) + first)
    return v.maximum(stored - v.load(path_lengths, first), 0)


@inline_kernel
def _find_min_bound(lower_bounds: Floats, row: int, path_lengths: Floats) -> float:
    minimum = v.splat(lower_bounds, np.inf)
    for first in range(0, len(path_lengths), v.count_lanes(lower_bounds)):
        minimum = v.minimum(_load_bounds(lower_bounds, row, path_lengths, first), minimum)
    return v.reduce_min(minimum)


@inline_kernel
def _list_candidates(
    lower_bounds: Floats, row: int, path_lengths: Floats, limit: float, candidates: Ints
) -> int:
    """Write the centers whose bound is at most `limit` to `candidates`, and return their count."""
    count = 0
    for first in range(0, len(path_lengths), v.count_lanes(lower_bounds)):
        mask = v.to_bitmask(
            _load_bounds(lower_bounds, row, path_lengths, first) <= min(limit, 1e38)
        )
        while mask:
            candidates[np.uintp(count)] = first + v.find_lowest_bit(mask)
            count += 1
            mask &= mask - 1
    return count


@inline_kernel
def _compute_distance(offsets: Floats, centers: Floats, cluster: Any) -> float:
    return np.sqrt(np.float64(_sum_squared_differences(offsets, centers, np.uintp(cluster))))


@reduction_kernel
def _sum_squared_differences(offsets: Floats, centers: Floats, cluster: Any) -> Any:
    total = offsets.dtype.type(0)
    for column in range(len(offsets)):
        difference = offsets[column] - centers[cluster, column]
        total += difference * difference
    return total


@inline_kernel
def _prefetch_row(values: Floats, row: int) -> None:
    for column in range(0, values.shape[1], 64 // values.itemsize):
        v.prefetch(values, row * values.shape[1] + column)
