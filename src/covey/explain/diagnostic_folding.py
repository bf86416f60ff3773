"""Formatting of diagnostics, with one line for a code that many columns have."""

from collections.abc import Iterable
from dataclasses import replace

from covey.explain.headings import shorten_heading
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_count, format_list

_MIN_FOLDED_COUNT, _MAX_LISTED_COLUMNS = 3, 8


def format_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the messages. A repeated one is given once, followed by its other columns."""
    by_topic: dict[object, list[Diagnostic]] = {}
    for index, diagnostic in enumerate(map(_shorten_headings, diagnostics)):
        topic = index if diagnostic.column is None else (diagnostic.code, diagnostic.is_from_sample)
        by_topic.setdefault(topic, []).append(diagnostic)
    messages: list[str] = []
    for first, *others in by_topic.values():
        if len(others) + 1 < _MIN_FOLDED_COUNT:
            messages += map(str, [first, *others])
            continue
        items = [*first.other_columns]
        for other in others:
            argument = _find_differing_argument(first, other)
            count = other.count and format_count(other.count, other.code.value.noun)
            if "{items}" not in other.code.value.template:
                count = other.count and f"{other.count:,}"
            items += [
                name + (f" ({details})" if details else "")
                for name, details in [
                    (str(other.column), ", ".join(filter(None, [argument, count or ""]))),
                    *((name, argument) for name in other.other_columns),
                ]
            ]
        listed = format_list(items, _MAX_LISTED_COLUMNS)
        messages.append(f"{replace(first, other_columns=())} The same goes for {listed}.")
    return messages


def _shorten_headings(diagnostic: Diagnostic) -> Diagnostic:
    """Shorten long headings, except one that the message quotes in an option."""
    column, arguments = diagnostic.column, diagnostic.arguments
    if diagnostic.code is DiagnosticCode.MISSING_VALUES:  # Its argument lists the columns.
        for name in sorted(diagnostic.listed_columns, key=len, reverse=True):
            arguments = tuple(text.replace(name, shorten_heading(name)) for text in arguments)
    is_quoted = "{column}" in diagnostic.code.value.template
    return replace(
        diagnostic,
        column=column if column is None or is_quoted else shorten_heading(column),
        arguments=arguments,
        listed_columns=tuple(map(shorten_heading, diagnostic.listed_columns)),
        other_columns=tuple(map(shorten_heading, diagnostic.other_columns)),
    )


def _find_differing_argument(first: Diagnostic, other: Diagnostic) -> str:
    """Return the first argument of `other` if it differs, unless it is an option to pass."""
    if other.arguments[:1] == first.arguments[:1] or other.arguments[0].startswith("--"):
        return ""
    return other.arguments[0]
