"""Lloyd's algorithm over blocks of rows from any back end.

Lloyd 1982, "Least squares quantization in PCM". An iteration takes O(rows x k x columns) at most.
Memory is about 24 bytes per row, a filter's state, and each block's sufficient statistics.

A filter skips the distances that cannot change a label, so the labels equal those of plain
iterations.
"""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from covey.backends.base import Block, BlockCollection, MemoryBlocks
from covey.compute import progress
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.methods.kmeans import lloyd_kernels
from covey.methods.kmeans.filters import create_filter
from covey.methods.kmeans.input_types import COUNT, WEIGHT, DenseRows, FeatureLayout, KernelRows
from covey.methods.kmeans.predict import (
    compute_block_distances,
    compute_block_statistics,
    find_block_nearest_centers,
    get_block_weights,
    get_rows_as_centers,
)

_MIN_RELATIVE_VARIANCE = 1e-10  # Relative to the mean square. A smaller one is rounding error.


class LloydState:
    """The centers of one run, and access to its per-block state."""

    def __init__(
        self,
        blocks: BlockCollection,
        layout: FeatureLayout,
        initial_centers: Floats,
        uses_filters: bool = True,
    ) -> None:
        self._blocks, self._layout = blocks, layout
        self.centers = allocate_aligned(initial_centers.shape, layout.origin.dtype)
        self.centers[:] = initial_centers
        self._shifts = lloyd_kernels.allocate_shifts(len(initial_centers))
        self._empty_rows = layout.wrap_rows(self.centers[:0])
        self._get_block_state = functools.partial(
            _get_or_create_block_state, os.urandom(16), layout, self._shifts, uses_filters
        )

    def reassign_rows(self) -> Floats:
        """Assign each row to its nearest center, and return the sufficient statistics."""
        # Only these are pickled for workers.
        get_block_state, centers = self._get_block_state, self.centers
        return self._blocks.map_sum(lambda block: get_block_state(block).reassign_rows(centers))

    def update_centers(self, statistics: Floats, allow_empty: bool = False) -> float | None:
        """Update the centers and return their total squared shift; None if a cluster is empty."""
        if not (allow_empty or statistics[:, 0, COUNT].all()):
            return None
        return lloyd_kernels.update_centers(
            self._empty_rows, statistics, self.centers, self._shifts
        )

    def get_block_labels(self, block: Block) -> Ints:
        return self._get_block_state(block).labels

    def bind_nearest_centers(self) -> Callable[[Block], tuple[Ints, Floats, float]]:
        """Return a function from a block to its labels, squared distances and cost."""
        get_block_state, centers = self._get_block_state, self.centers
        return lambda block: get_block_state(block).find_nearest_centers(centers)

    def finalize_labels(self) -> tuple[Ints, Sequence[Floats], float, Ints | None]:
        """Return the labels, per-block squared distances, cost and, out of core, cluster sizes."""
        if isinstance(self._blocks, MemoryBlocks):
            results = self._blocks.map(self.bind_nearest_centers())
            block_labels, distances, costs = zip(*results, strict=True)
            return np.concatenate(block_labels), distances, sum(costs), None
        sums = self._blocks.map_sum(
            functools.partial(_compute_sizes_and_cost, self._layout, self.centers)
        )
        return np.empty(0, np.int32), (np.empty(0),), float(sums[-1]), sums[:-1].astype(np.int64)


class _BlockState:
    """A block's labels, bounds and statistics, cached between iterations."""

    def __init__(
        self, rows: KernelRows, weights: Floats, shifts: Floats, uses_filter: bool
    ) -> None:
        row_count, k = len(weights), shifts.shape[1] - 1
        self.rows, self.weights, self.shifts = rows, weights, shifts
        self.labels = np.full(row_count, k, np.int32)
        self.statistics = np.zeros((k, 2, rows.statistic_count))
        self.filter = create_filter(rows, k) if uses_filter else None
        self.drift_limits = np.zeros(0 if self.filter else row_count)

    def reassign_rows(self, centers: Floats) -> Floats:
        arguments = self.weights, centers, self.shifts
        if self.filter:
            indices = self.filter.reassign_rows(*arguments, self.labels, self.statistics)
        else:
            indices = lloyd_kernels.filter_by_hamerly_bounds(
                self.shifts, self.labels, self.drift_limits
            )
        if len(indices):
            lloyd_kernels.reassign_rows(
                self.rows, *arguments, indices, self.labels, self.drift_limits, self.statistics
            )
        return self.statistics

    def find_nearest_centers(self, centers: Floats) -> tuple[Ints, Floats, float]:
        """Return each row's label and squared distance to its center, and the weighted cost."""
        distances = np.empty(len(self.labels))
        if not (self.filter and isinstance(self.rows, DenseRows)):
            labels = np.empty_like(self.labels)
            cost = lloyd_kernels.label_rows(self.rows, self.weights, centers, labels, distances)
            return labels, distances, cost
        self.reassign_rows(centers)
        cost = lloyd_kernels.compute_assigned_distances(
            self.rows, self.weights, centers, self.labels, distances
        )
        return self.labels, distances, cost


def _get_or_create_block_state(
    run_id: bytes, layout: FeatureLayout, shifts: Floats, uses_filters: bool, block: Block
) -> _BlockState:
    if block.cache.get("run_id") != run_id:
        state = _BlockState(
            layout.wrap_rows(block.rows),
            get_block_weights(block),
            shifts,
            uses_filters and block.persistent,
        )
        block.cache.update(state=state, run_id=run_id)
    block.cache["state"].shifts = shifts  # A worker process gets a new copy each iteration.
    return block.cache["state"]


def _compute_sizes_and_cost(layout: FeatureLayout, centers: Floats, block: Block) -> Floats:
    labels, _, cost = find_block_nearest_centers(layout, centers, block)
    return np.append(np.bincount(labels, minlength=len(centers)), cost)


@dataclass(frozen=True)
class LloydIteration:
    """One assignment step and the update step that follows it."""

    labels: Ints
    centres: Floats
    cost: float  # The total squared distance after the update step.
    changed: bool  # Whether any label changed.
    nearest: Ints  # The labels before empty clusters were relocated.


@dataclass(frozen=True)
class KMeansResult:
    """The result of a k-means run. Out-of-core rows give `sizes` but no labels or distances."""

    labels: Ints
    distances_by_block: Sequence[Floats]
    layout: FeatureLayout
    offsets: Floats  # The centers, relative to `layout.origin`.
    cost: float
    iteration_count: int
    converged: bool
    trace: tuple[LloydIteration, ...] = ()
    sizes: Ints | None = None

    @property
    def distances(self) -> Floats:
        """The squared distance from each row to its center."""
        return np.concatenate(self.distances_by_block)

    @property
    def centers(self) -> Floats:
        return self.offsets + self.layout.origin

    @property
    def nonempty_cluster_count(self) -> int:
        """The number of nonempty clusters. A prefix of the labels usually contains them all."""
        if self.sizes is not None:
            return int(np.count_nonzero(self.sizes))
        prefix_count = np.count_nonzero(np.bincount(self.labels[:20_000]))
        return int(
            prefix_count
            if prefix_count == len(self.offsets)
            else np.count_nonzero(np.bincount(self.labels))
        )


def run_lloyd(
    blocks: BlockCollection,
    layout: FeatureLayout,
    initial_centers: Floats,
    max_iter: int = 300,
    tolerance: float = 0.0,
    total_sum_of_squares: float | None = None,
    trace: bool = False,
) -> KMeansResult:
    """Iterate from `initial_centers`, given as offsets, until convergence or `max_iter`.

    The run converges when the centers' total squared shift is at most `tolerance`. If
    `total_sum_of_squares` about the origin is given, `tolerance` is relative to the mean column
    variance.
    """
    state = LloydState(blocks, layout, initial_centers, uses_filters=max_iter > 0)
    history: list[LloydIteration] = []
    iteration_count, converged = 0, False
    while iteration_count < max_iter and not converged:
        statistics = state.reassign_rows()
        if not iteration_count and tolerance and total_sum_of_squares is not None:
            tolerance *= _compute_mean_variance(np.asarray(statistics), total_sum_of_squares)
        if (shift := state.update_centers(statistics)) is None:
            statistics = _relocate_empty_clusters(blocks, layout, state, np.asarray(statistics))
            shift = state.update_centers(statistics, allow_empty=True) or 0
        converged = shift <= tolerance
        iteration_count += 1
        progress.report_progress(iteration_count, max_iter)
        if trace:
            history.append(_record_iteration(blocks, layout, state, history))
    labels, distances, cost, sizes = state.finalize_labels()
    return KMeansResult(
        labels,
        distances,
        layout,
        state.centers,
        cost,
        iteration_count,
        converged,
        tuple(history),
        sizes,
    )


def _compute_mean_variance(statistics: Floats, total_sum_of_squares: float) -> float:
    """Return the mean column variance, or 0 if it cancels, as for sparse rows with an offset."""
    sums = statistics.sum(axis=(0, 1))
    mean, mean_square = sums[:WEIGHT] / sums[WEIGHT], total_sum_of_squares / sums[WEIGHT]
    variance = mean_square - mean @ mean
    return variance / len(mean) if variance > _MIN_RELATIVE_VARIANCE * mean_square else 0.0


def _relocate_empty_clusters(
    blocks: BlockCollection, layout: FeatureLayout, state: LloydState, statistics: Floats
) -> Floats:
    """Return the statistics after each empty cluster takes a row farthest from its center."""
    empty_clusters = np.flatnonzero(statistics[:, 0, COUNT] == 0)
    find_nearest_centers, k = state.bind_nearest_centers(), len(statistics)

    def find_farthest_rows(block: Block) -> list[tuple[float, Floats]]:
        rows, max_distances = [], []
        distances = find_nearest_centers(block)[1] * (get_block_weights(block) > 0)
        for _ in empty_clusters:
            if (max_distance := distances[row := int(distances.argmax())]) > 0:
                rows.append(row)
                max_distances.append(max_distance)
                distances[distances == max_distance] = 0
        return list(
            zip(
                max_distances,
                get_rows_as_centers(layout, block.rows, np.array(rows, int)),
                strict=True,
            )
        )

    unique_rows = {
        row.tobytes(): (max_distance, row)
        for part in blocks.map(find_farthest_rows)
        for max_distance, row in part
    }
    selected = sorted(unique_rows.values(), key=lambda candidate: -candidate[0])[
        : len(empty_clusters)
    ]
    if not selected:
        return statistics
    max_distances, targets = (np.array(column) for column in zip(*selected, strict=True))

    def recompute_statistics(block: Block) -> Floats:
        labels, center_distances, _ = find_nearest_centers(block)
        target, target_distances, _ = find_block_nearest_centers(layout, targets, block)
        # Duplicate rows move together, like a single row with their total weight.
        is_relocated = (target_distances <= 1e-12 * center_distances) & (
            center_distances == max_distances[target]
        )
        labels = np.where(is_relocated, empty_clusters[target].astype(np.int32), labels)
        block.cache["relocated_labels"] = labels  # For the trace.
        return compute_block_statistics(layout, labels, k, block)

    return blocks.map_sum(recompute_statistics)


def _record_iteration(
    blocks: BlockCollection, layout: FeatureLayout, state: LloydState, history: list[LloydIteration]
) -> LloydIteration:
    centers = state.centers

    def record_block(block: Block) -> tuple[Ints, Ints, float]:
        nearest = state.get_block_labels(block)
        labels = block.cache.pop("relocated_labels", nearest)
        distances = compute_block_distances(layout, centers, block)
        return (
            nearest,
            labels,
            float(get_block_weights(block) @ distances[np.arange(len(labels)), labels]),
        )

    nearest, block_labels, costs = zip(*blocks.map(record_block), strict=True)
    labels = np.concatenate(block_labels)
    changed = not history or bool((labels != history[-1].labels).any())
    return LloydIteration(
        labels, centers + layout.origin, sum(costs), changed, np.concatenate(nearest)
    )
