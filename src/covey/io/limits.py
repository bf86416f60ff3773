"""Size limits on input tables."""

from covey.compute import memory
from covey.errors import InputError

MAX_COLUMNS = 25_000
MAX_CELL_LENGTH = 10_000_000  # characters
MAX_UNCOMPRESSED_BYTES = 2_000_000_000
MAX_SHEET_CELLS = 50_000_000
_MEMORY_PER_BYTE = 5


def validate_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep the columns that vary most, or save the numbers as a .npy file."
        )


def validate_uncompressed_size(byte_count: int) -> None:
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise InputError(
            f"The file exceeds the limit of {MAX_UNCOMPRESSED_BYTES / 1e9:g} GB "
            "uncompressed. Split it, or save it as Parquet."
        )
    memory.check_allocation(
        _MEMORY_PER_BYTE * byte_count, "Reading the file", "Use fewer rows or columns."
    )


def validate_cell_length(length: int) -> None:
    if length > MAX_CELL_LENGTH:
        raise build_cell_length_error()


def build_cell_length_error() -> InputError:
    return InputError(
        f"A cell is longer than the limit of {MAX_CELL_LENGTH:,} characters. "
        "Shorten it, or check for an unclosed quotation mark."
    )


def validate_sheet_size(name: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_SHEET_CELLS:
        raise InputError(
            f"The sheet {name} spans {row_count:,} rows and {column_count:,} columns, and the "
            f"limit is {MAX_SHEET_CELLS:,} cells. Delete cells outside the table, or save as CSV."
        )
