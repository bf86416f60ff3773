import csv
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from covey.errors import InputError
from covey.table.load import load_table
from covey.table.write import write_labels

SOURCE = """id,Cluster,=memo,change,day
007,a,=1+1,-1.50,2024-01-02
,,,,
008,b,"two
lines, ""quoted"" too",+2,2024-01-03
009,a,@SUM(A1),NA,2024-01-04
"""
OUTPUT_COLUMNS = {
    "cluster": np.array([1, 0, -1]),
    "cluster_name": (np.array([1, 0, -1], np.int32), ["it's low", "=high"]),
    "confidence": np.array([0.5, 1, 0.25]),
}


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_preserves_cells_and_escapes_formulas(read, tmp_path):
    write_labels(read(SOURCE), OUTPUT_COLUMNS, path := tmp_path / "it's [1].csv")
    assert read_csv_rows(path) == [
        ["id", "Cluster_input", "'=memo", "change", "day", *OUTPUT_COLUMNS],
        ["007", "a", "'=1+1", "-1.50", "2024-01-02", "1", "'=high", "0.5"],
        ["008", "b", 'two\nlines, "quoted" too', "+2", "2024-01-03", "0", "it's low", "1.0"],
        ["009", "a", "'@SUM(A1)", "NA", "2024-01-04", "-1", "", "0.25"],
    ]


def test_parquet_and_xlsx_have_typed_cells(read, tmp_path):
    table = read(SOURCE.replace("+2", "2").replace("NA", ""))
    write_labels(table, OUTPUT_COLUMNS, tmp_path / "labels.parquet")
    expected_row = ["007", "a", "=1+1", -1.5, date(2024, 1, 2), 1, "=high", 0.5]
    assert pd.read_parquet(tmp_path / "labels.parquet").iloc[0].tolist() == expected_row
    write_labels(table, OUTPUT_COLUMNS, path := tmp_path / "labels.xlsx")
    assert (
        CalamineWorkbook.from_path(path)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[1]
        == expected_row
    )
    assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    with pytest.raises(InputError, match="parquet"):
        write_labels(table, OUTPUT_COLUMNS, tmp_path / "labels.doc")


def test_array_is_written_with_default_names(tmp_path):
    table = load_table(np.array([[1.5, np.nan], [2, 3]]))
    write_labels(table, {"cluster": np.arange(2)}, path := tmp_path / "labels.csv")
    assert read_csv_rows(path) == [
        ["column1", "column2", "cluster"],
        ["1.5", "", "0"],
        ["2.0", "3.0", "1"],
    ]


def test_parallel_write_preserves_row_order(read, tmp_path):
    row_count = 300_000
    table = read(
        "n,x\n" + "".join(f"{n},{n % 7}\n" + ",\n" * (n % 50_000 == 9) for n in range(row_count))
    )
    np.testing.assert_array_equal(table.columns["n"].values, np.arange(row_count))
    write_labels(table, {"cluster": np.arange(row_count)}, path := tmp_path / "labels.csv")
    written = pd.read_csv(path)
    assert written["n"].tolist() == written["cluster"].tolist() == list(range(row_count))


def test_formula_is_escaped_in_wide_table(tmp_path):
    columns = {f"q{index}": ["yes", "=1+1" if index == 333 else "no"] for index in range(400)}
    write_labels(load_table(columns), {}, path := tmp_path / "labels.csv")
    assert read_csv_rows(path)[2] == ["no"] * 333 + ["'=1+1"] + ["no"] * 66


def test_very_wide_array_is_written_as_row_numbers(tmp_path):
    write_labels(
        load_table(np.eye(2, 25_001)), {"cluster": np.arange(2)}, path := tmp_path / "l.csv"
    )
    assert read_csv_rows(path) == [["row", "cluster"], ["1", "0"], ["2", "1"]]


def test_early_error_in_long_sheet_propagates(tmp_path):
    table = load_table({"memo": ["x" * 40_000, *["y"] * 200_000]})
    with pytest.raises(InputError, match="Row 1 has a cell longer"):
        write_labels(table, {"cluster": np.arange(len(table))}, tmp_path / "labels.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.1", "1.10", "2.05"], None),
        (["1E3", "2", "5"], None),
        (["0.12345678901234567890", "0.12345678901234567891"], None),
        (["1.5e999", "2.5"], None),
        (["1.10", "2.25", "3"], [1.1, 2.25, 3]),
        (["1.0", "0.30000000000000004", "1e-05"], [1, 0.30000000000000004, 1e-5]),
    ],
)
def test_parquet_column_is_typed_only_if_lossless(tmp_path, cells, expected):
    write_labels(load_table({"x": cells}), {}, path := tmp_path / "labels.parquet")
    assert pd.read_parquet(path)["x"].tolist() == (expected or cells)


@pytest.mark.parametrize("filler_count", [0, 400])
def test_reading_labels_file_undoes_formula_escaping(tmp_path, filler_count):
    source = {"+/-": ["-ve", "+ve", "'tis"], "=memo": ["@a", "=1+1", "'-5"]}
    source |= {f"q{index}": ["1.5", "2", "4"] for index in range(filler_count)}
    table = load_table(source)
    output_columns = OUTPUT_COLUMNS | {"unusual": np.zeros(3)}
    write_labels(table, output_columns, path := tmp_path / "labels.csv")
    assert read_csv_rows(path)[0][:2] == ["+/-", "'=memo"]
    columns = load_table(path, schema=table.schema).columns
    assert {name: columns[name].get_texts() for name in source} == source


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_sheet_has_zoned_timestamps_in_utc(tmp_path, unit):
    timestamps = pd.to_datetime(["2024-03-01 10:30"]).tz_localize("Asia/Tokyo").as_unit(unit)
    pd.DataFrame({"seen": timestamps}).to_parquet(source := tmp_path / "table.parquet")
    write_labels(load_table(source), {}, path := tmp_path / "labels.xlsx")
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1] == [datetime(2024, 3, 1, 1, 30)]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_durations_are_written_as_days(tmp_path, suffix):
    table = load_table(pd.DataFrame({"wait": pd.to_timedelta([-6, 36, 60], "h")}))
    write_labels(table, {}, path := tmp_path / f"labels.{suffix}")
    assert load_table(path).columns["wait"].values.tolist() == [-0.25, 1.5, 2.5]
