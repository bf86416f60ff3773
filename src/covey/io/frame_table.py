"""`FrameTable`, the raw table of a data frame that is small or mostly numeric.

Copying a frame into DuckDB takes 20 ms, and 1 ms more per column, which clustering it need not pay.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NoReturn

from covey.io.raw_table import Database, RawTable
from covey.io.text_cells import TextCells
from covey.io.text_table import TextStorage, TextTable

# By the lowercase name of a pandas or Polars dtype.
_NUMERIC_SQL_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"} | {
    f"{prefix}int{bits}": prefix.upper() + name
    for prefix in ("", "u")
    for bits, name in [(8, "TINYINT"), (16, "SMALLINT"), (32, "INTEGER"), (64, "BIGINT")]
}
_SQL_TYPES = _NUMERIC_SQL_TYPES | {
    **dict.fromkeys(("str", "string"), "VARCHAR"),
    **dict.fromkeys(("bool", "boolean"), "BOOLEAN"),
}
# DuckDB converts strings faster than Python does, so it takes any frame with more of them.
_MAX_TEXT_CELLS, _MAX_TEXT_FRACTION = 20_000, 0.1


class FrameStorage:
    """A frame's numbers as arrays and its other cells as text, by column index."""

    def __init__(
        self, columns: Sequence[Any], sql_types: list[str], load: Callable[[], RawTable]
    ) -> None:
        self.row_count, self.sql_types, self._load = len(columns[0]), sql_types, load
        self.numbers = {
            index: column.to_numpy()
            for index, column in enumerate(columns)
            if _is_numeric(sql_types[index])
        }
        indices = [index for index in range(len(columns)) if index not in self.numbers]
        self.text_positions = {index: position for position, index in enumerate(indices)}
        texts = (map(_format_text_cell, columns[index].to_list()) for index in indices)
        cells = TextCells.from_rows(zip(*texts, strict=True), len(indices) or 1)
        self.text_table = TextTable(TextStorage(cells), [""] * len(indices))
        self._lock = threading.Lock()
        self._sql_table: RawTable | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_sql_table": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def load_database(self) -> Database:
        with self._lock:
            if self._sql_table is None:
                self._sql_table = self._load()
            return self._sql_table.database


class FrameTable(RawTable):
    """A read-only `RawTable` whose `storage` is a `FrameStorage`.

    The first use of `database` copies the frame into DuckDB.
    """

    storage: FrameStorage

    @classmethod
    def from_columns(
        cls, columns: Sequence[Any], names: list[str], load: Callable[[], RawTable]
    ) -> RawTable:
        """Wrap the pandas or Polars series `columns`, or else return their SQL table, `load()`."""
        sql_types = [_SQL_TYPES.get(str(column.dtype).lower(), "") for column in columns]
        if not columns or not all(sql_types):
            return load()
        text_count = len(columns) - sum(map(_is_numeric, sql_types))
        has_many_texts = text_count * len(columns[0]) > _MAX_TEXT_CELLS
        if has_many_texts and text_count > _MAX_TEXT_FRACTION * len(columns):
            return load()
        return cls(FrameStorage(columns, sql_types, load), names)

    @property
    def database(self) -> Database:
        return self.storage.load_database()

    @cached_property
    def row_count(self) -> int:
        return self.storage.row_count

    @cached_property
    def sql_types(self) -> list[str]:
        return self.storage.sql_types

    def is_numeric(self, index: int) -> bool:
        return index in self.storage.numbers

    def keep_columns(self, indices: object) -> NoReturn:
        raise TypeError("A FrameTable is read-only. Call to_sql_table() first.")

    def keep_rows(self, is_kept: object) -> NoReturn:
        self.keep_columns(())

    def fetch_leading_rows(self, row_count: int, column_count: int) -> list[list[str]]:
        texts = self.storage.text_table.cells.take_rows(slice(row_count))
        columns = [
            ["" if x != x else str(x) for x in self.storage.numbers[index][:row_count].tolist()]
            if self.is_numeric(index)
            else texts.get_ranges(slice(None), self.storage.text_positions[index]).decode_texts()
            for index in range(column_count)
        ]
        return [list(row) for row in zip(*columns, strict=True)]

    def fetch_texts(self, index: int) -> list[str]:
        if self.is_numeric(index):
            return super().fetch_texts(index)
        return self.storage.text_table.fetch_texts(self.storage.text_positions[index])


def _is_numeric(sql_type: str) -> bool:
    return sql_type not in ("VARCHAR", "BOOLEAN")


def _format_text_cell(cell: object) -> str:
    """Format a string, a boolean or a missing value as a cast to VARCHAR does."""
    return cell if isinstance(cell, str) else str(cell).lower() if isinstance(cell, bool) else ""
