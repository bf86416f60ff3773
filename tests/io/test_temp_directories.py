import signal
import subprocess
import sys
import tempfile

import covey
from covey.io.atomic_write import stage_run_directory
from covey.io.temp_directories import create_temp_directory

KILLED_RUN = """
import os, signal, sys, tempfile
from pathlib import Path
from covey.io.atomic_write import stage_run_directory
from covey.io.ingest import create_temp_path

tempfile.tempdir = sys.argv[1]
output_directory = Path(sys.argv[1], "out")
with create_temp_path() as path, stage_run_directory(output_directory, False, ()) as staging:
    path.write_text("input")
    (staging / "labels.csv").write_text("input")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_run_removes_the_directories_of_a_killed_run(tmp_path, monkeypatch):
    process = subprocess.run([sys.executable, "-c", KILLED_RUN, str(tmp_path)], check=False)
    assert process.returncode == -signal.SIGKILL and len(list(tmp_path.iterdir())) == 2
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans").write(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_live_and_foreign_directories_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (foreign := tmp_path / "covey-temp-notes").mkdir()
    with create_temp_directory() as live, stage_run_directory(tmp_path / "a", False, ()) as staging:
        with create_temp_directory(), stage_run_directory(tmp_path / "b", False, ()):
            pass
        assert live.exists() and staging.exists() and foreign.exists()
