"""How well one column separates each cluster from the other rows, from 0 to 1."""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.feature_phrases import is_graded
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile

_RANGE_DISCOUNT = 0.9  # One level is preferred to a range of levels that is barely stronger.


def compute_strengths(
    profile: Profile, outside_fractions: Floats, rank: int = 0
) -> tuple[Floats, Ints]:
    """Return each cluster's strength, and the first and last level that attain it, as (k, 2).

    A `rank` above 0 skips that many of the strongest levels.
    """
    if isinstance(profile, CategoricalProfile):
        return _compute_level_strengths(profile, outside_fractions, rank)
    levels = np.zeros((len(outside_fractions), 2), int)
    if profile.cycle:  # A cluster of opposite values has no typical one.
        strengths = profile.cycle.separations * (1 - profile.missing_fractions[:-1])
        spans = np.ptp(profile.unwrapped_quantiles[:-1, 1:4], axis=1)
        return strengths * (spans < 0.4 * profile.cycle.period), levels
    separation = compute_rank_separation(profile.mean_ranks, outside_fractions)
    # A mid-range cluster is distinguished only if its IQR is also small.
    narrowness = 0.6 * (1 - compute_relative_iqrs(profile))
    is_consistent = profile.agrees_with_ranks(profile.medians) | profile.agrees_with_ranks(
        profile.means
    )
    strengths = np.where(
        profile.is_mid_range, np.fmax(separation / 2, narrowness), separation * is_consistent
    )
    return strengths * (1 - profile.missing_fractions[:-1]), levels


def compute_rank_separation(mean_ranks: Floats, outside_fractions: Floats) -> Floats:
    """Return the absolute rank-biserial correlation of membership in each cluster."""
    return (2 * np.abs(mean_ranks - 0.5) / outside_fractions).clip(max=1)


def compute_relative_iqrs(profile: NumericProfile) -> Floats:
    """Return each cluster's interquartile range over the table's, or 1 if that is 0."""
    iqrs = profile.unwrapped_quantiles[:, 3] - profile.unwrapped_quantiles[:, 1]
    return iqrs[:-1] / iqrs[-1] if iqrs[-1] > 0 else np.ones(len(iqrs) - 1)


def _compute_level_strengths(
    profile: CategoricalProfile, outside_fractions: Floats, rank: int
) -> tuple[Floats, Ints]:
    count = profile.named_level_count
    if count <= rank:
        return np.zeros(len(outside_fractions)), np.zeros((len(outside_fractions), 2), int)
    ranges = [(level, level) for level in range(count)]
    if is_graded(profile):
        ranges += [(0, last) for last in range(1, count - 1)]
        ranges += [(first, count - 1) for first in range(1, count - 1)]
    firsts, lasts = np.array(ranges).T
    is_included = (firsts <= np.arange(count)[:, None]) & (np.arange(count)[:, None] <= lasts)
    all_fractions = np.nan_to_num(profile.level_fractions)[:, :count] @ is_included
    fractions = all_fractions[:-1]
    lifts = (
        (fractions - all_fractions[-1])
        / outside_fractions[:, None]
        * np.where(fractions >= 0.5, fractions, 0)
        * np.where(firsts < lasts, _RANGE_DISCOUNT, 1)
    )
    best = np.argsort(-lifts, axis=1, kind="stable")[:, rank]
    return lifts[np.arange(len(best)), best].clip(0, 1), np.array(ranges)[best]
