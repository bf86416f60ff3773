"""The profile of a column: what the summary and the report show of it, in the original units.

Unless stated otherwise, an array has k + 1 rows: one per cluster, then one for the full table.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.column_statistics import (
    MEDIAN_INDEX,
    CategoricalStatistics,
    ColumnStatistics,
    NumericStatistics,
    compute_goodman_kruskal_tau,
    divide_by_weights,
)
from covey.explain.value_format import select_positive_level
from covey.table.cycles import wrap_values
from covey.table.option_sets import OptionSets
from covey.utils.geodesy import wrap_longitudes

_MIN_GRID_STEP, _MAX_GRID_STEP = 0.01, 1.0  # Degrees.


class LongitudeRange(NamedTuple):
    """Two choices of the meridian at which a longitude column wraps."""

    source_west_edge: float  # -180 or 0, as in the input.
    compact_west_edge: float  # Keeps nearby rows adjacent, even across the date line.


class CycleSummary(NamedTuple):
    """How a cyclic column wraps, and how well it separates each cluster."""

    period: float
    source_start: float  # Where the period starts in the input.
    compact_start: float  # Where it starts so that the full table's values are adjacent.
    separations: Floats  # (k,), in [0, 1].


@dataclass(frozen=True)
class NumericProfile:
    column: str
    column_type: str  # number, date, location, or for a cyclic column its cycle or "cyclic".
    is_used: bool  # False for a column that is only described.
    importance: float  # The between-cluster fraction of the variance of its ranks.
    mean_ranks: Floats  # (k,), in [0, 1].
    is_additive: bool  # Whether the total is meaningful, as for revenue.
    axis: str  # latitude, longitude or ""
    statistics: NumericStatistics
    longitude_range: LongitudeRange | None = None
    cycle: CycleSummary | None = None
    is_sparse: Bools | None = None  # Marks the statistics that describe too few values to show.

    @cached_property
    def quantiles(self) -> Floats:
        """The quantiles to display. Those of longitudes and cycles may wrap."""
        return mask_sparse_rows(self._format_location(self.statistics.quantiles), self.is_sparse)

    @cached_property
    def unwrapped_quantiles(self) -> Floats:
        """The quantiles on one continuous axis, for differences and positions."""
        quantiles = self.statistics.quantiles
        medians = quantiles[:, MEDIAN_INDEX, None]
        quantiles = quantiles + (self._unwrap_longitudes(medians) - medians)
        return mask_sparse_rows(quantiles, self.is_sparse)

    @property
    def medians(self) -> Floats:
        return self.quantiles[:, MEDIAN_INDEX]

    @cached_property
    def means(self) -> Floats:
        weights = self.statistics.observed_weights
        means = divide_by_weights(self.statistics.sums, weights)
        return mask_sparse_rows(self._format_location(means[:, None])[:, 0], self.is_sparse)

    @cached_property
    def explained_fraction(self) -> float:
        """The between-cluster fraction of the variance, with noise as one more cluster.

        NaN for a coordinate, whose variance depends on where it wraps.
        """
        if self.cycle:
            return self.importance
        weights, variance = self.statistics.observed_weights, self.statistics.variance
        if self.axis or not 0 < variance < np.inf:
            return np.nan
        fractions = weights[:-1] / weights[-1]
        means = divide_by_weights(self.statistics.sums, weights)
        offsets = np.where(fractions > 0, means[:-1] - means[-1], 0)
        between, noise_fraction = fractions @ offsets**2, 1 - fractions.sum()
        if noise_fraction > 1e-9:  # The weighted offsets of clusters and noise sum to 0.
            between += (fractions @ offsets) ** 2 / noise_fraction
        return min(float(between / variance), 1)

    @cached_property
    def missing_fractions(self) -> Floats:
        statistics = self.statistics
        return (
            1 - statistics.observed_weights / np.maximum(statistics.total_weights, 1e-300)
        ).round(12)

    @cached_property
    def totals(self) -> Floats | None:
        """None unless the column is additive. NaN for a cluster with no values."""
        if not self.is_additive:
            return None
        totals = np.where(self.statistics.observed_weights > 0, self.statistics.amounts, np.nan)
        return mask_sparse_rows(totals, self.is_sparse)

    @cached_property
    def fractions_of_total(self) -> Floats | None:
        """Shape (k,). None unless the totals of all clusters and of noise have the same sign."""
        if self.totals is None or not abs(self.totals[-1]) > 0:
            return None
        fractions = self.totals[:-1] / self.totals[-1] + 0
        return None if (fractions < 0).any() or np.nansum(fractions) > 1 + 1e-9 else fractions

    @cached_property
    def is_mid_range(self) -> Bools:
        """Whether each cluster's mean rank is near 0.5, with other clusters on both sides."""
        ranks = self.mean_ranks
        if self.cycle:  # No value of a cycle is high or low.
            return np.ones(len(ranks), bool)
        is_interior = (ranks.min(initial=1) < ranks - 0.1) & (ranks.max(initial=0) > ranks + 0.1)
        return is_interior & (np.abs(ranks - 0.5) < 0.13)

    def agrees_with_ranks(self, averages: Floats) -> Bools:
        """Return whether each cluster's average and mean rank deviate in the same direction."""
        averages = self._unwrap_longitudes(averages)
        return (averages[:-1] - averages[-1]) * (self.mean_ranks - 0.5) > 0

    def _unwrap_longitudes(self, values: Floats) -> Floats:
        if self.cycle:
            return wrap_values(values, self.cycle.compact_start, self.cycle.period)
        if self.longitude_range is None:
            return values
        return wrap_longitudes(values, self.longitude_range.compact_west_edge)

    def _format_location(self, values: Floats) -> Floats:
        """Round coordinates of shape (k + 1, n) to a grid finer than each cluster's extent."""
        if self.cycle:
            return wrap_values(values, self.cycle.source_start, self.cycle.period)
        if self.column_type != "location":
            return values
        quantiles = self.statistics.quantiles
        p05, p25, median, p75, p95 = quantiles.T
        extents = np.minimum.reduce([median - p05, p75 - p25, p95 - median])
        steps = 10 ** np.floor(np.log10(extents.clip(_MIN_GRID_STEP, _MAX_GRID_STEP)))
        steps = np.minimum(steps, compute_grid_step(quantiles[-1]))[:, None]
        values = np.round(values / steps) * steps
        if self.longitude_range:
            values = wrap_longitudes(values, self.longitude_range.source_west_edge)
        return np.round(values, 2)


@dataclass(frozen=True)
class CategoricalProfile:
    column: str
    column_type: str  # category, ordinal or multilabel
    is_used: bool
    importance: float  # Goodman and Kruskal's tau.
    code_to_level: Ints  # Maps the column's codes into `levels`. The last entry maps -1 to -1.
    statistics: CategoricalStatistics
    pseudonyms: Mapping[int, str] = field(default_factory=dict)  # By index in `levels`.
    is_sparse: Bools | None = None  # As in `NumericProfile`.

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The labels to display. `statistics.levels` has the real ones."""
        labels = enumerate(self.statistics.levels)
        return tuple(self.pseudonyms.get(index, label) for index, label in labels)

    @cached_property
    def is_quotable(self) -> Bools:
        """Whether a rule may quote each of the column's codes: neither rare nor pseudonymized."""
        indices = self.code_to_level[:-1]
        return (indices < self.named_level_count) & ~np.isin(indices, list(self.pseudonyms))

    @property
    def is_binary(self) -> bool:
        """Whether one level's fraction determines the only other's."""
        return len(self.levels) == 2

    def match_level(self, codes: Ints, level: int) -> Bools:
        """Return whether each of the column's `codes` has the level at index `level`."""
        return self.code_to_level[codes] == level

    @property
    def named_level_count(self) -> int:
        """The number of leading `levels` that are real. Any further level pools the rare ones."""
        return self.statistics.named_level_count

    @property
    def explained_fraction(self) -> float:
        """The between-cluster fraction of the Gini variation, with noise as one more cluster."""
        weights = self.statistics.level_weights
        noise_weights = (weights[-1] - weights[:-1].sum(axis=0)).clip(0)
        return compute_goodman_kruskal_tau(np.vstack([weights[:-1], noise_weights]))

    @cached_property
    def level_fractions(self) -> Floats:
        """Shape (k + 1, len(levels)), among the rows with a value. NaN if there are none."""
        weights = self.statistics.level_weights
        fractions = divide_by_weights(weights, weights.sum(axis=1, keepdims=True))
        return mask_sparse_rows(fractions, self.is_sparse)

    @cached_property
    def missing_fractions(self) -> Floats:
        missing = self.statistics.missing_weights
        return missing / (missing + self.statistics.level_weights.sum(axis=1)).clip(1e-300)

    @property
    def positive_level_index(self) -> int:
        """The level of a binary column whose fraction is reported."""
        overall = dict(zip(self.levels, self.level_fractions[-1].tolist(), strict=True))
        return self.levels.index(select_positive_level(overall))


@dataclass(frozen=True, kw_only=True)
class MultilabelProfile(CategoricalProfile):
    """Its levels are the common options, whose fractions need not sum to 1.

    Here `code_to_level` maps the indices of `options`, and `statistics.missing_weights` holds the
    weight of all rows, since none is missing.
    """

    options: OptionSets

    @property
    def is_binary(self) -> bool:
        return False

    def match_level(self, codes: Ints, level: int) -> Bools:
        return self.options.match_levels(self.get_option_index(level))[codes]

    def get_option_index(self, level: int) -> int:
        return int(np.flatnonzero(self.code_to_level == level)[0])

    @property
    def explained_fraction(self) -> float:
        return self.importance

    @cached_property
    def level_fractions(self) -> Floats:
        statistics = self.statistics
        return divide_by_weights(statistics.level_weights, statistics.missing_weights[:, None])

    @cached_property
    def missing_fractions(self) -> Floats:
        return np.zeros(len(self.statistics.missing_weights))


Profile = NumericProfile | CategoricalProfile


def replace_statistics(profile: Profile, statistics: ColumnStatistics) -> Profile:
    """Return a sample's profile with the full table's statistics. Ranks and importance stay."""
    if isinstance(profile, NumericProfile):
        assert isinstance(statistics, NumericStatistics)
        return replace(profile, statistics=statistics)
    assert isinstance(statistics, CategoricalStatistics)
    return replace(profile, statistics=statistics)


def mask_sparse_rows(values: Floats, is_sparse: Bools | None) -> Floats:
    """Return `values` with NaN in the rows that `is_sparse` marks."""
    return values if is_sparse is None else np.where(is_sparse, np.nan, values.T).T


def get_disclosure_threshold(row_count: int) -> int:
    """Return the row count below which a level or a term could identify a person."""
    return min(5, max(2, row_count // 10))


def compute_grid_step(degrees: Floats) -> float:
    """Return the display precision of a coordinate: about 1/50 of its range, at least 1 km."""
    maximum = np.fmax.reduce(degrees, None, initial=-np.inf)
    minimum = np.fmin.reduce(degrees, None, initial=np.inf)
    return float(10 ** np.round(np.log10(max((maximum - minimum) / 50, _MIN_GRID_STEP))))
