"""Encoding of cells as category codes, and inference of ordinal level order."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.io.number_formats import detect_number_format
from covey.io.text_normalization import (
    FALSE_TOKENS,
    TRUE_TOKENS,
    normalize_label,
    normalize_text,
)
from covey.table.inference.batch_queries import DictionaryEncoding
from covey.table.inference.rating_scales import sort_rating_scale
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_LETTER_PAIRS = re.compile(r"(?:([a-z])[/|]?\1[\s;]*)+")
_REPEATED_LETTER = re.compile(r"([a-z])[/|]?\1", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"[a-z]{3}|^[A-Z][a-z]{2}$")
_MILLI_UNIT = re.compile(r"([\d.,\s]*)m([A-Z\u03a9]\w{0,2})")
_CHECKBOX_VALUES = TRUE_TOKENS | FALSE_TOKENS | {"x"}

# Known ordinal scales in ascending order. A slash separates synonyms of one level.
_ORDINAL_SCALES = [
    "none/no, very low, low, medium/mid/med/moderate/middle/normal/average, high, very high/vhigh",
    "xxs, xs/extra small, s/small, m/medium/med, l/large/big, xl/extra large, xxl",
    "very poor/very bad/terrible, poor/bad, fair, average/ok, good, very good, excellent",
    "none, mild, moderate, severe, critical",
    "bronze, silver, gold, platinum, diamond",
    "beginner/novice, intermediate, advanced, expert",
    "negative, neutral, positive",
]
_RANKS_BY_SCALE = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _ORDINAL_SCALES
]
_DIGITS = re.compile(r"(\d+)")
_AMOUNT = r"[$€£]?(\d[\d,]*(?:\.\d+)?) ?(k\b)?"
_UPPER_BOUND_PREFIX = "<=?|under|below|less than|up to"
_NUMERIC_RANGE = re.compile(
    rf"(?:({_UPPER_BOUND_PREFIX})|>=?|over|above|more than)? ?{_AMOUNT}"
    rf"(?: ?(?:-|\u2013|to) ?{_AMOUNT})? ?(\+|or more|and over|and above)? ?(years?|yrs|stars?)?"
)


def is_case_significant(variants: Mapping[str, Mapping[str, int]]) -> bool:
    """Test whether letter case distinguishes labels, rather than being inconsistent typing.

    Inconsistent typing writes a word in lower, upper or title case. A notation contains one letter
    in both cases (Aa, XBXb) or distinguishes milli from mega (mW, MW). Case is significant if
    folding it would change more cells of the second type than of the first.

    `variants` maps each lowercase label to the counts of its raw strings.
    """
    notation_count = inconsistent_count = 0
    for key, counts in variants.items():
        if (
            len(counts) < 2
            or len(distinct_forms := {normalize_label(text, cased=True) for text in counts}) < 2
        ):
            continue
        changed_count = sum(counts.values()) - max(counts.values())
        # The column's only label is one letter or a doubled letter: K and k, or RR and rr.
        is_single_symbol = (
            len(variants) == 1 and key not in _CHECKBOX_VALUES and re.fullmatch(r"([a-z])\1?", key)
        )
        if is_single_symbol or any(
            _has_both_cases(text) or _is_milli_unit(text, distinct_forms) for text in distinct_forms
        ):
            notation_count += changed_count
        elif distinct_forms & {key, key.capitalize()}:
            inconsistent_count += changed_count
    return notation_count > inconsistent_count


def _has_both_cases(text: str) -> bool:
    """Match symbols such as Aa, Aabb, MNSs and XBXb, but not words such as Aaron, Eel or de-DE."""
    if _WORD.search(text) and not _LETTER_PAIRS.fullmatch(text.lower()):
        return False
    uppercase, lowercase = re.findall("[A-Z]", text), re.findall("[a-z]", text)
    if len(uppercase) > len(lowercase):
        return not {*uppercase}.isdisjoint(map(str.upper, lowercase))
    return any(pair[0][0] != pair[0][-1] for pair in _REPEATED_LETTER.finditer(text))


def _is_milli_unit(text: str, variants: Collection[str]) -> bool:
    """Match mW if MW also occurs. A lowercase variant (ml, mL, ML) implies inconsistent typing."""
    match = _MILLI_UNIT.fullmatch(text)
    return bool(match and f"{match[1]}M{match[2]}" in variants and text.lower() not in variants)


@dataclass(frozen=True)
class CategoryCodes:
    """A column's integer codes and level names."""

    codes: Ints
    levels: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...] = ()
    counts: tuple[int, ...] = ()  # Rows per level; empty after reordering.
    case_sensitive: bool = False

    def normalize_label(self, label: str) -> str:
        return normalize_label(label, self.case_sensitive)


def encode_categories(
    name: str,
    encoding: DictionaryEncoding,
    missing_tokens: frozenset[str],
    case_sensitive: bool | None,
) -> CategoryCodes:
    """Encode a column so that all variants of a label have the same code.

    If `case_sensitive` is None, it is inferred. Missing tokens always match case-insensitively.
    """
    normalized_strings = list(map(normalize_label, encoding.raw_strings))
    variants = _count_variants(
        normalized_strings, map(normalize_text, encoding.raw_strings), encoding.counts
    )
    if case_sensitive is None:
        case_sensitive = is_case_significant(
            {
                key: variant_counts
                for key, variant_counts in variants.items()
                if key not in missing_tokens
            }
        )
    if case_sensitive:
        pairs = zip(normalized_strings, encoding.raw_strings, strict=True)
        normalized_strings = [
            key if key in missing_tokens else normalize_label(text, case_sensitive)
            for key, text in pairs
        ]
        variants = _count_variants(
            normalized_strings, map(normalize_text, encoding.raw_strings), encoding.counts
        )
    keys = sorted(variants.keys() - missing_tokens, key=_build_natural_sort_key)
    levels = tuple(_choose_display_label(key, variants[key]) for key in keys)

    code_by_key = {key: code for code, key in enumerate(keys)}
    code_map = [code_by_key.get(key, -1) for key in normalized_strings]
    codes = np.array([*code_map, -1], np.int32).take(encoding.codes)

    counts, diagnostics = tuple(sum(variants[key].values()) for key in keys), []
    if merged_count := sum(counts) - sum(max(variants[key].values()) for key in keys):
        diagnostics.append(Diagnostic(DiagnosticCode.MERGED_LABELS, name, merged_count))
    if words := sorted(variants.keys() & missing_tokens & {"unknown", "missing", "not available"}):
        total = sum(sum(variants[word].values()) for word in words)
        diagnostics.append(
            Diagnostic(DiagnosticCode.MISSING_LABELS, name, total, arguments=(words[0],))
        )
    return CategoryCodes(codes, levels, tuple(diagnostics), counts, case_sensitive)


def _count_variants(
    keys: list[str], texts: Iterable[str], counts: list[int]
) -> dict[str, dict[str, int]]:
    variants: dict[str, dict[str, int]] = defaultdict(dict)
    for key, text, count in zip(keys, texts, counts, strict=True):
        variants[key][text] = variants[key].get(text, 0) + count
    return variants


def has_case_variants(labels: Sequence[str]) -> bool:
    """Test whether any two labels differ only in letter case."""
    return len({*map(normalize_label, labels)}) < len(
        {normalize_label(label, True) for label in labels}
    )


def encode_numeric_categories(values: Floats) -> CategoryCodes:
    distinct = np.unique_counts(values[~np.isnan(values)]).values
    codes = np.where(np.isnan(values), -1, np.searchsorted(distinct, values)).astype(np.int32)
    return CategoryCodes(codes, tuple(map(_format_numeric_level, distinct.tolist())))


def normalize_numeric_level(text: str, decimal_separator: str) -> str:
    """Format a number as `encode_numeric_categories` does, and return other text unchanged."""
    number_format = detect_number_format(text, decimal_separator)
    return _format_numeric_level(number_format.parse_values([text])[0]) if number_format else text


def _format_numeric_level(value: float) -> str:
    return f"{value + 0:.15g}"


def resolve_ordinal_order(
    name: str, labels: CategoryCodes, requested_order: list[str], required: bool
) -> list[str]:
    """Return the levels in ascending order, or [] if they are unordered."""
    levels = labels.levels
    if requested_order:
        if omitted := {*map(labels.normalize_label, levels)} - {
            *map(labels.normalize_label, requested_order)
        }:
            raise InputError(
                f"The order in --kind {name}=ordinal:... omits the level {min(omitted)!r}."
            )
        return requested_order
    if len(levels) <= 2:
        return (_infer_ordinal_order(levels) or list(levels)) if required else []
    order = _infer_ordinal_order(levels)
    if required and not order:
        raise InputError(
            f"The order of the labels in {name!r} is not known. List them all from low to "
            f'high: --kind "{name}=ordinal:{"<".join(levels[:3])}"'
        )
    return order or []


def _infer_ordinal_order(levels: Sequence[str]) -> list[str] | None:
    """Sort levels that form a known scale or numeric ranges; otherwise return None."""
    keys = [normalize_label(level).replace("_", " ") for level in levels]
    for ranks in _RANKS_BY_SCALE:
        if all(key in ranks for key in keys):
            return [level for _, level in sorted(zip(map(ranks.get, keys), levels, strict=True))]
    if not all(map(_NUMERIC_RANGE.fullmatch, keys)):
        return sort_rating_scale(levels)
    ranges = [match for key in keys if (match := _NUMERIC_RANGE.fullmatch(key))]
    starts = [
        (float(match[2].replace(",", "")) * (1000 if match[3] or match[5] else 1), not match[1])
        for match in ranges
    ]
    return [level for _, level in sorted(zip(starts, levels, strict=True))]


def reorder_levels(labels: CategoryCodes, order: Sequence[str]) -> CategoryCodes:
    """Recode `labels` to follow `order`. Levels not in `order` become missing."""
    code_by_key = {labels.normalize_label(level): code for code, level in enumerate(order)}
    code_map = [code_by_key.get(labels.normalize_label(level), -1) for level in labels.levels]
    codes = np.array([*code_map, -1], np.int32)[labels.codes]
    return replace(labels, codes=codes, levels=tuple(order), counts=())


def _build_natural_sort_key(key: str) -> list[str]:
    parts = _DIGITS.split(key)
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    return [*parts, key]


def _choose_display_label(key: str, variants: dict[str, int]) -> str:
    return key if key.lstrip("-").isdigit() else max(sorted(variants), key=variants.__getitem__)
