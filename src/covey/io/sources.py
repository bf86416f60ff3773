"""The entry point for reading: detect a source's format, then decompress, decode and parse it."""

import codecs
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from compression import zstd
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io import limits
from covey.io.csv import read_delimited
from covey.io.dataframes import read_object, read_typed_file
from covey.io.directories import is_document, list_visible_files
from covey.io.file_signatures import (
    ARFF_SIGNATURE,
    DECOMPRESSORS,
    NPY_MAGIC,
    PARQUET_MAGIC,
    STATISTICS_FORMATS,
    XLS_MAGIC,
    ZIP_MAGIC,
    reject_unsupported_format,
)
from covey.io.header_detection import Layout
from covey.io.ingest import create_temp_path, ingest_rows
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.statistics_files import read_arff, read_statistics_file
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_list

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DECOMPRESSION_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    RuntimeError,
)
_JSON_COMMENT = rb"(?://|#|```).*(?:\n|\Z)"
_READ_BLOCK_BYTES = 1 << 24
_ASCII_SAMPLE_BYTES = 1 << 18


def read_source(source: Any, options: TableOptions) -> RawTable | Floats:
    """Read a path, "-" or an in-memory object. A numeric array is returned as a matrix."""
    if not isinstance(source, str | os.PathLike):
        return read_object(source, options)
    if source == "-":
        return _read_bytes(_read_stream(sys.stdin.buffer), "Standard input", options)
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            return _read_directory(path, options)
        with path.open("rb") as file:
            if path.is_file() and file.peek(4).startswith(PARQUET_MAGIC):
                return read_typed_file(path, "parquet")
            limits.validate_uncompressed_size(path.stat().st_size)
            data = file.read() if path.is_file() else _read_stream(file)
    except FileNotFoundError:
        raise InputError(f"The file {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    return _read_bytes(data, str(path), options)


def _read_bytes(data: bytes, name: str, options: TableOptions) -> RawTable | Floats:
    try:
        data = _decompress_bytes(data)
    except _DECOMPRESSION_ERRORS as error:
        raise InputError(f"{name} cannot be decompressed: {error}. Replace the file.") from None
    if data.startswith((ZIP_MAGIC, XLS_MAGIC)):
        from covey.io.excel import read_workbook

        return read_workbook(data, options)
    if data.startswith(NPY_MAGIC):
        try:
            array = np.load(io.BytesIO(data), allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise InputError(f"{name} is not a numeric or string .npy array: {error}.") from None
        return read_object(array, options)
    if data.startswith(PARQUET_MAGIC):
        return _read_via_temp_file(data, "parquet")
    if options.separator is None:
        for signature, (program, reader_name) in STATISTICS_FORMATS.items():
            if re.match(signature, data):
                return read_statistics_file(data, name, program, reader_name, options)
        reject_unsupported_format(data, name)
    encoding = options.encoding or (detect_encoding(data) if data else "utf-8")
    table = _read_text(transcode_to_utf8(data, name, encoding), name, options)
    if not options.encoding:
        table.diagnostics[:0] = report_encoding(data, str(encoding))
    return table


def _read_text(data: bytes, name: str, options: TableOptions) -> RawTable:
    if not re.search(rb"[^\s,;]", data):
        raise InputError(f"{name} is empty.")
    if options.separator is None and re.match(ARFF_SIGNATURE, data):
        return read_arff(data.decode(), name, options)
    if re.match(rb"\s*(?:" + _JSON_COMMENT + rb'\s*)*(?:\[\s*)?\{\s*"', data):
        table = _read_via_temp_file(re.sub(b"(?m)^" + _JSON_COMMENT, b"", data), "json")
        if table.row_count != 1 or not all(
            str(cell).startswith(("[", "{")) for cell in table.fetch_rows("*")[0]
        ):
            return table
    elif not re.match(rb'\s*\[\s*(\[|[-\d.]+\s*,|"[^"]*"\s*,)', data):
        return read_delimited(data, options)
    raise InputError(
        f'{name} is not a JSON list of records. Write one object per row, {{"age": 31, ...}}, as '
        'pandas does with orient="records".'
    )


def _read_via_temp_file(data: bytes, file_format: str) -> RawTable:
    with create_temp_path() as path:
        path.write_bytes(data)
        return read_typed_file(path, file_format)


def _read_stream(file: Any) -> bytes:
    buffer = io.BytesIO()
    while block := file.read(_READ_BLOCK_BYTES):
        limits.validate_uncompressed_size(buffer.tell() + len(block))
        buffer.write(block)
    return buffer.getvalue()


def _decompress_bytes(data: bytes) -> bytes:
    """Decompress `data` if it is compressed or a one-file zip. Workbooks are returned as is."""
    for signature, opener in DECOMPRESSORS.items():
        if re.match(signature, data):
            return _read_stream(opener(io.BytesIO(data)))
    if not data.startswith(ZIP_MAGIC):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    limits.validate_uncompressed_size(sum(member.file_size for member in archive.infolist()))
    if _WORKBOOK_PARTS & set(archive.namelist()):
        return data
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    if len(names) != 1:
        raise InputError(
            f"The archive contains {format_list(names) or 'nothing'}. Extract the table first."
        )
    return _read_stream(archive.open(names[0]))


def detect_encoding(data: bytes) -> str | None:
    from chardet import EncodingEra, detect

    # DOS and mainframe code pages would outscore Windows-1252 on text with only € or £.
    eras = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO | EncodingEra.LEGACY_MAC
    # Without an escape sequence, more ASCII adds no evidence and takes 10 ms per megabyte.
    max_bytes = _ASCII_SAMPLE_BYTES if data.isascii() and b"\x1b" not in data else len(data)
    return detect(data, max_bytes=max_bytes, prefer_superset=True, encoding_era=eras)["encoding"]


def report_encoding(data: bytes, encoding: str) -> list[Diagnostic]:
    """Return a diagnostic that names the detected `encoding`, unless `data` is ASCII or UTF-8."""
    if codecs.lookup(encoding).name.startswith("utf-8") or data.isascii():
        return []
    return [Diagnostic(DiagnosticCode.ENCODING_DETECTED, arguments=(encoding,))]


def transcode_to_utf8(data: bytes, name: str, encoding: str | None) -> bytes:
    """Return `data` as UTF-8 without a BOM. An `encoding` of None is detected."""
    if not data:
        return data
    encoding = encoding or detect_encoding(data)
    if encoding is None:
        raise InputError(f"{name} is not text or a supported format. For text, pass --encoding.")
    try:
        codec_name = codecs.lookup(encoding).name
        if codec_name in ("cp1252", "utf-8") and data.isascii():
            return data  # ASCII is valid UTF-8, and transcoding a large file is slow.
        text = data.decode(encoding)
        return (data if codec_name == "utf-8" else text.encode()).removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is not a known codec. Try utf-8 or cp1252."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Pass --encoding.") from None


def _read_directory(directory: Path, options: TableOptions) -> RawTable:
    """Read one row per text file, in path order."""
    visible_paths = list_visible_files(directory)
    paths = [path for path in visible_paths if is_document(path)]
    if not paths:
        raise InputError(f"{directory} is a directory with no text, CSV or Parquet files.")
    limits.validate_uncompressed_size(sum((directory / path).stat().st_size for path in paths))
    rows = (
        [
            path.as_posix(),
            transcode_to_utf8(
                (directory / path).read_bytes(), str(path), options.encoding
            ).decode(),
        ]
        for path in paths
    )
    skipped_count = len(visible_paths) - len(paths)
    skipped = Diagnostic(DiagnosticCode.NON_TEXT_FILES, count=skipped_count)
    diagnostics = [skipped] if skipped_count else []
    table = ingest_rows(rows, Layout(["file", "text"], 0, True, diagnostics), keep_empty_rows=True)
    table.declared_types = {"file": "id", "text": "text"}
    return table
