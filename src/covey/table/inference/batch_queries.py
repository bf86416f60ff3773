"""Batched queries that convert raw columns to arrays.

For a short column, DuckDB's query planning takes longer than execution. The columns of a wide
table are therefore stacked into one column, `x`, which is queried once. Of a `TextTable`, DuckDB
sees only the cells that a kernel cannot handle.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, islice, repeat

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.io.frame_table import FrameTable
from covey.io.raw_table import RawTable
from covey.io.text_cells import CellRanges
from covey.io.text_table import TextTable, evaluate_cells

PatternGroup = tuple[Ints, list[str]]

_MAX_BATCH_COLUMNS = 500  # Interleaving takes time quadratic in the column count.
_MAX_BATCH_CELLS = 500_000
_MAX_BATCHED_ROWS = 50_000
_MAX_KERNEL_BATCH_CELLS = 8_000_000  # A kernel reads adjacent columns in one pass over memory.


@dataclass(frozen=True)
class PartialParse:
    """The values that SQL parsed, with NaN at the non-empty cells that remain for Python."""

    values: Floats
    unparsed_rows: Ints
    unparsed_texts: list[str]


@dataclass(frozen=True)
class DictionaryEncoding:
    """A column's distinct strings, their counts, and each row's code."""

    raw_strings: list[str]
    counts: list[int]
    codes: Ints  # Indices into `raw_strings`, or -1 for an empty cell.

    def sort_strings(self) -> DictionaryEncoding:
        order = sorted(range(len(self.raw_strings)), key=self.raw_strings.__getitem__)
        return DictionaryEncoding(
            [self.raw_strings[code] for code in order],
            [self.counts[code] for code in order],
            np.append(np.argsort(order), -1).astype(np.int32)[self.codes],
        )


class ColumnBatch:
    """Several columns interleaved row by row, as strings unless `as_numbers` is set."""

    def __init__(
        self, raw_table: RawTable, indices: Sequence[int], as_numbers: bool = False, stride: int = 1
    ) -> None:
        self._execute, self.column_count = raw_table.database.execute_sql, len(indices)
        stacked = (
            raw_table.build_stacked_number_sql(indices)
            if as_numbers
            else raw_table.build_stacked_text_sql(indices)
        )
        self._subquery = (
            f"(SELECT {stacked} AS x FROM cells{f' WHERE rowid % {stride} = 0' * (stride > 1)})"
        )

    def evaluate_expression(self, expression: str) -> np.ndarray:
        """Evaluate a non-NULL `expression`, and return an array of shape (columns, rows)."""
        return self._unstack(self._fetch_array(expression, self._subquery))

    def fetch_texts(self) -> list[list[str]]:
        """Return each column's cells, with "" for missing."""
        return self.evaluate_expression("coalesce(x, '')").tolist()

    def count_matches(self, condition: str, excluded_last_bytes: bytes) -> list[int]:
        """Count each column's cells that meet `condition`, which `excluded_last_bytes` rule out."""
        return self.evaluate_expression(condition).sum(axis=1).tolist()

    def compute_bit_masks(self, expression: str) -> list[int]:
        """Return the bitwise OR of `expression`, which is 0 for NULL, over each column."""
        # Aggregate in SQL: the column may be too large to fetch.
        if self.column_count == 1:
            return self._fetch_array(f"coalesce(bit_or({expression}), 0)", self._subquery).tolist()
        return np.bitwise_or.reduce(self.evaluate_expression(expression), axis=1).tolist()

    def select_texts(self, condition: str, mask: Bools | None = None) -> list[list[str]]:
        """Return each column's cells that satisfy `condition`. `mask` is its precomputed result."""
        mask = self.evaluate_expression(f"coalesce({condition}, false)") if mask is None else mask
        if not mask.any():
            return [[] for _ in mask]
        texts = self._fetch_array("x::VARCHAR", f"{self._subquery} WHERE {condition}")
        if self.column_count == 1:
            return [texts.tolist()]
        by_column = texts[np.argsort(np.nonzero(mask.T)[1], kind="stable")]
        return [part.tolist() for part in np.split(by_column, mask.sum(axis=1).cumsum()[:-1])]

    def parse_values(self, expression: str, plain_decimal: str | None = None) -> list[PartialParse]:
        """Parse with `expression`, which yields a DOUBLE, or NULL or infinity on failure.

        If it reads plain numbers, `plain_decimal` is their decimal separator, or "" for integers.
        """
        value = f"CASE WHEN x IS NULL THEN 'nan'::DOUBLE ELSE coalesce({expression}, 'inf') END"
        values = self.evaluate_expression(value)
        is_unparsed = np.isinf(values)
        values[is_unparsed] = np.nan
        return _split_parses(values, is_unparsed, self.select_texts(f"isinf({value})", is_unparsed))

    def encode_dictionary(self) -> list[DictionaryEncoding]:
        distinct = f"SELECT DISTINCT x FROM {self._subquery} WHERE x IS NOT NULL UNION SELECT ''"
        self._execute(f"CREATE OR REPLACE TYPE raw_string AS ENUM ({distinct})")
        raw_strings = self._fetch_array("unnest(enum_range(NULL::raw_string))", "(SELECT 1)")
        encodings = []
        for codes in self.evaluate_expression("coalesce(enum_code(x::raw_string)::INT + 1, 0)"):
            counts = np.bincount(codes)
            used_codes = np.flatnonzero(counts[1:])
            code_map = np.full(len(counts), -1, np.int32)
            code_map[used_codes + 1] = np.arange(len(used_codes))
            encodings.append(
                DictionaryEncoding(
                    raw_strings[used_codes].tolist(),
                    counts[used_codes + 1].tolist(),
                    code_map[codes],
                )
            )
        return encodings

    def _unstack(self, stacked: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(stacked.reshape(-1, self.column_count).T)

    def _fetch_array(self, expression: str, from_clause: str) -> np.ndarray:
        return self._execute(f"SELECT {expression} AS result FROM {from_clause}").fetchnumpy()[
            "result"
        ]


class TextBatch(ColumnBatch):
    """A `ColumnBatch` of a `TextTable`."""

    def __init__(self, table: TextTable, indices: Sequence[int], stride: int = 1) -> None:
        self._table, self._indices, self._stride = table, np.array(indices), stride
        self.column_count = len(indices)

    def evaluate_expression(self, expression: str) -> np.ndarray:
        return self._unstack(evaluate_cells(expression, self._get_cells()))

    def fetch_texts(self) -> list[list[str]]:
        texts = self._get_cells().decode_texts()
        return [texts[position :: self.column_count] for position in range(self.column_count)]

    def count_matches(self, condition: str, excluded_last_bytes: bytes) -> list[int]:
        matches = ~(cells := self._get_cells()).ends_with_any(excluded_last_bytes)
        if matches.any():
            matches[matches] = evaluate_cells(condition, cells[matches])
        return self._unstack(matches).sum(axis=1).tolist()

    def compute_bit_masks(self, expression: str) -> list[int]:
        if self.column_count > 1:
            return super().compute_bit_masks(expression)
        distinct, _ = self._table.cells.encode_dictionary(int(self._indices[0]))
        return [int(np.bitwise_or.reduce(evaluate_cells(expression, distinct)))]

    def select_texts(self, condition: str, mask: Bools | None = None) -> list[list[str]]:
        mask = self.evaluate_expression(f"coalesce({condition}, false)") if mask is None else mask
        texts = iter(self._select_cells(mask).decode_texts())
        return [list(islice(texts, count)) for count in np.count_nonzero(mask, axis=1).tolist()]

    def parse_values(self, expression: str, plain_decimal: str | None = None) -> list[PartialParse]:
        if plain_decimal is None:
            values = self._unstack(np.where(self._get_cells().lengths, np.inf, np.nan))
        else:
            values = self._table.parse_decimals(self._indices.tolist(), plain_decimal)
        if not (is_unparsed := np.isinf(values)).any():
            return [PartialParse(column, np.empty(0, np.int64), []) for column in values]
        cells = self._select_cells(is_unparsed)
        values[is_unparsed] = evaluate_cells(f"coalesce({expression}, 'inf')", cells)
        values[is_unparsed := np.isinf(values)] = np.nan
        return _split_parses(values, is_unparsed, self.select_texts("", is_unparsed))

    def encode_dictionary(self) -> list[DictionaryEncoding]:
        def encode_column(index: int) -> DictionaryEncoding:
            distinct, counts, codes = self._table.encode_dictionary(index)
            return DictionaryEncoding(distinct.decode_texts(), counts.tolist(), codes)

        if self._table.row_count < _MAX_BATCHED_ROWS:  # Threads would only contend for the GIL.
            return list(map(encode_column, self._indices.tolist()))
        return threads.map_items(encode_column, self._indices.tolist())

    def _get_cells(self) -> CellRanges:
        return self._table.cells.get_ranges(slice(None, None, self._stride), self._indices)

    def _select_cells(self, mask: Bools) -> CellRanges:
        """Return the cells where `mask`, of shape (columns, rows), is True, column by column."""
        positions, rows = np.divmod(np.flatnonzero(mask), mask.shape[1])
        return self._table.cells.get_ranges(rows * self._stride, self._indices[positions])


class ArrayBatch(ColumnBatch):
    """A `ColumnBatch` of numeric arrays, which supports only `parse_values`."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self._columns = columns

    def parse_values(self, expression: str, plain_decimal: str | None = None) -> list[PartialParse]:
        values = np.array(self._columns, np.float64)
        is_infinite = np.isinf(values)
        texts = [list(map(str, row[mask])) for row, mask in zip(values, is_infinite, strict=True)]
        values[is_infinite] = np.nan
        return _split_parses(values, is_infinite, texts)


def create_batch(
    raw_table: RawTable, indices: Sequence[int], as_numbers: bool = False, stride: int = 1
) -> ColumnBatch:
    if isinstance(raw_table, TextTable):
        return TextBatch(raw_table, indices, stride)
    if isinstance(raw_table, FrameTable):
        storage = raw_table.storage
        if as_numbers:
            return ArrayBatch([storage.numbers[index][::stride] for index in indices])
        if not any(map(raw_table.is_numeric, indices)):
            positions = [storage.text_positions[index] for index in indices]
            return TextBatch(storage.text_table, positions, stride)
    return ColumnBatch(raw_table, indices, as_numbers, stride)


def _split_parses(values: Floats, is_unparsed: Bools, texts: list[list[str]]) -> list[PartialParse]:
    return list(map(PartialParse, values, map(np.flatnonzero, is_unparsed), texts, strict=True))


class BatchedQuery[Result]:
    """Runs `query` lazily, once per batch of `expected_indices`, and returns results by column.

    `uses_kernel` marks a query that needs no DuckDB on a `TextTable`.
    """

    def __init__(
        self,
        raw_table: RawTable,
        query: Callable[[ColumnBatch], Iterable[Result]],
        expected_indices: Iterable[int] = (),
        as_numbers: bool = False,
        stride: int = 1,
        uses_kernel: bool = False,
    ) -> None:
        self._raw_table = raw_table
        self._query = query
        self._as_numbers = as_numbers
        self._stride = stride
        row_count, indices = raw_table.row_count // stride + 1, list(expected_indices)
        max_cell_count = _MAX_BATCH_CELLS * (row_count <= _MAX_BATCHED_ROWS)
        if uses_kernel and isinstance(raw_table, TextTable | FrameTable):
            max_cell_count = _MAX_KERNEL_BATCH_CELLS
        batch_size = max(1, min(_MAX_BATCH_COLUMNS, max_cell_count // row_count))
        batches = (
            indices[start : start + batch_size] for start in range(0, len(indices), batch_size)
        )
        self._batch_by_index = {index: batch for batch in batches for index in batch}
        self._pending_results: dict[int, Result] = {}

    def pop_result(self, index: int) -> Result:
        if index not in self._pending_results:
            indices = self._batch_by_index.get(index, [index])
            batch = create_batch(self._raw_table, indices, self._as_numbers, self._stride)
            self._pending_results.update(zip(indices, self._query(batch), strict=True))
        return self._pending_results.pop(index)


def group_by_digit_pattern(
    texts: Sequence[str], interchangeable_digits: bytes
) -> list[PatternGroup]:
    """Partition `texts` into sets that differ only in `interchangeable_digits`.

    Returns each set's indices and texts. One text determines the format of its whole set.
    """
    translation = bytes.maketrans(
        interchangeable_digits, interchangeable_digits[:1] * len(interchangeable_digits)
    )
    first_indices = find_first_occurrences(
        map(bytes.translate, map(str.encode, texts), repeat(translation))
    )
    order = np.argsort(first_indices, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(first_indices[order])) + 1) if texts else []
    objects = np.array(texts, object)
    return [(indices, objects[indices].tolist()) for indices in groups]


def find_first_occurrences(items: Iterable[Hashable]) -> Ints:
    """Return, for each item, the index of the first equal item."""
    return np.fromiter(map(dict[Hashable, int]().setdefault, items, count()), np.int64)
