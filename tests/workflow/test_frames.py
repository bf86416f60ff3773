"""`to_frame` and `to_profile_frame`."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import covey
from covey.errors import InputError

COLUMNS = {"x": [1.5, 2.5, 3.5, 90.5, 91.5], "cluster": ["a", "a", "a", "b", "b"]}
ADDED = ["cluster", "cluster_name", "confidence", "unusual"]


def test_pandas_frame_keeps_its_index_and_dtypes_after_the_caller_changes_it():
    index = pd.MultiIndex.from_arrays([list("edcba"), [5, 5, 1, 1, 0]], names=["key", "part"])
    frame = pd.DataFrame(COLUMNS, index).astype({"x": "float32", "cluster": "category"})
    expected = frame.rename(columns={"cluster": "cluster_input"})
    result = covey.cluster(frame, 2, "kmeans")
    frame.index, frame["x"] = index[::-1], frame["x"].to_numpy()[::-1]
    actual = result.split_cluster(0).merge_clusters([0, 2]).rename(["Low", "High"]).to_frame()
    pd.testing.assert_frame_equal(actual.drop(columns=ADDED), expected)
    assert actual["cluster_name"].tolist() == ["Low"] * 3 + ["High"] * 2
    assigned = result.assign(frame.assign(cluster=frame["cluster"].to_numpy()[::-1])).to_frame()
    assert assigned.index.equals(frame.index)
    assert assigned["cluster"].tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("create_frame", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_frame_has_the_type_of_the_input(create_frame):
    frame = create_frame(COLUMNS)
    actual = covey.cluster(frame, 2, "kmeans").to_frame()
    assert type(actual) is type(frame)
    collected = actual.collect() if isinstance(actual, pl.LazyFrame) else pl.DataFrame(actual)
    assert collected.columns == ["x", "cluster_input", *ADDED]
    assert collected["cluster"].to_list() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("backend", "frame_type"),
    [(None, pd.DataFrame), ("polars", pl.DataFrame), ("pyarrow", pa.Table)],
)
def test_file_gives_typed_frames_of_any_backend(backend, frame_type, tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "t.csv", index=False)
    result = covey.cluster(tmp_path / "t.csv", 2, "kmeans")
    assert isinstance(result.to_profile_frame(backend), frame_type)
    assert isinstance(actual := result.to_frame(backend), frame_type)
    assert pl.DataFrame(actual)["x"].to_list() == COLUMNS["x"]


def test_profile_table_is_tidy_and_escapes_formulas(tmp_path):
    dates = pd.date_range("2024-01-01", periods=5)
    result = covey.cluster(pd.DataFrame(COLUMNS | {"day": dates}), 2, "kmeans").rename({0: "=A1"})
    table = (
        result.to_profile_frame()
        .set_index(["cluster", "column", "statistic", "level"])
        .sort_index()
    )
    assert table.index.is_unique
    assert table.xs((1, "x", "mean"))["value"].tolist() == [91]
    assert table.loc[(0, "cluster", "share", "a"), "value"] == 1
    assert table.xs((0, "day", "median"))["text"].tolist() == ["2024-01-02"]
    result.write(tmp_path)
    written = pd.read_csv(tmp_path / "profiles.csv")
    assert (len(written), written["cluster_name"][0]) == (len(table), "'=A1")
    with pytest.raises(InputError, match="backend must be"):
        result.to_frame("excel")
