"""The columns and levels that distinguish each cluster from the other rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.column_statistics import compute_fractional_ranks
from covey.explain.derived_columns import DerivedColumn, derive_pairs, derive_totals
from covey.explain.feature_phrases import LevelRange, PhraseFormatter
from covey.explain.feature_strength import (
    compute_rank_separation,
    compute_relative_iqrs,
    compute_strengths,
)
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile
from covey.explain.stratified_sample import StratifiedSample
from covey.explain.value_format import format_percentage
from covey.table.schema import Column
from covey.utils.geodesy import wrap_longitudes

if TYPE_CHECKING:
    from covey.explain.description import ClusterDescription

TYPICAL, SCATTERED = "typical", "scattered"  # Phrases for a whole cluster, with no column.
_MIN_STRENGTH, _MAJORITY_FRACTION = 0.2, 0.8
_DUPLICATE_SIMILARITY, _DECAY_PER_CHARACTER = 0.999, 0.998
_MAX_FEATURES, _MAX_CANDIDATES = 5, 40
_SCREENED_COLUMNS = 500  # Of a wider table, only this many columns per cluster are examined.
_DERIVED_BONUS = 1.25
_VECTOR_COMPONENT_PENALTY = 0.3  # "High embedding[17]" tells a reader nothing.
_MIN_STRENGTH_BESIDE_PAIR = 0.6  # Relative to the pair's.
# A spend column whose mean rank is this near to its family's total only tells names apart.
_MIN_RANK_DEVIATION, _MEMBER_DISCOUNT = 0.15, 0.15
_MIN_RELATIVE_IQR, _MIN_MISSING_EXCESS = 1.3, 0.3

_Candidate = tuple[int, LevelRange]  # A profile index, and the levels if it is categorical.


@dataclass(frozen=True)
class DistinguishingFeature:
    column: str  # A table's or a derived column, or "" for the cluster as a whole.
    phrase: str  # "high spend"
    evidence: str  # "median 1,200, against 310 overall"
    strength: float  # In [0, 1].
    # If the phrase is true or false of a row: its fraction in the cluster and in the table.
    fractions: tuple[float, ...] = ()


class FeatureAnalysis(NamedTuple):
    by_cluster: list[list[DistinguishingFeature]]
    derived_columns: list[DerivedColumn]


def analyze_features(description: ClusterDescription) -> FeatureAnalysis:
    """Return each cluster's strongest features, skipping those redundant with a stronger one."""
    selector = _FeatureSelector(description)
    features_by_cluster = []
    for cluster, fraction in enumerate(description.weighted_fractions.tolist()):
        is_majority = fraction > _MAJORITY_FRACTION and description.run.k > 1
        features = selector.select_features(cluster, is_majority)
        features = _merge_coordinate_features(features, selector.profiles, cluster)
        is_explained_by_pair = any(feature.column in selector.pair_names for feature in features)
        if is_majority:
            evidence = f"{format_percentage(fraction)} of all rows"
            if weight_column := description.run.weight_column:
                evidence += f", weighted by {weight_column}"
            features.insert(0, DistinguishingFeature("", TYPICAL, evidence, 1))
        elif description.dispersion.is_scattered[cluster] and not is_explained_by_pair:
            ratio = description.dispersion.relative_stds[cluster]
            ratio_text = f"{ratio:.1f} times" if ratio > 1.15 else "about"
            evidence = f"{ratio_text} as spread out as the whole table"
            features.insert(0, DistinguishingFeature("", SCATTERED, evidence, 1))
        features_by_cluster.append(features or selector.find_fallback_features(cluster))
    return FeatureAnalysis(features_by_cluster, selector.derived_columns)


class _FeatureSelector:
    """Scores the used and the derived columns for every cluster."""

    def __init__(self, description: ClusterDescription) -> None:
        self._titles, sample = description.titles, description.sample
        outside_fractions = (1 - description.weighted_fractions).clip(1e-9)
        used_profiles = [
            profile
            for profile in description.profiles
            if profile.is_used and isinstance(profile, NumericProfile | CategoricalProfile)
        ]
        totals = derive_totals(description)
        self._totals = {name: t.profile for t in totals if t.profile.is_used for name in t.operands}
        self.profiles = _screen_profiles(used_profiles, outside_fractions)
        self.profiles += [total.profile for total in totals if total.profile.is_used]
        scored = [compute_strengths(profile, outside_fractions) for profile in self.profiles]
        for profile in used_profiles:  # Several options of one question can be in a name.
            for rank in range(1, _MAX_FEATURES * (profile.column_type == "multilabel")):
                self.profiles.append(profile)
                scored.append(compute_strengths(profile, outside_fractions, rank))
        best_strengths = np.max([np.zeros(sample.k), *(item[0] for item in scored)], axis=0)
        pairs = derive_pairs(description, best_strengths)
        self.profiles += [pair.profile for pair in pairs]
        scored += [compute_strengths(pair.profile, outside_fractions) for pair in pairs]
        self._strengths = np.reshape([item[0] for item in scored], (len(scored), sample.k)).T
        self._levels = [item[1] for item in scored]
        self.derived_columns = totals + pairs
        self.pair_names = {pair.column.name for pair in pairs}
        self._derived = {item.column.name: item.column for item in self.derived_columns}
        self._table_columns = description.run.table.columns
        self._formatter = PhraseFormatter(used_profiles, self._titles)

        @cache
        def get_unit_vector(index: int, levels: LevelRange) -> Floats:
            name = self.profiles[index].column
            column = self._derived.get(name) or description.run.table.columns[name]
            return _compute_unit_vector(column, self.profiles[index], levels, sample)

        self._get_similarity = cache(
            lambda first, second: float(get_unit_vector(*first) @ get_unit_vector(*second)) ** 2
        )

    def select_features(self, cluster: int, is_majority: bool) -> list[DistinguishingFeature]:
        strengths = self._strengths[cluster]
        best = np.argsort(-strengths, kind="stable")[:_MAX_CANDIDATES].tolist()
        pair_strength = max(
            (strengths[i] for i in best if self.profiles[i].column in self.pair_names), default=0
        )
        min_strength = max(_MIN_STRENGTH, _MIN_STRENGTH_BESIDE_PAIR * pair_strength)
        candidates = [
            (index, LevelRange(*self._levels[index][cluster].tolist()))
            for index in best
            if strengths[index] >= min_strength
        ]
        strengths = strengths.copy()
        strengths[[i for i in best if self._follows_total(i, cluster)]] *= _MEMBER_DISCOUNT
        phrases, scores = {}, []
        for index, levels in candidates:
            profile = self.profiles[index]
            phrases[index] = self._formatter.format_phrase(profile, levels, cluster, is_majority)
            # Among similar features, prefer a derived column, a short phrase and an important one.
            preference = (
                _DERIVED_BONUS
                if profile.column in self._derived
                else _DECAY_PER_CHARACTER ** len(phrases[index])
            )
            if profile.column not in self._derived and profile.column not in self._table_columns:
                preference *= _VECTOR_COMPONENT_PENALTY
            scores.append(strengths[index] * (1 + profile.importance / 2) * preference)
        return [
            DistinguishingFeature(
                self.profiles[index].column,
                phrases[index],
                self._formatter.format_evidence(self.profiles[index], levels, cluster),
                strengths[index],
                _get_level_fractions(self.profiles[index], levels, cluster),
            )
            for index, levels in _select_diverse_candidates(
                candidates, np.array(scores), self._get_similarity
            )
        ]

    def find_fallback_features(self, cluster: int) -> list[DistinguishingFeature]:
        """Describe a cluster with no unusual average by its missing values or its spread."""
        features = []
        for profile in self.profiles[:_MAX_CANDIDATES]:
            title, missing = self._titles[profile.column], profile.missing_fractions[[cluster, -1]]
            if missing[0] >= max(0.5, missing[1] + _MIN_MISSING_EXCESS):
                phrase = f"missing {title}"
                evidence = "{}, against {} overall".format(*map(format_percentage, missing))
            elif (
                isinstance(profile, NumericProfile)
                and (ratio := compute_relative_iqrs(profile)[cluster]) >= _MIN_RELATIVE_IQR
            ):
                phrase = f"widely spread {title}"
                evidence = f"its middle half spans {ratio:.1f} times that of the table"
            else:
                continue
            features.append(DistinguishingFeature(profile.column, phrase, evidence, _MIN_STRENGTH))
        return features[:_MAX_FEATURES]

    def _follows_total(self, index: int, cluster: int) -> bool:
        """Return whether the column is a member of a family whose total says the same."""
        profile = self.profiles[index]
        if not isinstance(profile, NumericProfile) or profile.column not in self._totals:
            return False
        rank, total_rank = (p.mean_ranks[cluster] for p in (profile, self._totals[profile.column]))
        return bool((rank - total_rank) * np.sign(rank - 0.5) < _MIN_RANK_DEVIATION)


def _get_level_fractions(profile: Profile, levels: LevelRange, cluster: int) -> tuple[float, ...]:
    if not isinstance(profile, CategoricalProfile):
        return ()
    return tuple(levels.sum_fractions(profile)[[cluster, -1]].tolist())


def _screen_profiles(profiles: Sequence[Profile], outside_fractions: Floats) -> list[Profile]:
    """Drop the numeric columns whose ranks put them far from every cluster's strongest."""
    numeric = [profile for profile in profiles if isinstance(profile, NumericProfile)]
    if len(numeric) <= _SCREENED_COLUMNS:
        return list(profiles)
    ranks = np.array([profile.mean_ranks for profile in numeric])
    order = np.argsort(-compute_rank_separation(ranks, outside_fractions), axis=0, kind="stable")
    # The most important columns are kept too, for a cluster that lies between the others.
    kept = {numeric[index].column for index in np.unique(order[: _SCREENED_COLUMNS // 4]).tolist()}
    kept.update(profile.column for profile in numeric[:_SCREENED_COLUMNS])
    return [p for p in profiles if p.column in kept or not isinstance(p, NumericProfile)]


def _select_diverse_candidates(
    candidates: list[_Candidate],
    scores: Floats,
    get_similarity: Callable[[_Candidate, _Candidate], float],
) -> list[_Candidate]:
    """Select greedily by score. Each selection discounts the candidates similar to it."""
    selected: list[_Candidate] = []
    while len(selected) < _MAX_FEATURES and scores.any():
        selected.append(candidates[best := int(scores.argmax())])
        similarities = np.array(
            [get_similarity(selected[-1], candidate) for candidate in candidates]
        )
        scores = scores * np.where(similarities > _DUPLICATE_SIMILARITY, 0, 1 - 0.7 * similarities)
        scores[best] = 0
    return selected


def _compute_unit_vector(
    column: Column, profile: Profile, levels: LevelRange, sample: StratifiedSample
) -> Floats:
    """Return the feature over the sample, normalized so that dot products are correlations."""
    values = column.data[sample.rows]
    if isinstance(profile, CategoricalProfile):
        indices = range(levels.first, levels.last + 1)
        values = np.any([profile.match_level(values, level) for level in indices], axis=0)
    else:
        values = compute_fractional_ranks(values, sample.weights)
    values = (values - np.average(values, weights=sample.weights)) * np.sqrt(sample.weights)
    return values / (np.linalg.norm(values) or 1)


def _merge_coordinate_features(
    features: list[DistinguishingFeature], profiles: Sequence[Profile], cluster: int
) -> list[DistinguishingFeature]:
    """Replace latitude and longitude features by the median location, if the cluster is compact.

    Compass directions cannot distinguish more than a few clusters.
    """
    axes = [p for p in profiles if isinstance(p, NumericProfile) and p.axis]
    coordinate_features = [
        feature for feature in features if any(feature.column == p.column for p in axes)
    ]
    if len(axes) != 2 or not coordinate_features or len(axes[0].mean_ranks) < 4:
        return features
    axes.sort(key=lambda profile: profile.axis)
    iqrs, spans = (
        [np.ptp(p.unwrapped_quantiles[row, start:stop]) for p in axes]
        for row, start, stop in ((cluster, 1, 4), (-1, 0, 5))
    )
    if not max(iqrs) <= max(spans) / 5:
        mid_range_columns = {profile.column for profile in axes if profile.is_mid_range[cluster]}
        return [
            feature for feature in features if feature.column not in mid_range_columns
        ] or features
    medians = axes[0].medians[cluster], wrap_longitudes(axes[1].medians, -180)[cluster]
    coordinates = [
        f"{abs(degrees):g}°{hemispheres[int(degrees < 0)]}"
        for degrees, hemispheres in zip(medians, ("NS", "EW"), strict=True)
    ]
    location = DistinguishingFeature(
        coordinate_features[0].column,
        "near " + " ".join(coordinates),
        "its median, rounded",
        features[0].strength,
    )
    return [location, *(feature for feature in features if feature not in coordinate_features)]
