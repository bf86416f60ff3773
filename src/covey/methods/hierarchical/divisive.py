"""Divisive clustering: a full top-down dendrogram by recursive 2-means.

The top splits use the multistart k-means search. The many small splits below start from a
hyperplane through the mean, as in Savaresi and Boley, "On the performance of bisecting k-means and
PDDP", 2001. Time is about O(n log n), and memory is linear.
"""

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel, kernel
from covey.distances.features import Features
from covey.distances.metric import MetricSpace, build_space
from covey.methods.base import FitRequest, FitResult
from covey.methods.hierarchical.bisecting import run_bisecting_kmeans
from covey.methods.hierarchical.deduplication import (
    remove_duplicate_rows,
    remove_zero_weight_rows,
    rescale_weights,
)
from covey.methods.hierarchical.dendrogram import (
    build_fit_result,
    convert_merges_to_dendrogram,
    get_requested_cut,
    sort_merges_by_height,
)
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.neighbors.boruvka import SpanningTree

_MULTISTART_CLUSTER_COUNT = 32
_MAX_ITER = 20
_INVERSE_GOLDEN_RATIO = 0.6180339887498949


def fit(features: Features, request: FitRequest) -> FitResult:
    k, height = get_requested_cut(request, len(features))
    space = build_space(features, request.metric)
    reduced = remove_duplicate_rows(remove_zero_weight_rows(space, request.weights))
    dendrogram = convert_merges_to_dendrogram(
        reduced.expand_merges(compute_divisive_merges(reduced.space, reduced.weights, request.seed))
    )
    return build_fit_result(dendrogram, space, request.weights, k, height)


def compute_divisive_merges(space: MetricSpace, weights: Floats, seed: int = 0) -> SpanningTree:
    """Compute the merges. A height is sqrt(2 x sum of squares): for two rows, their distance."""
    points, scaled_weights = (
        space.points - FeatureLayout.from_values(space.points).origin,
        rescale_weights(weights),
    )
    top_level = run_bisecting_kmeans(
        points,
        _MULTISTART_CLUSTER_COUNT,
        scaled_weights,
        lambda cluster_points, cluster_weights: run_kmeans(
            cluster_points, 2, cluster_weights, seed, tolerance=0
        ),
    )
    top_merged_rows = np.array(
        [split.representative_rows for split in top_level.splits], np.int64
    ).reshape(-1, 2)
    top_costs = np.minimum.accumulate([split.cost for split in top_level.splits])

    def split_cluster(cluster: int) -> tuple[Ints, Floats]:
        rows = top_level.members[cluster].copy()
        costs = _split_to_singletons(
            points[rows], scaled_weights[rows], rows, top_costs.min(initial=np.inf)
        )
        progress.report_progress(cluster + 1, len(top_level.members))
        return np.column_stack([rows[:-1], rows[1:]]), costs

    merged_rows, costs = zip(
        *threads.map_items(split_cluster, range(len(top_level.members))), strict=True
    )
    heights = np.sqrt(2 * np.concatenate([*costs, top_costs[::-1]]))
    weight_scale = weights.max() / scaled_weights.max()
    return sort_merges_by_height(
        np.vstack([*merged_rows, top_merged_rows[::-1]]), heights * np.sqrt(weight_scale)
    )


@kernel
def _split_to_singletons(points: Floats, weights: Floats, rows: Ints, max_cost: float) -> Floats:
    """Split recursively, permuting `rows` in place so that each cluster is a contiguous range.

    Element i of the result is the cost of the cluster that was split between rows i and i + 1.
    """
    row_count = len(rows)
    costs, stack = np.empty(row_count - 1), np.empty((row_count, 2), np.int64)
    scratch, sides = np.empty((3, points.shape[1])), np.empty(row_count, np.int64)
    stack[0, 0], stack[0, 1], depth = 0, row_count, 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        if stop - start < 2:
            continue
        cost = _run_two_means(points[start:stop], weights[start:stop], sides, scratch)
        middle = start
        for row in range(start, stop):
            if sides[row - start]:
                rows[row], rows[middle] = rows[middle], rows[row]
                weights[row], weights[middle] = weights[middle], weights[row]
                for column in range(points.shape[1]):
                    swapped, points[row, column] = points[row, column], points[middle, column]
                    points[middle, column] = swapped
                middle += 1
        if middle in (start, stop):  # The rows are numerically indistinguishable.
            middle = (start + stop) // 2
        left_cost = costs[start - 1] if start else max_cost
        costs[middle - 1] = min(
            cost, min(left_cost, costs[stop - 1] if stop < row_count else max_cost)
        )
        stack[depth, 1] = middle
        stack[depth + 1, 0], stack[depth + 1, 1] = middle, stop
        depth += 2
    return costs


@inner_kernel
def _run_two_means(points: Floats, weights: Floats, sides: Ints, scratch: Floats) -> float:
    """Fill `sides`, center `points` in place, and return their sum of squares."""
    mean, direction, side_sum = scratch[0], scratch[1], scratch[2]
    row_count, feature_count = points.shape
    total_weight = cost = threshold = side_weight = 0.0
    for column in range(feature_count):
        mean[column] = direction[column] = side_sum[column] = 0
    for row in range(row_count):
        total_weight += weights[row]
        for column in range(feature_count):
            mean[column] += weights[row] * points[row, column]
    for column in range(feature_count):
        mean[column] /= total_weight
    for row in range(row_count):
        # A sum with quasi-random coefficients tends toward the direction of maximum variance.
        sides[row], coefficient = 0, (row * row * _INVERSE_GOLDEN_RATIO) % 1 - 0.5
        for column in range(feature_count):
            points[row, column] -= mean[column]
            cost += weights[row] * points[row, column] * points[row, column]
            direction[column] += coefficient * points[row, column]
    for _ in range(_MAX_ITER):
        has_changed = False
        for row in range(row_count):
            projection = 0.0
            for column in range(feature_count):
                projection += points[row, column] * direction[column]
            change = (projection > threshold) - sides[row]
            if change:
                sides[row], has_changed = sides[row] + change, True
                side_weight += change * weights[row]
                for column in range(feature_count):
                    side_sum[column] += change * weights[row] * points[row, column]
        if not has_changed or not 0 < side_weight < total_weight:
            break
        threshold = 0.0
        for column in range(feature_count):
            first_mean, second_mean = (
                side_sum[column] / side_weight,
                -side_sum[column] / (total_weight - side_weight),
            )
            direction[column] = first_mean - second_mean
            threshold += (first_mean - second_mean) * (first_mean + second_mean) / 2
    return cost
