"""Detection and parsing of times of day, durations, hours, weekdays, months and bearings."""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io.text_normalization import (
    fold_accents,
    has_any_word,
    normalize_label,
    parse_finite_float,
    tokenize_name,
)
from covey.table.cycles import (
    BEARING,
    MONTH,
    PERIODS,
    TIME_OF_DAY,
    WEEKDAY,
    parse_clock_text,
    parse_cyclic_text,
)
from covey.table.inference.batch_queries import ColumnBatch, DictionaryEncoding

_DURATION_WORDS = (
    "duration length elapsed spent taken lap split pace runtime wait waiting delay lag age tenure "
    "term total per avg average mean sum count rate since until till ago old experience "
    "dauer duree duracion durata duracao"
)
# These make an amount of a unit, as in sleep_hour, but not of a clock time, as in sleep_time.
_QUANTITY_WORDS = (
    "sleep work working worked study credit billable labor labour man flight usage overtime half "
    "kw watt amp n num nb no of contract loan warranty followup follow survival by a"
)
_SUFFIX = r"(?: ?(?:num|number|no|nr|index|utc|local|deg|degrees?|\d+ ?m?))*"
_HEADINGS = {
    TIME_OF_DAY: r"(hour|hr) ?(of ?)?(the )?day|hour|hr|heure|hora|ora|stunde|uur|timme|godzina",
    WEEKDAY: r"week ?day|day ?(of ?)?(the )?week|dow|wday|wochentag|veckodag|ugedag|ukedag",
    MONTH: r"month ?of ?(the )?year|month|mnth|monat|mois|mes|mese|maand|manad|maned|miesiac",
    BEARING: r"bearing|heading|azimuth|aspect|wd|wdir|cog|(wind|wave|swell) ?(\w+ )?dir(ection)?"
    r"|direction|windrichtung",
}
_DIRECTION_WORDS = "wind direction dir bearing heading aspect orientation facing wd"
_MAX_NAMED_LEVELS = 40
_MAX_CHECKED_CELLS, _MIN_CLOCK_FRACTION = 60, 0.9
_DOTTED_CLOCK = re.compile(r"\s*\d\d?\.(\d\d)\.\d\d\s*")
_CLOCK_SQL = (
    "CASE WHEN regexp_full_match(x, '[0-2]?[0-9]:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?') "
    "THEN epoch(TRY_CAST(x AS TIME)) / 3600 END"
)


def are_clock_texts(sample: Sequence[str]) -> bool:
    """Test for cells such as 18:30, 6:30 PM or 1:02:10: times of day, or durations."""
    cells = sample[:: len(sample) // _MAX_CHECKED_CELLS + 1]
    if not any(re.search(r"\d(:\d|h\d\d|\.\d\d\.\d\d| ?[AaPp]\.?[Mm])", c) for c in cells[:5]):
        return False
    dotted_minutes = [int(match[1]) for match in map(_DOTTED_CLOCK.fullmatch, cells) if match]
    if dotted_minutes and all(1 <= minute <= 31 for minute in dotted_minutes):
        return False  # Dates such as 10.03.04.
    return _count_clock_texts(cells, False, True) >= _MIN_CLOCK_FRACTION * len(cells)


def are_durations(name: str, sample: Sequence[str]) -> bool:
    """Test whether clock texts are durations, by their heading or by values such as 47:10."""
    cells = sample[:: len(sample) // _MAX_CHECKED_CELLS + 1]
    duration_count, time_count = (_count_clock_texts(cells, flag) for flag in (True, False))
    is_named = has_any_word(name, _DURATION_WORDS + " hours minutes")
    return duration_count > time_count + len(cells) // 20 or (
        is_named and duration_count >= time_count
    )


def parse_clock_cells(
    batch: ColumnBatch, is_duration: bool, missing_tokens: frozenset[str]
) -> tuple[Floats, int]:
    """Return the values of a one-column `batch`, and the count of cells that failed to parse."""
    (parsed,) = batch.parse_values("NULL::DOUBLE" if is_duration else _CLOCK_SQL)

    @cache
    def parse_cell(text: str) -> float:
        value = parse_clock_text(text, is_duration)
        is_invalid = math.isnan(value) and normalize_label(text) not in missing_tokens
        return math.inf if is_invalid else value

    values = parsed.values
    values[parsed.unparsed_rows] = list(map(parse_cell, parsed.unparsed_texts))
    is_invalid = np.isinf(values)
    values[is_invalid] = np.nan
    return values, int(is_invalid.sum())


def parse_named_cells(
    encoding: DictionaryEncoding, cycle: str, missing_tokens: frozenset[str]
) -> tuple[Floats, int]:
    """Return the values of cells such as Sat or NNW, and the count of invalid cells."""
    values, unparsed_count = [], 0
    for text, count in zip(encoding.raw_strings, encoding.counts, strict=True):
        is_missing = normalize_label(text) in missing_tokens
        values.append(math.nan if is_missing else parse_cyclic_text(text, cycle))
        unparsed_count += count * (math.isnan(values[-1]) and not is_missing)
    return np.array([*values, np.nan])[encoding.codes], unparsed_count


def detect_named_cycle(name: str, labels: Sequence[str], is_requested: bool = False) -> str:
    """Return the cycle whose names `labels` are, or ""."""
    labels = list({*labels})
    if len(labels) > _MAX_NAMED_LEVELS:
        return ""
    for cycle in (MONTH, WEEKDAY, BEARING):
        if any(math.isnan(parse_cyclic_text(label, cycle)) for label in labels):
            continue
        distinct_count = len({parse_cyclic_text(label, cycle) for label in labels})
        if cycle == BEARING:  # North, South, East and West are more often regions.
            min_count = 4 if has_any_word(name, _DIRECTION_WORDS) else 9
        elif any(len(label) < 3 for label in labels):  # MO, MA and MI may be states.
            min_count = max(5, len(labels))
        else:
            min_count = 3
        if distinct_count >= (1 if is_requested else min_count):
            return cycle
    return ""


def detect_numeric_cycle(name: str, distinct: Floats, is_requested: bool = False) -> str:
    """Return the cycle that the heading `name` and the sorted values `distinct` agree on, or ""."""
    if not is_requested and (len(distinct) < 3 or distinct[0] < -180 or distinct[-1] > 360):
        return ""
    heading = fold_accents(" ".join(tokenize_name(name)))
    for cycle, pattern in _compile_headings().items():
        if match := pattern.fullmatch(heading):
            if is_requested:
                return cycle
            is_amount = has_any_word(match["prefix"], f"{_DURATION_WORDS} {_QUANTITY_WORDS}")
            return cycle if not is_amount and _spans_cycle(cycle, match["unit"], distinct) else ""
    return ""


def resolve_numeric_cycle(name: str, distinct: Floats, requested_type: str) -> tuple[str, float]:
    """Return the `cycle` and `period` of numbers, from a type such as "cyclic:24" or `name`."""
    cycle = detect_numeric_cycle(name, distinct, is_requested=True)
    if text := requested_type.partition(":")[2]:
        if not (period := parse_finite_float(text)) > 0:
            raise InputError(f"The period in --kind {name}=cyclic:{text} must be a number above 0.")
    elif not (period := PERIODS.get(cycle, 0)):
        raise build_unknown_period_error(name)
    # Programs disagree on which number is Monday, so weekday numbers are shown as they are.
    return cycle if cycle != WEEKDAY and period == PERIODS.get(cycle) else "", period


def build_unknown_period_error(name: str) -> InputError:
    return InputError(
        f"The period of {name!r} is not known: its cells are not times, weekdays, months or "
        f'compass points. For numbers, give the period, as in --kind "{name}=cyclic:24".'
    )


def _count_clock_texts(cells: Sequence[str], *is_duration_flags: bool) -> int:
    return sum(
        any(not math.isnan(parse_clock_text(cell, flag)) for flag in is_duration_flags)
        for cell in cells
    )


def _spans_cycle(cycle: str, unit: str, distinct: Floats) -> bool:
    """Test whether the values stay within one period, and cover too much of it to be a count."""
    low, high, period = distinct[0], distinct[-1], PERIODS[cycle]
    if cycle == BEARING:
        return bool(period / 2 < high - low <= period)
    if low < 0 or high > period or high - low == period:
        return False
    if cycle == TIME_OF_DAY:  # HR is also a heart rate, or home runs.
        return bool(len(distinct) == period if unit == "hr" else high > period / 2)
    is_in_range = cycle == WEEKDAY or (low >= 1 and high > period / 2)
    return bool(is_in_range and not (distinct % 1).any())


@cache
def _compile_headings() -> dict[str, re.Pattern[str]]:
    return {
        cycle: re.compile(rf"(?P<prefix>(?:\w+ )*?)(?P<unit>{pattern}){_SUFFIX}")
        for cycle, pattern in _HEADINGS.items()
    }
