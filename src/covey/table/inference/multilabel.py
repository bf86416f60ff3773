"""Multilabel columns, whose cells list the selected options: "Chess, Hiking" or "[red, blue]"."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from covey.errors import InputError
from covey.io.text_normalization import normalize_label, normalize_text
from covey.table.option_sets import OptionSets

_SEPARATORS = (";", "|", ",")  # Options may contain the later ones.
_MIN_SAMPLE_SIZE, _MIN_LIST_FRACTION = 8, 0.05
_MAX_FREQUENT_OPTIONS, _MIN_FREQUENT_FRACTION = 60, 0.75
_MIN_MOVING_FRACTION = 0.3
_MIN_JOINED_ROWS = 3
_NUMBER_LIST = re.compile(r"\d\d?(?:,\d\d?)*")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def split_options(cell: str, separator: str) -> list[str]:
    """Split `cell` outside parentheses. A list literal loses its brackets and quotes."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        cell = cell[1:-1]
        if cell and not _QUOTED.sub("", cell).strip(", \n"):
            return [_strip_quotes(item) for item in _QUOTED.findall(cell)]
        items = _compile_item_pattern(separator, True).findall(cell)
        parts = [_strip_quotes(item.strip()) for item in items]
    elif "(" in cell:
        parts = _compile_item_pattern(separator, False).findall(cell)
    else:
        parts = cell.split(separator)
    return list(filter(None, map(str.strip, parts)))


def choose_separator(sample: Sequence[str]) -> str:
    """Return the first separator that enough cells contain, or else a comma."""
    counts = {separator: sum(separator in cell for cell in sample) for separator in _SEPARATORS}
    return next((s for s in _SEPARATORS if counts[s] > _MIN_LIST_FRACTION * len(sample)), ",")


def validate_separator(name: str, separator: str) -> str:
    if len(separator) != 1:
        raise InputError(
            f"The separator in --kind {name}=multilabel:{separator} must be one character."
        )
    return separator


def detect_separator(sample: Sequence[str]) -> str:
    """Return the separator if `sample` holds lists of recurring options, or else "".

    Unlike the parts of "Austin, TX" or "Yes, often", an option occurs both first and later.
    """
    if len(sample) < _MIN_SAMPLE_SIZE:
        return ""
    separator = choose_separator(sample)
    if sum(separator in cell for cell in sample) <= _MIN_LIST_FRACTION * len(sample):
        return ""
    lists = [split_options(cell.casefold(), separator) for cell in sample]
    if sum(len({*items}) < len(items) for items in lists) > _MIN_LIST_FRACTION * len(lists):
        return ""
    counts = Counter(item for items in lists for item in items)
    frequent = {item: n for item, n in counts.most_common(_MAX_FREQUENT_OPTIONS) if n > 1}
    moving = {item for items in lists for item in items[:1]} & {
        item for items in lists for item in items[1:]
    }
    moving_counts = [frequent[item] for item in moving & frequent.keys()]
    is_multilabel = (
        sum(frequent.values()) >= _MIN_FREQUENT_FRACTION * counts.total()
        and len({*map(len, lists)}) + len(moving_counts) > 2
        and sum(moving_counts) >= _MIN_MOVING_FRACTION * counts.total()
    )
    return separator if is_multilabel else ""


def are_code_lists(sample: Sequence[str]) -> bool:
    """Test for lists such as "1,3" and "1,2,4", of which some cannot be decimal numbers."""
    if "," not in "".join(sample) or sum(cell.count(",") > 1 for cell in sample) < 2:
        return False
    return all(_NUMBER_LIST.fullmatch(cell) or cell == "-99" for cell in sample)


def build_option_sets(
    cells: Sequence[str], counts: Sequence[int], separator: str, missing_tokens: frozenset[str]
) -> OptionSets:
    """Split the distinct `cells`, of which each occurs in `counts` rows."""
    get_key = cache(normalize_label)
    level_codes: dict[str, list[int]] = defaultdict(list)
    variants, pair_counts = Counter[str](), Counter[tuple[str, str]]()
    for code, (cell, count) in enumerate(zip(cells, counts, strict=True)):
        items = {get_key(item): item for item in split_options(cell, separator)}
        keys = [key for key in items if key not in missing_tokens]
        for key in keys:
            level_codes[key].append(code)
            variants[items[key]] += count
        for pair in pairwise(keys):
            pair_counts[pair] += count
    labels = {get_key(item): normalize_text(item) for item, _ in reversed(variants.most_common())}
    row_counts = {key: sum(counts[code] for code in codes) for key, codes in level_codes.items()}
    # Parts that only occur together are one option, such as "Arts, crafts and design".
    successors = {
        first: second
        for (first, second), count in pair_counts.items()
        if row_counts[first] == row_counts[second] == count >= _MIN_JOINED_ROWS
    }
    for head in successors.keys() - successors.values():
        key = head
        while key := successors.get(key, ""):
            labels[head], labels[key] = f"{labels[head]}{separator} {labels[key]}", ""
    keys = sorted(level_codes, key=lambda key: key.zfill(9) if key.isdigit() else key)
    return OptionSets(
        tuple(keys),
        tuple(labels[key] for key in keys),
        tuple(row_counts[key] for key in keys),
        tuple(np.array(level_codes[key]) for key in keys),
        len(cells),
    )


@cache
def _compile_item_pattern(separator: str, allows_quotes: bool) -> re.Pattern[str]:
    quoted = rf"\s*(?:{_QUOTED.pattern})|" * allows_quotes
    return re.compile(rf"{quoted}(?:\([^()]*\)|[^{re.escape(separator)}])+")


def _strip_quotes(item: str) -> str:
    return re.sub(r"\\(['\"\\])", r"\1", item[1:-1]) if _QUOTED.fullmatch(item) else item
