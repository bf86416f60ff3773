"""Missing-value codes are masked on evidence, and values that only resemble them are kept."""

import numpy as np
import pytest

from covey.io.options import TableOptions
from covey.table.load import load_table
from covey.utils.diagnostics import DiagnosticCode

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, 200).tolist()
GAUSSIAN = RNG.normal(size=200).round(2).tolist()
AMOUNTS = RNG.integers(10, 200, 200).tolist()
GROWTH = RNG.normal(8, 8, 200).round(1).tolist()


def append_codes(values, *codes):
    return [*values, *(codes * 20)[:20]]


def get_sentinels(table):
    return {name: column.parse_spec.sentinels for name, column in table.columns.items()}


@pytest.mark.parametrize(
    ("name", "values", "codes", "column_type"),
    [
        ("x", RATINGS, (-99,), "ordinal"),
        ("x", RATINGS, (98, 99), "ordinal"),
        ("x", RATINGS, (77, 88), "ordinal"),
        ("x", RATINGS, (-9, -8, -1), "ordinal"),
        ("x", RATINGS, (-1,), "ordinal"),
        ("x", RATINGS, (-99, 999), "ordinal"),
        ("x", [0, 1] * 100, (-9,), "category"),
        ("x", GAUSSIAN, (998, 999), "number"),
        ("x", GAUSSIAN, (-999.25,), "number"),
        ("x", AMOUNTS, (-200,), "number"),
        ("x", AMOUNTS, (-2, -1), "number"),
        ("weight", AMOUNTS, (999,), "number"),
        ("income", AMOUNTS, (-99,), "number"),
        ("income", AMOUNTS, (999998, 999999), "number"),
    ],
)
def test_impossible_codes_are_masked(column, name, values, codes, column_type):
    result = column(append_codes(values, *codes), name=name)
    assert (result.parse_spec.sentinels, result.missing_count) == (codes, 20)
    assert result.column_type == column_type


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("x", GROWTH, -100),
        ("growth", np.abs(GROWTH).tolist(), -100),
        ("x", AMOUNTS, 999),
        ("MRR", RATINGS, 999),
        ("x", [0, 9, 19, 29] * 50, 99),
        ("x", [0, 1] * 100, -1),
        ("x", [1] * 200, -99),
        ("x", [-2, -1, 1, 2, 3] * 40, -3),
        ("x", list(range(-8, 42)) * 4, -9),
        ("x", [-1, *range(9)] * 20, -2),
        ("children", RATINGS, 9),
        ("quantity", RATINGS, -1),
        ("store_id", RATINGS, 99),
    ],
)
def test_plausible_values_are_kept(name, values, code):
    assert load_table({name: append_codes(values, code)}).columns[name].missing_count == 0


def test_suspicious_value_is_reported_alone_and_masked_if_shared():
    cells = append_codes(AMOUNTS, 999)
    (diagnostic,) = load_table({"a": cells}).diagnostics
    assert (diagnostic.code, diagnostic.count) == (DiagnosticCode.SENTINEL_SUSPECTED, 20)
    table = load_table({"a": cells, "b": cells[::-1]})
    assert get_sentinels(table) == {"a": (999,), "b": (999,)}
    assert [item.code for item in table.diagnostics] == [DiagnosticCode.SENTINEL_MASKED] * 2
    assert get_sentinels(load_table({"price": cells, "total": cells})) == {"price": (), "total": ()}


def test_code_of_another_column_is_masked_only_where_it_stands_out():
    table = load_table(
        {
            "rating": append_codes(RATINGS, 99),
            "cost": [*RATINGS, *RATINGS[:19], 99],
            "score": [*range(100), *range(100), *range(20)],
        }
    )
    assert get_sentinels(table) == {"rating": (99,), "cost": (99,), "score": ()}


def test_nine_on_several_rating_scales_is_masked():
    table = load_table(dict.fromkeys("abc", append_codes(RATINGS, 9)))
    assert get_sentinels(table) == dict.fromkeys("abc", (9,))


@pytest.mark.parametrize("options", [{"scale": False}, {"metric": "correlation"}])
def test_codes_are_masked_without_scaling(options):
    table = load_table({"x": append_codes(GAUSSIAN, -999)}, TableOptions(**options))
    assert table.columns["x"].missing_count == 20


@pytest.mark.parametrize("last_cell", ["4", "pending"])
def test_new_rows_use_sentinels_of_ordinal(last_cell):
    schema = load_table(dict.fromkeys("xy", append_codes(RATINGS, -99))).schema
    column = load_table(dict.fromkeys("xy", ("-99", "2", last_cell)), schema=schema).columns["x"]
    assert (column.values[0], column.levels) == (-1, ("2", last_cell))
