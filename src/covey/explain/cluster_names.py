"""Short, distinct cluster names, from distinguishing features or key phrases."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covey.explain.distinguishing_features import SCATTERED, TYPICAL, DistinguishingFeature
from covey.explain.headings import truncate_words
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile

if TYPE_CHECKING:
    from covey.explain.description import ClusterDescription

_MAX_PHRASE_LENGTH, _MAX_THREE_PHRASE_LENGTH = 60, 40
# Relative to the strongest feature.
_MIN_SECOND_STRENGTH, _MIN_THIRD_STRENGTH = 0.35, 0.6
_MAX_CONTRAST_COLUMNS, _MIN_CONTRAST = 200, 0.1


class NamePart(NamedTuple):
    column: str  # "" if the phrase is not about one column.
    phrase: str


def generate_cluster_names(description: ClusterDescription) -> list[str]:
    """Join each cluster's name parts. A cluster with none, or a suppressed one, is numbered."""
    if description.run.k == 1:
        return ["all rows"]
    noun, ids = description.run.noun, description.numbering.ids.tolist()
    names = [", ".join(part.phrase for part in parts) for parts in select_name_parts(description)]
    is_suppressed = description.is_suppressed.tolist()
    unnamed = [index for index, name in enumerate(names) if not name and not is_suppressed[index]]
    if len(unnamed) == 1 and not any(name.partition(",")[0] == TYPICAL for name in names):
        names[unnamed[0]] = TYPICAL
    numbered = {
        index: f"{'small ' * is_suppressed[index]}{noun} {ids[index]}"
        for index, name in enumerate(names)
        if not name
    }
    return deduplicate_names(names, numbered)


def select_name_parts(description: ClusterDescription) -> list[list[NamePart]]:
    """Return up to three phrases per cluster, and more where two names would be equal."""
    candidates, lengths = [], []
    key_terms = description.key_terms
    for index, features in enumerate(description.distinguishing_features):
        parts = [NamePart(feature.column, feature.phrase) for feature in features]
        if terms := key_terms.by_cluster[index]:
            parts = [NamePart("", term) for term in terms]
        candidates.append([part._replace(phrase=_truncate_phrase(part.phrase)) for part in parts])
        lengths.append(key_terms.name_lengths[index] if terms else _count_name_features(features))
    for _ in range(2):
        keys = [_build_key(items[:n]) for items, n in zip(candidates, lengths, strict=True)]
        counts = Counter(keys)
        # "High spend" does not tell a cluster from "high spend, lapsed".
        prefixes = {
            _build_key(items[:1]) for items, n in zip(candidates, lengths, strict=True) if n > 1
        }
        lengths = [
            n + (counts[key] > 1 or key in prefixes) for key, n in zip(keys, lengths, strict=True)
        ]
    selected = [items[:n] for items, n in zip(candidates, lengths, strict=True)]
    clusters_by_key = defaultdict(list)
    for index in np.flatnonzero(~description.is_suppressed).tolist():
        clusters_by_key[_build_key(selected[index])].append(index)
    for clusters in clusters_by_key.values():
        if len(clusters) > 1:
            for index, part in zip(
                clusters, _contrast_clusters(description, clusters), strict=False
            ):
                kept = [other for other in selected[index] if other.column != part.column]
                selected[index] = [*kept[:2], part]
    return selected


def _build_key(parts: Sequence[NamePart]) -> frozenset[str]:
    return frozenset(part.phrase for part in parts)


def _count_name_features(features: Sequence[DistinguishingFeature]) -> int:
    leading = [feature.phrase for feature in features if not feature.column]
    if leading == [TYPICAL]:  # The majority is the reference, so it is neither low nor high.
        return 1
    if leading == [SCATTERED]:
        return 3
    strengths = [feature.strength / (features[0].strength or 1) for feature in features[:3]]
    is_short = sum(len(feature.phrase) for feature in features[:3]) < _MAX_THREE_PHRASE_LENGTH
    if len(strengths) == 3 and is_short and min(strengths) >= _MIN_THIRD_STRENGTH:
        return 3
    return 1 + (len(strengths) > 1 and bool(strengths[1] >= _MIN_SECOND_STRENGTH))


def _contrast_clusters(description: ClusterDescription, clusters: list[int]) -> list[NamePart]:
    """Return each cluster's value in the column that differs most among `clusters`, if any does."""

    def measure_contrast(profile: Profile) -> float:
        if not profile.is_used:
            return 0
        if isinstance(profile, NumericProfile):
            medians = profile.medians[clusters]
            is_distinct = len(set(medians.tolist())) > 1 and not np.isnan(medians).any()
            return float(np.ptp(profile.mean_ranks[clusters])) * is_distinct
        if not isinstance(profile, CategoricalProfile):
            return 0
        fractions = np.nan_to_num(profile.level_fractions[clusters, : profile.named_level_count])
        if not fractions.size or fractions.max(axis=1).min() < 0.5:
            return 0
        return float(np.ptp(fractions, axis=0).max()) * (len(set(fractions.argmax(axis=1))) > 1)

    profiles, titles = description.profiles[:_MAX_CONTRAST_COLUMNS], description.titles
    contrasts = list(map(measure_contrast, profiles))
    # With many clusters, neighbors differ by a small fraction of the ranks.
    if max(contrasts, default=0) < min(_MIN_CONTRAST, 1 / (2 * description.run.k)):
        return []
    profile = profiles[int(np.argmax(contrasts))]
    column = profile.column
    if isinstance(profile, CategoricalProfile):
        modes = profile.level_fractions[clusters, : profile.named_level_count].argmax(axis=1)
        labels = [titles.get_level_label(column, profile.levels[mode]) for mode in modes]
        return [
            NamePart(column, label if mode in profile.pseudonyms else f"{titles[column]} {label}")
            for mode, label in zip(modes.tolist(), labels, strict=True)
        ]
    assert isinstance(profile, NumericProfile)
    values = (
        titles.format_quantity(profile.medians[i], column, profile.column_type) for i in clusters
    )
    return [NamePart(column, f"{titles[column]} around {value}") for value in values]


def _truncate_phrase(phrase: str) -> str:
    is_annotated = len(phrase) > _MAX_THREE_PHRASE_LENGTH and phrase.endswith(")")
    return truncate_words(phrase.partition(" (")[0] if is_annotated else phrase, _MAX_PHRASE_LENGTH)


def deduplicate_names(names: Sequence[str], fixed_names: Mapping[int, str]) -> list[str]:
    """Apply `fixed_names`, and append a numeric suffix to any other name that is in use."""
    used_names, result = set(fixed_names.values()), []
    for cluster, name in enumerate(names):
        candidate, suffix = name, 1
        while cluster not in fixed_names and candidate in used_names:
            suffix += 1
            candidate = f"{name} ({suffix})"
        result.append(fixed_names.get(cluster, candidate))
        used_names.add(result[-1])
    return result
