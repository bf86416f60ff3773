"""Loops over the bytes of cells: split CSV, parse decimals, encode a dictionary, write CSV.

On a CSV file of 1 million rows and 11 columns, reading, typing and writing take 0.5, 0.5 and 0.3 s
of CPU time on one thread, against 2.2, 1.3 and 1.9 s with DuckDB. Each loop is linear in the bytes
that it reads, and allocates nothing.

A table is `data`, the cells' bytes in row-major order, and `offsets`, which has `width` elements
per row: the start of each cell, then the end of the last. The functions only index their flat
arguments, so `run_kernel` can either compile or interpret them.
"""

# ruff: noqa: SIM109 (`in` on a tuple compiles slowly.)

from collections.abc import Callable
from functools import cache
from math import inf, nan
from typing import Any

import numpy as np

# Interpreting a table of this size takes about a tenth as long as compiling the kernels.
MAX_INTERPRETED_BYTES = 1 << 18

LF, CR, SPACE, QUOTE, PLUS, COMMA, MINUS, POINT, ZERO = b'\n\r "+,-.0'
POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # All are exact.
_MAX_EXACT_INTEGER = 1 << 53
_MAX_MANTISSA_PREFIX = 9 * 10**17  # One more digit fits in int64.
_DEKKER_FACTOR = float((1 << 27) + 1)


def run_kernel(function: Callable[..., Any], table_bytes: int, *arguments: Any) -> Any:
    """Call `function`, compiled unless the table is small, so that a first run need not wait."""
    if table_bytes > MAX_INTERPRETED_BYTES:
        return _compile_kernel(function)(*arguments)
    return function(*(item.data if isinstance(item, np.ndarray) else item for item in arguments))


@cache
def _compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    from covey.compute.jit import borrowing_kernel

    return borrowing_kernel(function)


def build_byte_mask(members: bytes) -> np.ndarray:
    """Return a lookup table that is True at each byte of `members`."""
    mask = np.zeros(256, np.bool_)
    mask[list(members)] = True
    return mask


def split_rows(
    text: Any, separator: int, is_special: Any, width: int, data: Any, end: int, offsets: Any
) -> int:
    """Unquote the CSV rows of `text` into `data[end:]`, and return the count of offsets written.

    `text` must end with LF. `is_special` marks LF, CR, the quote and `separator`. Returns -1 for
    a ragged row, malformed quoting, or more rows than `offsets` holds.
    """
    position = slot = 0
    while position < len(text):
        byte = text[position]
        if width > 2 and (byte == LF or byte == CR):  # A blank line is a cell if one is expected.
            position += 1
            continue
        if slot == len(offsets):
            return -1
        last_slot = slot + width - 1
        offsets[slot] = start = end
        while True:
            byte = text[position]
            while not is_special[byte]:
                data[end] = byte
                end += 1
                position += 1
                byte = text[position]
            position += 1
            if byte == QUOTE:
                content_end = end
                while content_end > start and data[content_end - 1] == SPACE:
                    content_end -= 1
                if content_end > start:  # As in 5" disk, the quote is text.
                    data[end] = byte
                    end += 1
                    continue
                end = start
                while True:
                    byte = text[position]
                    position += 1
                    if position == len(text):
                        return -1
                    if byte == QUOTE:
                        if text[position] != QUOTE:
                            break
                        position += 1
                    data[end] = byte
                    end += 1
                while text[position] == SPACE:
                    position += 1
                byte = text[position]
                position += 1
            if slot < last_slot:
                slot += 1
                offsets[slot] = start = end
            elif end > start:  # Only empty cells may follow the last column.
                return -1
            if byte != separator:
                break
        if slot < last_slot or not (byte == LF or byte == CR):
            return -1
        if byte == CR and text[position] == LF:
            position += 1
        slot += 1
    return slot


def copy_ranges(data: Any, starts: Any, packed_offsets: Any, packed: Any) -> None:
    """Copy the bytes at each of `starts` to consecutive ranges of `packed`."""
    for index in range(len(starts)):
        shift = starts[index] - packed_offsets[index]
        for position in range(packed_offsets[index], packed_offsets[index + 1]):
            packed[position] = data[position + shift]


def parse_decimals(
    data: Any,
    offsets: Any,
    width: int,
    columns: Any,
    decimal_separator: int,
    powers: Any,
    first_row: int,
    last_row: int,
    values: Any,
) -> None:
    """Parse cells such as -12.5 and 1e-05 into `values`, which is in column-major order.

    An empty cell gives NaN. Any other cell that cannot be rounded correctly here gives infinity.
    A short mantissa needs one exact operation (Clinger, 1990, "How to read floating point numbers
    accurately"). A longer one is corrected by the remainder of the division, from an exact
    product (Dekker, 1971, "A floating-point technique for extending the available precision").
    """
    row_count = len(offsets) // width
    for row in range(first_row, last_row):
        for index in range(len(columns)):
            slot = row * width + columns[index]
            position, stop = offsets[slot] + 0, offsets[slot + 1] + 0  # Widens to int64.
            if position == stop:
                values[index * row_count + row] = nan
                continue
            is_negative = data[position] == MINUS
            position += is_negative
            start, point_position, mantissa = position, -1, 0
            while position < stop:
                digit = data[position] - ZERO
                if 0 <= digit <= 9 and mantissa < _MAX_MANTISSA_PREFIX:
                    mantissa = 10 * mantissa + digit
                elif data[position] == decimal_separator and point_position < 0:
                    point_position = position
                else:
                    break
                position += 1
            has_digits = position - start > (point_position >= 0)
            exponent = point_position + 1 - position if point_position >= 0 else 0
            if position + 4 == stop and data[position] | 32 == 101:  # e or E, a sign, two digits.
                sign, tens, ones = data[stop - 3], data[stop - 2] - ZERO, data[stop - 1] - ZERO
                if (sign == PLUS or sign == MINUS) and 0 <= tens <= 9 and 0 <= ones <= 9:
                    exponent += (10 * tens + ones) * (1 if sign == PLUS else -1)
                    position = stop
            value = inf
            if position == stop and has_digits and -len(powers) < exponent < len(powers):
                high = float(mantissa)
                if mantissa <= _MAX_EXACT_INTEGER:
                    value = high * powers[exponent] if exponent >= 0 else high / powers[-exponent]
                elif exponent <= 0:
                    divisor = powers[-exponent]
                    quotient = high / divisor
                    left = _DEKKER_FACTOR * quotient - (_DEKKER_FACTOR * quotient - quotient)
                    right = _DEKKER_FACTOR * divisor - (_DEKKER_FACTOR * divisor - divisor)
                    product = quotient * divisor
                    error = left * right - product + left * (divisor - right)
                    error = error + (quotient - left) * right
                    error = error + (quotient - left) * (divisor - right)
                    correction = (high - product - error + (mantissa - int(high))) / divisor
                    value = quotient + correction * (1 + 1e-9)
                    if value != quotient + correction * (1 - 1e-9):  # Too close to a tie.
                        value = inf
            values[index * row_count + row] = -value if is_negative and value < inf else value


def encode_dictionary(
    data: Any, offsets: Any, width: int, column: int, buckets: Any, first_rows: Any, codes: Any
) -> int:
    """Number the distinct non-empty cells of `column`, and return their count.

    `buckets` is a zeroed hash table whose size is a power of two above the row count.
    `first_rows` receives the first row of each code. An empty cell gets the code -1.
    """
    distinct_count = 0
    for row in range(len(codes)):
        slot = row * width + column
        start, stop = offsets[slot] + 0, offsets[slot + 1] + 0
        code, bucket = -1, 0
        for position in range(start, stop):
            bucket = (bucket + data[position]) * 0x5BD1E995 & 0x7FFFFFFF
            bucket ^= bucket >> 15
        while start < stop:
            bucket &= len(buckets) - 1
            code = buckets[bucket] - 1
            if code < 0:
                code, first_rows[distinct_count] = distinct_count, row
                buckets[bucket] = distinct_count = distinct_count + 1
                break
            slot = first_rows[code] * width + column
            shift = offsets[slot] - start
            if offsets[slot + 1] == stop + shift:
                position = start
                while position < stop and data[position] == data[position + shift]:
                    position += 1
                if position == stop:
                    break
            bucket += 1
        codes[row] = code
    return distinct_count


def format_rows(
    data: Any,
    offsets: Any,
    width: int,
    needs_quotes: Any,
    added: Any,
    decimal_counts: Any,
    labels: Any,
    label_offsets: Any,
    first_row: int,
    last_row: int,
    output: Any,
) -> int:
    """Write rows as CSV lines to `output`, and return the count of bytes.

    `added` holds one further column per element of `decimal_counts`, in column-major order. A value
    is a fixed-point number if it is not negative, and otherwise `~index` of a formatted label.
    """
    row_count, end = len(offsets) // width, 0
    for row in range(first_row, last_row):
        for slot in range(row * width, (row + 1) * width - 1):
            start, stop = offsets[slot] + 0, offsets[slot + 1] + 0
            cell_start, is_quoted = end, False
            for position in range(start, stop):
                output[end] = byte = data[position]
                is_quoted |= needs_quotes[byte]
                end += 1
            if is_quoted:
                output[cell_start] = QUOTE
                end = cell_start + 1
                for position in range(start, stop):
                    output[end] = output[end + 1] = data[position]
                    end += 1 + (data[position] == QUOTE)
                output[end] = QUOTE
                end += 1
            output[end] = COMMA
            end += 1
        for index in range(len(decimal_counts)):
            value, decimal_count = added[index * row_count + row], decimal_counts[index]
            if value < 0:
                for position in range(label_offsets[~value], label_offsets[~value + 1]):
                    output[end] = labels[position]
                    end += 1
            else:
                while decimal_count > 1 and value % 10 == 0:
                    value //= 10
                    decimal_count -= 1
                digit_count, bound = 1, 10
                while digit_count <= decimal_count or value >= bound:
                    digit_count += 1
                    bound *= 10
                end += digit_count + (decimal_count > 0)
                position = end
                for digit_index in range(1, digit_count + 1):
                    position -= 1
                    output[position] = ZERO + value % 10
                    value //= 10
                    if digit_index == decimal_count:
                        position -= 1
                        output[position] = POINT
            output[end] = COMMA
            end += 1
        output[end - 1] = LF
    return end
