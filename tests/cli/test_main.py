import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from covey.cli.compile_worker import AUTOMATIC_SETS
from covey.cli.main import main
from covey.workflow.result import Clustering
from tests.tables import make_customers

KMEANS_FLAGS = ["-k", "3", "--method", "kmeans"]


@pytest.fixture
def run_covey(tmp_path, monkeypatch, capsys):
    """A function that runs the command in a directory that contains people.csv."""
    monkeypatch.chdir(tmp_path)
    make_customers()[0].to_csv("people.csv", index=False)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["covey", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_cluster_writes_output_and_prints_clusters(run_covey, tmp_path):
    code, out, _ = run_covey("cluster", "people.csv", "--describe", "churned")
    directory = tmp_path / "people-groups"
    assert code == 0
    assert {"labels.csv", "report.html", "model.covey", "summary.json"} <= set(
        read_files(directory)
    )
    labels, frame = pd.read_csv(directory / "labels.csv"), pd.read_csv("people.csv")
    assert list(labels)[6:] == ["cluster", "cluster_name", "confidence", "unusual"]
    pd.testing.assert_frame_equal(labels[list(frame)], frame)
    assert "Left out: customer_id" in out
    for _, rows in labels.groupby("cluster"):
        assert rows.cluster_name.iloc[0] in out and f"{rows.spend.median():,.0f}"[:2] in out


def test_json_summary_command_reproduces_run(run_covey, tmp_path):
    options = ["--ignore", "churned, visits", "--weight", "age=2", "--kind", "plan=category"]
    summary = json.loads(
        run_covey("cluster", "people.csv", *KMEANS_FLAGS, *options, "--no-scale", "--json")[1]
    )
    assert summary == json.loads((tmp_path / "people-groups/summary.json").read_text())
    assert (summary["rows"], summary["k"], summary["method"]) == (600, 3, "kmeans")
    assert summary["columns"]["age"]["missing"] == make_customers()[0].age.isna().sum()
    assert not summary["columns"]["visits"]["used"]
    run_covey(*shlex.split(summary["command"])[1:])
    assert read_files(tmp_path / "people-groups-2") == read_files(tmp_path / "people-groups")


def test_assign_writes_new_names_flags_and_transitions(run_covey, tmp_path):
    run_covey("cluster", "people.csv", *KMEANS_FLAGS, "--out", "run")
    assert run_covey("rename", "run/model.covey", "0==SUM(A1) [bold]")[0] == 0
    frame = make_customers()[0]
    frame.loc[:4, ["age", "spend", "visits", "plan"]] = [65, 4000, 20, "gold"]
    frame.to_csv("later.csv", index=False)
    transition_flags = ["--earlier", "run/labels.csv", "--id", "customer_id"]
    code, out, _ = run_covey("assign", "run/model.covey", "later.csv", *transition_flags)
    labels, before = pd.read_csv("later-assigned/labels.csv"), pd.read_csv("run/labels.csv")
    assert code == 0 and "=SUM(A1) [bold]" in out
    assert set(labels.cluster_name[labels.cluster == 0]) == {"'=SUM(A1) [bold]"}
    assert list(labels["flags"].dropna()) == ["unseen plan"] * 5
    moved = before.customer_id[before.cluster != labels.cluster]
    assert list(pd.read_csv("later-assigned/moves.csv").customer_id) == list(moved) != []


def test_overwrite_is_required_and_never_replaces_input(run_covey, tmp_path):
    run_covey("cluster", "people.csv", *KMEANS_FLAGS, "--out", "run")
    (tmp_path / "run/notes.txt").write_text("mine")
    before = read_files(tmp_path)
    for arguments, message in [
        (["cluster", "people.csv"], "--overwrite"),
        (["cluster", "run/labels.csv", "--overwrite"], "would replace"),
        (["assign", "run/model.covey", "people.csv", "--overwrite"], "would replace"),
    ]:
        code, _, err = run_covey(*arguments, "--out", "run")
        assert (code, read_files(tmp_path)) == (2, before) and message in err
    run_covey(
        "cluster", "people.csv", *KMEANS_FLAGS, "--out", "run", "--overwrite", "--format", "parquet"
    )
    after = read_files(tmp_path / "run")
    assert after["notes.txt"] == b"mine" and "labels.parquet" in after and "labels.csv" not in after


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError("disk full"), 2)])
@pytest.mark.parametrize("directory", ["run", "new"])
def test_interrupted_write_leaves_no_partial_output(
    run_covey, tmp_path, monkeypatch, error, status, directory
):
    run_covey("cluster", "people.csv", *KMEANS_FLAGS, "--out", "run")
    before = read_files(tmp_path)

    def raise_error(*_):
        raise error

    monkeypatch.setattr(Clustering, "report", raise_error)
    assert (
        run_covey("cluster", "people.csv", "-k", "2", "--out", directory, "--overwrite")[0]
        == status
    )
    assert read_files(tmp_path) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluster", "absent.csv"], "absent.csv"),
        (["cluster", "empty.csv"], "empty"),
        (["cluster", "people.csv", "--columns", "height"], "height"),
        (["cluster", "people.csv", "-k", "601"], "n_samples=600"),
        (["cluster", "people.csv", "-k", "100000"], "up to 50,000 clusters"),
        (["cluster", "people.csv", "--min-size", "9" * 30], "too large"),
        (["cluster", "people.csv", "-k", "0"], "integer >= 1"),
        (["cluster", "people.csv", "--weight", "age"], "A=2"),
        (["cluster", "people.csv", "--weight", "age=lots"], "lots"),
        (["cluster", "people.csv", "--format", "pdf"], "pdf"),
        (["cluster", "people.csv", "--out", "people.csv"], "directory"),
        (["assign", "people.csv", "people.csv"], "not a Covey model"),
    ],
)
def test_invalid_input_exits_2_with_message(run_covey, tmp_path, arguments, message):
    (tmp_path / "empty.csv").touch()
    code, out, err = run_covey(*arguments)
    assert (code, out) == (2, "") and message in err
    assert set(read_files(tmp_path)) == {"people.csv", "empty.csv"}


def test_compile_worker_runs_every_kernel_set_and_prints_nothing():
    command = [sys.executable, "-m", "covey.cli.compile_worker", *AUTOMATIC_SETS]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""


def test_steps_flag_prints_trace(run_covey, tmp_path):
    (tmp_path / "x.csv").write_text("x\n2\n4\n6\n20\n22\n24\n40\n44\n")
    arguments = ["cluster", "x.csv", "--no-scale", "--steps", "--method"]
    assert "24 instead of 498" in run_covey(*arguments, "kmeans", "--start", "2,4,6")[1]
    assert "Merge 7 joins" in run_covey(*arguments, "single", "-k", "3")[1]
    assert "total squared" in run_covey(*arguments, "kmeans")[1]
    assert json.loads(run_covey(*arguments, "kmeans", "-k", "3", "--json")[1])["k"] == 3
    assert run_covey(*arguments, "dbscan")[0] == 2


def test_demo_reports_synthetic_data(run_covey):
    code, out, err = run_covey("demo", "--rows", "1500", "--json")
    assert code == 0 and "synthetic" in err
    assert json.loads(out)["k"] == 5


@pytest.mark.parametrize(
    ("arguments", "forbidden"),
    [
        (["--help"], {"numpy", "numba"}),
        (["cluster", "people.csv"], {"sklearn", "pandas", "scipy.stats"}),
    ],
)
def test_slow_imports_are_avoided(run_covey, arguments, forbidden):
    command = [sys.executable, "-X", "importtime", "-m", "covey", *arguments]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in trace.splitlines()}
    assert "typer" in imported and not imported & forbidden
