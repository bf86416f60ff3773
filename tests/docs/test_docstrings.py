"""The public docstrings are complete, their examples run, and docs/reference.md matches them."""

import doctest
import inspect

import plotly.io
import pytest
from sklearn.base import BaseEstimator

from tests.docs.generate_reference import REFERENCE_PATH, render_reference
from tests.docs.pages import read_text
from tests.docs.public_api import (
    get_documented_names,
    get_parameters,
    get_public_members,
    get_public_objects,
    is_defined_in_covey,
    parse_fields,
    parse_sections,
)
from tests.docs.synthetic_data import build_variables

OBJECTS = {
    name: value for name, value in get_public_objects().items() if is_defined_in_covey(value)
}
OBJECTS_AND_MEMBERS = OBJECTS | {
    f"{name}.{member_name}": member
    for name, value in OBJECTS.items()
    for member_name, member in get_public_members(value).items()
}
ESTIMATOR_NAMES = [
    name
    for name, value in OBJECTS.items()
    if inspect.isclass(value) and issubclass(value, BaseEstimator)
]


def has_examples(value):
    return ">>>" in parse_sections(value).get("Examples", "")


def test_reference_page_is_current():
    is_current = read_text(REFERENCE_PATH) == render_reference()
    assert is_current, "Run `python -m tests.docs.generate_reference`."


def test_every_public_name_has_description():
    assert [
        name for name, value in OBJECTS_AND_MEMBERS.items() if not parse_sections(value)[""]
    ] == []


def test_every_public_function_and_class_has_example():
    assert [name for name, value in OBJECTS.items() if not has_examples(value)] == []


@pytest.mark.parametrize(
    "name", [name for name, value in OBJECTS_AND_MEMBERS.items() if get_parameters(value)]
)
def test_documented_parameters_match_signature(name):
    value = OBJECTS_AND_MEMBERS[name]
    parameters = get_parameters(value)
    documented = get_documented_names(value, "Parameters", "Other Parameters")
    expected = {parameter.name for parameter in parameters}
    if parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
        assert documented >= expected  # The keywords may be listed individually too.
    else:
        assert documented == expected
    assert all(field.description for field in parse_fields(parse_sections(value)["Parameters"]))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_fitted_attributes_are_documented(name):
    estimator = OBJECTS[name]().fit(build_variables()["X"])
    attributes = {key for key in vars(estimator) if key.endswith("_") and not key.startswith("_")}
    assert attributes <= get_documented_names(OBJECTS[name], "Attributes")


@pytest.mark.parametrize(
    "name", [name for name, value in OBJECTS_AND_MEMBERS.items() if has_examples(value)]
)
def test_docstring_example_prints_expected_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plotly.io, "show", lambda *_, **__: None)
    docstring = inspect.getdoc(OBJECTS_AND_MEMBERS[name])
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, out=report.append).failed, "".join(report)
