"""Spreadsheet reader for xlsx, xls, xlsb and ods."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from datetime import datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from covey.errors import InputError
from covey.io import limits
from covey.io.dataframes import format_cell, infer_decimal_separator
from covey.io.ingest import ingest_grid
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.text_normalization import find_name
from covey.io.xlsx_padding import parse_column_number, restore_zero_padding
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_list

# With at most 26 columns, no sheet has enough rows to exceed MAX_SHEET_CELLS.
_MULTI_LETTER_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>')
_LAST_CELL = re.compile(rb'(?s:.*)<c r="[A-Z]+(\d+)"[^>/]*>')


def read_workbook(data: bytes, options: TableOptions) -> RawTable:
    """Read `options.sheet`, or else the visible sheet with the most non-empty cells."""
    try:
        has_merges = _prescan_workbook(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible_names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        names = visible_names or workbook.sheet_names
        if options.sheet is not None:
            if (sheet_name := find_name(str(options.sheet), workbook.sheet_names)) is None:
                choices = format_list(workbook.sheet_names, 30)
                raise InputError(f"--sheet {options.sheet} is not one of {choices}.")
            names = [sheet_name]
        sheets = ((name, _read_sheet(data, workbook, name, has_merges)) for name in names)
        name, rows = max(
            sheets, key=lambda sheet: sum(len(row) - row.count("") for row in sheet[1])
        )
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, ExpatError) as error:
        raise InputError(f"The workbook cannot be read: {error}. Save it again.") from None
    columns = map(_format_column, zip(*rows, strict=True))
    table = ingest_grid(list(zip(*columns, strict=True)), options)
    table.decimal = infer_decimal_separator(rows)
    if len(names) > 1:
        table.diagnostics.insert(0, Diagnostic(DiagnosticCode.SHEET_SELECTED, arguments=(name,)))
    return table


def _prescan_workbook(data: bytes) -> bool:
    """Validate sheet sizes, and return whether the workbook may have merged cells.

    Calamine allocates a sheet's whole bounding box, so the size is checked before loading. It needs
    a second pass to find merged cells.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return True
    archive, has_merges = zipfile.ZipFile(io.BytesIO(data)), False
    for name in archive.namelist():
        if sheet_match := re.fullmatch(r"xl/worksheets/([^/]+)\.xml", name):
            row_count, column_letters = 0, {b"A"}
            with archive.open(name) as file:
                while block := file.read(1 << 22):
                    row_count = (
                        int(last_cell[1]) if (last_cell := _LAST_CELL.match(block)) else row_count
                    )
                    column_letters.update(_MULTI_LETTER_COLUMN.findall(block))
                    has_merges = has_merges or b"<mergeCell " in block
            column_count = max(parse_column_number(letters.decode()) for letters in column_letters)
            limits.validate_sheet_size(sheet_match[1], row_count, column_count)
    return has_merges


def _read_sheet(
    data: bytes, workbook: CalamineWorkbook, name: str, has_merges: bool
) -> list[list[Any]]:
    """Return a sheet's rows, with each vertically merged cell copied to all of its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
    limits.validate_sheet_size(name, *(last_index + 1 for last_index in sheet.end or (0, 0)))
    rows = sheet.to_python(skip_empty_area=False)
    restore_zero_padding(data, name, rows)
    for (top, left), (bottom, right) in (has_merges and sheet.merged_cell_ranges) or ():
        merged_rows = rows[top : bottom + 1] if left == right else []
        if merged_rows and left < len(merged_rows[0]):
            for row in merged_rows:
                row[left] = merged_rows[0][left]
    return rows


def _format_column(cells: tuple[Any, ...]) -> Sequence[str]:
    """Format each distinct cell once, unless True could be mistaken for 1."""
    types = set(map(type, cells))
    if types == {str}:
        return cells
    if bool in types:
        return list(map(_format_sheet_cell, cells))
    texts = {cell: _format_sheet_cell(cell) for cell in set(cells)}
    return list(map(texts.__getitem__, cells))


def _format_sheet_cell(cell: Any) -> str:
    is_midnight = type(cell) is datetime and cell.time() == time()
    return format_cell(cell.date() if is_midnight else cell)
