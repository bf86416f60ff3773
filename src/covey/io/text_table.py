"""`TextTable`, the raw table of a text source, which DuckDB sees only as far as a query needs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.io.raw_table import SAMPLE_SIZE, Database, RawTable, get_shared_database
from covey.io.text_cells import ALL_ROWS, CellRanges, TextCells

_BATCH_ROWS = 122_880  # A row group of DuckDB, which scans Arrow batches in parallel.
_WIDE_COLUMN_COUNT, _SHORT_ROW_COUNT = 500, 10_000


class _ArrowCells:
    """Columns of cells or numbers as an Arrow stream, which may be scanned repeatedly."""

    def __init__(self, columns: Mapping[str, CellRanges | Ints]) -> None:
        import nanoarrow as na

        types = {
            name: na.large_string() if isinstance(column, CellRanges) else na.c_array(column).schema
            for name, column in columns.items()
        }
        self._schema = na.c_schema(na.struct(types))
        child_schemas = list(self._schema.children)

        def build_array(schema: Any, column: CellRanges | Ints) -> Any:
            if isinstance(column, CellRanges):
                data, offsets = column.pack_bytes()
                is_valid, values = column.lengths > 0, [offsets, data]
            else:
                is_valid, values = ~np.isnan(column), [column]
            buffers = [np.packbits(is_valid, bitorder="little"), *values]
            return na.c_array_from_buffers(schema, len(column), buffers)

        def build_batch(start: int, stop: int) -> Any:
            parts = (column[start:stop] for column in columns.values())
            children = list(map(build_array, child_schemas, parts, strict=True))
            return na.c_array_from_buffers(self._schema, stop - start, [None], children=children)

        row_count = len(next(iter(columns.values())))
        self._batches = threads.map_spans(build_batch, row_count, _BATCH_ROWS)

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        from nanoarrow.c_array_stream import CArrayStream

        stream = CArrayStream.from_c_arrays(self._batches, self._schema, validate=False)
        return stream.__arrow_c_stream__()


class TextStorage:
    """Text cells, with what has been derived from them. Copies of a table share it."""

    def __init__(self, cells: TextCells) -> None:
        self.cells = cells
        self.plain_columns: set[int] = set()  # Known to hold only plain numbers and empty cells.
        self.value_counts: dict[int, tuple[CellRanges, Ints]] = {}  # Of the distinct cells.
        self._lock = threading.Lock()
        self._database: Database | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return TextStorage, (self.cells,)

    @property
    def is_wide(self) -> bool:
        cells = self.cells
        return cells.column_count > _WIDE_COLUMN_COUNT and cells.row_count < _SHORT_ROW_COUNT

    def get_columns(self) -> dict[str, CellRanges]:
        """Return all columns by their SQL names."""
        indices = range(self.cells.column_count)
        return {f"c{index}": self.cells.get_ranges(ALL_ROWS, index) for index in indices}

    def load_database(self) -> Database:
        """Return a database with all cells in the table `cells`."""
        with self._lock:
            if self._database is None:
                # Each thread allocates buffers for every column, which outweighs short columns.
                database = Database(1 if self.is_wide else None)
                with database.register_view("given", _ArrowCells(self.get_columns())):
                    database.execute_sql("CREATE TABLE cells AS FROM given")
                self._database = database
            return self._database


def evaluate_cells(expression: str, cells: CellRanges) -> np.ndarray:
    """Evaluate the non-NULL SQL `expression` of `x` for each of `cells`."""
    with _register_subset({"x": cells}) as database:
        return database.execute_sql(f"SELECT {expression} AS a FROM subset").fetchnumpy()["a"]


@contextmanager
def _register_subset(columns: Mapping[str, CellRanges | Ints]) -> Iterator[Database]:
    database = get_shared_database()
    with database.register_view("subset", _ArrowCells(columns)):
        yield database


class TextTable(RawTable):
    """A `RawTable` whose `storage` is a `TextStorage`.

    The first use of `database` copies all cells into DuckDB, which the methods here avoid.
    """

    storage: TextStorage

    @property
    def cells(self) -> TextCells:
        return self.storage.cells

    @property
    def database(self) -> Database:
        return self.storage.load_database()

    @cached_property
    def row_count(self) -> int:
        return self.cells.row_count

    @cached_property
    def sql_types(self) -> list[str]:
        return ["VARCHAR"] * len(self.names)

    def is_numeric(self, index: int) -> bool:
        return False

    def has_plain_numbers(self, index: int) -> bool:
        return index in self.storage.plain_columns

    def keep_columns(self, indices: Sequence[int]) -> None:
        self.storage = TextStorage(self.cells.take_columns(indices))

    def keep_rows(self, is_kept: Bools) -> None:
        self.storage = TextStorage(self.cells.take_rows(is_kept))
        vars(self).pop("row_count", None)

    @contextmanager
    def join_arrays(self, arrays: dict[str, np.ndarray]) -> Iterator[tuple[Database, str]]:
        if self.storage.is_wide or any(array.dtype.kind not in "if" for array in arrays.values()):
            with super().join_arrays(arrays) as source:
                yield source
        else:  # Unlike a positional join, this scan is parallel.
            with _register_subset(self.storage.get_columns() | arrays) as database:
                yield database, "subset"

    def fetch_subset(
        self, query: str, indices: Sequence[int], rows: Ints | None = None
    ) -> list[tuple[Any, ...]]:
        selection = ALL_ROWS if rows is None else rows
        columns: dict[str, CellRanges | Ints] = {
            "rowid": np.arange(self.row_count) if rows is None else np.array(rows, np.int64),
            **{f"c{index}": self.cells.get_ranges(selection, index) for index in indices},
        }
        with _register_subset(columns) as database:
            return database.execute_sql(query).fetchall()

    def parse_decimals(self, indices: Sequence[int], decimal_separator: str) -> Floats:
        """Return `TextCells.parse_decimals`, and record the columns that are entirely plain."""
        values = self.cells.parse_decimals(indices, decimal_separator)
        if decimal_separator != ",":
            is_plain = ~np.isinf(values).any(axis=1)
            self.storage.plain_columns.update(np.array(indices)[is_plain].tolist())
        return values

    def encode_dictionary(self, index: int) -> tuple[CellRanges, Ints, Ints]:
        """Return a column's distinct non-empty cells, their counts, and each row's code or -1."""
        distinct, codes = self.cells.encode_dictionary(index)
        counts = np.bincount(codes + 1)[1:]
        self.storage.value_counts[index] = distinct, counts
        return distinct, counts, codes

    def count_distinct_cells(self, index: int, row_count: int) -> tuple[int, int]:
        distinct, codes = self.cells.take_rows(slice(row_count)).encode_dictionary(index)
        return int(np.count_nonzero(codes >= 0)), len(distinct)

    def fetch_value_counts(self, index: int, condition: str, limit: int) -> list[tuple[str, int]]:
        distinct, counts = self.storage.value_counts.get(index) or self.encode_dictionary(index)[:2]
        name = self.build_column_sql(index)
        with _register_subset({name: distinct, "n": counts}) as database:
            query = f"SELECT {name}, n FROM subset WHERE {condition} ORDER BY 2 DESC, 1"
            return database.execute_sql(f"{query} LIMIT {limit}").fetchall()

    def fetch_sample(self, index: int) -> list[str]:
        column = self.cells.get_ranges(ALL_ROWS, index)
        filled = column[column.lengths > 0]
        spans = threads.split_range(len(filled), SAMPLE_SIZE)
        texts = (text for span in spans for text in filled[slice(*span)].decode_texts())
        return list(islice(filter(str.strip, texts), SAMPLE_SIZE))

    def fetch_texts(self, index: int) -> list[str]:
        return self.cells.get_ranges(ALL_ROWS, index).decode_texts()
