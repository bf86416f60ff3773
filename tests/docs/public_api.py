"""The public names of Covey, and a parser for their numpydoc docstrings."""

import inspect
import re
from typing import Any, NamedTuple

import covey
from covey.explain.levels import Level
from covey.workflow.comparison import Comparison
from covey.workflow.model import Assignment, Model
from covey.workflow.result import Clustering

RESULT_TYPES = (Clustering, Level, Comparison, Model, Assignment)
# Members of the result types that only other modules of the package use.
INTERNAL_MEMBERS = {"explanation", "table"}

_SECTION_HEADER = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)
_FIELD = re.compile(r"^(\S.*)((?:\n+ .*)*)", re.MULTILINE)


class Field(NamedTuple):
    """One entry of a section such as Parameters. An unnamed return value has only a `name`."""

    name: str
    type: str
    description: str


def get_public_objects() -> dict[str, Any]:
    """Return the public functions and classes by qualified name."""
    exports = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (covey, covey.metrics, covey.plot)
        for name in module.__all__
    }
    objects = {name: value for name, value in exports.items() if not inspect.ismodule(value)}
    return objects | {result_type.__name__: result_type for result_type in RESULT_TYPES}


def is_defined_in_covey(value: Any) -> bool:
    return value.__module__.partition(".")[0] == "covey"


def get_public_members(value: Any) -> dict[str, Any]:
    """Return the methods and properties of a class, except those inherited from scikit-learn."""
    members = {}
    for base in reversed(value.__mro__ if inspect.isclass(value) else ()):
        for name, member in vars(base).items() if is_defined_in_covey(base) else ():
            is_metadata_setter = re.fullmatch(r"set_\w+_request", name)
            is_internal = name.startswith("_") or name in INTERNAL_MEMBERS
            if hasattr(member, "__get__") and not (is_metadata_setter or is_internal):
                members[name] = getattr(value, name)
    return members


def get_parameters(value: Any) -> list[inspect.Parameter]:
    """Return the parameters that a user passes. Users do not construct results or errors."""
    if value in RESULT_TYPES or value is covey.InputError or not callable(value):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [parameter for parameter in parameters if parameter.name != "self"]


def parse_sections(value: Any) -> dict[str, str]:
    """Return the docstring's sections by title. The description has the title ""."""
    parts = _SECTION_HEADER.split(inspect.getdoc(value) or "")
    return {
        title: body.strip("\n") for title, body in zip(["", *parts[1::2]], parts[::2], strict=True)
    }


def parse_fields(section: str) -> list[Field]:
    fields = []
    for header, description in _FIELD.findall(section):
        name, _, field_type = header.partition(" : ")
        fields.append(Field(name, field_type, " ".join(description.split())))
    return fields


def get_documented_names(value: Any, *titles: str) -> set[str]:
    """Return the names in the given sections. One field may list several, with commas."""
    sections = parse_sections(value)
    fields = [field for title in titles for field in parse_fields(sections.get(title, ""))]
    return {name.strip("* ") for field in fields for name in field.name.split(",")}
