import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import generate_clusters
from covey import InputError, KPrototypes
from tests.naive import kmeans as naive


def make_mixed_data(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    numbers, true_labels = generate_clusters(row_count, 3, 3, seed, separation=2)
    codes = np.where(
        rng.random((row_count, 6)) < 0.8, true_labels[:, None], rng.integers(0, 4, (row_count, 6))
    )
    return numbers, codes.astype(float), true_labels


@pytest.mark.parametrize("seed", range(4))
def test_fit_matches_naive_with_missing_values(seed):
    values = np.hstack(make_mixed_data(seed=seed)[:2])
    values[4:][np.random.default_rng(seed).random((596, 9)) < 0.15] = np.nan
    labels, cost = naive.run_kprototypes(values[:, :3], values[:, 3:], [0, 1, 2, 3], 0.7, 8)
    model = KPrototypes(4, gamma=0.7, categorical=range(3, 9), init=values[:4], max_iter=8)
    np.testing.assert_array_equal(model.fit_predict(values), labels)
    assert model.inertia_ == pytest.approx(cost)
    np.testing.assert_array_equal(model.predict(values), labels)


def test_categorical_only_data_gives_k_modes():
    _, codes, true_labels = make_mixed_data()
    strings = np.array(list("abcd"))[codes.astype(int)]
    model = KPrototypes(3, random_state=0).fit(strings)
    assert adjusted_rand_score(model.labels_, true_labels) > 0.95
    assert sorted(map("".join, model.cluster_centers_)) == ["aaaaaa", "bbbbbb", "cccccc"]


@pytest.mark.parametrize(
    "make_frame", [pd.DataFrame, pl.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes()]
)
def test_fit_accepts_frames_with_strings_and_missing_values(make_frame):
    data = {"plan": ["a", "a", None, "b", "b", "b"], "spend": [1.0, None, 2, 10, 11, 12]}
    model = KPrototypes(2, random_state=0).fit(make_frame(data))
    assert sorted(map(tuple, model.cluster_centers_)) == [("a", 1.5), ("b", 11)]
    unseen = make_frame({"plan": ["new"], "spend": [9.0]})
    assert model.predict(unseen)[0] == model.labels_[-1]


def test_sample_weight_equals_repeated_rows():
    values, counts = np.hstack(make_mixed_data()[:2]), np.arange(600) % 3
    model = KPrototypes(3, categorical=range(3, 9), init=values[1:6:2])
    weighted = model.fit(values, sample_weight=counts).cluster_centers_
    np.testing.assert_allclose(weighted, model.fit(values.repeat(counts, 0)).cluster_centers_)


def test_unknown_categorical_column_is_named_in_error():
    with pytest.raises(InputError, match="'colour'"):
        KPrototypes(1, categorical=["colour"]).fit(pd.DataFrame({"a": [1, 2]}))


@pytest.mark.filterwarnings("error")
def test_overflowing_values_are_rejected():
    with pytest.raises(ValueError, match="cannot be squared"):
        KPrototypes(3).fit(np.random.default_rng(0).normal(size=(20, 2)) * 1e300)
