"""A k-d tree whose leaves are SIMD tiles.

Friedman, Bentley and Finkel, "An algorithm for finding best matches in logarithmic expected time",
1977. Construction takes O(n log n) time and linear memory.

The root is node 1, the children of node i are 2i and 2i + 1, and nodes from `len(tiles)` on are
leaves. A row's *position* is its index in leaf order. For precomputed distances and sparse rows,
bounding boxes have no dimensions and a search visits every leaf. High-dimensional rows are bounded
in their PCA projection. Under DTW, a box is the envelope of its rows over the window. From five
columns, a `DistanceFilter` replaces the boxes of the lowest levels.

Searches compare *reduced* distances, which omit the metric's final transform, such as the square
root.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints, allocate_aligned, as_kernel_array
from covey.compute.jit import kernel
from covey.distances import kernels, sparse
from covey.distances.dtw import widen_to_envelopes
from covey.distances.kernels import DistanceSpec
from covey.distances.metric import MetricSpace
from covey.neighbors.distance_filter import (
    DISABLED_FILTER,
    DistanceFilter,
    allocate_filter,
    fill_filter,
)
from covey.neighbors.median_split import split_nodes
from covey.neighbors.pca_bounds import (
    PcaBounds,
    compute_bound_tolerance,
    fit_projection,
    project_points,
    should_use_pca_bounds,
)

# Up to here, float32 gains too little to justify a second compilation.
_MAX_FLOAT64_COLUMNS = 16
_FLOAT32_INTEGER_LIMIT = 1 << 24  # Searches store positions in float vectors.
_ROWS_PER_SUBTREE = 1 << 13  # One task sorts this many rows, which fit in the cache.
_MIN_SUBTREE_ELEMENTS, _MIN_SUBTREE_ROWS = 1 << 15, 1 << 10  # Wider rows take smaller tasks.
_RANGE_ROWS_PER_CALL = 1 << 17
_ALL_LEVELS = 32
# In fewer columns, the boxes of single leaves prune as well as a filter.
_MIN_FILTER_COLUMNS = 5
# Below these sizes, it saves too little to repay its construction and compilation.
_MIN_FILTER_ROWS, _MIN_FILTER_ELEMENTS = 512, 1 << 15
_MAX_WORK_PER_CALL, _MIN_WORK_PER_CALL = 1 << 29, 1 << 24
_TYPICAL_VISITED_ROWS = 1 << 12


class NoAuxiliaryIndex(NamedTuple):
    """Marks a tree whose leaf distances are computed directly."""


class KDTree(NamedTuple):
    """The arrays of a k-d tree, in the form that kernels accept."""

    spec: DistanceSpec  # Computes reduced distances.
    transform: int  # The final transform that `spec` omits.
    rows: Ints  # Row index at each position.
    points: Floats  # By position.
    tiles: Floats  # The points, packed as one tile per leaf.
    spans: Ints  # (nodes, 2): start and stop positions.
    boxes: Floats  # (nodes, dimensions, 2): bounding box minimum and maximum.
    split_axes: Ints  # Split column of each internal node.
    distance_filter: DistanceFilter  # Over `points`.
    auxiliary_index: (
        NoAuxiliaryIndex | PcaBounds | sparse.InvertedIndex
    )  # Kernels are specialized for each of these types.


def build_kd_tree(space: MetricSpace, use_pca_bounds: bool = False) -> KDTree:
    """Index a non-empty space.

    `use_pca_bounds` permits PCA pruning, which is valid only if a search's bounds are distances.
    """
    (row_count, column_count), spec = space.points.shape, space.spec
    allow_float32 = column_count > _MAX_FLOAT64_COLUMNS and row_count < _FLOAT32_INTEGER_LIMIT
    points = box_points = as_kernel_array(space.points, None if allow_float32 else np.float64)
    spans = _compute_node_spans(row_count, v.get_lane_count(points.dtype))
    rows, split_axes = np.arange(row_count), np.zeros(len(spans) // 2, np.int64)
    auxiliary_index: NoAuxiliaryIndex | PcaBounds | sparse.InvertedIndex = NoAuxiliaryIndex()
    if spec.reduction == sparse.SPARSE:
        auxiliary_index, spec = (
            sparse.build_inverted_index(space),
            spec._replace(table=np.empty((0, 0))),
        )
    if (
        use_pca_bounds := use_pca_bounds
        and spec.reduction == kernels.SUM_SQUARES
        and should_use_pca_bounds(points)
    ):
        projection = fit_projection(points)
        box_points, error = project_points(projection, points)
    box_dimensions = (
        0 if spec.reduction in (kernels.PRECOMPUTED, sparse.SPARSE) else box_points.shape[1]
    )
    lanes = v.get_lane_count(points.dtype)
    sorted_points = np.empty_like(points)
    leaf_tiles = box_tiles = allocate_aligned((len(split_axes), column_count * lanes), points.dtype)
    if use_pca_bounds:
        box_tiles = allocate_aligned((len(split_axes), box_dimensions * lanes), points.dtype)
        box_filter = allocate_filter(box_points, compute_bound_tolerance(projection, error))
        auxiliary_index = PcaBounds(projection, box_filter)
        sorted_box_points = np.empty_like(box_points)
    use_filter = (
        spec.reduction == kernels.SUM_SQUARES
        and column_count >= _MIN_FILTER_COLUMNS
        and row_count >= max(_MIN_FILTER_ROWS, _MIN_FILTER_ELEMENTS // column_count)
        and (points.dtype == np.float64 or not use_pca_bounds)
    )
    distance_filter = allocate_filter(points) if use_filter else DISABLED_FILTER
    if spec.reduction == kernels.CLIPPED_MEAN:
        box_points = _scale_for_gower(box_points, spec)
    boxes = np.empty((len(spans), box_dimensions, 2), points.dtype)

    def split_node(node: int) -> None:
        split_nodes(box_points, rows[slice(*spans[node])], spans, split_axes, node, 1)

    def build_subtree(root: int) -> None:
        start, stop = spans[root].tolist()
        subtree_rows, leaves = rows[start:stop], slice(start // lanes, -(-stop // lanes))
        order, subtree_points = np.arange(stop - start), box_points.take(subtree_rows, axis=0)
        if box_dimensions:
            split_nodes(subtree_points, order, spans, split_axes, root, _ALL_LEVELS)
        subtree_rows[:] = subtree_rows.take(order)
        source, indices = (
            (subtree_points, order) if box_points is points else (points, subtree_rows)
        )
        source.take(indices, axis=0, out=sorted_points[start:stop], mode="wrap")
        leaf_tiles[leaves] = kernels.pack_tiles(sorted_points[start:stop])
        if use_filter:
            _fill_subtree_filter(distance_filter, sorted_points, spans, root)
        if use_pca_bounds:
            sorted_box_points[start:stop] = subtree_points.take(order, axis=0)
            box_tiles[leaves] = kernels.pack_tiles(sorted_box_points[start:stop])
            _fill_subtree_filter(box_filter, sorted_box_points, spans, root)
        _fill_boxes(box_tiles, spans, boxes, root, _ALL_LEVELS)

    subtree_size = min(
        _ROWS_PER_SUBTREE, max(_MIN_SUBTREE_ELEMENTS // column_count, _MIN_SUBTREE_ROWS)
    )
    top_level_count = _count_top_levels(row_count, subtree_size)
    for level in range(top_level_count if box_dimensions else 0):
        threads.map_items(split_node, range(1 << level, 2 << level))
    threads.map_items(build_subtree, range(1 << top_level_count, 2 << top_level_count))
    _fill_boxes(box_tiles, spans, boxes, 1, top_level_count)
    if use_pca_bounds:
        boxes[1:] += np.array([-2 * error, 2 * error], boxes.dtype)
    if spec.reduction == kernels.DTW:
        widen_to_envelopes(boxes[1:], int(spec.table[0, 0]))
    reduced_spec = spec._replace(transform=kernels.IDENTITY)
    return KDTree(
        reduced_spec,
        spec.transform,
        rows,
        sorted_points,
        leaf_tiles,
        spans,
        boxes,
        split_axes,
        distance_filter,
        auxiliary_index,
    )


def to_reduced_space(space: MetricSpace) -> MetricSpace:
    """Return `space` with reduced distances."""
    return replace(space, spec=space.spec._replace(transform=kernels.IDENTITY))


def from_reduced_distances(tree: KDTree | DistanceSpec, reduced: Any) -> Floats:
    """Convert reduced distances to the metric's units."""
    reduced = np.asarray(reduced, np.float64)
    if tree.transform == kernels.CHORD_TO_ARC:
        return 2 * np.arcsin(np.minimum(1, np.sqrt(reduced) / 2))
    if tree.transform == kernels.SQRT:
        return np.sqrt(reduced)
    return reduced / 2 if tree.transform == kernels.HALVE else reduced


def to_reduced_distances(tree: KDTree, distances: Any) -> Floats:
    """Convert `distances` to finite reduced distances in the tree's dtype."""
    reduced = np.asarray(distances, np.float64)
    with np.errstate(over="ignore"):
        if tree.transform == kernels.CHORD_TO_ARC:
            reduced = np.where(
                reduced > np.pi, 5, np.square(2 * np.sin(np.minimum(reduced, np.pi) / 2))
            )
        elif tree.transform == kernels.SQRT:
            reduced = np.square(reduced)
        elif tree.transform == kernels.HALVE:
            reduced = reduced * 2
    return np.minimum(reduced, np.finfo(tree.points.dtype).max).astype(tree.points.dtype)


def pad_to_leaves(tree: KDTree, values: Any, fill_value: float) -> Floats:
    """Return per-position `values` in the tree's dtype, padded to full leaves with `fill_value`."""
    out = np.empty(len(tree.tiles) * v.get_lane_count(tree.points.dtype), tree.points.dtype)
    out[: len(tree.rows)], out[len(tree.rows) :] = values, fill_value
    return out


def choose_query_span_size(tree: KDTree, query_count: int | None = None) -> int:
    """Return the number of queries per short kernel call. Pruning weakens with dimension."""
    row_count, column_count = tree.points.shape
    visited = min(row_count, 256 << min(column_count, 32)) if tree.boxes.shape[1] else row_count
    min_rows = _MIN_WORK_PER_CALL // (min(visited, _TYPICAL_VISITED_ROWS) * (column_count + 8))
    span_size = min(
        _MAX_WORK_PER_CALL // (visited * (column_count + 8)),
        max(min_rows, (query_count or row_count) // 64),
    )
    return v.MAX_LANES * min(256, max(1, span_size // v.MAX_LANES))


def compute_node_ranges(spans: Ints, values: Floats) -> Floats:
    """Return the minimum and maximum of `pad_to_leaves` values per node, as (nodes, 2)."""
    ranges = np.empty((len(spans), 1, 2), values.dtype)
    fill_ranges = partial(_fill_boxes, values.reshape(len(spans) // 2, -1), spans, ranges)
    update_bottom_up(fill_ranges, len(values), _RANGE_ROWS_PER_CALL)
    return ranges[:, 0]


def update_bottom_up(
    update_levels: Callable[[int, int], None], row_count: int, subtree_size: int
) -> None:
    """Call `update_levels(root, level_count)` on all subtrees in parallel, then on those above."""
    if top_level_count := _count_top_levels(row_count, subtree_size):
        roots = range(1 << top_level_count, 2 << top_level_count)
        threads.map_items(lambda root: update_levels(root, _ALL_LEVELS), roots)
    update_levels(1, top_level_count or _ALL_LEVELS)


def _count_top_levels(row_count: int, subtree_size: int) -> int:
    """Return the depth at which the nodes average at most `subtree_size` rows."""
    return ((row_count - 1) // subtree_size).bit_length()


def _fill_subtree_filter(
    distance_filter: DistanceFilter, points: Floats, spans: Ints, root: int
) -> None:
    """Store a subtree's rows so that every node with an even leaf count starts a filter tile."""
    (start, stop), leaf_count = spans[root].tolist(), len(spans) // 2
    # With an odd leaf count, one leaf has an internal sibling and may leave half a tile unused.
    boundary = min(max(start, int(spans[leaf_count, 1])), stop) if leaf_count % 2 else stop
    scratch = np.empty((1, points.shape[1] + 1), np.float32)
    fill_filter(distance_filter, points, start, boundary, scratch)
    fill_filter(distance_filter, points, boundary, stop, scratch)


@kernel
def _fill_boxes(tiles: Floats, spans: Ints, boxes: Floats, root: int, level_count: int) -> None:
    """Compute the boxes of `level_count` levels from node `root` down, deepest first."""
    for level in range(level_count - 1, -1, -1):
        for node in range(root << level, min((root + 1) << level, len(spans))):
            index, left, right = np.uintp(node), np.uintp(2 * node), np.uintp(2 * node + 1)
            for column in range(boxes.shape[1]):
                if node >= len(tiles):
                    offset = spans[index, 0] * boxes.shape[1] + column * v.count_lanes(tiles)
                    leaf = v.load(tiles, offset)
                    # A missing value is unbounded.
                    low = v.reduce_min(v.maximum(leaf, -np.inf))
                    high = v.reduce_max(v.minimum(leaf, np.inf))
                else:
                    low = min(boxes[left, column, 0], boxes[right, column, 0])
                    high = max(boxes[left, column, 1], boxes[right, column, 1])
                boxes[index, column, 0], boxes[index, column, 1] = low, high


def _compute_node_spans(row_count: int, lanes: int) -> Ints:
    leaf_count = -(-row_count // lanes)
    level = 1 << (leaf_count - 1).bit_length()  # The deepest level starts at the leftmost leaf.
    spans = np.zeros((2 * leaf_count, 2), np.int64)
    edges, deep_count = np.arange(0, (leaf_count + 1) * lanes, lanes), 2 * leaf_count - level
    edges[-1] = row_count
    for side, positions in enumerate((edges[:-1], edges[1:])):
        spans[level:, side] = positions[:deep_count]
        spans[leaf_count:level, side] = positions[deep_count:]
    while level > 1:
        children = spans[level : 2 * level]
        level //= 2
        parents = spans[level : level + len(children) // 2]
        parents[:, 0], parents[:, 1] = children[::2, 0], children[1::2, 1]
    return spans


def _scale_for_gower(points: Floats, spec: DistanceSpec) -> Floats:
    """Scale each column's range to its Gower weight, with missing values above the range."""
    low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    fractions = (points - low) / np.where(high > low, high - low, 1)
    return as_kernel_array(np.nan_to_num(fractions, nan=2) * spec.table[1])
