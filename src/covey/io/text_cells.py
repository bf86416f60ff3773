"""`TextCells`: a table of texts as one buffer of UTF-8 bytes, and the offset of each cell.

`cell_kernels` holds the loops over the bytes, and the timings that compare them with DuckDB.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, chain, pairwise
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.io import cell_kernels, limits
from covey.io.cell_kernels import CR, LF, QUOTE, build_byte_mask, run_kernel

BLOCK_BYTES = 1 << 22  # The unit of parallel work.
_MAX_UINT32_OFFSET = (1 << 32) - 1
_ENCODED_BATCH_CELLS = 1 << 14
_LINE_FEED = re.compile(b"\n")

type Rows = Ints | slice
ALL_ROWS = slice(None)


@dataclass(frozen=True)
class CellRanges:
    """A sequence of cells, as byte ranges of `data`."""

    data: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, selection: Bools | Rows) -> CellRanges:
        return CellRanges(self.data, self.starts[selection], self.stops[selection])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def starts_with_any(self, members: bytes) -> Bools:
        """Return whether each cell's first byte is one of `members`."""
        return build_byte_mask(members).take(self.data.take(self.starts)) & (self.lengths > 0)

    def ends_with_any(self, members: bytes) -> Bools:
        """Return whether each cell's last byte is one of `members`."""
        last_bytes = self.data.take(self.stops - 1, mode="clip")
        return build_byte_mask(members).take(last_bytes) & (self.lengths > 0)

    def pack_bytes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells' concatenated bytes and int64 offsets, as Arrow stores strings."""
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.lengths, out=offsets[1:])
        packed = np.zeros(offsets[-1] + 1, np.uint8)
        arguments = (self.data, self.starts.astype(np.int64), offsets, packed)
        run_kernel(cell_kernels.copy_ranges, len(self.data), *arguments)
        return packed, offsets

    def decode_texts(self) -> list[str]:
        packed, offsets = self.pack_bytes()
        data, bounds = packed.tobytes(), pairwise(offsets.tolist())
        if not data.isascii():
            return [data[start:stop].decode() for start, stop in bounds]
        text = data.decode()
        return [text[start:stop] for start, stop in bounds]


@dataclass(frozen=True, eq=False)
class TextCells:
    """Cell `(i, j)` is `data[offsets[i, j] : offsets[i, j + 1]]`. An empty cell is missing."""

    data: np.ndarray  # uint8, with at least one byte after the last cell.
    offsets: np.ndarray  # uint32, or int64 above 4 GB, of shape (row_count, column_count + 1).

    @classmethod
    def from_csv(cls, body: memoryview, separator: str, column_count: int) -> TextCells | None:
        """Split rows with standard quoting. Return None if one is ragged, malformed or too long."""
        text, data = np.frombuffer(body, np.uint8), np.zeros(len(body) + 1, np.uint8)
        starts = [0]
        while line_end := _LINE_FEED.search(body, starts[-1] + BLOCK_BYTES):
            starts.append(line_end.end())
        blocks = list(pairwise([*starts, len(body)]))
        line_counts, quote_counts = np.transpose(
            threads.map_items(lambda block: _count_lines_and_quotes(text[slice(*block)]), blocks)
        )
        # After an odd count of quotes, a block probably starts inside a cell.
        is_row_start = (np.cumsum(quote_counts) - quote_counts) % 2 == 0
        likely_blocks: list[int] = np.flatnonzero(is_row_start).tolist()
        for first_blocks in [likely_blocks, [0]][: len(likely_blocks)]:  # Last, as one block.
            offsets = _split_blocks(
                text,
                [starts[index] for index in first_blocks],
                np.add.reduceat(line_counts, first_blocks),
                ord(separator),
                column_count,
                data,
            )
            if offsets is not None:
                has_long_row = len(body) > limits.MAX_CELL_LENGTH and bool(
                    (offsets[:, -1] - offsets[:, 0] > limits.MAX_CELL_LENGTH).any()
                )
                return None if has_long_row else cls(data, offsets)
        return None

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]], column_count: int) -> TextCells:
        """Encode `rows`, each of which has `column_count` cells."""
        parts, lengths = [], [np.zeros(1, np.uint32)]
        for batch in batched(rows, _ENCODED_BATCH_CELLS // column_count + 1, strict=False):
            cells: list[Any] = list(chain.from_iterable(batch))
            if (joined := "".join(cells)).isascii():
                parts.append(joined.encode())
            else:
                if len(joined) > limits.MAX_CELL_LENGTH:
                    limits.validate_cell_length(max(map(len, cells)))
                cells = [cell.encode(errors="replace") for cell in cells]
                parts.append(b"".join(cells))
            lengths.append(np.fromiter(map(len, cells), np.uint32, len(cells)))
            if joined.isascii():
                limits.validate_cell_length(int(lengths[-1].max()))
        data = np.frombuffer(bytearray().join([*parts, b"\0"]), np.uint8)
        offsets = np.concatenate(lengths).cumsum(dtype=_choose_offset_dtype(data))
        return cls._from_packed(data, offsets, column_count)

    @classmethod
    def _from_packed(cls, data: np.ndarray, offsets: np.ndarray, column_count: int) -> TextCells:
        shape = (len(offsets[1:]) // column_count, column_count + 1)
        row_offsets = np.empty(shape, _choose_offset_dtype(data))
        row_offsets[:, :-1] = offsets[:-1].reshape(-1, column_count)
        row_offsets[:, -1] = offsets[column_count::column_count]
        return cls(data, row_offsets)

    @property
    def row_count(self) -> int:
        return len(self.offsets)

    @property
    def column_count(self) -> int:
        return self.offsets.shape[1] - 1

    def get_ranges(self, rows: Rows, columns: Ints | int) -> CellRanges:
        """Return the cells `[rows, columns]`, by NumPy's rules for indices, in row-major order."""
        starts, stops = self.offsets[:, :-1][rows, columns], self.offsets[:, 1:][rows, columns]
        return CellRanges(self.data, starts.ravel(), stops.ravel())

    def get_row_ranges(self) -> CellRanges:
        """Return each row's cells as one range."""
        return CellRanges(self.data, self.offsets[:, 0].copy(), self.offsets[:, -1].copy())

    def take_rows(self, rows: Bools | Rows) -> TextCells:
        return TextCells(self.data, np.ascontiguousarray(self.offsets[rows]))

    def take_columns(self, indices: Sequence[int]) -> TextCells:
        if list(indices) == list(range(len(indices))):
            return TextCells(self.data, np.ascontiguousarray(self.offsets[:, : len(indices) + 1]))
        packed = self.get_ranges(ALL_ROWS, np.array(indices)).pack_bytes()
        return self._from_packed(*packed, len(indices))

    def prepend_byte(self, cells: CellRanges, byte: int) -> TextCells:
        """Return a copy with `byte` before each of the non-empty `cells`."""
        positions = np.sort(cells.starts).astype(np.int64)
        data = np.insert(self.data, positions, byte)
        shifts = positions.searchsorted(self.offsets).astype(_choose_offset_dtype(data))
        return TextCells(data, self.offsets + shifts)

    def remove_first_byte(self, cells: CellRanges) -> TextCells:
        """Return a copy without the first byte of each of the non-empty `cells`."""
        positions = np.sort(cells.starts).astype(np.int64)
        shifts = positions.searchsorted(self.offsets).astype(self.offsets.dtype)
        return TextCells(np.delete(self.data, positions), self.offsets - shifts)

    def parse_decimals(self, indices: Sequence[int], decimal_separator: str) -> Floats:
        """Parse plain numbers into an array of shape (columns, rows).

        An empty cell gives NaN, and any other cell infinity. Without a `decimal_separator`, only
        integers are plain.
        """
        values = np.empty((len(indices), self.row_count))
        separator = ord(decimal_separator) if decimal_separator else -1
        arguments = (np.array(indices, np.int64), separator, cell_kernels.POWERS_OF_TEN)

        def parse_rows(start: int, stop: int) -> None:
            self.run_kernel(cell_kernels.parse_decimals, *arguments, start, stop, values.ravel())

        threads.map_spans(parse_rows, self.row_count, BLOCK_BYTES // (8 * len(indices)) + 1)
        return values

    def encode_dictionary(self, index: int) -> tuple[CellRanges, Ints]:
        """Return a column's distinct non-empty cells, and each row's index into them or -1."""
        buckets = np.zeros(2 << self.row_count.bit_length(), np.int32)
        first_rows, codes = np.empty(self.row_count, np.int32), np.empty(self.row_count, np.int32)
        count = self.run_kernel(cell_kernels.encode_dictionary, index, buckets, first_rows, codes)
        return self.get_ranges(first_rows[:count], index), codes

    def run_kernel(self, function: Any, *arguments: Any) -> Any:
        """Call a function of `cell_kernels` on this table."""
        table = (self.data, self.offsets.ravel(), self.offsets.shape[1])
        return run_kernel(function, max(len(self.data), self.offsets.size), *table, *arguments)


def _choose_offset_dtype(data: np.ndarray) -> type[np.integer]:
    return np.uint32 if len(data) <= _MAX_UINT32_OFFSET else np.int64


def _count_lines_and_quotes(text: np.ndarray) -> tuple[int, int]:
    """Return a bound on the count of rows that share one terminator, and the count of quotes."""
    line_count = max(np.count_nonzero(text == LF), np.count_nonzero(text == CR))
    is_unterminated = len(text) and text[-1] != LF
    return int(line_count + is_unterminated), int(np.count_nonzero(text == QUOTE))


def _split_blocks(
    text: np.ndarray,
    starts: list[int],
    line_counts: Ints,
    separator: int,
    column_count: int,
    data: np.ndarray,
) -> np.ndarray | None:
    """Split the blocks at `starts` in parallel. Return the offsets, or None if one block fails."""
    width, bounds = column_count + 1, [*starts, len(text)]
    capacities = np.minimum(line_counts, np.diff(bounds) // column_count + 1)
    offsets = np.empty((capacities.sum(), width), _choose_offset_dtype(data))
    parts = np.split(offsets, capacities.cumsum()[:-1])
    is_special = build_byte_mask(bytes([LF, CR, QUOTE, separator]))

    def split_block(index: int) -> int:
        block = text[bounds[index] : bounds[index + 1]]
        if len(block) and block[-1] != LF:
            block = np.frombuffer(block.tobytes() + b"\n", np.uint8)
        arguments = (block, separator, is_special, width, data, bounds[index], parts[index].ravel())
        return run_kernel(cell_kernels.split_rows, len(text), *arguments) // width

    row_counts = threads.map_items(split_block, range(len(starts)))
    if min(row_counts) < 0:
        return None
    if row_counts[:-1] == capacities[:-1].tolist():
        return offsets[: sum(row_counts)]
    return np.concatenate([part[:count] for part, count in zip(parts, row_counts, strict=True)])
