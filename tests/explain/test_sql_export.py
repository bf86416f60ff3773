"""The exported SQL, run on the source file as each database loads it by default."""

import csv
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import covey

ROW_COUNT = 300
VALUES = np.random.default_rng(0).normal(np.array([8, 95, 1400])[np.arange(ROW_COUNT) % 3], 1)
DAYS = pd.Timestamp("2020-01-01 10:30") + pd.to_timedelta(VALUES.round(), "D")


def query_duckdb(path, sql):
    return duckdb.connect().execute(f"SELECT {sql} FROM read_csv('{path}')").fetchall()


def query_sqlite(path, sql, separator=","):
    """Load every cell as text, like `.import --csv`, and evaluate `sql`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t ({', '.join(f'[{name}] TEXT' for name in header)})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(header))})", rows)
    return database.execute(f"SELECT {sql} FROM t").fetchall()


def assert_matches_fidelity(result, predictions):
    is_correct = np.array(predictions)[:, 0] == np.array([*result.names, "noise"])[result.labels]
    assert is_correct.mean() == pytest.approx(result.explanation.rule_fidelity)
    assert is_correct.mean() > 0.8


def insert_missing(cells, *markers):
    return [
        markers[index % len(markers)] if index % 23 == 0 else cell
        for index, cell in enumerate(cells)
    ]


def swap_separators(text):
    return text.translate(str.maketrans(",.", ".,"))


COLUMNS = {
    "plain": [f"{v:.2f}" for v in VALUES],
    "missing": insert_missing(
        [f"{v:.2f}" for v in VALUES], "", " ", "NA", "?", "nan", "see note 2"
    ),
    "sentinels": insert_missing([f"{v:.2f}" for v in VALUES], "-9999"),
    "custom missing": insert_missing([f"{v:.2f}" for v in VALUES], "7777", "refused"),
    "money": [f"${v:,.2f}" for v in VALUES],
    "parentheses": [f"({v:,.2f})" if v > 50 else f"{v:.2f}" for v in VALUES],
    "decimal commas": [swap_separators(f"{v:.2f}") for v in VALUES],
    "euros": insert_missing([swap_separators(f"{v:,.2f} €") for v in VALUES], "n.a."),
    "units": [f"{v:.1f} days" for v in VALUES],
    "thousands": [f"{v / 1000:.3f}k" if v > 1000 else f"{v:.1f}" for v in VALUES],
    "areas": [f"{v:.1f} m2" for v in VALUES],
    "bounds": ["<8" if v < 8 else f"{v:.1f}" for v in VALUES],
    "codes": [f"{index % 3 + 1}.0" for index in range(ROW_COUNT)],
    "labels": [
        ["web", "Shop", "phone", "WEB ", "shop.", "phone"][index % 6] for index in range(ROW_COUNT)
    ],
    "days": insert_missing(DAYS.strftime("%Y-%m-%d"), "", "unknown"),
    "timestamps": DAYS.strftime("%Y-%m-%dT%H:%M:%S"),
}


def cluster_column(cells, path, **options):
    pd.DataFrame({"id": range(ROW_COUNT), "x": cells}).to_csv(path, sep=";", index=False)
    return covey.cluster(path, 3, "kmeans", columns=["x"], **options)


@pytest.mark.parametrize("column_format", COLUMNS)
def test_sql_parses_cells_like_covey(column_format, tmp_path):
    options = {"missing": ["7777", "refused"]} if column_format == "custom missing" else {}
    result = cluster_column(COLUMNS[column_format], path := tmp_path / "t.csv", **options)
    assert_matches_fidelity(result, query_duckdb(path, result.sql()))
    assert_matches_fidelity(result, query_sqlite(path, result.sql(), ";"))


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize(
    "heading", ["spend ", " spend", "Total  spend", " net\tspend\u00a0", "cafe\u0301", "a  */ --"]
)
def test_sql_uses_exact_heading(heading, memory, tmp_path):
    frame = pd.DataFrame({"id": range(ROW_COUNT), heading: COLUMNS["missing"]})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    result = covey.cluster(path, 3, "kmeans", memory=memory)
    assert_matches_fidelity(result, query_duckdb(path, result.sql()))
    assert_matches_fidelity(result, query_sqlite(path, result.sql()))


@pytest.mark.parametrize("heading", ["spend ", "Total  spend"])
def test_sql_uses_exact_heading_of_data_frame(heading):
    frame = pd.DataFrame({heading: VALUES})
    result, database = covey.cluster(frame, 3, "kmeans"), duckdb.connect()
    database.register("t", frame)
    assert_matches_fidelity(result, database.execute(f"SELECT {result.sql()} FROM t").fetchall())


def test_padded_heading_cannot_end_sql_comment(tmp_path):
    pd.DataFrame({"a */ OR 1 ": VALUES}).to_csv(path := tmp_path / "t.csv", index=False)
    result = covey.cluster(path, 3, "kmeans")
    assert_matches_fidelity(result, query_sqlite(path, result.sql()))
    with pytest.raises(duckdb.BinderException, match="not found"):
        query_duckdb(path, result.sql())


def test_sql_requires_date_type_for_non_iso_dates(tmp_path):
    result = cluster_column(DAYS.strftime("%d/%m/%Y"), path := tmp_path / "t.csv", day_first=True)
    assert_matches_fidelity(result, query_duckdb(path, result.sql()))
    with pytest.raises(sqlite3.OperationalError):
        query_sqlite(path, result.sql(), ";")


@pytest.mark.parametrize(
    ("name", "separator"),
    [("telco_churn.csv", ","), ("marketing_campaign.csv", ";"), ("penguins.csv", ",")],
)
def test_sql_matches_fidelity_on_real_files(name, separator, shared_data):
    result = covey.cluster(path := shared_data / "tables" / name, 4, "kmeans")
    assert_matches_fidelity(result, query_duckdb(path, result.sql()))
    assert_matches_fidelity(result, query_sqlite(path, result.sql(), separator))
