"""The average or complete linkage distance between two clusters, computed from their rows."""

from typing import NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel
from covey.distances.kernels import SUM_SQUARES, compute_tile_distances
from covey.distances.pairwise import CHUNK_SIZE
from covey.methods.hierarchical.candidate_lists import ClusteredRows

_SAMPLE_SIZE = 32
_MIN_PRUNING_PAIRS = 4096


class DistanceWorkspace(NamedTuple):
    """Scratch buffers. The caller writes the two clusters' row indices to `left` and `right`."""

    left: Ints
    right: Ints
    tile: Floats
    lane_weights: Floats
    points: Floats
    distances: Floats
    squared_distances: Floats
    sample: Ints


def allocate_workspace(clustered_rows: ClusteredRows) -> DistanceWorkspace:
    (row_count, feature_count), lanes = clustered_rows.points.shape, v.get_lane_count(np.float64)
    left, right = np.empty((2, row_count), np.int64)
    tile, points = np.zeros(feature_count * lanes), np.empty((row_count // 2 + 1, feature_count))
    distances, sample = np.empty(CHUNK_SIZE * lanes), np.empty((2, _SAMPLE_SIZE), np.int64)
    return DistanceWorkspace(
        left, right, tile, np.empty(lanes), points, distances, np.empty(row_count), sample
    )


@inner_kernel
def compute_cluster_distance(
    clustered_rows: ClusteredRows,
    workspace: DistanceWorkspace,
    left_count: int,
    right_count: int,
    cutoff: float,
) -> tuple[float, bool]:
    """Return (distance, True), or (lower bound, False) if that bound exceeds `cutoff`."""
    left, right = workspace.left[:left_count], workspace.right[:right_count]
    if clustered_rows.is_complete and left_count * right_count > _MIN_PRUNING_PAIRS:
        samples = (
            _sample_members(left, workspace.sample[0]),
            _sample_members(right, workspace.sample[1]),
        )
        bound = _reduce_pair_distances(clustered_rows, workspace, samples[0], samples[1])
        if bound > cutoff:
            return bound, False
        pair_count = np.inf
        while (
            clustered_rows.formula.reduction == SUM_SQUARES
            and _MIN_PRUNING_PAIRS < len(left) * len(right) < pair_count / 2
        ):
            pair_count = len(left) * len(right)
            left, right = _prune_diameter_candidates(clustered_rows.points, workspace, left, right)
    return _reduce_pair_distances(clustered_rows, workspace, left, right), True


@inner_kernel
def _sample_members(members: Ints, out: Ints) -> Ints:
    sample_size = min(len(members), len(out))
    for index in range(sample_size):
        out[index] = members[index * len(members) // sample_size]
    return out[:sample_size]


@inner_kernel
def _prune_diameter_candidates(
    points: Floats, workspace: DistanceWorkspace, left: Ints, right: Ints
) -> tuple[Ints, Ints]:
    """Keep the rows that can be in the farthest pair: those far from a distant pair's midpoint.

    Malandain and Boissonnat, "Computing the diameter of a point set", 2002.
    """
    left_distances, right_distances, midpoint = (
        workspace.squared_distances[: len(left)],
        workspace.squared_distances[len(left) :],
        workspace.points[0],
    )
    left_row = left[_find_farthest_member(points[right[0]], points, left, left_distances)]
    right_index = _find_farthest_member(points[left_row], points, right, right_distances)
    left_row = left[_find_farthest_member(points[right[right_index]], points, left, left_distances)]
    right_index = _find_farthest_member(points[left_row], points, right, right_distances)
    lower_bound = np.sqrt(right_distances[right_index]) * (1 - 1e-9)
    for column in range(len(midpoint)):
        midpoint[column] = (points[left_row, column] + points[right[right_index], column]) / 2
    left_radius = np.sqrt(
        left_distances[_find_farthest_member(midpoint, points, left, left_distances)]
    )
    right_radius = np.sqrt(
        right_distances[_find_farthest_member(midpoint, points, right, right_distances)]
    )
    return _filter_outside_radius(
        left, left_distances, lower_bound - right_radius
    ), _filter_outside_radius(right, right_distances, lower_bound - left_radius)


@inner_kernel
def _find_farthest_member(
    point: Floats, points: Floats, members: Ints, squared_distances: Floats
) -> int:
    best_index, max_distance = 0, 0.0
    for index in range(len(members)):
        row, squared_distance = np.uintp(members[index]), 0.0
        for column in range(len(point)):
            squared_distance += (points[row, column] - point[column]) * (
                points[row, column] - point[column]
            )
        squared_distances[index] = squared_distance
        if squared_distance > max_distance:
            best_index, max_distance = index, squared_distance
    return best_index


@inner_kernel
def _filter_outside_radius(members: Ints, squared_distances: Floats, radius: float) -> Ints:
    """Move the members at distance >= `radius` to the front, and return them."""
    kept_count = 0
    for index in range(len(members)):
        if squared_distances[index] >= radius * abs(radius):
            members[kept_count], members[index] = members[index], members[kept_count]
            kept_count += 1
    return members[:kept_count]


@inner_kernel
def _reduce_pair_distances(
    clustered_rows: ClusteredRows, workspace: DistanceWorkspace, larger: Ints, smaller: Ints
) -> float:
    formula, points, weights, _, is_complete = clustered_rows
    _, _, tile, lane_weights, gathered, distances, _, _ = workspace
    if len(larger) < len(smaller):
        larger, smaller = smaller, larger
    lanes, smaller_weight, larger_weight, result = v.count_lanes(points), 0.0, 0.0, 0.0
    for index in range(len(smaller)):
        smaller_weight += weights[smaller[index]]
        for column in range(points.shape[1]):
            gathered[index, column] = points[np.uintp(smaller[index]), column]
    for first in range(0, len(larger), lanes):
        v.store(lane_weights, 0, v.splat(points, 0))
        for lane in range(min(lanes, len(larger) - first)):
            row = np.uintp(larger[first + lane])
            lane_weights[lane] = 1 if is_complete else weights[row]
            larger_weight += weights[row]
            for column in range(points.shape[1]):
                tile[np.uintp(column * lanes + lane)] = points[row, column]
        accumulator = v.splat(points, 0)
        for start in range(0, len(smaller), CHUNK_SIZE):
            stop = min(start + CHUNK_SIZE, len(smaller))
            compute_tile_distances(formula, tile, gathered, start, stop, distances)
            for index in range(start, stop):
                row_distances = v.load(distances, (index - start) * lanes)
                if is_complete:
                    accumulator = v.maximum(accumulator, row_distances)
                else:
                    accumulator = v.fma(
                        row_distances,
                        weights[np.uintp(smaller[index])] / smaller_weight,
                        accumulator,
                    )
        accumulator *= v.load(lane_weights, 0)
        result = (
            max(result, v.reduce_max(accumulator))
            if is_complete
            else result + v.reduce_sum(accumulator)
        )
    return result if is_complete else result / larger_weight
