"""Build a table from rows of text, and drop empty rows, empty columns and repeated headers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.io import limits
from covey.io.header_detection import (
    HEAD_ROWS,
    TAIL_ROWS,
    Layout,
    Row,
    count_footer_rows,
    detect_layout,
)
from covey.io.options import TableOptions
from covey.io.temp_directories import create_temp_directory
from covey.io.text_cells import ALL_ROWS, TextCells
from covey.io.text_normalization import WHITESPACE, normalize_text
from covey.io.text_table import TextStorage, TextTable
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_WHITESPACE_BYTES = WHITESPACE.encode()
_MAX_COMPARED_HEADINGS = 8


@contextmanager
def create_temp_path() -> Iterator[Path]:
    """Yield a path in a private temporary directory, which is deleted afterwards."""
    with create_temp_directory() as directory:
        yield directory / "table"


def ingest_grid(rows: Sequence[Row], options: TableOptions) -> TextTable:
    """Detect the layout of a sheet's `rows`, and load its data rows."""
    layout = detect_layout(rows[:HEAD_ROWS], options)
    body = rows[layout.first_data_row :]
    footer_row_count, diagnostics = count_footer_rows(body[1:][-TAIL_ROWS:], body[:HEAD_ROWS])
    layout.diagnostics.extend(diagnostics)
    table = ingest_rows(body[: len(body) - footer_row_count], layout)
    table.may_have_totals = True
    return table


def ingest_rows(rows: Iterable[Row], layout: Layout, keep_empty_rows: bool = False) -> TextTable:
    """Load data rows. Short rows are padded with missing values, and long rows are rejected."""
    validate_layout(layout)
    short_row_numbers: list[int] = []
    cells = TextCells.from_rows(_pad_rows(rows, layout, short_row_numbers), len(layout.names))
    table = ingest_cells(cells, layout, keep_empty_rows)
    if short_row_numbers:
        table.diagnostics.append(
            Diagnostic(
                DiagnosticCode.SHORT_ROWS,
                count=len(short_row_numbers),
                first_row=short_row_numbers[0],
            )
        )
    return table


def validate_layout(layout: Layout) -> None:
    limits.validate_column_count(len(layout.names))
    if not layout.names:
        raise InputError("The table is empty: it has no columns and no rows.")


def ingest_cells(cells: TextCells, layout: Layout, keep_empty_rows: bool = False) -> TextTable:
    """Name the columns of `cells`, and drop the rows and columns that hold no data."""
    table = TextTable(TextStorage(cells), layout.headings)
    table.diagnostics, table.has_header = list(layout.diagnostics), layout.has_header
    table.titles = {
        name: text for name, text in zip(table.names, layout.titles, strict=False) if text
    }
    if keep_empty_rows:  # In-memory rows must stay aligned with their labels.
        return table
    for code, rows in [
        (DiagnosticCode.EMPTY_ROWS, empty_rows := _find_empty_rows(cells)),
        (DiagnosticCode.REPEATED_HEADERS, header_rows := _find_header_rows(cells, layout.names)),
    ]:
        if len(rows):
            table.diagnostics.append(Diagnostic(code, count=len(rows)))
    if len(dropped_rows := np.append(empty_rows, header_rows)):
        table.keep_rows(~np.isin(np.arange(cells.row_count), dropped_rows))
    return table if layout.keep_empty_columns else _drop_empty_columns(table)


def _pad_rows(rows: Iterable[Row], layout: Layout, short_row_numbers: list[int]) -> Iterator[Row]:
    """Yield `rows` with one cell per column, and record those that lack named cells."""
    column_count = len(layout.names)
    for row_number, row in enumerate(rows, layout.first_data_row + 1):
        if len(row) != column_count:
            if column_count > 1 and not any(map(str.strip, row)):
                continue
            if any(map(str.strip, row[column_count:])):
                raise InputError(
                    f"Row {row_number:,} has {len(row):,} cells, but the table has "
                    f"{column_count:,} columns. Quote each cell that contains the "
                    "separator, or pass --separator or --skip-rows."
                )
            lacks_only_unnamed = layout.has_header and not any(layout.names[len(row) :])
            if 0 < len(row) < column_count and not lacks_only_unnamed:
                short_row_numbers.append(row_number)
            row = [*row[:column_count], *[""] * (column_count - len(row))]
        yield row


def _find_empty_rows(cells: TextCells) -> Ints:
    """Return the rows that hold only whitespace. Their first and last bytes rule most out."""
    ranges = cells.get_row_ranges()
    rows = np.flatnonzero(ranges.starts_with_any(_WHITESPACE_BYTES))
    rows = rows[ranges[rows].ends_with_any(_WHITESPACE_BYTES)]
    is_blank = np.array([not text.strip(WHITESPACE) for text in ranges[rows].decode_texts()], bool)
    return np.append(rows[is_blank], np.flatnonzero(ranges.lengths == 0))


def _find_header_rows(cells: TextCells, names: list[str]) -> Ints:
    """Return the rows that repeat the header, as in concatenated files."""
    headings = [(index, name) for index, name in enumerate(names) if name][:_MAX_COMPARED_HEADINGS]
    if len(headings) < 2 or all(name.isdigit() for _, name in headings):
        return np.empty(0, np.int64)
    rows = None
    for index, name in headings:  # The length and the last byte rule out most rows.
        column, encoded = cells.get_ranges(ALL_ROWS if rows is None else rows, index), name.encode()
        matches = np.flatnonzero(column.lengths >= len(encoded))
        matches = matches[column[matches].ends_with_any(encoded[-1:] + _WHITESPACE_BYTES)]
        rows = matches if rows is None else rows[matches]
    assert rows is not None
    for index, name in headings:
        texts = cells.get_ranges(rows, index).decode_texts()
        rows = rows[np.array([text.strip() == name for text in texts], bool)]
    return rows


def _drop_empty_columns(table: TextTable) -> TextTable:
    """Drop the columns that have neither a name nor a value."""
    indices = np.array(sorted(table.unnamed_columns), np.int64)
    if table.row_count:  # The first row eliminates most candidates.
        first_texts = table.cells.get_ranges(slice(1), indices).decode_texts()
        indices = indices[np.array([not normalize_text(text) for text in first_texts], bool)]
    empty_indices = {
        index
        for index in indices.tolist()
        if not any(map(normalize_text, table.fetch_sample(index)))
    }
    if len(empty_indices) in (0, len(table.names)):
        return table
    kept_indices, names = sorted({*range(len(table.names))} - empty_indices), table.source_names
    table.keep_columns(kept_indices)
    return replace(table, names=[names[index] for index in kept_indices])
