"""Write docs/reference.md from the docstrings: `python -m tests.docs.generate_reference`."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from tests.docs.pages import ROOT
from tests.docs.public_api import (
    RESULT_TYPES,
    get_documented_names,
    get_parameters,
    get_public_members,
    get_public_objects,
    is_defined_in_covey,
    parse_fields,
    parse_sections,
)

REFERENCE_PATH = ROOT / "docs" / "reference.md"
_INTRODUCTION = """\
# API reference

The parameters and attributes of every public function and class. [Python API](api.md) is the
overview. Estimators also inherit scikit-learn's `get_params` and `set_params`, and `fit_predict`
or `fit_transform` where they apply.

`python -m tests.docs.generate_reference` generates this page, so edit the docstrings instead."""
_FIELD_HEADERS = {
    "Parameters": "parameter",
    "Other Parameters": "other parameter",
    "Attributes": "attribute",
}
_LINE_WIDTH = 100


def render_reference() -> str:
    objects = get_public_objects()
    blocks = [_INTRODUCTION, _render_index(objects)]
    for name, value in objects.items():
        blocks += [f"## {name}", *_render_object(name, value)]
    return "\n\n".join(blocks) + "\n"


def _render_index(objects: dict[str, Any]) -> str:
    links: dict[str, list[str]] = {}
    for qualified_name in objects:
        module, _, name = qualified_name.rpartition(".")
        anchor = qualified_name.lower().replace(".", "")
        links.setdefault(f"`{module}`" if module else "results", []).append(f"[{name}](#{anchor})")
    return _render_table(["namespace", "names"], [[key, ", ".join(links[key])] for key in links])


def _render_object(name: str, value: Any) -> Iterator[str]:
    if not is_defined_in_covey(value):
        package = value.__module__.partition("._")[0]
        yield f"`{package}.{value.__name__}`, re-exported unchanged."
        return
    if value not in RESULT_TYPES and get_parameters(value):
        yield _render_signature(name, value)
    yield from _render_docstring(value)

    members = get_public_members(value)
    attribute_names = get_documented_names(value, "Attributes")
    properties = [
        [f"`{member_name}`", " ".join(parse_sections(member)[""].split())]
        for member_name, member in members.items()
        if not callable(member) and member_name not in attribute_names
    ]
    if properties:
        yield _render_table(["property", "description"], properties)
    for member_name, member in members.items():
        if callable(member):
            yield f"### {value.__name__}.{member_name}"
            yield _render_signature(member_name, member)
            yield from _render_docstring(member)


def _render_signature(name: str, value: Any) -> str:
    empty = inspect.Parameter.empty
    parameters = [parameter.replace(annotation=empty) for parameter in get_parameters(value)]
    signature = f"{name}{inspect.Signature(parameters)}"
    wrapped = textwrap.fill(signature, _LINE_WIDTH, subsequent_indent=" " * 4)
    return f"```text\n{wrapped}\n```"


def _render_docstring(value: Any) -> Iterator[str]:
    for title, body in parse_sections(value).items():
        if title in _FIELD_HEADERS:
            rows = [[f"`{name}`", *rest] for name, *rest in parse_fields(body)]
            yield _render_table([_FIELD_HEADERS[title], "type", "description"], rows)
        elif title in ("Returns", "Raises"):
            for name, field_type, description in parse_fields(body):
                subject = f"`{name}` ({field_type})" if field_type else name
                yield f"**{title}** {subject}. {description}".rstrip()
        elif title == "Examples":
            yield from (
                f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph
                for paragraph in body.split("\n\n")
            )
        else:
            yield f"**{title}.** {body}" if title else body


def _render_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8", newline="\n")
