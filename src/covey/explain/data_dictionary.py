"""The data dictionary: the user's labels for columns and for the codes in them."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.sources import read_source
from covey.io.text_normalization import normalize_label, normalize_text, tokenize_name
from covey.table.schema import Table
from covey.utils.formatting import format_list

if TYPE_CHECKING:
    from covey.explain.run_config import RunConfig

# The words of a field's heading, in order of preference.
_LABEL_WORDS = ("label", "title", "short", "description", "meaning", "question", "definition")
_UNIT_WORDS = ("unit", "units")
_CODE_WORDS = ("values", "value", "codes", "coding", "levels")
_CODE_SEPARATOR = re.compile(r"[;|\n]|,(?=[^,=]*=)")


class DictionaryEntry(NamedTuple):
    label: str
    unit: str
    level_labels: Mapping[str, str]  # By normalized code.


def resolve_dictionary(config: RunConfig, table: Table) -> RunConfig:
    """Return `config` with its dictionary's entries, and of the source only a file's name."""
    if (source := config.dictionary) is None:
        return config
    rfm_spec = table.schema.rfm_spec
    transaction_names = [spec.name for spec in rfm_spec.parse_specs] if rfm_spec else []
    entries = read_dictionary(source, dict.fromkeys([*table.columns, *transaction_names]))
    return replace(
        config,
        dictionary=None if isinstance(source, Mapping) else os.path.basename(source),
        dictionary_entries={name: entries[name] for name in entries if name in table.columns},
    )


def read_dictionary(source: Any, column_names: Collection[str]) -> dict[str, DictionaryEntry]:
    """Return the entries of `source`, a path or a mapping of heading to label, by column name.

    Entries for other columns are skipped, since one dictionary may cover several tables.
    """
    name_by_key = {_build_key(name): name for name in column_names}

    def find_column(heading: str) -> str | None:
        return heading if heading in column_names else name_by_key.get(_build_key(heading))

    if isinstance(source, Mapping):
        if not all(isinstance(label, str) for label in source.values()):
            raise InputError("Each label in dictionary must be a string.")
        rows = [["column", "label"], *([str(key), label] for key, label in source.items())]
    elif isinstance(source, str | os.PathLike):
        rows = _read_rows(source)
    else:
        raise InputError(
            f"dictionary must be a path or a dict of heading to label, not {type(source).__name__}."
        )
    fields = list(zip(*rows, strict=True))
    match_counts = [sum(find_column(cell) is not None for cell in field) for field in fields]
    if len(fields) < 2 or not any(match_counts):
        raise InputError(
            "--dictionary has no row with a heading of the table and a label for it. The "
            f"headings are {format_list(column_names, 12)}."
        )
    key_index = match_counts.index(max(match_counts))
    first_match = next(index for index, row in enumerate(rows) if find_column(row[key_index]))
    header = max(rows[: first_match + 1], key=_count_field_words)  # It may follow title rows.
    label_index, unit_index, code_index = _find_fields(header, key_index)
    is_header_certain = any(normalize_label(cell) in _LABEL_WORDS for cell in header)
    entries = {}
    for row in rows:
        label, unit, codes = (
            "" if index is None else row[index] for index in (label_index, unit_index, code_index)
        )
        if (name := find_column(row[key_index])) and not (is_header_certain and row is header):
            entries[name] = DictionaryEntry(
                normalize_text(label), normalize_text(unit), _parse_codes(codes)
            )
    return entries


def _build_key(heading: str) -> str:
    return re.sub(r"[\s_]", "", normalize_label(heading))


def _read_rows(path: str | os.PathLike[str]) -> list[list[str]]:
    """Return the cells of the file, including any header, which types cannot tell from a row."""
    table = read_source(path, TableOptions(header=False))
    if not isinstance(table, RawTable):
        raise InputError(f"--dictionary {path} holds only numbers, not headings and labels.")
    fields = [table.fetch_texts(index) for index in range(len(table.names))]
    rows = [list(row) for row in zip(*fields, strict=True)]
    if len(rows) == 1 and table.has_header:  # One JSON object, of heading to label.
        return [["column", "label"], *map(list, zip(table.names, rows[0], strict=True))]
    # Formats such as JSON and Parquet name their fields regardless of `header`.
    return [list(table.names), *rows] if table.has_header else rows


def _count_field_words(row: list[str]) -> int:
    words = {word for cell in row if len(cell.split()) <= 2 for word in tokenize_name(cell)}
    return len(words.intersection(_LABEL_WORDS + _UNIT_WORDS + _CODE_WORDS))


def _find_fields(header: list[str], key_index: int) -> tuple[int | None, int | None, int | None]:
    """Return the indices of the label, unit and code fields. The default label follows the key."""
    unassigned = {
        index: tokenize_name(cell)
        for index, cell in enumerate(header)
        if index != key_index and len(cell.split()) <= 2
    }

    def take_field(words: tuple[str, ...]) -> int | None:
        for word in words:
            for index, tokens in unassigned.items():
                if word in tokens:
                    del unassigned[index]
                    return index
        return None

    if len(header) == 2 and normalize_label(header[1 - key_index]) not in _UNIT_WORDS + _CODE_WORDS:
        return 1 - key_index, None, None
    code_index, unit_index, label_index = map(take_field, (_CODE_WORDS, _UNIT_WORDS, _LABEL_WORDS))
    if label_index is None:
        following = [*range(key_index + 1, len(header)), *range(key_index)]
        label_index = next((i for i in following if i not in (code_index, unit_index)), None)
    return label_index, unit_index, code_index


def _parse_codes(text: str) -> dict[str, str]:
    """Parse pairs such as "1=Hotel; 2=Retail"."""
    pairs = (item.partition("=") for item in _CODE_SEPARATOR.split(text))
    return {
        normalize_label(code.strip()): normalize_text(label)
        for code, _, label in pairs
        if label.strip()
    }
