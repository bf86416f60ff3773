import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey.errors import InputError
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table

nan = np.nan
RNG = np.random.default_rng(0)


def format_times(hours):
    return ["{:02}:{:02}".format(*divmod(int(hour * 60 // 1) % 1440, 60)) for hour in hours]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("at", ["00:30", "9:15", "23:59:24", "24:00", "NA"], [0.5, 9.25, 23.99, 24, nan]),
        ("at", ["12:30 AM", "12:00 pm", "6:45:00\u202fPM", "7 p.m."], [0.5, 12, 18.75, 19]),
        ("at", ["18.00.00", "07.30.00", "9h45", "10:00:00+02"], [18, 7.5, 9.75, 10]),
        ("day", ["Mon", "tue", "Saturday", "Sun."], [1, 2, 6, 7]),
        ("Tag", ["Mo", "Di", "Mi", "Do", "So"], [1, 2, 3, 4, 7]),
        ("dzień", ["środa", "piątek", "poniedziałek"], [3, 5, 1]),
        ("x", ["März", "janvier", "DEC"], [3, 1, 12]),
        ("wind", ["N", "NNE", "south-west", "E"], [0, 22.5, 225, 90]),
        ("order_hour_of_day", [0, 7, 23], [0, 7, 23]),
        ("PickupHour", [0.5, 7, 22], [0.5, 7, 22]),
        ("month", [1, 6, 12], [1, 6, 12]),
        ("day_of_week", [0, 3, 6], [0, 3, 6]),
        ("Wind Direction (deg)", [0, 90.5, 360], [0, 90.5, 360]),
    ],
)
def test_cyclic_cells_are_parsed(name, cells, expected):
    column = load_table({name: cells * 10}).columns[name]
    assert column.column_type == "cyclic"
    np.testing.assert_allclose(column.values[: len(cells)], expected)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, [1, 8, 14, 20]) for name in ("hours", "sleep_hour", "miles_per_hour", "HR")),
        *((name, [1, 3, 9, 12]) for name in ("months", "tenure_month", "visits per month")),
        ("hour", [0, 2, 4, 8, 24]),
        ("hour", [1, 2, 3, 5]),
        ("month", [1, 6, 12, 24]),
        ("weekday", [0, 1]),
        ("Azimuthal Gap", [10, 150, 300]),
        ("region", ["North", "South", "East", "West"]),
        ("state", ["MO", "MA", "MI", "WA"]),
        ("day", ["10.03.04", "11.03.04", "25.12.04"]),
    ],
)
def test_durations_and_lookalikes_are_not_cyclic(name, cells):
    assert load_table({name: cells * 10}).columns[name].column_type != "cyclic"


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [("lap", ["1:30", "2:15"], [1.5, 2.25]), ("time", ["47:30", "1:02:15"], [47.5, 62.25])],
)
def test_clock_durations_are_numbers(name, cells, expected):
    table = load_table({name: cells * 10})
    column = load_table({name: cells}, schema=table.schema).columns[name]
    assert (column.column_type, column.values.tolist()) == ("number", pytest.approx(expected))


def test_requested_period():
    data = {"phase": [0.1, 0.5, 0.9]}
    with pytest.raises(InputError, match="phase=cyclic:24"):
        load_table(data, TableOptions(kinds={"phase": "cyclic"}))
    with pytest.raises(InputError, match="above 0"):
        load_table(data, TableOptions(kinds={"phase": "cyclic:0"}))
    table = load_table(data, TableOptions(kinds={"phase": "cyclic:1"}))
    assert table.columns["phase"].parse_spec.period == 1


@pytest.mark.parametrize(
    ("hours", "feature_names"),
    [(RNG.uniform(0, 24, 300), ["time_cos", "time_sin"]), (RNG.normal(23, 3, 300), ["time"])],
)
def test_midnight_is_continuous(hours, feature_names):
    preprocessor = covey.Preprocessor().fit(pd.DataFrame({"time": format_times(hours)}))
    assert preprocessor.get_feature_names_out().tolist() == feature_names
    points = preprocessor.transform(pd.DataFrame({"time": ["23:20", "23:50", "00:20"]}))
    before, across = np.linalg.norm(np.diff(points, axis=0), axis=1)
    assert across == pytest.approx(before)


def test_cluster_that_spans_midnight(tmp_path):
    labels = np.arange(300) % 3 // 2
    hours = RNG.normal(12 * labels, 1)
    result = covey.cluster({"pickup": format_times(hours)}, 2, "kmeans")
    assert adjusted_rand_score(labels, result.labels) == 1
    cluster = result.summary()["groups"][0]
    quartiles = [cluster["profile"]["pickup"][key] for key in ("q25", "median", "q75")]
    minutes = np.quantile(np.floor(hours[labels == 0] * 60), [0.25, 0.5, 0.75])
    actual = [(int(text[:2]) * 60 + int(text[3:]) + 720) % 1440 - 720 for text in quartiles]
    np.testing.assert_allclose(actual, minutes, atol=0.51)
    assert cluster["name"] == f"pickup around {quartiles[1]}"
    result.save(tmp_path / "model.covey")
    new_rows = {"pickup": ["11:58 PM", "00:01:30", "12:30", "soon"]}
    assert covey.load(tmp_path / "model.covey").assign(new_rows).labels.tolist() == [0, 0, 1, -1]


def test_uniform_cycle_is_excluded_only_if_unrelated():
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 24, 400)
    for load, is_used in [(rng.normal(size=400), False), (rng.normal(hours > 12, 0.5), True)]:
        prepared = preprocess_table(load_table({"time": format_times(hours), "load": load}))
        assert prepared.column_usage["time"].used == is_used


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("date", "20141013T000000", "2014-10-13"),
        ("x", "20141013T183000+0200", "2014-10-13T16:30"),
        ("reporteddate", 1413225000000, "2014-10-13T18:30"),
        ("updated_at", 1413225000, "2014-10-13T18:30"),
        ("birthdate", -86_400_000, "1969-12-31"),
        ("ts", 1413225000000000, "2014-10-13T18:30"),
    ],
)
def test_compact_and_epoch_dates(name, cell, expected):
    other = "20150225T000000" if isinstance(cell, str) else cell + 7001 if cell > 0 else 10**12
    column = load_table({name: [cell, other]}).columns[name]
    assert column.column_type == "date"
    assert column.values[0] * 86_400 == pytest.approx(np.datetime64(expected, "s").astype(int))


@pytest.mark.parametrize("name", ["candidate", "lifetime", "gdp", "spend_on_roads"])
def test_large_numbers_under_other_headings_are_not_dates(name):
    assert (
        load_table({name: [1413225000123.5, 1513225000456]}).columns[name].column_type == "number"
    )
