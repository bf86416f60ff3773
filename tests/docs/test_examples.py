"""Run every Python block and every `covey` command in the documentation, in page order.

The lines below `$ covey ...` are its output, with `...` for omitted text. Their sentences must
occur in the actual output. Tables are not compared, so quote as a sentence only text that does not
depend on the seed.
"""

import io
import re
import shlex
import shutil
import sys

import plotly.io
import pytest
import typer

from covey.backends import dask
from covey.cli.main import app, main
from tests.docs import synthetic_data
from tests.docs.pages import PAGES, find_code_blocks, get_page_id

COMMAND = re.compile(r"^(\$ )?(?:covey|\./run(?= demo)) ((?:.*\\\n)*.*)", re.MULTILINE)
TABLE_LINE = re.compile(r"\S {3}|^─|^ ")


def find_examples(page):
    return [
        (language, line, text)
        for language, line, text in find_code_blocks(page)
        if language == "python" or (language != "text" and COMMAND.search(text))
    ]


@pytest.fixture(scope="module")
def synthetic_directory(tmp_path_factory):
    synthetic_data.write_files(directory := tmp_path_factory.mktemp("synthetic-data"))
    return directory


@pytest.fixture
def working_directory(page, synthetic_directory, tmp_path, monkeypatch, request):
    """Provide real data files for the guides, and synthetic files for the other pages."""
    monkeypatch.chdir(tmp_path)
    if page.parent.name == "guides":
        for path in (request.getfixturevalue("shared_data") / "tables").iterdir():
            (tmp_path / path.name).symlink_to(path)
    else:
        shutil.copytree(synthetic_directory, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def covey_command(monkeypatch, capsys):
    # Use Dask's threaded scheduler: a distributed cluster takes seconds to start.
    monkeypatch.setattr(dask, "connect_workers", lambda *_: dask.DaskWorkers())
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def run_command(arguments):
        # Only parse these commands: the server blocks, and an encoder needs a download.
        is_server = arguments[0] in ("app", "learn") and not {"steps", "quiz"} & set(arguments)
        if is_server or "--text-encoder" in arguments:
            group = typer.main.get_command(app)
            group.commands[arguments[0]].make_context(arguments[0], arguments[1:])
            return ""
        if "--dask" in arguments:
            arguments[arguments.index("--dask") + 1] = "local"
        monkeypatch.setattr(sys, "argv", ["covey", *arguments])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        output_text = "".join(capsys.readouterr())
        assert exit_info.value.code == 0, f"covey {shlex.join(arguments)}\n{output_text}"
        return output_text

    return run_command


def extract_sentences(output):
    lines = ["..." if TABLE_LINE.search(line) or not line else line for line in output.split("\n")]
    fragments = re.split(r"\.\.\.(?!\.)", " ".join(lines))
    return [" ".join(fragment.split()) for fragment in fragments if fragment.strip()]


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=get_page_id)
def test_examples_run_and_print_quoted_output(page, working_directory, covey_command, monkeypatch):
    monkeypatch.setattr(plotly.io, "show", lambda figure, *_, **__: figure.to_json())
    variables = {} if page.parent.name == "guides" else synthetic_data.build_variables()
    for language, line, text in find_examples(page):
        if language == "python":
            exec(compile("\n" * (line - 1) + text, str(page), "exec"), variables)
            continue
        parts = COMMAND.split(text)[1:]
        for prompt, command, output in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            output_text = covey_command(shlex.split(command.replace("\\\n", " "), comments=True))
            for sentence in extract_sentences(output) if prompt else ():
                assert sentence in " ".join(output_text.split()), (
                    f"{page.name}:{line}\n{output_text}"
                )
