"""Quantities that wrap around: their periods, their cell texts and arithmetic on a circle."""

import math
import re

import numpy as np

from covey.compute.arrays import Floats
from covey.io.date_formats import parse_month_name, parse_weekday_name
from covey.io.text_normalization import normalize_label

TIME_OF_DAY, WEEKDAY, MONTH, BEARING = "time of day", "weekday", "month", "bearing"
# The units are hours, days from Monday = 1, months from January = 1, and degrees from north.
PERIODS = {TIME_OF_DAY: 24.0, WEEKDAY: 7.0, MONTH: 12.0, BEARING: 360.0}
_DISPLAY_NAMES = {
    WEEKDAY: "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    MONTH: "January February March April May June July August September October November December",
}
_COMPASS_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
_DEGREES_BY_POINT = {point: 22.5 * index for index, point in enumerate(_COMPASS_POINTS.split())}
_CLOCK = re.compile(
    r"\s*(?P<first>\d{1,3})"
    r"(?:(?:[:h]|\.(?=\d\d\.|\d\d ?[ap]))(?P<second>[0-5]\d)(?:[:.](?P<third>[0-5]\d))??"
    r"(?P<fraction>(?<!\.\d\d)[.,]\d+)?)?"
    r"\s?(?:(?P<meridiem>[ap])\.? ?m\.?)?(?:Z|[-+]\d\d(?::?\d\d)?)?\s*",
    re.IGNORECASE | re.ASCII,
)
_MIN_RESULTANT_LENGTH = 0.1  # Below this, values are so dispersed that their mean is arbitrary.


def parse_clock_text(text: str, is_duration: bool = False) -> float:
    """Parse 18:30, 18.30.00 or 6:30 PM as hours, ignoring a UTC offset. Return NaN if invalid.

    A duration is in units of its second-to-last field: 2:30 and 0:02:30 are both 2.5.
    """
    match = _CLOCK.fullmatch(" ".join(text.split()))
    if not match or not (match["second"] or match["meridiem"]):
        return math.nan
    fields = [float(match[name]) for name in ("first", "second", "third") if match[name]]
    fields[-1] += float((match["fraction"] or "0").replace(",", "."))
    value = sum(field / 60**index for index, field in enumerate(fields))
    if is_duration:
        return math.nan if match["meridiem"] else value * 60 ** (len(fields) - 2)
    if match["meridiem"] and value < 13:
        return value % 12 + 12 * (match["meridiem"] in "pP")
    return value if value <= 24 and (match["third"] or not match["fraction"]) else math.nan


def parse_cyclic_text(text: str, cycle: str) -> float:
    """Parse a cell of the named `cycle`, such as 18:30, Sat, März or NNW. Return NaN if invalid."""
    if cycle == TIME_OF_DAY:
        return parse_clock_text(text)
    key = normalize_label(text)
    if cycle == BEARING:
        return _DEGREES_BY_POINT.get(re.sub(r"orth|outh|ast|est|[-_ ]", "", key), math.nan)
    return (parse_weekday_name if cycle == WEEKDAY else parse_month_name)(key) or math.nan


def format_cyclic_value(value: float, cycle: str) -> str:
    """Format a value of the named `cycle` as 18:30, Saturday, March or 338°."""
    if cycle == TIME_OF_DAY:
        return "{:02}:{:02}".format(*divmod(round(value * 60) % 1440, 60))
    if cycle == BEARING:
        return f"{round(value)}°"
    names = _DISPLAY_NAMES[cycle].split()
    return names[(round(value) - 1) % len(names)]


def to_unit_circle(values: Floats, period: float) -> Floats:
    """Return the cosine and the sine of each value's angle, with shape (n, 2)."""
    angles = values * (2 * np.pi / period)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def wrap_values(values: Floats, start: float | Floats, period: float) -> Floats:
    """Shift `values` by multiples of `period` into [start, start + period)."""
    return values - period * np.floor((values - start) / period)


def find_source_start(values: Floats, period: float) -> float:
    """Return where the convention of `values` starts: at 0, at 1 as months do, or at -180."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return -period / 2 if low < 0 else 0.5 if low >= 1 and high == period else 0.0


def find_compact_start(values: Floats, period: float) -> float:
    """Return the `start` for `wrap_values` that keeps `values` together: opposite their mean."""
    observed = values[~np.isnan(values)]
    cosine, sine = to_unit_circle(observed, period).sum(axis=0) / max(len(observed), 1)
    if math.hypot(cosine, sine) < _MIN_RESULTANT_LENGTH:
        return find_source_start(values, period)
    return period * (math.atan2(sine, cosine) / (2 * math.pi) - 0.5)
