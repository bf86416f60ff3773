"""Mini-batch k-means: each center is the running mean of the rows assigned to it.

Sculley 2010, "Web-scale k-means clustering". A step takes O(batch x k x columns) time, and memory
for one batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.backends.base import Block, sum_results
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.methods.kmeans import lloyd_kernels, predict
from covey.methods.kmeans.input_types import WEIGHT, FeatureLayout

_REASSIGNMENT_INTERVAL_PER_CLUSTER = 10  # Rows between checks for underweight centers.
_BATCHES_PER_DRAW = 32


@dataclass
class MiniBatchState:
    """The centers, and the total weight assigned to each so far."""

    layout: FeatureLayout
    offsets: Floats
    cluster_weights: Floats
    step_count: int = 0
    rows_since_reassignment: int = 0

    def process_batch(
        self,
        points: Any,
        weights: Floats | None,
        reassignment_ratio: float,
        rng: np.random.Generator,
    ) -> float:
        """Update the centers from one batch, and return its cost before the update.

        A center with less than `reassignment_ratio` of the largest weight moves to a random row.
        """
        if not isinstance(points, np.ndarray):  # Centering would make sparse rows dense.
            self.offsets = self.offsets.astype(np.float64) + self.layout.origin
            self.layout = FeatureLayout.from_values(points)
        k, row_count = len(self.offsets), points.shape[0]

        def process_block(block: Block) -> tuple[Floats, float]:
            labels, _, cost = predict.find_block_nearest_centers(self.layout, self.offsets, block)
            return predict.compute_block_statistics(self.layout, labels, k, block), cost

        results = predict.split_into_blocks(points, weights, k).map(process_block)
        if not np.isfinite(cost := sum(block_cost for _, block_cost in results)):
            raise InputError("The data contains NaN, infinity or values too large to square.")
        statistics = sum_results(sums[:, 0] + sums[:, 1] for sums, _ in results)
        batch_weights = statistics[:, WEIGHT, None]
        self.cluster_weights += batch_weights[:, 0]
        updates = (statistics[:, :WEIGHT] - batch_weights * self.offsets) / self.cluster_weights[
            :, None
        ].clip(1e-300)
        self.offsets = (self.offsets + updates).astype(self.offsets.dtype)
        self.step_count += 1
        self.rows_since_reassignment += row_count
        if (
            self.rows_since_reassignment >= _REASSIGNMENT_INTERVAL_PER_CLUSTER * k
            or not self.cluster_weights.all()
        ):
            self.rows_since_reassignment = 0
            if (
                is_underweight := self.cluster_weights
                < reassignment_ratio * self.cluster_weights.max()
            ).any():
                rows = self.layout.wrap_rows(points)
                row_weights = np.ones(row_count) if weights is None else weights
                self._reassign_centers(np.flatnonzero(is_underweight), rows, row_weights, rng)
        return cost

    def _reassign_centers(
        self, clusters: Ints, rows: Any, weights: Floats, rng: np.random.Generator
    ) -> None:
        positive_indices = np.flatnonzero(weights)
        max_reassigned = min(len(positive_indices) // 2, len(self.cluster_weights) - 1)
        clusters = clusters[np.argsort(self.cluster_weights[clusters], kind="stable")][
            :max_reassigned
        ]
        for cluster, row in zip(
            clusters, rng.choice(positive_indices, len(clusters), replace=False), strict=True
        ):
            lloyd_kernels.copy_row_to_center(rows, int(row), self.offsets[cluster])
        self.cluster_weights[clusters] = np.delete(self.cluster_weights, clusters).min()


def _generate_batches(
    row_count: int, weights: Floats | None, batch_size: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Yield batches of row indices indefinitely, sampled by weight with replacement."""
    cumulative_weights = None if weights is None else np.cumsum(weights)
    shape = _BATCHES_PER_DRAW, batch_size
    while True:
        if cumulative_weights is None:
            yield from rng.integers(row_count, size=shape)
        else:
            yield np.searchsorted(
                cumulative_weights, rng.random(batch_size) * cumulative_weights[-1], "right"
            ).clip(max=row_count - 1)


def run_minibatch(
    state: MiniBatchState,
    points: Any,
    weights: Floats | None,
    rng: np.random.Generator,
    *,
    batch_size: int,
    max_epochs: int,
    tolerance: float,
    max_no_improvement: int | None,
    reassignment_ratio: float,
) -> float:
    """Process random batches, and return the smoothed cost per row.

    Stops when that cost has not decreased for `max_no_improvement` steps, or when the centers'
    total squared shift is at most `tolerance`.
    """
    row_count = points.shape[0]
    sample_size = min(batch_size, row_count)
    smoothing_factor = min(1, 2 * sample_size / (row_count + 1))
    smoothed_cost, min_cost, steps_without_improvement = np.inf, np.inf, 0
    batches = _generate_batches(row_count, weights, sample_size, rng)
    for step in range(max_epochs * row_count // sample_size):
        previous_offsets = state.offsets
        cost = (
            state.process_batch(points[next(batches)], None, reassignment_ratio, rng) / sample_size
        )
        smoothed_cost = (
            cost if step < 2 else smoothed_cost + smoothing_factor * (cost - smoothed_cost)
        )
        if not step:  # The first batch measures the initialization.
            continue
        min_cost, steps_without_improvement = (
            (smoothed_cost, 0)
            if smoothed_cost < min_cost
            else (min_cost, steps_without_improvement + 1)
        )
        if max_no_improvement is not None and steps_without_improvement >= max_no_improvement:
            break
        if tolerance and ((state.offsets - previous_offsets) ** 2).sum() <= tolerance:
            break
    return smoothed_cost
