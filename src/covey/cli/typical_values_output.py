"""The terminal's table of each cluster's typical values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console

from covey.cli.console import escape_text, print_table
from covey.explain.headings import truncate_words
from covey.explain.summary_schema import ClusteringSummary
from covey.explain.value_format import (
    append_unit,
    format_percentage,
    format_statistic,
    select_positive_level,
)

MAX_CLUSTERS = 60
_MAX_COLUMNS, _MAX_DESCRIBED_CATEGORIES = 10, 3
_MAX_LEVEL_LENGTH, _MIN_HEADER_WIDTH = 26, 16
_MIN_IMPORTANCE = 0.05  # Of a column that precedes the members of a family.

type _Profiles = Sequence[Mapping[str, Any]]  # Of each printed cluster, then of the table.


def print_typical_values(console: Console, summary: ClusteringSummary, noun: str) -> None:
    """Print the most important and the described columns, split into tables that fit the width."""
    clusters = summary["groups"][:MAX_CLUSTERS]
    indices = [index for index, cluster in enumerate(clusters) if not cluster["suppressed"]]
    id_column = [noun, *(str(clusters[index]["id"]) for index in indices), "all"]
    tables, remaining_width = [], 0
    for title, *cells in _generate_columns(summary, indices) if indices else ():
        title = _wrap_title(title, max(_MIN_HEADER_WIDTH, *map(len, cells)))
        if (width := max(map(len, [*title.split("\n"), *cells])) + 3) > remaining_width:
            tables.append([id_column])
            remaining_width = console.width - len(noun) - 2
        tables[-1].append([title, *cells])
        remaining_width -= width
    if tables:
        weighting = f", weighted by {summary['row_weight']}" if "row_weight" in summary else ""
        heading = f"\nTypical values (the median, or the commonest category){weighting}:"
        console.print(escape_text(heading))
    for table in tables:
        titles, *rows = zip(*table, strict=True)
        print_table(console, titles, rows, text_column=-1)


def _wrap_title(title: str, max_width: int) -> str:
    """Break a title that is wider than `max_width` at the space nearest to its middle."""
    spaces = [index for index, character in enumerate(title) if character == " "]
    if len(title) <= max_width or not spaces:
        return title
    index = min(spaces, key=lambda index: abs(2 * index - len(title)))
    return f"{title[:index]}\n{title[index + 1 :]}"


def _generate_columns(summary: ClusteringSummary, indices: list[int]) -> Iterator[list[str]]:
    """Yield the title and the cells of each column. A family's members come late."""
    # The curves of series replace their columns.
    usages, series_names = summary["columns"], set(summary.get("series_columns", ()))
    summed_names: set[str] = set()
    for name, derived in summary["derived"].items():
        profiles: _Profiles = [*(derived["groups"][index] for index in indices), derived["overall"]]
        yield _format_typical_column(name, {"kind": "number", "unit": derived["unit"]}, profiles, 1)
        if derived["operation"] == "sum":
            summed_names.update(derived["columns"])
            yield _format_total_column(name.removeprefix("total "), profiles)
    names = [name for name in summary["overall"] if "component_of" not in usages[name]]
    used = [name for name in names if usages[name]["used"] and name not in series_names]
    used.sort(key=lambda name: (usages[name]["importance"] < _MIN_IMPORTANCE, name in summed_names))
    described = [name for name in names if usages[name]["described"]]
    for name in dict.fromkeys(used[: _MAX_COLUMNS - len(summary["derived"])] + described):
        usage = usages[name]
        profiles = [
            *(summary["groups"][i]["profile"][name] for i in indices),
            summary["overall"][name],
        ]
        has_one_mode = usage["used"] and usage["kind"] != "multilabel"
        max_levels = 1 if has_one_mode else _MAX_DESCRIBED_CATEGORIES
        yield _format_typical_column(name, usage, profiles, max_levels)
        if (name == "spend" or not usage["used"]) and "total" in profiles[-1]:
            yield _format_total_column(usage.get("title", name), profiles)


def _format_total_column(title: str, profiles: _Profiles) -> list[str]:
    """Return a title, then each profile's fraction of the total, or its total if signs differ."""
    fractions = [profile["share_of_total"] for profile in profiles[:-1]]
    if any(fraction is not None for fraction in fractions):
        return [f"share of {title}", *map(format_percentage, map(_to_float, fractions)), "100%"]
    totals = (_to_float(profile["total"]) for profile in profiles)
    return [f"total {title}", *(format_statistic(total, "number", "", "") for total in totals)]


def _to_float(value: float | None) -> float:
    return math.nan if value is None else value


def _format_typical_column(
    name: str, usage: Mapping[str, Any], profiles: _Profiles, max_levels: int
) -> list[str]:
    """Return a title, then each profile's median or its `max_levels` most frequent levels."""
    title, unit, labels = usage.get("title", name), usage.get("unit", ""), usage.get("labels", {})
    overall = profiles[-1].get("shares", {})
    if len(overall) == 2 and None not in overall.values() and usage["kind"] != "multilabel":
        # One level's fraction determines the other's.
        level = select_positive_level(overall)
        fractions = (_to_float(profile["shares"][level]) for profile in profiles)
        return [f"{title}: {labels.get(level, level)}", *map(format_percentage, fractions)]

    def format_cell(profile: Mapping[str, Any]) -> str:
        shares = profile.get("shares", {})
        if profile["missing"] == 1 or None in shares.values():
            return "missing"
        if overall:
            levels = [key for key in sorted(shares, key=shares.get, reverse=True) if shares[key]]
            return ", ".join(
                f"{truncate_words(labels.get(key, key), _MAX_LEVEL_LENGTH)} "
                f"({format_percentage(shares[key])})"
                for key in levels[:max_levels]
            )
        if isinstance(median := profile["median"], str):
            return median
        return format_statistic(_to_float(median), usage["kind"], name, unit)

    return [append_unit(title, unit), *map(format_cell, profiles)]
