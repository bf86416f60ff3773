import numpy as np
import pandas as pd
import polars as pl
import pytest

import covey

POINTS = np.random.default_rng(0).normal(size=(40, 3))
ESTIMATOR_NAMES = [
    *("AgglomerativeClustering", "BisectingKMeans", "DBSCAN", "GaussianMixture", "KMeans"),
    *("KMedoids", "MeanShift", "MiniBatchKMeans", "OptimalPartition", "SpectralClustering"),
    "Leiden",
]


def build_frame(frame_type=pd.DataFrame, first_income=0.0):
    income = np.append(first_income, POINTS[1:, 1])
    return frame_type({"age": POINTS[:, 0], "income": income, "visits": POINTS[:, 2]})


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_nan_error_names_column(name, frame_type):
    with pytest.raises(covey.InputError, match=f"NaN in 'income', which {name} does not"):
        getattr(covey, name)().fit(build_frame(frame_type, np.nan))


@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_predict_error_names_column(value, description):
    model = covey.KMeans(2).fit(build_frame())
    with pytest.raises(covey.InputError, match=f"{description} in 'income',"):
        model.predict(build_frame(first_income=value))


def test_metric_that_skips_missing_values_accepts_nan():
    model = covey.DBSCAN(1.0, metric="Gower").fit(build_frame(first_income=np.nan))
    assert not model.labels_.any()


@pytest.mark.parametrize("value", [2.0, 0, "2"])
def test_invalid_parameter_is_rejected_after_valid_fit(value):
    model = covey.KMeans(2).fit(POINTS)
    with pytest.raises(ValueError, match="'n_clusters' parameter of KMeans must be"):
        model.set_params(n_clusters=value).fit(POINTS)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_value_is_rejected_in_large_array(value):
    points = np.tile(POINTS, (1000, 1))
    points[-1, -1] = value
    with pytest.raises(ValueError, match="Input X contains"):
        covey.GaussianMixture(2).fit(points)


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture", "KMedoids"])
def test_predict_on_float_frame_checks_names_and_matches_array(name):
    frame = build_frame()
    model = getattr(covey, name)(2, random_state=0).fit(frame)
    expected = (
        getattr(covey, name)(2, random_state=0).fit(frame.to_numpy()).predict(frame.to_numpy())
    )
    np.testing.assert_array_equal(model.predict(frame), expected)
    np.testing.assert_array_equal(model.predict(frame.astype({"age": np.float32})), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["income", "age", "visits"]])
