import inspect
import re
import shlex
from dataclasses import fields

import pytest
import typer

import covey
from covey.cli.main import app
from covey.cli.options import parse_flags
from covey.explain.run_config import RunConfig
from covey.explain.run_options import ASSIGNMENT_OPTIONS, OPTIONS, format_options
from covey.io.options import TableOptions


def get_names(*targets):
    return {name for name, option in OPTIONS.items() if option.target in targets}


def test_option_table_matches_config_fields():
    assert get_names("table") == {field.name for field in fields(TableOptions)}
    derived_fields = {"options", "table", "k_range", "dictionary_entries", "inferred_describe"}
    assert get_names("run") == {field.name for field in fields(RunConfig)} - derived_fields
    assert get_names("execution") <= set(inspect.signature(covey.cluster).parameters)


def test_cluster_docstring_documents_every_option():
    declarations = re.findall(r"^([\w, ]+) : ", inspect.getdoc(covey.cluster), re.MULTILINE)
    documented = {name for names in declarations for name in names.split(", ")}
    expected = get_names("run", "table", "method", "execution")
    assert documented == expected - {option.name for option in ASSIGNMENT_OPTIONS} | {"data"}


@pytest.mark.parametrize(
    "keywords",
    [
        {"k": "3-8", "seed": 3, "method": "kmeans", "trace": True, "start": "1,2;3,4"},
        {"ignore": ("a b", "c,d", 'e"f'), "missing": ("n/a",)},
        {"weights": {"a": 2.5, "b=c": 0.0}, "kinds": {"d": "category"}},
        {"scale": False, "header": True, "day_first": False, "id_column": "a"},
    ],
)
def test_formatted_options_parse_to_same_keywords(keywords):
    command = typer.main.get_command(app).commands["cluster"]
    flags = command.make_context("cluster", ["FILE", *shlex.split(format_options(keywords))]).params
    is_set = {name for name, value in flags.items() if value != () and name != "file"}
    assert parse_flags({name: flags[name] for name in is_set}) == keywords


@pytest.mark.parametrize(
    ("k", "expected"),
    [(5, 5), ("5", 5), (range(5, 6), 5), ("3-8", "3-8"), (range(3, 9), "3-8")],
)
def test_k_is_stored_as_a_number_or_a_range(k, expected):
    assert RunConfig.from_keywords({"k": k}).to_keywords() == {"k": expected}


@pytest.mark.parametrize("k", ["8-3", "1-4", "3.5", "many", range(2, 9, 2)])
def test_invalid_k_is_rejected(k):
    with pytest.raises(covey.InputError, match="3-8"):
        RunConfig.from_keywords({"k": k})


def test_false_flag_without_negated_form_is_omitted():
    config = RunConfig.from_keywords({"method": "kmeans", "trace": False, "scale": False})
    assert config.format_command("a.csv") == "covey cluster a.csv --method kmeans --no-scale"
