"""Ids and labels that look like numbers or missing values."""

from dataclasses import replace

import numpy as np
import pytest

from covey.table.load import load_table

RNG = np.random.default_rng(0)
UNIQUE_NUMBERS = (RNG.permutation(60) * 7_919_003 + 526_301_100).tolist()


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"metric": "correlation"}])
@pytest.mark.parametrize(
    ("name", "cells", "column_type"),
    [
        ("Order", range(1, 61), "id"),
        ("row", [n for n in range(80) if n % 4], "id"),
        ("PID", UNIQUE_NUMBERS, "id"),
        ("objectid", UNIQUE_NUMBERS, "id"),
        ("parcel", UNIQUE_NUMBERS, "id"),
        ("paid", UNIQUE_NUMBERS, "number"),
        ("hoeveelheid", UNIQUE_NUMBERS, "number"),
        ("population", UNIQUE_NUMBERS, "number"),
    ],
)
def test_integer_ids_are_detected_under_any_scaling(column, name, cells, column_type, options):
    assert column(cells, name=name, **options).column_type == column_type


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [f"1.{minor}" for minor in range(1, 13)]),
        ("app version", ["2.1", "2.10", "3.1"]),
        ("x", ["1E1", "1E3", "2E2"]),
    ],
)
def test_versions_and_well_codes_are_labels(column, name, cells):
    result = column(cells * 10, name=name)
    assert (result.column_type, result.levels) == ("category", tuple(cells))


@pytest.mark.parametrize("cells", [["1.9", "1.10", "1.11", "1.05"], ["1E3", "1E4", "1E5"]])
def test_numbers_resembling_codes_are_numbers(column, cells):
    assert column(cells * 10).column_type == "number"


def test_sodium_is_label_among_elements(column):
    result = column(["Na", "K", "Ca", "NA"] * 5)
    assert (result.levels, result.missing_count) == (("Ca", "K", "Na"), 5)
    assert column(["Na", "Yes", "No"] * 5).missing_count == 5
    assert column(["Na", "K", "Ca"] * 5, missing=("na",)).missing_count == 5


@pytest.mark.parametrize("cells", [["Na", "K"], ["NA", "EU"], ["-", "+"]])
def test_new_row_keeps_literal_label_of_training(cells):
    schema = load_table({"x": cells * 5}).schema
    assert load_table({"x": cells[:1]}, schema=schema).columns["x"].levels == (cells[0],)


def test_schema_without_literal_labels_reads_sodium_as_missing():
    source = {"x": ["Na", "K", "Ca"] * 5}
    schema = load_table(source).schema
    schema = replace(schema, parse_specs=(replace(schema.parse_specs[0], literal_labels=None),))
    assert load_table(source, schema=schema).columns["x"].missing_count == 5
