"""The cell kernels agree with Python's parsers and with DuckDB, interpreted and compiled."""

import csv
import gzip
import io
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covey.cli.precompile import compile_text_kernels
from covey.errors import InputError
from covey.io import cell_kernels, text_cells
from covey.io.csv_writer import write_csv
from covey.io.formula_escaping import escape_cells
from covey.io.options import TableOptions
from covey.io.sources import read_source
from covey.io.text_cells import ALL_ROWS, TextCells
from covey.io.text_table import TextTable
from covey.table.load import load_table
from covey.table.write import write_labels
from tests.fuzz.tables import corrupt_bytes, create_source, generate_table


@pytest.fixture(params=["interpreted", "compiled"])
def kernel_mode(request, monkeypatch):
    monkeypatch.setattr(text_cells, "BLOCK_BYTES", 64)
    if request.param == "compiled":
        monkeypatch.setattr(cell_kernels, "MAX_INTERPRETED_BYTES", -1)


def split_text(text, column_count):
    cells = TextCells.from_csv(memoryview(text.encode()), ",", column_count)
    return cells and [
        cells.get_ranges(row, np.arange(column_count)).decode_texts()
        for row in range(cells.row_count)
    ]


def copy_to_sql_table(table):
    return pickle.loads(pickle.dumps(table)).to_sql_table()


@pytest.mark.usefixtures("kernel_mode")
@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_split_inverts_csv_writer(terminator, quoting):
    rng = random.Random(0)
    for column_count in (1, 2, 5):
        rows = [
            ["".join(rng.choices('ab é,"\n', k=rng.randrange(5))) for _ in range(column_count)]
            for _ in range(200)
        ]
        rows = [[cell.replace("\n", terminator) for cell in row] for row in rows]
        csv.writer(file := io.StringIO(), quoting=quoting, lineterminator=terminator).writerows(
            rows
        )
        assert split_text(file.getvalue(), column_count) == rows
        assert split_text(file.getvalue().removesuffix(terminator), column_count) == rows


@pytest.mark.usefixtures("kernel_mode")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("a,b\n\n\r\nc,\n", [["a", "b"], ["c", ""]]),
        ("a,b,,\nc,d\n", [["a", "b"], ["c", "d"]]),
        ('5" disk, "a,b" \n', [['5" disk', "a,b"]]),
        ('5" disk,"' + "x\n" * 99 + '"\n', [['5" disk', "x\n" * 99]]),
        ("a,b\nc\n", None),
        ("a,b,c\n", None),
        ('a,"b\n', None),
        ('"a"b,c\n', None),
        ('a,"', None),
    ],
)
def test_split_handles_irregular_rows(text, expected):
    assert split_text(text, 2) == expected


@pytest.mark.usefixtures("kernel_mode")
def test_split_accepts_line_feeds_in_cells_of_rows_that_end_with_cr():
    rows = [["two\nlines", " a"]] * 3 + [["b", " c"]] * 20
    assert split_text('"two\nlines", a\r' * 3 + "b, c\r" * 20, 2) == rows


@pytest.mark.usefixtures("kernel_mode")
def test_decimals_are_correctly_rounded():
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=3000) * 10.0 ** rng.integers(-4, 9, 3000)).tolist()
    texts = [text for x in numbers for text in (repr(x), f"{x:.2f}", f"{x:.0f}", f"{x:.17e}")]
    ties = [f"{2**53 + 2 * index + 1}{suffix}" for index in range(50) for suffix in ("", ".0")]
    texts += [*ties, "-0", "007", ".5", "5.", "9" * 18, "9" * 25, "1e+99", "0." + "0" * 30 + "1"]
    (actual,) = TextCells.from_rows([[text] for text in texts], 1).parse_decimals([0], ".")
    is_parsed, expected = np.isfinite(actual), np.array(list(map(float, texts)))
    assert is_parsed.mean() > 0.98
    assert actual[is_parsed].tobytes() == expected[is_parsed].tobytes()


@pytest.mark.usefixtures("kernel_mode")
def test_other_cells_are_left_unparsed():
    texts = ["-", ".", "-.", "1.2.3", "1-", "--1", "1e", "e+05", "1e+0x", "1:", "1/", "1,5", "é"]
    cells = TextCells.from_rows([["", "1,5", *texts]], 2 + len(texts))
    assert np.isposinf(cells.parse_decimals(range(2, cells.column_count), ".")).all()
    np.testing.assert_equal(cells.parse_decimals([0, 1], ","), [[np.nan], [1.5]])


@pytest.mark.usefixtures("kernel_mode")
def test_dictionary_reproduces_column():
    rng = random.Random(0)
    texts = ["".join(rng.choices("ab\0é", k=rng.randrange(7))) for _ in range(3000)]
    distinct, codes = TextCells.from_rows([["x", t] for t in texts], 2).encode_dictionary(1)
    labels = distinct.decode_texts()
    assert labels == list(filter(None, dict.fromkeys(texts)))
    assert [[*labels, ""][code] for code in codes] == texts


@pytest.mark.usefixtures("kernel_mode")
def test_added_columns_are_formatted_as_by_duckdb(tmp_path):
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, 1, 1e-4, 9.9e-5, 1e9, 1e17, 1 / 3, -0.5, np.nan, np.inf, 999999999.999999]
    floats = np.append(special, (rng.random(500) ** 4 * 20).round(6))
    integers = np.append([0, -1, 10, 10**9, 2**63 - 1], rng.integers(-3, 2000, len(floats) - 5))
    labels = (rng.integers(-1, 4, len(floats)).astype(np.int8), ["", "=a", 'é "b"', "#"])
    text_table = read_source(
        {"a#": rng.choice(["", "x,y", " z", "\r"], len(floats))}, TableOptions()
    )
    for name, raw_table in [("text", text_table), ("sql", copy_to_sql_table(text_table))]:
        columns = {"f": floats, "i": integers, "l": labels, "m": labels}
        write_labels(load_table(raw_table), columns, tmp_path / f"{name}.csv")
    assert (tmp_path / "text.csv").read_bytes() == (tmp_path / "sql.csv").read_bytes()


def test_writer_accepts_maximum_code_of_dtype(tmp_path):
    column = (np.array([127], np.int8), [f"label{code}" for code in range(128)])
    write_csv(TextCells.from_rows([["x"]], 1), ["a", "b"], [column], path := tmp_path / "l.csv")
    assert path.read_text() == "a,b\nx,label127\n"


def test_writer_rejects_code_without_label(tmp_path):
    cells = TextCells.from_rows([["x"]], 1)
    with pytest.raises(ValueError, match="codes"):
        write_csv(cells, ["a", "b"], [(np.array([1]), ["only"])], tmp_path / "labels.csv")


def read_and_write(raw_table, options, labels_path):
    try:
        table = load_table(raw_table, options)
    except InputError as error:
        return str(error)
    rows, raw_table = np.arange(len(table)), table.get_raw_table()
    write_labels(table, {"n": rows / 8, "name": (rows % 3 - 1, ["a, b", "=c"])}, labels_path)
    columns = [
        (column.parse_spec, column.values, column.levels, column.missing_count, column.get_texts())
        for column in table.columns.values()
    ]
    queries = (
        raw_table.fetch_sample(0),
        raw_table.count_distinct_cells(0, 20),
        raw_table.fetch_value_counts(0, "strlen(c0) > 1", 5),
        raw_table.fetch_subset("FROM subset ORDER BY 1", [0], rows[rows % 5 < 2]),
    )
    return columns, table.diagnostics, labels_path.read_bytes(), queries


@pytest.mark.usefixtures("kernel_mode")
@pytest.mark.parametrize("seed", range(8))
def test_text_and_sql_storage_return_equal_results(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "table"
    _, source, keywords = create_source(rng, generate_table(rng, rng.choice(".,")), path)
    if source is path and seed % 2:
        path.write_bytes(corrupt_bytes(rng, path.read_bytes()))
    options = TableOptions(**keywords)
    try:
        table = read_source(source, options)
    except InputError:
        return
    if isinstance(table, TextTable):
        expected = read_and_write(copy_to_sql_table(table), options, tmp_path / "labels.csv")
        np.testing.assert_equal(read_and_write(table, options, tmp_path / "labels.csv"), expected)


@pytest.mark.parametrize("source_type", ["file", "dict"])
def test_int64_offsets_return_equal_results(source_type, tmp_path, monkeypatch):
    source = {"a": [f"=x{n % 3}" for n in range(40)], "b": [n / 8 for n in range(40)]}
    if source_type == "file":
        pd.DataFrame(source).to_csv(source := tmp_path / "table.csv", index=False)
    options, labels_path = TableOptions(), tmp_path / "labels.csv"
    expected = read_and_write(table := read_source(source, options), options, labels_path)

    monkeypatch.setattr(text_cells, "_MAX_UINT32_OFFSET", len(table.cells.data))
    assert escape_cells(table, [0]).offsets.dtype == np.int64

    monkeypatch.setattr(text_cells, "_MAX_UINT32_OFFSET", 0)
    table = read_source(source, options)
    assert table.cells.offsets.dtype == np.int64
    np.testing.assert_equal(read_and_write(table, options, labels_path), expected)


def test_filler_rows_and_empty_columns_are_dropped(tmp_path):
    header = ",a,,b,c,d,e,\n"
    rows = [f'r{n}, {n},,"1,5",x\x1fy#,=1+{n % 2},"two\n""lines""",\n' for n in range(9)]
    fillers = [",,,,,,,\n", "\xa0, ,,,,,,\t\n", header, ",a ,,b,c,d,e,\n"]
    (path := tmp_path / "t.csv").write_text("".join([header, *rows, *fillers, *rows]), "utf-8")
    table = load_table(path, TableOptions(encoding="utf-8"))
    assert (list(table.columns), len(table)) == (["column1", *"abcde"], 18)
    assert table.columns["e"].get_texts() == ['two\n"lines"'] * 18


def test_keep_rows_leaves_copies_unchanged():
    table = read_source({"a": ["x", "y", "z"]}, TableOptions())
    copy = replace(table)
    assert table.fetch_rows("count(*)") == [(3,)]
    table.keep_rows(np.array([True, False, True]))
    assert (table.row_count, table.fetch_rows("rowid, c0")) == (2, [(0, "x"), (1, "z")])
    assert copy.cells.get_ranges(ALL_ROWS, 0).decode_texts() == ["x", "y", "z"]


def test_small_plain_file_needs_neither_duckdb_nor_numba(tmp_path):
    rows = (f"{n / 4},-{n},{'xy'[n % 2]}\n" for n in range(1, 9))
    (tmp_path / "in.csv").write_text("a,b,c\n" + "".join(rows))
    script = """
import sys
from covey.table.load import load_table
from covey.table.write import write_labels
write_labels(load_table("in.csv"), {}, "out.csv")
sys.exit(bool({"duckdb", "numba"} & {*sys.modules}))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "in.csv").read_text()


def test_precompile_compiles_every_kernel(monkeypatch):
    compiled_functions, compile_kernel = set(), cell_kernels._compile_kernel

    def record_kernel(function):
        compiled_functions.add(function.__name__)
        return compile_kernel(function)

    monkeypatch.setattr(cell_kernels, "_compile_kernel", record_kernel)
    compile_text_kernels()
    expected = {"split_rows", "copy_ranges", "parse_decimals", "encode_dictionary", "format_rows"}
    assert compiled_functions == expected


def test_wide_file_round_trips(tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 600)).round(3)
    frame = pd.DataFrame(values).add_prefix("g")
    frame.to_csv(path := tmp_path / "wide.csv", index=False)
    table = pickle.loads(pickle.dumps(load_table(path)))
    for name, read in [("l.csv", pd.read_csv), ("l.parquet", pd.read_parquet)]:
        write_labels(table, {"cluster": np.arange(6)}, tmp_path / name)
        pd.testing.assert_frame_equal(read(tmp_path / name), frame.assign(cluster=np.arange(6)))

    (directory := tmp_path / "parts").mkdir()
    for name, part in [("a", frame), ("b", frame.iloc[:, ::-1])]:
        (directory / f"{name}.csv.gz").write_bytes(gzip.compress(part.to_csv(index=False).encode()))
    assert load_table(directory).columns["g599"].values.tolist() == [*values[:, -1]] * 2
