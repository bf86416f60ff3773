import numpy as np
import pytest

from covey.compute.parallel_arrays import argsort_floats, take_rows

RNG = np.random.default_rng(0)
SIZE = 70_001
VALUES = {
    "normal": RNG.normal(size=SIZE),
    "float32": RNG.normal(size=SIZE).astype(np.float32),
    "ties": RNG.integers(-3, 4, SIZE) / 2,
    "lowest bits differ": 1 + RNG.integers(0, 1000, SIZE) * np.finfo(float).eps,
    "special": RNG.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324, -1e308], SIZE),
    "strided": RNG.normal(size=(SIZE, 2))[:, 1],
    "empty": np.empty(0),
}


@pytest.mark.parametrize("name", VALUES)
def test_argsort_matches_stable_sort(name, monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", "3")
    np.testing.assert_array_equal(argsort_floats(VALUES[name]), VALUES[name].argsort(kind="stable"))


@pytest.mark.parametrize("order", "CF")
def test_take_rows_matches_indexing(order):
    values, indices = np.asarray(RNG.normal(size=(50, 3)), order=order), RNG.integers(-50, 50, SIZE)
    np.testing.assert_array_equal(take_rows(values, indices), values[indices])
