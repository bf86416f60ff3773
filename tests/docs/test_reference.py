"""The documentation mentions every command, flag, output key and public name, and no others."""

import pkgutil
import re

import pytest
import typer

import covey
from covey.cli.main import app
from covey.io.atomic_write import RUN_FILENAMES
from covey.methods.registry import METHODS
from tests.docs.pages import PAGES, ROOT, read_text
from tests.docs.public_api import RESULT_TYPES, get_public_members, get_public_objects
from tests.tables import make_customers

FLAG_PAGES = ("command.md", "reading.md")


def read_pages(page_names):
    return "\n".join(read_text(ROOT / "docs" / page_name) for page_name in page_names)


def find_unmentioned(names, *page_names):
    """Return the `names` that occur in no heading, code span or code block of the pages."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`|## [^\n]+", read_pages(page_names), re.DOTALL))
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)]


def iterate_commands(command=None, name="covey"):
    command = command or typer.main.get_command(app)
    yield name, command
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from iterate_commands(subcommand, f"{name} {subcommand_name}")


def get_flags():
    return {
        flag
        for _, command in iterate_commands()
        for parameter in command.params
        for flag in parameter.opts + parameter.secondary_opts
        if flag.startswith("-")
    }


def test_every_command_and_flag_is_documented():
    completion_flags = {"--install-completion", "--show-completion"}
    assert find_unmentioned([name for name, _ in iterate_commands()], "command.md") == []
    assert find_unmentioned(get_flags() - completion_flags, *FLAG_PAGES) == []


def test_every_documented_flag_exists():
    documented_flags = re.findall(r"(?<![\w-])--[a-z][a-z-]+", read_pages(FLAG_PAGES))
    assert set(documented_flags) - get_flags() - {"--help"} == set()


def test_every_output_file_and_summary_key_is_documented(tmp_path):
    result = covey.cluster(frame := make_customers(90)[0], 3, "kmeans")
    summary = result.write(tmp_path / "run")
    assignment = result.assign(frame).write(
        tmp_path / "assignment", earlier=tmp_path / "run", id_column="customer_id"
    )
    cluster = summary["groups"][0]
    records = [summary, summary["columns"]["age"], cluster, cluster["rules"][0]]
    records += [cluster["profile"][name] for name in ("spend", "plan")]
    records += [assignment, assignment["groups"][0], assignment["drift"], assignment["moves"]]
    keys = {key for record in records for key in record}
    assert find_unmentioned({*keys, *RUN_FILENAMES}, "command.md") == []


def test_every_environment_variable_is_documented():
    source = "".join(map(read_text, (ROOT / "src").rglob("*.py")))
    variables = set(re.findall(r'environ(?:\.get\(|\[)"(\w+)"', source))
    assert variables and find_unmentioned(variables, "command.md") == []


def test_every_public_name_is_in_api_overview():
    names = {*covey.__all__, *(name.rpartition(".")[2] for name in get_public_objects())}
    names |= {name for result_type in RESULT_TYPES for name in get_public_members(result_type)}
    assert find_unmentioned(names, "api.md") == []


def test_every_method_is_in_method_comparison():
    assert find_unmentioned(METHODS, "methods.md") == []


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_every_documented_name_exists(page):
    for path in re.findall(r"`covey((?:\.\w+)+)", read_text(page)):
        pkgutil.resolve_name(f"covey{path}")
