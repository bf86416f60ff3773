import numpy as np
import pytest

from covey.errors import InputError
from covey.table.load import load_table

nan = np.nan


def convert_to_days(*dates):
    return np.array(dates, "datetime64[s]").astype(float) / 86_400


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", "2.6", "1e3", "-4", "+5"], [1, 2, 2.6, 1000, -4, 5]),
        (["$1,234.50", "($20.00)", "-$3", "12-", "$7"], [1234.5, -20, -3, -12, 7]),
        (["1.234,5 €", "2,5 €", "1.000", "\u22127,25"], [1234.5, 2.5, 1000, -7.25]),
        (["1\u00a0234,5", "12 000", "3,1"], [1234.5, 12000, 3.1]),
        (["1'234.5", "1,23,456.7", "3"], [1234.5, 123456.7, 3]),
        (["1,234,567", "1,234", "5"], [1234567, 1234, 5]),
        (["1 day", "12 days", "100+ days"], [1, 12, 100]),
        (["12%", "7.5 %", "100%"], [12, 7.5, 100]),
        (["1.234", "2.345", "3.456"], [1.234, 2.345, 3.456]),
        (["0,123", "1,234", "5"], [0.123, 1.234, 5]),
        (["\uff11\uff12.5", "3", "<0.5"], [12.5, 3, 0.5]),
        (["22,- kr", "3,50 kr", "-4,- kr"], [22, 3.5, -4]),
        ([" $-   ", " $ 5.00 ", " $ (2.50)"], [0, 5, -2.5]),
        (["900", "1.2k", "3M", "4.5 "], [900, 1200, 3e6, 4.5]),
        (["$1.1m", "$2B", "$30k"], [1.1e6, 2e9, 3e4]),
        (["85 m²", "102.5 m2", "60m²"], [85, 102.5, 60]),
        (["5.5 mg/dL", "<0.1 mg/dL", "12 mg/dl"], [5.5, 0.1, 12]),
        (["1.5", ".a", ":", "2"], [1.5, nan, nan, 2]),
        (["1.5", "", "NA", "?", "None", "#DIV/0!", "inf", "2"], [1.5, *[nan] * 6, 2]),
    ],
)
def test_number_formats_are_parsed(column, cells, expected):
    result = column(cells)
    assert result.column_type == "number"
    np.testing.assert_equal(result.values, expected)


def test_mixed_currencies_raise(column):
    with pytest.raises(InputError, match=r"mixes \$ and €"):
        column(["$5", "7 €", "$9"])
    assert column(["$5", "7 €", "$9"], kinds={"x": "number"}).values.tolist() == [5, 7, 9]
    with pytest.raises(InputError, match="mixes % and fractions"):
        column(["45%", "0.3", "12%"])
    assert column(["$5", "7 USD", "9"]).values.tolist() == [5, 7, 9]


def test_inference_uses_last_row(column, read):
    assert column([*range(0, 9000, 3), "2.6"]).values[-1] == 2.6
    assert column([*range(0, 9000, 3), "2,6"]).values[-1] == 2.6
    table = read("x,y\n" + "".join(f"{n}.5,1\n" for n in range(50)) + "about 3,1\n")
    assert table.columns["x"].missing_count == 1 and "row 51" in str(table.diagnostics[0])


def test_decimal_separator_comes_from_other_columns_or_option(read, column):
    assert read("a;b\n1.234;2,5\n2.000;3,5\n").columns["a"].values.tolist() == [1234, 2000]
    assert read('a,b\n"1,234",x\n"2,000",y\n').columns["a"].values.tolist() == [1234, 2000]
    for cells, separator in [(["1,234", "2,345"], "\t"), (["1.234", "2.345"], ";")]:
        with pytest.raises(InputError, match=r"'x'.*--decimal"):
            column(cells, separator)
    with pytest.raises(InputError, match="--decimal"):
        column(["1.5", "2,5", "3.5"])
    assert column(["1,234", "2,345"], decimal=",").values.tolist() == [1.234, 2.345]
    assert column(["1,234", "2,345"], ignore=("x",)).column_type == "text"


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-02-13", "2021-03-01"],
        ["2021/2/13", "2021/3/1"],
        ["13/02/21", "01/03/21"],
        ["2/13/2021", "3/1/2021"],
        ["13.02.2021", "2021-03-01T00:00:00Z"],
        ["13 Feb 2021", " 1 March 2021"],
        ["13-FEB-21", "01-MAR-21"],
        ["Feb 13, 2021", "March 1, 2021"],
        ["Sat 13th Feb 2021", "Monday, March 1st, 2021"],
        ["2021-02-13T02:00:00+02:00", "2021-02-28 19:00:00-05"],
        ["13. Februar 2021", "1. März 2021"],
        ["sam. 13 févr. 2021", "1er mars 2021"],
        ["13 de febrero de 2021", "1 marzo 2021"],
        ["13-feb-2021", "01-mrt-2021"],
        ["13. 2. 2021", "1. 3. 2021"],
        ["13FEB2021:00:00:00", "01MAR2021:00:00:00"],
        ["13-FEB-21 12.00.00.000000 AM", "01-MAR-21 12.00.00.000000 AM"],
        ["Sat, 13 Feb 2021 01:00:00 +0100", "Sun Feb 28 19:00:00 -0500 2021"],
        ["2021-02-13 05:30:00 +0530", "2021/03/01 1:00:00 AM GMT+1"],
        ["20210213", "20210301"],
        ["44240", "44256"],
        ["1613174400", "1614556800"],
        ["2/13/2021 12:00 AM", "3/1/2021 0:00:00"],
    ],
)
def test_date_formats_are_parsed(column, cells):
    result = column([*cells, "n/a"], name="signup date")
    assert result.column_type == "date"
    np.testing.assert_equal(result.values, [*convert_to_days("2021-02-13", "2021-03-01"), nan])


def test_times_and_two_digit_years_are_parsed(column):
    result = column(["1/13/55 6:00 pm", "1/14/21 6:00 am"]).values
    np.testing.assert_allclose(result, convert_to_days("1955-01-13T18", "2021-01-14T06"))


def test_placeholder_dates_are_missing(column):
    assert (
        column(["3 Sept 2024", "4 September 2024", "5 Oct 2024", "9999-12-31"]).missing_count == 1
    )


def test_json_dates_use_same_inference_as_csv(read):
    result = read('{"d": "13-02-21", "n": 1}\n{"d": "14-02-21", "n": 2}\n').columns["d"]
    np.testing.assert_equal(result.values, convert_to_days("2021-02-13", "2021-02-14"))


def test_ambiguous_date_order_requires_option(column, read):
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"'x'.*01/02/2024.*--day-first"):
        column(cells)
    with pytest.raises(InputError, match="mixes"):
        column(["13/02/2024", "02/13/2024"])
    assert column(cells, day_first=True).values[0] == convert_to_days("2024-02-01")
    assert column(cells, day_first=False).values[0] == convert_to_days("2024-01-02")
    assert column([*cells * 900, "25/12/2024"]).values[0] == convert_to_days("2024-02-01")
    table = read("a,b\n01/02/2024,12/25/2024\n03/04/2024,12/26/2024\n")
    assert table.columns["a"].values[0] == convert_to_days("2024-01-02")


def test_labels_normalize_case_and_whitespace(column):
    result = column(
        ["Web", " web ", "WEB.", "Web", "Caf\u00e9", "Cafe\u0301", "none", "n/a", "None"]
    )
    assert result.levels == ("Caf\u00e9", "None", "Web")
    assert result.values.tolist() == [2, 2, 2, 2, 0, 0, 1, -1, 1]
    assert column(["NA", "EU", "APAC"] * 3).levels == ("APAC", "EU", "NA")
    assert column(["NA", "M", "F"] * 3).missing_count == 3
    assert column(["a", "b", "refused"] * 3, missing=("Refused", "\udce9")).missing_count == 3


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "cells", "column_type"),
    [
        ("x", range(1, 61), "id"),
        ("CustomerID", RNG.integers(1, 9999, 60), "id"),
        ("zip", RNG.integers(10000, 99999, 60), "id"),
        ("x", [f"{n:05}" for n in RNG.integers(1, 99999, 60)], "id"),
        ("x", [f"K{n}" for n in range(60)], "id"),
        ("x", [f"192.168.{n}.100" for n in range(90, 150)], "id"),
        ("contact", [f"p{n % 9}@example.com" for n in range(60)], "id"),
        ("first_name", ["Ann", "Bob", "Cy", "Di"] * 15, "id"),
        ("x", ["02134", "02139", "10001"] * 20, "category"),
        ("x", [f"+49171555{n % 9}123" for n in range(60)], "id"),
        ("x", [f"{n % 45 + 1} {['ml', 'l', 'g'][n % 3]}" for n in range(180)], "category"),
        ("x", ["500 g", "1 kg"] * 9, "category"),
        ("x", ["4K", "8K", "2K"] * 30, "ordinal"),
        ("x", ["2019-20", "2020-21", "2021-22"] * 20, "ordinal"),
        ("price index", RNG.integers(90, 200, 60), "number"),
        ("number of visits", RNG.integers(0, 50, 60), "number"),
        ("children", [0, 1, 2] * 20, "number"),
        ("x", [*RNG.integers(0, 900, 45), *["not taken"] * 15], "number"),
        ("store_id", [11, 12, 15] * 20, "category"),
        ("Region", [1, 2, 3] * 20, "category"),
        ("x", [0, 1] * 30, "category"),
        ("x", [1, 2, 3, 4, 5] * 12, "ordinal"),
        ("x", ["0", "1-2", "3-5", "6+"] * 15, "ordinal"),
        ("x", ["1 month", "6 months", "1 year"] * 30, "category"),
        ("x", [3] * 60, "constant"),
        ("x", [""] * 60, "constant"),
        ("x", [f"it came {n} days too late" for n in range(60)], "text"),
    ],
)
def test_column_type_is_inferred(column, name, cells, column_type):
    assert column(cells, name=name).column_type == column_type


def test_saved_index_of_subset_is_id(read):
    assert read(",x\n1,2.5\n4,7.5\n9,1.5\n").columns["column1"].column_type == "id"


def test_batched_parsing_matches_single_column_parsing(read):
    rng = np.random.default_rng(0)
    pools = [["1,5", "NA", "2.000,25", ""], ["a", "B", "b", "?"], ["13.02.2021", "2021-03-01", "-"]]
    cells = np.array([rng.choice(pools[index % 3], 30) for index in range(650)])
    lines = [[f"q{index}" for index in range(len(cells))], *cells.T]
    batched = list(read("\n".join(map(";".join, lines))).columns.values())
    for index in (0, 1, 2, 597, 598, 599, 600, 649):
        single = load_table({"x": cells[index].tolist()}).columns["x"]
        assert (batched[index].column_type, batched[index].levels) == (
            single.column_type,
            single.levels,
        )
        np.testing.assert_equal(batched[index].values, single.values)


def test_diagnostic_shared_by_many_columns_is_merged(read):
    lines = [f"{n}.5," * 4 + f"{n}.5" for n in range(30)] + ["-999,-999,-999,-999,-999"] * 2
    (message,) = map(str, read("\n".join(["a,b,c,d,e", *lines])).diagnostics)
    assert message.startswith("a: -999 looks like") and message.endswith(
        "The same goes for b, c, d, e."
    )


def test_ordinal_levels_are_sorted(column):
    assert column(["High", "low", "Medium"] * 3).levels == ("low", "Medium", "High")
    assert column(["65+", "18-24", "<18", "25-64"] * 3).levels == ("<18", "18-24", "25-64", "65+")
    cells = ["PhD", "School", "BA"] * 3
    assert column(cells, kinds={"x": "ordinal:school<BA<PhD"}).values[:3].tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="low to high"):
        column(cells, kinds={"x": "ordinal"})


def test_kinds_option_overrides_inference(column):
    assert column(range(60), kinds={"X": "number"}).column_type == "number"
    assert column([1.5, 2.5] * 9, kinds={"x": "category"}).levels == ("1.5", "2.5")
    assert column([0, 1] * 30, scale=False).column_type == "number"
    with pytest.raises(InputError, match="none of its cells"):
        column(["a", "b"], kinds={"x": "number"})
    with pytest.raises(InputError, match="Did you mean 'other'"):
        column([1, 2], ignore=("othre",))
    with pytest.raises(InputError, match="pair of columns"):
        column([1, 2], kinds={"x": "location"})


def test_sentinels_are_missing_unless_plausible(column):
    cells = [*range(20, 60), 999, 999, -200, -200]
    assert column(cells).missing_count == 4
    assert column(cells, keep_sentinels=True).missing_count == 0
    assert column(cells, name="price").missing_count == 0
    assert column([*range(0, 990, 7), 999, 999]).missing_count == 0
    assert column([*range(-1, 30)] * 3).missing_count == 0
