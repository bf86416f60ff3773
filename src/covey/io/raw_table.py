"""`RawTable`, a table's cells before type inference, and the DuckDB database that holds them."""

import ctypes
import glob
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakSet

import numpy as np

from covey.compute.arrays import Bools, Ints
from covey.compute.threads import get_thread_count
from covey.errors import InputError
from covey.io.text_normalization import normalize_text
from covey.utils.diagnostics import Diagnostic

SAMPLE_SIZE = 500
_MAX_ROW_RANGES = 100  # DuckDB skips the rows outside a few ranges, and scans for a long list.
_UNCOMPRESSED_PARQUET = "FORMAT parquet, COMPRESSION uncompressed"
_NUMERIC_TYPE = re.compile(r"[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)|INTERVAL")
_connections: WeakSet[Any] = WeakSet()
_fork_references: list[list[Any]] = []


def _retain_connections() -> None:
    """Reference all connections before a fork.

    The child releases the objects of other threads before any of its hooks run.
    """
    _fork_references.append(list(_connections))


def _leak_connections() -> None:
    """Keep inherited connections open: closing one joins threads that the child does not have."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_fork_references.copy()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_retain_connections,
        after_in_parent=_fork_references.pop,
        after_in_child=_leak_connections,
    )


def _convert_io_error(message: str, path: Path) -> OSError:
    """Convert DuckDB's JSON error to OSError. An asynchronous write nests its cause."""
    try:
        details = json.loads(message[message.index("{") :])
        if "errno" not in details:
            return _convert_io_error(details["exception_message"], path)
    except ValueError, KeyError:
        return OSError(message)
    return OSError(code := int(details["errno"]), os.strerror(code), str(path))


class Database:
    """A private in-memory DuckDB database that neither downloads extensions nor spills to disk."""

    def __init__(self, threads: int | None = None) -> None:
        import duckdb

        self._root = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": "",
                "threads": threads or get_thread_count(),
            }
        )
        _connections.add(self._root)
        self._thread_state = threading.local()
        # common_subexpressions is quadratic in the column count. in_clause rewrites a long IN list
        # as a join, which does not preserve row order.
        self.execute_sql("SET GLOBAL disabled_optimizers = 'common_subexpressions,in_clause'")

    @classmethod
    def for_streaming(cls, threads: int, memory_limit: int = 0) -> Database:
        """Create a database that caches no file contents, only Parquet metadata.

        A nonzero `memory_limit`, in bytes, disables the metadata cache too.
        """
        database = cls(threads)
        database.execute_sql("SET enable_external_file_cache = false")
        database.execute_sql(
            f"SET memory_limit = '{memory_limit}B'"
            if memory_limit
            else "SET GLOBAL parquet_metadata_cache = true"
        )
        return database

    @property
    def connection(self) -> Any:
        """The calling thread's cursor. A shared cursor would mix up the results of threads."""
        if not hasattr(self._thread_state, "connection"):
            self._thread_state.connection = self._root.cursor()
            _connections.add(self._thread_state.connection)
            self.execute_sql("SET enable_progress_bar = false")
        return self._thread_state.connection

    def export_query(
        self, query: str, path: Path, copy_options: str = _UNCOMPRESSED_PARQUET
    ) -> None:
        """Write the result of `query`. A failed write raises OSError, with the system's errno."""
        import duckdb

        self.execute_sql("SET errors_as_json = true")
        try:
            self.execute_sql(
                f"COPY ({query}) TO {quote_path(path)} ({copy_options}, USE_TMP_FILE false)"
            )
        except duckdb.IOException as error:
            raise _convert_io_error(str(error), path) from None
        finally:
            self.execute_sql("SET errors_as_json = false")

    @contextmanager
    def attach_file(self, path: Path) -> Iterator[str]:
        """Attach the DuckDB file at `path` for the block, and yield its catalog name."""
        name = f"file{threading.get_ident()}"
        self.execute_sql(f"ATTACH {quote_path(path)[1:-1]} AS {name} (BLOCK_SIZE 16384)")
        try:
            yield name
        finally:
            self.execute_sql(f"DETACH {name}")

    def execute_sql(self, query: str) -> Any:
        import duckdb

        try:
            return self.connection.execute(query)
        except duckdb.OutOfMemoryException:
            raise InputError("The table does not fit in memory. Use fewer rows.") from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # How DuckDB reports Ctrl-C.
                raise KeyboardInterrupt from None
            raise

    @contextmanager
    def register_view(self, name: str, data: Any) -> Iterator[None]:
        """Expose a data frame or a dict of arrays as the view `name`, without copying it."""
        self.connection.register(name, data)
        try:
            yield
        finally:
            self.connection.abort()  # An error may leave a result partly fetched.
            self.connection.unregister(name)


def get_shared_database() -> Database:
    """Return a database for queries on registered views only. A new one takes 20 ms or more."""
    return _create_shared_database(os.getpid(), get_thread_count())


@lru_cache(maxsize=1)
def _create_shared_database(process_id: int, thread_count: int) -> Database:
    """`process_id` is a cache key, since a forked child lacks the database's threads."""
    return Database(thread_count)


@dataclass(eq=False)
class RawTable:
    """The SQL table `cells` of `database`.

    Column `i` is called `names[i]`, and `build_column_sql(i)` refers to it in queries. `rowid` is
    the row index.
    """

    storage: Any  # The `Database`, unless a subclass stores the cells otherwise.
    names: list[str]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    has_header: bool = True
    separator: str = ""
    decimal: str = ""  # "." if floats were converted to text.
    declared_types: dict[str, str] = field(default_factory=dict)  # By column name.
    # True for a complete file or sheet, never for a data frame.
    may_have_totals: bool = False
    first_row: int = 0  # For a chunk, the index of its first row in the full table.
    population_size: int = 0  # For a sample, the row count of the full table.
    # For each Parquet duration that was converted to days, the file's integer units per day.
    duration_ticks: dict[str, int] = field(default_factory=dict)
    # Metadata of a survey export or a statistics file, by column name:
    titles: dict[str, str] = field(default_factory=dict)  # The question, or the variable label.
    declared_orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Ascending labels.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # Of cells kept as codes.

    def __post_init__(self) -> None:
        self.unnamed_columns = {
            index for index, name in enumerate(self.names) if not normalize_text(name)
        }
        # The exact headings, before whitespace is normalized and names are made unique.
        self.source_names = list(self.names)
        self.names = deduplicate_names(self.names)

    @classmethod
    def from_query(cls, database: Database, query: str, names: Sequence[str]) -> RawTable:
        aliases = ", ".join(f"c{index}" for index in range(len(names)))
        database.execute_sql(f"CREATE OR REPLACE TABLE cells AS FROM ({query}) AS given({aliases})")
        return cls(database, list(names))

    @property
    def database(self) -> Database:
        return self.storage

    def to_sql_table(self) -> RawTable:
        """Return this table as a plain `RawTable` on the same `database`."""
        arguments: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        arguments.update(storage=self.database, names=self.source_names)
        return RawTable(**arguments)

    def __getstate__(self) -> dict[str, Any]:
        """Serialize a database as a DuckDB file, since a connection cannot be pickled."""
        if not isinstance(self.storage, Database):
            return vars(self)
        with TemporaryDirectory(prefix="covey") as directory:
            with self.database.attach_file(path := Path(directory, "cells")) as catalog:
                self.database.execute_sql(f"CREATE TABLE {catalog}.cells AS FROM cells")
            return vars(self) | {"storage": path.read_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not isinstance(self.storage, bytes):
            return
        with TemporaryDirectory(prefix="covey") as directory:
            (path := Path(directory, "cells")).write_bytes(self.storage)
            self.storage = Database()
            with self.database.attach_file(path) as catalog:
                self.database.execute_sql(f"CREATE TABLE cells AS FROM {catalog}.cells")
        self.use_utc()

    def get_self(self) -> RawTable:
        """Return `self`. Unlike a lambda, this bound method is a picklable table factory."""
        return self

    @cached_property
    def row_count(self) -> int:
        return self.fetch_rows("count(*)")[0][0]

    @cached_property
    def sql_types(self) -> list[str]:
        return [
            str(column[1]) for column in self.database.execute_sql("FROM cells LIMIT 0").description
        ]

    def use_utc(self) -> RawTable:
        if any(map(has_time_zone, self.sql_types)):
            self.database.execute_sql("SET GLOBAL TimeZone = 'UTC'")
        return self

    def is_numeric(self, index: int) -> bool:
        return _NUMERIC_TYPE.fullmatch(self.sql_types[index]) is not None

    def has_plain_numbers(self, index: int) -> bool:
        """Return True if every non-empty cell of column `index` is known to cast to a number."""
        return self.is_numeric(index)

    def build_column_sql(self, index: int) -> str:
        """Return SQL for the cells of column `index`."""
        return f"c{index}"

    def build_text_sql(self, index: int) -> str:
        """Return SQL for the cells of column `index` as VARCHAR."""
        column = self.build_column_sql(index)
        return column if self.sql_types[index] == "VARCHAR" else f"({column}::VARCHAR)"

    def build_list_sql(self, indices: Sequence[int]) -> str:
        """Return SQL for a list of each row's texts in the columns `indices`."""
        return f"[{', '.join(map(self.build_text_sql, indices))}]"

    def build_stacked_text_sql(self, indices: Sequence[int]) -> str:
        """Return SQL for the texts of the columns `indices` as one column, in row-major order."""
        return (
            self.build_text_sql(indices[0])
            if len(indices) == 1
            else f"unnest({self.build_list_sql(indices)})"
        )

    def build_stacked_number_sql(self, indices: Sequence[int]) -> str:
        numbers = ", ".join(map(self.build_number_sql, indices))
        return numbers if len(indices) == 1 else f"unnest([{numbers}])"

    def keep_columns(self, indices: Sequence[int]) -> None:
        """Reduce the SQL table to the columns `indices`. The caller then needs a new `RawTable`."""
        expressions = ", ".join(
            f"{self.build_column_sql(old)} AS c{new}" for new, old in enumerate(indices)
        )
        self.database.execute_sql(
            f"CREATE OR REPLACE TABLE cells AS SELECT {expressions} FROM cells"
        )

    def keep_rows(self, is_kept: Bools) -> None:
        """Reduce the table to the rows where `is_kept` is True."""
        with self.database.register_view("mask", {"is_kept": is_kept}):
            self.database.execute_sql(
                "CREATE OR REPLACE TABLE cells AS "
                "SELECT cells.* FROM cells POSITIONAL JOIN mask WHERE is_kept"
            )
        vars(self).pop("row_count", None)

    def add_constant_columns(self, cells: Sequence[tuple[str, str]]) -> RawTable:
        """Append a text column for each name and cell, and return the new `RawTable`."""
        expressions = ", ".join(
            f"nullif({quote_literal(cell)}, '') AS c{index}"
            for index, (_, cell) in enumerate(cells, len(self.names))
        )
        self.database.execute_sql(
            f"CREATE OR REPLACE TABLE cells AS SELECT *, {expressions} FROM cells"
        )
        names = [*self.source_names, *(name for name, _ in cells)]
        return replace(self.to_sql_table(), names=names)

    def build_number_sql(self, index: int) -> str:
        """Return SQL for a numeric column as DOUBLE. Durations are converted to days."""
        return (
            f"epoch(c{index}) / 86400"
            if self.sql_types[index] == "INTERVAL"
            else f"c{index}::DOUBLE"
        )

    def fetch_rows(self, select_list: str, clauses: str = "") -> list[tuple[Any, ...]]:
        return self.database.execute_sql(f"SELECT {select_list} FROM cells {clauses}").fetchall()

    @contextmanager
    def join_arrays(self, arrays: dict[str, np.ndarray]) -> Iterator[tuple[Database, str]]:
        """Yield a database, and a FROM clause for the cells and a column per array."""
        with self.database.register_view("added", arrays) if arrays else nullcontext():
            yield self.database, "cells" + " POSITIONAL JOIN added" * bool(arrays)

    def fetch_subset(
        self, query: str, indices: Sequence[int], rows: Ints | None = None
    ) -> list[tuple[Any, ...]]:
        """Run `query` on `subset`, a table of `rowid` and the columns `indices` of sorted `rows`.

        Unlike a query on `cells`, this takes time only for the cells that it names.
        """
        select_list = ", ".join(["rowid", *map(self.build_column_sql, indices)])
        condition = "true" if rows is None else _build_row_condition(rows)
        subset = f"SELECT {select_list} FROM cells WHERE {condition}"
        return self.database.execute_sql(f"WITH subset AS ({subset}) FROM ({query})").fetchall()

    def fetch_arrays(self, expressions: Sequence[str]) -> list[np.ndarray]:
        """Return one array per expression, in row order. No expression may yield NULL."""
        select_list = ", ".join(f"{sql} AS a{index}" for index, sql in enumerate(expressions))
        return list(
            self.database.execute_sql(f"SELECT {select_list} FROM cells").fetchnumpy().values()
        )

    def compute_mean_text_bytes(self) -> float:
        """Return the mean size of a row's text cells."""
        indices = [index for index, sql_type in enumerate(self.sql_types) if sql_type == "VARCHAR"]
        texts = ", ".join(["''", *map(self.build_column_sql, indices)])
        return self.fetch_rows(f"avg(strlen(concat({texts})))")[0][0] or 0

    def count_distinct_cells(self, index: int, row_count: int) -> tuple[int, int]:
        """Count a column's non-empty and distinct cells among the first `row_count` rows."""
        cells, rows = self.build_column_sql(index), np.arange(min(row_count, self.row_count))
        query = f"SELECT count({cells}), count(DISTINCT {cells}) FROM subset"
        return self.fetch_subset(query, [index], rows)[0]

    def fetch_value_counts(self, index: int, condition: str, limit: int) -> list[tuple[str, int]]:
        """Return the `limit` most frequent texts among cells that meet `condition`, with counts."""
        clauses = (
            f"WHERE {self.build_column_sql(index)} IS NOT NULL AND ({condition}) "
            f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}"
        )
        return self.fetch_rows(f"{self.build_text_sql(index)}, count(*)", clauses)

    def fetch_leading_rows(self, row_count: int, column_count: int) -> list[list[str]]:
        """Return the texts of the first rows and columns, with "" for missing."""
        rows = self.fetch_rows(self.build_list_sql(range(column_count)), f"LIMIT {row_count}")
        return [[cell or "" for cell in cells] for (cells,) in rows]

    def fetch_sample(self, index: int) -> list[str]:
        """Return the first `SAMPLE_SIZE` non-blank cells of column `index`."""
        text = self.build_text_sql(index)
        clauses = f"WHERE trim({text}) <> '' LIMIT {SAMPLE_SIZE}"
        return [row[0] for row in self.fetch_rows(text, clauses)]

    def fetch_texts(self, index: int) -> list[str]:
        return self.fetch_arrays([f"coalesce({self.build_text_sql(index)}, '')"])[0].tolist()


def _build_row_condition(rows: Ints) -> str:
    """Build the SQL condition that selects the sorted `rows`."""
    run_starts = np.flatnonzero(np.diff(rows) != 1) + 1
    if not len(rows) or len(run_starts) >= _MAX_ROW_RANGES:
        return f"list_contains({rows.tolist()}::BIGINT[], rowid)"
    return " OR ".join(
        f"rowid BETWEEN {run[0]} AND {run[-1]}" for run in np.split(rows, run_starts)
    )


def has_time_zone(sql_type: str) -> bool:
    return "TIME ZONE" in sql_type or "TIMESTAMPTZ" in sql_type


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string expression."""
    # A command-line argument may contain surrogates.
    text = text.encode(errors="replace").decode()
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def quote_path(path: Path, escape_glob: bool = False) -> str:
    """Return `path` as an SQL string. Set `escape_glob` for readers, which expand patterns."""
    try:
        name = os.fsencode(path.resolve()).decode()
    except UnicodeDecodeError:
        raise InputError(
            f"The path {str(path.resolve())!a} is not valid UTF-8. Rename it."
        ) from None
    return quote_literal(glob.escape(name) if escape_glob else name)


def build_parquet_scan_sql(paths: Sequence[Path], union_by_name: bool = False) -> str:
    """Return SQL that reads exactly `paths`. With `union_by_name`, their types may differ."""
    names = ", ".join(quote_path(path, escape_glob=True) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = {union_by_name})"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return non-empty names that are unique when compared case-insensitively."""
    normalized_names = [normalize_text(name) for name in names]
    reserved_keys = {name.casefold() for name in normalized_names}
    names_by_key: dict[str, str] = {}
    for position, name in enumerate(normalized_names, 1):
        stem = candidate = name or f"column{position}"
        suffix = 1
        while (key := candidate.casefold()) in names_by_key or (
            candidate != name and key in reserved_keys
        ):
            suffix += 1
            candidate = f"{stem}_{suffix}"
        names_by_key[key] = candidate
    return list(names_by_key.values())
