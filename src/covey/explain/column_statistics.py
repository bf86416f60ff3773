"""Per-cluster statistics of a column, from which its profile is derived.

Unless stated otherwise, an array has k + 1 rows: one per cluster, then one for the full table,
noise included. The statistics are computed here for a table in memory, and accumulated chunk by
chunk for an out-of-core table.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.table.schema import Column

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MEDIAN_INDEX = 2
_POOLED_LABEL = "(other)"

RowSelections = list[Ints | slice]  # The rows of each cluster, then all rows.


class NumericStatistics(NamedTuple):
    quantiles: Floats  # (k + 1, len(QUANTILES))
    sums: Floats
    observed_weights: Floats  # Of the rows with a value.
    total_weights: Floats
    amounts: Floats  # Equal to `sums`, except that aggregated rows add all their transactions.
    variance: float  # Of the full table.
    observed_counts: Floats  # The unweighted number of rows with a value.


class CategoricalStatistics(NamedTuple):
    levels: tuple[str, ...]  # The named levels, then one for the pooled rare levels, if any.
    level_weights: Floats  # (k + 1, len(levels))
    missing_weights: Floats
    named_level_count: int
    observed_counts: Floats  # The unweighted number of rows with a value.


ColumnStatistics = NumericStatistics | CategoricalStatistics


def split_rows_by_cluster(cluster_indices: Ints, k: int) -> RowSelections:
    keys = (cluster_indices + 1).astype(np.min_scalar_type(k))  # Small integers are radix-sorted.
    ends = np.bincount(keys, minlength=k + 1).cumsum()
    return [*np.split(np.argsort(keys, kind="stable"), ends[:-1])[1:], slice(None)]


def sum_by_cluster(cluster_indices: Ints, k: int, weights: Floats | None = None) -> Any:
    """Return the row count or the total of `weights` of each cluster, then of noise."""
    return np.roll(np.bincount(cluster_indices + 1, weights, k + 1), -1)


def compute_fractional_ranks(values: Floats, weights: Floats) -> Floats:
    """Return weighted mid-ranks in [0, 1] along the last axis. A missing value gets 0.5."""
    columns = np.atleast_2d(values)
    row_starts = np.arange(len(columns))[:, None] * columns.shape[1]
    order = (np.argsort(columns, axis=1) + row_starts).ravel()
    ordered = columns.take(order).reshape(columns.shape)
    is_first = np.zeros(columns.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    tie_indices = np.empty(columns.size, np.intp)
    tie_indices[order] = (is_first.cumsum(axis=1) + row_starts).ravel()
    is_missing = np.isnan(columns)
    observed_weights = np.where(is_missing, 0, weights).ravel()
    sizes = np.bincount(tie_indices, observed_weights, columns.size).reshape(columns.shape)
    cumulative_sizes = sizes.cumsum(axis=1)
    ranks = (cumulative_sizes - sizes / 2) / cumulative_sizes[:, -1:].clip(1e-300)
    return np.where(is_missing.ravel(), 0.5, ranks.take(tie_indices)).reshape(values.shape)


def compute_exact_statistics(values: Floats, weights: Floats | None) -> tuple[Floats, ...]:
    """Return the quantiles, sums, observed weights, total weights and observed counts.

    Each row of `values` is one column. Without `weights`, the rows are sorted in place.
    """
    is_missing = np.isnan(values)
    incomplete = np.flatnonzero(is_missing.any(axis=1))
    counts = np.full(len(values), float(values.shape[1]))
    counts[incomplete] -= np.count_nonzero(is_missing[incomplete], axis=1)
    if weights is None:
        sums = values.sum(axis=1)
        sums[incomplete] = np.where(is_missing[incomplete], 0, values[incomplete]).sum(axis=1)
        values.sort(axis=1)
        positions = np.outer(np.maximum(counts - 1, 0), QUANTILES)
        low, high = (
            np.take_along_axis(values, f(positions).astype(int), 1) for f in (np.floor, np.ceil)
        )
        quantiles, observed, total = low + (high - low) * (positions % 1), counts, values.shape[1]
    else:
        masked_weights, total = np.where(is_missing, 0, weights), weights.sum()
        observed, sums = masked_weights.sum(axis=1), np.nansum(values * masked_weights, axis=1)
        quantiles = np.full((len(values), len(QUANTILES)), np.nan)
        for index in np.flatnonzero(observed):
            mask = masked_weights[index] > 0
            quantiles[index] = np.quantile(
                values[index, mask], QUANTILES, weights=weights[mask], method="inverted_cdf"
            )
    return quantiles, sums, observed, np.full(len(values), float(total)), counts


def sum_squared_deviations(
    values: Floats, centers: Floats | float, weights: Floats | None
) -> Floats:
    """Return the weighted sum of (values - centers) ** 2 on the last axis, skipping NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = values - centers
        squares *= squares
        np.fmax(squares, 0, out=squares)  # Replaces NaN.
        return squares.sum(axis=-1) if weights is None else np.einsum("...i,i", squares, weights)


def sum_option_weights(
    column: Column, keys: Sequence[str], selections: RowSelections, weights: Floats | None
) -> Floats:
    """Return, per selection, the weight of the rows that list each of `keys`, then of all rows."""
    options = column.get_options()
    level_codes = dict(zip(options.keys, options.level_codes, strict=True))
    totals = []
    for rows in selections:
        row_weights = None if weights is None else weights[rows]
        by_level = np.bincount(column.values[rows], row_weights, options.level_count)
        sums = [by_level[level_codes[key]].sum() if key in level_codes else 0 for key in keys]
        totals.append([*sums, by_level.sum()])
    return np.array(totals, np.float64)


def append_pooled_level(levels: Sequence[str]) -> tuple[str, ...]:
    """Return `levels`, then a label for the pooled rare levels that differs from all of them."""
    label = _POOLED_LABEL
    while label in levels:
        label = f"{label[:-1]}, rare)"
    return (*levels, label)


def divide_by_weights(sums: Floats, weights: Floats) -> Floats:
    return sums / np.where(weights > 0, weights, np.nan)


def compute_goodman_kruskal_tau(table: Floats) -> float:
    """Return tau for predicting the column of the contingency `table` from its row."""
    total = table.sum() or 1
    marginal = table.sum(axis=0) / total
    within = (table**2 / table.sum(axis=1, keepdims=True).clip(1e-300)).sum() / total
    return max(float((within - marginal @ marginal) / max(1 - marginal @ marginal, 1e-9)), 0)
