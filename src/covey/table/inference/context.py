"""State shared by the inference of all columns: options, column samples and diagnostics."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.errors import InputError
from covey.io.date_formats import looks_like_date
from covey.io.number_formats import find_valid_decimal_separators, looks_like_number
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable, quote_literal
from covey.io.text_normalization import (
    MISSING_TOKENS,
    NUMERIC_MISSING_TOKENS,
    normalize_label,
)
from covey.table.inference import heuristics
from covey.table.inference.batch_queries import BatchedQuery
from covey.table.inference.cyclic_types import are_clock_texts
from covey.table.inference.multilabel import are_code_lists
from covey.table.inference.parse_dates import detect_date_orders
from covey.table.inference.rating_scales import has_anchored_numbers
from covey.table.inference.sentinels import Candidate
from covey.table.inference.vector_types import find_vector_length
from covey.table.schema import Column, ParseSpec
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_PLAIN_NUMBERS = re.compile(r"(?:-?\d+(?:[.,]\d+)?\n)*")
_MAX_SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 500, 20, 50_000
_MAX_FORMAT_CHECKS = 40

# For a chunk of a larger table: the labels that each column had in that table's sample.
SampledLabels = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class ColumnSamples:
    """A sample of each column, and the number and date conventions that the samples imply."""

    texts: list[list[str]]  # Excludes missing values.
    cell_formats: list[str]  # Each column's majority `ParseSpec.cell_format`.
    decimal_separator: str  # "" unless all unambiguous numbers agree.
    date_order: str  # "" unless all unambiguous dates agree.


def sample_columns(raw_table: RawTable, missing_tokens: frozenset[str]) -> ColumnSamples:
    samples, cell_formats = [], []
    separators: set[str] = set()
    orders: set[str] = set()
    for index, non_empty in enumerate(_sample_texts(raw_table)):
        sample = [text for text in non_empty if text.strip().lower() not in missing_tokens]
        cell_format = "number" if raw_table.is_numeric(index) else _detect_cell_format(sample)
        if cell_format == "number" and _are_labels(raw_table.names[index], sample):
            cell_format = "words"
        if cell_format == "date":
            orders |= detect_date_orders(sample)
        elif cell_format == "number":
            for separator in {".", ","}.intersection("".join(sample)) - separators:
                matching_texts = [text for text in sample if separator in text][:_MAX_FORMAT_CHECKS]
                separators |= {*map(find_valid_decimal_separators, matching_texts)} & {".", ","}
        samples.append(sample)
        cell_formats.append(cell_format)
    return ColumnSamples(
        samples, cell_formats, _get_unanimous_value(separators), _get_unanimous_value(orders)
    )


def _sample_texts(raw_table: RawTable) -> list[list[str]]:
    """Return a strided sample of each string column's non-empty cells.

    The sample only proposes a type, which is then checked against all cells.
    """
    text_columns = [
        index for index in range(len(raw_table.names)) if not raw_table.is_numeric(index)
    ]
    sample_size = max(
        _MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(raw_table.names))
    )
    stride = raw_table.row_count // sample_size | 1
    strided_query = BatchedQuery(
        raw_table, lambda batch: batch.fetch_texts(), text_columns, stride=stride
    )
    samples = {
        index: list(filter(str.strip, strided_query.pop_result(index))) for index in text_columns
    }
    min_size = min(_MIN_SAMPLE_ROWS, raw_table.row_count // stride // 2) * (stride > 1)
    sparse_columns = [index for index in text_columns if len(samples[index]) < min_size]
    full_query = BatchedQuery(
        raw_table, lambda batch: batch.select_texts("trim(x) <> ''"), sparse_columns
    )
    samples |= {index: full_query.pop_result(index)[:_MAX_SAMPLE_ROWS] for index in sparse_columns}
    return [samples.get(index, []) for index in range(len(raw_table.names))]


def _detect_cell_format(sample: list[str]) -> str:
    subsample = sample[:: len(sample) // _MAX_FORMAT_CHECKS + 1]
    if _PLAIN_NUMBERS.fullmatch("\n".join([*subsample, ""])):
        return "number"
    if find_vector_length(sample, is_requested=False):
        return "vector"
    if are_clock_texts(sample):
        return "clock"
    counts = Counter(subsample).items()
    for cell_format, matches in [("date", looks_like_date), ("number", looks_like_number)]:
        if sum(count for text, count in counts if matches(text)) > len(subsample) / 2:
            return cell_format
    return "words"


def _are_labels(name: str, sample: list[str]) -> bool:
    """Test for cells that mostly parse as numbers, but would lose their meaning by it."""
    return (
        heuristics.are_numeric_codes(name, sample)
        or are_code_lists(sample)
        or has_anchored_numbers(sample)
    )


def _get_unanimous_value(values: set[str]) -> str:
    return values.pop() if len(values) == 1 else ""


class InferenceContext:
    """The raw table with the requested types, training specs and samples of its columns."""

    def __init__(
        self,
        raw_table: RawTable,
        options: TableOptions,
        training_specs: Mapping[str, ParseSpec],
        sampled_labels: SampledLabels,
    ) -> None:
        self.raw_table = raw_table
        self.options = options
        self.training_specs = training_specs
        self.sampled_labels = sampled_labels
        self.requested_types = {**raw_table.declared_types, **options.kinds}
        self.requested_types.update(
            {name: spec.column_type for name, spec in training_specs.items()}
        )
        self.requested_columns = {*options.columns, *options.weights, options.row_weight}
        self.extra_missing_tokens = frozenset(map(normalize_label, options.missing))
        self.missing_tokens = NUMERIC_MISSING_TOKENS | self.extra_missing_tokens
        self.diagnostics: list[Diagnostic] = []
        self.sentinel_candidates: dict[int, list[Candidate]] = {}  # By column index.
        self.shared_sentinels: frozenset[float] = frozenset()
        self.samples = sample_columns(raw_table, self.missing_tokens)
        self.cell_formats = [
            self._resolve_cell_format(index) for index in range(len(raw_table.names))
        ]
        self.is_missing_sql = _build_is_missing_sql(self.extra_missing_tokens)
        last_bytes = b"" if self.extra_missing_tokens else b"0123456789"  # Of no missing token.
        self._missing_counts = BatchedQuery(
            raw_table,
            lambda batch: batch.count_matches(self.is_missing_sql, last_bytes),
            self.find_columns_with_format(""),
        )

    def get_requested_type(self, index: int) -> str:
        """Return the column's requested type, or "" if it must be inferred."""
        return self.requested_types.get(self.raw_table.names[index], "").partition(":")[0]

    def find_columns_with_format(self, cell_format: str) -> list[int]:
        return [
            index
            for index, column_format in enumerate(self.cell_formats)
            if column_format == cell_format
        ]

    def build_column(
        self,
        index: int,
        spec: ParseSpec,
        values: np.ndarray,
        levels: tuple[str, ...] = (),
        reason: str = "",
    ) -> Column:
        missing_count = np.count_nonzero(
            values < 0 if values.dtype == np.int32 else np.isnan(values)
        )
        get_texts = partial(self.raw_table.fetch_texts, index)
        return Column(spec, values, int(missing_count), get_texts, levels, reason)

    def build_string_column(self, index: int, column_type: str, reason: str) -> Column:
        """Build a column that has raw cells but no parsed values."""
        raw_table = self.raw_table
        if raw_table.sql_types[index] in ("BIGINT", "INTEGER") and not self.extra_missing_tokens:
            missing_count = raw_table.row_count - raw_table.fetch_rows(f"count(c{index})")[0][0]
        else:
            missing_count = self._missing_counts.pop_result(index)
        mean_word_count = heuristics.compute_mean_word_count(self.samples.texts[index])
        get_texts = partial(raw_table.fetch_texts, index)
        return Column(
            ParseSpec(raw_table.names[index], column_type),
            None,
            missing_count,
            get_texts,
            (),
            reason,
            mean_word_count,
        )

    def report_unparsed_cells(
        self, name: str, count: int, any_parsed: bool, cell_format: str, first_row: int = 0
    ) -> None:
        """Record `count` cells that failed to parse, or raise if no cell of the column parsed."""
        if not any_parsed and name not in self.sampled_labels:
            raise InputError(
                f"Column {name!r} must contain {cell_format}s, but none of its cells is one."
            )
        codes = {"date": DiagnosticCode.UNPARSED_DATES, "number": DiagnosticCode.UNPARSED_NUMBERS}
        code = codes.get(cell_format, DiagnosticCode.UNPARSED_CYCLIC)
        arguments = () if cell_format in codes else (cell_format,)
        self.diagnostics.append(Diagnostic(code, name, count, first_row, arguments))

    def describe_constant(self, distinct_count: int, has_missing: bool) -> str:
        reason = "the same wherever it is filled" if has_missing else "the same in every row"
        return (reason if distinct_count else "empty") + ", in the sample" * bool(
            self.raw_table.population_size
        )

    def _resolve_cell_format(self, index: int) -> str:
        """Return the format to parse: a `ParseSpec.cell_format`, or "" to skip parsing."""
        name = self.raw_table.names[index]
        column_type = self.get_requested_type(index)
        detected_format = self.samples.cell_formats[index]
        if column_type in ("text", "id", "constant"):
            return ""
        training_spec = self.training_specs.get(name)
        if column_type in ("number", "location"):
            source_format = training_spec.cell_format if training_spec else detected_format
            return "clock" if (column_type, source_format) == ("number", "clock") else "number"
        if column_type == "date":
            return "number" if detected_format == "number" else "date"
        if training_spec:
            return training_spec.cell_format
        if column_type == "vector":
            return "vector"
        if column_type == "cyclic" and detected_format in ("number", "clock"):
            return detected_format
        if column_type == "multilabel" or name in self.raw_table.declared_orders:
            return "words"
        is_ordered = ":" in self.requested_types.get(name, "")
        return (
            detected_format
            if not column_type or (detected_format == "number" and not is_ordered)
            else "words"
        )


def _build_is_missing_sql(extra_missing_tokens: frozenset[str]) -> str:
    missing_tokens = ", ".join(map(quote_literal, sorted(MISSING_TOKENS | extra_missing_tokens)))
    # Long strings and strings ending in a digit are no default missing tokens: skip lower().
    fast_paths = "WHEN strlen(x) > 100 AND NOT ends_with(x, ' ') THEN false "
    fast_paths += "WHEN ascii(x[-1]) BETWEEN 48 AND 57 THEN false" * (not extra_missing_tokens)
    return (
        f"CASE WHEN x IS NULL THEN true {fast_paths} ELSE lower(trim(x)) IN ({missing_tokens}) END"
    )
