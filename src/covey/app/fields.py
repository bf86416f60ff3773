"""The option table as form fields, and the validation of their values."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_origin

from covey.errors import InputError
from covey.explain import run_options
from covey.explain.run_options import OPTIONS, OptionSpec
from covey.methods.registry import METHODS
from covey.web.server import JsonObject

_TERMINAL_OPTIONS = ("overwrite", "json", "trace")
# An option without an entry is labeled with its name.
_LABELS = {
    "k": "Number of groups",
    "min_size": "Fewest rows in a group",
    "max_size": "Most rows in a group",
    "columns": "Use only",
    "ignore": "Leave out",
    "describe": "Describe only",
    "weights": "Column weights",
    "kinds": "Kind",
    "row_weight": "Weigh rows by",
    "per": "One row per",
    "pivot": "Share of spend by",
    "aggregate": "Also summarise",
    "metric": "Distance",
    "series": "Compare shapes, not levels",
    "window": "Largest shift",
    "scale": "Scale the columns",
    "contiguous": "Connected districts",
    "balance_by": "Even out the total of",
    "like": "Earlier model",
    "keep_rows": "Keep rows in the model",
    "reveal": "Show names in",
    "reveal_rows": "Show single rows",
    "dictionary": "Data dictionary",
    "keep_sentinels": "Keep codes such as -999",
    "sql_dialect": "Database",
    "start": "Starting centres",
    "eps": "Radius",
    "encoding": "Text encoding",
    "header": "First row has headings",
    "skip_rows": "Rows above the headings",
    "decimal": "Decimal mark",
    "day_first": "Day comes first in dates",
    "missing": "Text that means missing",
    "memory": "Memory limit",
    "allow_short_log": "Accept a shorter period",
    "format": "File type",
    "earlier": "Earlier labelled file",
    "id_column": "Match rows by",
}
_SECTIONS = {
    "main": ("k", "min_size", "max_size"),
    "transactions": (
        *("per", "pivot", "aggregate", "reference_date"),
        *(option.name for option in run_options.TRANSACTION_OPTIONS),
    ),
    "reading": (*(option.name for option in run_options.READ_OPTIONS), "keep_sentinels"),
    "method": ("method", "metric", *(option.name for option in run_options.METHOD_OPTIONS)),
    "assignment": tuple(option.name for option in run_options.ASSIGNMENT_OPTIONS),
    "output": (*(option.name for option in run_options.OUTPUT_OPTIONS), "sql_dialect"),
}
FIELDS = {
    name: option
    for name, option in OPTIONS.items()
    if name not in _TERMINAL_OPTIONS and (option.resource != "location" or option.choices)
}


def get_label(name: str) -> str:
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def get_section(name: str) -> str:
    return next((section for section, names in _SECTIONS.items() if name in names), "other")


def list_methods(name: str) -> list[str]:
    """Return the methods that have the method option `name`."""
    return [key for key, method in METHODS.items() if name in (o.name for o in method.options)]


def get_control(option: OptionSpec) -> str:
    """Return the type of control that edits `option`."""
    if option.resource == "file":
        return "file"
    if option.choices:
        return "choice"
    if option.value_type is bool:
        return "tristate" if option.is_negatable else "checkbox"
    if get_origin(option.value_type) is dict:
        return "pairs"
    if option.value_type in (int, float):
        return "number"
    return {"A": "column", "COLUMN": "column", "A,B": "columns"}.get(option.metavar, "text")


def describe_field(option: OptionSpec) -> JsonObject:
    return {
        "name": option.name,
        "label": get_label(option.name),
        "control": get_control(option),
        "section": get_section(option.name),
        "choices": option.choices,
        "example": option.metavar.partition("=")[2],
        "methods": list_methods(option.name),
    }


def parse_value(name: str, value: Any, get_path: Callable[[Any], Path]) -> Any:
    """Convert a control's JSON value to that of the keyword `name`. None means unset.

    A file is given by the id of an upload, which `get_path` resolves, and never by its path.
    """
    if (option := FIELDS.get(name)) is None:
        raise InputError(f"There is no setting {name!r}.")
    if value in (None, "", [], {}):
        return None
    match get_control(option), value:
        case "file", _:
            return get_path(value)
        case "choice", _ if value in option.choices:
            return value
        case "tristate" | "checkbox", bool():
            return value if value or option.is_negatable else None
        case "number", str() | int() | float():
            return option.parse_argument(_parse_number(name, value, option.value_type))
        case "pairs", dict() if option.value_type == dict[str, float]:
            return {key: _parse_number(name, item, float) for key, item in value.items()}
        case "pairs", dict():
            return {key: str(item) for key, item in value.items()}
        case "columns", list():
            return tuple(map(str, value))
        case "column" | "text", str():
            return option.parse_argument([value]) if option.is_repeatable else value
    raise InputError(f"{value!r} is not a valid value for “{get_label(name)}”.")


def _parse_number(name: str, value: object, number_type: Any) -> Any:
    with suppress(ValueError, OverflowError):
        if math.isfinite(number := number_type(str(value))):
            return number
    expected = "a whole number" if number_type is int else "a number"
    raise InputError(f"“{get_label(name)}” must be {expected}, not {value!r}.")
