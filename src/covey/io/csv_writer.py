"""Write text cells as CSV, with further columns.

The output equals that of DuckDB's writer, which takes six times the CPU time (see `cell_kernels`).
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Ints
from covey.io import cell_kernels, text_cells
from covey.io.text_cells import TextCells

# Values, or a pair of codes and their labels, where code -1 is an empty cell.
type AddedColumn = np.ndarray | tuple[np.ndarray, Sequence[str]]

_QUOTED_CHARACTERS = ',"#\r\n'
_DECIMAL_PLACES = 6  # A float with more is formatted by `repr`.
_MIN_FIXED_POINT, _MAX_FIXED_POINT = 1e-4, 1e9  # Below the range, `repr` uses an exponent.
_MAX_NUMBER_BYTES = 24


def can_append(values: object) -> bool:
    """Return whether `write_csv` accepts `values` as the array of an added column."""
    return isinstance(values, np.ndarray) and (values.dtype.kind == "i" or values.dtype == float)


def write_csv(
    cells: TextCells, names: Sequence[str], added_columns: Sequence[AddedColumn], path: Path
) -> None:
    """Write the header `names`, then each row of `cells` followed by `added_columns`."""
    added = np.empty((len(added_columns), cells.row_count), np.int64)
    encoded = threads.map_items(
        lambda index: _encode_column(added_columns[index], added[index]), range(len(added))
    )
    labels: list[bytes] = []
    added_bytes = 0  # An upper bound per row.
    for values, (_, column_labels) in zip(added, encoded, strict=True):
        if column_labels:
            np.subtract(values, len(labels), out=values, where=values < 0)
        labels += column_labels
        added_bytes += 1 + max([_MAX_NUMBER_BYTES, *map(len, column_labels)])
    arguments = (
        cell_kernels.build_byte_mask(_QUOTED_CHARACTERS.encode()),
        added.ravel(),
        np.array([decimal_count for decimal_count, _ in encoded], np.int64),
        np.frombuffer(b"".join(labels), np.uint8),
        np.cumsum([0, *map(len, labels)]),
    )

    def format_block(start: int, stop: int) -> np.ndarray:
        cell_bytes = int(cells.offsets[stop - 1, -1] - cells.offsets[start, 0])
        size = 2 * cell_bytes + (3 * cells.column_count + added_bytes) * (stop - start)
        output = np.empty(size, np.uint8)
        return output[: cells.run_kernel(cell_kernels.format_rows, *arguments, start, stop, output)]

    row_bytes = len(cells.data) // max(cells.row_count, 1) + cells.column_count + added_bytes
    spans = threads.split_range(cells.row_count, text_cells.BLOCK_BYTES // row_bytes + 1)
    round_size = 4 * threads.get_thread_count()
    with path.open("wb") as file:
        blocks: list[Any] = [b",".join(map(_format_label, names)) + b"\n"]
        # One thread writes the previous round's blocks while the others format.
        for first in range(0, len(spans), round_size):
            progress.report_progress(first, len(spans))
            tasks: list[Callable[[], Any]] = [
                partial(format_block, *span) for span in spans[first : first + round_size]
            ]
            tasks.insert(0, partial(file.writelines, blocks))
            blocks = threads.map_items(lambda task: task(), tasks)[1:]
        file.writelines(blocks)


def _format_label(text: str) -> bytes:
    if not text or any(character in text for character in _QUOTED_CHARACTERS):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="replace")


def _encode_column(column: AddedColumn, encoded: Ints) -> tuple[int, list[bytes]]:
    """Fill `encoded` as `format_rows` expects. Return the decimal places and the labels."""
    if isinstance(column, tuple):
        codes, texts = column
        if len(codes) and not -1 <= codes.min() <= codes.max() < len(texts):
            raise ValueError(f"The codes of an added column must be in [-1, {len(texts)}).")
        np.subtract(-2, codes, out=encoded, dtype=np.int64)
        return 0, [b"", *map(_format_label, texts)]
    if column.dtype.kind == "i":
        decimal_count, is_label = 0, (column < 0) | (column >= _MAX_FIXED_POINT)
        encoded[:] = column
    else:
        decimal_count, scale = _DECIMAL_PLACES, 10.0**_DECIMAL_PLACES
        is_label = ~((column >= _MIN_FIXED_POINT) & (column < _MAX_FIXED_POINT))
        is_label &= column.view(np.int64) != 0  # Unlike 0.0, -0.0 has a nonzero bit.
        with np.errstate(invalid="ignore", over="ignore"):
            encoded[:] = scaled = np.rint(column * scale)
        is_label |= scaled / scale != column
    bits, indices = np.unique_inverse(column[is_label].view(f"i{column.itemsize}"))
    encoded[is_label] = ~indices
    values = bits.view(column.dtype).tolist()
    return decimal_count, [repr(value).encode() if value == value else b"" for value in values]
