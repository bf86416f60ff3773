"""Runs score.sql on a CSV file, loaded as the users of each engine usually load it."""

import csv
import os
import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from covey.io.raw_table import quote_identifier

POSTGRES_URL = os.environ.get("COVEY_TEST_POSTGRES")
REQUIRES_POSTGRES = pytest.mark.skipif(
    not POSTGRES_URL, reason="needs COVEY_TEST_POSTGRES: source .ci/postgres.sh"
)
DIALECTS = ["duckdb", "sqlite", pytest.param("postgres", marks=REQUIRES_POSTGRES)]


def run_query(query, dialect, path, delimiter=","):
    """Return the column names and the rows. DuckDB infers types, and the others load text."""
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as database:
            source = database.read_csv(str(path), header=True, sep=delimiter, sample_size=-1)
            source.create("input_rows")
            return _fetch_result(database.execute(query))
    with open(path, encoding="utf-8-sig", newline="") as file:
        names, *rows = csv.reader(file, delimiter=delimiter)
    names = [name or f"column{index}" for index, name in enumerate(names, 1)]
    columns = ", ".join(f"{quote_identifier(name)} TEXT" for name in names)
    create_statement = f"CREATE TEMPORARY TABLE input_rows ({columns})"
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(create_statement)
            database.executemany(
                f"INSERT INTO input_rows VALUES ({','.join('?' * len(names))})", rows
            )
            return _fetch_result(database.execute(query))
    with psycopg.connect(POSTGRES_URL) as connection, connection.cursor() as cursor:
        cursor.execute(create_statement)
        with cursor.copy("COPY input_rows FROM STDIN") as copy:
            for row in rows:
                copy.write_row([cell or None for cell in row])
        return _fetch_result(cursor.execute(query))


def score_file(source, dialect, path, delimiter=","):
    """Return the cluster id of each row, by the query of the result or model `source`."""
    return [row[-2] for row in run_query(source.to_sql(dialect), dialect, path, delimiter)[1]]


def _fetch_result(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()
