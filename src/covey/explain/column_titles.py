"""The titles by which names, sentences and tables refer to columns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from covey.explain.data_dictionary import DictionaryEntry
from covey.explain.headings import (
    MAX_TITLE_LENGTH,
    Title,
    are_dictionary_words,
    tidy_heading,
    tidy_label,
    truncate_words,
)
from covey.explain.profiles import CategoricalProfile, Profile
from covey.explain.value_format import FRACTION_UNIT, append_unit, format_statistic
from covey.io.text_normalization import normalize_label
from covey.table.schema import Column, Table

_MAX_TIDIED_COLUMNS = 1000  # The headings of a wider table are identifiers, such as genes.


class ColumnTitles:
    """A distinct title for each column, from the data dictionary or else from its heading."""

    def __init__(self, table: Table, entries: Mapping[str, DictionaryEntry]) -> None:
        self._entries = entries
        names = list(table.columns) if len(table.columns) <= _MAX_TIDIED_COLUMNS else []
        lowercases_single_word = are_dictionary_words(names)
        titles = {
            name: _derive_title(table.columns[name], lowercases_single_word) for name in names
        }
        if rfm_spec := table.schema.rfm_spec:
            titles["discount_share"] = Title("discount share", FRACTION_UNIT)
            for name in rfm_spec.share_columns:
                titles[name] = Title(name, FRACTION_UNIT, is_spend_share=True)
        self.is_aggregated = rfm_spec is not None
        for name, entry in entries.items():
            title = tidy_label(entry.label) if entry.label else titles.get(name, Title(name))
            titles[name] = title._replace(unit=entry.unit or title.unit)
        self._titles = _disambiguate_titles(titles)

    def __getitem__(self, column: str) -> str:
        return self.get_title(column).text

    def get_title(self, column: str) -> Title:
        return self._titles.get(column) or Title(column)

    def add_derived_column(self, name: str, unit: str) -> None:
        self._titles[name] = Title(name, unit)

    def format_heading(self, column: str) -> str:
        """Return the title with its unit, for the header of a table: "recency (days)"."""
        title = self.get_title(column)
        return append_unit(title.text, title.unit)

    def format_number(self, value: float, column: str, column_type: str) -> str:
        """Return `value` for a table whose header has the unit."""
        return format_statistic(value, column_type, column, self.get_title(column).unit)

    def format_quantity(self, value: float, column: str, column_type: str) -> str:
        """Return `value` with the column's unit: "42 days"."""
        text, unit = self.format_number(value, column, column_type), self.get_title(column).unit
        if unit in ("", FRACTION_UNIT) or column_type != "number" or value != value:
            return text
        if unit.removeprefix("k") in ("$", "€", "£"):
            return f"{'-' * text.startswith('-')}{unit[-1]}{text.lstrip('-')}{unit[:-1]}"
        unit = unit.removesuffix("s") if text == "1" and len(unit) > 3 else unit
        return text + " " * (unit != "%") + unit

    def get_level_label(self, column: str, level: str) -> str:
        """Return the data dictionary's label for the code `level`, or else `level`."""
        entry = self._entries.get(column)
        return entry.level_labels.get(normalize_label(level), level) if entry else level

    def summarize_column(self, profile: Profile) -> Any:
        """Return the summary's `title`, `unit` and `labels` of a column, if it has them."""
        name, title = profile.column, self.get_title(profile.column)
        levels = profile.levels if isinstance(profile, CategoricalProfile) else ()
        labels = {level: self.get_level_label(name, level) for level in levels}
        entries = {
            "title": title.text * (title.text != name),
            "unit": title.unit,
            "labels": {level: label for level, label in labels.items() if label != level},
        }
        return {key: value for key, value in entries.items() if value}


def _derive_title(column: Column, lowercases_single_word: bool) -> Title:
    title = (
        tidy_label(column.title)
        if column.title
        else tidy_heading(column.name, lowercases_single_word)
    )
    return title._replace(unit=title.unit or column.parse_spec.unit)


def _disambiguate_titles(titles: dict[str, Title]) -> dict[str, Title]:
    """Truncate long titles. One that then equals another keeps its end, or else its heading."""

    def truncate_middle(name: str, text: str) -> str:
        if len(text) <= MAX_TITLE_LENGTH:
            return f"{text} ({name})" if name.isalnum() and len(name) < 8 < len(text) else name
        half = MAX_TITLE_LENGTH // 2
        return truncate_words(text, half) + " " + text[-half:].partition(" ")[2]

    texts = {
        name: title.text if title.is_spend_share else truncate_words(title.text, MAX_TITLE_LENGTH)
        for name, title in titles.items()
    }
    for get_alternative in (truncate_middle, lambda name, _: name):
        counts = Counter(texts.values())
        texts = {
            name: text if text and counts[text] == 1 else get_alternative(name, titles[name].text)
            for name, text in texts.items()
        }
    return {
        name: title._replace(text=texts[name]) if texts[name] != name else _use_heading(name, title)
        for name, title in titles.items()
    }


def _use_heading(name: str, title: Title) -> Title:
    return title if title.text == name else Title(name)
