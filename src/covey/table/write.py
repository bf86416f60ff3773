"""Output of the input rows, unchanged and in order, with result columns appended."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from covey.compute import threads
from covey.errors import InputError
from covey.io import limits
from covey.io.csv_writer import can_append, write_csv
from covey.io.formula_escaping import build_is_formula_sql, escape_cells, escape_formula
from covey.io.raw_table import Database, RawTable, has_time_zone, quote_identifier, quote_literal
from covey.io.text_table import TextTable
from covey.table.inference.batch_queries import BatchedQuery
from covey.table.schema import Table

# Values, or a pair of integer codes and their labels, where code -1 is an empty cell. Values and
# codes are an array or a SQL expression over the raw table.
OutputColumn = np.ndarray | str | tuple[np.ndarray | str, Sequence[str]]

# The OR of these bits over a column's cells determines its type. The bits above them record which
# counts of decimal places occur.
_INTEGER_BIT, _FLOAT_BIT, _DATE_BIT, _TEXT_BIT, _TRAILING_ZERO_BIT = 1, 2, 4, 8, 16
_DECIMAL_PLACES_SHIFT = 5
_INTEGER_PATTERN = "0|-?[1-9][0-9]{0,14}"
_DECIMAL_PATTERN = r"-?(0|[1-9][0-9]{0,14})\.[0-9]{1,40}"
# Excludes codes such as 1E3, which no program writes for a number.
_SCIENTIFIC_PATTERN = r"-?[0-9](\.[0-9]+[eE][-+]?|[eE][-+])[0-9]{1,3}"
_MAX_SIGNIFICANT_DIGITS = 17  # Of a float64.
_ROWS_PER_PART = 200_000
_MAX_GROUP_ROWS, _GROUP_BYTES = 122_880, 16_000_000  # Of a Parquet row group.
_MAX_ESCAPED_COLUMNS, _MAX_PRESCAN_ROWS = 200, 5000
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767


def write_labels(
    table: Table,
    output_columns: Mapping[str, OutputColumn],
    path: str | os.PathLike[str],
    row_bytes: float = 0,
) -> None:
    """Write `table` and `output_columns` as CSV, Parquet or xlsx, by the suffix of `path`.

    `row_bytes`, the size of a row in memory, limits the Parquet row groups, which are buffered.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet", ".xlsx"):
        raise InputError(f"The labels file must end in .csv, .parquet or .xlsx, not {path.name}.")
    if table.matrix is not None and len(table.columns) > limits.MAX_COLUMNS:
        # Write row numbers instead of the input columns.
        table = replace(table, columns={})
        raw_table = RawTable.from_query(Database(), f"FROM range(1, {len(table) + 1})", ["row"])
    else:
        raw_table = table.get_raw_table()
    escape = escape_formula if suffix == ".csv" else str
    names = [
        escape(name)
        for name in (*rename_colliding_columns(raw_table.names, output_columns), *output_columns)
    ]
    output_expressions, arrays = build_output_expressions(
        output_columns.values(), len(table), escape
    )
    is_appendable = len(arrays) == len(output_columns) and all(map(can_append, arrays.values()))
    if suffix == ".csv" and isinstance(raw_table, TextTable) and is_appendable:
        added_columns = [
            (values, list(map(escape, column[1]))) if isinstance(column, tuple) else values
            for values, column in zip(arrays.values(), output_columns.values(), strict=True)
        ]
        cells = escape_cells(raw_table, _find_formula_candidates(table, raw_table))
        write_csv(cells, names, added_columns, path)
        return
    expressions = (
        _build_csv_expressions(table, raw_table)
        if suffix == ".csv"
        else _build_typed_expressions(table, raw_table)
    ) + output_expressions
    select_list = ", ".join(
        f"{expression} AS {quote_identifier(name)}"
        for expression, name in zip(expressions, names, strict=True)
    )
    if suffix == ".csv" and arrays and len(table) > _ROWS_PER_PART:
        _write_csv_parallel(raw_table, select_list, arrays, path)
        return
    if suffix == ".xlsx":
        validate_sheet_size(raw_table.row_count, len(names))
    with raw_table.join_arrays(arrays) as (database, from_clause):
        query = f"SELECT {select_list} FROM {from_clause}"
        if suffix == ".xlsx":
            _write_sheet(database, query, names, path)
        elif suffix == ".csv":
            database.export_query(query, path, "FORMAT csv")
        else:
            # DuckDB's ROW_GROUP_SIZE_BYTES does not preserve the row order.
            group_rows = min(_MAX_GROUP_ROWS, 1 + int(_GROUP_BYTES / max(row_bytes, 1)))
            database.export_query(query, path, f"FORMAT parquet, ROW_GROUP_SIZE {group_rows}")


def _write_csv_parallel(
    raw_table: RawTable, select_list: str, arrays: dict[str, np.ndarray], path: Path
) -> None:
    """Write row ranges concurrently and concatenate them: a positional join is single-threaded."""
    part_size = max(_ROWS_PER_PART // 2, -(-raw_table.row_count // threads.get_thread_count()))
    with TemporaryDirectory(dir=path.parent) as directory:

        def write_part(start: int, stop: int) -> Path:
            part, database = Path(directory, str(start)) if start else path, raw_table.database
            from_clause = f"(FROM cells WHERE rowid BETWEEN {start} AND {stop - 1})"
            from_clause += " POSITIONAL JOIN added"
            with database.register_view(
                "added", {name: array[start:stop] for name, array in arrays.items()}
            ):
                database.export_query(
                    f"SELECT {select_list} FROM {from_clause}",
                    part,
                    f"FORMAT csv, HEADER {not start}",
                )
            return part

        parts = threads.map_spans(write_part, raw_table.row_count, part_size)[1:]
        with path.open("ab") as output_file:
            for part in parts:
                with part.open("rb") as file:
                    shutil.copyfileobj(file, output_file, 1 << 20)


def build_output_expressions(
    output_columns: Iterable[OutputColumn], row_count: int, escape: Callable[[str], str] = str
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return a SQL expression for each output column, and the arrays that they reference."""
    expressions, arrays = [], {}
    for position, column in enumerate(output_columns):
        values, labels = column if isinstance(column, tuple) else (column, None)
        expression = values if isinstance(values, str) else f"a{position}"
        if not isinstance(values, str):
            if len(values) != row_count:
                raise ValueError(
                    f"Expected {row_count} values per output column, got {len(values)}."
                )
            arrays[expression] = np.ascontiguousarray(values)
        if labels is not None:
            choices = ", ".join(quote_literal(escape(label)) for label in labels)
            expression = f"([{choices}]::VARCHAR[])[({expression})::BIGINT + 1]"
        expressions.append(expression)
    return expressions, arrays


def validate_sheet_size(row_count: int, column_count: int) -> None:
    """Raise if the dimensions exceed the limits of an xlsx worksheet."""
    if row_count > _MAX_SHEET_ROWS or column_count > _MAX_SHEET_COLUMNS:
        raise InputError(
            f"An xlsx sheet holds at most {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} "
            f"columns, but the table has {row_count:,} and {column_count:,}. "
            "Write CSV or Parquet instead."
        )


def rename_colliding_columns(
    names: list[str], output_columns: Mapping[str, OutputColumn]
) -> list[str]:
    """Append `_input` to input column names that collide with output column names."""
    output_names = {name.casefold() for name in output_columns}
    used_names = output_names | {name.casefold() for name in names}
    result = []
    for name in names:
        if name.casefold() in output_names:
            while name.casefold() in used_names:
                name += "_input"
            used_names.add(name.casefold())
        result.append(name)
    return result


def _find_formula_candidates(table: Table, raw_table: RawTable) -> list[int]:
    """Return the indices of the columns that may contain a spreadsheet formula."""
    return [
        index
        for index, column in enumerate(table.columns.values())
        if not raw_table.has_plain_numbers(index)
        and (column.parse_spec.cell_format == "words" or column.missing_count)
    ]


def _build_csv_expressions(table: Table, raw_table: RawTable) -> list[str]:
    candidates = _find_formula_candidates(table, raw_table)
    # Scanning a few rows is faster than planning a query with many escape expressions.
    if len(candidates) > _MAX_ESCAPED_COLUMNS and raw_table.row_count < _MAX_PRESCAN_ROWS:
        query = BatchedQuery(
            raw_table,
            lambda batch: batch.compute_bit_masks(
                f"coalesce({build_is_formula_sql('x')}, false)::INT"
            ),
            candidates,
        )
        candidates = [index for index in candidates if query.pop_result(index)]
    expressions = _build_cell_expressions(raw_table)
    for index in candidates:
        text = raw_table.build_text_sql(index)
        expressions[index] = (
            f"CASE WHEN {build_is_formula_sql(text)} THEN '''' || {text} ELSE {text} END"
        )
    return expressions


def _build_cell_expressions(raw_table: RawTable) -> list[str]:
    """Build SQL for each column's cells. Durations become days, which every format can store."""
    return [
        raw_table.build_number_sql(index)
        if sql_type == "INTERVAL"
        else raw_table.build_column_sql(index)
        for index, sql_type in enumerate(raw_table.sql_types)
    ]


def _build_typed_expressions(table: Table, raw_table: RawTable) -> list[str]:
    """Build SQL that casts string columns to numbers or dates where the cast is lossless."""
    expressions, columns = _build_cell_expressions(raw_table), list(table.columns.values())
    string_columns = [
        index
        for index, column in enumerate(columns)
        if raw_table.sql_types[index] == "VARCHAR"
        and column.parse_spec.cell_format != "words"
        and column.parse_spec.decimal_separator != ","
    ]
    # The mask reads its cell several times, so only padded cells are trimmed.
    mask_sql = (
        f"CASE WHEN starts_with(x, ' ') OR ends_with(x, ' ') "
        f"THEN {_build_format_mask_sql('trim(x)')} ELSE {_build_format_mask_sql('x')} END"
    )
    query = BatchedQuery(raw_table, lambda batch: batch.compute_bit_masks(mask_sql), string_columns)
    for index in string_columns:
        is_quantity = columns[index].column_type in ("number", "location")
        if sql_type := _choose_sql_type(query.pop_result(index), is_quantity):
            text = expressions[index]
            text = text if raw_table.has_plain_numbers(index) else f"trim({text})"
            expressions[index] = f"TRY_CAST({text} AS {sql_type})"  # Only blanks fail.
    return expressions


def _build_format_mask_sql(text: str) -> str:
    """Build SQL for the format bits of the cell `text`."""
    decimal_places = f"(strlen({text}) - strpos({text}, '.'))"
    digit_count = f"strlen(replace(trim({text}, '-0.'), '.', ''))"
    return f"""CASE WHEN coalesce({text}, '') = '' THEN 0
        WHEN regexp_full_match({text}, '{_INTEGER_PATTERN}') THEN {_INTEGER_BIT}
        WHEN regexp_full_match({text}, '{_DECIMAL_PATTERN}') THEN CASE
            WHEN strlen({text}) > {_MAX_SIGNIFICANT_DIGITS}
                AND {digit_count} > {_MAX_SIGNIFICANT_DIGITS} THEN {_TEXT_BIT}
            ELSE {_FLOAT_BIT} + ({1 << _DECIMAL_PLACES_SHIFT}::BIGINT << {decimal_places})
                + if(ends_with({text}, '0') AND NOT ends_with({text}, '.0'),
                    {_TRAILING_ZERO_BIT}, 0) END
        WHEN regexp_full_match({text}, '{_SCIENTIFIC_PATTERN}')
            AND isfinite(TRY_CAST({text} AS DOUBLE)) THEN {_FLOAT_BIT}
        WHEN regexp_full_match({text}, '[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}')
            AND TRY_CAST({text} AS DATE) IS NOT NULL THEN {_DATE_BIT}
        ELSE {_TEXT_BIT} END"""


def _choose_sql_type(mask: int, is_quantity: bool) -> str:
    """Return the type for a column whose format bits are `mask`, or "" to keep it as text."""
    if mask & (_DATE_BIT | _TEXT_BIT) or not mask:
        return "DATE" if mask == _DATE_BIT else ""
    # Trailing zeros are padding in 1.10 and 1.25, but may distinguish 1.10 from 1.1.
    has_fixed_places = (mask >> _DECIMAL_PLACES_SHIFT).bit_count() == 1
    if mask & _TRAILING_ZERO_BIT and not (is_quantity and has_fixed_places):
        return ""
    return "DOUBLE" if mask & _FLOAT_BIT else "BIGINT"


def _write_sheet(database: Database, query: str, names: list[str], path: Path) -> None:
    import xlsxwriter

    sql_types = [row[1] for row in database.execute_sql(f"DESCRIBE {query}").fetchall()]
    expressions = [
        quote_identifier(name) + _build_sheet_cast_sql(sql_type)
        for name, sql_type in zip(names, sql_types, strict=True)
    ]
    result = database.execute_sql(f"SELECT {', '.join(expressions)} FROM ({query})")
    batches = iter(lambda: result.fetchmany(10_000), [])
    with TemporaryDirectory(dir=path.absolute().parent, ignore_cleanup_errors=True) as directory:
        workbook = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": directory})
        _fill_sheet(workbook, chain([names], chain.from_iterable(batches)))
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # Unwrap the OSError.


def _build_sheet_cast_sql(sql_type: str) -> str:
    """Return a cast that removes the time zone, which xlsx cannot store. Timestamps are in UTC."""
    if not has_time_zone(sql_type):
        return ""
    is_timestamp = sql_type.startswith("TIMESTAMP") and not sql_type.endswith("]")
    return "::TIMESTAMPTZ::TIMESTAMP" if is_timestamp else "::VARCHAR"


def _fill_sheet(workbook: Any, rows: Iterable[Sequence[Any]]) -> None:
    sheet = workbook.add_worksheet("labels")
    sheet.freeze_panes(1, 0)
    date_format, datetime_format = (
        workbook.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss")
    )
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            if isinstance(cell, date) and cell.year >= 1900:
                sheet.write_datetime(
                    row_index,
                    column_index,
                    cell,
                    date_format if type(cell) is date else datetime_format,
                )
            elif cell is not None:
                _write_cell(sheet, row_index, column_index, cell)


def _write_cell(sheet: Any, row_index: int, column_index: int, cell: Any) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row_index, column_index, cell)
    elif isinstance(cell, int | float | Decimal) and _is_representable_in_sheet(cell):
        sheet.write_number(row_index, column_index, cell)
    elif len(text := str(cell)) > _MAX_SHEET_CELL_LENGTH:
        raise InputError(
            f"Row {row_index:,} has a cell longer than the xlsx limit of "
            f"{_MAX_SHEET_CELL_LENGTH:,} characters. Write CSV or Parquet instead."
        )
    else:
        sheet.write_string(row_index, column_index, text)


def _is_representable_in_sheet(number: Any) -> bool:
    """Return False for infinity and for integers over 15 digits, which xlsx would round."""
    return abs(number) < (np.inf if isinstance(number, float) else 1e15)
