"""Detection and parsing of vector columns: lists, and texts such as "[0.1, 0.2]" or "[1 2]"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from covey.compute import memory
from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io.raw_table import RawTable, quote_literal

_BRACKETS = " \t\r\n[]{}()"
_NUMBERS = re.compile(r"(?:[-+.,\deE\s]++|nan|NULL)++")
_MAX_CHECKED_CELLS, _MIN_VECTOR_FRACTION = 40, 0.9
_MIN_EVIDENT_LENGTH, _MIN_DISTINCT_CELLS = 8, 20  # Short and repeated, [0, 10] is a bin's label.
_NUMERIC_LIST_TYPE = re.compile(r"(?:[A-Z]*INT(?:EGER)?|FLOAT|DOUBLE|DECIMAL\([\d, ]+\))\[\d*\]")


def find_vector_length(sample: Sequence[str], is_requested: bool) -> int:
    """Return the length of the vectors in `sample`, or 0 if its cells are something else."""
    if not sample or not (is_requested or sample[0].lstrip().startswith(("[", "{"))):
        return 0
    cells = sample[:: len(sample) // _MAX_CHECKED_CELLS + 1]
    bodies = [cell.strip(_BRACKETS) for cell in cells]
    lengths = Counter(
        len(body.replace(",", " ").split()) for body in bodies if _NUMBERS.fullmatch(body)
    )
    length, count = lengths.most_common(1)[0] if lengths else (0, 0)
    if is_requested:
        return length
    is_evident = length >= _MIN_EVIDENT_LENGTH or len({*sample}) >= min(
        _MIN_DISTINCT_CELLS, len(sample)
    )
    return length * (length > 1 and is_evident and count >= _MIN_VECTOR_FRACTION * len(cells))


def validate_not_abbreviated(name: str, sample: Sequence[str]) -> None:
    if any(" ... " in cell for cell in sample[:_MAX_CHECKED_CELLS]):
        raise InputError(
            f"The vectors in {name!r} were abbreviated with '...' when they were saved, so most of "
            "their numbers are lost. Save them as Parquet, or convert each with .tolist() first."
        )


def parse_vectors(
    raw_table: RawTable, index: int, length: int, is_missing_sql: str
) -> tuple[Floats, np.ndarray]:
    """Return column `index` as an array of shape (rows, length), and the rows that failed to parse.

    A row is all NaN if its cell is missing, has another length or has a non-finite number.
    `is_missing_sql` tests the text `x` for a missing value.
    """
    sql_type = raw_table.sql_types[index]
    element_type = "FLOAT" if sql_type.startswith("FLOAT") else "DOUBLE"
    memory.check_allocation(
        8 * raw_table.row_count * length,
        f"Reading {raw_table.row_count:,} vectors of length {length:,}",
        "Pass --memory to read the file in chunks.",
    )
    if _NUMERIC_LIST_TYPE.fullmatch(sql_type):
        cell_sql, list_sql, is_missing_sql = raw_table.build_column_sql(index), "x", "x IS NULL"
    else:
        cell_sql, body = raw_table.build_text_sql(index), f"trim(x, {quote_literal(_BRACKETS)})"
        list_sql = (
            f"CASE WHEN contains(x, ',') THEN string_split({body}, ',') "
            f"ELSE regexp_extract_all({body}, '\\S+') END"
        )
    # Infinity marks a cell that failed to parse.
    fill_sql = f"if({is_missing_sql}, 'nan', 'inf')::{element_type}"
    query = (
        "SELECT coalesce(element, 'inf') AS element FROM (SELECT unnest("
        f"CASE WHEN len(list) = {length} THEN list ELSE repeat([{fill_sql}], {length}) END"
        f") AS element FROM (SELECT x, TRY_CAST({list_sql} AS {element_type}[]) AS list "
        f"FROM (SELECT {cell_sql} AS x FROM cells)))"
    )
    vectors = raw_table.database.execute_sql(query).fetchnumpy()["element"].reshape(-1, length)
    incomplete_rows = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
    unparsed_rows = incomplete_rows[~np.isnan(vectors[incomplete_rows]).all(axis=1)]
    vectors[incomplete_rows] = np.nan
    return vectors, unparsed_rows
