"""Fixed-width text: space-aligned columns whose cells may be empty or contain spaces."""

import re
from itertools import pairwise

import numpy as np

_MAX_LINE_LENGTH = 5000
_LINES_PER_BLOCK = 2000


def parse_fixed_width(data: bytes) -> list[list[str]] | None:
    """Split the lines at their common runs of spaces.

    Return None if there are no such runs, or if splitting at whitespace already gives equal rows.
    """
    if b"  " not in data or len({len(line.split()) for line in data.splitlines()} - {0}) < 2:
        return None
    lines = [line.decode().expandtabs() for line in data.splitlines()]
    # Excludes titles and footers.
    padded_lines = [line for line in lines if "  " in line.strip()]
    line_length = max(map(len, padded_lines), default=0)
    if len(padded_lines) < max(2, 0.6 * sum(map(bool, lines))) or line_length > _MAX_LINE_LENGTH:
        return None
    is_occupied = np.zeros(line_length, bool)
    for start in range(0, len(padded_lines), _LINES_PER_BLOCK):
        characters = np.array(padded_lines[start : start + _LINES_PER_BLOCK], f"U{line_length}")
        is_occupied |= (characters.view(np.uint32).reshape(-1, line_length) > ord(" ")).any(axis=0)
    spans = [run.span() for run in re.finditer(b"\x01+", is_occupied.tobytes())]
    # A single space is a boundary only if a heading follows it. It may be inside every cell.
    boundaries = [
        start
        for (_, end), (start, stop) in pairwise(spans)
        if start - end > 1 or padded_lines[0][start:stop].strip()
    ]
    if not boundaries:
        return None
    column_spans = list(pairwise([0, *boundaries, None]))
    return [
        [line[start:stop].strip() for start, stop in column_spans]
        if all(line[boundary - 1 : boundary] in " " for boundary in boundaries)
        else [line.strip()]
        for line in lines
    ]
