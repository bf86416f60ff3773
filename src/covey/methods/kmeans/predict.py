"""Nearest-center prediction, and distances from blocks of rows to fixed centers."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.backends.base import Block, BlockCollection, MemoryBlocks
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.distances.features import Features
from covey.distances.metric import Metric, stack_numbers_and_codes
from covey.errors import InputError
from covey.methods.kmeans import lloyd_kernels
from covey.methods.kmeans.filters import create_filter
from covey.methods.kmeans.input_types import FeatureLayout

_WORK_PER_BLOCK, _MAX_TASKS = 1 << 24, 8
# Filters skip most of the work of an iteration, so its tasks must be larger.
_WORK_PER_TASK, _WORK_PER_ITERATIVE_TASK = 1 << 20, 1 << 22
_FILTER_ROWS_PER_CLUSTER, _FILTERED_PREDICT_MIN_CLUSTERS = 64, 128
_NOT_FINITE_MESSAGE = "The data contains NaN, infinity or values too large to square."


@dataclass(frozen=True)
class NearestCenterPredictor:
    """Assigns each row to its nearest center."""

    metric: Metric
    layout: FeatureLayout
    offsets: Floats  # The centers, relative to `layout.origin`.

    def __post_init__(self) -> None:
        origin = self.layout.origin
        if self.offsets.shape[1:] != origin.shape or not len(self.offsets):
            raise InputError(
                f"offsets must have shape (k, {len(origin)}) with k >= 1, not {self.offsets.shape}."
            )
        object.__setattr__(self, "offsets", as_kernel_array(self.offsets, origin.dtype))

    def assign(self, features: Features) -> Ints:
        is_mixed = self.layout.level_counts is not None
        return self.find_labels(get_points(features, self.metric, is_mixed))

    def find_labels(self, points: Any) -> Ints:
        """Return each point's nearest center."""
        blocks, layout, offsets = self._prepare_arguments(points)
        labels = np.empty(points.shape[0], np.int32)

        def label_block(block: Block) -> bool:
            start = block.block_id[1]
            return _fill_labels(layout, offsets, block, labels[start : start + block.rows.shape[0]])

        if not all(blocks.map(label_block)):
            raise InputError(_NOT_FINITE_MESSAGE)
        return labels

    def find_nearest(self, points: Any) -> tuple[Ints, Floats]:
        """Return each point's nearest center and its squared distance to it."""
        labels, distances, _ = find_nearest_centers(*self._prepare_arguments(points))
        return labels, _validate_finite(distances)

    def compute_squared_distances(self, points: Any) -> Floats:
        return _validate_finite(compute_center_distances(*self._prepare_arguments(points)))

    def _prepare_arguments(self, points: Any) -> tuple[Any, FeatureLayout, Floats]:
        layout, offsets = self.layout, self.offsets
        if not isinstance(points, np.ndarray):  # Centering would make sparse rows dense.
            offsets = offsets.astype(np.float64) + layout.origin
            layout = FeatureLayout.from_values(points, layout.spherical)
        return split_into_blocks(points, None, len(offsets)), layout, offsets


def _fill_labels(layout: FeatureLayout, centers: Floats, block: Block, labels: Ints) -> bool:
    """Write each row's nearest center to `labels`, and return whether the distances are finite."""
    rows, k, empty = layout.wrap_rows(block.rows), len(centers), np.empty(0)
    # A filter's first pass is in float32, which is twice as fast.
    is_filtered = k >= _FILTERED_PREDICT_MIN_CLUSTERS and centers.dtype == np.float64
    if not (is_filtered and (row_filter := create_filter(rows, k))):
        return math.isfinite(lloyd_kernels.label_rows(rows, empty, centers, labels, empty))
    labels.fill(k)
    shifts, statistics = lloyd_kernels.allocate_shifts(k), np.zeros((k, 2, rows.statistic_count))
    indices = row_filter.reassign_rows(
        get_block_weights(block), centers, shifts, labels, statistics
    )
    labels[indices], _, cost = find_block_nearest_centers(
        layout, centers, Block(rows.values[indices], None)
    )
    return math.isfinite(cost)


def _validate_finite(distances: Floats) -> Floats:
    if not np.isfinite(distances.max(initial=0)):
        raise InputError(_NOT_FINITE_MESSAGE)
    return distances


def get_points(features: Features, metric: Metric, is_mixed: bool = False) -> Floats:
    """Return the matrix that k-means clusters under `metric`, or that k-prototypes clusters."""
    if is_mixed:
        return stack_numbers_and_codes(features)
    return features.embedded if metric.name == "euclidean" else metric.transform(features).points


def split_into_blocks(
    values: Any, weights: Floats | None, k: int, is_iterative: bool = False
) -> MemoryBlocks:
    """Split rows into blocks for short parallel calls, each larger than its statistics.

    `is_iterative` favors the filters of Lloyd's algorithm, which need many rows per cluster.
    """
    row_count, feature_count = values.shape
    is_dense = isinstance(values, np.ndarray)
    nonzeros_per_row = feature_count if is_dense else max(1, values.nnz // row_count)
    min_rows = _FILTER_ROWS_PER_CLUSTER * k if is_iterative and is_dense else 0
    max_block_rows = min(1 << 16, max(min_rows, _WORK_PER_BLOCK // (k * (nonzeros_per_row + 2))))
    task_work = _WORK_PER_TASK if is_dense and not is_iterative else _WORK_PER_ITERATIVE_TASK
    task_count = min(_MAX_TASKS, row_count * (k + 8) * (nonzeros_per_row + 2) // task_work)
    block_count = max(task_count, -(-row_count // max(1, max_block_rows)))
    block_count = max(1, min(block_count, row_count * nonzeros_per_row // (4 * k * feature_count)))
    block_count -= block_count % 2 if block_count > 2 else 0
    return MemoryBlocks(values, weights, max(1, -(-row_count // block_count)))


def find_nearest_centers(
    blocks: BlockCollection, layout: FeatureLayout, centers: Floats
) -> tuple[Ints, Floats, float]:
    """Return each row's label and squared distance to its center, and the weighted cost."""
    block_results = blocks.map(lambda block: find_block_nearest_centers(layout, centers, block))
    if len(block_results) == 1:
        return block_results[0]
    labels, distances, costs = zip(*block_results, strict=True)
    return np.concatenate(labels), np.concatenate(distances), sum(costs)


def compute_total_sum_of_squares(blocks: BlockCollection, layout: FeatureLayout) -> float:
    """Return the weighted sum of squared distances to the origin."""

    def compute_block_sum(block: Block) -> float:
        return find_block_nearest_centers(layout, np.zeros_like(layout.origin)[None], block)[2]

    return blocks.map_sum(compute_block_sum)


def compute_center_distances(
    blocks: BlockCollection, layout: FeatureLayout, centers: Floats
) -> Floats:
    """Return the squared distance from every row to every center."""
    return np.vstack(blocks.map(lambda block: compute_block_distances(layout, centers, block)))


def find_block_nearest_centers(
    layout: FeatureLayout, centers: Floats, block: Block
) -> tuple[Ints, Floats, float]:
    rows, weights = layout.wrap_rows(block.rows), get_block_weights(block)
    labels, distances = np.empty(len(weights), np.int32), np.empty(len(weights))
    return labels, distances, lloyd_kernels.label_rows(rows, weights, centers, labels, distances)


def compute_block_distances(layout: FeatureLayout, centers: Floats, block: Block) -> Floats:
    out = np.empty((block.rows.shape[0], len(centers)), centers.dtype)
    lloyd_kernels.compute_all_distances(layout.wrap_rows(block.rows), centers, out)
    return out


def compute_nearest_statistics(layout: FeatureLayout, centers: Floats, block: Block) -> Floats:
    return compute_block_statistics(
        layout, find_block_nearest_centers(layout, centers, block)[0], len(centers), block
    )


def compute_block_statistics(layout: FeatureLayout, labels: Ints, k: int, block: Block) -> Floats:
    return lloyd_kernels.compute_statistics(
        layout.wrap_rows(block.rows), get_block_weights(block), labels, k
    )


def get_rows_as_centers(layout: FeatureLayout, values: Any, indices: Ints) -> Floats:
    """Return the rows at `indices` as centers, relative to the origin."""
    rows = layout.wrap_rows(values[indices])
    centers = np.empty((len(indices), len(layout.origin)), layout.origin.dtype)
    for row, center in enumerate(centers):
        lloyd_kernels.copy_row_to_center(rows, row, center)
    return centers


def get_block_weights(block: Block) -> Floats:
    return _get_unit_weights(block.rows.shape[0]) if block.weights is None else block.weights


@functools.lru_cache(maxsize=4)
def _get_unit_weights(row_count: int) -> Floats:
    return np.ones(row_count)
