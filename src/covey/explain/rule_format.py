"""Surrogate-tree rules as sentences."""

import math
from collections.abc import Mapping
from typing import Any

from covey.explain.profiles import CategoricalProfile, MultilabelProfile, Profile
from covey.explain.surrogate_tree import Rule, SplitCondition
from covey.explain.value_format import format_date, get_thousands_separator
from covey.table.cycles import MONTH, TIME_OF_DAY, WEEKDAY, format_cyclic_value
from covey.table.schema import Column, Table


def format_rule(rule: Rule, table: Table, profiles: Mapping[str, Profile]) -> str:
    """Format one clause per column: "age is from 30 to under 45 and plan is basic"."""
    clauses = []
    for name in dict.fromkeys(condition.column for condition, _ in rule.path):
        conditions = [
            (condition, passed) for condition, passed in rule.path if condition.column == name
        ]
        column, profile = table.columns[name], profiles[name]
        if isinstance(profile, MultilabelProfile):
            clause = _format_options_clause(conditions)
        elif isinstance(profile, CategoricalProfile):
            clause = _format_levels_clause(conditions, column, profile)
        else:
            clause = _format_range_clause(conditions, column)
            if (unit := column.parse_spec.unit).isalpha() and clause[-1].isdigit():
                clause += f" {unit}"
        clauses.append(
            f"{name} {clause}"
            + " (or missing)" * (name in rule.columns_with_missing and clause != "is missing")
        )
    return " and ".join(clauses) or "every row"


def _format_options_clause(conditions: list[tuple[SplitCondition, bool]]) -> str:
    listed, unlisted = (
        [condition.option for condition, passed in conditions if passed == outcome]
        for outcome in (True, False)
    )
    if not listed:
        return f"does not include {' or '.join(unlisted)}"
    return f"includes {' and '.join(listed)}" + f" but not {' or '.join(unlisted)}" * bool(unlisted)


def _format_levels_clause(
    conditions: list[tuple[SplitCondition, bool]], column: Column, profile: CategoricalProfile
) -> str:
    codes = set(range(len(column.levels)))
    for condition, passed in conditions:
        codes = codes & set(condition.value) if passed else codes - set(condition.value)
    excluded = sorted(set(range(len(column.levels))) - codes)
    is_disclosable = profile.is_quotable[list(codes)].all()
    if not codes:
        return "is missing"
    first, last = min(codes), max(codes)
    is_range = column.column_type == "ordinal" and len(codes) == last - first + 1 > 2
    if is_range and excluded and profile.is_quotable[[first, last]].all():
        return f"is from {column.levels[first]} to {column.levels[last]}"
    if is_disclosable and (len(codes) <= len(excluded) or any(passed for _, passed in conditions)):
        return "is " + " or ".join(column.levels[code] for code in sorted(codes))
    prefix = "is not " if len(excluded) == 1 else "is none of "
    return prefix + ", ".join(column.levels[code] for code in excluded)


def _format_range_clause(conditions: list[tuple[SplitCondition, bool]], column: Column) -> str:
    lower_bounds = [
        condition.value
        for condition, passed in conditions
        if (condition.operator == ">=") == passed
    ]
    upper_bounds = [
        condition.value for condition, passed in conditions if (condition.operator == "<") == passed
    ]
    low, high = max(lower_bounds, default=-math.inf), min(upper_bounds, default=math.inf)
    if low >= high:
        return "is missing"
    if column.column_type == "date":
        bounds = [f"on or after {format_date(low, exact=True)}"] if lower_bounds else []
        return "is " + " and ".join(
            bounds + ([f"before {format_date(high, exact=True)}"] if upper_bounds else [])
        )
    if column.parse_spec.cycle in (TIME_OF_DAY, WEEKDAY, MONTH):
        return _format_cyclic_clause(low, high, column)
    if not upper_bounds:
        return f"is at least {_format_threshold(low, column.name)}"
    if not lower_bounds:
        return f"is under {_format_threshold(high, column.name)}"
    values = column.values[(column.values >= low) & (column.values < high)]
    # Integers get inclusive bounds.
    if len(values) and high - low <= 10 and not (values % 1).any():
        first, last = (
            _format_threshold(bound, column.name) for bound in (values.min(), values.max())
        )
        return f"is {first}" if first == last else f"is from {first} to {last}"
    low_text, high_text = (_format_threshold(bound, column.name) for bound in (low, high))
    return f"is from {low_text} to under {high_text}"


def _format_cyclic_clause(low: float, high: float, column: Column) -> str:
    cycle, period = column.parse_spec.cycle, column.parse_spec.period
    if cycle == TIME_OF_DAY:
        start = f"at or after {format_cyclic_value(low, cycle)}" if math.isfinite(low) else ""
        end = f"before {format_cyclic_value(high, cycle)}" if math.isfinite(high) else ""
        return "is " + " and ".join(filter(None, [start, end]))
    bounds = math.ceil(max(low, 1)), math.ceil(min(high, period + 1)) - 1
    first, last = (format_cyclic_value(bound, cycle) for bound in bounds)
    return f"is {first}" if first == last else f"is from {first} to {last}"


def _format_threshold(value: Any, column: str) -> str:
    return f"{value + 0:{get_thousands_separator(value, column)}.14g}"
