"""Checkbox columns, whose cells hold one label where the box is ticked and are otherwise blank."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from covey.compute.arrays import Bools
from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS, normalize_label, tokenize_name
from covey.table.disclosure.labels import find_disclosable_labels
from covey.table.inference.context import InferenceContext
from covey.table.schema import Column, ParseSpec

CHECKBOX_LEVELS = ("no", "yes")
UNTICKED_TOKENS = FALSE_TOKENS | {"-99", "unchecked", "not selected"}
_TICK_TOKENS = TRUE_TOKENS | {"x", "checked", "selected", "on", "✓", "✔", "☑", "ja", "oui", "sí"}
# With fewer blanks, a lone column or all columns of a block are constants with missing values.
_MAX_TICKED_FRACTION, _MAX_BLOCK_FRACTION = 0.9, 0.7
_MIN_BLOCK_SIZE, _MIN_TITLE_ROWS = 3, 5
_MAX_OPTION_NUMBER = 50


def build_checkbox_column(
    name: str, is_ticked: Bools, get_texts: Callable[[], list[str]]
) -> Column:
    spec = ParseSpec(name, "category", is_checkbox=True)
    return Column(spec, is_ticked.astype(np.int32), 0, get_texts, CHECKBOX_LEVELS)


def detect_checkboxes(
    context: InferenceContext, columns: Mapping[str, Column]
) -> dict[str, Column]:
    """Return a yes-or-no replacement for each of `columns` that is a checkbox.

    A column with one label is a checkbox if the label is a tick mark or ends its heading, if its
    neighbors also have one label each, in other rows, or if it is requested as a category.
    """
    requested_types, checkboxes = context.requested_types, {}
    samples = dict(zip(context.raw_table.names, context.samples.texts, strict=True))
    runs = [list(run) for _, run in groupby(columns.values(), _has_at_most_one_label)]
    for position, run in enumerate(runs):
        if not _has_at_most_one_label(run[0]):
            continue
        masks = {
            column.name: mask
            for column in run
            if requested_types.get(column.name, "category") == "category"
            and len({*map(normalize_label, samples[column.name])}) <= 1  # Not >1 beside <1.
            and (mask := _find_filled_rows(column)).any()
        }
        is_block = len({mask.tobytes() for mask in masks.values()}) >= _MIN_BLOCK_SIZE
        is_block = is_block and any(x.mean() <= _MAX_BLOCK_FRACTION for x in masks.values())
        neighbors = [*runs[position - 1][-1:] * (position > 0), *chain(*runs[position + 1 :][:1])][
            :2
        ]
        are_blanks_missing = any(map(_is_incomplete_binary, neighbors))
        for name, mask in masks.items():
            column = columns[name]
            label = column.levels[0] if column.levels else f"{column.values[mask][0]:g}"
            is_option = column.levels or (label.isdigit() and int(label) <= _MAX_OPTION_NUMBER)
            is_tick = normalize_label(label) in _TICK_TOKENS
            is_heading = _is_in_heading(label, context.raw_table.titles.get(name) or name)
            is_evident = is_heading or (is_tick and not are_blanks_missing)
            is_evident = is_evident and float(mask.mean()) <= _MAX_TICKED_FRACTION
            if normalize_label(label) not in UNTICKED_TOKENS and (
                (is_block and is_option) or is_evident or name in requested_types
            ):
                is_titled = column.levels and not is_tick and not _is_in_heading(label, name)
                is_titled = is_titled and (is_heading or _is_common_option(label, mask))
                checkbox = build_checkbox_column(name, mask, column.get_texts)
                checkboxes[name] = replace(checkbox, title=label if is_titled else "")
    return checkboxes


def _is_common_option(label: str, is_ticked: Bools) -> bool:
    """Test that `label` is no name, nor what a few respondents typed under "Other"."""
    return bool(is_ticked.sum() >= _MIN_TITLE_ROWS and find_disclosable_labels("", [label])[0])


def _is_incomplete_binary(column: Column) -> bool:
    """Test for a column with yes, no and blanks, which shows that a blank does not mean no."""
    keys = {*map(normalize_label, column.levels)}
    return bool(column.missing_count and keys & _TICK_TOKENS and keys & UNTICKED_TOKENS)


def _has_at_most_one_label(column: Column) -> bool:
    if not column.missing_count or column.data is None or column.parse_spec.cell_format == "date":
        return False
    return column.column_type == "constant" or (
        column.column_type == "category" and len(column.levels) == 1
    )


def _find_filled_rows(column: Column) -> Bools:
    values = column.values
    return values >= 0 if values.dtype == np.int32 else ~np.isnan(values)


def _is_in_heading(label: str, heading: str) -> bool:
    """Test whether `heading` ends with the words of `label`, as "Hobbies [Chess]" does."""
    words = tokenize_name(label)
    return not label.isdigit() and bool(words) and tokenize_name(heading)[-len(words) :] == words
