"""Initial centers: random rows, or greedy k-means++.

Arthur and Vassilvitskii 2007, "k-means++: the advantages of careful seeding".
Time O(rows x k x columns x log k), memory O(rows x log k).
"""

import math
from functools import partial

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import kernel
from covey.methods.kmeans import lloyd_kernels
from covey.methods.kmeans.input_types import KernelRows, compute_tile_distances, pack_centers

_BLOCK_SIZE = 256  # Rows per partial cost sum, so that sampling can skip whole blocks.
_WORK_PER_CALL = 1 << 27
_VALUES_PER_THREAD = 1 << 18


def sample_random_rows(weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    probabilities = None if weights.min() == weights.max() else weights / weights.sum()
    return rng.choice(len(weights), k, False, probabilities)


def run_kmeans_plus_plus(
    rows: KernelRows, weights: Floats, k: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return k centers, as offsets from the origin, and their cost."""
    return add_centers(rows, weights, np.empty((0, len(rows.origin))), 1.0, k, rng)


def add_centers(
    rows: KernelRows,
    weights: Floats,
    centers: Floats,
    distances: Floats | float,
    new_count: int,
    rng: np.random.Generator,
) -> tuple[Floats, float]:
    """Append `new_count` centers to `centers`, and return them with their cost.

    `distances` holds each row's squared distance to `centers`. For each new center, several
    candidate rows are sampled in proportion to their cost, and the best is kept.
    """
    row_count = len(weights)
    dtype = rows.origin.dtype
    existing_count = len(centers)
    k = len(centers) + new_count
    trial_count, block_count = 2 + int(math.log(k)), -(-row_count // _BLOCK_SIZE)
    uniforms = rng.random((k, trial_count))
    uniforms[0] = uniforms[0, 0]  # The first center has a single candidate.
    uniforms.sort()
    # Candidates are stored after the selected centers.
    all_centers = np.empty((k + trial_count, centers.shape[1]), dtype)
    all_centers[:existing_count] = centers
    # Per trial: each row's squared distance and each block's cost if that candidate is selected.
    trial_distances = allocate_aligned((trial_count + 1, block_count * _BLOCK_SIZE), dtype)
    costs = np.empty((trial_count, block_count))
    trial_distances[0, :row_count] = distances
    max_weight = _initialize_costs(weights, trial_distances, costs)
    best_trial, task_count = 0, min(8, rows.values.size // _VALUES_PER_THREAD)
    if task_count < 2 or not threads.can_run_parallel():
        for start, stop in threads.split_range(
            new_count, 1 + _WORK_PER_CALL // max(1, rows.values.size)
        ):
            best_trial = _add_centers_serially(
                rows,
                row_count,
                trial_distances,
                costs,
                best_trial,
                all_centers,
                uniforms,
                existing_count + start,
                existing_count + stop,
            )
    else:
        for center_index in range(existing_count, k):
            _sample_candidates(
                rows,
                row_count,
                trial_distances,
                costs,
                best_trial,
                all_centers[center_index:],
                uniforms[center_index],
            )
            evaluate_blocks = partial(
                _evaluate_candidates,
                rows,
                row_count,
                trial_distances,
                costs,
                best_trial,
                all_centers,
                center_index,
            )
            threads.map_spans(
                evaluate_blocks, block_count, -(-block_count // (task_count - task_count % 2))
            )
            best_trial = _select_best_candidate(costs, all_centers, center_index)
    return all_centers[:k], float(costs[best_trial].sum()) * max_weight


@kernel
def _initialize_costs(weights: Floats, trial_distances: Floats, costs: Floats) -> float:
    """Write the initial block costs, and the relative weights into `trial_distances[-1]`.

    Returns the maximum weight, by which both are divided.
    """
    max_weight, relative_weights = 0.0, trial_distances[-1]
    for weight in weights:
        max_weight = max(max_weight, weight)
    for block in range(costs.shape[1]):
        cost = 0.0
        for row in range(block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE):
            if row < len(weights):
                relative_weights[row] = weights[row] * (1 / max_weight)
                cost += relative_weights[row] * trial_distances[0, row]
            else:
                relative_weights[row] = trial_distances[0, row] = 0
        costs[0, block] = cost
    return max_weight


@kernel
def _add_centers_serially(
    rows: KernelRows,
    row_count: int,
    trial_distances: Floats,
    costs: Floats,
    best_trial: int,
    centers: Floats,
    uniforms: Floats,
    start: int,
    stop: int,
) -> int:
    for center_index in range(start, stop):
        _sample_candidates(
            rows,
            row_count,
            trial_distances,
            costs,
            best_trial,
            centers[center_index:],
            uniforms[center_index],
        )
        _evaluate_candidates(
            rows,
            row_count,
            trial_distances,
            costs,
            best_trial,
            centers,
            center_index,
            0,
            costs.shape[1],
        )
        best_trial = _select_best_candidate(costs, centers, center_index)
    return best_trial


@kernel
def _sample_candidates(
    rows: KernelRows,
    row_count: int,
    trial_distances: Floats,
    costs: Floats,
    best_trial: int,
    out: Floats,
    uniforms: Floats,
) -> None:
    """Sample one row per sorted value in `uniforms`, with probability proportional to its cost."""
    total_cost = skipped_cost = 0.0
    for cost in costs[best_trial]:
        total_cost += cost
    block = 0
    for trial in range(len(uniforms)):
        target = uniforms[trial] * total_cost
        while skipped_cost + costs[best_trial, block] <= target and block < costs.shape[1] - 1:
            skipped_cost += costs[best_trial, block]
            block += 1
        sampled_row, cumulative_cost = block * _BLOCK_SIZE, skipped_cost
        for row in range(block * _BLOCK_SIZE, min(row_count, (block + 1) * _BLOCK_SIZE)):
            if cumulative_cost > target:
                break
            cost = np.float64(trial_distances[-1, row]) * trial_distances[best_trial, row]
            sampled_row = row if cost > 0 else sampled_row
            cumulative_cost = cumulative_cost + cost
        lloyd_kernels.copy_row_to_center(rows, sampled_row, out[trial])


@kernel
def _evaluate_candidates(
    rows: KernelRows,
    row_count: int,
    trial_distances: Floats,
    costs: Floats,
    best_trial: int,
    centers: Floats,
    center_index: int,
    start: int,
    stop: int,
) -> None:
    """Compute the costs of blocks `start:stop` for the candidates in `centers[center_index:]`."""
    lanes = v.count_lanes(trial_distances)
    trial_count = len(costs)
    stride = trial_distances.shape[1]
    # The tile holds the distances, then the block's sums.
    scratch, distance_tile = lloyd_kernels.allocate_workspace(rows, 2 * trial_count)
    indices = np.empty(lanes, np.intp)
    packed_centers = pack_centers(rows, centers[center_index : center_index + trial_count])
    for block in range(start, stop):
        for trial in range(trial_count):
            v.store(distance_tile, (trial_count + trial) * lanes, v.splat(distance_tile, 0))
        for first in range(block * _BLOCK_SIZE, min(row_count, (block + 1) * _BLOCK_SIZE), lanes):
            lloyd_kernels.fill_consecutive_indices(indices, first, row_count)
            compute_tile_distances(rows, indices, 0, packed_centers, scratch, distance_tile)
            previous = (
                v.load(trial_distances, best_trial * stride + first)
                if center_index
                else v.splat(trial_distances, np.inf)
            )
            relative_weights = v.load(trial_distances, trial_count * stride + first)
            for trial in range(trial_count):
                updated = v.minimum(v.load(distance_tile, trial * lanes), previous)
                v.store(trial_distances, trial * stride + first, updated)
                sum_offset = (trial_count + trial) * lanes
                v.store(
                    distance_tile,
                    sum_offset,
                    v.fma(updated, relative_weights, v.load(distance_tile, sum_offset)),
                )
        for trial in range(trial_count):
            costs[trial, block] = v.reduce_sum(v.load(distance_tile, (trial_count + trial) * lanes))


@kernel
def _select_best_candidate(costs: Floats, centers: Floats, center_index: int) -> int:
    best_trial, min_cost = 0, np.inf
    for trial in range(len(costs)):
        cost = 0.0
        for block in range(costs.shape[1]):
            cost += costs[trial, block]
        if cost < min_cost:
            best_trial, min_cost = trial, cost
    for column in range(centers.shape[1]):
        centers[center_index, column] = centers[center_index + best_trial, column]
    return best_trial
