"""The pricing table and its notes as text, shared by the terminal and the report."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from covey.explain.summary_schema import PricingSummary
from covey.explain.value_format import format_percentage, format_value
from covey.utils.formatting import format_list

_NO_FIGURE = "none"


def format_pricing_columns(pricings: Mapping[int, PricingSummary]) -> dict[str, list[str]]:
    """Return the cells under each title, for the figures that any of the clusters has."""
    formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "revenue": ("revenue", format_value),
        "revenue_share": ("of total", format_percentage),
        "margin": ("margin", lambda value: f"{round(value, 3) + 0:.1%}"),
        "price_index": ("price against usual", _format_price_index),
        "discount_share": ("on discount", format_percentage),
    }
    entries: list[Mapping[str, Any]] = list(pricings.values())
    columns = {
        title: [format_figure(e[key]) if _is_known(e[key]) else _NO_FIGURE for e in entries]
        for key, (title, format_figure) in formats.items()
        if any(_is_known(entry[key]) for entry in entries)
    }
    if any(entry["elasticity_interval"] for entry in entries):
        columns["elasticity (95% interval)"] = list(map(_format_elasticity, pricings.values()))
    return columns


def format_elasticity_notes(pricings: Mapping[int, PricingSummary], noun: str) -> list[str]:
    """Say what an elasticity means, and why clusters lack one. `pricings` is by cluster id."""
    notes, ids_by_note = [], defaultdict(list)
    for cluster_id, pricing in pricings.items():
        if pricing["elasticity"] is None:
            ids_by_note[pricing["elasticity_note"]].append(str(cluster_id))
    if sum(map(len, ids_by_note.values())) < len(pricings):
        notes.append(
            "An elasticity of -1 means 1% fewer units per purchase at a 1% higher price. It is an "
            "association, not the effect of changing a price."
        )
    for note, ids in ids_by_note.items():
        scope = f" of {noun}{'s' * (len(ids) > 1)} {format_list(ids)}" * (len(ids) < len(pricings))
        notes.append(f"Elasticity{scope}: {note[0].lower()}{note[1:]}")
    return notes


def format_spend_share(fraction: float) -> str:
    """Format a percentage, with decimals for the small share of one product among many."""
    if 0 < fraction < 0.0995:
        return f"{fraction:.1%}" if fraction >= 0.0005 else "<0.1%"
    return format_percentage(fraction)


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _format_price_index(index: float) -> str:
    return f"{change:+.1%}" if (change := round(index - 1, 3)) else "0.0%"


def _format_elasticity(pricing: PricingSummary) -> str:
    if pricing["elasticity"] is None or pricing["elasticity_interval"] is None:
        return _NO_FIGURE
    low, high = pricing["elasticity_interval"]
    return f"{pricing['elasticity']:z.2f} ({low:z.2f} to {high:z.2f})"
