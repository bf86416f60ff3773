"""A table that is read in chunks, its uniform sample, and the reader of its chunks."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from covey.backends.base import Workers
from covey.backends.disk_spill import ThreadWorkers
from covey.compute import memory, threads
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.io import limits
from covey.io.chunk_sampling import find_table_files, plan_chunks, sample_chunks
from covey.io.chunks import Chunk, estimate_table_bytes
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.text_normalization import normalize_label, require_name
from covey.table.inference.infer_types import infer_column_types
from covey.table.schema import ParseSpec, Schema, Table

SAMPLE_ROWS = 100_000
_MIN_SAMPLE_ROWS, _SAMPLE_BYTES = 2000, 32_000_000
_BASELINE_BYTES = 400_000_000  # The interpreter, the compiled kernels and the report.
_MEMORY_PER_CELL_BYTE = 10  # Peak bytes of the in-memory workflow per byte of cell data.
_MAX_TRANSACTION_BUDGET = 1_600_000_000  # Reading transactions gains nothing from more.
_BYTES_PER_THREAD = 300_000_000
_SMALL_FILE_BYTES = 4_000_000  # Smaller input is loaded without estimating its size.
_BYTES_PER_UNIT = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


@dataclass(frozen=True)
class ChunkedTable:
    """The chunks of a table, a sample of its rows, and the workers that process them."""

    path: object
    chunks: list[Chunk]
    sample: RawTable
    sample_indices: Ints  # The position of each sampled row in the full table.
    workers: Workers
    memory_budget: int

    @property
    def row_count(self) -> int:
        return sum(chunk.row_count for chunk in self.chunks)


def open_chunked_table(
    source: object,
    options: TableOptions,
    memory_limit: object,
    dask: str | None,
    *,
    is_transactional: bool,
    seed: int = 0,
    sample_divisor: int = 1,
) -> ChunkedTable | None:
    """Split `source` into chunks and sample it, or return None if it should be loaded in memory.

    A table is chunked if it exceeds the memory budget or `dask` is set. A large transaction table
    always is, since that is no slower. Pass the result to `resolve_source`.
    """
    is_requested = memory_limit is not None or dask is not None
    budget = None if memory_limit is None else parse_byte_size(memory_limit)
    if is_transactional and dask is not None:
        raise InputError("--dask cannot aggregate transactions for --per. Pass --memory instead.")
    files = find_table_files(source)
    if is_requested and not files:
        raise InputError(
            "--memory and --dask require a plain CSV file, a Parquet file or a directory of them. "
            "Check the path, or omit them."
        )
    if not is_requested and sum(path.stat().st_size for path in files) < _SMALL_FILE_BYTES:
        return None
    budget = budget or memory.get_budget()
    if is_transactional:
        budget = min(budget, _MAX_TRANSACTION_BUDGET)
    workers: Workers
    if dask is None:
        cell_bytes = sum(map(estimate_table_bytes, files))
        required_bytes = _BASELINE_BYTES + _MEMORY_PER_CELL_BYTE * cell_bytes
        if required_bytes <= budget and cell_bytes <= limits.MAX_UNCOMPRESSED_BYTES:
            return None
        workers = ThreadWorkers(count_chunk_threads(budget))
    else:
        from covey.backends.dask import connect_workers

        workers = connect_workers(dask, budget - _BASELINE_BYTES)
    chunks = plan_chunks(files, options, workers.map, source)
    row_count = sum(chunk.row_count for chunk in chunks)
    total_bytes = sum(chunk.estimated_bytes for chunk in chunks)
    max_sample_size = max(_MIN_SAMPLE_ROWS, row_count * _SAMPLE_BYTES / max(total_bytes, 1))
    sample_size = min(SAMPLE_ROWS / sample_divisor, max_sample_size)
    sample = sample_chunks(chunks, sample_size / max(row_count, 1), seed, workers.map)
    return ChunkedTable(
        source, sample.chunks, sample.raw_table, sample.row_indices, workers, budget
    )


def count_chunk_threads(budget: int) -> int:
    """Return how many threads can each process a chunk within `budget` bytes."""
    max_threads = (budget - _BASELINE_BYTES) // _BYTES_PER_THREAD
    return max(1, min(max_threads, threads.get_thread_count()))


def parse_byte_size(size: object) -> int:
    """Parse a size of at least 1 MB: a number of bytes, or text such as 2GB, 1.5 GiB or 800M."""
    if isinstance(size, Real) and 1e6 <= float(size) < 1e18:
        return int(float(size))
    if match := re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(i?)b?", str(size).strip().lower()):
        number, prefix, is_binary = match.groups()
        unit = 1024 ** list(_BYTES_PER_UNIT).index(prefix) if is_binary else _BYTES_PER_UNIT[prefix]
        if float(number) * unit >= 1e6:
            return int(float(number) * unit)
    raise InputError(f"--memory must be a size such as 2GB or 800MB, not {size!r}.")


@dataclass(frozen=True)
class ChunkReader:
    """A reader that parses each chunk with the column types inferred from the sample.

    A cell that contradicts its type is read as missing and counted in the chunk's diagnostics.
    """

    options: TableOptions
    parse_specs: dict[str, ParseSpec]
    known_categories: dict[str, frozenset[str]]  # The sample's categories, by column.
    weight_column: str | None

    @classmethod
    def from_sample(
        cls, sample: Table, names: Collection[str], options: TableOptions, weighted: bool = True
    ) -> ChunkReader:
        """Build a reader for `names` and the row weights. Other columns only get missing counts."""
        weight_column = options.row_weight if weighted else None
        if weight_column:
            weight_column = require_name(weight_column, sample.columns, "--row-weight")
        required = {require_name(name, sample.columns, "the model") for name in names}
        parsed = {
            name: column
            for name, column in sample.columns.items()
            if name in required or name == weight_column
        }
        chunk_options = replace(
            options,
            kinds={name: "id" for name in sample.columns if name not in parsed},
            day_first=None,
            missing=sample.schema.missing_tokens,
            decimal=None,
        )
        parse_specs = {name: column.parse_spec for name, column in parsed.items()}
        known_categories = {
            name: frozenset(map(normalize_label, column.levels)) for name, column in parsed.items()
        }
        return cls(chunk_options, parse_specs, known_categories, weight_column)

    def read_chunk(self, chunk: Chunk) -> Table:
        raw_table = chunk.read_table()
        if raw_table.row_count != chunk.row_count:
            raise InputError(f"{chunk.path} changed while it was being read. Run again.")
        columns, diagnostics = infer_column_types(
            raw_table, self.options, self.parse_specs, set(self.parse_specs), self.known_categories
        )
        return Table(
            columns, raw_table.row_count, tuple(diagnostics), Schema(()), lambda: raw_table
        )

    def get_weights(self, table: Table) -> Floats | None:
        """Return the validated row weights of a chunk, or None if rows are unweighted."""
        if not self.weight_column:
            return None
        weights = table.columns[self.weight_column].values
        if len(invalid_rows := np.flatnonzero(~(weights >= 0))):
            row_number = table.get_raw_table().first_row + invalid_rows[0] + 1
            raise InputError(
                f"--row-weight requires a number >= 0 in every row, but {self.weight_column!r} is "
                f"negative or missing in row {row_number:,}."
            )
        return np.require(weights, requirements=["C", "W"])
