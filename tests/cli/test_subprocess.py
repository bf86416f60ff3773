"""The command as a subprocess: signals, closed streams, a full disk and an ASCII locale."""

import json
import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.tables import make_customers

KMEANS_FLAGS = "-k 3 --method kmeans"
# Replaces the named function with one that sends the process a signal.
SELF_SIGNALING_PROGRAM = """
import pkgutil, signal, sys, time
from covey.cli.main import main

owner, name, number, reaction = sys.argv[1:5]
del sys.argv[1:5]

def send_signal(*arguments):
    try:
        signal.raise_signal(int(number))
    except KeyboardInterrupt:
        if reaction == "propagate":
            raise
        if reaction == "convert":
            raise ImportError("simulates an interrupted import") from None
    while True:
        time.sleep(0.01)

signal.signal(int(number), signal.SIG_DFL)
setattr(pkgutil.resolve_name(owner), name, send_signal)
main()
"""


@pytest.fixture
def run_covey(tmp_path, monkeypatch):
    """A function that runs the command through a shell, in a TMPDIR that contains people.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHON", sys.executable)
    make_customers()[0].to_csv("people.csv", index=False)

    def run_command(arguments, entry_point="-m covey", **settings):
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
        line = f'exec "$PYTHON" {entry_point} cluster {arguments}'
        return subprocess.run(line, shell=True, timeout=600, check=False, **settings)

    return run_command


@pytest.mark.parametrize(
    ("target", "signal_number", "reaction"),
    [
        ("covey.table.load read_source", signal.SIGINT, "propagate"),
        ("covey.workflow.run select_for_table", signal.SIGINT, "suppress"),
        ("covey.workflow.run select_for_table", signal.SIGHUP, "convert"),
        ("covey.workflow.result:Clustering report", signal.SIGTERM, "propagate"),
    ],
)
def test_signal_exits_without_traceback_or_output(
    run_covey, target, signal_number, reaction, monkeypatch
):
    monkeypatch.setenv("PROGRAM", SELF_SIGNALING_PROGRAM)
    process = run_covey(
        f"people.csv {KMEANS_FLAGS}", f'-c "$PROGRAM" {target} {int(signal_number)} "{reaction}"'
    )
    assert process.returncode == 128 + signal_number
    assert b"Traceback" not in process.stderr and os.listdir() == ["people.csv"]


def test_closed_standard_streams_are_tolerated(run_covey):
    assert json.loads(run_covey(f"people.csv {KMEANS_FLAGS} --json 2>&- <&-").stdout)["k"] == 3
    assert run_covey(f"people.csv {KMEANS_FLAGS} >&-").returncode == 0


def test_broken_pipe_still_writes_output(run_covey):
    reader, writer = os.pipe()
    os.close(reader)
    process = run_covey(f"people.csv {KMEANS_FLAGS}", stdout=writer, stderr=writer)
    os.close(writer)
    assert process.returncode == 1 and os.path.exists("people-groups/summary.json")


@pytest.mark.parametrize("label_format", ["csv", "xlsx"])
def test_full_disk_exits_2_without_output(run_covey, label_format):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    process = run_covey(
        f"people.csv {KMEANS_FLAGS} --format {label_format}", preexec_fn=limit_file_size
    )
    assert process.returncode == 2 and b"File too large. Free some space" in process.stderr
    assert os.listdir() == ["people.csv"]


def test_ascii_locale_preserves_unicode(run_covey, monkeypatch):
    name = os.fsdecode("café".encode())
    make_customers()[0].replace("basic", "北京").to_csv(f"{name}.csv", index=False)
    for variable, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(variable, value)
    os.mkdir(name)
    assert run_covey(f"{name}.csv {KMEANS_FLAGS} --out {name}").returncode == 0
    with open(f"{name}/report.html", encoding="utf-8") as report:
        html = report.read()
    assert "café.csv" in html and "北京" in html
