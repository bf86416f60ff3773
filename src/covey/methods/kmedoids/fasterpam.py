"""FasterPAM: local search that swaps medoids with other rows.

Schubert and Rousseeuw 2021, "Fast and eager k-medoids clustering": given each row's two nearest
medoids, one pass over the rows evaluates a candidate against all k medoids. Here a tile of
candidates shares that pass. O(rows x columns) time per candidate; memory linear in the rows.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import borrow_arrays, inline_kernel, inner_kernel, kernel
from covey.compute.simd_math import gather_tile
from covey.distances.kernels import (
    DTW,
    IDENTITY,
    PRECOMPUTED,
    SQRT,
    DistanceSpec,
    allocate_scratch,
    compute_tile_distances,
)
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import CHUNK_SIZE
from covey.distances.symmetric_matrix import (
    compute_square_matrix,
    get_max_matrix_rows,
    is_symmetric,
)

# Above this many columns, and up to this many rows per column, a distance matrix is faster.
_MAX_COLUMNS_WITHOUT_MATRIX, _MAX_MATRIX_ROWS_PER_COLUMN = 10, 60
_CANDIDATE_BATCH_SIZE = 512  # Candidates evaluated between swaps.
_ACCUMULATION_BLOCK_SIZE = 32 * CHUNK_SIZE  # Rows summed in the points' dtype.
_WORK_PER_CALL = 1 << 22
_MIN_RELATIVE_GAIN = 1e-12  # Smaller gains are rounding error.


class DistanceSource(NamedTuple):
    """Points whose distances are computed on demand or looked up in a matrix."""

    spec: DistanceSpec
    points: Floats  # With a matrix, each row's index in it.
    matrix: Floats  # matrix[medoid, row] is the distance from row to medoid. May be empty.

    def take(self, indices: Ints) -> DistanceSource:
        return DistanceSource(self.spec, self.points.take(indices, axis=0), self.matrix)


def build_distance_source(space: MetricSpace, indices: Ints) -> DistanceSource:
    spec, feature_count, dtype = space.spec, space.points.shape[1], space.points.dtype
    if spec.reduction == PRECOMPUTED:
        matrix = spec.table if is_symmetric(spec.table) else as_kernel_array(spec.table.T)
        return DistanceSource(spec, space.points, matrix).take(indices)
    max_matrix_rows = min(
        _MAX_MATRIX_ROWS_PER_COLUMN * feature_count, get_max_matrix_rows(space.points)
    )
    if spec.reduction == DTW:  # A lookup is always faster than an alignment.
        max_matrix_rows = get_max_matrix_rows(space.points)
    elif feature_count <= _MAX_COLUMNS_WITHOUT_MATRIX:
        max_matrix_rows = 0
    if len(indices) > max_matrix_rows:
        return DistanceSource(spec, space.points, np.empty((0, 0), dtype)).take(indices)
    positions = np.arange(len(indices), dtype=dtype)[:, None]
    return DistanceSource(spec, positions, compute_square_matrix(space.take_rows(indices)))


@inner_kernel
def gather_padded_tile(values: Floats, indices: Ints, first: int, stop: int, tile: Floats) -> None:
    """Gather the rows `indices[first:stop]` into `tile`. `indices` needs a vector of padding."""
    for padding_index in range(stop, first + v.count_lanes(values)):
        indices[padding_index] = indices[stop - 1]
    gather_tile(values, indices, first, tile)


@inline_kernel
def compute_medoid_distances(
    source: DistanceSource, tile: Floats, medoids: Floats, start: int, stop: int, out: Floats
) -> None:
    """Write the distances from a tile's rows to each point of `medoids[start:stop]`."""
    if not len(source.matrix):
        compute_tile_distances(source.spec, tile, medoids, start, stop, out)
        return
    lanes = v.count_lanes(tile)
    for medoid in range(start, stop):
        matrix_row = source.matrix[int(medoids[medoid, 0])]
        for lane in range(lanes):
            out[np.uintp((medoid - start) * lanes + lane)] = matrix_row[np.uintp(tile[lane])]


class FasterPam:
    """The state of the swap search: the medoids, and each row's two nearest."""

    def __init__(self, source: DistanceSource, weights: Floats, medoids: Ints) -> None:
        self.source, self.weights, self.medoids = source, weights, np.array(medoids, np.int64)
        self.swap_count, row_count = 0, len(weights)
        # Each row's two nearest medoids, as indices into `medoids`, and their distances.
        self.nearest_slots = np.empty((2, row_count), np.int64)
        self.nearest_distances = np.empty((2, row_count))
        self._state = source, weights, self.medoids, self.nearest_slots, self.nearest_distances
        self._work_per_candidate = source.points.size + 8 * row_count
        size = v.MAX_LANES + 16 * _WORK_PER_CALL // (
            self._work_per_candidate // row_count * len(medoids)
        )
        threads.map_spans(
            lambda *span: _initialize_nearest_medoids(*self._state, *span), row_count, size
        )

    @property
    def cost(self) -> float:
        return float((self.weights * self.nearest_distances[0]).sum())

    def run_swaps(self, candidates: Ints, max_passes: int) -> int:
        """Swap until no candidate lowers the cost, and return the number of passes."""
        batches = threads.split_range(len(candidates), _CANDIDATE_BATCH_SIZE)
        idle_batches = batch_count = 0
        while idle_batches < len(batches) and batch_count < max_passes * len(batches):
            start, stop = batches[batch_count % len(batches)]
            batch = candidates[start:stop]
            swap_count = _apply_best_swaps(*self._state, batch, self.compute_swap_deltas(batch))
            self.swap_count = self.swap_count + swap_count
            idle_batches = 0 if swap_count else idle_batches + 1
            batch_count = batch_count + 1
            progress.report_progress(batch_count, batch_count + len(batches) - idle_batches)
        return -(-batch_count // len(batches))

    def compute_swap_deltas(self, candidates: Ints) -> Floats:
        """Return the change in cost from swapping each candidate with each medoid."""
        out = np.zeros((len(candidates), len(self.medoids)))
        # Nearby candidates share a tile, so that most rows are far from all of its lanes.
        order = np.lexsort(self.nearest_slots[::-1, candidates])
        ordered, spec = candidates[order], self.source.spec
        takes_root = spec.transform == SQRT and not len(self.source.matrix)
        source = (
            self.source._replace(spec=spec._replace(transform=IDENTITY))
            if takes_root
            else self.source
        )
        arguments = source, takes_root, self.weights, self.nearest_slots, self.nearest_distances
        threads.map_spans(
            lambda a, b: _accumulate_swap_deltas(*arguments, ordered[a:b], out[a:b]),
            len(candidates),
            v.MAX_LANES * (1 + _WORK_PER_CALL // (v.MAX_LANES * self._work_per_candidate)),
        )
        return out[order.argsort()]


@kernel
def sample_initial_medoids(source: DistanceSource, weights: Floats, uniforms: Floats) -> Ints:
    """Sample one distinct row per value in `uniforms`, by its current cost as in k-means++."""
    row_count, medoids = len(weights), np.empty(len(uniforms), np.int64)
    min_distances = np.empty(row_count)
    distances = np.empty(row_count)
    probabilities = np.empty(row_count)
    for row in range(row_count):
        min_distances[row], probabilities[row] = np.inf, weights[row] + 1e-300
    for slot in range(len(uniforms)):
        remaining = 0.0
        for row in range(row_count):
            remaining += probabilities[row]
        remaining *= uniforms[slot]
        for row in range(row_count):
            if probabilities[row] and remaining >= 0:
                medoids[slot], remaining = row, remaining - probabilities[row]
        probabilities[medoids[slot]] = 0
        _compute_distances_to_row(source, medoids[slot], distances)
        for row in range(row_count):
            min_distances[row] = min(min_distances[row], distances[row])
            probabilities[row] = (
                min_distances[row] * weights[row] + 1e-300 if probabilities[row] else 0.0
            )
    return medoids


@kernel
def _accumulate_swap_deltas(
    source: DistanceSource,
    takes_root: bool,
    weights: Floats,
    nearest_slots: Ints,
    nearest_distances: Floats,
    candidates: Ints,
    out: Floats,
) -> None:
    """Add to `out` the loss from removing each medoid and the gain from adding each candidate.

    With `takes_root`, `source` gives squared distances.
    """
    spec, points, matrix = borrow_arrays(source)
    lanes = v.count_lanes(points)
    k = out.shape[1]
    near_rows, far_losses = np.empty(CHUNK_SIZE, np.int64), np.empty(k)
    candidate_rows = matrix if len(matrix) else points
    tile = allocate_scratch(candidate_rows.shape[1] * lanes, points)
    distance_tile = allocate_scratch(CHUNK_SIZE * lanes, points)
    sums, indices = allocate_scratch(k * lanes, points), np.empty(len(candidates) + lanes, np.int64)
    for position in range(len(candidates)):
        indices[position] = (
            int(points[candidates[position], 0]) if len(matrix) else candidates[position]
        )
    # A tile of matrix rows already holds the distances.
    distances = tile if len(matrix) else distance_tile
    for first in range(0, len(candidates), lanes):
        gather_padded_tile(candidate_rows, indices, first, len(candidates), tile)
        for block_start in range(0, len(points), _ACCUMULATION_BLOCK_SIZE):
            gain = v.splat(points, 0)
            for slot in range(k):
                v.store(sums, slot * lanes, gain)
                far_losses[slot] = 0
            for start in range(
                block_start, min(block_start + _ACCUMULATION_BLOCK_SIZE, len(points)), CHUNK_SIZE
            ):
                stop = min(start + CHUNK_SIZE, len(points))
                if not len(matrix):
                    compute_tile_distances(spec, tile, points, start, stop, distance_tile)
                # A row whose second medoid is nearer than all lanes has the same loss in each.
                near_count = 0
                for index in range(stop - start):
                    row = np.uintp(start + index)
                    distance_row = int(points[row, 0]) if len(matrix) else index
                    second = nearest_distances[1, row]
                    limit = second * second if takes_root else second
                    is_near = v.to_bitmask(v.load(distances, distance_row * lanes) <= limit) != 0
                    near_rows[np.uintp(near_count)] = index
                    near_count += is_near
                    # With k = 1, `second` is infinite.
                    far_loss = min(second - nearest_distances[0, row], 1e300) * (1 - is_near)
                    far_losses[np.uintp(nearest_slots[0, row])] += weights[row] * far_loss
                for position in range(near_count):
                    index = near_rows[position]
                    row = np.uintp(start + index)
                    distance_row = int(points[row, 0]) if len(matrix) else index
                    distance = v.load(distances, distance_row * lanes)
                    delta = (v.sqrt(distance) if takes_root else distance) - nearest_distances[
                        0, row
                    ]
                    gain = v.fma(v.minimum(delta, 0), weights[row], gain)
                    loss = v.minimum(
                        v.maximum(delta, 0), nearest_distances[1, row] - nearest_distances[0, row]
                    )
                    sum_offset = nearest_slots[0, row] * lanes
                    v.store(sums, sum_offset, v.fma(loss, weights[row], v.load(sums, sum_offset)))
            for slot in range(k):
                v.store(sums, slot * lanes, v.load(sums, slot * lanes) + gain)
            for lane in range(min(lanes, len(candidates) - first)):
                for slot in range(k):
                    out[first + lane, slot] += sums[slot * lanes + lane] + far_losses[slot]


@kernel
def _apply_best_swaps(
    source: DistanceSource,
    weights: Floats,
    medoids: Ints,
    nearest_slots: Ints,
    nearest_distances: Floats,
    candidates: Ints,
    deltas: Floats,
) -> int:
    """Try each medoid's best candidate, largest gain first, and return the number of swaps."""
    k, row_count, swap_count, threshold = len(medoids), len(weights), 0, 0.0
    best_candidates, min_deltas, losses = np.zeros(k, np.int64), np.zeros(k), np.empty(k)
    distances, affected_rows = np.empty(row_count), np.empty(row_count + v.MAX_LANES, np.int64)
    for row in range(row_count):
        threshold -= _MIN_RELATIVE_GAIN * weights[row] * nearest_distances[0, row]
    for position in range(len(candidates)):
        for slot in range(k):
            if deltas[position, slot] < min_deltas[slot]:
                best_candidates[slot] = candidates[position]
                min_deltas[slot] = deltas[position, slot]
    for _ in range(k):
        slot = _find_argmin(min_deltas)
        if not min_deltas[slot] < threshold:
            break
        # A swap invalidates the other deltas, so each is recomputed before it is applied.
        candidate, gain = best_candidates[slot], 0.0
        _compute_distances_to_row(source, candidate, distances)
        for slot in range(k):
            losses[slot] = 0
            min_deltas[slot] = 0 if best_candidates[slot] == candidate else min_deltas[slot]
        for row in range(row_count):
            delta = distances[row] - nearest_distances[0, row]
            max_loss = nearest_distances[1, row] - nearest_distances[0, row]
            gain += weights[row] * min(delta, 0.0)
            losses[np.uintp(nearest_slots[0, row])] += weights[row] * min(max(delta, 0.0), max_loss)
        slot = _find_argmin(losses)
        if losses[slot] + gain < threshold:
            medoids[slot], swap_count, size = candidate, swap_count + 1, 0
            for row in range(row_count):
                lost_medoid = (nearest_slots[0, row] == slot) | (nearest_slots[1, row] == slot)
                affected_rows[np.uintp(size)] = row
                size += lost_medoid | (distances[row] < nearest_distances[1, row])
            _update_nearest_medoids(
                source, medoids, nearest_slots, nearest_distances, affected_rows, size
            )
    return swap_count


@inner_kernel
def _find_argmin(values: Floats) -> int:
    min_index = 0
    for position in range(len(values)):
        min_index = position if values[position] < values[min_index] else min_index
    return min_index


@inner_kernel
def _compute_distances_to_row(source: DistanceSource, medoid: int, distances: Floats) -> None:
    points, lanes = source.points, v.count_lanes(source.points)
    tile = allocate_scratch(points.shape[1] * lanes, points)
    distance_tile = allocate_scratch(lanes, points)
    indices = np.empty(lanes, np.int64)
    for first in range(0, len(points), lanes):
        size = min(lanes, len(points) - first)
        for lane in range(size):
            indices[lane] = first + lane
        gather_padded_tile(points, indices, 0, size, tile)
        compute_medoid_distances(source, tile, points, medoid, medoid + 1, distance_tile)
        for lane in range(size):
            distances[np.uintp(first + lane)] = distance_tile[lane]


@kernel
def _initialize_nearest_medoids(
    source: DistanceSource,
    weights: Floats,
    medoids: Ints,
    nearest_slots: Ints,
    nearest_distances: Floats,
    start: int,
    stop: int,
) -> None:
    indices = np.empty(stop - start + v.MAX_LANES, np.int64)
    for row in range(start, stop):
        indices[row - start] = row
    _update_nearest_medoids(
        source, medoids, nearest_slots, nearest_distances, indices, stop - start
    )


@inner_kernel
def _update_nearest_medoids(
    source: DistanceSource,
    medoids: Ints,
    nearest_slots: Ints,
    nearest_distances: Floats,
    indices: Ints,
    size: int,
) -> None:
    """Find the two nearest medoids of the rows `indices[:size]`."""
    points, k, lanes = source.points, len(medoids), v.count_lanes(source.points)
    tile = allocate_scratch(points.shape[1] * lanes, points)
    distance_tile = allocate_scratch(CHUNK_SIZE * lanes, points)
    medoid_points = np.empty((k, points.shape[1]), points.dtype)
    for slot in range(k):
        for column in range(points.shape[1]):
            medoid_points[slot, column] = points[medoids[slot], column]
    for first in range(0, size, lanes):
        gather_padded_tile(points, indices, first, size, tile)
        nearest = second = v.splat(points, np.inf)
        nearest_slot = second_slot = v.splat(points, 0)
        for start in range(0, k, CHUNK_SIZE):
            compute_medoid_distances(
                source, tile, medoid_points, start, min(start + CHUNK_SIZE, k), distance_tile
            )
            for slot in range(start, min(start + CHUNK_SIZE, k)):
                distance = v.load(distance_tile, (slot - start) * lanes)
                second_slot = v.select(distance < second, slot, second_slot)
                second_slot = v.select(distance < nearest, nearest_slot, second_slot)
                nearest_slot = v.select(distance < nearest, slot, nearest_slot)
                second = v.minimum(second, v.maximum(distance, nearest))
                nearest = v.minimum(distance, nearest)
        v.store(distance_tile, 0, nearest)
        v.store(distance_tile, lanes, second)
        v.store(distance_tile, 2 * lanes, nearest_slot)
        v.store(distance_tile, 3 * lanes, second_slot)
        for lane in range(min(lanes, size - first)):
            row = np.uintp(indices[first + lane])
            nearest_distances[0, row] = distance_tile[lane]
            nearest_distances[1, row] = distance_tile[lanes + lane]
            nearest_slots[0, row] = distance_tile[2 * lanes + lane]
            nearest_slots[1, row] = distance_tile[3 * lanes + lane]
