"""Totals, differences and ratios of columns, where they describe the clusters better."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.column_pairs import ColumnPair, find_separating_pairs
from covey.explain.column_titles import ColumnTitles
from covey.explain.profile_builder import compute_profiles
from covey.explain.profiles import NumericProfile
from covey.io.text_normalization import tokenize_name
from covey.table.schema import Column, ParseSpec

if TYPE_CHECKING:
    from covey.explain.description import ClusterDescription

_MIN_FAMILY_SIZE, _MAX_FAMILY_CANDIDATES = 3, 1000
_TOTAL_TOLERANCE = 5e-5  # Relative, for a column that is the rounded sum of the others.
_FAMILY_NOUNS = {
    **dict.fromkeys(("spend", "spent", "spending", "expenditure", "expenses"), "spend"),
    **dict.fromkeys(("sales", "revenue", "turnover"), "sales"),
}
_RATE_WORDS = frozenset(
    "mean average median min max rate ratio percent share score growth change days".split()  # noqa: SIM905
)
# Columns that differ in one of these words cover overlapping periods, so they cannot be added.
_PERIOD_WORDS = frozenset(
    "last past ytd mtd lifetime cumulative daily weekly monthly annual yearly per".split()  # noqa: SIM905
)


class DerivedColumn(NamedTuple):
    operation: str  # "sum", or that of a `ColumnPair`.
    operands: tuple[str, ...]
    column: Column
    profile: NumericProfile


def derive_totals(description: ClusterDescription) -> list[DerivedColumn]:
    """Return the total of each family of spend columns, unless the table has that total."""
    columns = description.run.table.columns
    totals = []
    for noun, members in _find_families(description.profiles, description.titles).items():
        values = _sum_observed([columns[member.column] for member in members])
        is_used = all(member.is_used for member in members)
        unit = description.titles.get_title(members[0].column).unit
        column, profile = _profile_values(description, f"total {noun}", unit, values, is_used)
        # The members' amounts are those of the full table, even if `values` is of a sample.
        amounts = np.sum([member.statistics.amounts for member in members], axis=0)
        statistics = profile.statistics._replace(amounts=amounts)
        profile = replace(profile, statistics=statistics, is_additive=True)
        names = tuple(name for name in columns if any(name == m.column for m in members))
        totals.append(DerivedColumn("sum", names, column, profile))
    return totals


def derive_pairs(description: ClusterDescription, column_strengths: Floats) -> list[DerivedColumn]:
    """Return the differences and ratios that separate a cluster where no column does."""
    profiles = [p for p in description.profiles if isinstance(p, NumericProfile) and p.is_used]
    table, sample = description.run.table, description.sample

    def derive_column(pair: ColumnPair) -> DerivedColumn:
        name = pair.format_title(description.titles)
        unit = pair.infer_unit(description.titles)
        column, profile = _profile_values(description, name, unit, pair.compute_values(), True)
        operands = (pair.first.name, pair.second.name)
        profile = replace(profile, is_additive=False)
        return DerivedColumn(pair.operation, operands, column, profile)

    return list(
        map(derive_column, find_separating_pairs(table, profiles, sample, column_strengths))
    )


def _sum_observed(columns: Sequence[Column]) -> Floats:
    """Return each row's sum over the columns that have a value, or NaN if none has."""
    sums = np.zeros(len(columns[0].data))
    for column in columns:
        sums += np.nan_to_num(column.values) if column.missing_count else column.values
    if all(column.missing_count for column in columns):
        sums[np.all([np.isnan(column.values) for column in columns], axis=0)] = np.nan
    return sums


def _profile_values(
    description: ClusterDescription, name: str, unit: str, values: Floats, is_used: bool
) -> tuple[Column, NumericProfile]:
    run = description.run
    while name in run.table.columns:
        name += " (derived)"
    description.titles.add_derived_column(name, unit)
    column = Column(ParseSpec(name, "number"), values, int(np.isnan(values).sum()), list)
    used, indices = {name} if is_used else set(), description.numbering.cluster_indices
    (profile,) = compute_profiles([column], used, indices, run.row_weights, description.sample)
    profile = description.suppress_sparse_statistics(profile)
    assert isinstance(profile, NumericProfile)
    return column, profile


def _find_families(
    profiles: Sequence[object], titles: ColumnTitles
) -> Mapping[str, list[NumericProfile]]:
    """Group the non-negative amounts whose titles have the same word for spend or sales."""
    families, words_by_column = defaultdict(list), {}
    for profile in profiles if len(profiles) <= _MAX_FAMILY_CANDIDATES else ():
        if isinstance(profile, NumericProfile) and profile.column_type == "number":
            words = words_by_column[profile.column] = set(tokenize_name(titles[profile.column]))
            nouns = {_FAMILY_NOUNS[word] for word in words & _FAMILY_NOUNS.keys()}
            if len(nouns) == 1 and not words & _RATE_WORDS and profile.quantiles[-1, 0] >= 0:
                families[nouns.pop()].append(profile)

    def is_summable(members: list[NumericProfile]) -> bool:
        periods = {frozenset(words_by_column[m.column] & _PERIOD_WORDS) for m in members}
        numbers = {frozenset(filter(str.isdigit, words_by_column[m.column])) for m in members}
        has_nested_periods = len(numbers) > 1 and any(p & {"last", "past"} for p in periods)
        has_total = any(
            words_by_column[m.column] - _FAMILY_NOUNS.keys() <= {"total"} for m in members
        )
        amounts = np.array([member.statistics.amounts[-1] for member in members])
        has_total |= bool(np.isclose(2 * amounts.max(), amounts.sum(), rtol=_TOTAL_TOLERANCE))
        units = {titles.get_title(member.column).unit for member in members}
        return len(periods) == len(units) == 1 and not has_nested_periods and not has_total

    return {
        noun: members
        for noun, members in families.items()
        if len(members) >= _MIN_FAMILY_SIZE and is_summable(members)
    }
