"""Transactions as numeric records, partitioned by customer so that each partition fits in memory.

Texts become dictionary codes. Time is linear in the transactions. Memory is linear in the distinct
customers and labels, and in the size of a partition.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.backends.spill_file import SpillFile
from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.io.raw_table import RawTable, get_shared_database, quote_literal
from covey.io.text_normalization import MISSING_TOKENS, require_name
from covey.io.text_table import TextTable, evaluate_cells
from covey.table.inference.batch_queries import create_batch
from covey.table.schema import Table
from covey.table.transactions.columns import get_numeric_values
from covey.table.transactions.plan import AggregationPlan
from covey.table.transactions.queries import LineField, build_line_query, list_line_fields
from covey.utils.diagnostics import Diagnostic, DiagnosticSet

PARTITION_LINES = 500_000
MAX_DISTINCT_LABELS = 2_000_000
_MAX_MAGNITUDE = 1e20  # Sums must fit DECIMAL(38, 8).
_PARSED_TYPES = {"day": "date", "number": "number", "flag": "category"}
_DISCARDED_FIELDS = ("line_amount", "line_price", "line_quantity")  # In `amount` and `units`.

type ChunkMapper = Callable[
    [Table, Mapping[str, str], Callable[[Table], ChunkLines]], Iterator[ChunkLines]
]


# A column is `texts[indices]`, and `texts` is in order of first appearance.
type IndexedTexts = tuple[list[str], Ints | slice]


class ChunkLines(NamedTuple):
    numbers: dict[str, Any]  # By field alias.
    customers: IndexedTexts
    labels: dict[str, IndexedTexts]  # By column name.
    diagnostics: Sequence[Diagnostic]


@dataclass(frozen=True)
class ChunkedTransactions:
    """A transaction table that is read in chunks. `load_table` accepts it as a source."""

    sample: RawTable
    row_count: int
    # Takes the typed sample, the type of each column to parse, and a function of a typed chunk.
    # Yields the results in row order.
    map_chunks: ChunkMapper


class _Dictionary(dict[str, int]):
    """Codes in order of first appearance. The empty string has the code 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        self[text] = code = len(self)
        return code

    def encode_texts(self, column: IndexedTexts) -> Ints:
        texts, indices = column
        return np.fromiter(map(self.__getitem__, texts), np.int32, len(texts))[indices]


class _CustomerDictionary(_Dictionary):
    """A dictionary in which ids that differ only in letter case share a code."""

    def __init__(self) -> None:
        super().__init__()
        self.names = [""]  # By code: the first variant in sort order.
        self.variant_count = 0
        self._cased_codes: dict[str, int] = {}  # By lowercase id, if it has not occurred itself.

    def __missing__(self, text: str) -> int:
        key = text.lower()
        if code := self.get(key) or self._cased_codes.get(key):
            self.names[code] = min(self.names[code], text)
            self.variant_count += 1
        else:
            code = len(self.names)
            self.names.append(text)
            if key != text:
                self._cased_codes[key] = code
        self[text] = code
        return code


class LineStore:
    """The parsed transactions. Each partition has all those of its customers, in row order.

    A record has the numeric fields of `list_line_fields`, `customer` as a code from 1, `returned`,
    `amount`, `units`, any `line_profit` and `line_cost`, and a code per `get_label_field`.
    """

    def __init__(
        self,
        plan: AggregationPlan,
        transactions: Table,
        chunks: ChunkedTransactions | None,
        extra_missing_tokens: Sequence[str],
    ) -> None:
        self._plan, self._extra_missing_tokens = plan, extra_missing_tokens
        self._fields = _list_fields(plan)
        self._labels = {
            field.column: _Dictionary()
            for field in self._fields
            if field.field_type in ("label", "share_index")
        }
        self._customers = _CustomerDictionary()
        self.line_count = chunks.row_count if chunks else len(transactions)
        self._partitions: list[list[Any]] = [[] for _ in range(0, self.line_count, PARTITION_LINES)]
        self._spill_file = SpillFile("transactions") if chunks else None
        self.day_counts: dict[int, int] = {}  # Includes the transactions with no customer.
        self.missing_customer_count = 0
        self.chunk_diagnostics = DiagnosticSet()
        column_types = {
            field.column: _PARSED_TYPES[field.field_type]
            for field in self._fields
            if field.field_type in _PARSED_TYPES
        }
        for lines in (
            chunks.map_chunks(transactions, column_types, self._extract_lines)
            if chunks
            else [self._extract_lines(transactions)]
        ):
            self._append_lines(lines)
        self.customer_names = self._customers.names  # By code.
        self.merged_customer_count = self._customers.variant_count
        del self._customers

    def get_label_field(self, column: str) -> str:
        """Return the field that holds an index in `list_raw_strings(column)`."""
        return f"label{list(self._labels).index(column)}"

    def list_raw_strings(self, column: str) -> list[str]:
        return list(self._labels[column])

    def iterate_partitions(self) -> Iterator[Any]:
        """Yield each non-empty partition as a structured array."""
        for segments in filter(None, self._partitions):
            if self._spill_file is None:
                yield from segments  # A table in memory is a single chunk.
            else:  # Copied one at a time, since each mapping holds a file descriptor.
                data = b"".join([self._spill_file.read(entry).tobytes() for entry in segments])
                yield np.frombuffer(data, self._dtype)

    def _extract_lines(self, table: Table) -> ChunkLines:
        """Fetch the fields of a typed table. Runs on any thread."""
        raw_table, numbers, keys, labels = table.get_raw_table(), {}, {}, {}
        key_sql = _build_key_sql("x", self._extra_missing_tokens)
        for alias, name, field_type in self._fields:
            column = table.columns[require_name(name, table.columns, "the model")]
            index = raw_table.names.index(column.name)
            if alias == "customer":
                customers = _fetch_indexed_texts(raw_table, index, key_sql)
            elif field_type == "key":  # Only counted, so a 63-bit hash replaces it. 0 is missing.
                hash_sql = f"(xor(hash({key_sql}), hash(NULL)) >> 1)::BIGINT"
                keys[alias] = create_batch(raw_table, [index]).evaluate_expression(hash_sql)[0]
            elif field_type == "day":
                numbers[alias] = np.floor(column.values).astype(np.float32)
            elif field_type in ("number", "flag"):
                numbers[alias] = np.ascontiguousarray(get_numeric_values(column), np.float64)
            elif name not in labels:
                labels[name] = _fetch_indexed_texts(raw_table, index, "x")
        database = get_shared_database()
        with database.register_view("fields", numbers):
            query = (
                "SELECT returned::TINYINT AS returned, coalesce(amount::DOUBLE, 'nan') AS amount, "
                "coalesce(units::DOUBLE, 'nan') AS units "
                f"FROM ({build_line_query(self._plan.spec, 'fields')})"
            )
            numbers = numbers | database.execute_sql(query).fetchnumpy()
        for alias in _DISCARDED_FIELDS:
            numbers.pop(alias, None)
        self._validate_magnitudes(numbers)
        return ChunkLines(numbers | keys, customers, labels, table.diagnostics)

    def _validate_magnitudes(self, numbers: dict[str, Any]) -> None:
        names = {field.alias: f"values of {field.column!r}" for field in self._fields}
        names |= {"amount": "transaction amounts", "units": "quantities"}
        for alias, values in numbers.items():
            if values.dtype == np.float64 and (np.abs(values) > _MAX_MAGNITUDE).any():
                alternative = ", or pass --amount-column" * (alias == "amount")
                raise InputError(f"Some {names[alias]} exceed 1e20. Correct them{alternative}.")

    def _append_lines(self, lines: ChunkLines) -> None:
        self.chunk_diagnostics += DiagnosticSet.from_diagnostics(lines.diagnostics)
        customers = self._customers.encode_texts(lines.customers)
        arrays = {"customer": customers, **lines.numbers}
        for name, texts in lines.labels.items():
            arrays[self.get_label_field(name)] = self._labels[name].encode_texts(texts)
            if len(self._labels[name]) > MAX_DISTINCT_LABELS:
                raise InputError(
                    f"Column {name!r} has over {MAX_DISTINCT_LABELS:,} distinct values, the limit "
                    "for labels of transactions. Use a column with fewer, or --ignore it."
                )
        days = arrays["day_number"]
        day_numbers, counts = np.unique_counts(days[~np.isnan(days)].astype(np.int64))
        for day, count in zip(day_numbers.tolist(), counts.tolist(), strict=True):
            self.day_counts[day] = self.day_counts.get(day, 0) + count
        self._dtype = np.dtype([(alias, values.dtype) for alias, values in arrays.items()])
        records = np.empty(len(customers), self._dtype)
        for alias, values in arrays.items():
            records[alias] = values
        # The key 0 collects the transactions with no customer.
        partition_count = len(self._partitions)
        keys = np.where(customers > 0, customers % partition_count + 1, 0)
        order = np.argsort(keys.astype(np.min_scalar_type(partition_count)), kind="stable")
        ends = np.bincount(keys, minlength=partition_count + 1).cumsum()
        missing, *segments = np.split(records.take(order), ends[:-1])
        self.missing_customer_count += len(missing)
        for partition, segment in zip(self._partitions, segments, strict=True):
            if len(segment):
                spill_file = self._spill_file
                partition.append(
                    spill_file.write(segment.view(np.uint8)) if spill_file else segment
                )


def _fetch_indexed_texts(raw_table: RawTable, index: int, expression: str) -> IndexedTexts:
    """Evaluate the SQL `expression` of each cell `x` of a column, with "" for NULL."""
    expression = f"coalesce({expression}, '')"
    if isinstance(raw_table, TextTable):  # Once per distinct cell.
        distinct, codes = raw_table.cells.encode_dictionary(index)
        return [*evaluate_cells(expression, distinct), ""], codes
    return create_batch(raw_table, [index]).evaluate_expression(expression)[0].tolist(), slice(None)


def _list_fields(plan: AggregationPlan) -> list[LineField]:
    pricing = plan.pricing_columns
    fields = [
        *list_line_fields(plan.spec),
        LineField("line_profit", pricing.profit, "number"),
        LineField("line_cost", pricing.cost, "number"),
        LineField("product", pricing.product, "label"),
    ]
    return [field for field in fields if field.column]


def _build_key_sql(text_sql: str, extra_missing_tokens: Sequence[str]) -> str:
    """Build SQL for an id without whitespace padding or the ".0" suffix of a float column."""
    missing_tokens = ", ".join(
        map(quote_literal, sorted({*MISSING_TOKENS, "none", *map(str.lower, extra_missing_tokens)}))
    )
    stripped = f"regexp_replace(trim({text_sql}), '^([0-9]+)[.,]0$', '\\1')"
    # Most ids end in two digits, so they are no default missing token and need no change.
    is_unpadded = f"ascii({text_sql}) BETWEEN 33 AND 126"
    fast_path = f"WHEN {is_unpadded} AND {text_sql} GLOB '*[0-9][0-9]' THEN {text_sql} "
    return (
        f"CASE {fast_path * (not extra_missing_tokens)}"
        f"WHEN lower(trim({text_sql})) NOT IN ({missing_tokens}) THEN {stripped} END"
    )
