import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import covey
from covey.preprocessing.fit import preprocess_table
from covey.selection.autocorrelation import find_reading_order
from covey.table.load import load_table

ROW_COUNT = 1500
REGIMES = np.arange(ROW_COUNT) // 130 % 2


def generate_process(coefficient, column_count, seed=0):
    """Return an AR(1) process with steps of variance 1. A `coefficient` of 1 is a random walk."""
    steps = np.random.default_rng(seed).normal(size=(ROW_COUNT, column_count))
    return lfilter([1], [1, -coefficient], steps, axis=0)


def build_frame(values):
    frame = pd.DataFrame(values).add_prefix("sensor ")
    return frame.assign(date=pd.date_range("2024-01-01", periods=len(frame), freq="min"))


def find_order(frame):
    table = load_table(frame)
    return find_reading_order(table, preprocess_table(table))


@pytest.mark.parametrize(("coefficient", "seed"), [(1, 0), (1, 1), (0.997, 2)])
def test_single_process_has_no_clusters_in_any_row_order(coefficient, seed):
    frame = build_frame(generate_process(coefficient, 3, seed))
    assert covey.cluster(frame.drop(columns="date"), 4, "kmeans").verdict != "none"
    assert covey.cluster(frame, 4, "kmeans").verdict == "none"
    assert covey.cluster(frame.sample(frac=1, random_state=0), 4, "kmeans").verdict == "none"


@pytest.mark.parametrize("transition_rate", [1, 0.2], ids=["jumps", "ramps"])
def test_recurring_regimes_are_distinct_in_any_row_order(transition_rate):
    levels = lfilter([transition_rate], [1, transition_rate - 1], 25.0 * REGIMES)
    frame = build_frame(generate_process(0.9, 2) + levels[:, None])
    assert covey.cluster(frame, 2, "kmeans").verdict == "distinct"
    assert covey.cluster(frame.sample(frac=1, random_state=0), 2, "kmeans").verdict == "distinct"


def test_automatic_choice_finds_regimes_among_drifting_columns():
    regime_column = generate_process(0.9, 1, seed=1) + 25 * REGIMES[:, None]
    result = covey.cluster(build_frame(np.hstack([regime_column, generate_process(1, 2)])))
    assert (result.verdict, adjusted_rand_score(REGIMES, result.labels)) == ("distinct", 1)


def test_one_change_between_independent_readings_is_distinct():
    values = generate_process(0, 2) + 9 * (np.arange(ROW_COUNT) > 900)[:, None]
    assert covey.cluster(build_frame(values), 2, "kmeans").verdict == "distinct"


def test_order_combines_date_and_hour():
    hours = np.arange(ROW_COUNT)
    frame = build_frame(generate_process(1, 2)).assign(
        date=np.datetime64("2024-01-01") + hours // 24, hour=hours % 24
    )
    shuffled = frame.sample(frac=1, random_state=0)
    np.testing.assert_array_equal(shuffled.index[find_order(shuffled).rows], hours)


def test_independent_rows_have_no_order_despite_a_column_that_restates_the_date():
    assert (
        find_order(build_frame(generate_process(0, 2)).assign(tenure=-np.arange(1500) / 7)) is None
    )
