"""Weighted k-means||: initial centers for out-of-core and distributed rows.

Bahmani, Moseley, Vattani, Kumar and Vassilvitskii 2012, "Scalable k-means++". Each pass samples
rows in proportion to weight times squared distance. The samples are then weighted by their nearest
rows and clustered. Here a pass takes a fixed-size weighted reservoir sample with exponential keys,
so it needs no total cost in advance. Time O(rows x k x columns), in five passes. Only O(k) rows per
block are transferred.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.backends.base import Block, BlockCollection
from covey.compute.arrays import Floats
from covey.methods.kmeans import lloyd_kernels, multistart, predict
from covey.methods.kmeans.input_types import WEIGHT, FeatureLayout

_SAMPLING_PASSES, _OVERSAMPLING_FACTOR = 3, 3


@dataclass(frozen=True)
class _Reservoir:
    """The sampled rows with the smallest keys. Addition merges two reservoirs."""

    capacity: int
    keys: Floats  # Ascending.
    offsets: Floats

    def __add__(self, other: _Reservoir) -> _Reservoir:
        keys = np.append(self.keys, other.keys)
        offsets = np.vstack([self.offsets, other.offsets])
        indices = np.argsort(keys, kind="stable")[: self.capacity]
        return _Reservoir(self.capacity, keys[indices], offsets[indices])


def refine_initial_centers(
    blocks: BlockCollection, layout: FeatureLayout, initial_centers: Floats, seed: int
) -> Floats:
    """Return the k-means|| centers or `initial_centers`, whichever cost less, as offsets.

    `initial_centers` come from a sample, so they may miss a small, distant cluster.
    """
    k, candidates = len(initial_centers), np.array(initial_centers, layout.origin.dtype)
    for pass_index in range(_SAMPLING_PASSES):
        sample_block = partial(
            _sample_block, layout, candidates, _OVERSAMPLING_FACTOR * k, (seed, pass_index)
        )
        candidates = np.vstack([candidates, blocks.map_sum(sample_block).offsets])
    statistics = blocks.map_sum(partial(predict.compute_nearest_statistics, layout, candidates))
    lloyd_kernels.update_centers(
        layout.wrap_rows(candidates[:0]),
        statistics,
        candidates,
        lloyd_kernels.allocate_shifts(len(candidates)),
    )
    weights = statistics[:, :, WEIGHT].sum(axis=1)
    if np.count_nonzero(weights) < k:
        return initial_centers
    rng = np.random.default_rng(seed)
    refined_centers = multistart.search_centers(candidates + layout.origin, weights, layout, k, rng)
    initializations = [
        np.array(centers, candidates.dtype) for centers in (initial_centers, refined_centers)
    ]
    costs = blocks.map_sum(
        lambda block: np.array(
            [
                predict.find_block_nearest_centers(layout, centers, block)[2]
                for centers in initializations
            ]
        )
    )
    return initializations[costs.argmin()]


def _sample_block(
    layout: FeatureLayout, centers: Floats, capacity: int, seed: tuple[int, int], block: Block
) -> _Reservoir:
    costs = predict.find_block_nearest_centers(layout, centers, block)[1]
    if block.weights is not None:
        costs *= block.weights
    exponentials = np.random.default_rng([*seed, *block.block_id]).standard_exponential(len(costs))
    keys = np.divide(exponentials, costs, out=np.full(len(costs), np.inf), where=costs > 0)
    indices = np.argpartition(keys, min(capacity, len(keys)) - 1)[:capacity]
    indices = indices[np.argsort(keys[indices])][: np.count_nonzero(costs)]
    return _Reservoir(
        capacity, keys[indices], predict.get_rows_as_centers(layout, block.rows, indices)
    )
