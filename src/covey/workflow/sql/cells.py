"""Parsing of source cells in SQL. Each cell is read as text, so its column may have any type.

Dates use only string functions and arithmetic, since SQLite has no date parser and the others
differ in their formats and in whether invalid input is an error.
"""

from collections.abc import Collection, Iterable
from datetime import date
from functools import cached_property
from itertools import batched
from math import isfinite

import numpy as np

from covey.explain.scoring_spec import SourceColumn
from covey.io.text_normalization import MISSING_TOKENS, normalize_label, parse_finite_float
from covey.table.inference.parse_dates import convert_numeric_dates
from covey.table.schema import ParseSpec
from covey.workflow.sql.labels import build_key, build_lookup, format_texts, list_keys
from covey.workflow.sql.pipeline import Pipeline, format_number, format_offset, quote_text

ITEM_PADDING = " []{}'\""
_REPLACEMENTS_PER_STAGE = 6  # Parsers limit the nesting of calls.
_DATE_ORDERS = ("dmy", "mdy", "ymd", "my", "ym")
_DATE_SEPARATORS = "-/.,:+"


class CellReader:
    """Builds the expressions that parse one column. Missing and invalid cells give NULL."""

    def __init__(
        self,
        pipeline: Pipeline,
        reference: str,
        spec: ParseSpec,
        source: SourceColumn,
        user_missing_tokens: Collection[str],
        disclosed_labels: Collection[str],
    ) -> None:
        self._pipeline, self.spec, self._source = pipeline, spec, source
        self._user_missing_tokens = user_missing_tokens
        self._disclosed_keys = {
            key
            for label in disclosed_labels
            for is_cased in {False, spec.case_sensitive}
            for key in list_keys(label, is_cased)
        }
        self.text = pipeline.define_source(f"TRIM(CAST({reference} AS TEXT))")

    @cached_property
    def key(self) -> str:
        """The normalized label. A number is written as Covey writes a numeric category."""
        if self.spec.cell_format != "number":
            return build_key(self._pipeline, self.text, self.spec.case_sensitive)
        number = self._number
        return self._pipeline.define(
            "label",
            f"CASE WHEN {number} = FLOOR({number}) AND ABS({number}) < 1e15 "
            f"THEN CAST(CAST({number} AS BIGINT) AS TEXT) ELSE CAST({number} AS TEXT) END",
        )

    @property
    def text_key(self) -> str:
        """The normalized text in lowercase, whatever the column's type."""
        return build_key(self._pipeline, self.text, is_cased=False)

    def build_is_missing(self, extra_tokens: Iterable[str] = ()) -> str:
        if self.spec.cell_format == "number":
            return f"{self.key} IS NULL"
        tokens = MISSING_TOKENS - set(map(normalize_label, self.spec.literal_labels or ()))
        tokens |= {*self._user_missing_tokens, *extra_tokens}
        return self.build_is_any(tokens | {f"{code:.15g}" for code in self.spec.sentinels})

    def build_is_any(self, tokens: Iterable[str]) -> str:
        """Test whether the cell is one of `tokens`, in any case. NULL counts as ""."""
        keys = {key for token in tokens for key in list_keys(token, is_cased=False)}
        return f"COALESCE({self.text_key}, '') IN ({format_texts(keys)})"

    def build_lookup(self, key: str | None = None) -> str:
        """Return the WHEN branches that give each known label its value."""
        return build_lookup(self._pipeline, key or self.key, self._source, self._disclosed_keys)

    def parse_value(self) -> str:
        """Return the column as a number: days for a date, and the known value for a label."""
        if self.spec.cell_format == "number":
            return self._number
        if self.spec.cell_format == "date":
            return self._parse_date()
        if self.spec.cell_format == "clock":
            return self._parse_clock()
        return self._pipeline.define("value", f"CAST(CASE {self.build_lookup()} END AS DOUBLE)")

    def parse_items(self) -> list[str]:
        """Return the value of each item of a multilabel cell."""
        items = self._split_text(self.text, self.spec.option_separator, self._source.item_count)
        padding = quote_text(ITEM_PADDING)
        keys = (build_key(self._pipeline, f"TRIM({item}, {padding})", False) for item in items)
        return [self._pipeline.define("item", f"CASE {self.build_lookup(key)} END") for key in keys]

    @cached_property
    def _number(self) -> str:
        number = _cast_to_number(self.text)
        if self._source.old_texts:
            digits = self._pipeline.define("digits", self._apply_substitutions(self.text))
            # A currency symbol with only a dash is an accountant's zero.
            is_zero = f"{digits} = '-' AND LENGTH({self.text}) > 1"
            cleaned = f"CASE WHEN {is_zero} THEN 0 ELSE {_cast_to_number(digits)} END"
            is_ambiguous = "." in self._source.old_texts
            number = cleaned if is_ambiguous else f"COALESCE({number}, {cleaned})"
        number = self._pipeline.define("number", number)
        codes = {*self.spec.sentinels, *map(parse_finite_float, self._user_missing_tokens)}
        listed = ", ".join(map(format_number, sorted(filter(isfinite, codes))))
        is_valid = f"ABS({number}) < 1e300" + f" AND {number} NOT IN ({listed})" * bool(listed)
        return self._pipeline.define("value", f"CASE WHEN {is_valid} THEN {number} END")

    def _apply_substitutions(self, text: str, extra_pairs: Iterable[tuple[str, str]] = ()) -> str:
        pairs = [*zip(self._source.old_texts, self._source.new_texts, strict=True), *extra_pairs]
        return self._replace_all(text, pairs)

    def _replace_all(self, text: str, pairs: Iterable[tuple[str, str]]) -> str:
        for batch in batched(pairs, _REPLACEMENTS_PER_STAGE, strict=False):
            for old, new in batch:
                text = f"REPLACE({text}, {quote_text(old)}, {quote_text(new)})"
            text = self._pipeline.define("text", text)
        return text

    def _split_text(self, text: str, separator: str, count: int) -> list[str]:
        """Return the first `count` fields of `text`, with "" beyond the last."""
        rest, fields = f"{text} || {quote_text(separator * count)}", []
        for _ in range(count):
            rest = self._pipeline.define("rest", rest)
            position = f"STRPOS({rest}, {quote_text(separator)})"
            fields.append(self._pipeline.define("field", f"SUBSTRING({rest}, 1, {position} - 1)"))
            rest = f"SUBSTRING({rest}, {position} + 1)"
        return fields

    def _apply_meridiem(self, hour: str) -> str:
        """Convert `hour` from the 12-hour clock, if the cell ends in AM or PM."""
        hour, key = self._pipeline.define("hour", hour), self.text_key
        return (
            f"{hour} + CASE WHEN {hour} < 12 AND ({key} LIKE '%pm' OR {key} LIKE '%p.m') THEN 12 "
            f"WHEN {hour} = 12 AND ({key} LIKE '%am' OR {key} LIKE '%a.m') THEN -12 ELSE 0 END"
        )

    def _parse_clock(self) -> str:
        """Parse a time of day as hours, or a duration in units of its second-to-last field."""
        pairs = [(symbol, ":") for symbol in (" ", "h", "a", "p", "z", "+", "-")]
        text = self._replace_all(f"LOWER({self.text})", [*pairs, (",", ".")])
        first, second, third = map(_cast_to_number, self._split_text(text, ":", 3))
        if self.spec.column_type == "cyclic":
            hours = f"{self._apply_meridiem(first)} + COALESCE({second}, 0) / 60"
            return self._pipeline.define("value", f"{hours} + COALESCE({third}, 0) / 3600")
        value = f"COALESCE(60 * {first} + {second} + {third} / 60, {first} + {second} / 60)"
        return self._pipeline.define("value", value)

    def _parse_date(self) -> str:
        """Parse days since 1970. A typed date is ISO text, whatever the training format was."""
        date_format, days = self._source.date_format, self._parse_iso_date()
        if date_format in _DATE_ORDERS:
            days = f"COALESCE({days}, {self._parse_ordered_date(date_format)})"
        elif date_format not in ("", "iso"):
            days = f"COALESCE({self._parse_numeric_date(date_format)}, {days})"
        days = self._pipeline.define("days", days)
        # Years such as 1 and 9999 are placeholders.
        value = f"CASE WHEN {days} BETWEEN -700000 AND 370000 THEN {days} END"
        return self._pipeline.define("value", value)

    def _parse_iso_date(self) -> str:
        text = self._pipeline.define(
            "iso", f"CASE WHEN {self.text} LIKE '____-__-__%' THEN {self.text} END"
        )
        spans = ((1, 4), (6, 2), (9, 2), (12, 2), (15, 2), (18, 2))
        fields = [_cast_to_number(f"SUBSTRING({text}, {start}, {size})") for start, size in spans]
        zone = self._pipeline.define(
            "zone",
            f"CASE WHEN LENGTH({text}) > 19 THEN LTRIM(SUBSTRING({text}, 20), '0123456789. ') END",
        )
        minutes = _cast_to_number(f"SUBSTRING({zone}, 1, 3) || '0'") + " * 6"
        minutes += " + COALESCE({}, 0)".format(
            _cast_to_number(f"SUBSTRING({zone}, 1, 1) || REPLACE(SUBSTRING({zone}, 4), ':', '')")
        )
        return f"{self._count_days(*fields)} - COALESCE({minutes}, 0) / 1440"

    def _parse_ordered_date(self, order: str) -> str:
        pairs = [*((symbol, " ") for symbol in _DATE_SEPARATORS), *[("  ", " ")] * 3]
        text = f"TRIM({self._apply_substitutions(f'LOWER({self.text})', pairs)})"
        numbers = [_cast_to_number(field) for field in self._split_text(text, " ", len(order) + 3)]
        fields = {"d": "1", **dict(zip(order, numbers, strict=False))}
        year, pivot = self._pipeline.define("year", fields["y"]), date.today().year + 10 - 2000
        year += f" + CASE WHEN {year} <= {pivot} THEN 2000 WHEN {year} < 100 THEN 1900 ELSE 0 END"
        hour, minute, second = numbers[len(order) :]
        time = self._apply_meridiem(hour), minute, second
        return self._count_days(year, fields["m"], fields["d"], *time)

    def _parse_numeric_date(self, date_format: str) -> str:
        number = self._number
        if date_format == "year":
            return self._count_days(number, "1", "1")
        if date_format == "yyyymmdd":
            year, year_month = f"FLOOR({number} / 10000)", f"FLOOR({number} / 100)"
            month, day = f"{year_month} - 100 * {year}", f"{number} - 100 * {year_month}"
            return self._count_days(year, month, day)
        origin, end = convert_numeric_dates(np.array([0, 86_400_000.0]), date_format)
        return f"{number} / {format_number(86_400_000 / (end - origin))}{format_offset(origin)}"

    def _count_days(self, *fields: str) -> str:
        """Convert year, month, day and optionally hour, minute and second to days since 1970."""
        year, month, day = (
            field if field.isdigit() else self._pipeline.define("part", field)
            for field in fields[:3]
        )
        # Counting years from March puts the leap day last.
        is_early = f"CASE WHEN {month} <= 2 THEN 1 ELSE 0 END"
        year = self._pipeline.define("year", f"{year} - {is_early}")
        terms = [
            f"365 * {year} + FLOOR({year} / 4) - FLOOR({year} / 100) + FLOOR({year} / 400)",
            f"FLOOR((153 * ({month} + 12 * {is_early}) - 457) / 5e0) + {day} - 719469",
            *(
                f"COALESCE({field}, 0) / {per_day}"
                for field, per_day in zip(fields[3:], (24, 1440, 86400), strict=False)
            ),
        ]
        is_valid = f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31"
        return self._pipeline.define("days", f"CASE WHEN {is_valid} THEN {' + '.join(terms)} END")


def _cast_to_number(text: str) -> str:
    return f"TRY_CAST({text} AS DOUBLE)"
