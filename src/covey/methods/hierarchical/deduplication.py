"""Removal of duplicate and zero-weight rows before linkage, and rescaling of the weights."""

import math
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import MetricSpace
from covey.methods.unique_rows import find_unique_rows
from covey.neighbors.boruvka import SpanningTree
from covey.neighbors.knn import find_nearest_neighbors

_MIN_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class ReducedRows:
    """The remaining rows, and the representative that each removed row joins at height 0."""

    space: MetricSpace
    weights: Floats  # Per remaining row, including its duplicates.
    row_indices: Ints  # The original index of each remaining row.
    removed_rows: Ints
    representatives: Ints
    is_in_row_order: bool = False  # Whether `row_indices` is known to ascend.

    def expand_merges(self, merges: SpanningTree) -> SpanningTree:
        """Convert merges of the remaining rows to merges of all rows."""
        if len(self.removed_rows) == 0 and self.is_in_row_order:
            return merges
        return SpanningTree(
            np.concatenate([self.removed_rows, self.row_indices[merges.sources]]),
            np.concatenate([self.representatives, self.row_indices[merges.targets]]),
            np.concatenate([np.zeros(len(self.removed_rows)), merges.lengths]),
        )


def remove_zero_weight_rows(space: MetricSpace, weights: Floats | None) -> ReducedRows:
    """Remove zero-weight rows. Each is represented by the nearest row with positive weight."""
    if weights is None or weights.all():
        row_indices = np.arange(len(space))
        return ReducedRows(
            space,
            np.ones(len(row_indices)) if weights is None else weights,
            row_indices,
            row_indices[:0],
            row_indices[:0],
            is_in_row_order=True,
        )
    row_indices, removed_rows = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    weighted_space = space.take_rows(row_indices)
    representatives = row_indices[
        find_nearest_neighbors(weighted_space, 1, space.take_rows(removed_rows))[0][:, 0]
    ]
    return ReducedRows(
        weighted_space, weights[row_indices], row_indices, removed_rows, representatives
    )


def has_many_duplicates(points: Floats) -> bool:
    """Estimate whether a typical row has a duplicate, from the collisions in a random sample."""
    if len(points) < _MIN_SAMPLED_ROWS:
        return False
    # Where every row occurs c times, this sample has about 8 (c - 1) identical pairs.
    rows = np.random.default_rng(0).choice(len(points), 4 * math.isqrt(len(points)), replace=False)
    return len(rows) - len(find_unique_rows(points[rows], None)[0]) >= 8


def remove_duplicate_rows(reduced: ReducedRows) -> ReducedRows:
    """Keep the unique rows, in float64, sorted so that ties break independently of row order."""
    unique_indices, inverse_indices, weights = find_unique_rows(
        reduced.space.points, reduced.weights
    )
    space = reduced.space.replace_points(
        reduced.space.points.take(unique_indices, 0).astype(float, copy=False)
    )
    if len(unique_indices) == len(inverse_indices):
        return ReducedRows(
            space,
            weights,
            reduced.row_indices[unique_indices],
            reduced.removed_rows,
            reduced.representatives,
        )
    duplicates = np.flatnonzero(unique_indices[inverse_indices] != np.arange(len(inverse_indices)))
    return ReducedRows(
        space,
        weights,
        reduced.row_indices[unique_indices],
        np.concatenate([reduced.removed_rows, reduced.row_indices[duplicates]]),
        np.concatenate(
            [
                reduced.representatives,
                reduced.row_indices[unique_indices[inverse_indices[duplicates]]],
            ]
        ),
    )


def convert_weights_to_counts(weights: Floats) -> Floats:
    """Return integer-valued weights unchanged; otherwise scale the positive ones to mean 1."""
    if (weights == np.round(weights)).all():
        return weights
    return weights / weights[weights > 0].mean()


def rescale_weights(weights: Floats) -> Floats:
    """Scale weights by a power of two so that their products neither overflow nor underflow."""
    return np.maximum(np.ldexp(weights, -math.frexp(weights.max())[1]), 1e-100)
