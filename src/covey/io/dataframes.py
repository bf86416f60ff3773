"""Readers for typed sources: data frames, arrays, lists, Parquet and JSON."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io import limits
from covey.io.frame_table import FrameTable
from covey.io.header_detection import HEAD_ROWS, Layout, detect_layout
from covey.io.ingest import ingest_rows
from covey.io.options import TableOptions
from covey.io.raw_table import (
    Database,
    RawTable,
    build_parquet_scan_sql,
    deduplicate_names,
    quote_identifier,
    quote_literal,
    quote_path,
)
from covey.io.survey_headers import SurveyHeader, parse_survey_header

# By default, DuckDB infers one MAP column from objects with many or rare keys.
_JSON_SETTINGS = (
    ", sample_size = -1, maximum_depth = 1, map_inference_threshold = -1, "
    "field_appearance_threshold = 0"
)
_GENERATED_NAME = re.compile(r"^(?:Unnamed: |_duplicated_)\d+$")  # By pandas and Polars.
_PROBED_COLUMNS = 100  # The leading columns rule out a survey header, so a wide frame loads fast.
_TICKS_PER_SECOND = {"SECOND": 1, "MILLI": 10**3, "MICRO": 10**6, "NANO": 10**9}


class _ArrowStream:
    """Hides a frame's type, so that DuckDB reads its Arrow C stream without importing PyArrow."""

    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def read_object(source: Any, options: TableOptions) -> RawTable | Floats:
    """Read an in-memory `source`. Unnamed numeric data is returned as a matrix."""
    if isinstance(source, RawTable):
        return source
    if hasattr(source, "__dask_graph__"):
        raise InputError(
            "A Dask collection is not supported here. Pass a path and dask=, or use covey.KMeans."
        )
    library = type(source).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(source, "to_frame"):
        source = source.to_frame()
    if hasattr(source, "iloc"):
        return _strip_survey_header(_read_pandas(source), options)
    if library == "polars" and hasattr(source, "collect"):
        source = source.collect()
    if library == "polars" and hasattr(source, "get_columns"):
        return _strip_survey_header(_read_polars(source), options)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return _strip_survey_header(_read_arrow(source), options)
    if hasattr(source, "toarray"):
        raise InputError(
            "A sparse matrix is not supported here. Use covey.KMeans, or call .toarray()."
        )
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping) and not all(map(_is_column, source.values())):
        source = [source]  # One row.
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(row, Mapping) for row in source)
    ):
        names = dict.fromkeys(name for record in source for name in record)
        source = {name: [record.get(name) for record in source] for name in names}
    if isinstance(source, Mapping):
        if len({len(column) for column in source.values()}) > 1:
            raise InputError("The columns differ in length. Pad the shorter ones with None.")
        rows = zip(*(map(format_cell, column) for column in source.values()), strict=True)
        layout = Layout(list(map(str, source)), 0, True, [])
        table = ingest_rows(rows, layout, keep_empty_rows=True)
        table.decimal = infer_decimal_separator(source.values())
        return table
    return _read_array(source, options)


def read_typed_file(
    path: Path, file_format: str, where_clause: str = "", database: Database | None = None
) -> RawTable:
    """Read a file whose `file_format` is "parquet" or "json", filtered by `where_clause`."""
    name = quote_path(path, escape_glob=True)
    settings = _JSON_SETTINGS if file_format == "json" else ""
    query = f"FROM read_{file_format}({name}, hive_partitioning = false{settings}) {where_clause}"
    database = database or Database()
    with _translate_duckdb_errors(path, file_format):
        description = database.execute_sql(f"DESCRIBE {query}").fetchall()
        limits.validate_column_count(len(description))
        names, sql_types = [row[0] for row in description], [row[1] for row in description]
        if file_format == "json" and names == ["json"]:
            return _read_json_by_key(database, name)
        # Read JSON values as text: DuckDB would guess the day and month order of dates.
        expressions = [
            quote_identifier(name) + " ->> '$'" * (sql_type == "JSON")
            for name, sql_type in zip(names, sql_types, strict=True)
        ]
        may_have_durations = file_format == "parquet" and "BIGINT" in sql_types
        ticks = _read_duration_ticks(database, name, sql_types) if may_have_durations else {}
        for index, ticks_per_day in ticks.items():
            expressions[index] += f"::DOUBLE / {ticks_per_day}"
        table = RawTable.from_query(database, f"SELECT {', '.join(expressions)} {query}", names)
        table.duration_ticks = {table.names[index]: count for index, count in ticks.items()}
        table.decimal = "." if file_format == "json" else ""
        return table.use_utc()


def _read_json_by_key(database: Database, path_sql: str) -> RawTable:
    """Read records that DuckDB does not split into columns, as happens if a key is empty."""
    scan_sql = f"read_json_objects({path_sql}, format = 'auto', hive_partitioning = false)"
    query = f"SELECT json_type(json) = 'OBJECT', json_keys(json) FROM {scan_sql}"
    result, keys = database.execute_sql(query), dict[str, None]()
    for number, (is_object, record_keys) in enumerate(iter(result.fetchone, None), 1):
        if not is_object:
            raise InputError(f"JSON record {number:,} is not an object. Write one object per row.")
        keys.update(dict.fromkeys(record_keys))
    limits.validate_column_count(len(keys))
    pointers = (quote_literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    texts_sql = f"SELECT json ->> [{', '.join(pointers)}] AS texts FROM {scan_sql}"
    select_list = ", ".join(f"texts[{position}]" for position in range(1, len(keys) + 1))
    table = RawTable.from_query(database, f"SELECT {select_list} FROM ({texts_sql})", list(keys))
    table.decimal = "."
    return table


def _read_duration_ticks(database: Database, path_sql: str, sql_types: list[str]) -> dict[int, int]:
    """Map the index of each duration column of a Parquet file to its integer units per day.

    Parquet has no duration type. Arrow writers store integers, and the unit in their own schema.
    """
    query = f"SELECT value FROM parquet_kv_metadata({path_sql}) WHERE key = 'ARROW:schema'"
    if not (rows := database.execute_sql(query).fetchall()):
        return {}
    import nanoarrow

    try:
        with nanoarrow.ArrayStream.from_readable(base64.b64decode(rows[0][0])) as stream:
            fields = list(stream.schema.fields)
    except RuntimeError, ValueError:  # The schema is optional metadata.
        return {}
    return {
        index: 86_400 * _TICKS_PER_SECOND[field.unit.name]
        for index, (field, sql_type) in enumerate(zip(fields, sql_types, strict=False))
        if field.type == nanoarrow.Type.DURATION and sql_type == "BIGINT"
    }


def read_parquet_metadata(path: Path) -> tuple[tuple[str, ...], list[tuple[int, int]]]:
    """Return the column names, and the row count and decoded bytes of each row group."""
    database, name = Database(), quote_path(path, escape_glob=True)
    with _translate_duckdb_errors(path, "parquet"):
        description = database.execute_sql(
            f"DESCRIBE FROM {build_parquet_scan_sql([path])}"
        ).fetchall()
        row_groups = database.execute_sql(
            "SELECT max(row_group_num_rows), "
            "sum(greatest(total_uncompressed_size, 8 * num_values)) "
            f"FROM parquet_metadata({name}) GROUP BY row_group_id ORDER BY row_group_id"
        ).fetchall()
    return tuple(deduplicate_names([row[0] for row in description])), row_groups


@contextmanager
def _translate_duckdb_errors(path: Path, file_format: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].replace(str(path.resolve()), path.name)
        raise InputError(f"The file is not valid {file_format.capitalize()}. {reason}") from None


@dataclass(eq=False)
class LazyMatrixTable:
    """A callable that converts `matrix` to a `RawTable` on first use and caches the result."""

    matrix: Floats
    raw_table: RawTable | None = None

    def __call__(self) -> RawTable:
        self.raw_table = self.raw_table or _read_numeric_columns(
            {f"c{index}": column for index, column in enumerate(self.matrix.T)}
        )
        return self.raw_table


def infer_decimal_separator(rows: Iterable[Iterable[Any]]) -> str:
    """Return "." if `format_cell` writes a decimal point for any cell, else ""."""
    return "." * any(_has_fractional_part(cell) for row in rows for cell in row)


def format_cell(cell: Any) -> str:
    """Format a Python value as cell text. Missing values give "", and durations days."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, timedelta):
        return format_cell(cell / timedelta(days=1))
    if isinstance(cell, np.ndarray):  # Its own text is rounded and abbreviated.
        return format_cell(cell.tolist())
    if isinstance(cell, list):
        return str([item.item() if isinstance(item, np.generic) else item for item in cell])
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


def _has_fractional_part(cell: Any) -> bool:
    return (
        bool(cell % 1 > 0) if isinstance(cell, float | np.floating) else isinstance(cell, timedelta)
    )


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _read_numeric_columns(columns: dict[str, Floats]) -> RawTable:
    contiguous = {name: np.ascontiguousarray(values) for name, values in columns.items()}
    return _read_frame(contiguous, [""] * len(columns))


def _read_arrow(frame: Any) -> RawTable:
    names = frame.schema.names
    return _read_frame(_ArrowStream(frame), list(names() if callable(names) else names))


def _read_frame(frame: Any, names: list[str]) -> RawTable:
    import duckdb

    limits.validate_column_count(len(names))
    if not names:
        raise InputError("The table is empty: it has no columns.")
    database = Database()
    try:
        with database.register_view("frame", frame):
            return RawTable.from_query(database, "FROM frame", names).use_utc()
    except duckdb.Error as error:
        raise InputError(f"The data frame cannot be read. {str(error).splitlines()[0]}") from None


def _strip_survey_header(table: RawTable, options: TableOptions) -> RawTable:
    """Drop the leading rows of a frame that continue the header of a survey export."""
    if False in (options.header, options.survey_header) or "VARCHAR" not in table.sql_types:
        return table

    def parse_header(headings: list[str]) -> SurveyHeader | None:
        names = [_GENERATED_NAME.sub("", heading.strip()) for heading in headings]
        rows = [list(map(str.strip, row)) for row in table.fetch_leading_rows(2, len(names))]
        return parse_survey_header([names, *rows])

    headings = table.source_names
    if not (header := parse_header(headings[:_PROBED_COLUMNS]) and parse_header(headings)):
        return table
    table = table.to_sql_table()
    table.keep_rows(np.arange(table.row_count) >= header.row_count - 1)
    stripped = replace(table, names=header.names, diagnostics=[header.build_diagnostic()])
    renames = dict(zip(table.names, stripped.names, strict=True))
    stripped.declared_types = {renames[key]: item for key, item in table.declared_types.items()}
    stripped.titles = dict(zip(stripped.names, header.titles, strict=True))
    return stripped


def _read_polars(frame: Any) -> RawTable:
    limits.validate_column_count(frame.width)
    # DuckDB rejects the Arrow array that Polars exports for the dtype Null.
    casts = {name: str for name, dtype in frame.schema.items() if str(dtype) == "Null"}
    frame = frame.cast(casts) if casts else frame.clone()
    return FrameTable.from_columns(frame.get_columns(), frame.columns, partial(_read_arrow, frame))


def _read_pandas(frame: Any) -> RawTable:
    # A named or string index becomes an id column of the labels file.
    if frame.index.names == [None] and frame.index.inferred_type == "string":
        frame = frame.rename_axis("index")
    index_names = [
        name for name in frame.index.names if name is not None and name not in frame.columns
    ]
    frame = frame.reset_index(index_names) if index_names else frame
    names = [
        " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    frame = frame.set_axis([f"c{index}" for index in range(len(names))], axis=1)
    declared_types = dict.fromkeys(range(len(index_names)), "id")
    for index, (name, dtype) in enumerate(frame.dtypes.items()):
        if (
            dtype.name == "category"
            and dtype.ordered
            and "<" not in "".join(map(str, dtype.categories))
        ):
            declared_types[index] = "ordinal:" + "<".join(map(format_cell, dtype.categories))
        elif dtype.name == "category" and dtype.categories.dtype.kind in "iuf":
            declared_types[index] = "category"
        # DuckDB infers object dtypes from a sample, and lacks some pandas dtypes.
        if dtype.kind == "O" and (lists := _convert_list_cells(frame[name])) is not None:
            frame[name] = lists
        elif dtype.kind in "Oc" and not dtype.name.startswith("str"):
            try:
                frame[name] = frame[name].astype("string")
            except UnicodeDecodeError:
                raise InputError(
                    f"Column {names[index]!r} contains undecodable bytes. Drop it."
                ) from None
        elif dtype.name == "float16" or dtype.name.startswith("Sparse"):
            frame[name] = np.asarray(frame[name], np.float64)
    limits.validate_column_count(len(names))
    columns = [column for _, column in frame.items()]
    table = FrameTable.from_columns(columns, names, partial(_read_frame, frame, names))
    table.declared_types = {
        table.names[index]: column_type for index, column_type in declared_types.items()
    }
    return table


def _convert_list_cells(series: Any) -> Any:
    """Return a pandas column of lists or arrays in a form that DuckDB reads, or else None."""
    list_types = (list, tuple, np.ndarray)
    if not isinstance(next(iter(series[:100].dropna()), None), list_types):
        return None
    series = series.astype(object)
    with suppress(ValueError):  # A nested list is ragged.
        arrays = series.map(np.asarray, na_action="ignore").where(series.notna(), None)
        filled = [array for array in arrays if array is not None and array.size]
        if all(array.ndim == 1 and array.dtype.kind in "iuf" for array in filled):
            dtype = np.result_type(*{array.dtype for array in filled} or [float], np.int8)
            dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
            return arrays.map(lambda array: array if array is None else array.astype(dtype))
    cells = series.map(lambda cell: list(cell) if isinstance(cell, tuple) else cell)
    return cells.map(format_cell, na_action="ignore").astype("string")


def _read_array(source: Any, options: TableOptions) -> RawTable | Floats:
    if np.ma.isMaskedArray(source) and source.dtype.kind in "biuf":
        source = np.ma.filled(source.astype(np.float64), np.nan)
    array = np.asarray(source, None if hasattr(source, "__array__") else object)
    if array.ndim not in (1, 2):
        description = (
            f"an array of shape {array.shape}" if array.ndim else f"a {type(source).__name__}"
        )
        raise InputError(f"Expected a path, a data frame or a 1-D or 2-D array, not {description}.")
    if not array.size:
        raise InputError("The table is empty: it has no rows or no columns.")
    if array.ndim == 1 and isinstance(array[0], list | tuple | np.ndarray):
        raise InputError("The rows differ in length. Pad the shorter ones with None.")
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind == "O" and not any(isinstance(cell, str | bytes) for cell in array.flat):
        try:
            array = array.astype(np.float64)
        except TypeError, ValueError:
            array = array.astype(object)
    if array.dtype.kind == "c":
        raise InputError("Complex numbers are not supported. Pass real and imaginary columns.")
    if array.dtype.kind in "biuf":
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    rows = [[format_cell(cell) for cell in row] for row in array]
    has_header = options.header
    if has_header is None:
        has_header = (
            array.shape[1] > 1 and detect_layout(rows[:HEAD_ROWS], options).first_data_row == 1
        )
    layout = Layout(
        rows[0] if has_header else [""] * array.shape[1], int(has_header), has_header, []
    )
    table = ingest_rows(rows[layout.first_data_row :], layout, keep_empty_rows=True)
    table.decimal = infer_decimal_separator(array)
    return table
