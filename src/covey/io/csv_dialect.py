"""CSV dialect detection: which quoting convention the data follows.

The convention is decided by scanning the bytes, before any row is parsed. Data without quotes
costs one `memchr`, and RFC 4180 data one vectorized pass. Only other data is matched against a
regular expression for each convention, which is over ten times slower.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from covey.io import limits

STANDARD_SEPARATORS = ("\t", ";", "|", ",")
SAMPLE_BYTES = 1 << 17  # Inspected for spaces before quotes.
_SAMPLE_LINES = 100
_SCAN_BLOCK_BYTES = 1 << 18  # A multiple of 64 that fits in the CPU cache.


class Quoting(Enum):
    """The meaning of a double quote."""

    STANDARD = "standard"  # Encloses a cell, and is doubled inside one.
    PADDED = "padded"  # As STANDARD, but spaces may follow the closing quote.
    BACKSLASH = "backslash"  # As STANDARD, but a backslash escapes the next character.
    NONE = "none"  # An ordinary character.
    MALFORMED = "malformed"  # As STANDARD in most rows, so the other rows are errors.


# The patterns of a quoted cell and of one escape sequence in an unquoted cell.
_CELL_PATTERNS = {
    Quoting.STANDARD: (rb'(?:"[^"]*+")++', b""),
    Quoting.PADDED: (rb'(?:"[^"]*+")++ *+', b""),
    Quoting.BACKSLASH: (rb'(?:"(?:[^"\\]++|\\.)*+")++', rb"\\."),
}


@dataclass(frozen=True)
class Dialect:
    """How lines are split into cells."""

    separator: str
    quoting: Quoting = Quoting.STANDARD
    skip_initial_space: bool = True
    # Unless STANDARD or PADDED fits: the 1-based line of the first row that violates both.
    invalid_line: int | None = None

    def parse_rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Parse `lines`, which must already be known to follow this dialect."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
        if self.separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        try:
            yield from csv.reader(
                lines,
                delimiter=self.separator,
                quoting=csv.QUOTE_NONE if self.quoting is Quoting.NONE else csv.QUOTE_MINIMAL,
                escapechar="\\" if self.quoting is Quoting.BACKSLASH else None,
                skipinitialspace=self.skip_initial_space,
            )
        except csv.Error:  # A non-strict reader of whole lines fails only at the field size limit.
            raise limits.build_cell_length_error() from None

    def is_standard(self, sample: bytes) -> bool:
        """Return whether `TextCells` can split data in this dialect that starts with `sample`."""
        return (
            self.quoting in (Quoting.STANDARD, Quoting.PADDED)
            and self.separator in STANDARD_SEPARATORS
            and f'{self.separator} "'.encode() not in sample
        )


def detect_dialect(data: bytes, separator: str, head_length: int | None = None) -> Dialect:
    """Return the dialect with the first `Quoting` under which `data` is well formed.

    If `head_length` is given, only the rows that start in that many bytes need to be well formed.
    """
    required_length = len(data) if head_length is None else head_length
    valid_length = find_valid_length(data, separator)
    if valid_length >= required_length:
        return Dialect(separator)
    valid_length = max(valid_length, find_valid_length(data, separator, Quoting.PADDED))
    if valid_length >= required_length:
        return Dialect(separator, Quoting.PADDED)
    if find_valid_length(data, separator, Quoting.BACKSLASH) >= required_length:
        quoting = Quoting.BACKSLASH
    else:
        quoting = Quoting.MALFORMED if _are_rows_quoted(data, separator) else Quoting.NONE
    line_count = max(data.count(terminator, 0, valid_length) for terminator in b"\r\n")
    return Dialect(separator, quoting, invalid_line=line_count + 1)


def _are_rows_quoted(data: bytes, separator: str) -> bool:
    """Return whether most leading lines have a well-formed quoted cell, so quotes are not text."""
    lines = [line for line in data[:SAMPLE_BYTES].splitlines()[:_SAMPLE_LINES] if line]
    opening_quote = re.compile(
        rb'(?:^|%s) *"' % re.escape(separator.encode(errors="surrogatepass"))
    )
    are_valid = [
        find_valid_length(line, separator, Quoting.PADDED) == len(line)
        for line in lines
        if opening_quote.search(line)
    ]
    return sum(are_valid) > max(1, (len(lines) - 1) / 2)  # The header may be unquoted.


def find_valid_length(data: bytes, separator: str, quoting: Quoting = Quoting.STANDARD) -> int:
    """Return the length in bytes of the leading rows that are well formed under `quoting`."""
    if b'"' not in data:
        return len(data)
    encoded = separator.encode(errors="surrogatepass")
    if len(encoded) > 1:  # Substitute a one-byte separator without changing any offset.
        data, encoded = data.replace(encoded, b"\xff" * len(encoded)), b"\xff"
    if quoting is Quoting.STANDARD and _has_rfc4180_quotes(data, encoded):
        return len(data)
    match = _compile_rows_pattern(b" \t" if separator == " " else encoded, quoting).match(data)
    return match.end() if match else 0


def _has_rfc4180_quotes(data: bytes, separator: bytes) -> bool:
    """Return whether every quote opens a cell, closes a cell or is one of a doubled pair.

    That holds if the quotes are balanced and none is adjacent to unquoted text. Bit masks keep the
    cost independent of the number of quotes.
    """
    block_size = min(_SCAN_BLOCK_BYTES, len(data) // 64 * 64 + 64)
    parity = np.uint64(0)  # Of the quote count before the block.
    for start in range(0, len(data), block_size):
        # The block, with one byte of context on each side.
        window = (data[start - 1 : start] or b"\n") + data[start : start + block_size + 1]
        values = np.frombuffer(window.ljust(block_size + 2, b"\n"), np.uint8)
        is_quote, block = values == ord('"'), values[1:-1]
        is_delimiter = (block == separator[0]) | (block == ord("\n")) | (block == ord("\r"))
        quotes = _pack_bits(is_quote[1:-1])
        # A prefix XOR of the quote bits, within and then across words, marks the quoted bytes.
        quoted = quotes.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            quoted ^= quoted << shift
        parities = np.bitwise_xor.accumulate(np.append(parity, quoted >> 63))
        quoted ^= -parities[:-1]  # Negation turns 1 into a word of ones.
        unquoted_text = ~(quoted | quotes | _pack_bits(is_delimiter))
        if (unquoted_text & _pack_bits(is_quote[:-2] | is_quote[2:])).any():
            return False
        parity = parities[-1]
    return not parity


def _pack_bits(mask: np.ndarray) -> np.ndarray:
    """Pack a boolean array into 64-bit words, least significant bit first."""
    return np.packbits(mask, bitorder="little").view("<u8")


def _compile_rows_pattern(separators: bytes, quoting: Quoting) -> re.Pattern[bytes]:
    """Compile a pattern for any number of well-formed rows. It matches in linear time."""
    quoted, escape = _CELL_PATTERNS[quoting]
    separators, backslash = re.escape(separators), rb"\\" if escape else b""
    character = rb"[^%s%s\r\n]" % (separators, backslash)
    unquoted = rb"(?:%s++|%s)*+" % (character, escape) if escape else character + b"*+"
    cell = rb' *+(?:%s|(?!")%s)' % (quoted, unquoted)
    # These two skip any number of cells or rows without a special character in one step.
    plain_cells, plain_rows = rb'[^"%s\r\n]*' % backslash, rb'[^"%s]*[\r\n]' % backslash
    row = rb"(?:(?:%s|%s)[%s])*+%s(?:[\r\n]|\Z)" % (plain_cells, cell, separators, cell)
    return re.compile(rb"(?:%s|%s)*+" % (plain_rows, row), re.DOTALL)
