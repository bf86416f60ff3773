"""Formatting of counts and lists for user-facing text."""

from collections.abc import Iterable


def format_list(names: Iterable[str], max_items: int = 6) -> str:
    """Join the first `max_items` names with commas, and append the number of omitted names."""
    names = list(names)
    suffix = f" and {len(names) - max_items:,} more" if len(names) > max_items else ""
    return ", ".join(names[:max_items]) + suffix


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, which is pluralized unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_agreement(fraction: float) -> str:
    """Format a percentage, rounded down to one decimal so that it is never overstated."""
    return f"{int(fraction * 1000 + 1e-9) / 10:g}%"
