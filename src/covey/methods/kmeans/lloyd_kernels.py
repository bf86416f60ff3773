"""Kernels for the assignment and update steps of Lloyd's algorithm."""

from typing import Any

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import borrow_arrays, inline_kernel, inner_kernel, kernel
from covey.distances.kernels import allocate_scratch
from covey.methods.kmeans.input_types import (
    COUNT,
    DenseRows,
    KernelRows,
    add_row,
    compute_center_distance,
    compute_tile_distances,
    pack_centers,
    update_center,
)

# Rows of `shifts`, cumulative over all iterations. DRIFT bounds how much the margin of a cluster's
# rows over any other center can have shrunk. PATH_LENGTH is how far the cluster's center has moved.
DRIFT, PATH_LENGTH = 0, 1
# Outside this range, a distance's square may underflow or overflow in float32.
UNDERFLOW_ERROR, MAX_DISTANCE = 1e-18, 1e18
_HUGE_PAGE_BYTES = 1 << 21


def allocate_float32_matrix(row_count: int, column_count: int) -> Floats:
    """Allocate uninitialized float32. A large matrix is aligned to a huge page, for speed."""
    is_large = row_count * column_count * 4 >= 0.75 * _HUGE_PAGE_BYTES
    return allocate_aligned(
        (row_count, column_count), np.float32, _HUGE_PAGE_BYTES if is_large else 64
    )


@kernel
def allocate_shifts(k: int) -> Floats:
    shifts = np.zeros((2, k + 1))
    shifts[DRIFT, k] = np.inf  # Label k marks unassigned rows.
    return shifts


@inline_kernel
def get_rounding_error_bound(rows: KernelRows) -> float:
    """Return the maximum relative rounding error of a float32 distance."""
    return (len(rows.origin) + 8) * 1.2e-7


@inner_kernel
def allocate_workspace(rows: KernelRows, k: int) -> tuple[Floats, Floats]:
    """Allocate the `scratch` and `distance_tile` arguments of `compute_tile_distances`."""
    lanes = v.count_lanes(rows.origin)
    scratch = allocate_scratch(max(len(rows.origin) * lanes, k), rows.origin)
    return scratch, allocate_scratch(max(k, 2) * lanes, rows.origin)


@inline_kernel
def fill_consecutive_indices(indices: Ints, first: int, row_count: int) -> None:
    """Fill `indices` with row indices from `first`, clipped to `row_count - 1`."""
    for lane in range(len(indices)):
        indices[lane] = min(first + lane, row_count - 1)


@inline_kernel
def find_two_nearest(distance_tile: Floats, k: int) -> Any:
    """Return vectors of the nearest label and the two smallest distances in a tile."""
    label = v.splat(distance_tile, 0)
    best = second = v.splat(distance_tile, np.inf)
    for cluster in range(k):
        distance = v.load(distance_tile, cluster * v.count_lanes(distance_tile))
        second = v.minimum(v.maximum(distance, best), second)
        label = v.select(distance < best, cluster, label)
        best = v.minimum(distance, best)
    return label, best, second


@kernel
def filter_by_hamerly_bounds(shifts: Floats, labels: Ints, drift_limits: Floats) -> Ints:
    """Return the indices of the rows whose cluster's drift has reached their `drift_limits`.

    Any other row keeps its label (Hamerly 2010, "Making k-means even faster").
    """
    indices, selected_count = np.empty(len(labels), np.intp), 0
    for row in range(len(labels)):
        indices[np.uintp(selected_count)] = row
        selected_count += drift_limits[row] <= shifts[DRIFT, np.uintp(labels[row])]
    return indices[:selected_count]


@inline_kernel
def move_row(
    rows: KernelRows, row: Any, weights: Floats, cluster: Any, labels: Ints, statistics: Floats
) -> None:
    """Assign `row` to `cluster`, and update the statistics if its label changes."""
    previous_cluster = np.uintp(labels[row])
    if cluster != previous_cluster:
        if previous_cluster < np.uintp(len(statistics)):
            add_row(rows, row, -weights[row], statistics, previous_cluster)
        add_row(rows, row, weights[row], statistics, cluster)
        labels[row] = cluster


@kernel
def reassign_rows(
    rows: KernelRows,
    weights: Floats,
    centers: Floats,
    shifts: Floats,
    indices: Ints,
    labels: Ints,
    drift_limits: Floats,
    statistics: Floats,
) -> None:
    """Assign the rows at `indices`, and update their labels, drift limits and the statistics."""
    k, lanes, packed_centers = len(centers), v.count_lanes(rows.origin), pack_centers(rows, centers)
    scratch, distance_tile = allocate_workspace(rows, k)
    lane_results, tile_indices = allocate_scratch(2 * lanes, rows.origin), np.empty(lanes, np.intp)
    rows, weights, labels, statistics = borrow_arrays((rows, weights, labels, statistics))
    error_factor = 1 + get_rounding_error_bound(rows)
    last = len(indices) - 1
    feature_count = len(rows.origin)
    for first in range(0, len(indices), lanes):
        for lane in range(lanes):
            tile_indices[lane] = indices[np.uintp(min(first + lane, last))]
            next_row = indices[np.uintp(min(first + lanes + lane, last))]
            v.prefetch(rows.values, next_row * feature_count)
            v.prefetch(rows.values, next_row * feature_count + feature_count - 1)
            v.prefetch(labels, next_row)
        compute_tile_distances(rows, tile_indices, 0, packed_centers, scratch, distance_tile)
        label, best, second = find_two_nearest(distance_tile, k)
        v.store(lane_results, 0, label)
        v.store(lane_results, lanes, v.sqrt(second) * (1 / error_factor) - v.sqrt(best))
        for lane in range(min(lanes, len(indices) - first)):
            row, cluster = np.uintp(tile_indices[lane]), np.uintp(np.int32(lane_results[lane]))
            if len(drift_limits):
                drift_limits[row] = shifts[DRIFT, cluster] + lane_results[lanes + lane]
            move_row(rows, row, weights, cluster, labels, statistics)


@kernel
def update_centers(rows: KernelRows, statistics: Floats, centers: Floats, shifts: Floats) -> float:
    """Update `centers` and `shifts` in place, and return the total squared shift."""
    shift_lengths, previous_centers = np.zeros(len(centers)), centers.copy()
    total_squared_shift = largest = second_largest = 0.0
    for cluster in range(len(centers)):
        if statistics[cluster, 0, COUNT] > 0:
            update_center(rows, statistics, cluster, centers[cluster])
            shift_lengths[cluster] = np.sqrt(
                compute_center_distance(rows, previous_centers[cluster], centers[cluster])
            )
            total_squared_shift += shift_lengths[cluster] ** 2
            second_largest = max(second_largest, min(largest, shift_lengths[cluster]))
            largest = max(largest, shift_lengths[cluster])
    for cluster in range(len(centers) if largest > 0 else 0):
        max_other_shift = second_largest if shift_lengths[cluster] == largest else largest
        # The factor covers rounding when a shift is tiny relative to the cumulative drift.
        shifts[DRIFT, cluster] = (
            shifts[DRIFT, cluster] + shift_lengths[cluster] + max_other_shift
        ) * (1 + 1e-15)
        shifts[PATH_LENGTH, cluster] += shift_lengths[cluster]
    return total_squared_shift


@kernel
def label_rows(
    rows: KernelRows, weights: Floats, centers: Floats, labels: Ints, distances: Floats
) -> float:
    """Write each row's label and squared distance to its center, and return the weighted cost.

    If `distances` is empty, only labels are written, and the result only shows whether
    all distances are finite.
    """
    k = len(centers)
    lanes = v.count_lanes(rows.origin)
    packed_centers = pack_centers(rows, centers)
    cost = 0.0
    scratch, distance_tile = allocate_workspace(rows, k)
    indices = np.empty(lanes, np.intp)
    for first in range(0, len(labels), lanes):
        fill_consecutive_indices(indices, first, len(labels))
        compute_tile_distances(rows, indices, 0, packed_centers, scratch, distance_tile)
        label, best, _ = find_two_nearest(distance_tile, k)
        v.store(distance_tile, 0, label)
        v.store(distance_tile, lanes, best)
        if not len(distances):
            cost += v.reduce_sum(best * (1 / lanes))
        for lane in range(min(lanes, len(labels) - first)):
            labels[np.uintp(first + lane)] = distance_tile[lane]
        for lane in range(min(lanes, len(distances) - first)):
            row = np.uintp(first + lane)
            distances[row] = distance_tile[lanes + lane]
            cost += weights[row] * distance_tile[lanes + lane]
    return cost


@kernel
def compute_assigned_distances(
    rows: DenseRows, weights: Floats, centers: Floats, labels: Ints, distances: Floats
) -> float:
    """Write each row's squared distance to its assigned center, and return the weighted cost."""
    cost = 0.0
    for row in range(len(labels)):
        cluster, total = np.uintp(labels[row]), centers.dtype.type(0)
        for column in range(len(rows.origin)):
            difference = rows.values[row, column] - rows.origin[column] - centers[cluster, column]
            total += difference * difference
        distances[row] = total
        cost += weights[row] * total
    return cost


@kernel
def compute_all_distances(rows: KernelRows, centers: Floats, out: Floats) -> None:
    """Write the squared distance from every row to every center."""
    lanes = v.count_lanes(rows.origin)
    (row_count, k) = out.shape
    packed_centers = pack_centers(rows, centers)
    scratch, distance_tile = allocate_workspace(rows, k)
    indices = np.empty(lanes, np.intp)
    for first in range(0, row_count, lanes):
        fill_consecutive_indices(indices, first, row_count)
        compute_tile_distances(rows, indices, 0, packed_centers, scratch, distance_tile)
        for lane in range(min(lanes, row_count - first)):
            for cluster in range(k):
                out[first + lane, cluster] = distance_tile[cluster * lanes + lane]


@kernel
def compute_statistics(rows: KernelRows, weights: Floats, labels: Ints, k: int) -> Floats:
    statistics = np.zeros((k, 2, rows.statistic_count))
    for row in range(len(labels)):
        add_row(rows, np.uintp(row), weights[row], statistics, np.uintp(labels[row]))
    return statistics


@kernel
def copy_row_to_center(rows: KernelRows, row: int, center: Floats) -> None:
    statistics = np.zeros((1, 2, rows.statistic_count))
    add_row(rows, np.uintp(row), 1.0, statistics, np.uintp(0))
    for column in range(len(center)):
        center[column] = 0
    update_center(rows, statistics, 0, center)
