"""Training rows under a metric, option validation and order-independent cluster numbering."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.compute.parallel_arrays import ROWS_PER_SPAN, take_rows
from covey.distances.features import Features
from covey.distances.metric import MetricSpace, build_space
from covey.errors import InputError
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.utils.validation import validate_sample_weight


@dataclass(frozen=True)
class TrainingData:
    """Metric-transformed rows. Zero-weight rows are not fitted, and are labeled as new rows."""

    full_space: MetricSpace
    active_indices: Ints  # The rows with positive weight.
    space: MetricSpace  # The active rows' points.
    weights: Floats | None  # The active rows' weights.

    @classmethod
    def from_rows(
        cls, rows: Features | Floats | MetricSpace, metric: Any, weights: Any
    ) -> TrainingData:
        weights = validate_sample_weight(weights, len(rows))
        space = rows if isinstance(rows, MetricSpace) else build_space(rows, metric, weights)
        if not len(space):
            raise InputError("There are no rows to cluster.")
        if weights is None or weights.all():
            return cls(space, np.arange(len(space)), space, weights)
        active_indices = np.flatnonzero(weights)
        return cls(space, active_indices, space.take_rows(active_indices), weights[active_indices])

    @property
    def mean_weight(self) -> float:
        """The weight of one row in automatically chosen parameters."""
        return 1 if self.weights is None else float(self.weights.mean())

    def expand_labels(self, labels: Ints, model: NearestNeighborPredictor) -> Ints:
        """Return labels for all rows, given the `labels` of the active rows."""
        if self.space.metric.scales.size and np.isnan(self.space.points).any():
            # Missing values can put different rows at distance 0, so use the model's tie-breaking.
            return model.assign_transformed(self.full_space)
        if len(self.active_indices) == len(self.full_space):
            return labels
        all_labels = np.empty(len(self.full_space), np.int64)
        is_inactive = np.ones(len(self.full_space), bool)
        all_labels[self.active_indices], is_inactive[self.active_indices] = labels, False
        all_labels[is_inactive] = model.assign_transformed(self.full_space.take_rows(is_inactive))
        return all_labels


def validate_positive(name: str, value: Any) -> Any:
    """Return `value` if it is None or a positive number. Otherwise raise InputError."""
    if value is not None and not (isinstance(value, Real) and float(value) > 0):
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return value


def renumber_by_min_point(labels: Ints, points: Floats) -> Ints:
    """Renumber clusters by their lexicographically smallest point, independently of row order."""
    return take_rows(_rank_by_min_point(labels, points), labels)


def _rank_by_min_point(labels: Ints, points: Floats) -> Ints:
    """Return the lookup table of `renumber_by_min_point`. Its last entry, for noise, is -1."""
    table_size = int(labels.max()) + 2

    def find_min_rows(rows: Ints) -> Ints:
        min_rows = np.full(table_size, -1)
        _find_min_points(points, labels, rows, min_rows)
        return min_rows[:-1][min_rows[:-1] >= 0]

    span_rows = threads.map_spans(
        lambda *span: find_min_rows(np.arange(*span)), len(labels), max(ROWS_PER_SPAN, table_size)
    )
    min_rows, ranks = find_min_rows(np.concatenate(span_rows)), np.full(table_size, -1)
    ranks[labels[min_rows[np.lexsort(points[min_rows].T[::-1])]]] = np.arange(len(min_rows))
    return ranks


@kernel
def _find_min_points(points: Floats, labels: Ints, rows: Ints, min_rows: Ints) -> None:
    """Write the index of each label's lexicographically smallest row. NaN sorts last."""
    for index in range(len(rows)):
        row = np.uintp(rows[index])
        label = labels[row]
        if min_rows[label] < 0:
            min_rows[label] = row
        min_row = np.uintp(min_rows[label])
        for column in range(points.shape[1]):
            value, min_value = points[row, column], points[min_row, column]
            if value < min_value or (value == value and min_value != min_value):
                min_rows[label] = row
            if value != min_value and (value == value or min_value == min_value):
                break
