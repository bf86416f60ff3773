"""The figures by which clusters are compared: the described columns, and fractions of totals."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile
from covey.io.text_normalization import has_any_word

if TYPE_CHECKING:
    from covey.explain.explanation import ClusterExplanation

NOISE_INDEX, OVERALL_INDEX = -2, -1
_MAX_DESCRIBED_COLUMNS, _MAX_TOTAL_COLUMNS = 3, 2
_REVENUE_WORDS, _MONEY_WORDS = "revenue sales spend spent turnover", "profit margin charges"

type Statistic = Literal["median", "mean", "level fractions", "total", "fraction of total"]


class Outcome(NamedTuple):
    """One statistic of each cluster, then of noise, then of the table. NaN if it is withheld."""

    profile: Profile
    statistic: Statistic
    values: Floats  # (k + 2,), or (k + 2, level count) for "level fractions".


def compute_outcomes(explanation: ClusterExplanation) -> list[Outcome]:
    """Return the `--describe` columns, then additive columns as fractions of their totals."""
    description, config = explanation.description, explanation.run.config
    # In an aggregated table, the columns that are described unasked are measures, not outcomes.
    measures = config.inferred_describe if description.titles.is_aggregated else ()
    described_names = [name for name in config.table.describe if name not in measures]
    by_column = {profile.column: profile for profile in description.profiles}
    outcomes = [
        _compute_described_outcome(explanation, profile)
        for name in described_names
        if isinstance(profile := by_column.get(name), NumericProfile | CategoricalProfile)
    ][:_MAX_DESCRIBED_COLUMNS]
    totals = [derived for derived in description.derived_columns if derived.operation == "sum"]
    members = {name for total in totals for name in total.operands}
    additive = [total.profile for total in totals] + [
        profile
        for profile in description.profiles
        if isinstance(profile, NumericProfile) and profile.is_additive
        if profile.column not in members
    ]
    additive.sort(key=lambda profile: rank_amount(description.titles[profile.column]))
    max_count = 1 if outcomes else _MAX_TOTAL_COLUMNS
    outcomes += map(_compute_total_outcome, additive[:max_count])
    is_noise_withheld = explanation.counts.noise_count < explanation.min_disclosed_size
    for outcome in outcomes:
        outcome.values[np.r_[description.is_suppressed, is_noise_withheld, False]] = np.nan
        counts = _insert_noise(outcome.profile.statistics.observed_counts)
        outcome.values[(counts > 0) & (counts < explanation.min_disclosed_size)] = np.nan
    return outcomes


def rank_amount(title: str) -> int:
    """Return 0 for revenue, 1 for another amount of money, and 2 for any other total."""
    return 0 if has_any_word(title, _REVENUE_WORDS) else 2 - has_any_word(title, _MONEY_WORDS)


def _insert_noise(values: Floats) -> Floats:
    """Insert the table's sum less the clusters' before the last row of `values`."""
    return np.insert(values, -1, values[-1] - np.nansum(values[:-1], axis=0), axis=0)


def _divide_by_observed(sums: Floats, weights: Floats) -> Floats:
    """Divide by `weights`, in which a rounding residue of `_insert_noise` counts as 0."""
    return sums / np.where(weights > 1e-12 * weights[-1], weights, np.nan)


def _compute_described_outcome(
    explanation: ClusterExplanation, profile: NumericProfile | CategoricalProfile
) -> Outcome:
    if isinstance(profile, CategoricalProfile):
        weights = _insert_noise(profile.statistics.level_weights)
        weights[weights < 1e-12 * weights[-1].sum()] = 0
        fractions = _divide_by_observed(weights, weights.sum(axis=1, keepdims=True))
        return Outcome(profile, "level fractions", fractions)
    medians, statistics = profile.medians, profile.statistics
    if profile.column_type == "number" and len(set(medians[~np.isnan(medians)])) == 1:
        sums, weights = _insert_noise(statistics.sums), _insert_noise(statistics.observed_weights)
        return Outcome(profile, "mean", _divide_by_observed(sums, weights))
    noise_median = _compute_noise_median(explanation, profile)
    return Outcome(profile, "median", np.insert(medians, -1, noise_median))


def _compute_noise_median(explanation: ClusterExplanation, profile: NumericProfile) -> float:
    run = explanation.run
    if not explanation.counts.noise_count or profile.column_type not in ("number", "date"):
        return np.nan
    values = run.table.columns[profile.column].values
    is_noise = (explanation.numbering.cluster_indices < 0) & ~np.isnan(values)
    if run.row_weights is not None:
        is_noise &= run.row_weights > 0
    if is_noise.sum() < explanation.min_disclosed_size:
        return np.nan
    if run.row_weights is None:
        return float(np.median(values[is_noise]))
    weights = run.row_weights[is_noise]
    return float(np.quantile(values[is_noise], 0.5, weights=weights, method="inverted_cdf"))


def _compute_total_outcome(profile: NumericProfile) -> Outcome:
    assert profile.totals is not None
    statistics = profile.statistics
    totals = _insert_noise(np.where(statistics.observed_weights > 0, statistics.amounts, np.nan))
    if profile.fractions_of_total is None:
        return Outcome(profile, "total", totals)
    return Outcome(profile, "fraction of total", (totals / totals[-1]).round(12).clip(0, 1) + 0)
