"""Column statistics of an out-of-core table, from additive per-chunk totals.

The sample fixes the bin edges and the levels. Totals have one row per cluster, then one for the
full table. `covey.explain.profiles` derives the profiles, as it does for a table in memory.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.column_statistics import (
    QUANTILES,
    CategoricalStatistics,
    NumericStatistics,
    RowSelections,
    append_pooled_level,
    split_rows_by_cluster,
    sum_option_weights,
    sum_squared_deviations,
)
from covey.explain.profiles import CategoricalProfile, MultilabelProfile, NumericProfile, Profile
from covey.table.cycles import find_compact_start, wrap_values
from covey.table.schema import Column
from covey.utils.geodesy import find_compact_west_edge, wrap_longitudes

if TYPE_CHECKING:  # Assignment imports this module, and must not load model selection.
    from covey.explain.explanation import ClusterExplanation

# Sample ranks of the bin edges, denser around QUANTILES, where the true quantiles must lie.
_EDGE_RANKS = np.array(
    sorted({*np.linspace(0, 1, 41), *np.add.outer(QUANTILES, np.linspace(-0.02, 0.02, 21)).flat})
)
_EDGE_OFFSETS = np.linspace(-1, 2, 64)  # In units of a cluster's range, from its minimum.
# Columns of the numeric totals.
_TOTAL_WEIGHT, _OBSERVED_WEIGHT, _SUM, _SQUARED_DEVIATIONS, _OBSERVED_COUNT, _FIRST_EDGE = range(6)


@dataclass(frozen=True)
class NumericAccumulator:
    """A cumulative histogram: the weight < and <= each edge. Quantiles are interpolated."""

    bin_edges: Floats  # (k + 1, edge_count)
    center: float  # A central value, subtracted before squaring to avoid cancellation.
    west_edges: Floats | None  # (k + 1,): where each cluster's longitudes or cyclic values wrap.

    @classmethod
    def from_sample(
        cls, column: Column, selections: RowSelections, weights: Floats | None
    ) -> NumericAccumulator:
        edges, values = np.zeros((len(selections), len(_EDGE_RANKS))), column.values
        west_edges = None
        if column.coordinate_axis == "longitude":
            west_edges = np.array([find_compact_west_edge(values[rows]) for rows in selections])
        elif period := column.parse_spec.period:
            west_edges = np.array([find_compact_start(values[rows], period) for rows in selections])
        # In reverse, so that a cluster without values can copy the full table's edges.
        for index, rows in reversed(list(enumerate(selections))):
            row_weights = None if weights is None else weights[rows]
            ordered, cumulative = _sort_observed_values(
                _unwrap_values(column, rows, west_edges, index), row_weights
            )
            positions = np.searchsorted(cumulative[1:], _EDGE_RANKS * cumulative[-1])
            positions = positions.clip(max=len(ordered) - 1)
            edges[index] = ordered[positions] if len(ordered) else edges[-1]
        # A cluster with few sampled rows also needs edges between and beyond its values.
        low, high = edges[:, :1], edges[:, -1:]
        uniform_edges = low + (high - low) * _EDGE_OFFSETS
        overall_edges = np.tile(edges[-1], (len(selections), 1))
        bin_edges = np.sort(np.hstack([edges, uniform_edges, overall_edges]))
        return cls(bin_edges, float(np.median(edges[-1])), west_edges)

    def accumulate_chunk(
        self, column: Column, selections: RowSelections, weights: Floats | None
    ) -> Floats:
        totals = np.zeros((len(selections), _FIRST_EDGE + 2 * self.bin_edges.shape[1]))
        for index, rows in enumerate(selections):
            total, edges = totals[index], self.bin_edges[index]
            values = _unwrap_values(column, rows, self.west_edges, index)
            row_weights = None if weights is None else weights[rows]
            ordered, cumulative = _sort_observed_values(values, row_weights)
            total[_TOTAL_WEIGHT] = len(values) if row_weights is None else row_weights.sum()
            total[_OBSERVED_WEIGHT], total[_OBSERVED_COUNT] = cumulative[-1], len(ordered)
            total[_SUM] = ordered.sum() if row_weights is None else np.nansum(values * row_weights)
            total[_FIRST_EDGE::2] = cumulative[np.searchsorted(ordered, edges, "left")]
            total[_FIRST_EDGE + 1 :: 2] = cumulative[np.searchsorted(ordered, edges, "right")]
        totals[-1, _SQUARED_DEVIATIONS] = sum_squared_deviations(
            column.values, self.center, weights
        )
        return totals

    def compute_statistics(self, totals: Floats, order: Ints) -> NumericStatistics:
        """Convert the sum of all chunks' totals, with its rows permuted by `order`."""
        totals, edges = totals[order], self.bin_edges[order].repeat(2, axis=1)
        total_weights, observed_weights, sums, squared_deviations, counts = totals[
            :, :_FIRST_EDGE
        ].T
        weight = observed_weights[-1] or np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            variance = squared_deviations[-1] / weight - (sums[-1] / weight - self.center) ** 2
        cumulative = np.maximum.accumulate(totals[:, _FIRST_EDGE:], axis=1)
        targets = np.outer(observed_weights, QUANTILES)
        quantiles = np.array(list(map(np.interp, targets, cumulative, edges, strict=True)))
        quantiles[observed_weights == 0] = np.nan
        return NumericStatistics(
            quantiles, sums, observed_weights, total_weights, sums, variance, counts
        )


@dataclass(frozen=True)
class CategoricalAccumulator:
    """The weight of each level in the sample's profile, then of all others, then of missing.

    The last total is the number of rows with a value.
    """

    levels: tuple[str, ...]
    level_indices: dict[str, int]  # By normalized label, without the pooled level.

    @classmethod
    def from_sample(cls, column: Column, profile: CategoricalProfile) -> CategoricalAccumulator:
        levels = profile.statistics.levels
        named = levels[: profile.named_level_count]
        return cls(levels, {column.normalize_label(level): i for i, level in enumerate(named)})

    def accumulate_chunk(
        self, column: Column, selections: RowSelections, weights: Floats | None
    ) -> Floats:
        other_index = len(self.level_indices)
        code_to_level = [
            self.level_indices.get(column.normalize_label(level), other_index)
            for level in column.levels
        ]
        bins = np.array([*code_to_level, other_index + 1])[column.values]
        totals = [
            np.bincount(bins[rows], None if weights is None else weights[rows], other_index + 2)
            for rows in selections
        ]
        is_observed = (column.values >= 0) & (weights is None or weights > 0)
        counts = [np.count_nonzero(is_observed[rows]) for rows in selections]
        return np.column_stack([totals, counts]).astype(np.float64)

    def compute_statistics(self, totals: Floats, order: Ints) -> CategoricalStatistics:
        """Convert the sum of all chunks' totals, with its rows permuted by `order`."""
        totals, counts, levels = totals[order, :-1], totals[order, -1], self.levels
        if len(levels) == len(self.level_indices) and totals[-1, -2] > 0:
            levels = append_pooled_level(levels)  # For levels that the sample does not contain.
        return CategoricalStatistics(
            levels, totals[:, : len(levels)], totals[:, -1], len(self.level_indices), counts
        )


@dataclass(frozen=True)
class OptionAccumulator:
    """The weight of each option in the sample's profile, then the weight and count of all rows."""

    labels: tuple[str, ...]
    keys: tuple[str, ...]

    @classmethod
    def from_sample(cls, profile: MultilabelProfile) -> OptionAccumulator:
        indices = map(profile.get_option_index, range(profile.named_level_count))
        return cls(profile.statistics.levels, tuple(profile.options.keys[i] for i in indices))

    def accumulate_chunk(
        self, column: Column, selections: RowSelections, weights: Floats | None
    ) -> Floats:
        totals = sum_option_weights(column, self.keys, selections, weights)
        return np.column_stack([totals, [len(column.values[rows]) for rows in selections]])

    def compute_statistics(self, totals: Floats, order: Ints) -> CategoricalStatistics:
        return CategoricalStatistics(
            self.labels, totals[order, :-2], totals[order, -2], len(self.keys), totals[order, -1]
        )


ProfileAccumulator = NumericAccumulator | CategoricalAccumulator | OptionAccumulator


def build_accumulators(explanation: ClusterExplanation) -> dict[str, ProfileAccumulator]:
    """Return an accumulator for each column that the sample's `explanation` profiles."""
    run = explanation.run
    selections = split_rows_by_cluster(explanation.numbering.cluster_indices, run.k)

    def build_accumulator(profile: Profile) -> ProfileAccumulator:
        column = run.table.columns[profile.column]
        if isinstance(profile, NumericProfile):
            return NumericAccumulator.from_sample(column, selections, run.row_weights)
        if isinstance(profile, MultilabelProfile):
            return OptionAccumulator.from_sample(profile)
        return CategoricalAccumulator.from_sample(column, profile)

    profiles = explanation.description.profiles
    return {profile.column: build_accumulator(profile) for profile in profiles}


def _unwrap_values(
    column: Column, rows: Ints | slice, west_edges: Floats | None, index: int
) -> Floats:
    values, period = column.values[rows], column.parse_spec.period
    if west_edges is None:
        return values
    start = west_edges[index]
    return wrap_values(values, start, period) if period else wrap_longitudes(values, start)


def _sort_observed_values(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the sorted non-missing values, and their cumulative weights starting at 0."""
    observed_count = len(values) - np.count_nonzero(np.isnan(values))
    if weights is None:
        return np.sort(values)[:observed_count], np.arange(observed_count + 1.0)
    order = np.argsort(values)[:observed_count]
    return values[order], np.append(0, weights[order].cumsum())
