import gzip

import pandas as pd
import pytest

import covey
from covey import InputError
from covey.io.chunk_sampling import find_table_files, plan_chunks, sample_chunks
from covey.io.options import TableOptions
from covey.table.load import load_table


def get_contents(raw_table):
    return raw_table.names, raw_table.fetch_rows("*")


def read_in_chunks(path, **options):
    chunks = plan_chunks(find_table_files(path), TableOptions(**options))
    assert len(chunks) > 2
    return sample_chunks(chunks).raw_table


@pytest.mark.parametrize(
    ("preamble", "footer", "csv_options"),
    [
        ("", "", {}),
        ("", "", {"lineterminator": "\r\n", "encoding": "utf-8-sig", "quoting": 1}),
        ("Données du café\n\n", "\nSource: the shop\n", {"sep": ";", "encoding": "cp1252"}),
        ("sep=|\n", "", {"sep": "|"}),
    ],
)
def test_csv_chunks_match_full_read(frame, tmp_path, preamble, footer, csv_options):
    path, encoding = tmp_path / "t[1].csv", csv_options.get("encoding", "utf-8")
    frame = frame.replace("plain", "crème brûlée")
    path.write_bytes(
        (preamble + frame.to_csv(index=False, **csv_options) + footer).encode(encoding)
    )
    expected, chunked = (
        load_table(path, TableOptions(encoding=encoding)).get_raw_table(),
        read_in_chunks(path, encoding=encoding),
    )
    assert get_contents(chunked) == get_contents(expected)
    assert (chunked.row_count, chunked.diagnostics) == (len(frame), expected.diagnostics)


def test_unbalanced_quote_does_not_shift_chunk_boundaries(frame, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(frame.to_csv(index=False).replace("5 inch", '5" pipe'))
    assert get_contents(read_in_chunks(path)) == get_contents(load_table(path).get_raw_table())


@pytest.mark.parametrize("row_group_size", [100, 1000, 6000])
def test_parquet_chunks_match_full_read(frame, tmp_path, row_group_size):
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=row_group_size)
    assert get_contents(read_in_chunks(path)) == get_contents(load_table(path).get_raw_table())


def test_directory_files_concatenate_in_any_column_order(frame, tmp_path):
    (directory := tmp_path / "rows").mkdir()
    frame[:2000].to_csv(directory / "a.csv", index=False)
    frame[:0].to_csv(directory / "b.csv", index=False)
    frame[2000:4000][frame.columns[::-1]].to_csv(directory / "c.csv", index=False)
    (directory / "d.csv.gz").write_bytes(gzip.compress(frame[4000:].to_csv(index=False).encode()))
    for empty in ("_SUCCESS", "README.md", "e.csv"):
        (directory / empty).touch()
    frame.to_csv(tmp_path / "all.csv", index=False)
    assert get_contents(load_table(directory).get_raw_table()) == get_contents(
        load_table("all.csv").get_raw_table()
    )


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_files_with_different_columns_are_rejected(frame, tmp_path, file_format, memory):
    (directory := tmp_path / "rows").mkdir()
    for name, part in (("a", frame), ("b", frame.drop(columns="number2"))):
        getattr(part, f"to_{file_format}")(directory / f"{name}.{file_format}", index=False)
    with pytest.raises(InputError, match=rf"b\.{file_format} lacks the column 'number2'"):
        covey.cluster(directory, memory=memory)


def test_ragged_row_error_uses_file_row_number(frame, tmp_path):
    lines = frame.drop(columns="note").to_csv(index=False).splitlines()
    lines[5000] += ",extra"
    (tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="Row 5,001 has 6 cells"):
        read_in_chunks("t.csv")


def test_sample_is_uniform_and_records_row_indices(tmp_path):
    pd.DataFrame({"n": range(40_000)}).to_parquet("t.parquet", row_group_size=5000)
    sample = sample_chunks(plan_chunks(find_table_files("t.parquet"), TableOptions()), 0.1)
    assert [row[0] for row in sample.raw_table.fetch_rows("*")] == sample.row_indices.tolist()
    assert pd.cut(sample.row_indices, 4).value_counts().between(900, 1100).all()
    assert load_table(sample.raw_table, TableOptions()).get_raw_table().population_size == 40_000
