import errno
import json
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey import InputError
from covey.workflow.out_of_core.dataset import parse_byte_size

CHUNKED = {"memory": "1MB"}


def write_table(frame, name="t.parquet"):
    if name.endswith(".csv"):
        frame.to_csv(name, index=False)
    else:
        frame.to_parquet(name, row_group_size=700)
    return name


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("weighted", [False, True])
def test_kmeans_matches_in_memory_fit(name, weighted):
    points = generate_clusters(6000, 3, 5, separation=1)[0]
    frame = pd.DataFrame(points, columns=list("xyz")).assign(w=np.arange(6000) // 1500)
    options = {"method": "kmeans", "start": points[:5], "scale": False, "columns": list("xyz")}
    options |= {"row_weight": "w"} if weighted else {}
    path = write_table(frame, name)
    chunked, in_memory = covey.cluster(path, **options, **CHUNKED), covey.cluster(path, **options)
    assert chunked.summary()["sample_rows"] < 2000
    np.testing.assert_array_equal(chunked.labels, in_memory.labels)


@pytest.mark.parametrize(
    "method", ["auto", "kmeans", "kprototypes", "gmm", "latentclass", "ward", "hdbscan"]
)
@pytest.mark.parametrize("weight", [None, "count"])
def test_summary_describes_all_rows(frame, tmp_path, method, weight):
    k = None if method == "hdbscan" else 3
    options = {"describe": ["note"], "row_weight": weight}
    result = covey.cluster(write_table(frame, "t.csv"), k, method, **options, **CHUNKED)
    summary, written = result.write("out"), pd.read_parquet("out/labels.parquet")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        *("labels.parquet", "model.covey", "report.html", "rules.sql", "summary.json"),
        *("score.sql", "profiles.csv", "edit-state.npz"),
    }
    assert "6,000 rows</small>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(written[frame.columns], frame)
    np.testing.assert_array_equal(written.cluster, result.labels)
    np.testing.assert_array_equal(result.assign(frame).labels, result.labels)
    sizes = [cluster["size"] for cluster in summary["groups"]]
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) + summary["noise"] == summary["rows"] == len(frame)
    assert summary["columns"]["number1"]["missing"] == frame.number1.isna().sum()
    is_multi_pass = summary["method"] in ("kmeans", "kprototypes", "gmm", "latentclass")
    assert ("fitted to all 6,000 rows" in " ".join(summary["notes"])) == is_multi_pass
    for cluster in summary["groups"]:
        members = written[written.cluster == cluster["id"]]
        assert (len(members), {*members.cluster_name}) == (cluster["size"], {cluster["name"]})
        assert set(cluster["typical_rows"]) <= set(members.index)
        members = members.loc[members.index.repeat(members["count"])] if weight else members
        profile = cluster["profile"]["number1"]
        assert profile["mean"] == pytest.approx(members.number1.mean())
        assert profile["missing"] == pytest.approx(members.number1.isna().mean())
        for key, rank in (("q25", 0.25), ("median", 0.5), ("q75", 0.75)):
            actual_rank = (members.number1.dropna() < profile[key]).mean()
            assert actual_rank == pytest.approx(rank, abs=0.01 + 6 / len(members))
        for label, fraction in cluster["profile"]["note"]["shares"].items():
            assert fraction == pytest.approx((members.note.str[:3] == label[:3]).mean())
    outlier = summary["unusual_rows"][0]
    assert written.unusual[outlier["row"]] == pytest.approx(outlier["unusual"], abs=1e-6)
    assert result.why_unusual(outlier["row"]) == outlier["columns"]


def test_chunked_results_have_in_memory_types(frame):
    path = write_table(frame)
    chunked, in_memory = (covey.cluster(path, 3, "ward", **options) for options in (CHUNKED, {}))
    assert type(chunked) is type(chunked.cut(2)) is type(in_memory)
    assert type(in_memory.assign(path, **CHUNKED)) is type(in_memory.assign(path))
    assert len(chunked.cut(2).labels) == len(frame)


def test_mixture_matches_in_memory_fit():
    path = write_table(pd.DataFrame(generate_clusters(6000, 3, 3)[0], columns=list("xyz")))
    chunked, in_memory = (
        covey.cluster(path, 3, "gmm", scale=False, **options) for options in (CHUNKED, {})
    )
    assert adjusted_rand_score(chunked.labels, in_memory.labels) > 0.995


def test_result_is_independent_of_budget_and_threads(frame, monkeypatch):
    first = covey.cluster(write_table(frame), 3, "kmeans", **CHUNKED).summary()
    monkeypatch.setenv("COVEY_THREADS", "3")
    monkeypatch.setattr("covey.workflow.out_of_core.dataset._BYTES_PER_THREAD", 1)
    assert covey.cluster("t.parquet", 3, "kmeans", memory="401MB").summary() == first


def test_chunking_starts_when_budget_is_exceeded(frame, monkeypatch):
    monkeypatch.setattr("covey.workflow.out_of_core.dataset._SMALL_FILE_BYTES", 0)
    assert "sample_rows" not in covey.cluster(write_table(frame), 3, "kmeans").summary()
    monkeypatch.setenv("COVEY_MEMORY_MB", "300")
    assert "sample_rows" in covey.cluster("t.parquet", 3, "kmeans").summary()


def test_unsampled_invalid_values_are_reported(frame):
    frame = frame.assign(n=range(6000), day=[f"{1 + index % 28}/03/2024" for index in range(6000)])
    unsampled = np.setdiff1d(
        range(6000),
        covey.cluster(write_table(frame, "t.csv"), 2, **CHUNKED)._chunked.dataset.sample_indices,
    )
    frame = frame.astype({"number0": object})
    frame.loc[unsampled[-1], ["number0", "category0", "day"]] = "=wrong", "pink", "3/25/2024"
    frame.loc[unsampled[-2], "number2"] = -9999
    result = covey.cluster(write_table(frame, "t.csv"), 3, "kmeans", **CHUNKED)
    assert not {*unsampled[-2:]} & {*result._chunked.dataset.sample_indices}
    summary = result.write("out", format="csv")
    assert {
        f"number0: 1 cell with no number read as missing (see row {unsampled[-1] + 1:,}).",
        "day: 1 cell with no date read as missing.",
        "category0: 1 row with a label too rare to be in the sample.",
        "number2: 1 cell of -9999 taken as real. If that is a code for no value, pass it to "
        "--missing.",
    } <= set(summary["notes"])
    assert summary["columns"]["n"]["kind"] == "id"
    assert pd.read_csv("out/labels.csv").number0[unsampled[-1]] == "'=wrong"


def test_chunked_assignment_matches_in_memory_output(frame):
    model = covey.cluster(frame[:1000], 3, "kmeans").save("model.covey")
    frame.loc[[10, 5900], "category0"] = "pink"
    frame.loc[4000, "number0"] = 500
    path = write_table(frame, "t.csv")
    chunked = model.assign(path, **CHUNKED)
    chunked_summary, in_memory = (
        chunked.write("cut", format="csv"),
        model.assign(path).write("whole"),
    )
    pd.testing.assert_frame_equal(pd.read_csv("cut/labels.csv"), pd.read_csv("whole/labels.csv"))
    for key in ("rows", "groups", "columns", "unseen", "fits_nowhere", "noise"):
        assert chunked_summary[key] == in_memory[key]
    assert np.flatnonzero(chunked.unseen["category0"]).tolist() == [10, 5900]


def test_like_keeps_earlier_ids_and_names(frame):
    earlier = covey.cluster(frame, 3, "kmeans").rename(["a", "b", "c"])
    result = covey.cluster(write_table(frame), like=earlier.save("model.covey"), **CHUNKED)
    assert result.names == ["a", "b", "c"]
    assert (result.labels == earlier.labels).mean() > 0.95


@contextmanager
def limit_file_size(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_full_disk_leaves_no_partial_output(frame, tmp_path):
    result = covey.cluster(write_table(frame), 3, "kmeans", **CHUNKED)
    result.write("out")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with limit_file_size(100_000), pytest.raises(OSError, match=r"Cannot spill .* TMPDIR"):
        covey.cluster("t.parquet", 3, "kmeans", **CHUNKED)
    for size in (10_000, 150_000):  # While labeling, and while joining the labels.
        with limit_file_size(size), pytest.raises(OSError) as raised:
            result.write("out", overwrite=True, format="csv")
        assert raised.value.errno == errno.EFBIG
    assert {path for path in tmp_path.rglob("*") if path.name != "out"} == set(before)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_unsupported_chunked_operations_are_rejected(frame):
    path = write_table(frame)
    with pytest.raises(InputError, match="--memory and --dask require"):
        covey.cluster(frame, **CHUNKED)
    result = covey.cluster(path, 3, "kmeans", **CHUNKED)
    with pytest.raises(InputError, match="--earlier requires"):
        result.write("out", earlier=path)
    write_table(frame[:-5])
    with pytest.raises(InputError, match="changed while"):
        result.write("out")


def test_parse_byte_size_accepts_units_and_rejects_invalid_text():
    assert list(map(parse_byte_size, ["2GB", "1.5 GiB", "800m", 10**9])) == [
        2e9,
        1.5 * 2**30,
        8e8,
        1e9,
    ]
    for invalid in ("2", "much", -1, "2 GB or so"):
        with pytest.raises(InputError, match="such as 2GB"):
            parse_byte_size(invalid)


def test_command_imports_neither_dask_nor_pandas(frame, pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "src"))
    arguments = [
        "cluster",
        write_table(frame),
        "-k",
        "3",
        "--method",
        "kmeans",
        "--memory",
        "1MB",
        "--json",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "covey", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["rows"] == len(frame)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not imported & {"dask", "distributed", "pandas", "sklearn"}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])  # Parquet encodes a dictionary.
def test_row_groups_of_wide_rows_are_limited_in_bytes(frame, name, monkeypatch):
    monkeypatch.setattr("covey.io.chunks.CHUNK_BYTES", 300_000)
    monkeypatch.setattr("covey.table.write._GROUP_BYTES", 100_000)
    frame["note"] = [f"{row % 7} " + "long comment " * 20 for row in range(len(frame))]
    covey.cluster(write_table(frame, name), 3, "kmeans", ignore=["note"], **CHUNKED).write("out")
    labels_file = pq.ParquetFile("out/labels.parquet")
    assert labels_file.read()["note"].to_pylist() == frame.note.tolist()
    row_groups = map(labels_file.metadata.row_group, range(labels_file.num_row_groups))
    # DuckDB appends up to 2,048 rows at a time. Its default would put all 6,000 in one group.
    assert max(row_group.num_rows for row_group in row_groups) < 2500
