"""A sample of a table's raw cells, from which the formats for SQL are learned and checked."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from covey.compute.arrays import Ints
from covey.table.schema import ParseSpec, Table

_BLOCK_COUNT = 20  # DuckDB reads ranges of rows without scanning the others.
_ROW_COUNT, _MAX_CELL_COUNT, _DATE_COUNT, _MAX_NUMBER_PATTERNS = 20_000, 200_000, 200, 500
_DIGIT_PATTERN = str.maketrans("23456789", "11111111")


class SourceSample:
    """Evenly spaced blocks of the rows of `table`, in the columns `names`."""

    def __init__(self, table: Table, names: Collection[str]) -> None:
        self.table, self.names = table, list(names)
        self.raw_table = table.get_raw_table()
        self._indices = {name: index for index, name in enumerate(self.raw_table.names)}

    def select_rows(self, row_count: int) -> Ints:
        """Return the sorted indices of about `row_count` rows."""
        if len(self.table) <= max(row_count, _BLOCK_COUNT):
            return np.arange(len(self.table))
        size = max(1, row_count // _BLOCK_COUNT)
        starts = np.arange(_BLOCK_COUNT) * len(self.table) // _BLOCK_COUNT
        return (starts[:, None] + np.arange(size)).ravel()

    def fetch_subset(
        self, query: str, names: Collection[str], rows: Ints | None
    ) -> list[tuple[Any, ...]]:
        """Run `query` on the table `subset`, which has the columns `names` of `rows`, or of all."""
        return self.raw_table.fetch_subset(query, [self._indices[name] for name in names], rows)

    def get_heading(self, name: str) -> str:
        """Return the exact heading, or `name` if the heading is blank or repeated."""
        index, headings = self._indices[name], self.raw_table.source_names
        is_blank = index in self.raw_table.unnamed_columns
        return name if is_blank or headings[index] in headings[:index] else headings[index]

    def build_cell_sql(self, name: str) -> str:
        index = self._indices[name]
        if self.raw_table.sql_types[index] == "INTERVAL":
            return self.raw_table.build_number_sql(index)
        return self.raw_table.build_column_sql(index)

    def get_cells(self, name: str) -> list[str]:
        """Return distinct labels, some dates, or the digit patterns that a cast would misread."""
        return self._cells.get(name, [])

    @cached_property
    def _cells(self) -> dict[str, list[str]]:
        rows = self.select_rows(min(_ROW_COUNT, _MAX_CELL_COUNT // len(self.names)))
        specs = {name: self.table.columns[name].parse_spec for name in self.names}
        lists = {
            name: sql
            for name, spec in specs.items()
            if (sql := self._build_list(name, spec, len(rows)))
        }
        if not lists:
            return {}
        (row,) = self.fetch_subset(f"SELECT {', '.join(lists.values())} FROM subset", lists, rows)
        cells = {
            name: sorted(filter(None, texts or ())) for name, texts in zip(lists, row, strict=True)
        }
        for name, texts in cells.items():
            if specs[name].cell_format == "number":
                patterns = {text.strip(" ").translate(_DIGIT_PATTERN) for text in texts}
                cells[name] = sorted(patterns)[:_MAX_NUMBER_PATTERNS]
        return cells

    def _build_list(self, name: str, spec: ParseSpec, row_count: int) -> str:
        """Build the aggregate that collects a column's cells, or "" if none are needed."""
        index = self._indices[name]
        text = self.raw_table.build_text_sql(index)
        if spec.cell_format == "date":
            return f"list(trim({text})) FILTER (rowid % {max(1, row_count // _DATE_COUNT)} = 0)"
        is_plain = spec.decimal_separator != "," and self.raw_table.has_plain_numbers(index)
        if spec.cell_format == "number" and not is_plain:
            is_misread = (
                "true" if spec.decimal_separator == "," else f"TRY_CAST({text} AS DOUBLE) IS NULL"
            )
            return f"list_distinct(list({text}) FILTER ({is_misread}))"
        has_labels = spec.cell_format == "words" and spec.column_type in (
            "category",
            "ordinal",
            "cyclic",
        )
        return f"list_distinct(list({text}))" * has_labels
