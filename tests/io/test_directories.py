import numpy as np
import pandas as pd
import pytest

import covey
from covey.errors import InputError
from covey.table.load import load_table

FRAME = pd.DataFrame({"x": [1.5, 2.5, 4.0], "y": [7.5, 3.25, 1.0]})


def write_part(path, frame=FRAME):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path)


@pytest.mark.parametrize("source", ["", "table", "table/data", "table/data/region=eu"])
@pytest.mark.parametrize(
    ("marker", "format_name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_versioned_table_is_rejected_by_name(tmp_path, marker, format_name, source):
    write_part(tmp_path / "table/data/region=eu/part-0.parquet")
    (path := tmp_path / "table" / marker).parent.mkdir()
    path.write_text("{}")
    with pytest.raises(InputError, match=format_name):
        load_table(tmp_path / source)


@pytest.mark.parametrize("name", ["part.parquet", "part.csv", "000000_0", "part-0.c000"])
def test_partition_keys_become_columns(tmp_path, name):
    for region in ("New%20York%2FNJ", "__HIVE_DEFAULT_PARTITION__", "it's"):
        write_part(tmp_path / f"region={region}" / "x=0" / name)
    columns = load_table(tmp_path).columns
    assert list(columns) == ["x", "y", "region"]
    assert columns["x"].values.tolist() == FRAME["x"].tolist() * 3
    assert columns["region"].get_texts()[::3] == ["New York/NJ", "", "it's"]
    assert load_table(tmp_path / "region=it's").columns["region"].get_texts() == ["it's"] * 3


def test_chunked_run_writes_partition_column(tmp_path):
    rng = np.random.default_rng(0)
    for year in (2023, 2024):
        frame = pd.DataFrame(rng.normal(10 * year, 1, (50, 2)), columns=["x", "y"])
        write_part(tmp_path / "table" / f"year={year}" / "000000_0", frame)
    result = covey.cluster(tmp_path / "table", k=2, method="kmeans", memory="100MB")
    result.write(tmp_path / "output")
    labels = pd.read_parquet(tmp_path / "output" / "labels.parquet")
    assert labels["year"].tolist() == [2023] * 50 + [2024] * 50
    assert labels.groupby("year")["cluster"].nunique().tolist() == [1, 1]
