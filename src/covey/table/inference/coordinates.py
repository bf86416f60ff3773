"""Detection of latitude and longitude column pairs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from covey.errors import InputError
from covey.io.text_normalization import tokenize_name
from covey.table.schema import Column

_AXIS_BY_WORD = dict.fromkeys(("lat", "latitude"), 0) | dict.fromkeys(
    ("lon", "lng", "long", "longitude"), 1
)
_MAX_DEGREES = (90, 360)


def mark_coordinate_pairs(
    columns: dict[str, Column], requested_types: Mapping[str, str]
) -> dict[str, Column]:
    """Set the type of each latitude and longitude pair in `columns` to "location", in place."""
    candidates: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for name, column in columns.items():
        if column.column_type == "location" or (
            column.column_type == "number" and name not in requested_types
        ):
            words = tokenize_name(name)
            axes = {_AXIS_BY_WORD[word] for word in words if word in _AXIS_BY_WORD}
            if (
                len(axes) == 1
                and not (np.abs(column.values) > _MAX_DEGREES[axis := axes.pop()]).any()
            ):
                candidates[tuple(word for word in words if word not in _AXIS_BY_WORD)][axis] = name
    pairs = [(pair[0], pair[1]) for pair in candidates.values() if len(pair) == 2]
    paired = {name for pair in pairs for name in pair}
    marked = [
        name
        for name, column_type in requested_types.items()
        if column_type == "location" and name not in paired
    ]
    if len(marked) % 2:
        raise InputError(
            f"--kind {marked[-1]}=location requires a pair of columns: specify the latitude "
            "column and then the longitude column, both in degrees."
        )
    for pair in [*pairs, *zip(marked[::2], marked[1::2], strict=True)]:
        for name in pair:
            spec = replace(columns[name].parse_spec, column_type="location", coordinate_pair=pair)
            columns[name] = replace(columns[name], parse_spec=spec)
    return columns
