"""A model fitted with `per` scores only a period as long as its training period."""

import numpy as np
import pandas as pd
import pytest

import covey


@pytest.fixture(scope="module")
def year():
    """Transactions of 360 days, at a constant rate per customer."""
    rng = np.random.default_rng(0)
    customers = np.arange(600).repeat(rng.poisson(np.resize([3, 12, 40], 600)))
    days = rng.integers(0, 360, len(customers))
    return pd.DataFrame(
        {
            "customer": [f"C{customer}" for customer in customers],
            "date": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"),
            "amount": rng.lognormal(3, 0.5, len(customers)).round(2),
        }
    )


@pytest.mark.parametrize("has_outlying_date", [False, True])
def test_longer_table_is_scored_on_its_last_days(year, has_outlying_date, tmp_path):
    is_early = year.date < "2023-06-30"
    training = year[is_early].copy()
    if has_outlying_date:
        training.iloc[0, 1] = pd.Timestamp("1990-01-01")
    result = covey.cluster(training, 3, "kmeans", per="customer")
    result.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    np.testing.assert_array_equal(model.assign(training).labels, result.labels)

    assignment = model.assign(year)
    np.testing.assert_array_equal(assignment.labels, model.assign(year[~is_early]).labels)
    assert not assignment.drift.refit
    notes = " ".join(assignment.summary()["notes"])
    inactive_count = year.customer.nunique() - year[~is_early].customer.nunique()
    assert "last 180 days" in notes and f"{is_early.sum():,} rows before 2023-06-30" in notes
    assert f"{inactive_count} customers with no transaction" in notes


def test_refit_with_like_uses_whole_table(year, tmp_path):
    result = covey.cluster(year[year.date < "2023-06-30"], 3, "kmeans", per="customer")
    refit = covey.cluster(year, like=result.save(tmp_path / "model.covey"))
    assert len(refit.labels) == year.customer.nunique()
