"""The section on coarser and finer levels: one bar per level, with parts under their parents."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from covey.compute.arrays import Ints
from covey.explain.explanation import ClusterExplanation
from covey.explain.levels import Level
from covey.explain.value_format import format_percentage
from covey.report.html import Html, render_section, render_table, render_tag
from covey.report.palette import Palette

_MIN_LABELED_SHARE = 0.06


def render_levels(explanation: ClusterExplanation) -> Html | None:
    if len(levels := explanation.levels) < 2:
        return None
    palette, rows = Palette.from_explanation(explanation), []
    default_indices: Ints | None = None  # Of each cluster's ancestor in the default level.
    for position, (level, order) in enumerate(
        zip(levels, _order_under_parents(levels), strict=True)
    ):
        if level.is_default:
            default_indices = np.arange(level.k)
        elif default_indices is not None:
            default_indices = default_indices[_get_parent_indices(level, levels[position - 1])]
        parts = []
        for index in order:
            share = float(level.shares[index])
            css = (
                ""
                if default_indices is None
                else palette.get_style(int(default_indices[index])).css
            )
            text = format_percentage(share)
            if level.is_default:
                text = f"{level.ids[index]} · {text}"
            parts.append(
                render_tag(
                    "span",
                    text * (share >= _MIN_LABELED_SHARE),
                    title=text,
                    style=f"flex:{share:.4f};{css}",
                )
            )
        name = render_tag("b", f"{level.k}, shown here") if level.is_default else str(level.k)
        rows.append([name, render_tag("span.parts", parts), f"{level.score:.2f}"])
    return render_section(
        "Coarser and finer groups",
        "Each bar divides the rows again, and each part lies inside the one above it. "
        "To explain another level in full, run covey edit DIR --level with its number of groups.",
        render_table("levels", ["Groups", "share of the rows", "score"], rows, text_column_count=2),
    )


def _order_under_parents(levels: Sequence[Level]) -> list[Ints]:
    orders: list[Ints] = [np.arange(levels[0].k)]
    for previous, level in pairwise(levels):
        parent_ranks = np.argsort(orders[-1])[_get_parent_indices(level, previous)]
        orders.append(np.argsort(parent_ranks, kind="stable"))
    return orders


def _get_parent_indices(level: Level, previous: Level) -> Ints:
    assert level.parents is not None
    return np.searchsorted(previous.ids, level.parents)
