"""Phrases for a cluster's position in one column, and the statistics that support them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.column_titles import ColumnTitles
from covey.explain.headings import Title
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile
from covey.explain.value_format import format_percentage
from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS, has_any_word, normalize_label

# Phrases for (low, mid-range, high).
_PHRASES_BY_TITLE = {
    "recency": ("recent", "fairly recent", "lapsed"),
    "orders": ("infrequent", "occasional", "frequent"),
    "frequency": ("infrequent", "occasional", "frequent"),
    "age": ("younger", "mid age", "older"),
    "birth year": ("older", "mid age", "younger"),
    "birth date": ("older", "mid age", "younger"),
    "latitude": ("south", "middle latitude", "north"),
    "longitude": ("west", "middle longitude", "east"),
}
_PHRASES_BY_BASKET_TITLE = {
    "basket size": ("small baskets", "mid-size baskets", "large baskets"),
    "average price": ("cheap items", "mid-price items", "pricey items"),
    "discount share": ("full price", "some discounts", "buys on discount"),
}
_SUPERLATIVES = {
    **{word: f"very {word}" for word in ("recent", "infrequent", "frequent")},
    **{word: f"far {word}" for word in ("south", "north", "west", "east")},
    **{"lapsed": "long lapsed", "younger": "youngest", "older": "oldest"},
}
# Adjectives for (low, mid-range, high), then their comparatives.
_LEVEL_ADJECTIVES = ("low", "medium", "high"), ("lower", "medium", "higher")
_COUNT_ADJECTIVES = ("few", "some", "many"), ("fewer", "some", "more")
_DATE_ADJECTIVES = ("early", "mid", "late"), ("earlier", "mid", "later")
_DURATION_ADJECTIVES = ("short", "medium", "long"), ("shorter", "medium", "longer")
_SIZE_ADJECTIVES = ("small", "medium", "large"), ("smaller", "medium", "larger")
_DURATION_NOUNS = ("tenure", "duration", "length", "delay")
_EVENT_YEAR = re.compile(r"(?:year|date) (\w+ed|built|sold|made|born)")
_AMBIGUOUS_LEVELS = (
    TRUE_TOKENS
    | FALSE_TOKENS
    | {"low", "medium", "mid", "high", "none", "other", "good", "bad", "normal"}
)
_SEXES = {"m": "male", "f": "female"}


class LevelRange(NamedTuple):
    """Consecutive levels of a categorical column. Only an ordinal's range has several."""

    first: int = 0
    last: int = 0

    def sum_fractions(self, profile: CategoricalProfile) -> Floats:
        return profile.level_fractions[:, self.first : self.last + 1].sum(axis=1)


class PhraseFormatter:
    """Formats phrases, given all profiles so that no level is ambiguous."""

    def __init__(self, profiles: Sequence[Profile], titles: ColumnTitles) -> None:
        self._titles = titles
        counts = Counter(
            normalize_label(titles.get_level_label(profile.column, level))
            for profile in profiles
            if isinstance(profile, CategoricalProfile)
            for level in profile.levels
        )
        self._shared_levels = {key for key, count in counts.items() if count > 1}

    def format_phrase(
        self, profile: Profile, levels: LevelRange, cluster: int, is_majority: bool
    ) -> str:
        """Return a phrase such as "high spend". `levels` applies to categorical columns only."""
        title = self._titles.get_title(profile.column)
        if not isinstance(profile, CategoricalProfile):
            if profile.cycle:
                column, median = profile.column, profile.medians[cluster]
                text = self._titles.format_quantity(median, column, profile.column_type)
                is_constant = not np.ptp(profile.quantiles[cluster, 1:4])
                return f"{title.text} {'' if is_constant else 'around '}{text}"
            if phrases := self._find_purchase_phrases(title):
                return phrases[_find_side(profile, cluster)]
            return _format_numeric_phrase(profile, cluster, title, is_majority)
        labels = [self._titles.get_level_label(profile.column, level) for level in profile.levels]
        if is_graded(profile) and (levels.first < levels.last or labels[levels.first].isdigit()):
            return _format_graded_phrase(labels[: profile.named_level_count], levels, title)
        if levels.first in profile.pseudonyms:
            return profile.levels[levels.first]
        return _format_level_phrase(labels[levels.first], labels, title.text, self._shared_levels)

    def format_evidence(self, profile: Profile, levels: LevelRange, cluster: int) -> str:
        """Return supporting statistics, such as "median 1,200, against 310 overall"."""
        if isinstance(profile, CategoricalProfile):
            inside, overall = map(format_percentage, levels.sum_fractions(profile)[[cluster, -1]])
            first, last = (
                self._titles.get_level_label(profile.column, profile.levels[i]) for i in levels
            )
            if first != last:
                inside += f" from {first} to {last}"
            elif is_graded(profile) and first.isdigit():
                inside += f" at {first}"
            return f"{inside}, against {overall} overall"

        def format_values(values: Floats) -> list[str]:
            column, column_type = profile.column, profile.column_type
            return [self._titles.format_quantity(value, column, column_type) for value in values]

        # A phrase such as "lapsed" does not name its column.
        title = self._titles.get_title(profile.column)
        is_implicit = (profile.axis or title.text.lower()) in _PHRASES_BY_TITLE
        prefix = f"{title.text} " if is_implicit or self._find_purchase_phrases(title) else ""
        prefix = "share " if title.is_spend_share else prefix
        if average := select_average(profile, cluster):
            statistic, values = average
            return "{} {}{}, against {} overall".format(
                statistic, prefix, *format_values(values[[cluster, -1]])
            )
        low, high = format_values(profile.quantiles[cluster, [1, 3]])
        return (
            f"{prefix}mostly {low}"
            if low == high
            else f"half have {prefix or 'values '}from {low} to {high}"
        )

    def _find_purchase_phrases(self, title: Title) -> tuple[str, ...] | None:
        if title.is_spend_share:
            product = title.text.removesuffix(" share")
            return f"little {product}", f"some {product}", f"buys {product}"
        return _PHRASES_BY_BASKET_TITLE.get(title.text) if self._titles.is_aggregated else None


def is_graded(profile: CategoricalProfile) -> bool:
    """Return whether a range of the column's levels is meaningful."""
    return profile.column_type == "ordinal" and profile.named_level_count > 2


def select_average(profile: NumericProfile, cluster: int) -> tuple[str, Floats] | None:
    """Return "median" or "mean" and its values: the first that deviates as the ranks do."""
    for statistic, values in (("median", profile.medians), ("mean", profile.means)):
        if not profile.is_mid_range[cluster] and profile.agrees_with_ranks(values)[cluster]:
            return statistic, values
    return None


def _find_side(profile: NumericProfile, cluster: int) -> int:
    """Return 0 for low, 1 for mid-range and 2 for high."""
    return 1 if profile.is_mid_range[cluster] else 2 * int(profile.mean_ranks[cluster] > 0.5)


def _format_numeric_phrase(
    profile: NumericProfile, cluster: int, title: Title, is_majority: bool
) -> str:
    rank, text = profile.mean_ranks[cluster], title.text
    side = _find_side(profile, cluster)
    extremity = max(rank, 1 - rank)
    # Require several clusters on this side, and this one outermost.
    if is_extreme := side != 1 and extremity > 0.8:
        others = np.delete(profile.mean_ranks if side else 1 - profile.mean_ranks, cluster)
        is_extreme = 0.63 < others.max(initial=0) < extremity - 0.05
    if phrases := _PHRASES_BY_TITLE.get(profile.axis or text.lower()):
        return _SUPERLATIVES[phrases[side]] if is_extreme else phrases[side]
    if side == 0 and profile.column_type == "number" and not profile.quantiles[cluster].any():
        return f"no {text}" if title.is_count or profile.is_additive else f"zero {text}"
    # Relative to a small minority, the majority is "lower", not "low".
    adjectives = _select_adjectives(profile, title)
    adjective = "very " * int(is_extreme) + adjectives[is_majority][side]
    if adjectives is _DATE_ADJECTIVES and (event := _EVENT_YEAR.fullmatch(text)):
        return f"{event[1]} {'mid-period' if side == 1 else adjective}"
    is_year_heading = re.fullmatch(r"(?:18|19|20)\d\d", text)
    return f"{adjective} {'in ' * bool(is_year_heading)}{text}"


def _select_adjectives(
    profile: NumericProfile, title: Title
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    is_year = has_any_word(title.text, "year") and 1500 < profile.quantiles[-1, 3] < 2200
    if profile.column_type == "date" or is_year:
        return _DATE_ADJECTIVES
    if title.is_count:
        return _COUNT_ADJECTIVES
    if title.text.startswith("gap between ") or title.text.endswith(" size"):
        return _SIZE_ADJECTIVES
    is_duration = title.text in _DURATION_NOUNS or title.text.startswith(("lag from", "lag betw"))
    return _DURATION_ADJECTIVES if is_duration else _LEVEL_ADJECTIVES


def _format_graded_phrase(labels: Sequence[str], levels: LevelRange, title: Title) -> str:
    position = (levels.first + levels.last) / (len(labels) - 1)  # From 0 to 2.
    side = 0 if position < 1 else 2 if position > 1 else 1
    if any(has_any_word(label, "agree disagree") for label in labels) and side != 1:
        is_disagreement = has_any_word(labels[-1 if side else 0], "disagree")
        return f"{'disagree' if is_disagreement else 'agree'}: {title.text}"
    if side != 1 and any(has_any_word(label, "often frequently") for label in labels):
        is_rare = has_any_word(labels[-1 if side else 0], "never rarely seldom sometimes")
        return f"{'rarely' if is_rare else 'often'}: {title.text}"
    adjectives = _COUNT_ADJECTIVES if title.is_count else _LEVEL_ADJECTIVES
    return f"{adjectives[0][side]} {title.text}"


def _format_level_phrase(
    label: str, labels: Sequence[str], title: str, shared_levels: Collection[str]
) -> str:
    key, keys = normalize_label(label), set(map(normalize_label, labels))
    if title.lower() in ("sex", "gender") and keys <= _SEXES.keys():
        return _SEXES[key]
    if key in TRUE_TOKENS | FALSE_TOKENS and (
        keys <= TRUE_TOKENS | FALSE_TOKENS or key in ("yes", "no")
    ):
        return title.removeprefix("is ") if key in TRUE_TOKENS else _negate_title(title)
    if key in shared_levels and re.fullmatch(r"no \w+ \w+", key):  # As in "No internet service".
        return label[0].lower() + label[1:]
    is_self_explanatory = (
        key not in _AMBIGUOUS_LEVELS
        and key not in shared_levels
        and re.search(r"[^\W\d]{4}|^[a-z]{3}$", label)
    )
    if is_self_explanatory:
        return label
    return f"{title}: {label}" if len(title.split()) > 2 or " " in label else f"{title} {label}"


def _negate_title(title: str) -> str:
    first_word, _, rest = title.partition(" ")
    if rest and first_word in ("has", "is"):
        return f"{'no' if first_word == 'has' else 'not'} {rest}"
    if len(title.split()) > 3:
        return f"{title}: no"
    return f"not {title}" if re.fullmatch(r"\w{2,}[^e]ed", first_word) else f"no {title}"
