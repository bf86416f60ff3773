"""Parsing of date columns to days since 1970, and inference of the day and month order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io.date_formats import compute_epoch_days, detect_date_format
from covey.io.raw_table import RawTable
from covey.io.text_normalization import has_any_word, normalize_label, tokenize_name
from covey.table.inference.batch_queries import (
    ColumnBatch,
    PartialParse,
    find_first_occurrences,
    group_by_digit_pattern,
)

_MIN_DAY, _MAX_DAY = -700_000, 370_000  # 0001-01-01 and 9999-12-31 are null placeholders.
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
# A cast to TIMESTAMP would drop the UTC offset.
_ISO_SECONDS_SQL = f"""CASE
    WHEN x LIKE '____-__-__' OR x LIKE '____-__-_____:__:__'
        OR regexp_full_match(x, '{_ISO_TIME}Z?') THEN epoch(TRY_CAST(x AS TIMESTAMP))
    WHEN regexp_full_match(x, '{_ISO_TIME}[-+][0-9:]+')
        THEN epoch_us(TRY_CAST(x AS TIMESTAMPTZ)) / 1e6
END"""
_DATE_WORDS = "date dt day datum fecha time timestamp joined signup created since dob"
_TIMESTAMP_SUFFIXES = ("ts", "epoch", "unix", "utc", "updated", "modified", "at", "on")
# Headings without spaces, such as reporteddate, but not words such as update or lifetime.
_JOINED_DATE_WORD = re.compile(
    r"(?!\w*(?:up|candi|vali|man|consoli|accommo|liqui)date$|(?:life|over|run|up|down|air)time$)"
    r"(?:\w+(?:date|datum|time|timestamp)|date\w+|\w{3,}edat)"
)
# Numeric date format -> (minimum, maximum, units per day, offset of 1970-01-01 in days).
_EPOCH_FORMATS = {
    "spreadsheet days": (15_000, 75_000, 1, 25_569),
    "seconds since 1970": (3e8, 4e9, 86_400, 0),
    "milliseconds since 1970": (3e11, 4e12, 86_400_000, 0),
    "microseconds since 1970": (3e14, 4e15, 86_400_000_000, 0),
    "nanoseconds since 1970": (3e17, 4e18, 86_400_000_000_000, 0),
}


@dataclass(frozen=True)
class ParsedDates:
    values: Floats
    order: str
    unparsed_count: int


def parse_iso_dates(batch: ColumnBatch) -> list[PartialParse]:
    """Parse ISO 8601 dates in DuckDB."""
    return batch.parse_values(f"{_ISO_SECONDS_SQL} / 86400")


def parse_date_column(
    raw_table: RawTable,
    index: int,
    iso_dates: PartialParse,
    missing_tokens: frozenset[str],
    forced_order: str,
    default_order: str,
) -> ParsedDates:
    """Parse a date column. `default_order` applies if its cells do not determine the order."""
    first_indices = find_first_occurrences(iso_dates.unparsed_texts)
    counts = np.bincount(first_indices)
    raw_strings = [
        iso_dates.unparsed_texts[position] for position in np.flatnonzero(counts).tolist()
    ]
    days_by_order, ambiguous_formats = np.full((2, len(raw_strings)), np.nan), []
    for indices, texts in group_by_digit_pattern(raw_strings, b"0123456789"):
        if date_format := detect_date_format(texts[0]):
            days_by_order[:, indices] = date_format.parse_days(texts)
            ambiguous_formats += [date_format] * date_format.has_ambiguous_order
    order = ""
    if ambiguous_formats:
        default_order = default_order or "dmy" * all(
            date_format.is_dot_separated for date_format in ambiguous_formats
        )
        order = forced_order or _resolve_date_order(days_by_order, default_order)
        if not order:
            raise _build_ambiguous_order_error(
                raw_table, index, iso_dates, raw_strings, days_by_order
            )
    chosen, values = days_by_order[int(order == "mdy")], iso_dates.values
    values[iso_dates.unparsed_rows] = chosen[(np.cumsum(counts > 0) - 1)[first_indices]]
    failed = [
        position
        for position in np.flatnonzero(np.isnan(chosen))
        if normalize_label(raw_strings[position]) not in missing_tokens
    ]
    unparsed_count = int(counts[counts > 0][failed].sum())
    is_placeholder = (values < _MIN_DAY) | (values > _MAX_DAY)
    values[is_placeholder] = np.nan
    return ParsedDates(values, order, unparsed_count + int(is_placeholder.sum()))


def detect_date_orders(texts: Iterable[str]) -> set[str]:
    """Return the day and month orders for which `texts` contain an unambiguous date."""
    pairs = [re.match(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d", text) for text in texts]
    exceeds_twelve = {(int(pair[1]) > 12, int(pair[2]) > 12) for pair in pairs if pair}
    return {
        order
        for order, evidence in [("dmy", (1, 0)), ("mdy", (0, 1))]
        if evidence in exceeds_twelve
    }


def detect_numeric_date_format(name: str, distinct: Floats, required: bool) -> str:
    """Return the date format that the sorted values `distinct` encode, or ""."""
    if not len(distinct) or distinct[-1] < 1000:
        return ""
    low, high = distinct[0], distinct[-1]
    if (
        low >= 19000101
        and high <= 21001231
        and not np.isnan(convert_numeric_dates(distinct, "yyyymmdd")).any()
    ):
        return "yyyymmdd"
    joined_words = list(filter(_JOINED_DATE_WORD.fullmatch, tokenize_name(name)))
    has_date_name = required or bool(joined_words) or has_any_word(name, _DATE_WORDS)
    is_duration = not required and (
        has_any_word(name, "time day since") or any("time" in word for word in joined_words)
    )
    for date_format, (min_value, max_value, units_per_day, _) in _EPOCH_FORMATS.items():
        if units_per_day == 1:
            is_named = has_date_name and not is_duration
        else:  # Under any heading, multiples of a day are midnights.
            is_named = has_date_name or not {*tokenize_name(name)[-1:]}.isdisjoint(
                _TIMESTAMP_SUFFIXES
            )
            is_named |= (
                min_value <= low and len(distinct) > 2 and not (distinct % units_per_day).any()
            )
        # Dates of birth reach back before 1970, and only milliseconds cannot be anything else.
        has_early_dates = has_date_name and units_per_day == 86_400_000 and high >= min_value
        if is_named and (-max_value if has_early_dates else min_value) <= low <= high <= max_value:
            return date_format
    return "year" if required and low >= 1000 and high <= 3000 else ""


def convert_numeric_dates(values: Floats, date_format: str) -> Floats:
    """Convert numbers in `date_format` to days since 1970."""
    if date_format in _EPOCH_FORMATS:
        _, _, units_per_day, epoch_offset = _EPOCH_FORMATS[date_format]
        return values / units_per_day - epoch_offset
    yyyymmdd = np.nan_to_num(values * 10_000 + 101 if date_format == "year" else values).astype(
        np.int64
    )
    days = compute_epoch_days(yyyymmdd // 10_000, yyyymmdd // 100 % 100, yyyymmdd % 100)
    return np.where(values % 1 == 0, days, np.nan)


def _check_exclusive_orders(days_by_order: Floats) -> tuple[bool, bool]:
    """Return whether any date is valid only day first, and whether any only month first."""
    day_first, month_first = ~np.isnan(days_by_order)
    return bool((day_first & ~month_first).any()), bool((month_first & ~day_first).any())


def _resolve_date_order(days_by_order: Floats, default_order: str) -> str:
    only_day, only_month = _check_exclusive_orders(days_by_order)
    if only_day or only_month:
        return "" if only_day and only_month else "dmy" if only_day else "mdy"
    return default_order or "dmy" * np.array_equal(
        days_by_order[0], days_by_order[1], equal_nan=True
    )


def _build_ambiguous_order_error(
    raw_table: RawTable,
    index: int,
    iso_dates: PartialParse,
    raw_strings: list[str],
    days_by_order: Floats,
) -> InputError:
    example = raw_strings[
        (~np.isnan(days_by_order[0]) & (days_by_order[0] != days_by_order[1])).argmax()
    ]
    row = iso_dates.unparsed_rows[iso_dates.unparsed_texts.index(example)] + raw_table.first_row
    mixed = any(_check_exclusive_orders(days_by_order))
    problem = "mixes day-first and month-first dates" if mixed else "could be in either order"
    return InputError(
        f"Column {raw_table.names[index]!r} {problem}: row {row + 1:,} has {example!r}. "
        "Pass --day-first or --no-day-first."
    )
