"""Exact marginalization of missing values under a full covariance (Ghahramani and Jordan, 1994).

With missing values at their conditional means, a row's Mahalanobis distance equals that of its
observed values. The kernels for complete rows therefore apply, and only the normalizing constant
and the second moments need a correction. Both come from the precision submatrix of the m missing
columns, which rows with the same pattern share. Per component, time is O(m^3) per pattern and O(m
p) per row.
"""

from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.compute.jit import inline_kernel, inner_kernel, kernel, reduction_kernel
from covey.methods.mixture.cholesky import invert_cholesky

HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


class MissingIndex(NamedTuple):
    """The missing entries of a block, numbered in row-major order."""

    entry_rows: Ints
    entry_columns: Ints
    row_offsets: Ints  # Row r has entries row_offsets[r] to row_offsets[r + 1].
    rows: Ints  # Incomplete rows, sorted by missingness pattern.
    # Pattern i has rows[pattern_offsets[i] : pattern_offsets[i + 1]].
    pattern_offsets: Ints
    values: Floats  # The numeric values of `rows`.

    @classmethod
    def create_empty(cls, row_count: int, column_count: int) -> MissingIndex:
        empty, zeros = np.empty(0, np.int64), np.zeros(row_count + 1, np.int64)
        return cls(empty, empty, zeros, empty, zeros[:1], np.empty((0, column_count)))

    @classmethod
    def from_numbers(cls, numbers: Floats) -> MissingIndex:
        is_missing = np.isnan(numbers)
        entry_rows, entry_columns = np.divmod(np.flatnonzero(is_missing), numbers.shape[1])
        counts_per_row = np.bincount(entry_rows + 1, minlength=len(numbers) + 1)
        rows = np.flatnonzero(counts_per_row[1:])
        patterns = np.packbits(is_missing[rows], axis=1)
        order = np.lexsort(patterns.T)
        rows, patterns = rows[order], patterns[order]
        changes = np.flatnonzero((patterns[1:] != patterns[:-1]).any(axis=1)) + 1
        pattern_offsets = np.concatenate([[0], changes, [len(rows)]])
        values = as_kernel_array(numbers[rows], np.float64)
        return cls(
            entry_rows, entry_columns, counts_per_row.cumsum(), rows, pattern_offsets, values
        )


@inline_kernel
def _get_pattern_entries(missing: MissingIndex, pattern: int) -> tuple[int, int]:
    """Return the first entry of the pattern's first row, and the pattern's entry count."""
    row = missing.rows[missing.pattern_offsets[pattern]]
    return missing.row_offsets[row], missing.row_offsets[row + 1] - missing.row_offsets[row]


@inner_kernel
def _compute_conditional_covariance(
    precision: Floats, columns: Ints, first: int, missing_count: int, out: Floats, workspace: Floats
) -> float:
    """Write the missing columns' conditional covariance; return half its log-determinant."""
    for a in range(missing_count):
        for b in range(missing_count):
            out[a, b] = precision[columns[first + a], columns[first + b]]
    half_log_determinant = invert_cholesky(out, missing_count, workspace)
    for a in range(missing_count):
        for b in range(a + 1):
            product = 0.0
            for step in range(a, missing_count):
                product += workspace[step, a] * workspace[step, b]
            out[a, b] = out[b, a] = product
    return half_log_determinant


@reduction_kernel
def _dot_observed_deviations(
    precision: Floats, precision_row: int, values: Floats, row: int, mean: Floats
) -> float:
    """Return one row of `precision` times the observed deviations of `values[row]`."""
    total = 0.0
    for column in range(len(mean)):
        deviation = values[np.uintp(row), column] - mean[column]
        total += precision[np.uintp(precision_row), column] * (
            deviation if deviation == deviation else 0.0
        )
    return total


@kernel
def impute_conditional_means(
    missing: MissingIndex,
    means: Floats,
    precisions: Floats,
    imputed: Floats,
    scores: Floats,
    scratch: Floats,
) -> None:
    """Write each missing entry's expected deviation per component, and correct `scores`."""
    covariance, workspace, columns = scratch[0], scratch[1], missing.entry_columns
    for component in range(len(means)):
        precision, mean = precisions[component], means[component]
        for pattern in range(len(missing.pattern_offsets) - 1):
            first, missing_count = _get_pattern_entries(missing, pattern)
            correction = _compute_conditional_covariance(
                precision, columns, first, missing_count, covariance, workspace
            )
            for index in range(
                missing.pattern_offsets[pattern], missing.pattern_offsets[pattern + 1]
            ):
                row = missing.rows[index]
                scores[component, row] += correction + missing_count * HALF_LOG_TAU
                for a in range(missing_count):
                    workspace[0, a] = _dot_observed_deviations(
                        precision, columns[first + a], missing.values, index, mean
                    )
                for a in range(missing_count):
                    conditional_mean = 0.0
                    for b in range(missing_count):
                        conditional_mean -= covariance[a, b] * workspace[0, b]
                    imputed[component, missing.row_offsets[row] + a] = conditional_mean


@kernel
def add_conditional_covariances(
    missing: MissingIndex,
    precisions: Floats,
    responsibilities: Floats,
    moments: Floats,
    scratch: Floats,
) -> None:
    """Add the conditional covariance of the missing values to the second moments."""
    covariance, workspace, columns = scratch[0], scratch[1], missing.entry_columns
    for component in range(len(precisions)):
        precision = precisions[component]
        for pattern in range(len(missing.pattern_offsets) - 1):
            weight = 0.0
            for index in range(
                missing.pattern_offsets[pattern], missing.pattern_offsets[pattern + 1]
            ):
                weight += responsibilities[component, missing.rows[index]]
            if not weight:
                continue
            first, missing_count = _get_pattern_entries(missing, pattern)
            _compute_conditional_covariance(
                precision, columns, first, missing_count, covariance, workspace
            )
            for a in range(missing_count):
                for b in range(a + 1):
                    moments[component, columns[first + a], columns[first + b]] += (
                        weight * covariance[a, b]
                    )
