"""`covey edit`, `covey rename`, `covey compare` and `covey.load_result`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from shutil import copytree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import covey
from benchmarks.data import generate_mixed_frame
from covey.cli.main import app
from covey.errors import InputError
from covey.io import chunks
from covey.methods.registry import METHODS
from covey.workflow.out_of_core import dataset
from tests.workflow.sql.engines import run_query

pytestmark = pytest.mark.usefixtures("reduce_bootstraps")


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def frame():
    frame = generate_mixed_frame(400, 3, 1, 4, seed=1).round(2)
    frame.loc[::37, "number1"] = np.nan
    frame.insert(0, "id", [f"=C{row:03}" for row in range(400)])
    frame["cluster"] = np.resize(["low", "medium", "high"], 400)
    return frame


@pytest.fixture(scope="module")
def original_run(frame, tmp_path_factory):
    """A run whose input file no longer exists."""
    directory = tmp_path_factory.mktemp("original")
    frame.to_csv(path := directory / "input.csv", index=False)
    covey.cluster(path, 4, "ward", describe=["cluster"]).write(directory / "run")
    path.unlink()
    return directory / "run"


@pytest.fixture
def run(original_run):
    return copytree(original_run, Path("run"))


def test_loaded_result_writes_the_same_files(run):
    covey.load_result(run).write("copy")
    assert read_files("copy") == read_files(run)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("skip_report")
def test_every_method_is_written_loaded_and_edited(method):
    points = np.random.default_rng(0).normal(size=(24, 2)) + 12 * np.eye(2)[np.arange(24) % 2]
    result = covey.cluster(points, 2 if METHODS[method].accepts_k else None, method)
    summary, loaded = result.write("run"), covey.load_result("run")
    assert loaded.summary()["groups"] == summary["groups"]
    assert loaded.split_cluster(0).k == result.k + 1


@pytest.mark.parametrize(
    "options",
    [
        {"series": True, "columns": ["number0", "number1", "number2"]},
        {"max_size": 150},
        {"known_labels": "known"},
        {"kinds": {"tags": "multilabel", "vector": "vector"}, "columns": ["tags", "vector"]},
        {"row_weight": "weight"},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.usefixtures("skip_report")
def test_loaded_result_has_the_summary_of_its_run(frame, options):
    table = frame.assign(
        known=["a", "b", "c", *[None] * 397],
        tags=np.resize(["tea, jam", "jam", "milk, tea", "jam, milk", "tea"], 400),
        vector=[
            str(row) for row in np.random.default_rng(0).normal(size=(400, 8)).round(2).tolist()
        ],
        weight=np.resize([1.25, 2.5, 7.75], 400),
    )
    result = covey.cluster(table, 3, "kmeans", **options)
    result.write("run")
    assert covey.load_result("run").summary() == result.summary()


def test_state_with_table_values_is_unreadable_without_the_labels(frame):
    weights = np.random.default_rng(0).uniform(1, 2, 400)
    covey.cluster(frame.assign(weight=weights), 3, "kmeans", row_weight="weight").write("run")
    assert weights[:1].tobytes() not in Path("run/edit-state.npz").read_bytes()
    assert np.load("run/edit-state.npz").files == ["ciphertext"]
    labels = Path("run/labels.csv").read_bytes()
    Path("run/labels.csv").write_bytes(labels.replace(b"\n", b"\r\n"))
    assert covey.load_result("run").k == 3
    Path("run/labels.csv").write_bytes(labels.replace(b"C001", b"C999"))
    with pytest.raises(InputError, match="were changed"):
        covey.load_result("run")


@pytest.mark.parametrize("label_format", ["csv", "parquet", "xlsx"])
@pytest.mark.usefixtures("skip_report")
def test_loaded_result_parses_cells_as_the_run_did(frame, label_format):
    dates = pd.date_range("2024-01-01", periods=400).strftime("%d.%m.%Y")
    frame.assign(joined=dates).to_csv("t.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    result = covey.cluster("t.csv", 3, "kmeans", describe=["cluster"])
    result.write("run", format=label_format)
    edited, expected = covey.load_result("run").split_cluster(1), result.split_cluster(1)
    np.testing.assert_array_equal(edited.labels, expected.labels)
    assert edited.summary() == expected.summary()


def test_repeated_edits_update_every_file(run, frame):
    before, names = pd.read_csv(run / "labels.csv"), covey.load(run / "model.covey").names
    run_command("edit", run, "--merge", "1,3", "--rename", "1=<Both> 'of' them")
    run_command("edit", run, "--split", "0=3", "--rename", "5=New", "--sql-dialect", "sqlite")
    after, summary = pd.read_csv(run / "labels.csv"), read_summary(run)
    pd.testing.assert_frame_equal(after.iloc[:, :-4], before.iloc[:, :-4])
    pd.testing.assert_frame_equal(after[before["cluster"] == 2], before[before["cluster"] == 2])
    assert set(after["cluster"][before["cluster"].isin([1, 3])]) == {1}
    assert set(after["cluster"][before["cluster"] == 0]) == {0, 4, 5}
    expected_names = {1: "<Both> 'of' them", 2: names[2], 5: "New"}
    by_id = {cluster["id"]: cluster["name"] for cluster in summary["groups"]}
    assert by_id.items() >= expected_names.items()
    assert after["cluster_name"].tolist() == after["cluster"].map(by_id).tolist()
    assert [edit["action"] for edit in summary["edits"]] == ["merge", "rename", "split", "rename"]
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "&lt;Both&gt; 'of' them" in report
    assert "covey edit DIR --split 0=3" in report
    assert "New" in set(pd.read_csv(run / "profiles.csv")["cluster_name"])
    assigned = covey.load(run / "model.covey").assign(frame).labels
    assert np.mean(assigned == after["cluster"]) == summary["model_agreement"] > 0.99
    frame.to_csv("rows.csv", index=False)
    rows = run_query((run / "score.sql").read_text(encoding="utf-8"), "sqlite", "rows.csv")[1]
    agreement = np.mean([row[-1] for row in rows] == after["cluster_name"])
    assert agreement == pytest.approx(summary["sql_agreement"], abs=0.01)
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database)
        rules = (run / "rules.sql").read_text(encoding="utf-8")
        assert ("New",) in database.execute(f"SELECT {rules} FROM t").fetchall()


@pytest.mark.usefixtures("skip_report")
def test_rename_updates_the_run_of_a_model(run):
    run_command("rename", run / "model.covey", "0=Regulars")
    assert read_summary(run)["groups"][0]["name"] == "Regulars"
    assert "Regulars" in set(pd.read_csv(run / "labels.csv")["cluster_name"])
    (run / "labels.csv").unlink()
    output = run_command("rename", run / "model.covey", "0=Loyal")
    assert "Only the model" in output.stderr
    assert covey.load(run / "model.covey").names[0] == "Loyal"


def test_edit_to_another_directory_leaves_the_run(run, original_run):
    run_command("edit", run, "--merge", "0,1", "--out", "merged")
    assert read_summary("merged")["k"] == 3
    assert read_files(run) == read_files(original_run)
    with pytest.raises(InputError, match="--overwrite"):
        run_command("edit", run, "--merge", "0,2", "--out", "merged")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--merge", "0,1", "--rename", "1=Gone"], "no cluster 1"),
        (["--merge", "0,x"], "Expected a cluster id"),
        (["--rename", "0=Same", "--rename", "1=Same"], "same name"),
        (["--candidate", "3"], "no candidates"),
        (["--sql-dialect", "oracle"], "no SQL dialect"),
        ([], "nothing to edit"),
    ],
)
def test_failed_edit_changes_no_file(run, original_run, arguments, message):
    with pytest.raises(InputError, match=message):
        run_command("edit", run, *arguments)
    assert read_files(run) == read_files(original_run)


def test_modified_run_is_rejected(run):
    labels = pd.read_csv(run / "labels.csv")
    labels.sort_values("cluster").to_csv(run / "labels.csv", index=False)
    with pytest.raises(InputError, match="were changed"):
        covey.load_result(run)
    labels[1:].to_csv(run / "labels.csv", index=False)
    with pytest.raises(InputError, match="should have 400 rows"):
        covey.load_result(run)
    (run / "edit-state.npz").write_bytes((run / "edit-state.npz").read_bytes()[:500])
    with pytest.raises(InputError, match="corrupt"):
        covey.load_result(run)


@pytest.mark.usefixtures("skip_report")
def test_moves_follow_an_edit(frame):
    result = covey.cluster(frame, 3, "kmeans")
    result.write("run", earlier={"id": frame["id"], "cluster": result.labels}, id_column="id")
    run_command("edit", "run", "--merge", "0,2")
    assert read_summary("run")["moves"]["moved"] == np.sum(result.labels == 2)
    assert set(pd.read_csv("run/moves.csv")["to_cluster"]) == {0}


@pytest.mark.usefixtures("skip_report")
def test_chunked_run_keeps_the_rows_of_an_inexact_model(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 1500)
    points = np.random.default_rng(0).normal(size=(3000, 3)).round(3)
    pd.DataFrame(points, columns=list("abc")).to_csv("t.csv", index=False)
    result = covey.cluster("t.csv", 4, "ward", memory="1MB")
    result.write("run")
    assert np.mean(covey.load("run/model.covey").assign("t.csv").labels == result.labels) < 1
    run_command("edit", "run", "--merge", "1,2")
    run_command("edit", "run", "--split", "3")
    expected = result.merge_clusters([1, 2]).split_cluster(3)
    written = pd.read_parquet("run/labels.parquet")
    np.testing.assert_array_equal(written[list("abc")], points)
    np.testing.assert_array_equal(written["cluster"], expected.labels)
    np.testing.assert_array_equal(written["cluster"] == 0, result.labels == 0)
    assert read_summary("run")["groups"] == expected.profiles


@pytest.mark.usefixtures("skip_report")
def test_comparison_candidates_equal_separate_runs(frame):
    frame.to_csv("t.csv", index=False)
    options = ("-k", "2-4", "--method", "kmeans,ward", "--describe", "number2,cluster")
    output = run_command("compare", "t.csv", *options, "--out", "run").stdout
    summary = json.loads(Path("run/compare.json").read_text(encoding="utf-8"))
    labels = [f"{method}:{k}" for method in ("kmeans", "ward") for k in (2, 3, 4)]
    assert [candidate["label"] for candidate in summary["candidates"]] == labels
    assert all(label in output for label in labels)
    assert Path("run/compare.html").read_text(encoding="utf-8").count("<svg") == 2
    Path("t.csv").unlink()
    by_k = {k: covey.cluster(frame, k, "ward", describe=["number2", "cluster"]) for k in (2, 3)}
    for k, expected in by_k.items():
        run_command("edit", "run", "--candidate", f"ward:{k}")
        np.testing.assert_array_equal(pd.read_csv("run/labels.csv")["cluster"], expected.labels)
        assert read_summary("run")["groups"] == expected.profiles
    means = frame["number2"].groupby(by_k[3].labels).mean()
    spread = summary["candidates"][4]["spread"]["number2"]
    assert [spread["low"], spread["high"]] == pytest.approx([means.min(), means.max()])
    flow = {(item["from"], item["to"]): item["share"] for item in summary["flows"][2]["counts"]}
    counts = pd.Series(list(zip(by_k[2].labels, by_k[3].labels, strict=True))).value_counts()
    assert flow == pytest.approx((counts / 400).to_dict())
    with pytest.raises(InputError, match="several candidates"):
        covey.load_result("run", 3)


def test_comparison_skips_infeasible_candidates_and_rejects_invalid_options():
    table = {"x": [1.5, 1.5, 40.5, 40.5, 90.5, 90.5]}
    comparison = covey.compare_clusterings(table, range(2, 5), ["kmeans", "dbscan"], eps=0.5)
    assert [(item.method, item.k) for item in comparison.candidates][:2] == [
        ("kmeans", 2),
        ("kmeans", 3),
    ]
    assert [item["label"] for item in comparison.summary()["skipped"]] == ["kmeans:4"]
    with pytest.raises(InputError, match="at most 40"):
        covey.compare_clusterings(table, "2-500")
    with pytest.raises(InputError, match="has the option 'eps'"):
        covey.compare_clusterings(table, 2, "kmeans", eps=0.5)
