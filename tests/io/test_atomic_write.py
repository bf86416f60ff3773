"""After an interruption at any step, the output directory holds exactly one complete run."""

import itertools
import os
import signal
import sys

import pytest

import covey
from covey.io.atomic_write import RUN_FILENAMES, replace_atomically, stage_run_directory

OLD_RUN = {"labels.csv": "old", "rules.sql": "old", "model.covey": "old", "summary.json": "old"}
NEW_RUN = {"labels.parquet": "new", "model.covey": "new", "summary.json": "new"}
FILESYSTEM_EVENTS = {
    "os.mkdir",
    "os.rename",
    "os.remove",
    "os.link",
    "os.symlink",
    "os.rmdir",
    "os.chmod",
}


def write_run(directory, files):
    with stage_run_directory(directory, True, []) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def read_run(directory):
    return {
        name: (directory / name).read_text()
        for name in RUN_FILENAMES
        if (directory / name).exists()
    }


def interrupt_write(directory, step, signal_number):
    """Write NEW_RUN in a child that signals itself before filesystem event number `step`.

    Return whether the signal was raised.
    """
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps = itertools.count()

    def handle_audit_event(event, _):
        if event in FILESYSTEM_EVENTS and next(steps) == step:
            signal.raise_signal(signal_number)

    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(handle_audit_event)
        write_run(directory, NEW_RUN)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("previous_run", [OLD_RUN, {}], ids=["overwrite", "fresh"])
def test_interruption_at_any_step_leaves_one_complete_run(previous_run, signal_number, tmp_path):
    observed_runs = []
    for step in itertools.count():
        (parent := tmp_path / str(step)).mkdir()
        if previous_run:
            write_run(parent / "run", previous_run)
        if not interrupt_write(parent / "run", step, signal_number):
            break
        observed_runs.append(read_run(parent / "run"))
        assert observed_runs[-1] in (previous_run, NEW_RUN)
        assert signal_number == signal.SIGKILL or not list(parent.rglob(".*"))
        write_run(parent / "run", OLD_RUN)
        assert read_run(parent / "run") == OLD_RUN
        assert not any((parent / "run" / name).is_symlink() for name in RUN_FILENAMES)
    assert previous_run in observed_runs and NEW_RUN in observed_runs


def test_run_is_replaced_without_symlink_support(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    write_run(tmp_path, OLD_RUN)
    monkeypatch.setattr(os, "symlink", raise_permission_error)
    write_run(tmp_path, NEW_RUN)
    assert read_run(tmp_path) == NEW_RUN and set(os.listdir(tmp_path)) == set(NEW_RUN)


def test_concurrent_run_is_not_overwritten(tmp_path):
    with pytest.raises(covey.InputError, match="--overwrite"):  # noqa: SIM117
        with stage_run_directory(tmp_path / "run", False, []):
            write_run(tmp_path / "run", OLD_RUN)
    assert read_run(tmp_path / "run") == OLD_RUN and os.listdir(tmp_path) == ["run"]


def test_replacement_preserves_permissions_and_symlinks(tmp_path):
    write_run(tmp_path, OLD_RUN)
    (model := tmp_path / "model.covey").chmod(0o600)
    write_run(tmp_path, NEW_RUN)
    (tmp_path / "latest").symlink_to(model)
    with replace_atomically(tmp_path / "latest") as staging:
        staging.write_text("renamed")
    assert (model.read_text(), model.stat().st_mode & 0o777) == ("renamed", 0o600)


def test_non_regular_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "report.html")
    with (
        pytest.raises(covey.InputError, match="regular file"),
        replace_atomically(tmp_path / "report.html"),
    ):
        pass
    with pytest.raises(covey.InputError, match="regular file"):
        write_run(tmp_path, NEW_RUN)
