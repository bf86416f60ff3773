"""The full data, a coreset or a projection, on which the search evaluates sets of centers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.backends.base import Block
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.methods.kmeans import lloyd, lloyd_kernels, predict
from covey.methods.kmeans.input_types import FeatureLayout, KernelRows

_RELATIVE_TOLERANCE = 1e-5  # Relative to the cost.
_MAX_ITER = 100
_MAX_FUSED_WORK = 1 << 23


class LocalOptimum(NamedTuple):
    cost: float
    centers: Floats
    statistics: Floats
    labels: Ints
    distances: Floats


@dataclass(frozen=True)
class Subproblem:
    values: Any
    weights: Floats
    layout: FeatureLayout
    rows: Any  # `layout.wrap_rows(values)`.
    total_weight: float

    @classmethod
    def from_values(cls, values: Any, weights: Floats, layout: FeatureLayout) -> Subproblem:
        return cls(values, weights, layout, layout.wrap_rows(values), float(weights.sum()))

    def run_lloyd(self, centers: Floats, cost: float, max_iter: int = _MAX_ITER) -> LocalOptimum:
        """Iterate until the improvement is negligible relative to the estimate `cost`."""
        k = len(centers)
        tolerance = _RELATIVE_TOLERANCE * cost * k / self.total_weight
        if self.rows.values.size * k <= _MAX_FUSED_WORK:
            return LocalOptimum(
                *_run_fused_lloyd(self.rows, self.weights, centers, tolerance, max_iter)
            )
        blocks = predict.split_into_blocks(self.values, self.weights, k, is_iterative=True)
        result = lloyd.run_lloyd(blocks, self.layout, centers, max_iter, tolerance)
        labels = result.labels
        return LocalOptimum(
            result.cost,
            result.offsets,
            self._compute_statistics(labels, k),
            labels,
            result.distances,
        )

    def compute_centers(self, labels: Ints, k: int) -> Floats:
        centers = np.zeros((k, len(self.rows.origin)), self.rows.origin.dtype)
        statistics = self._compute_statistics(labels, k)
        lloyd_kernels.update_centers(
            self.layout.wrap_rows(centers[:0]),
            statistics,
            centers,
            lloyd_kernels.allocate_shifts(k),
        )
        return centers

    def _compute_statistics(self, labels: Ints, k: int) -> Floats:
        return predict.compute_block_statistics(
            self.layout, labels, k, Block(self.values, self.weights)
        )


@kernel
def _run_fused_lloyd(
    rows: KernelRows, weights: Floats, centers: Floats, tolerance: float, max_iter: int
) -> tuple[float, Floats, Floats, Ints, Floats]:
    """Run all iterations in one kernel: on small inputs, call overhead exceeds an iteration."""
    k, row_count = len(centers), len(weights)
    labels, distances = np.full(row_count, k, np.int32), np.zeros(row_count)
    shifts, statistics = lloyd_kernels.allocate_shifts(k), np.zeros((k, 2, rows.statistic_count))
    drift_limits = np.zeros(row_count)
    for _ in range(max_iter):
        indices = lloyd_kernels.filter_by_hamerly_bounds(shifts, labels, drift_limits)
        lloyd_kernels.reassign_rows(
            rows, weights, centers, shifts, indices, labels, drift_limits, statistics
        )
        if lloyd_kernels.update_centers(rows, statistics, centers, shifts) <= tolerance:
            break
    cost = lloyd_kernels.label_rows(rows, weights, centers, labels, distances)
    return cost, centers, statistics, labels, distances
