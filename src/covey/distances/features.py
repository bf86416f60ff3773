"""Preprocessed rows: the input of every clustering method."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from covey.compute import memory, threads
from covey.compute.arrays import Floats, Ints, as_kernel_array

_ELEMENTS_IN_CACHE, _MIN_BLOCK_ROWS = 1 << 17, 512


@dataclass(frozen=True)
class Features:
    """Numeric and categorical features, scaled so that Euclidean distance is meaningful.

    The squared distance between two rows is the sum of their squared differences in `numbers`, plus
    `code_weights[j]` for each categorical column j in which they differ.
    """

    numbers: Floats  # (n, p) scaled and weighted. NaN is missing.
    codes: Ints  # (n, q) int32 in [0, level_counts[j]). -1 is missing.
    level_counts: Ints  # (q,) number of levels of each categorical column.
    code_weights: Floats  # (q,)
    # (p,) weights already applied to `numbers`, for rescaling metrics.
    number_weights: Floats
    fill_values: Floats  # (p,) imputed values, for methods that cannot skip missing values.
    level_frequencies: Floats  # (sum(level_counts),) relative frequencies, to impute missing codes.

    @classmethod
    def from_numbers(cls, values: Any) -> Features:
        """Wrap a numeric matrix without scaling it."""
        numbers = as_kernel_array(values)
        row_count, column_count = numbers.shape
        fill_values = np.zeros(column_count)
        is_missing = np.isnan(numbers)
        for column in np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
            fill_values[column] = np.nanmedian(numbers[:, column])
        codes, empty = np.empty((row_count, 0), np.int32), np.empty(0)
        return cls(
            numbers, codes, np.empty(0, np.int64), empty, np.ones(column_count), fill_values, empty
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def take_rows(self, rows: Any) -> Features:
        """Return the rows selected by a slice, an index array or a mask."""
        subset = replace(self, numbers=self.numbers[rows], codes=self.codes[rows])
        if isinstance(rows, slice) and not rows.step and "embedded" in vars(self):
            vars(subset)["embedded"] = self.embedded[rows]
        return subset

    def get_block_slices(self) -> list[slice]:
        """Return row slices for `take_rows`, so that only one block is embedded at a time."""
        block_size = max(_MIN_BLOCK_ROWS, 4 * _ELEMENTS_IN_CACHE // (self.encoded_width or 1))
        return [slice(*span) for span in threads.split_range(len(self), block_size)] or [slice(0)]

    @property
    def encoded_width(self) -> int:
        """The column count of `embedded`: the numbers, plus one column per category level."""
        return self.numbers.shape[1] + int(self.level_counts.sum())

    @cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.numbers).any() or (self.codes < 0).any())

    @cached_property
    def embedded(self) -> Floats:
        """The Euclidean embedding: imputed numbers, then weighted one-hot columns."""
        numbers = self.numbers
        if not len(self.level_counts) and not self.has_missing:
            return as_kernel_array(numbers)
        feature_count = self.encoded_width
        memory.check_allocation(
            len(self) * feature_count * numbers.itemsize,
            f"One-hot encoding the rows into {feature_count:,} columns",
            "Exclude columns with many categories, or use method='kprototypes'.",
        )
        points = np.empty((len(self), feature_count), numbers.dtype)
        offsets = np.cumsum([0, *self.level_counts])
        # A missing code (-1) indexes the last row, which holds the level frequencies.
        level_vectors = [
            np.vstack([np.eye(stop - start), self.level_frequencies[start:stop]])
            * np.sqrt(weight / 2)
            for (start, stop), weight in zip(pairwise(offsets), self.code_weights, strict=True)
        ]

        def encode_span(span_start: int, span_stop: int) -> None:
            block, codes = numbers[span_start:span_stop], self.codes[span_start:span_stop].T
            parts = [np.where(np.isnan(block), self.fill_values, block)]
            parts += [
                vectors.take(column, axis=0)
                for vectors, column in zip(level_vectors, codes, strict=True)
            ]
            np.concatenate(parts, axis=1, out=points[span_start:span_stop])

        threads.map_spans(encode_span, len(self), 1 + _ELEMENTS_IN_CACHE // (feature_count or 1))
        return points
