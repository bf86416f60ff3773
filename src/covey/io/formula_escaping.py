"""The apostrophe that keeps a spreadsheet from evaluating a cell of a CSV labels file."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from covey.compute import threads
from covey.io import text_cells
from covey.io.number_formats import CURRENCY
from covey.io.raw_table import quote_literal
from covey.io.text_cells import CellRanges, TextCells
from covey.io.text_table import TextTable, evaluate_cells

OUTPUT_COLUMNS = frozenset({"cluster", "cluster_name", "confidence", "unusual"})
# Both are also used in DuckDB queries, so they must be valid RE2.
_FORMULA_PATTERN = r"^\s*[=+@-]|^[\t\r]"
_INERT_PATTERN = (
    rf"\s*[-+][-+/]*\s*|\s*[-+]{CURRENCY}?[0-9.,]+([eE][-+]?[0-9]+)?\s*(%|{CURRENCY})?\s*"
)
_ESCAPE_PREFIX = re.compile(rb"'[\s=+@-]")
_FIRST_BYTES = b"\t\n\r +-=@"  # Of a formula.


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = re.match(_FORMULA_PATTERN, text) and not re.fullmatch(_INERT_PATTERN, text)
    return "'" + text if is_formula else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if escape_formula(text[1:]) == text else text


def is_labels_header(names: Collection[str]) -> bool:
    """Return whether `names` include the columns that a labels file appends."""
    return OUTPUT_COLUMNS.issubset(names)


def may_have_escapes(data: bytes | memoryview) -> bool:
    return _ESCAPE_PREFIX.search(data) is not None


def build_is_formula_sql(text: str) -> str:
    """Build SQL that tests `text` for a spreadsheet formula, checking the first character first."""
    return (
        f"CASE WHEN ascii({text}) IN {tuple(_FIRST_BYTES)} "
        f"THEN regexp_matches({text}, {quote_literal(_FORMULA_PATTERN)}) "
        f"AND NOT regexp_full_match({text}, {quote_literal(_INERT_PATTERN)}) END"
    )


def escape_cells(table: TextTable, indices: Sequence[int]) -> TextCells:
    """Return the cells with `escape_formula` applied to the columns `indices`."""
    counted = table.storage.value_counts
    indices = [
        index
        for index in indices
        if index not in counted or counted[index][0].starts_with_any(_FIRST_BYTES).any()
    ]
    formulas = _select_formulas(_select_by_first_byte(table.cells, indices, _FIRST_BYTES))
    return table.cells.prepend_byte(formulas, ord("'")) if len(formulas) else table.cells


def unescape_cells(table: TextTable) -> TextCells:
    """Return the cells with `unescape_formula` applied to all columns."""
    cells = _select_by_first_byte(table.cells, range(len(table.names)), b"'")
    formulas = _select_formulas(CellRanges(cells.data, cells.starts + 1, cells.stops))
    return table.cells.remove_first_byte(
        CellRanges(cells.data, formulas.starts - 1, formulas.stops)
    )


def _select_by_first_byte(cells: TextCells, indices: Sequence[int], members: bytes) -> CellRanges:
    def select_cells(start: int, stop: int) -> CellRanges:
        ranges = cells.get_ranges(slice(start, stop), np.array(indices, np.int64))
        return ranges[ranges.starts_with_any(members)]

    span_size = text_cells.BLOCK_BYTES // (4 * cells.column_count) + 1
    parts = threads.map_spans(select_cells, max(cells.row_count, 1), span_size)
    starts, stops = zip(*((part.starts, part.stops) for part in parts), strict=True)
    return CellRanges(cells.data, np.concatenate(starts), np.concatenate(stops))


def _select_formulas(cells: CellRanges) -> CellRanges:
    condition = f"coalesce({build_is_formula_sql('x')}, false)"
    return cells[evaluate_cells(condition, cells)] if len(cells) else cells
