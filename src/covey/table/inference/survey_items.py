"""Conventions that the questions of one survey share: the points of a scale, and missing codes."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from covey.io.text_normalization import normalize_label, parse_finite_float
from covey.table.inference.categories import CategoryCodes, reorder_levels
from covey.table.inference.rating_scales import is_nonresponse
from covey.table.schema import Column

_MAX_SCALE_POINTS, _MAX_SCALES = 11, 20


def complete_scales(columns: Mapping[str, Column], fixed: Collection[str]) -> dict[str, Column]:
    """Return replacements for the worded answers that use only part of another question's scale.

    A point that nobody chose then keeps its distance, and is recognized in new rows. The columns
    in `fixed` are not replaced.
    """
    worded = [
        column
        for column in columns.values()
        if column.column_type in ("ordinal", "category")
        and column.parse_spec.cell_format == "words"
        and len(column.levels) <= _MAX_SCALE_POINTS
        and column.name not in fixed
    ]
    counts = Counter(column.levels for column in worded if column.parse_spec.masks_nonresponse)
    scales = {
        levels: {*map(normalize_label, levels)} for levels, _ in counts.most_common(_MAX_SCALES)
    }
    replacements = {}
    for column in worded if scales else ():
        answers = {normalize_label(level) for level in column.levels if not is_nonresponse(level)}
        supersets = [levels for levels, keys in scales.items() if answers < keys]
        # A scale that is as common as its superset is a shorter scale in its own right.
        if len(answers) > 1 and supersets and counts[supersets[0]] > counts[column.levels]:
            labels = reorder_levels(CategoryCodes(column.values, column.levels), supersets[0])
            replacements[column.name] = replace(
                column,
                parse_spec=replace(
                    column.parse_spec, column_type="ordinal", masks_nonresponse=True
                ),
                data=labels.codes,
                levels=labels.levels,
                missing_count=int((labels.codes < 0).sum()),
            )
    return replacements


def share_missing_codes(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Return replacements for numeric scales, which get the missing codes of the other scales.

    A 9 in new rows is then missing even under a question that everyone answered in training.
    """
    scales = [
        column
        for column in columns.values()
        if column.column_type == "ordinal" and column.parse_spec.cell_format == "number"
    ]
    codes = {code for column in scales for code in column.parse_spec.sentinels}
    replacements = {}
    for column in scales if codes else ():
        points = list(map(parse_finite_float, column.levels))
        low, high = min(points, default=0), max(points, default=0)
        if added := {code for code in codes if not low - 1 <= code <= high + 1}:
            sentinels = tuple(sorted({*column.parse_spec.sentinels, *added}))
            spec = replace(column.parse_spec, sentinels=sentinels)
            replacements[column.name] = replace(column, parse_spec=spec)
    return replacements
