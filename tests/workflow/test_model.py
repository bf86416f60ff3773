import zipfile

import numpy as np
import pandas as pd
import pytest

import covey
from covey.methods.registry import METHODS
from tests.fuzz.models import read_model_parts
from tests.tables import make_customers


def fit_customers(method, row_count=600, **options):
    frame = make_customers(24 if method == "optimal" else row_count)[0]
    k = None if not METHODS[method].accepts_k else 3
    return frame, covey.cluster(frame, k, method, describe=["churned"], **options)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.covey"
    fit_customers("kmeans", row_count=2000)[1].save(path)
    return path


@pytest.mark.parametrize(
    ("method", "metric"),
    [*((name, None) for name in METHODS), ("kmedoids", "gower"), ("average", "cosine")],
)
def test_saved_model_is_exact_or_omits_training_rows(method, metric, tmp_path):
    frame, result = fit_customers(method, metric=metric)
    result.save(path := tmp_path / "model.covey", keep_rows=True)
    np.testing.assert_array_equal(covey.load(path).assign(frame).labels, result.labels)

    result.save(path)
    model = covey.load(path)
    agreement = (model.assign(frame).labels == result.labels).mean()
    assert agreement == pytest.approx(model.agreement)
    assert agreement >= 0.98
    # The mean of a singleton cluster is its row.
    is_non_singleton = np.bincount(result.labels + 1)[result.labels + 1] > 1
    rows = result.explanation.run.features.numbers[is_non_singleton]
    for array in (
        array
        for array in read_model_parts(path)[1].values()
        if array.ndim == 2 and array.shape[1] >= 3
    ):
        assert not np.isclose(array[:, None, :3], rows, 0, 1e-9).all(axis=2).any()
    assert b"C00" not in zipfile.ZipFile(path).read("model.json")


def test_assign_accepts_any_column_order_and_flags_rows(model_path):
    frame = make_customers(400, seed=5)[0].drop(columns=["churned", "customer_id"])
    expected = covey.load(model_path).assign(frame).labels
    frame.loc[0, "plan"], frame.loc[1, "visits"] = "brand new", 900
    assigned = covey.load(model_path).assign(frame[frame.columns[::-1]])
    np.testing.assert_array_equal(assigned.labels[2:], expected[2:])
    assert list(np.flatnonzero(assigned.unseen["plan"])) == [0]
    assert list(np.flatnonzero(assigned.fits_nowhere)) == [1]
    assert not assigned.drift.refit
    with pytest.raises(covey.InputError, match="'spend'"):
        covey.load(model_path).assign(frame.drop(columns="spend"))


def test_drift_names_cause(model_path):
    frame = make_customers(1000, seed=6)[0]
    older = covey.load(model_path).assign(frame.assign(age=frame.age + 6)).drift
    assert (older.refit, older.drifted_columns) == (True, ("age",))
    shifted = covey.load(model_path).assign(make_customers(1000, 7, (0.2, 0.3, 0.5))[0]).drift
    assert shifted.refit and "shares" in shifted.advice


def test_confidence_is_lower_near_cluster_boundary():
    values = np.random.default_rng(0).uniform(0, 10, 1500)
    assigned = covey.cluster(values, 2, "kmeans").assign(np.array([1, 5.0, 9]))
    assert assigned.confidence[1] < 0.9 < 0.99 < min(assigned.confidence[[0, 2]])


def test_renamed_model_saves_and_validates_names(model_path, tmp_path):
    covey.load(model_path).rename({1: "Regulars"}).save(tmp_path / "named.covey")
    model = covey.load(tmp_path / "named.covey")
    assert model.assign(make_customers(5)[0]).names[1] == "Regulars"
    for names, message in [
        ({9: "x"}, "no cluster 9"),
        ({0: "Regulars"}, "same name"),
        ({0: " "}, "name"),
        ({0: "caf\udce9"}, "not valid Unicode"),
    ]:
        with pytest.raises(covey.InputError, match=message):
            model.rename(names)


def test_rename_after_assign_updates_later_models(tmp_path):
    frame, result = fit_customers("kmeans")
    earlier = result.assign(frame)
    result.rename({0: "Regulars"})
    assert result.save(tmp_path / "model.covey").names[0] == "Regulars" != earlier.names[0]


def test_transaction_model_rejects_much_shorter_period():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 365, 2000), "D")
    transactions = pd.DataFrame({"customer": rng.integers(0, 200, 2000), "date": days})
    transactions["amount"] = rng.lognormal(3, 1, 2000).round(2)
    result = covey.cluster(transactions, 3, "kmeans", per="customer")
    np.testing.assert_array_equal(result.assign(transactions).labels, result.labels)
    month = transactions[transactions.date >= "2025-12-01"]
    with pytest.raises(covey.InputError, match="allow-short-log"):
        result.assign(month)
    assert len(result.assign(month, allow_short_log=True).labels) == month.customer.nunique()
