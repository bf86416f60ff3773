import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from covey.errors import InputError
from covey.io.raw_table import Database
from covey.table import write
from covey.table.load import load_table


def test_long_in_list_is_not_planned_as_join():
    """A join would not preserve row order."""
    query = f"EXPLAIN SELECT range IN {tuple(range(0, 60, 3))} FROM range(100)"
    assert "join" not in Database().execute_sql(query).fetchall()[0][1].lower()


def test_parallel_csv_output_equals_serial_output(tmp_path, monkeypatch):
    table = load_table(pd.DataFrame({"n": range(1000), "kind": ["a", "b,c"] * 500}))
    extra_columns = {"cluster": np.arange(len(table))}
    write.write_labels(table, extra_columns, tmp_path / "whole.csv")
    monkeypatch.setattr(write, "_ROWS_PER_PART", 100)
    monkeypatch.setenv("COVEY_THREADS", "3")
    write.write_labels(table, extra_columns, tmp_path / "parts.csv")
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_concurrent_queries_return_independent_results():
    cells = {name: [f"{name}{row}" for row in range(50)] for name in "abc"}
    columns = load_table(cells).columns
    with ThreadPoolExecutor(3) as executor:
        texts = list(executor.map(lambda name: columns[name].get_texts(), "abc" * 100))
    assert texts == [cells[name] for name in "abc" * 100]


def test_non_utf8_path_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not valid UTF-8"):
        write.write_labels(load_table({"x": [1, 2]}), {}, tmp_path / "l\udce9.parquet")


def test_failed_xlsx_write_leaves_no_files(tmp_path):
    (path := tmp_path / "labels.xlsx").mkdir()
    with pytest.raises(OSError):
        write.write_labels(load_table({"x": [1, 2]}), {}, path)
    assert list(tmp_path.iterdir()) == [path]


FORK_SCRIPT = """
import os, sys, threading
from covey.io.raw_table import Database
state, ready = threading.local(), threading.Event()
def hold_database():
    state.database = Database(2)
    ready.set()
    threading.Event().wait()
threading.Thread(target=hold_database, daemon=True).start()
ready.wait()
if child := os.fork():
    os._exit(bool(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_is_safe_while_another_thread_holds_database():
    assert subprocess.run([sys.executable, "-c", FORK_SCRIPT], timeout=60).returncode == 0
