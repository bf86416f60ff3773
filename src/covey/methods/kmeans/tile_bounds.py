"""A filter for Lloyd's algorithm, with one bound per tile of rows and group of centers.

A float32 copy of the rows is sorted by cluster into SIMD tiles, and nearby centers form groups as
in Ding, Zhao, Shen, Musuvathi and Mytkowicz 2015, "Yinyang k-means". A tile is compared only with
the groups that have moved far enough to take one of its rows. A row whose two nearest centers are
within rounding error is left to the exact kernel.

An iteration takes O(rows x k x columns) time at most. Memory is the copy and at most 80 bytes per
row.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import borrow_arrays, inline_kernel, kernel
from covey.distances.kernels import SUM_SQUARES, accumulate_difference, allocate_scratch
from covey.methods.kmeans.input_types import DenseRows, gather_centered_tile
from covey.methods.kmeans.lloyd_kernels import (
    MAX_DISTANCE,
    PATH_LENGTH,
    UNDERFLOW_ERROR,
    allocate_float32_matrix,
    get_rounding_error_bound,
    move_row,
)

_LANES = v.get_lane_count(np.float32)
_MAX_GROUP_COUNT, _MAX_RATIO_BINS = 256, 64
_WORK_PER_CALL = 1 << 30
_SORT_COST = 32  # Sorting a tile takes as long as its distances to this many centers.
_EXPIRED = 2.0**-100  # The bound of a group that must be evaluated. Unlike 0, it has a sign.


class _Tiles(NamedTuple):
    """The state of the tiles. A rank is an index into the ordered centers."""

    values: Floats  # (tiles, columns x lanes)
    errors: Floats  # (tiles,): the absolute error that float32 conversion adds to a margin.
    row_indices: Ints  # (tiles x lanes,). Padding repeats a row.
    ranks: Floats  # (tiles x lanes,): the nearest center's rank, or -1 if it is uncertain.
    ratios: Floats  # (tiles x lanes,): the nearest over the second-nearest squared distance.
    # (tiles, padded group count): a lower bound on how much farther each row is from the group's
    # other centers than from its own center. Negated if the group has the center of some row.
    bounds: Floats


class TileFilter:
    """The tiles and bounds of one block, for one run."""

    def __init__(self, rows: DenseRows, k: int) -> None:
        row_count, feature_count = rows.values.shape
        tile_count = -(-row_count // _LANES)
        row_indices = np.arange(tile_count * _LANES, dtype=np.int32)
        row_indices[row_count:] = row_count - 1
        self._rows = rows
        self._tiles = _Tiles(
            allocate_float32_matrix(tile_count, feature_count * _LANES),
            np.empty(tile_count, np.float32),
            row_indices,
            np.full(len(row_indices), -1, np.float32),
            np.empty(len(row_indices), np.float32),
            np.empty((tile_count, 0), np.float32),  # Unsorted tiles could skip no group.
        )
        _fill_tiles(rows, *self._tiles[:3])
        self._group_size = max(2, 1 << ((k - 1) // _MAX_GROUP_COUNT).bit_length())
        self._center_order: Ints = np.arange(k)
        self._path_lengths: Floats = np.zeros(k)
        span_size = 1 + _WORK_PER_CALL // (_LANES * k * (feature_count + 4))
        self._spans = threads.split_range(tile_count, span_size)
        # Work is the number of (tile, center) pairs. The first two updates move centers too far
        # for bounds to survive.
        self._work_until_sort = tile_count * max(2 * k, _SORT_COST)
        self._sort_interval = 4 * tile_count * (k + _SORT_COST)

    def reassign_rows(
        self, weights: Floats, centers: Floats, shifts: Floats, labels: Ints, statistics: Floats
    ) -> Ints:
        """Update `labels` and `statistics`, and return the rows whose label is uncertain."""
        if self._work_until_sort <= 0:
            self._sort_tiles(centers, labels)
        row_state = self._rows, weights, labels, statistics
        center_state = centers, self._center_order, shifts, self._path_lengths, self._group_size
        uncertain_rows = []
        for span in self._spans:
            arguments: tuple[Any, ...] = (*row_state, *center_state, *self._tiles, *span)
            indices, work = _reassign_tiles(*arguments)
            uncertain_rows.append(indices)
            self._work_until_sort -= work
        self._path_lengths = shifts[PATH_LENGTH, :-1].copy()
        return np.concatenate(uncertain_rows)

    def _sort_tiles(self, centers: Floats, labels: Ints) -> None:
        """Sort the rows by cluster and margin, and expire all bounds."""
        tiles, k = self._tiles, len(centers)
        self._center_order = _order_centers(centers, self._group_size)
        bin_count = min(_MAX_RATIO_BINS, 1 + len(labels) // k)
        _sort_rows(labels, np.argsort(self._center_order), bin_count, *tiles[2:5])
        _fill_tiles(self._rows, *tiles[:3])
        group_count = -(-k // self._group_size)
        bounds = allocate_float32_matrix(len(tiles.values), -(-group_count // _LANES) * _LANES)
        bounds[:] = np.where(np.arange(bounds.shape[1]) < group_count, np.float32(_EXPIRED), np.inf)
        self._tiles = tiles._replace(bounds=bounds)
        self._work_until_sort = self._sort_interval
        self._sort_interval *= 2


def _order_centers(centers: Floats, leaf_size: int) -> Ints:
    """Return the indices of the centers in the order of a k-d tree's leaves."""
    k = len(centers)
    order = np.arange(k)
    for level in range(((k - 1) // leaf_size).bit_length(), 0, -1):
        ordered, node_size = centers[order], leaf_size << level
        starts, nodes = np.arange(0, k, node_size), np.arange(k) // node_size
        ranges = np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)
        order = order[np.lexsort((ordered[np.arange(k), ranges.argmax(axis=1)[nodes]], nodes))]
    return order


@kernel
def _sort_rows(
    labels: Ints,
    center_ranks: Ints,
    bin_count: int,
    row_indices: Ints,
    ranks: Floats,
    ratios: Floats,
) -> None:
    """Sort `row_indices` and `ranks` by rank, then by binned ratio. This is a counting sort."""
    keys = np.empty(len(labels), np.intp)
    offsets = np.empty(len(center_ranks) * bin_count + 1, np.intp)
    for key in range(len(offsets)):
        offsets[key] = 0
    for position in range(len(labels)):
        row = np.uintp(row_indices[position])
        ratio_bin = np.intp(np.sqrt(1.0 - ratios[position]) * (bin_count - 0.5))
        keys[row] = center_ranks[np.uintp(labels[row])] * bin_count + ratio_bin
        offsets[np.uintp(keys[row] + 1)] += 1
    for key in range(1, len(offsets)):
        offsets[key] += offsets[key - 1]
    for index in range(len(labels)):
        target = np.uintp(offsets[np.uintp(keys[index])])
        offsets[np.uintp(keys[index])] += 1
        row_indices[target], ranks[target] = index, center_ranks[np.uintp(labels[index])]
    for position in range(len(labels), len(row_indices)):
        row_indices[position], ranks[position] = row_indices[position - 1], ranks[position - 1]


@kernel
def _fill_tiles(rows: DenseRows, values: Floats, errors: Floats, row_indices: Ints) -> None:
    """Write the centered rows at `row_indices` to `values`, and each tile's error to `errors`."""
    lanes, tile_lanes = v.count_lanes(rows.origin), v.count_lanes(values)
    feature_count, indices = len(rows.origin), np.empty(lanes, np.intp)
    gathered = allocate_scratch(feature_count * lanes, rows.origin)
    for tile in range(len(values)):
        max_squared_norm = 0.0
        for first in range(0, tile_lanes, lanes):
            for lane in range(lanes):
                position = tile * tile_lanes + first + lane
                indices[lane] = row_indices[np.uintp(position)]
                next_row = row_indices[np.uintp(min(position + 2 * lanes, len(row_indices) - 1))]
                _prefetch_row(rows, next_row)
            gather_centered_tile(rows, indices, 0, gathered)
            squared_norms = v.splat(gathered, 0)
            for column in range(feature_count):
                coordinates = v.load(gathered, column * lanes)
                squared_norms = v.fma(coordinates, coordinates, squared_norms)
                for lane in range(lanes):
                    target = np.uintp(column * tile_lanes + first + lane)
                    values[tile, target] = gathered[np.uintp(column * lanes + lane)]
            max_squared_norm = max(max_squared_norm, v.reduce_max(squared_norms))
        errors[tile] = 3e-7 * np.sqrt(max_squared_norm) + UNDERFLOW_ERROR


@inline_kernel
def _prefetch_row(rows: DenseRows, row: int) -> None:
    v.prefetch(rows.values, row * len(rows.origin))
    v.prefetch(rows.values, (row + 1) * len(rows.origin) - 1)


@inline_kernel
def _lower_bounds(bounds: Floats, tile: int, group_shifts: Floats) -> bool:
    """Subtract the shifts of each group and of the rows' own groups. Return whether any expired."""
    lanes, offset = v.count_lanes(bounds), tile * bounds.shape[1]
    own_shifts = v.splat(bounds, 0)
    for first in range(0, bounds.shape[1], lanes):
        is_own = v.load(bounds, offset + first) < 0
        own_shifts = v.maximum(v.select(is_own, v.load(group_shifts, first), 0), own_shifts)
    own_shift, min_bounds = v.reduce_max(own_shifts), v.splat(bounds, np.inf)
    for first in range(0, bounds.shape[1], lanes):
        signed = v.load(bounds, offset + first)
        lowered = v.absolute(signed) * (1 - 4e-7) - (v.load(group_shifts, first) + own_shift)
        lowered = v.maximum(lowered, _EXPIRED)
        min_bounds = v.minimum(lowered, min_bounds)
        v.store(bounds, offset + first, v.select(signed < 0, 0 - lowered, lowered))
    return v.to_bitmask(min_bounds <= _EXPIRED) != 0


@inline_kernel
def _list_candidates(bounds: Floats, tile: int, group_size: int, pairs: Ints) -> int:
    """Write the even ranks of the expired and own groups to `pairs`, and return their count."""
    count = 0
    for first in range(0, bounds.shape[1], v.count_lanes(bounds)):
        mask = v.to_bitmask(v.load(bounds, tile * bounds.shape[1] + first) <= _EXPIRED)
        while mask:
            start = (first + v.find_lowest_bit(mask)) * group_size
            for rank in range(start, start + group_size, 2):
                v.disable_unrolling()
                pairs[np.uintp(count)] = rank
                count += 1
            mask &= mask - 1
    return count


@inline_kernel
def _compute_pair_distances(
    values: Floats, tile: int, centers: Floats, first_rank: int, second_rank: int
) -> Any:
    """Return a tile's squared distances to the two pairs of centers that start at these ranks."""
    a, b = np.uintp(first_rank), np.uintp(first_rank + 1)
    c, d = np.uintp(second_rank), np.uintp(second_rank + 1)
    sum_a = sum_b = sum_c = sum_d = v.splat(values, 0)
    for column in range(centers.shape[1]):
        v.disable_unrolling()
        x = v.load(values, tile * values.shape[1] + column * v.count_lanes(values))
        sum_a = accumulate_difference(SUM_SQUARES, sum_a, x - centers[a, column])
        sum_b = accumulate_difference(SUM_SQUARES, sum_b, x - centers[b, column])
        sum_c = accumulate_difference(SUM_SQUARES, sum_c, x - centers[c, column])
        sum_d = accumulate_difference(SUM_SQUARES, sum_d, x - centers[d, column])
    return sum_a, sum_b, sum_c, sum_d


@inline_kernel
def _find_two_nearest(
    values: Floats, tile: int, centers: Floats, pairs: Ints, pair_count: int, distances: Floats
) -> Any:
    """Return vectors of the nearest rank and the two smallest squared distances among `pairs`."""
    lanes = v.count_lanes(values)
    pairs[np.uintp(pair_count)] = len(centers) - 2  # Padding, if `pair_count` is odd.
    for index in range(0, pair_count, 2):
        a, b, c, d = _compute_pair_distances(
            values, tile, centers, pairs[np.uintp(index)], pairs[np.uintp(index + 1)]
        )
        v.store(distances, 2 * index * lanes, a)
        v.store(distances, (2 * index + 1) * lanes, b)
        v.store(distances, (2 * index + 2) * lanes, c)
        v.store(distances, (2 * index + 3) * lanes, d)
    rank = v.splat(values, 0)
    best = second = v.splat(values, MAX_DISTANCE**2)
    for index in range(pair_count):
        for offset in range(2):
            distance = v.load(distances, (2 * index + offset) * lanes)
            second = v.minimum(v.maximum(distance, best), second)
            rank = v.select(distance < best, pairs[index] + offset, rank)
            best = v.minimum(distance, best)
    return rank, best, second


@kernel
def _reassign_tiles(
    rows: DenseRows,
    weights: Floats,
    labels: Ints,
    statistics: Floats,
    centers: Floats,
    center_order: Ints,
    shifts: Floats,
    previous_path_lengths: Floats,
    group_size: int,
    values: Floats,
    errors: Floats,
    row_indices: Ints,
    ranks: Floats,
    ratios: Floats,
    bounds: Floats,
    start: int,
    stop: int,
) -> tuple[Ints, int]:
    """Assign the rows of tiles `start:stop`. Return the uncertain rows, and the work done."""
    rows, weights, labels, statistics = borrow_arrays((rows, weights, labels, statistics))
    lanes, (k, feature_count) = v.count_lanes(values), centers.shape
    relative_error, group_bits = get_rounding_error_bound(rows), v.find_lowest_bit(group_size)
    group_count = ((k - 1) >> group_bits) + 1
    # Centers at infinity complete the last group, and one more pair.
    padded_count = group_count * group_size + 2
    ordered_centers = np.empty((padded_count, feature_count), np.float32)
    group_shifts, pairs = allocate_scratch(k + lanes, values), np.empty(padded_count, np.intp)
    for index in range(k + lanes):
        group_shifts[index] = 0
    for index in range(padded_count):
        cluster, group = center_order[min(index, k - 1)], min(index, k - 1) >> group_bits
        for column in range(feature_count):
            ordered_centers[index, column] = centers[cluster, column] if index < k else np.inf
        shift = shifts[PATH_LENGTH, cluster] * (1 + 1e-15) - previous_path_lengths[cluster]
        # MAX_DISTANCE expires every finite bound. A shift that overflowed float32 would also expire
        # the infinite bounds of the padding groups, which have no centers.
        shift = min(shift * (1 + relative_error), MAX_DISTANCE)
        group_shifts[group] = max(shift, group_shifts[group])
        pairs[index] = 2 * index

    has_bounds = bounds.shape[1] > 0
    active_tiles, active_count = np.empty(stop - start, np.intp), 0
    for tile in range(start, stop):
        active_tiles[np.uintp(active_count)] = tile
        active_count += not has_bounds or _lower_bounds(bounds, tile, group_shifts)

    distances = allocate_scratch(padded_count * lanes, values)
    changes, change_count, work = np.empty(active_count * lanes, np.intp), 0, 0
    for index in range(active_count):
        tile, next_tile = active_tiles[index], active_tiles[min(index + 2, active_count - 1)]
        for column in range(min(feature_count, 16)):
            v.prefetch(values, (next_tile * feature_count + column) * lanes)
        v.prefetch(ranks, next_tile * lanes)
        v.prefetch(ratios, next_tile * lanes)
        count = _list_candidates(bounds, tile, group_size, pairs) if has_bounds else (k + 1) >> 1
        work += 2 * count
        rank, best, second = _find_two_nearest(
            values, tile, ordered_centers, pairs, count, distances
        )
        upper_bound = v.fma(v.sqrt(best), 1 + relative_error, errors[np.uintp(tile)])
        is_certain = v.sqrt(second) * (1 - relative_error) > upper_bound
        for first in range(0, count if has_bounds else 0, group_size >> 1):
            nearest = v.splat(values, MAX_DISTANCE**2)
            for position in range(2 * first, 2 * first + group_size):
                v.disable_unrolling()
                nearest = v.minimum(v.load(distances, position * lanes), nearest)
            is_own = nearest == best
            margin = v.sqrt(v.select(is_own, second, nearest)) * (1 - relative_error) - upper_bound
            bound = v.reduce_min(v.maximum(margin, _EXPIRED))
            group_index = np.uintp(tile), np.uintp(pairs[np.uintp(first)] >> group_bits)
            bounds[group_index] = -bound if v.to_bitmask(is_own) else bound
        is_unchanged = is_certain & (rank == v.load(ranks, tile * lanes))
        v.store(ranks, tile * lanes, v.select(is_certain, rank, -1))
        v.store(ratios, tile * lanes, v.minimum(best / second, 1))
        mask = ~v.to_bitmask(is_unchanged) & (-1 if lanes == 64 else (1 << lanes) - 1)
        while mask:
            changes[np.uintp(change_count)] = tile * lanes + v.find_lowest_bit(mask)
            change_count += 1
            mask &= mask - 1

    uncertain_count = 0
    for index in range(change_count):
        next_row = row_indices[np.uintp(changes[min(index + 8, change_count - 1)])]
        _prefetch_row(rows, next_row)
        v.prefetch(weights, next_row)
        v.prefetch(labels, next_row)
        slot = np.uintp(changes[index])
        row = np.uintp(row_indices[slot])
        if ranks[slot] < 0:
            changes[uncertain_count] = row
            uncertain_count += 1
            # The tile's bounds are relative to a center that may not be this row's nearest.
            for group in range(group_count if has_bounds else 0):
                v.disable_unrolling()
                bounds[np.intp(slot) // lanes, group] = _EXPIRED
        else:
            new_label = np.uintp(center_order[np.uintp(np.int32(ranks[slot]))])
            move_row(rows, row, weights, new_label, labels, statistics)
    return changes[:uncertain_count], work
