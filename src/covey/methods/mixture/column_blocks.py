"""The input rows of a mixture, and their column-major layout for its kernels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.simd import MAX_LANES
from covey.distances.features import Features
from covey.distances.metric import validate_magnitude
from covey.methods.mixture.missing_values import MissingIndex

_ROWS_IN_CACHE = 512
# A log-density this far below a row's best vanishes in any float64 sum.
PRUNING_MARGIN = 50.0


@dataclass(frozen=True)
class MixtureRows:
    """Columns by distribution type. A missing value is NaN, or -1 in `codes`."""

    numbers: Floats
    counts: Floats
    codes: Ints
    level_counts: Ints
    row_offset: int = 0  # For a slice: the index of its first row in the full data.

    @classmethod
    def from_input(cls, data: MixtureInput) -> MixtureRows:
        if isinstance(data, MixtureRows):
            return data
        if isinstance(data, Features):
            rows = cls(data.numbers, np.empty((len(data), 0)), data.codes, data.level_counts)
        else:
            no_codes = np.empty((len(data), 0), np.int32)
            rows = cls(data, np.empty(no_codes.shape), no_codes, np.empty(0, np.int64))
        extremes = [rows.numbers.min(initial=0), rows.numbers.max(initial=0)]
        if np.isnan(extremes[0]):  # Skipping NaN is several times slower.
            extremes = [ufunc.reduce(rows.numbers, None, initial=0) for ufunc in (np.fmin, np.fmax)]
        validate_magnitude(np.array([extremes]))
        return rows

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.counts.nbytes + self.codes.nbytes

    def __getitem__(self, rows: Any) -> MixtureRows:
        row_offset = rows.start if isinstance(rows, slice) else 0
        return MixtureRows(
            self.numbers[rows], self.counts[rows], self.codes[rows], self.level_counts, row_offset
        )


MixtureInput = MixtureRows | Features | Floats


class ColumnBlock:
    """A block of rows as column-major float64, so that a vector's lanes are rows.

    Columns are padded to full vectors with zero-weight rows of zeros. If `labels` gives each row's
    most probable component, rows are sorted by it, which lets the kernels prune improbable
    components.
    """

    def __init__(
        self, rows: MixtureRows, weights: Floats | None = None, labels: Ints | None = None
    ) -> None:
        self.rows = rows
        self.order = slice(None) if labels is None else np.argsort(labels, kind="stable")
        self.sorted_labels = np.empty(0, np.int64) if labels is None else labels[self.order]
        self.padded_length = -(-len(rows) // MAX_LANES) * MAX_LANES
        self.numbers = self.to_column_major(rows.numbers)
        self.counts = self.to_column_major(rows.counts)
        self.codes = self.to_column_major(rows.codes)
        self.weights = np.zeros(self.padded_length)
        self.weights[: len(rows)] = 1 if weights is None else weights[self.order]

    def to_column_major(self, values: Any) -> Floats:
        """Return (rows, columns) `values` sorted, transposed and padded like the block."""
        columns, values = (
            allocate_aligned((values.shape[1], self.padded_length)),
            values[self.order],
        )
        for start, stop in threads.split_range(len(values), _ROWS_IN_CACHE) if len(columns) else ():
            columns[:, start:stop] = values[start:stop].T
        columns[:, len(values) :] = 0
        return columns

    @cached_property
    def is_complete(self) -> bool:
        """Whether `numbers` has no missing value."""
        return not np.isnan(self.numbers).any()

    @cached_property
    def missing(self) -> MissingIndex:
        if self.is_complete:
            return MissingIndex.create_empty(*self.rows.numbers.shape)
        return MissingIndex.from_numbers(self.numbers[:, : len(self.rows)].T)

    @cached_property
    def log_factorials(self) -> Floats:
        """Each row's sum of log(count!)."""
        from scipy.special import gammaln

        return np.nansum(gammaln(self.counts + 1), axis=0)
