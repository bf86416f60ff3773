"""Globally optimal k-means in one dimension.

Optimal clusters are contiguous segments of the sorted values, so dynamic programming finds them
(Wang and Song 2011, "Ckmeans.1d.dp"). A segment's optimal start is monotone in its end, which gives
O(k x rows x log rows) time. Divide and conquer (Hirschberg 1975) keeps memory linear.
"""

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats
from covey.compute.jit import inline_kernel, kernel

_MIN_PARALLEL_POINTS = 5_000


def compute_optimal_centers(values: Floats, weights: Floats | None, k: int) -> Floats:
    """Return k ascending centers. With fewer than k unique values, the last center repeats."""
    counts: np.ndarray
    if weights is None:
        points, counts = np.unique(values, return_counts=True)
    else:
        points, inverse = np.unique(values[weights > 0], return_inverse=True)
        counts = np.bincount(inverse, weights[weights > 0])
    centers = _solve_recursively(
        points.astype(np.float64), counts.astype(np.float64), min(k, len(points))
    )
    return np.array(centers + centers[-1:] * (k - len(centers)))


def _solve_recursively(points: Floats, weights: Floats, k: int) -> list[float]:
    if k == len(points):
        return list(points)
    if k == 1:
        return [points[0] + (points - points[0]) @ weights / weights.sum()]
    map_function = threads.map_items if len(points) >= _MIN_PARALLEL_POINTS else map
    left_k, right_k = k // 2, k - k // 2
    halves = [(points, weights, left_k), (-points[::-1], weights[::-1].copy(), right_k)]
    from_left, from_right = map_function(lambda half: _compute_prefix_costs(*half), halves)
    # Each half needs at least one point per cluster.
    split_index = left_k + int(
        (from_left + from_right[::-1])[left_k : len(points) - right_k + 1].argmin()
    )
    halves = [
        (points[:split_index], weights[:split_index], left_k),
        (points[split_index:], weights[split_index:], right_k),
    ]
    return [
        center
        for half_centers in map_function(lambda half: _solve_recursively(*half), halves)
        for center in half_centers
    ]


def _compute_prefix_costs(points: Floats, weights: Floats, k: int) -> Floats:
    """Return the minimum cost of k clusters for each prefix of `points`."""
    sums, costs = _compute_prefix_sums(points, weights)
    for _ in range(k - 1):
        costs = _add_cluster(sums, costs)
    return costs[: len(points) + 1]


@inline_kernel
def _compute_segment_cost(weight: float, linear_sum: float, square_sum: float) -> float:
    return square_sum - linear_sum * linear_sum / weight


@kernel
def _compute_prefix_sums(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the prefix sums of weight, value and square, and each prefix's one-cluster cost.

    The sums run outwards from the middle, so that outliers at either end do not degrade the
    precision of the other sums.
    """
    row_count, middle = len(points), len(points) // 2
    sums, costs = np.zeros((3, row_count + 1 + v.MAX_LANES)), np.zeros(row_count + 1 + v.MAX_LANES)
    for step in (1, -1):
        weight = linear_sum = square_sum = 0.0
        for index in range(middle if step > 0 else middle - 1, row_count if step > 0 else -1, step):
            offset, signed_weight = points[index] - points[middle], step * weights[index]
            weight, linear_sum = weight + signed_weight, linear_sum + signed_weight * offset
            square_sum += signed_weight * offset * offset
            end = index + (step > 0)
            sums[0, end], sums[1, end], sums[2, end] = weight, linear_sum, square_sum
    for end in range(1, row_count + 1):
        costs[end] = _compute_segment_cost(
            sums[0, end] - sums[0, 0], sums[1, end] - sums[1, 0], sums[2, end] - sums[2, 0]
        )
    return sums, costs


@kernel
def _add_cluster(sums: Floats, costs: Floats) -> Floats:
    """Return the prefix costs with one more cluster than `costs`.

    Each halving of the stride solves every other end, between its neighbors' optimal starts.
    """
    row_count, lanes, row_stride = len(costs) - 1 - v.MAX_LANES, v.count_lanes(costs), sums.shape[1]
    new_costs, starts = np.zeros(len(costs)), np.zeros(row_count + 1, np.int64)
    stride = 1
    while 2 * stride <= row_count:
        stride *= 2
    while stride:
        for end in range(stride, row_count + 1, 2 * stride):
            start, last = starts[end - stride], end - 1
            if end + stride <= row_count:
                last = min(last, starts[end + stride])
            weight, linear_sum, square_sum = sums[0, end], sums[1, end], sums[2, end]
            best_start, min_cost = start, np.inf
            while start + lanes <= last:
                candidate_costs = v.load(costs, start) + _compute_segment_cost(
                    weight - v.load(sums, start),
                    linear_sum - v.load(sums, row_stride + start),
                    square_sum - v.load(sums, 2 * row_stride + start),
                )
                if v.to_bitmask(candidate_costs < min_cost):
                    min_cost = v.reduce_min(v.minimum(candidate_costs, np.inf))
                    best_start = start + v.find_lowest_bit(
                        v.to_bitmask(candidate_costs == min_cost)
                    )
                start += lanes
            for index in range(np.uintp(start), np.uintp(last + 1)):
                cost = costs[index] + _compute_segment_cost(
                    weight - sums[0, index],
                    linear_sum - sums[1, index],
                    square_sum - sums[2, index],
                )
                best_start, min_cost = (
                    (np.int64(index), cost) if cost < min_cost else (best_start, min_cost)
                )
            new_costs[end], starts[end] = min_cost, best_start
        stride //= 2
    return new_costs
