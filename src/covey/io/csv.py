"""Delimited text: detect the separator, the dialect and the layout, then parse the body.

`TextCells.from_csv` splits bodies with standard quoting. Python's `csv` module parses the other
dialects, and bodies with ragged rows, which must be repaired or reported.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from covey.errors import InputError
from covey.io import limits
from covey.io.csv_dialect import (
    SAMPLE_BYTES,
    STANDARD_SEPARATORS,
    Dialect,
    Quoting,
    detect_dialect,
    find_valid_length,
)
from covey.io.fixed_width import parse_fixed_width
from covey.io.formula_escaping import (
    is_labels_header,
    may_have_escapes,
    unescape_cells,
    unescape_formula,
)
from covey.io.header_detection import HEAD_ROWS, TAIL_ROWS, Layout, count_footer_rows, detect_layout
from covey.io.ingest import ingest_cells, ingest_grid, ingest_rows, validate_layout
from covey.io.number_formats import looks_like_number
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.text_cells import TextCells
from covey.io.text_table import TextStorage, TextTable

_NO_SEPARATOR = "\x1f"  # Assumed absent from the data, so each line is one cell.
_SEPARATOR_ALIASES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "none": _NO_SEPARATOR,
}
# Scientific formats start with more comment lines than header detection inspects.
_PREAMBLE = re.compile(rb"(?:(?:##|#(?=\s)|![A-Za-z]+_).*+\n(?:\r?\n)*+){30,}+")
_HEAD_BYTES = 1 << 20
_TAIL_BYTES = 1 << 16


def read_delimited(data: bytes, options: TableOptions) -> RawTable:
    """Read the table in the UTF-8 text `data`."""
    separator, data, options = _resolve_separator(data, options)
    may_be_aligned = separator == " " or (separator == _NO_SEPARATOR and not options.separator)
    if may_be_aligned and b'"' not in data and (rows := parse_fixed_width(data)):
        return ingest_grid(rows, options)
    # A semicolon file that was saved again as comma-separated has trailing commas on each line.
    if separator == ";" and re.match(rb"[^\r\n]*;[^,\r\n]*,+[\r\n]", data) and b'"' not in data:
        data = re.sub(rb",+(?=[\r\n]|\Z)", b"", data)
    dialect = detect_dialect(data, separator)
    with _attribute_errors_to_quoting(dialect):
        layout, start, stop = _find_body(data, dialect, options)
        table = _read_body(memoryview(data)[start:stop], dialect, layout)
    table.may_have_totals = True
    return table


def locate_body(sample: bytes, options: TableOptions) -> tuple[str, Layout, int, int]:
    """Return the separator, the layout, and the start and stop offsets of the data rows.

    `sample` is a file's first lines followed by its last lines. The offsets refer to `sample`.
    """
    separator, data, options = _resolve_separator(sample, options)
    dialect = detect_dialect(data, separator, _find_head_length(data, options))
    with _attribute_errors_to_quoting(dialect):
        layout, start, stop = _find_body(data, dialect, options)
    offset = len(sample) - len(data)
    return separator, layout, offset + start, offset + stop


def read_rows(body: bytes, separator: str, layout: Layout) -> RawTable:
    """Read a chunk of complete data rows, with no header or footer."""
    dialect = detect_dialect(body, separator)
    with _attribute_errors_to_quoting(dialect, layout.first_data_row):
        return _read_body(memoryview(body), dialect, layout)


@contextmanager
def _attribute_errors_to_quoting(dialect: Dialect, line_offset: int = 0) -> Iterator[None]:
    """Report the invalid quote as the cause if data with non-standard quoting is rejected."""
    try:
        if dialect.quoting is Quoting.MALFORMED:
            raise InputError("The quoting is malformed.")
        yield
    except InputError:
        if dialect.invalid_line is None:
            raise
        raise InputError(
            f"The row at line {line_offset + dialect.invalid_line:,} has an unclosed or misplaced "
            'quotation mark. Enclose the cell in quotes, and write each quote inside it as "".'
        ) from None


class _LineReader:
    """An iterable of decoded lines. `position` is the byte offset after the last one read."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def __iter__(self) -> Iterator[str]:
        for line in re.finditer(rb"[^\r\n]*(?:\r+\n|\r|\n)|[^\r\n]+", self.data):
            # Reject a line of over 8 times the maximum cell length before decoding it.
            limits.validate_cell_length((line.end() - line.start()) // 8)
            self.position = line.end()
            yield line[0].decode()


def _is_head_complete(row_count: int, byte_count: int, options: TableOptions) -> bool:
    """Return whether the leading rows suffice for layout detection."""
    row_count -= options.skip_rows or 0
    return row_count >= HEAD_ROWS or (row_count >= 20 and byte_count > _HEAD_BYTES)


def _find_head_length(data: bytes, options: TableOptions) -> int:
    """Return the length in bytes of the lines that layout detection inspects."""
    lines = _LineReader(data)
    for line_count, _ in enumerate(lines, 1):
        if _is_head_complete(line_count, lines.position, options):
            break
    return lines.position


def _find_body(data: bytes, dialect: Dialect, options: TableOptions) -> tuple[Layout, int, int]:
    """Return the layout, and the start and stop offsets of the data rows."""
    head, row_offsets = [], [0]
    lines = _LineReader(data)
    for row in dialect.parse_rows(lines):
        limits.validate_column_count(len(row))
        head.append(row)
        row_offsets.append(lines.position)
        if _is_head_complete(len(head), lines.position, options):
            break
    layout = detect_layout(head, options)
    if layout.has_header:  # Parse the header again, to keep its leading spaces.
        header_lines = _LineReader(data[slice(*row_offsets[layout.header_row_index :][:2])])
        header_rows = replace(dialect, skip_initial_space=False).parse_rows(header_lines)
        layout = replace(layout, header_cells=next(header_rows))
    if is_labels_header(layout.names):
        layout = replace(layout, names=list(map(unescape_formula, layout.names)))
    data_rows = head[layout.first_data_row :]
    if dialect.quoting is Quoting.NONE and {*map(len, data_rows)} - {0, len(layout.names)}:
        raise InputError("The rows differ in length when quotes are treated as text.")
    first_row_end = row_offsets[min(layout.first_data_row + 1, len(head))]
    stop = _find_footer_offset(data, first_row_end, dialect.separator, layout, data_rows)
    return layout, row_offsets[layout.first_data_row], stop


def _find_footer_offset(
    data: bytes, min_offset: int, separator: str, layout: Layout, head: list[list[str]]
) -> int:
    """Return the offset of any trailing totals and comments, and add them to the diagnostics."""
    start = max(min_offset, len(data) - _TAIL_BYTES)
    lines = data[start:].splitlines(keepends=True)[start > min_offset :][-TAIL_ROWS:]
    tail: list[list[str]] = []
    for line in reversed(lines):
        if line.count(b'"') % 2 or find_valid_length(line, separator) < len(line):
            break  # The line ends a multi-line cell.
        tail.insert(0, next(Dialect(separator).parse_rows([line.decode()]), []))
    footer_row_count, diagnostics = count_footer_rows(tail, head)
    layout.diagnostics.extend(diagnostics)
    return len(data) - sum(map(len, lines[len(lines) - footer_row_count :]))


def _read_body(body: memoryview, dialect: Dialect, layout: Layout) -> RawTable:
    """Parse the data rows."""
    validate_layout(layout)
    cells = None
    if dialect.is_standard(bytes(body[:SAMPLE_BYTES])):
        cells = TextCells.from_csv(body, dialect.separator, len(layout.names))
    table = ingest_cells(cells, layout) if cells else _parse_with_python(body, dialect, layout)
    if is_labels_header(layout.names) and may_have_escapes(body):
        table.storage = TextStorage(unescape_cells(table))
    table.separator = dialect.separator
    return table


def _parse_with_python(body: memoryview, dialect: Dialect, layout: Layout) -> TextTable:
    rows = dialect.parse_rows(io.TextIOWrapper(io.BytesIO(body), "utf-8", newline=""))
    if dialect.separator == " ":
        rows = _validate_row_lengths(rows, layout)
    return ingest_rows(rows, layout)


def _validate_row_lengths(rows: Iterator[list[str]], layout: Layout) -> Iterator[list[str]]:
    """Reject short rows: in space-separated data, the position of a missing cell is unknown."""
    for row_number, row in enumerate(rows, layout.first_data_row + 1):
        if 0 < len(row) < len(layout.names):
            raise InputError(
                f"Row {row_number:,} has {len(row)} space-separated cells, expected "
                f"{len(layout.names)}. Write NA for each missing value, or pass --separator none "
                "to read each line as one cell."
            )
        yield row


def _resolve_separator(data: bytes, options: TableOptions) -> tuple[str, bytes, TableOptions]:
    """Return the separator, `data` without a `sep=` line, and options that skip any preamble."""
    separator = options.separator
    if separator:
        separator = _SEPARATOR_ALIASES.get(separator.lower(), separator)
        if len(separator) != 1:
            raise InputError(f"--separator must be one character, tab or space, not {separator!r}.")
    if declaration := re.match(rb'"?sep=([^\r\n])"?[\r\n]+', data):
        separator, data = separator or declaration[1].decode(), data[declaration.end() :]
    if options.skip_rows is None and (preamble := _PREAMBLE.match(data)):
        options = replace(options, skip_rows=len(preamble[0].splitlines()))
    return separator or _detect_separator(data, options.skip_rows or 0), data, options


def _detect_separator(data: bytes, skip_rows: int) -> str:
    """Return the separator that splits the most leading rows into the same number of cells."""
    lines: list[str] = []
    character_count = 0
    for line in islice(_LineReader(data), skip_rows, skip_rows + HEAD_ROWS):
        if not line.startswith("# ") or len(lines) > 1:  # Skip comments above the table.
            lines.append(line)
        if (character_count := character_count + len(line)) > _HEAD_BYTES and len(lines) >= 5:
            break
    best_separator, best_score = _NO_SEPARATOR, 0.0
    for separator in (*STANDARD_SEPARATORS, " "):
        if best_score < (0.5 if separator == " " else 1):
            score = _score_separator(lines, separator)
            if score > best_score:
                best_separator, best_score = separator, score
    return best_separator


def _parse_sample(lines: list[str], separator: str) -> list[list[str]]:
    """Return the non-empty rows of `lines`, which may end inside a quoted cell.

    Standard quoting applies if the rows before its first violation cover over half of the lines.
    Otherwise quotes are treated as text.
    """
    data = "".join(lines).encode()
    valid_length = find_valid_length(data, separator)
    if valid_length < len(data):
        valid_length = max(valid_length, find_valid_length(data, separator, Quoting.PADDED))
    valid_lines = lines if valid_length == len(data) else _LineReader(data[:valid_length])
    rows = list(filter(any, Dialect(separator).parse_rows(valid_lines)))
    if sum(cell.count("\n") for row in rows for cell in row) + len(rows) > len(lines) / 2:
        return rows
    return list(filter(any, Dialect(separator, Quoting.NONE).parse_rows(lines)))


def _score_separator(lines: list[str], separator: str) -> float:
    """Return the fraction of rows with the modal cell count, or 0 if `separator` is implausible."""
    if not any(separator in line for line in lines):
        return 0
    rows = _parse_sample(lines, separator)
    length_counts = Counter(len(row) for row in rows if len(row) > 1)
    if not length_counts:
        return 0
    column_count = max(length_counts, key=lambda length: (length_counts[length], length))
    regular_rows = [row for row in rows if len(row) == column_count]
    score, first_row = len(regular_rows) / len(rows), rows[0]
    # A single column of "1,5", "New York" or prose has no separator in its header.
    if len(first_row) == 1 and column_count == 2 and separator in (",", " "):
        has_title = not any(map(looks_like_number, regular_rows[0]))
        has_numbers = any(looks_like_number(cell) for row in regular_rows[-5:] for cell in row)
        if not (has_title and has_numbers):
            return 0
    if separator == " ":
        columns = zip(*regular_rows[-3:], strict=True)
        is_tabular = column_count > 3 or any(all(map(looks_like_number, c)) for c in columns)
        return score if is_tabular and score > 0.7 and len(first_row) <= column_count else 0
    has_header = len(first_row) == max(length_counts) and all(
        len(cell.split()) <= 4 for cell in first_row
    )
    return score if score >= 0.6 or has_header or (score >= 0.4 and len(rows) < 12) else 0
