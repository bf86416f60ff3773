"""Codes that an xlsx sheet stores as numbers and pads with zeros, such as 107 shown as 00107.

Calamine does not expose number formats. A sheet is parsed again only if a style pads with zeros.
"""

import io
import posixpath
import re
import zipfile
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

_LITERAL = r'"[^"]*"|\\.|[- ]'
_PADDING_FORMAT = re.compile(rf"(?:{_LITERAL})*0(?:(?:{_LITERAL})*0)+")


def restore_zero_padding(data: bytes, sheet_name: str, rows: list[list[Any]]) -> None:
    """Replace each zero-padded integer in `rows` with the text that the sheet displays."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if not (formats := _read_padding_formats(archive)):
        return
    row_index = column_index = -1

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row_index, column_index
        tag, reference = tag.rpartition(":")[2], attributes.get("r")
        if tag == "row":
            row_index, column_index = int(reference) - 1 if reference else row_index + 1, -1
        elif tag == "c":
            column_index = parse_column_number(reference) - 1 if reference else column_index + 1
            number_format = formats.get(attributes.get("s", "0"))
            if number_format and row_index < len(rows) and column_index < len(rows[row_index]):
                cell = rows[row_index][column_index]
                if type(cell) in (int, float) and cell >= 0 and cell % 1 == 0:
                    rows[row_index][column_index] = _format_code(int(cell), number_format)

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    with archive.open(_find_sheet_part(archive, sheet_name)) as file:
        parser.ParseFile(file)


def parse_column_number(reference: str) -> int:
    """Return the 1-based column of a cell reference such as AB12."""
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - 64
    return number


def _read_padding_formats(archive: zipfile.ZipFile) -> dict[str, list[str]]:
    """Map the index of each style that pads with zeros to the tokens of its number format."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    tokens_by_id = {
        element.get("numFmtId"): re.findall(f"{_LITERAL}|0", code)
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
        if _PADDING_FORMAT.fullmatch(code := element.get("formatCode", "").partition(";")[0])
    }
    return {
        str(index): tokens
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (tokens := tokens_by_id.get(style.get("numFmtId")))
    }


def _find_sheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str:
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    parts = {
        sheet.get("name"): targets[value]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return posixpath.join("xl", parts[sheet_name]).lstrip("/")


def _format_code(number: int, tokens: list[str]) -> str:
    """Fill the "0" tokens with the digits of `number`. The first also takes any excess digits."""
    width = tokens.count("0")
    digits = str(number).zfill(width)
    fields = iter([digits[: 1 - width], *digits[1 - width :]])
    return "".join(
        next(fields) if token == "0" else token.strip('"').removeprefix("\\") for token in tokens
    )
