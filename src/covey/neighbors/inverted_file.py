"""Approximate k-nearest-neighbor search with an inverted file, under the Euclidean distance.

The index is that of Sivic and Zisserman (2003), "Video Google", without the product quantizer of
Jégou, Douze and Schmid (2011). k-means splits the rows into lists, and each row scans the lists of
its nearest centroids. The number of probed lists is calibrated against an exact search for a sample
of the rows. Time is O(n^1.5 x columns) for lists of similar size, and memory is linear.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.compute import memory, progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import borrowing_kernel, inline_kernel
from covey.distances.metric import build_space
from covey.neighbors.knn import find_nearest_neighbors

TARGET_RECALL = 0.95
_MAX_PROBES = 32
_LISTS_PER_ROOT_ROW, _MIN_ROWS_PER_LIST = 2, 256  # There are about 2 sqrt(n) lists.
_TRAINING_ROWS_PER_LIST, _TRAINING_ITERATIONS = 48, 5
_SAMPLE_QUERY_COUNT = 256
_QUERIES_PER_CALL = 2048
_MIN_FLOAT32_RELATIVE_DISTANCE = 1e-4  # Of a neighbor distance, to the magnitude of the points.


class ApproximateNeighbors(NamedTuple):
    indices: Ints  # (rows, neighbor_count), nearest first. Each row is its own first neighbor.
    distances: Floats
    recall: float  # The fraction of the true neighbors found, on rows not used for calibration.


class _InvertedLists(NamedTuple):
    tiles: Floats  # (tiles, columns, lanes). Unused lanes are infinite.
    rows: Ints  # (tiles, lanes)
    first_tiles: Ints  # (lists + 1,)


def find_approximate_neighbors(points: Floats, neighbor_count: int) -> ApproximateNeighbors:
    """Search for the neighbors of every row. `neighbor_count` is from 2 to the number of rows."""
    memory.check_allocation(
        len(points) * (12 * points.shape[1] + 12 * neighbor_count + 4 * _MAX_PROBES),
        f"Finding {neighbor_count:,} neighbors for each of {len(points):,} rows",
        "Decrease n_neighbors.",
    )
    rng, space = np.random.default_rng(0), build_space(points)
    sample = rng.choice(len(points), min(len(points), 2 * _SAMPLE_QUERY_COUNT), replace=False)
    true_indices, true_distances = find_nearest_neighbors(
        space, neighbor_count, space.take_rows(sample)
    )
    scaled, scale = _rescale_points(space.points, sample, true_distances[:, -1])
    centroids = _train_centroids(scaled, rng)
    probe_count = _choose_probe_count(scaled, centroids, sample[::2], true_indices[::2, 1:])
    indices, squares = _search_lists(scaled, centroids, probe_count, neighbor_count)
    distances = np.sqrt(np.maximum(squares, 0, out=squares), dtype=np.float64)
    distances *= scale
    # The probed lists of an outlier can hold fewer than `neighbor_count` rows.
    if len(incomplete := np.flatnonzero(indices[:, -1] < 0)):
        exact = find_nearest_neighbors(space, neighbor_count, space.take_rows(incomplete))
        order = np.argsort(exact[0] != incomplete[:, None], axis=1, kind="stable")[:, 1:]
        indices[incomplete, 1:], distances[incomplete, 1:] = (
            np.take_along_axis(values, order, axis=1) for values in exact
        )
    # Comparing distances counts a tied neighbor as correct.
    is_found = distances[sample[1::2], 1:] <= true_distances[1::2, -1:] * (1 + 1e-4)
    return ApproximateNeighbors(indices, distances, float(is_found.mean()))


def _rescale_points(points: Floats, sample: Ints, radii: Floats) -> tuple[Floats, float]:
    """Return centered points in [-1, 1] and their scale, as float32 if that resolves `radii`."""
    origin = np.median(points[sample].astype(np.float64), axis=0)
    scale = float(max((points.max(axis=0) - origin).max(), (origin - points.min(axis=0)).max()))
    # The second term keeps squared distances from underflowing.
    magnitudes = np.abs(points[sample] - origin).max(axis=1) + 1e-10 * scale
    is_resolved = (radii == 0) | (radii > _MIN_FLOAT32_RELATIVE_DISTANCE * magnitudes)
    scaled = np.empty(points.shape, np.float32 if is_resolved.all() else np.float64)
    for start, stop in threads.split_range(len(points), _QUERIES_PER_CALL):
        scaled[start:stop] = (points[start:stop] - origin) / (scale or 1)
    return scaled, scale


def _train_centroids(points: Floats, rng: np.random.Generator) -> Floats:
    """Run a few of Lloyd's iterations on a sample. Random initial rows keep the lists balanced."""
    list_count = (
        min(int(_LISTS_PER_ROOT_ROW * len(points) ** 0.5), len(points) // _MIN_ROWS_PER_LIST) or 1
    )
    sample_size = min(len(points), _TRAINING_ROWS_PER_LIST * list_count)
    sample = points[rng.choice(len(points), sample_size, replace=False)]
    centroids = sample[:list_count]
    for _ in range(_TRAINING_ITERATIONS):
        labels = _find_nearest_centroids(sample, centroids, 1)[:, 0]
        order = np.argsort(labels, kind="stable")
        _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        sums = np.add.reduceat(sample[order], starts, dtype=np.float64)
        centroids = (sums / sizes[:, None]).astype(points.dtype)
    return centroids


def _choose_probe_count(points: Floats, centroids: Floats, queries: Ints, neighbors: Ints) -> int:
    """Return the lowest number of lists that hold `TARGET_RECALL` of the queries' `neighbors`."""
    probes = _find_nearest_centroids(points[queries], centroids, min(_MAX_PROBES, len(centroids)))
    neighbor_lists = _find_nearest_centroids(points[neighbors.ravel()], centroids, 1)
    hit_counts = (neighbor_lists.reshape(len(queries), -1, 1) == probes[:, None]).sum(axis=(0, 1))
    return 1 + int(np.searchsorted(hit_counts.cumsum()[:-1], TARGET_RECALL * neighbors.size))


def _find_nearest_centroids(points: Floats, centroids: Floats, count: int) -> Ints:
    lists = _build_lists(centroids, np.zeros(len(centroids), np.int32), 1)
    nearest = np.full((len(points), count), -1, np.int32)

    def search_span(start: int, stop: int) -> None:
        probes = np.zeros((stop - start, 1), np.int32)
        squares = np.full((stop - start, count), np.inf, points.dtype)
        _scan_probes(lists, points[start:stop], probes, nearest[start:stop], squares)

    threads.map_spans(search_span, len(points), _QUERIES_PER_CALL)
    return nearest


def _search_lists(
    points: Floats, centroids: Floats, probe_count: int, neighbor_count: int
) -> tuple[Ints, Floats]:
    """Return each row's neighbors and squared distances, with -1 where none was found."""
    probes = _find_nearest_centroids(points, centroids, probe_count)
    lists = _build_lists(points, probes[:, 0], len(centroids))
    order = lists.rows[lists.rows >= 0]  # Rows of one list probe many of the same lists.
    indices = np.empty((len(points), neighbor_count), np.int32)
    squares = np.empty(indices.shape, points.dtype)

    def search_span(start: int, stop: int) -> None:
        rows = order[start:stop]
        queries, span_indices = points[rows], np.full((len(rows), neighbor_count), -1, np.int32)
        span_squares = np.full(span_indices.shape, np.inf, points.dtype)
        span_indices[:, 0], span_squares[:, 0] = rows, -1
        # Scanning a row's own list first gives a bound that rejects most later candidates.
        for span_probes in (probes[rows, :1], probes[rows, 1:]):
            _scan_probes(lists, queries, span_probes, span_indices, span_squares)
        indices[rows], squares[rows] = span_indices, span_squares
        progress.report_progress(stop, len(points))

    threads.map_spans(search_span, len(points), _QUERIES_PER_CALL)
    return indices, squares


def _build_lists(points: Floats, labels: Ints, list_count: int) -> _InvertedLists:
    lanes, sizes = v.get_lane_count(points.dtype), np.bincount(labels, minlength=list_count)
    tile_counts = -(-sizes // lanes)
    first_tiles, order = np.append(0, tile_counts.cumsum()), np.argsort(labels, kind="stable")
    padding_before = first_tiles[:-1] * lanes - (sizes.cumsum() - sizes)
    rows = np.full((first_tiles[-1], lanes), -1, np.int32)
    rows.ravel()[np.arange(len(order)) + padding_before.repeat(sizes)] = order
    tiles = allocate_aligned((len(rows), points.shape[1], lanes), points.dtype)
    for start, stop in threads.split_range(len(rows), _QUERIES_PER_CALL // lanes):
        block = points[rows[start:stop]]
        block[rows[start:stop] < 0] = np.inf
        tiles[start:stop] = block.transpose(0, 2, 1)
    return _InvertedLists(tiles, rows, first_tiles)


def _scan_probes(
    lists: _InvertedLists, queries: Floats, probes: Ints, indices: Ints, squares: Floats
) -> None:
    """Update each query's sorted `indices` and `squares` with the rows of its `probes`."""
    list_count = len(lists.first_tiles) - 1
    # NumPy's stable sort is a radix sort for 16-bit keys.
    order = np.argsort(probes.ravel().astype(np.min_scalar_type(list_count)), kind="stable")
    first_queries = np.append(0, np.bincount(probes.ravel(), minlength=list_count).cumsum())
    buffer = allocate_aligned(lists.rows.shape[1:], queries.dtype)
    list_queries = order // max(1, probes.shape[1])
    _scan_lists(lists, queries, first_queries, list_queries, indices, squares, buffer)


@borrowing_kernel
def _scan_lists(
    lists: _InvertedLists,
    queries: Floats,
    first_queries: Ints,
    list_queries: Ints,
    indices: Ints,
    squares: Floats,
    buffer: Floats,
) -> None:
    """Compare each tile with the queries that probe its list, four at a time."""
    tiles, rows, first_tiles = lists
    column_count, lanes = queries.shape[1], v.count_lanes(queries)
    for list_index in range(len(first_tiles) - 1):
        last = first_queries[list_index + 1] - 1
        for tile in range(first_tiles[list_index], first_tiles[list_index + 1]):
            for first in range(first_queries[list_index], last + 1, 4):
                a, b = np.uintp(list_queries[first]), np.uintp(list_queries[min(first + 1, last)])
                c = np.uintp(list_queries[min(first + 2, last)])
                d = np.uintp(list_queries[min(first + 3, last)])
                sum_a = sum_b = sum_c = sum_d = v.splat(queries, 0)
                for column in range(column_count):
                    v.disable_unrolling()
                    values = v.load(tiles, (tile * column_count + column) * lanes)
                    sum_a = _add_square(sum_a, values - queries[a, column])
                    sum_b = _add_square(sum_b, values - queries[b, column])
                    sum_c = _add_square(sum_c, values - queries[c, column])
                    sum_d = _add_square(sum_d, values - queries[d, column])
                _insert_nearer(sum_a, rows, tile, a, indices, squares, buffer)
                if b != a:
                    _insert_nearer(sum_b, rows, tile, b, indices, squares, buffer)
                if c != b:
                    _insert_nearer(sum_c, rows, tile, c, indices, squares, buffer)
                if d != c:
                    _insert_nearer(sum_d, rows, tile, d, indices, squares, buffer)


@inline_kernel
def _add_square(total: Floats, difference: Floats) -> Floats:
    return v.fma(difference, difference, total)


@inline_kernel
def _insert_nearer(
    candidates: Floats,
    rows: Ints,
    tile: int,
    query: Any,
    indices: Ints,
    squares: Floats,
    buffer: Floats,
) -> None:
    """Insert the tile's rows that are nearer than the query's last neighbor, except itself."""
    one, last = np.uintp(1), np.uintp(squares.shape[1] - 1)
    mask = v.to_bitmask(candidates < squares[query, last])
    if mask:
        v.store(buffer, 0, candidates)
    while mask:
        lane = np.uintp(v.find_lowest_bit(mask))
        mask &= mask - 1
        square, row, slot = buffer[lane], rows[np.uintp(tile), lane], last
        if square < squares[query, last] and row != indices[query, 0]:
            while slot and squares[query, slot - one] > square:
                squares[query, slot] = squares[query, slot - one]
                indices[query, slot] = indices[query, slot - one]
                slot -= one
            squares[query, slot], indices[query, slot] = square, row
