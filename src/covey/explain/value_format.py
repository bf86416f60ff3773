"""Formatting of numbers, dates and percentages for display."""

import math
from collections.abc import Mapping

import numpy as np

from covey.io.text_normalization import TRUE_TOKENS, has_any_word, normalize_label
from covey.table.cycles import PERIODS, format_cyclic_value

FRACTION_UNIT = "fraction"  # The unit of values that are shown as percentages.
_MIN_ABBREVIATED, _MAGNITUDE_WORDS = 1e7, {2: "million", 3: "billion", 4: "trillion"}


def format_statistic(value: float, column_type: str, column: str, unit: str) -> str:
    """Format a value for a table whose header has the unit. Large numbers are abbreviated."""
    if unit == FRACTION_UNIT:
        return format_percentage(value)
    if column_type == "number" and _MIN_ABBREVIATED <= abs(value) < 1e15:
        exponent = min(int(math.log10(abs(float(f"{value:.3g}")))) // 3, 4)
        return f"{format_value(value / 1000**exponent)} {_MAGNITUDE_WORDS[exponent]}"
    return format_value(value, column_type, column)


def append_unit(title: str, unit: str) -> str:
    """Return the header of a column of statistics: "recency (days)"."""
    return title if unit in ("", FRACTION_UNIT) else f"{title} ({unit})"


def format_value(value: float, column_type: str = "number", column: str = "") -> str:
    """Format a number to about three significant digits, or a date in days since 1970."""
    if math.isnan(value):
        return "missing"
    if column_type == "date":
        return format_date(value)
    if column_type in PERIODS:
        return format_cyclic_value(value, column_type)
    if column_type == "location":  # Already rounded to a grid.
        return f"{value + 0:g}"
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    return (
        f"{value:{get_thousands_separator(value, column)}.0f}"
        if abs(value) >= 100
        else f"{value + 0:.3g}"
    )


def get_thousands_separator(value: float, column: str) -> str:
    """Return ",", or "" if the value is a year."""
    return "" if value < 3000 and has_any_word(column, "year yr born birth built") else ","


def format_date(days: float, exact: bool = False) -> str:
    timestamp = np.datetime64(round(days * 86_400), "s")
    return np.datetime_as_string(timestamp, "s" if exact and days % 1 else "D").replace("T", " ")


def select_positive_level(fractions: Mapping[str, float]) -> str:
    """Return the level of a binary column to report: the affirmative one, or else the rarer."""
    return min(
        fractions,
        key=lambda level: (normalize_label(level) not in TRUE_TOKENS - {"t"}, fractions[level]),
    )


def format_percentage(fraction: float) -> str:
    """Format a fraction as a percentage, without rounding to 0% or 100%."""
    if math.isnan(fraction):
        return "missing"
    if 0 < fraction < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"
