"""Matching of labels in SQL, by their text or, where that is withheld, by a checksum.

No hash function exists in every engine, so the checksum is a weighted sum of code points.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from covey.explain.scoring_spec import MAX_CHECKED_LENGTH, SourceColumn
from covey.workflow.sql.pipeline import Pipeline, format_number, join_operands, quote_text

_MODULUS = 2**31 - 1
# Above 2**32, so that each engine multiplies 64-bit integers. The sum stays below 2**61.
_MULTIPLIERS = [2**32 + pow(48271, index + 2, _MODULUS) for index in range(MAX_CHECKED_LENGTH + 1)]
_LENGTH_STEP = 4


def list_keys(text: str, is_cased: bool) -> list[str]:
    """Return what `build_key` makes of `text` in each engine.

    Only DuckDB trims no-break spaces, and SQLite lowers only ASCII.
    """
    keys = [text.strip(padding).replace("  ", " ").rstrip(".") for padding in (" ", " \u00a0")]
    if not is_cased:
        keys = [form for key in keys for form in (key.lower(), key.encode().lower().decode())]
    return list(dict.fromkeys(keys))


def build_key(pipeline: Pipeline, text: str, is_cased: bool) -> str:
    """Normalize the trimmed `text`, so that the usual variants of a label are equal."""
    key = f"RTRIM(REPLACE({text}, '  ', ' '), '.')"
    return pipeline.define("label", key if is_cased else f"LOWER({key})")


def format_texts(texts: Iterable[str]) -> str:
    return ", ".join(map(quote_text, sorted(texts)))


def add_lookup(column: SourceColumn, values: Mapping[str, float], is_cased: bool) -> SourceColumn:
    """Return `column` with the checksums of the spellings in `values`."""
    by_key = {key: value for text, value in values.items() for key in list_keys(text, is_cased)}
    max_length = max(map(len, by_key), default=0)
    length = min(-(-max_length // _LENGTH_STEP) * _LENGTH_STEP, MAX_CHECKED_LENGTH)
    # Sorted, since the order of the labels would help to guess them.
    by_checksum = dict(sorted((_compute_checksum(key, length), v) for key, v in by_key.items()))
    return replace(
        column,
        checksums=tuple(by_checksum),
        values=tuple(map(float, by_checksum.values())),
        checked_length=length,
    )


def build_lookup(
    pipeline: Pipeline, key: str, column: SourceColumn, disclosed_keys: Collection[str]
) -> str:
    """Return the WHEN branches that map `key` to the values of `column`."""
    length = column.checked_length
    texts_by_checksum = defaultdict(list)
    for text in disclosed_keys:
        texts_by_checksum[_compute_checksum(text, length)].append(text)
    texts, checksums = defaultdict[float, list[str]](list), defaultdict[float, list[int]](list)
    for checksum, value in zip(column.checksums, column.values, strict=True):
        if checksum in texts_by_checksum:
            texts[value] += texts_by_checksum[checksum]
        else:
            checksums[value].append(checksum)
    conditions = [(value, f"{key} IN ({format_texts(items)})") for value, items in texts.items()]
    if checksums:
        name = _build_checksum(pipeline, key, length)
        conditions += [
            (value, f"{name} IN ({', '.join(map(str, items))})")
            for value, items in checksums.items()
        ]
    branches = (f"WHEN {test} THEN {format_number(value)}" for value, test in sorted(conditions))
    return " ".join(branches) or "WHEN 1 = 0 THEN 0"


def _compute_checksum(key: str, length: int) -> int:
    terms = zip(_MULTIPLIERS, [len(key), *map(ord, key[:length].ljust(length))], strict=False)
    return sum(multiplier * code for multiplier, code in terms) % _MODULUS


def _build_checksum(pipeline: Pipeline, key: str, length: int) -> str:
    padded = pipeline.define("padded", f"{key} || '{' ' * length}'")
    codes = [f"UNICODE(SUBSTRING({padded}, {index + 1}, 1))" for index in range(length)]
    pairs = zip(_MULTIPLIERS, [f"LENGTH({key})", *codes], strict=False)
    terms = [f"{multiplier} * {code}" for multiplier, code in pairs]
    return pipeline.define("checksum", f"({join_operands(terms)}) % {_MODULUS}")
