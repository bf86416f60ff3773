"""A frame that bypasses DuckDB gives the same table as one that is copied into it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from covey.io import raw_table
from covey.io.frame_table import FrameTable
from covey.io.options import TableOptions
from covey.io.sources import read_source
from covey.table.load import load_table

ROWS = np.arange(60)
COLUMNS = {
    "amount": np.where(ROWS % 9, ROWS / 7, np.nan),
    "ratio": np.where(ROWS % 20, ROWS / 3, -np.inf).astype(np.float32),
    "small": (ROWS % 4).astype(np.uint8),
    "big": ROWS**2 * 10**9,
    "visits": [None if row % 7 == 0 else row % 13 for row in range(60)],
    "member": ROWS % 3 == 0,
    "renewed": [None, True, False] * 20,
    "plan": ["free", "Plus", "plus", "", None, "é"] * 10,
    "price": [f"${row}.50" for row in range(60)],
}


def create_frame(library):
    if library == "polars":
        return pl.DataFrame(COLUMNS)
    return pd.DataFrame(COLUMNS).astype({"visits": "Int32", "renewed": "boolean"})


def describe_table(source, options):
    table = load_table(source, options)
    columns = [
        (column.parse_spec, column.values, column.levels, column.missing_count, column.get_texts())
        for column in table.columns.values()
    ]
    return columns, table.diagnostics, table.get_raw_table().sql_types


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("kinds", [{}, {"small": "multilabel", "big": "id", "plan": "text"}])
def test_frame_table_equals_sql_table(library, kinds):
    options = TableOptions(kinds=kinds)
    table = pickle.loads(pickle.dumps(read_source(create_frame(library), options)))
    assert isinstance(table, FrameTable)
    expected = describe_table(table.to_sql_table(), options)
    np.testing.assert_equal(describe_table(table, options), expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_typing_needs_no_database_and_ignores_later_changes(library, monkeypatch):
    frame = create_frame(library)[["amount", "small", "member", "plan"]]
    with monkeypatch.context() as patched:
        patched.delattr(raw_table.Database, "__init__")
        table = load_table(frame)
    if library == "pandas":
        frame.loc[1, "small"] = 9
    else:
        frame[1, "small"] = 9
    assert table.columns["small"].get_texts()[1] == "1"


def test_polars_null_column_is_empty():
    table = load_table(pl.DataFrame({"amount": ROWS / 7, "note": [None] * len(ROWS)}))
    assert table.columns["note"].missing_count == len(ROWS)
    assert table.get_raw_table().fetch_rows("count(c0), count(c1)") == [(len(ROWS), 0)]
