"""Parsing of numeric columns: decimal separators, units and missing values."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.io.number_formats import detect_number_format, find_valid_decimal_separators
from covey.io.raw_table import RawTable
from covey.io.text_normalization import normalize_label
from covey.table.inference.batch_queries import (
    BatchedQuery,
    ColumnBatch,
    PartialParse,
    PatternGroup,
    create_batch,
    group_by_digit_pattern,
)
from covey.table.inference.rating_scales import is_nonresponse
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_count

FRACTION_UNIT = "fractions of 1"
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)")
# Excludes 0: a leading 0 rules out a thousands separator.
_INTERCHANGEABLE_DIGITS = b"123456789"
_NATIVE = "typed"
_SORTED_BATCH_CELLS = 100_000
# SQL fast path for each decimal separator. If it is unknown (""), only integers are cast.
_CAST_SQL = {
    _NATIVE: "x",
    ".": "TRY_CAST(x AS DOUBLE)",
    ",": "CASE WHEN NOT contains(x, '.') THEN TRY_CAST(replace(x, ',', '.') AS DOUBLE) END",
    "": "CASE WHEN NOT contains(x, '.') THEN TRY_CAST(x AS DOUBLE) END",
}


type ValueCounts = tuple[Floats, Ints]  # The sorted distinct values other than NaN, and counts.


@dataclass
class ParsedNumbers:
    """A column's parsed values, with details of the cells that failed to parse."""

    values: Floats
    decimal_separator: str
    unparsed_count: int = 0  # Non-empty cells that are neither numbers nor missing tokens.
    unparsed_row: int = 0  # 1-based row number of an example.
    distinct_unparsed_count: int = 0
    are_nonresponses: bool = False  # Whether all unparsed cells are like "Don't know".
    diagnostics: list[Diagnostic] = field(default_factory=list)
    units: tuple[str, ...] = ()  # Currencies and other units in the cells.
    is_abbreviated: bool = False  # Has a k or M suffix and no unit.
    value_counts: ValueCounts | None = None  # If they were computed with those of other columns.


@dataclass(frozen=True)
class DecimalHint:
    """A column's expected decimal separator."""

    separator: str
    is_certain: bool  # If False, the column's cells can override it.


class NumberParser:
    """Parses numeric columns in batches, and falls back to Python for formatted numbers."""

    def __init__(
        self,
        raw_table: RawTable,
        hints: Mapping[int, DecimalHint],
        missing_tokens: frozenset[str],
        counts_values: bool,
    ) -> None:
        self._raw_table, self._hints, self._missing_tokens = raw_table, hints, missing_tokens
        expected = defaultdict(list)
        for index in hints:
            expected[self._choose_initial_mode(index)].append(index)
        self._queries = {
            mode: BatchedQuery(
                raw_table,
                partial(_parse_batch, mode, counts_values),
                expected[mode],
                as_numbers=mode == _NATIVE,
                uses_kernel=True,
            )
            for mode in _CAST_SQL
        }

    def parse_column(self, index: int) -> ParsedNumbers:
        mode, hint = self._choose_initial_mode(index), self._hints[index]
        parsed, value_counts = self._queries[mode].pop_result(index)
        decimal_separator = "" if mode == _NATIVE else mode or "."
        if not parsed.unparsed_texts:
            return ParsedNumbers(parsed.values, decimal_separator, value_counts=value_counts)
        patterns = group_by_digit_pattern(parsed.unparsed_texts, _INTERCHANGEABLE_DIGITS)
        if (
            decimal_separator
            and not hint.is_certain
            and any(_contradicts_hint(texts[0], hint) for _, texts in patterns)
        ):
            decimal_separator = _infer_decimal_separator(self._raw_table, index, hint.separator)
            if mode not in ("", decimal_separator):
                batch = create_batch(self._raw_table, [index])
                (parsed,) = batch.parse_values(_CAST_SQL[decimal_separator], decimal_separator)
                patterns = group_by_digit_pattern(parsed.unparsed_texts, _INTERCHANGEABLE_DIGITS)
        return self._parse_remaining_cells(index, parsed, patterns, decimal_separator)

    def _choose_initial_mode(self, index: int) -> str:
        if self._raw_table.is_numeric(index):
            return _NATIVE
        # In a semicolon-delimited file, 1.234 may contain a thousands separator.
        return self._hints[index].separator or ("" if self._raw_table.separator == ";" else ".")

    def _parse_remaining_cells(
        self, index: int, parsed: PartialParse, patterns: list[PatternGroup], decimal_separator: str
    ) -> ParsedNumbers:
        """Parse the cells that SQL could not, and count the infinite and invalid ones."""
        result, values = ParsedNumbers(parsed.values, decimal_separator), parsed.values
        units, bound_count, invalid_counts = set[str](), 0, Counter[str]()
        is_unitless = np.ones(len(values), bool)
        for indices, texts in patterns:
            rows = parsed.unparsed_rows[indices]
            if number_format := detect_number_format(texts[0], decimal_separator or "."):
                values[rows] = number_format.parse_values(texts)
                is_unitless[rows] = not number_format.units
                units |= number_format.units
                bound_count += len(rows) * number_format.is_censored
                result.is_abbreviated |= bool(number_format.exponent and not number_format.units)
            elif _INFINITE.fullmatch(normalize_label(texts[0])):
                values[rows] = np.inf
            else:
                invalid_counts.update(texts)
        if units == {"%"} and are_fractions(values[is_unitless]) and (np.abs(values) > 1).any():
            units.add(FRACTION_UNIT)
        result.units = tuple(sorted(units))

        name = self._raw_table.names[index]
        if infinite_count := int(np.isinf(values).sum()):
            values[np.isinf(values)] = np.nan
            result.diagnostics.append(
                Diagnostic(DiagnosticCode.INFINITE_VALUES, name, infinite_count)
            )
        if bound_count:
            result.diagnostics.append(Diagnostic(DiagnosticCode.CENSORED_VALUES, name, bound_count))
        if unparsed_texts := [
            text for text in invalid_counts if normalize_label(text) not in self._missing_tokens
        ]:
            example = min(unparsed_texts, key=lambda text: (-invalid_counts[text], text))
            row = parsed.unparsed_rows[parsed.unparsed_texts.index(example)]
            result.unparsed_count = sum(invalid_counts[text] for text in unparsed_texts)
            result.distinct_unparsed_count = len(unparsed_texts)
            result.are_nonresponses = all(map(is_nonresponse, unparsed_texts))
            result.unparsed_row = int(row) + 1 + self._raw_table.first_row
        return result


def _parse_batch(
    mode: str, counts_values: bool, batch: ColumnBatch
) -> list[tuple[PartialParse, ValueCounts | None]]:
    """Parse `batch`. If `counts_values`, also count the values of each fully parsed column."""
    parses = batch.parse_values(_CAST_SQL[mode], mode)
    complete = [parse.values for parse in parses if counts_values and not parse.unparsed_texts]
    batch_size = _SORTED_BATCH_CELLS // (len(parses[0].values) + 1) + 1
    value_counts = chain.from_iterable(
        threads.map_spans(
            lambda start, stop: count_values(complete[start:stop]), len(complete), batch_size
        )
    )
    return [(parse, None if parse.unparsed_texts else next(value_counts, None)) for parse in parses]


def count_values(columns: list[Floats]) -> list[ValueCounts]:
    """Count the values of equally long `columns`, with one sort for all."""
    values = np.array(columns)
    values.sort()
    is_first = np.ones(values.shape, np.bool_)
    np.not_equal(values[:, 1:], values[:, :-1], out=is_first[:, 1:])
    starts = np.flatnonzero(is_first)
    distinct, counts = values.take(starts), np.diff(starts, append=values.size)
    if not (is_number := ~np.isnan(distinct)).all():
        starts, distinct, counts = starts[is_number], distinct[is_number], counts[is_number]
    bounds = starts.searchsorted(np.arange(len(columns) + 1) * values.shape[1]).tolist()
    return [(distinct[start:stop], counts[start:stop]) for start, stop in pairwise(bounds)]


def are_fractions(values: Floats) -> bool:
    """Test whether `values` could be percentages written as fractions of 1."""
    return bool((values > np.floor(values)).any()) and not (np.abs(values) > 1).any()


def _contradicts_hint(text: str, hint: DecimalHint) -> bool:
    valid_separators = find_valid_decimal_separators(text) if "." in text or "," in text else ""
    return bool(valid_separators) and (not hint.separator or hint.separator not in valid_separators)


def _infer_decimal_separator(raw_table: RawTable, index: int, default_separator: str) -> str:
    """Infer the decimal separator from all cells; `default_separator` resolves ambiguity."""
    name, counts, ambiguous_texts = raw_table.names[index], Counter[str](), []
    texts_with_separator = [
        text for text in raw_table.fetch_texts(index) if "." in text or "," in text
    ]
    for _, texts in group_by_digit_pattern(texts_with_separator, _INTERCHANGEABLE_DIGITS):
        counts[valid_separators := find_valid_decimal_separators(texts[0])] += len(texts)
        ambiguous_texts += [min(texts)] * (valid_separators == ".,")
    point_count, comma_count = counts["."], counts[","]
    if point_count and comma_count:
        raise InputError(
            f"Column {name!r} has {format_count(point_count, 'number')} with a decimal point and "
            f"{comma_count:,} with a decimal comma. Make them consistent, or pass --decimal to "
            "choose one separator: cells with the other become missing values."
        )
    if point_count or comma_count:
        return "." if point_count else ","
    if default_separator or not ambiguous_texts:
        return default_separator or "."
    example = min(ambiguous_texts)
    # A comma delimiter, $ and £ imply a decimal point.
    implies_point = raw_table.separator == "," or re.search("[$£]", example)
    if implies_point or ("," not in "".join(ambiguous_texts) and raw_table.separator != ";"):
        return "."
    raise InputError(
        f"In column {name!r}, {example.strip()!r} could have a thousands or a decimal separator. "
        "Specify the decimal separator: --decimal . or --decimal ,"
    )
