"""Find the files of a table, plan its chunks, and read a Bernoulli sample of its rows."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.io import chunks
from covey.io.chunks import (
    Chunk,
    add_partition_columns,
    detect_splittable_format,
    split_file,
    validate_column_names,
)
from covey.io.directories import (
    is_document,
    list_visible_files,
    parse_partition_values,
    reject_versioned_tables,
)
from covey.io.ingest import create_temp_path
from covey.io.options import TableOptions
from covey.io.raw_table import Database, RawTable, build_parquet_scan_sql
from covey.utils.diagnostics import DiagnosticSet

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".parq", ".pq", ".csv.gz", ".tsv.gz")

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class RowSample:
    """Sampled rows of a chunked table."""

    raw_table: RawTable
    row_indices: Ints  # The index of each sampled row in the full table.
    chunks: list[Chunk]  # The non-empty chunks, with exact `row_count` and `first_row`.


@dataclass(frozen=True)
class _ChunkSample:
    parquet: bytes
    row_indices: Ints
    row_count: int
    names: list[str]
    diagnostics: DiagnosticSet
    has_header: bool
    separator: str
    duration_ticks: dict[str, int]
    titles: dict[str, str]


def find_table_files(source: object) -> list[Path]:
    """Return the CSV or Parquet file at `source`, or those under it in path order, if any."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return []
    path = _get_absolute_path(source)
    if not path.is_dir():
        is_readable = path.is_file() and os.access(path, os.R_OK)
        return [path] if is_readable and detect_splittable_format(path) else []
    # Spark and similar tools write _SUCCESS and _temporary next to the data.
    files = [
        path / file
        for file in list_visible_files(path)
        if not any(part.startswith("_") for part in file.parts)
    ]
    reject_versioned_tables(path, files)
    tables = list(filter(_is_table_file, files))
    documents = {file for file in files if is_document(file) and file.stem.lower() != "readme"}
    return tables if len(tables) > len(documents - {*tables}) else []


def _get_absolute_path(source: str | os.PathLike[str]) -> Path:
    return Path(source).expanduser().absolute()


def _is_table_file(path: Path) -> bool:
    """Test the suffix, and then the content: Hive and Trino write Parquet without a suffix."""
    return path.name.lower().endswith(_TABLE_SUFFIXES) or (
        os.access(path, os.R_OK) and detect_splittable_format(path) == "parquet"
    )


def plan_chunks(
    files: Sequence[Path],
    options: TableOptions,
    mapper: Mapper = threads.map_items,
    source: object = None,
) -> list[Chunk]:
    """Split `files`, which must share their columns and format, into chunks.

    If `source` is the directory of `files`, its Hive partition keys become columns.
    """
    split = partial(split_file, options=options, chunk_bytes=chunks.CHUNK_BYTES)
    chunks_by_file = list(filter(None, mapper(split, files)))
    if not chunks_by_file:
        raise InputError(f"{files[0]} is empty.")
    if isinstance(source, str | os.PathLike) and (root := _get_absolute_path(source)).is_dir():
        for file_chunks in chunks_by_file:
            values = parse_partition_values(root, file_chunks[0].path)
            file_chunks[:] = [add_partition_columns(chunk, values) for chunk in file_chunks]
    first = chunks_by_file[0][0]
    is_parquet = detect_splittable_format(first.path) == "parquet"
    for chunk, *_ in chunks_by_file:
        validate_column_names(chunk.path, chunk.names, first.path, first.names)
        if (detect_splittable_format(chunk.path) == "parquet") != is_parquet:
            raise InputError(
                f"{chunk.path} and {first.path} differ in format. Use only CSV or only Parquet."
            )
    return [
        replace(chunk, names=first.names) for file_chunks in chunks_by_file for chunk in file_chunks
    ]


def sample_chunks(
    plan: list[Chunk], fraction: float = 1, seed: int = 0, mapper: Mapper = threads.map_items
) -> RowSample:
    """Keep each row with probability `fraction`, in order. The diagnostics cover all rows."""
    samples: list[_ChunkSample] = mapper(
        partial(_sample_chunk, fraction, seed), list(enumerate(plan))
    )
    offsets = np.cumsum([0, *(sample.row_count for sample in samples)]).tolist()
    database, first = Database(), samples[0]
    with create_temp_path() as stem:
        paths = [stem.with_suffix(f".{index}") for index in range(len(samples))]
        for path, sample in zip(paths, samples, strict=True):
            path.write_bytes(sample.parquet)
        scan_sql = build_parquet_scan_sql(paths, union_by_name=True)
        database.execute_sql(f"CREATE TABLE cells AS FROM {scan_sql}")
    diagnostics = sum((sample.diagnostics for sample in samples), DiagnosticSet())
    table = RawTable(database, first.names, list(diagnostics), first.has_header, first.separator)
    table.duration_ticks, table.titles = first.duration_ticks, first.titles
    table.population_size = offsets[-1] if fraction < 1 else 0
    entries = list(zip(plan, samples, offsets[:-1], strict=True))
    return RowSample(
        table.use_utc(),
        np.concatenate([sample.row_indices + offset for _, sample, offset in entries]),
        [
            replace(chunk, row_count=sample.row_count, first_row=offset)
            for chunk, sample, offset in entries
            if sample.row_count
        ],
    )


def _sample_chunk(fraction: float, seed: int, indexed_chunk: tuple[int, Chunk]) -> _ChunkSample:
    chunk_index, chunk = indexed_chunk
    table = chunk.read_table()
    row_count = table.row_count
    is_sampled = np.random.default_rng([seed, chunk_index]).random(row_count) < fraction
    table.keep_rows(is_sampled)
    with create_temp_path() as path:
        table.database.export_query("FROM cells", path)
        parquet = path.read_bytes()
    return _ChunkSample(
        parquet,
        np.flatnonzero(is_sampled),
        row_count,
        table.source_names,
        DiagnosticSet.from_diagnostics(table.diagnostics),
        table.has_header,
        table.separator,
        table.duration_ticks,
        table.titles,
    )
