"""Date formats: "31/01/24", "Jan 31, 2024 6:00 PM", "31 de enero de 2024"."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.io.text_normalization import fold_accents

# English, German, French, Spanish, Italian, Portuguese, Dutch, Nordic and Polish, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari stycznia styczen",
    "february februar fevrier febrero febbraio fevereiro februari lutego luty",
    "march marz mrz maerz mars marzo marco maart mrt marts marca marzec",
    "april avril abril aprile kwietnia kwiecien",
    "may mai mayo maggio maio mei maja",
    "june juni juin junio giugno junho czerwca czerwiec",
    "july juli juillet julio luglio julho lipca lipiec",
    "august aout agosto augustus augusti sierpnia sierpien",
    "september septembre septiembre settembre setembro wrzesnia wrzesien",
    "october oktober octobre octubre ottobre outubro pazdziernika",
    "november novembre noviembre novembro listopada",
    "december dezember decembre diciembre dicembre dezembro desember grudnia grudzien",
)
_WEEKDAY_NAMES = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miercoles jueves viernes sabado domingo",
    "lunedi martedi mercoledi giovedi venerdi sabato domenica",
    "segunda-feira terca-feira quarta-feira quinta-feira sexta-feira sabado domingo",
    "mandag tisdag onsdag torsdag fredag lordag sondag",
    "mandag tirsdag onsdag torsdag fredag lørdag søndag",
    "poniedziałek wtorek sroda czwartek piatek sobota niedziela",
)
# Maps each prefix of two or more letters to its weekday in the first language that has it.
_WEEKDAYS = {
    name[:end]: weekday
    for names in reversed(_WEEKDAY_NAMES)
    for weekday, name in enumerate(names.split(), 1)
    for end in range(2, len(name) + 1)
}


def _build_month_prefixes() -> dict[str, int]:
    """Map each unambiguous prefix of three or more letters of a month name to its month."""
    months_by_prefix = defaultdict(set)
    for month, names in enumerate(_MONTH_NAMES, 1):
        for name in names.split():
            for end in range(3, len(name) + 1):
                months_by_prefix[name[:end]].add(month)
    return {prefix: months.pop() for prefix, months in months_by_prefix.items() if len(months) == 1}


_MONTHS = _build_month_prefixes()
_LETTER = "[a-zà-öø-ž]"
_MONTH_NAME = rf"(?P<name>{_LETTER}{{3,}})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_LONG_YEAR, _YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_FIELD_SEPARATOR = r"(?:\sdel?\s|,?\s{1,2}|[-/])"
_TIME = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9}))?)?"
    r"(?:\s?(?P<meridiem>[ap])\.?m\.?)?"
    r"(?:\s?(?-i:Z|[A-Z]{2,3}T|UTC))?"  # A time zone name alone applies no offset.
    r"(?:\s?(?P<zone>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?(?:\s\([\w ]+\))?"
)
_OPTIONAL_TIME = rf"(?:(?:,?\s{{1,2}}|[T:]|\sat\s){_TIME})?"
_BASIC_TIME = (  # ISO 8601 without separators.
    r"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?:Z|(?P<zone>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?"
)
# `leading` and `trailing` are the day and the month, in an order that the string does not specify.
_PATTERNS = [
    re.compile(rf"\s*(?:(?P<weekday>{_LETTER}+)\.?,?\s)??{form}\s*".replace(r"\d", "[0-9]"), re.I)
    for form in (
        rf"{_LONG_YEAR}(?P<s>[-/.]|\. )(?P<month>\d\d?)(?P=s)(?P<day>\d\d?)\.?{_OPTIONAL_TIME}",
        rf"(?P<leading>\d\d?)(?P<s>[-/.]|\. )(?P<trailing>\d\d?)(?P=s){_YEAR}{_OPTIONAL_TIME}",
        rf"{_DAY}{_FIELD_SEPARATOR}?{_MONTH_NAME}{_FIELD_SEPARATOR}?{_YEAR}{_OPTIONAL_TIME}",
        rf"{_MONTH_NAME}{_FIELD_SEPARATOR}{_DAY}{_FIELD_SEPARATOR}{_YEAR}{_OPTIONAL_TIME}",
        rf"{_MONTH_NAME}{_FIELD_SEPARATOR}{_DAY}\s{_TIME}\s{_LONG_YEAR}",
        rf"{_LONG_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}{_OPTIONAL_TIME}",
        rf"{_LONG_YEAR}年(?P<month>\d\d?)月(?P<day>\d\d?)日{_OPTIONAL_TIME}",
        rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)T{_BASIC_TIME}",
        rf"{_MONTH_NAME}{_FIELD_SEPARATOR}{_LONG_YEAR}",
        rf"{_LONG_YEAR}[-/](?P<month>\d\d)",
        rf"(?P<month>\d\d)/{_LONG_YEAR}",
    )
]


@dataclass(frozen=True)
class DateFormat:
    """The format of one date string, shared by all strings that differ from it only in digits."""

    spans: dict[str, slice]  # The position of each numeric field.
    month: int  # The month if it is given by name, else 0.
    meridiem: str  # "a" or "p" on a 12-hour clock, else "".
    utc_offset_sign: int  # 1 east of UTC, -1 west, 0 without an offset.
    is_dot_separated: bool

    @property
    def has_ambiguous_order(self) -> bool:
        return "leading" in self.spans

    def parse_days(self, texts: Sequence[str]) -> tuple[Floats, Floats]:
        """Return days since 1970-01-01 under day-first and month-first order, NaN if invalid."""
        digits = np.array(texts).view(np.int32).reshape(len(texts), -1)
        parts = {
            name: (digits[:, span] - ord("0")) @ 10 ** np.arange(_get_span_length(span))[::-1]
            for name, span in self.spans.items()
        }
        year, time = parts["year"], self._parse_time_of_day(parts)
        if _get_span_length(self.spans["year"]) == 2:  # Two-digit year: 1/2/55 is in 1955.
            year = year + np.where(2000 + year > date.today().year + 10, 1900, 2000)
        if self.has_ambiguous_order:
            leading, trailing = parts["leading"], parts["trailing"]
            return compute_epoch_days(year, trailing, leading) + time, compute_epoch_days(
                year, leading, trailing
            ) + time
        days = compute_epoch_days(year, parts.get("month", self.month), parts.get("day", 1)) + time
        return days, days

    def _parse_time_of_day(self, parts: Mapping[str, Ints]) -> Floats | float:
        if "hour" not in parts:
            return 0
        hour, minute, second = parts["hour"], parts["minute"], parts.get("second", 0)
        is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
        if self.meridiem:
            hour = hour % 12 + 12 * ((self.meridiem == "p") | (hour > 12))
        utc_offset_minutes = self.utc_offset_sign * (
            60 * parts.get("zone_hour", 0) + parts.get("zone_minute", 0)
        )
        seconds = 60.0 * (60 * hour + minute - utc_offset_minutes) + second
        if "fraction" in parts:
            seconds += parts["fraction"] / 10 ** _get_span_length(self.spans["fraction"])
        return np.where(is_valid, seconds / 86_400, np.nan)


def detect_date_format(text: str) -> DateFormat | None:
    """Return the format of `text`, or None if it is not a date."""
    if not (match := _match_date(text)):
        return None
    parts = {name: part for name, part in match.groupdict().items() if part}
    return DateFormat(
        {name: slice(*match.span(name)) for name, part in parts.items() if part.isdigit()},
        _MONTHS.get(fold_accents(parts.get("name", "")), 0),
        parts.get("meridiem", "").lower(),
        {"+": 1, "-": -1}.get(parts.get("zone", ""), 0),
        "." in parts.get("s", ""),
    )


def looks_like_date(text: str) -> bool:
    if not (match := _match_date(text)):
        return False
    parts = match.groupdict()
    if "day" in parts or "leading" in parts:
        return True
    # Excludes a range such as 2019-20.
    return 1900 <= int(parts["year"]) < 2100 and int(parts.get("month", 1)) <= 12


def parse_month_name(text: str) -> int:
    """Return the month from 1 to 12 that `text` names or abbreviates, or 0."""
    return _MONTHS.get(fold_accents(text), 0)


def parse_weekday_name(text: str) -> int:
    """Return the weekday from Monday = 1 to Sunday = 7 that `text` names or abbreviates, or 0."""
    return _WEEKDAYS.get(fold_accents(text), 0)


def compute_epoch_days(year: Ints, month: Ints | int, day: Ints | int) -> Floats:
    """Return days since 1970-01-01, or NaN where the calendar date does not exist."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(is_valid, days.astype(np.float64), np.nan)


def _match_date(text: str) -> re.Match[str] | None:
    if not (6 <= len(text) <= 80 and re.search("[0-9][0-9]", text)):
        return None
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(text):
            name, weekday = match.groupdict().get("name"), match["weekday"]
            if (not name or fold_accents(name) in _MONTHS) and (
                not weekday or fold_accents(weekday) in _WEEKDAYS
            ):
                return match
    return None


def _get_span_length(span: slice) -> int:
    return span.stop - span.start
