"""Surrogate-tree rules as SQL for the source table, whether its columns are typed or text.

SQLite loads every CSV cell as text, and silently compares "9" with 10 as text. So numbers stored as
text are cleaned and cast, in syntax common to DuckDB and SQLite.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isfinite

from covey.explain.surrogate_tree import Rule, SplitCondition
from covey.explain.value_format import format_date
from covey.io.number_formats import detect_number_format
from covey.io.raw_table import RawTable, quote_identifier
from covey.io.text_normalization import NUMERIC_MISSING_TOKENS, normalize_label, parse_finite_float
from covey.table.cycles import parse_cyclic_text
from covey.table.inference.checkboxes import UNTICKED_TOKENS
from covey.table.schema import Table
from covey.utils.formatting import format_agreement

_MAX_RAW_STRINGS, _MAX_MISSING_MARKERS = 20_000, 12
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?")
_VALUE_CHARACTERS = "0123456789+-.:eE "  # Of a cleaned number or ISO date.
_MINUS_SIGNS = ("(", "\u2212", "\u2013")


def build_case_expression(
    rules: Sequence[Rule], table: Table, cluster_names: Mapping[int, str], fidelity: float
) -> str:
    """Return a `CASE` that yields the cluster name. Branch order implies the failed conditions."""
    names = dict.fromkeys(condition.column for rule in rules for condition, _ in rule.path)
    columns = {name: _SourceColumn(table, name) for name in names}
    lines = []
    for rule in rules:
        # On one column and operator, a later condition is stricter.
        strictest = {
            (condition.column, condition.operator): condition
            for condition, passed in rule.path
            if passed
        }
        predicates = [
            columns[condition.column].build_condition(condition) for condition in strictest.values()
        ]
        literal = _quote_literal(cluster_names[rule.cluster_index])
        lines.append(
            f"  WHEN {' AND '.join(predicates)} THEN {literal}"
            if predicates
            else f"  ELSE {literal}"
        )
    if len(lines) == 1:
        lines.insert(0, "  WHEN 1 = 0 THEN NULL")
    if not table.schema.has_header:
        lines.insert(0, "  -- The table had no header. Its first column is column1.")
    else:
        lines[:0] = [f"  -- {column.comment}" for column in columns.values() if column.comment]
    comment = (
        f"  -- A summary: these rules give {format_agreement(fidelity)} of the training rows their "
        "own cluster. To score rows, use score.sql or covey assign."
    )
    return "\n".join(["CASE", comment, *lines, "END"])


def find_number_replacements(
    raw_strings: Sequence[str], decimal: str
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the substitutions that make numbers castable, and the strings that are no number."""
    numbers = {
        cell: parsed for cell in raw_strings if (parsed := detect_number_format(cell, decimal))
    }
    # Match whole tokens, so that "Rs." is removed before ".".
    symbols = {
        symbol
        for cell in numbers
        for symbol in re.findall(r"[kc]?m[23]\b|[^\W\d]+\.?|[^\d-]", cell)
    }
    substitutions = dict.fromkeys(_MINUS_SIGNS, "-")
    for cell, numeral in numbers.items():  # 1.2k is 1.2e3.
        if numeral.exponent and (suffix := re.search("[A-Za-z]+", cell[numeral.digit_span.stop :])):
            substitutions[suffix[0]] = f"e{numeral.exponent}"
    replacements = [
        (symbol, substitutions.get(symbol, ""))
        for symbol in sorted(symbols - {decimal}, key=lambda symbol: (-len(symbol), symbol))
    ]
    replacements += [(",", ".")] * (decimal == ",")
    return replacements, [cell for cell in raw_strings if cell not in numbers]


class _SourceColumn:
    """Builds SQL for one column in the format of its source."""

    def __init__(self, table: Table, name: str) -> None:
        self.table = table
        self.column = table.columns[name]
        self.identifier = quote_identifier(name)
        self.comment = ""  # Explains an identifier that is not simply the heading.
        self.is_text = False
        if table.matrix is None:
            self.raw_table = table.get_raw_table()
            is_component = self.column.parse_spec.vector_length > 0  # As in "embedding[17]".
            self.index = self.raw_table.names.index(
                name.rpartition("[")[0] if is_component else name
            )
            self.is_text = (
                bool(self.raw_table.separator) or self.raw_table.sql_types[self.index] == "VARCHAR"
            )
            self.identifier, self.comment = _build_identifier(self.raw_table, self.index)

    def build_condition(self, condition: SplitCondition) -> str:
        if self.column.column_type == "date":
            return self._build_date_condition(condition)
        spec = self.column.parse_spec
        if condition.option:
            return self._build_option_condition(condition.option)
        if spec.is_checkbox:
            tokens = ", ".join(map(_quote_literal, sorted(UNTICKED_TOKENS | {"", "na"})))
            operator = "NOT IN" if condition.value == (1,) else "IN"
            return f"LOWER(TRIM(COALESCE({self._text}, ''))) {operator} ({tokens})"
        if spec.cycle and spec.cell_format == "words":
            is_upper = condition.operator == ">="
            values = {text: parse_cyclic_text(text, spec.cycle) for text in self.raw_strings}
            texts = [
                t for t, v in values.items() if isfinite(v) and (v >= condition.value) == is_upper
            ]
            return f"{self.identifier} IN ({', '.join(map(_quote_literal, sorted(texts)))})"
        if condition.operator != "in":
            return f"{self.numeric_expression} {condition.operator} {condition.value + 0:.14g}"
        labels = [self.column.levels[code] for code in condition.value]
        if self.column.parse_spec.cell_format == "number" and all(
            isfinite(parse_finite_float(x)) for x in labels
        ):
            return f"{self.numeric_expression} IN ({', '.join(labels)})"
        if self.is_text:
            keys = set(map(self.column.normalize_label, labels))
            labels = (
                sorted(x for x in self.raw_strings if self.column.normalize_label(x) in keys)
                or labels
            )
        return f"{self.identifier} IN ({', '.join(map(_quote_literal, labels))})"

    @cached_property
    def raw_strings(self) -> list[str]:
        return self._fetch_raw_strings("true")

    @cached_property
    def numeric_expression(self) -> str:
        """The SQL that parses the column as Covey did, with NULL for missing values."""
        if self.column.parse_spec.vector_length:
            position = int(self.column.name.rpartition("[")[2][:-1]) - 1
            component = f"JSON_EXTRACT(NULLIF({self._text}, ''), '$[{position}]')"
            return f"CAST({component} AS DOUBLE PRECISION)"
        if self.column.parse_spec.cell_format == "clock":
            return self._build_clock_expression()
        sql = (
            f"CAST({self._build_digits_expression()} AS DOUBLE PRECISION)"
            if self.is_text
            else self.identifier
        )
        missing_codes = filter(isfinite, map(parse_finite_float, self.table.schema.missing_tokens))
        for code in (*self.column.parse_spec.sentinels, *missing_codes):
            sql = f"NULLIF({sql}, {code:.14g})"
        return sql

    @property
    def _text(self) -> str:
        return f"CAST({self.identifier} AS TEXT)"

    def _build_option_condition(self, option: str) -> str:
        """Test whether a multilabel cell lists `option`."""
        separator = self.column.parse_spec.option_separator
        items, option = f"TRIM({self._text}, '[]{{}} ')", separator + option + separator
        for old, new in ((f"{separator} ", separator), ("'", ""), ('"', "")):
            if any(old in cell for cell in self.column.levels):
                items = f"REPLACE({items}, {_quote_literal(old)}, {_quote_literal(new)})"
                option = option.replace(old, new)
        padded = f"{_quote_literal(separator)} || {items} || {_quote_literal(separator)}"
        return f"INSTR(LOWER({padded}), LOWER({_quote_literal(option)})) > 0"

    def _build_clock_expression(self) -> str:
        """Parse H:MM[:SS] as hours or, for a duration, in units of its second-to-last field."""
        text, colon = self._text, f"INSTR({self._text}, ':')"
        first, second, third = (
            f"CAST(SUBSTR({text}, {span}) AS DOUBLE PRECISION)"
            for span in (f"1, {colon} - 1", f"{colon} + 1, 2", f"{colon} + 4, 2")
        )
        cells = self.raw_table.fetch_sample(self.index)
        if any(cell.lower().rstrip(". ").endswith("m") for cell in cells):
            first = f"{first} % 12 + 12 * CAST(LOWER({text}) LIKE '%p%' AS INTEGER)"
        value = f"{first} + {second} / 60"
        with_seconds = f"({value} + {third} / 3600)" + " * 60" * (not self.column.parse_spec.cycle)
        branches = {"%_:__:__%": with_seconds} if any(c.count(":") > 1 for c in cells) else {}
        branches["%_:__%"] = value
        tests = (f"WHEN {text} LIKE '{pattern}' THEN {sql}" for pattern, sql in branches.items())
        return f"CASE {' '.join(tests)} END"

    def _build_digits_expression(self) -> str:
        decimal = self.column.parse_spec.decimal_separator or "."
        text = self.raw_table.build_text_sql(self.index)
        is_unparsable = f"NOT isfinite(coalesce(TRY_CAST({text} AS DOUBLE), 'nan'))"
        if decimal == ",":
            is_unparsable += f" OR contains({text}, '.')"
        is_plain = decimal == "." and self.raw_table.has_plain_numbers(self.index)
        raw_strings = [] if is_plain else self._fetch_raw_strings(is_unparsable)
        replacements, missing_markers = find_number_replacements(raw_strings, decimal)
        return self._build_cleaning_expression(missing_markers, replacements)

    def _build_date_condition(self, condition: SplitCondition) -> str:
        literal = _quote_literal(format_date(condition.value, exact=True))
        if not self.is_text:
            return f"{self.identifier} {condition.operator} {literal}"
        dates = [cell for cell in self.raw_table.fetch_sample(self.index) if re.search(r"\d", cell)]
        if not all(map(_ISO_DATE.fullmatch, dates)):
            # These strings do not sort by date. A typed literal makes comparing them an error.
            return f"{self.identifier} {condition.operator} TIMESTAMP {literal}"
        missing_markers = self._fetch_raw_strings(
            f"NOT regexp_matches({self.raw_table.build_text_sql(self.index)}, '[0-9]')"
        )
        replacements = [("T", " ")] * any("T" in cell for cell in dates)
        expression = self._build_cleaning_expression(missing_markers, replacements)
        return f"{expression} {condition.operator} {literal}"

    def _build_cleaning_expression(
        self, missing_markers: list[str], replacements: list[tuple[str, str]]
    ) -> str:
        """Return SQL that maps `missing_markers` to NULL and applies `replacements`.

        A marker that is free text may name a person, so its characters are tested instead.
        """
        missing_markers = ["", *missing_markers] if self.column.missing_count else []
        quotable = [
            marker
            for marker in missing_markers
            if normalize_label(marker) in NUMERIC_MISSING_TOKENS
            or not any(map(str.isalpha, marker))
        ]
        quoted = sorted(set(quotable[: _MAX_MISSING_MARKERS + 1]))
        sql = f"CAST({self.identifier} AS TEXT)" if quoted or replacements else self.identifier
        for marker in quoted:
            sql = f"NULLIF({sql}, {_quote_literal(marker)})"
        for old, new in replacements:
            sql = f"REPLACE({sql}, {_quote_literal(old)}, {_quote_literal(new)})"
        if set(missing_markers) - set(quoted):
            sql = f"CASE WHEN LTRIM({sql}, '{_VALUE_CHARACTERS}') = '' THEN NULLIF({sql}, '') END"
        return sql

    def _fetch_raw_strings(self, predicate: str) -> list[str]:
        return [
            text
            for text, _ in self.raw_table.fetch_value_counts(
                self.index, predicate, _MAX_RAW_STRINGS
            )
        ]


def _build_identifier(raw_table: RawTable, index: int) -> tuple[str, str]:
    """Return SQL that refers to a column by its exact heading, and a comment on it or "".

    SQLite reads an unknown quoted identifier as a string, so a wrong name raises no error.
    """
    heading = raw_table.source_names[index]
    if index in raw_table.unnamed_columns or heading in raw_table.source_names[:index]:
        identifier = quote_identifier(raw_table.names[index])
        return identifier, f"Column {index + 1} has no unique heading. Load it as {identifier}."
    trimmed = _trim_spaces(heading)
    if (
        trimmed == heading
        or not raw_table.separator
        or re.search(r"/\*|\*/|[\r\n]", heading)  # These would end a comment.
        or trimmed.lower() in (_trim_spaces(s).lower() for s in raw_table.source_names[:index])
    ):
        return quote_identifier(heading), ""
    # DuckDB trims a CSV heading and nests block comments. SQLite does neither.
    return (
        f"/* /* */ {quote_identifier(heading)} -- */ {quote_identifier(trimmed)}\n    ",
        f"The heading of column {index + 1} is padded with spaces. "
        "SQLite reads the padded name below, and DuckDB the trimmed one.",
    )


def _trim_spaces(text: str) -> str:
    return text.strip("".join(char for char in text if unicodedata.category(char) == "Zs"))


def _quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
