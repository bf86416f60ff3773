"""Detection of total and subtotal rows by checking their sums.

A labeled total in the last row is removed earlier, with the footer.
"""

import math
import re
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.io.header_detection import TOTAL_WORDS
from covey.io.raw_table import RawTable, quote_literal
from covey.table.schema import Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_MIN_TERM_COUNT = 6  # Fewer terms can match by coincidence.
_RELATIVE_TOLERANCE = 1e-4
_MIN_ODDS = 100  # Required odds against a coincidental match.
_MAX_COLUMNS = 50
_MAX_SUBTOTAL_ROWS = 100_000  # Longer tables are not reports with subtotals.
_MAX_PRESCAN_ROWS = 20_000  # Searching these in Python takes less time than starting DuckDB.
_TOTAL_LABEL_PATTERN = quote_literal(rf"(?i)(^|\PL){TOTAL_WORDS}(\PL|$)")


def drop_total_rows(table: Table) -> RawTable | None:
    """Return the raw table without totals and subtotals, or None if there are none."""
    raw_table = table.get_raw_table()
    amounts = [
        column.values for column in table.columns.values() if column.column_type == "number"
    ][:_MAX_COLUMNS]
    if not (raw_table.may_have_totals and amounts and raw_table.row_count > 3):
        return None
    labeled_rows = _find_labeled_rows(table, raw_table)
    total_rows = _find_subtotal_rows(amounts, labeled_rows)
    for end in {0, raw_table.row_count - 1} - {*total_rows}:
        excluded_rows = [*total_rows, end]
        if _is_total_row(amounts, end, excluded_rows, is_labeled=end in labeled_rows):
            total_rows.append(end)
    if not total_rows:
        return None
    raw_table.keep_rows(~np.isin(np.arange(raw_table.row_count), total_rows))
    diagnostic = Diagnostic(
        DiagnosticCode.TOTAL_ROWS, count=len(total_rows), first_row=min(total_rows) + 1
    )
    return replace(
        raw_table, names=raw_table.source_names, diagnostics=[*raw_table.diagnostics, diagnostic]
    )


def _find_labeled_rows(table: Table, raw_table: RawTable) -> list[int]:
    """Find rows with a word such as "total" in a string column among the first four columns."""
    cell_formats = [column.parse_spec.cell_format for column in table.columns.values()]
    indices = [index for index, name in enumerate(cell_formats[:4]) if name == "words"]
    if not indices or raw_table.row_count > _MAX_SUBTOTAL_ROWS:
        return []
    if raw_table.row_count <= _MAX_PRESCAN_ROWS:
        texts = (text[:80] for index in indices for text in set(raw_table.fetch_texts(index)))
        if not re.search(TOTAL_WORDS, "\n".join(texts), re.IGNORECASE):
            return []
    condition = " OR ".join(
        f"(strlen({text}) < 80 AND regexp_matches({text}, {_TOTAL_LABEL_PATTERN}))"
        for text in map(raw_table.build_text_sql, indices)
    )
    query = f"SELECT rowid FROM subset WHERE {condition}"
    return sorted(row for (row,) in raw_table.fetch_subset(query, indices))


def _find_subtotal_rows(amounts: list[Floats], labeled_rows: list[int]) -> list[int]:
    """Return the labeled rows that equal the sum since the previous one, if a majority do."""
    if not labeled_rows or len(labeled_rows) > len(amounts[0]) / 2:
        return []
    rows, starts = np.array(labeled_rows), np.append(0, np.add(labeled_rows[:-1], 1)).astype(int)
    any_match, sums = np.zeros(len(rows), bool), []
    for values in amounts:
        cumulative_sums = np.append(0, np.nancumsum(values))
        matches = _match_sums(values[rows], cumulative_sums[rows] - cumulative_sums[starts])
        any_match |= matches
        sums += values[rows[matches & (rows - starts > 1)]].tolist()
    return rows[any_match].tolist() if any_match.mean() > 0.5 and _is_significant(sums) else []


def _is_total_row(
    amounts: list[Floats], row: int, excluded_rows: list[int], is_labeled: bool
) -> bool:
    """Test whether `row` holds the column sums of the rows not in `excluded_rows`.

    A labeled row needs one matching sum. An unlabeled row needs two, and half of its values.
    """
    non_missing = [values for values in amounts if not np.isnan(values[row])]
    sums = []
    for values in non_missing:
        # Early exit: a larger value among the first rows rules out a total.
        if len(values) > 1000 and (np.abs(values[1:100]) > abs(values[row])).any():
            continue
        terms = np.nan_to_num(np.delete(values, excluded_rows))
        # In 1, 2, 4, ... each term is nearly the sum of the previous ones.
        is_doubling = values[row] == 2 * terms.max()
        is_eligible = is_labeled or (np.count_nonzero(terms) >= _MIN_TERM_COUNT and not is_doubling)
        if is_eligible and _match_sums(values[row], terms.sum()):
            sums.append(values[row])
    return len(sums) >= (1 if is_labeled else max(2, len(non_missing) / 2)) and _is_significant(
        sums
    )


def _is_significant(sums: list[float]) -> bool:
    """Test the matches against chance: an integer n equals a sum with probability about 1/n."""
    odds = (abs(value) if value == round(value) else _MIN_ODDS for value in map(float, sums))
    return math.prod(odds) >= _MIN_ODDS


def _match_sums(stated: Floats, sums: Floats | np.floating) -> Floats:
    return (np.abs(stated - sums) <= _RELATIVE_TOLERANCE * np.abs(sums)) & (sums != 0)
