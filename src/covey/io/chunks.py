"""Split CSV and Parquet files into chunks that any thread or machine can read independently.

Chunk boundaries depend only on the files, so results do not depend on memory or worker count.
"""

import codecs
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from covey.errors import InputError
from covey.io import csv, limits
from covey.io.dataframes import read_parquet_metadata, read_typed_file
from covey.io.directories import PartitionValues
from covey.io.file_signatures import PARQUET_MAGIC, is_splittable_text
from covey.io.header_detection import Layout
from covey.io.options import TableOptions
from covey.io.raw_table import Database, RawTable, deduplicate_names
from covey.io.sources import detect_encoding, read_source, report_encoding, transcode_to_utf8

CHUNK_BYTES = 8_000_000
# A row group is split only above this many chunks, because each part decodes it again.
_MAX_ROW_GROUP_CHUNKS = 3
# The unit of the head and tail samples for layout detection.
_LAYOUT_SAMPLE_BYTES = 1 << 21
_MIN_CELL_BYTES = 6  # The minimum in-memory size of a cell.
_COMPRESSION_RATIO = 5
_thread_state = threading.local()


@dataclass(frozen=True)
class Chunk:
    """A chunk that is a complete file. Subclasses are ranges of a file."""

    path: Path
    options: TableOptions
    names: tuple[str, ...]  # In table order, which may differ from this file's.
    estimated_bytes: int  # In memory, once read.
    row_count: int  # An upper bound until the chunk has been read.
    first_row: int = 0  # The index in the full table.
    partition_values: PartitionValues = ()  # Constant columns that are not in the file.

    def read_table(self) -> RawTable:
        """Read the chunk, with its columns in the order of `names`."""
        table = self._load_table()
        table.first_row = self.first_row
        if self.partition_values:
            table = table.add_constant_columns(self.partition_values)
        if tuple(table.names) != self.names:
            validate_column_names(self.path, table.names, "the table", self.names)
            indices = {name: index for index, name in enumerate(table.names)}
            table.keep_columns([indices[name] for name in self.names])
            return replace(table, names=list(self.names))
        return table

    def _load_table(self) -> RawTable:
        table = read_source(self.path, self.options)
        if not isinstance(table, RawTable):
            raise InputError(f"{self.path} is an array, not a table.")
        return table


@dataclass(frozen=True, kw_only=True)
class _ParquetChunk(Chunk):
    row_range: tuple[int, int]

    def _load_table(self) -> RawTable:
        # The result is valid until this thread reads another chunk. Reusing the database caches the
        # Parquet footer, which would otherwise be parsed for every chunk.
        if not hasattr(_thread_state, "database"):
            _thread_state.database = Database.for_streaming(threads=1)
        where_clause = "WHERE file_row_number >= {} AND file_row_number < {}".format(
            *self.row_range
        )
        return read_typed_file(self.path, "parquet", where_clause, _thread_state.database)


@dataclass(frozen=True, kw_only=True)
class _CsvChunk(Chunk):
    byte_range: tuple[int, int]
    layout: Layout

    def _load_table(self) -> RawTable:
        with self.path.open("rb") as file:
            file.seek(self.byte_range[0])
            data = file.read(self.byte_range[1] - self.byte_range[0])
        data = transcode_to_utf8(data, str(self.path), self.options.encoding)
        try:
            return csv.read_rows(data, str(self.options.separator), self.layout)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


def detect_splittable_format(path: Path) -> str:
    """Return "parquet" or "text", or "" if the file cannot be read in chunks."""
    with path.open("rb") as file:
        head = file.read(4096)
    return (
        "parquet" if head.startswith(PARQUET_MAGIC) else "text" if is_splittable_text(head) else ""
    )


def estimate_table_bytes(path: Path) -> int:
    """Estimate the in-memory size of the file's cells."""
    file_format = detect_splittable_format(path)
    if file_format == "parquet":
        return sum(size for _, size in read_parquet_metadata(path)[1])
    return int(
        path.stat().st_size
        * (_estimate_expansion_ratio(path) if file_format else _COMPRESSION_RATIO)
    )


def _estimate_expansion_ratio(path: Path) -> float:
    """Estimate memory size over file size, which exceeds 1 for short cells."""
    with path.open("rb") as file:
        head = file.read(_LAYOUT_SAMPLE_BYTES // 8)
    return max(1, _MIN_CELL_BYTES * sum(map(head.count, b",;\t|\n")) / max(len(head), 1))


def split_file(path: Path, options: TableOptions, chunk_bytes: int) -> list[Chunk]:
    """Split a file into chunks of about `chunk_bytes`. Only a zero-byte file has none."""
    if not path.stat().st_size:
        return []
    if (file_format := detect_splittable_format(path)) == "parquet":
        return list(_split_parquet(path, options, chunk_bytes))
    if file_format == "text":
        return list(_split_csv(path, options, chunk_bytes))
    chunk = Chunk(path, options, (), estimate_table_bytes(path), 0)
    table = chunk._load_table()
    return [replace(chunk, names=tuple(table.names), row_count=table.row_count)]


def add_partition_columns(chunk: Chunk, partition_values: PartitionValues) -> Chunk:
    """Append the partition columns to `chunk`, except those that its file also stores."""
    stored_keys = {name.casefold() for name in chunk.names}
    added = tuple(pair for pair in partition_values if pair[0].casefold() not in stored_keys)
    if not added:
        return chunk
    names = deduplicate_names([*chunk.names, *(name for name, _ in added)])
    return replace(chunk, names=tuple(names), partition_values=added)


def validate_column_names(
    path: Path, names: Sequence[str], reference: object, expected_names: Sequence[str]
) -> None:
    missing, extra = sorted({*expected_names} - {*names}), sorted({*names} - {*expected_names})
    if missing or extra:
        problem = f"lacks the column {missing[0]!r}" if missing else f"has the column {extra[0]!r}"
        raise InputError(
            f"{path} {problem}, unlike {reference}. All files of a table must have the same "
            "columns: remove the others from the directory."
        )


def _split_parquet(path: Path, options: TableOptions, chunk_bytes: int) -> Iterator[Chunk]:
    names, row_groups = read_parquet_metadata(path)
    if "file_row_number" in map(str.lower, names):
        raise InputError(f"{path} has a column with the reserved name file_row_number. Rename it.")
    start = stop = byte_count = 0
    for index, (group_row_count, group_bytes) in enumerate(row_groups or [(0, 0)]):
        stop, byte_count = stop + group_row_count, byte_count + group_bytes
        if byte_count < chunk_bytes / 2 and index < len(row_groups) - 1:
            continue
        chunk_count = (
            1
            if byte_count <= _MAX_ROW_GROUP_CHUNKS * chunk_bytes
            else byte_count // (2 * chunk_bytes) + 1
        )
        for chunk_index in range(chunk_count):
            first, last = (
                start + (stop - start) * boundary // chunk_count
                for boundary in (chunk_index, chunk_index + 1)
            )
            yield _ParquetChunk(
                path,
                options,
                names,
                byte_count // chunk_count,
                last - first,
                row_range=(first, last),
            )
        start, byte_count = stop, 0


def _split_csv(path: Path, options: TableOptions, chunk_bytes: int) -> Iterator[Chunk]:
    options, layout, start, stop = _detect_csv_layout(path, options)
    names, first_line = tuple(deduplicate_names(layout.names)), layout.first_data_row
    expansion_ratio = _estimate_expansion_ratio(path)
    with path.open("rb") as file:
        while True:
            read_size = int(chunk_bytes / expansion_ratio)
            while True:
                file.seek(start)
                data = file.read(min(read_size, stop - start))
                is_last = start + read_size >= stop
                length = len(data) if is_last else _find_last_row_end(data, str(options.separator))
                if length or is_last:
                    break
                limits.validate_cell_length(read_size // 4)
                read_size *= 2
            max_row_count = max(data.count(end, 0, length) for end in (b"\n", b"\r")) + is_last
            chunk_layout = replace(layout, first_data_row=first_line, keep_empty_columns=True)
            yield _CsvChunk(
                path,
                options,
                names,
                int(length * expansion_ratio),
                max_row_count,
                byte_range=(start, start + length),
                layout=chunk_layout,
            )
            if is_last:
                return
            start, first_line, layout = (
                start + length,
                first_line + max_row_count,
                replace(layout, diagnostics=[]),
            )


def _detect_csv_layout(path: Path, options: TableOptions) -> tuple[TableOptions, Layout, int, int]:
    """Return options with the encoding and separator set, the layout, and the body's byte range."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        sample = file.read(2 * _LAYOUT_SAMPLE_BYTES)
        if file_size > len(sample):
            file.seek(file_size - _LAYOUT_SAMPLE_BYTES)
            head, tail = (part.splitlines(keepends=True) for part in (sample, file.read()))
            sample = b"".join([*head[:-1], *tail[1:]])
    bom_length = len(codecs.BOM_UTF8) * sample.startswith(codecs.BOM_UTF8)
    sample = sample[bom_length:]
    encoding = options.encoding or (
        "utf-8" if bom_length or sample.isascii() else detect_encoding(sample)
    )
    data = transcode_to_utf8(sample, str(path), encoding)
    diagnostics = [] if options.encoding else report_encoding(sample, str(encoding))
    encoding = "utf-8" if bom_length else codecs.lookup(str(encoding)).name.removesuffix("-sig")
    if '\n"'.encode(encoding) != b'\n"':
        raise InputError(f"{path} is too large to read as {encoding}. Save it as UTF-8.")
    separator, layout, start, stop = csv.locate_body(data, options)
    layout.diagnostics[:0] = diagnostics
    header_bytes, footer_bytes = (
        len(part.decode().encode(encoding)) for part in (data[:start], data[stop:])
    )
    return (
        replace(options, encoding=encoding, separator=separator),
        layout,
        bom_length + header_bytes,
        file_size - footer_bytes,
    )


def _find_last_row_end(data: bytes, separator: str) -> int:
    """Return the offset after the last complete row. A quote opens a cell only at its start."""
    terminator = b"\n" if b"\n" in data else b"\r"
    if b'"' not in data:
        return data.rfind(terminator) + 1
    separator_byte = re.escape(separator.encode()[-1:])
    cell_start = rb"(?:(?<![^\r\n" + separator_byte + rb"])|(?<=" + separator_byte + rb" ))"
    token = (
        rb'[^"'
        + terminator
        + rb"]++|"
        + cell_start
        + rb'"(?:[^"]++|"")*+"|(?!'
        + cell_start
        + rb')"'
    )
    match = re.match(rb"(?:(?:" + token + rb")*+" + terminator + rb")*+", data)
    return match.end() if match else 0
