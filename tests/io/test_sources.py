import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from compression import zstd
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from covey.errors import InputError
from covey.io import limits
from covey.io.options import TableOptions
from covey.table.load import load_table
from covey.table.schema import ParseSpec, Schema

HEADER = ["town", "income", "visits"]
ROWS = [[town, f"{1000.5 + 37 * n}", f"{n * n}"] for n, town in enumerate(["Köln", "Zürich"] * 6)]


def format_csv(rows=(HEADER, *ROWS), separator=",", terminator="\n"):
    return "".join(separator.join(row) + terminator for row in rows)


def create_zip(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def assert_is_reference_table(table):
    assert list(table.columns) == HEADER
    assert table.columns["town"].levels == ("Köln", "Zürich")
    assert table.columns["town"].values.tolist() == [0, 1] * 6
    assert table.columns["income"].values.tolist() == [float(row[1]) for row in ROWS]
    assert table.columns["visits"].values.tolist() == [n * n for n in range(12)]


VARIANTS = {
    "clean": format_csv(),
    "semicolons and decimal commas": format_csv(separator=";").replace(".", ","),
    "tabs": format_csv(separator="\t"),
    "pipes": format_csv(separator="|"),
    "aligned": format_csv(separator="   "),
    "one space": format_csv(separator=" "),
    "spaces and quotes": '"' + format_csv(separator='", "', terminator='"\n"')[:-1],
    "crlf": format_csv(terminator="\r\n"),
    "cr": format_csv(terminator="\r"),
    "mixed line ends": format_csv().replace("\n", "\r\n", 3),
    "trailing separator": format_csv(terminator=",\n"),
    "separator line": "sep=;\n" + format_csv(separator=";"),
    "title": "Sales report,,\n,,\n" + format_csv(),
    "export details": "Exported by,Ann\nRows,12\n\n" + format_csv(),
    "comments": "# made on Monday, by hand\n# second line\n" + format_csv(),
    "numpy header": "# " + format_csv(separator=" "),
    "group names": "place,figures,figures\n" + format_csv(),
    "units": format_csv([HEADER, ["", "EUR", "per year"], *ROWS]),
    "one unit and a dash": format_csv([HEADER, ["", "$", "-"], *ROWS]),
    "dashes for units": format_csv([HEADER, ["", "-", "-"], *ROWS]),
    "empty rows": format_csv([HEADER, *ROWS[:3], ["", "", ""], [" "], *ROWS[3:], ["", "", ""]]),
    "repeated header": format_csv([HEADER, *ROWS[:5], HEADER, *ROWS[5:]]),
    "total": format_csv() + "Total,14448,506\n",
    "footer": format_csv() + "\nSource: the sales office\n(12 rows)\n",
    "unnamed total": format_csv() + ",14448,506\n",
    "total by another name": format_csv() + "All towns,14448,506\n",
    "total on top": format_csv([HEADER, ["Total", "14448", "506"], *ROWS]),
    "subtotals": format_csv(
        [HEADER, *ROWS[:6], ["North Total", "6558", ""], *ROWS[6:], ["South Total", "7890", ""]]
    ),
    "psql": format_csv([HEADER, ["-----+------+------"], *ROWS, ["(12 rows)"]], " | "),
    "mysql": "+---+---+---+\n|{}+---+---+---+\n|{}+---+---+---+\n".format(
        format_csv([HEADER], "|", "|\n"), format_csv(ROWS, "|", "|\n|")[:-1]
    ),
    "end of file mark": format_csv() + "\x1a",
    "long preamble": '!Sample_title\t"a"\n' * 150 + format_csv(separator="\t") + "!table_end\n",
    "cp1252": format_csv().encode("cp1252"),
    "utf-16": format_csv().encode("utf-16"),
    "bom": format_csv().encode("utf-8-sig"),
    "gzip": gzip.compress(format_csv().encode()),
    "bzip2": bz2.compress(format_csv().encode()),
    "zstd": zstd.compress(format_csv().encode()),
    "xz": lzma.compress(format_csv().encode()),
    "zip": create_zip(table=format_csv()),
    "json lines": "".join(
        f'{{"town":"{a}","income":{b},"visits":{column}}}\n' for a, b, column in ROWS
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_file_variant_gives_same_table(read, variant):
    assert_is_reference_table(read(VARIANTS[variant]))


@pytest.mark.parametrize("variant", ["title", "units", "empty rows", "repeated header", "total"])
def test_skipped_rows_are_reported(read, variant):
    assert any(str(item).startswith("Skipped") for item in read(VARIANTS[variant]).diagnostics)


def test_total_row_requires_matching_sums(read):
    assert len(read(format_csv() + "Total Oil,14000,500\n")) == 13
    assert len(read(format_csv() + "Somme,1400,50\n")) == 13
    assert len(read(format_csv() + "Bonn,14448,7\n")) == 13
    assert len(read("x,y\n1,2\n2,3\n3,4\n6,9\n")) == 4
    assert len(load_table(pd.read_csv(io.StringIO(format_csv() + "All,14448,506\n")))) == 13


@pytest.mark.parametrize(
    "header", ["town,Sales,,Cost,\n,Q1,Q2,Q1,Q2\n", ",Sales,,Cost,\ntown,Q1,Q2,Q1,Q2\n"]
)
def test_two_header_rows_are_merged(read, header):
    table = read(header + format_csv([[*row, *row[1:]] for row in ROWS]))
    assert list(table.columns) == ["town", "Sales Q1", "Sales Q2", "Cost Q1", "Cost Q2"]
    assert len(table) == 12


def test_json_with_many_keys_gives_one_column_per_key(read):
    rows = np.random.default_rng(0).random((3, 300))
    table = read(pd.DataFrame(rows).add_prefix("g").to_json(orient="records", lines=True))
    np.testing.assert_allclose(
        [column.values for column in table.columns.values()], rows.T, atol=1e-9
    )


def test_workbook_handles_hidden_sheets_merged_cells_and_durations(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        sheet, hidden = workbook.add_worksheet(), workbook.add_worksheet("lookup")
        hidden.write_column(0, 0, range(500))
        hidden.hide()
        sheet.write_row(0, 0, ["region", "wait"])
        sheet.merge_range(1, 0, 3, 0, "North")
        sheet.merge_range(4, 0, 6, 0, "South")
        sheet.write_column(1, 1, np.arange(6) / 4, workbook.add_format({"num_format": "[h]:mm:ss"}))
    columns = load_table(path).columns
    assert columns["region"].get_texts() == ["North"] * 3 + ["South"] * 3
    assert columns["wait"].values.tolist() == [0, 0.25, 0.5, 0.75, 1, 1.25]
    assert len(load_table(path, TableOptions(sheet="lookup"))) == 500


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_xls_xlsb_and_ods_are_read(suffix):
    assert_is_reference_table(load_table(Path(__file__).with_name("workbooks") / f"towns.{suffix}"))


@pytest.mark.parametrize(
    ("writer_name", "message"),
    [
        ("to_feather", "Feather"),
        ("to_pickle", "pickle"),
        ("to_html", "HTML"),
        ("to_json", "not a JSON list of records"),
    ],
)
def test_unsupported_format_is_named_in_error(tmp_path, writer_name, message):
    getattr(pd.DataFrame({"a": [1.5, 2], "b": [3, 4]}), writer_name)(path := tmp_path / "table")
    with pytest.raises(InputError, match=message):
        load_table(path)


def test_data_frames_and_parquet_match_csv(tmp_path):
    data = pd.read_csv(io.StringIO(format_csv())).to_dict("list")
    for source in (pd.DataFrame(data), pl.DataFrame(data), pa.table(data), data, [HEADER, *ROWS]):
        assert_is_reference_table(load_table(source))
    directory = tmp_path / "town=eu"
    directory.mkdir()
    pd.DataFrame(data).to_parquet(directory / "s[1].parquet")
    pd.DataFrame(data).head(2).to_parquet(directory / "s1.parquet")
    assert_is_reference_table(load_table(directory / "s[1].parquet"))


def test_pandas_dtypes_are_preserved():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["big", "tiny", "mid", None], ["tiny", "mid", "big"], True),
            "mixed": [1, "2.5", None, 4.0],
            "when": pd.to_datetime(["1970-01-02", None, "1970-01-03", "1970-01-04"], utc=True),
            "wait": pd.to_timedelta([1, 36, None, 48], "h"),
            7: pd.array([1, None, 30, 4], "Int64"),
        },
        index=pd.Index([5, 9, 2, 7], name="person"),
    )
    original = frame.copy()
    columns = load_table(frame).columns
    pd.testing.assert_frame_equal(frame, original)
    assert columns["person"].column_type == "id"
    assert columns["size"].column_type == "ordinal"
    assert columns["size"].values.tolist() == [2, 0, 1, -1]
    np.testing.assert_equal(columns["mixed"].values, [1, 2.5, np.nan, 4])
    np.testing.assert_equal(columns["when"].values, [1, np.nan, 2, 3])
    np.testing.assert_equal(columns["wait"].values, [1 / 24, 1.5, np.nan, 2])
    np.testing.assert_equal(columns["7"].values, [1, np.nan, 30, 4])


def test_floats_keep_decimal_point_next_to_decimal_comma_column(read):
    in_json = read('{"a": 1.234, "b": "2,5"}\n{"a": 2.345, "b": "3,5"}\n')
    for table in (in_json, load_table({"a": [1.234, 2.345], "b": ["2,5", "3,5"]})):
        assert [column.values.tolist() for column in table.columns.values()] == [
            [1.234, 2.345],
            [2.5, 3.5],
        ]


def test_array_columns_are_numeric(tmp_path):
    array = np.column_stack([np.arange(40), np.arange(40) % 2, np.ones(40)])
    np.save(tmp_path / "a.npy", array)
    for source in (array, array.tolist(), tmp_path / "a.npy"):
        table = load_table(source)
        assert [column.column_type for column in table.columns.values()] == ["number"] * 3
        np.testing.assert_equal(table.matrix, array)
    assert len(load_table([2, 4, 6])) == 3
    assert load_table([[1, None], [2, 3]]).columns["column2"].missing_count == 1


def test_largest_sheet_is_default(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        workbook.add_worksheet("notes").write_column(0, 0, ["about", "x", "y"])
        sheet = workbook.add_worksheet("data")
        sheet.write(0, 1, "Our customers")
        sheet.write_row(2, 1, [*HEADER, "joined", "memo"])
        for row_index, (town, income, visits) in enumerate(ROWS, 3):
            sheet.write_row(row_index, 1, [town, float(income), int(visits), "", "two\nlines"])
            sheet.write(
                row_index,
                4,
                date(1970, 1, row_index),
                workbook.add_format({"num_format": "dd/mm/yy"}),
            )
    table = load_table(path)
    assert table.columns.pop("joined").values.tolist() == list(range(2, 14))
    assert table.columns.pop("memo").get_texts()[0] == "two\nlines"
    assert_is_reference_table(table)
    assert len(load_table(path, TableOptions(sheet="notes"))) == 2
    with pytest.raises(InputError, match="--sheet"):
        load_table(path, TableOptions(sheet="other"))


def test_stdin_does_not_import_pandas_or_sklearn():
    script = (
        "import sys; from covey.table.load import load_table;"
        "from covey.preprocessing.fit import preprocess_table;"
        "print(len(preprocess_table(load_table('-')).features),"
        "{'pandas', 'sklearn'} & {*sys.modules})"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], input=format_csv().encode(), capture_output=True
    )
    assert process.stdout.strip() == b"12 set()", process.stderr


@pytest.mark.parametrize(
    ("content", "names", "row_count"),
    [
        ("Report,,,\na,1,2,7\nb,4,1,2\nc,9,3,3\n", [f"column{n}" for n in (1, 2, 3, 4)], 3),
        (format_csv(ROWS), ["column1", "column2", "column3"], 12),
        ("y,n\nn,n\ny,y\nn,y\n", ["column1", "column2"], 4),
        ("smoker,drinker\ny,n\nn,n\ny,y\n", ["smoker", "drinker"], 3),
        ("0,1\n0,0\n1,1\n1,0\n", ["column1", "column2"], 4),
        ("0,1\n0.5,2.5\n1.5,1.25\n", ["0", "1"], 2),
        ("land,2019,2020\nA,5,3\nB,7,2\nC,1,9\n", ["land", "2019", "2020"], 3),
        (",x\n0,2.5\n1,7.5\n2,1.5\n", ["column1", "x"], 3),
        ('"a","b"\n"1",5,6\n"2",7,8\n', ["column1", "a", "b"], 2),
        ("a,A,a\n1,2,3\n4,6,9\n", ["a", "A_2", "a_3"], 2),
        ("2\n4\n6\n20\n", ["column1"], 4),
        ("x\n1,5\n2,25\n3,5\n", ["x"], 3),
        ("city\nNew York\nSan Diego\nLos Angeles\n", ["city"], 3),
        ("a,b,c\n1,2,5\n", ["a", "b", "c"], 1),
        ("source,total\nweb,3\nshop,4\ntotal,7\n", ["source", "total"], 2),
        ("name,x,y\nAnn,1,2\nBob,3,5\nCy Young,,\n", ["name", "x", "y"], 3),
        ("name,x,y\nAnn,NA,NA\nBob,3,5\nCy,4,9\n", ["name", "x", "y"], 3),
        ("name,x,y\nAnn,,\nBob,3,5\nCy,4,9\nDi,5,1\n", ["name", "x", "y"], 4),
        ("gene,0h,6h,24h\nA,5.5,3,1\nB,7,2,8\n", ["gene", "0h", "6h", "24h"], 2),
        ("tag,x,y\n#a,1,2\n#b,5,3\n\nSource: a survey\n", ["tag", "x", "y"], 2),
        ("x,flat\n1,#4\n#2,Apt #1\n3,b\n", ["x", "flat"], 3),
    ],
)
def test_header_detection_gives_expected_names_and_row_count(read, content, names, row_count):
    table = read(content)
    assert (list(table.columns), len(table)) == (names, row_count)


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("row_count", [1, 2, 3])
@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_small_tables_keep_all_rows_with_any_line_terminator(
    read, terminator, row_count, column_count
):
    lines = [line[-column_count:] for line in (HEADER, *ROWS[:row_count])]
    for content in (
        format_csv(lines, terminator=terminator),
        format_csv(lines, terminator=terminator).rstrip(),
    ):
        assert read(content).columns["visits"].get_texts() == ["0", "1", "4"][:row_count]


def test_options_override_layout_detection(read):
    assert len(read(format_csv(), header=False)) == 13
    assert list(read("1,2\n3,4\n5,7\n", header=True).columns) == ["1", "2"]
    assert_is_reference_table(read("a,b,c\n1,2,3\n" + format_csv(), skip_rows=2))
    assert_is_reference_table(read(format_csv(separator="~"), separator="~"))
    assert_is_reference_table(read(format_csv().encode("mac_roman"), encoding="mac_roman"))


@pytest.mark.parametrize("seed", range(12))
def test_cells_round_trip_through_csv_writer(read, seed):
    rng = np.random.default_rng(seed)
    fragments = ["a", "b c", ",", ";", '"', "\n", "\r\n", "#", "'", "\\", "é", "\t", "1"]
    rows = [
        [f"{row}.5", *("x" + "".join(rng.choice(fragments, rng.integers(4))) for _ in range(3))]
        for row in range(rng.integers(5, 300))
    ]
    terminator = ["\n", "\r\n"][seed % 2]
    writer = csv.writer(
        file := io.StringIO(), delimiter=",;\t"[seed % 3], lineterminator=terminator
    )
    writer.writerows([["n", "a", "b", "c"], *rows])
    columns = read(file.getvalue()).columns.values()
    assert [
        list(row) for row in zip(*(column.get_texts() for column in columns), strict=True)
    ] == rows


def test_fixed_width_cells_may_be_empty_or_contain_spaces(read):
    columns = read(
        "Members\n"
        "who      first day      x     y\n"
        "Ann Lee  2024-01-01   1.5   2.5\n"
        "Bob Ray  2024-02-01          12\n"
        "Cy       2024-02-05  13.5     9\n"
    ).columns
    assert list(columns) == ["who", "first day", "x", "y"]
    assert columns["who"].get_texts() == ["Ann Lee", "Bob Ray", "Cy"]
    np.testing.assert_equal(columns["x"].values, [1.5, np.nan, 13.5])
    with pytest.raises(InputError, match="Row 6 has 2"):
        read("x y z\n1 22 3\n44 5 6\n7 8 99\n1 2 5\n10 11\n")


def test_literal_and_backslash_escaped_quotes_are_read(read):
    assert read('x\tt\n1\t"Good" one\n2\t5" nail\n').columns["t"].get_texts() == [
        '"Good" one',
        '5" nail',
    ]
    assert read('x,t\n1,"a \\"b\\", c"\n2,"d"\n').columns["t"].get_texts() == ['a "b", c', "d"]


def test_late_short_row_is_kept_and_reported(read):
    table = read(format_csv([HEADER, *ROWS * 20, ["Köln", "5"], *ROWS]))
    assert len(table) == 253 and table.columns["visits"].missing_count == 1
    assert "row 242" in str(table.diagnostics[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (",,\n,,\n", "empty"),
        ("a,b\n", "no rows"),
        (format_csv([HEADER, *ROWS * 20, ["Köln", "1", "000", "5"], *ROWS]), "Row 242 has 4 cells"),
        (format_csv([HEADER, *ROWS * 20, ['"Köln, Nord', "1", "5"], *ROWS]), "line 242"),
        (gzip.compress(format_csv().encode())[:-12], "cannot be decompressed"),
        (create_zip(a="1", b="2"), "contains a, b"),
        (create_zip(**{"xl/workbook.xml": "no"}), "workbook"),
        (b"PAR1\x15broken", "Parquet"),
        ('{"a": 1}\n{"a": \n', "Json"),
        (bytes(range(256)) * 9, "not text"),
    ],
    ids=range(12),
)
def test_invalid_file_error_names_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "source",
    ["no/such.csv", np.zeros((2, 2, 2)), [], [[1, 2], [3]], 5, [[1, np.inf]], pd.DataFrame()],
)
def test_invalid_sources_are_rejected(source):
    with pytest.raises(InputError):
        load_table(source)


def test_size_limits_are_enforced(read, monkeypatch, tmp_path):
    with pytest.raises(InputError, match="25,001 columns"):
        read(format_csv([["1"] * 25_001] * 3))
    with pytest.raises(InputError, match="cell is longer"):
        read("a,b\n1," + "x" * (limits.MAX_CELL_LENGTH + 1) + "\n2,y\n")
    with xlsxwriter.Workbook(path := tmp_path / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(InputError, match="cells outside the table"):
        load_table(path)
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 10_000)
    with pytest.raises(InputError, match="uncompressed"):
        read(gzip.compress(b"1,2\n" * 5000))


@pytest.mark.parametrize("template", ["{0}\n{1}\n", "[{0},{1}]"])
def test_empty_json_key_is_unnamed_column(read, template):
    records = '{"": 4, "a/b": 1.5, "0": "x"}', '{"": 9, "a/b": null, "0": "y", "late": [1]}'
    columns = read(template.format(*records)).columns
    assert {name: column.get_texts() for name, column in columns.items()} == {
        "column1": ["4", "9"],
        "a/b": ["1.5", ""],
        "0": ["x", "y"],
        "late": ["", "[1]"],
    }


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_durations_are_days(tmp_path, unit):
    frame = pd.DataFrame(
        {"n": [5, 9, 2], "wait": pd.to_timedelta([-6, 36, None], "h").as_unit(unit)}
    )
    frame.to_parquet(tmp_path / "pandas.parquet")
    pl.from_pandas(frame).write_parquet(tmp_path / "polars.parquet")
    for path in tmp_path.iterdir():
        columns = load_table(path).columns
        np.testing.assert_equal(columns["wait"].values, [-0.25, 1.5, np.nan])
        assert columns["n"].values.tolist() == [5, 9, 2]


def test_schema_trained_on_integer_durations_keeps_integers(tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta([7, 90, 4000], "s").as_unit("ms")})
    frame.to_parquet(path := tmp_path / "table.parquet")
    schema = Schema((ParseSpec("wait", "number", "number"),))
    assert load_table(path, schema=schema).columns["wait"].values.tolist() == [7e3, 9e4, 4e6]


def test_workbook_keeps_merged_numbers_padded_codes_and_midnight(tmp_path):
    formats = ["00000", "000\\-00", '"A-"000', "0.00", "yyyy-mm-dd hh:mm"]
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        workbook.add_worksheet("notes").write(0, 0, "about")
        sheet = workbook.add_worksheet("data")
        sheet.write_row(1, 1, ["budget", "zip", "part", "shelf", "size", "seen"])
        sheet.merge_range(2, 1, 4, 1, "")
        sheet.write(2, 1, 2.5)
        for index, number_format in enumerate(formats, 2):
            style = workbook.add_format({"num_format": number_format})
            sheet.write_column(2, index, [107, 45293, 123456], style)
    assert [column.get_texts() for column in load_table(path).columns.values()] == [
        ["2.5"] * 3,
        ["00107", "45293", "123456"],
        ["001-07", "452-93", "1234-56"],
        ["A-107", "A-45293", "A-123456"],
        ["107", "45293", "123456"],
        ["1900-04-16", "2024-01-02", "2238-01-03"],
    ]


@pytest.mark.parametrize("symbol", "€£")
def test_currency_symbol_alone_is_decoded_as_cp1252(read, symbol):
    text = "Kunde;Stadt;Umsatz\n" + "".join(
        f"C{n};Bremen;{n * 37},25 {symbol}\n" for n in range(600)
    )
    table = read(text.encode("cp1252"))
    assert table.columns["Umsatz"].parse_spec.unit == symbol
    assert [item.arguments for item in table.diagnostics] == [("Windows-1252",)]
    assert not read(text).diagnostics
