import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey.errors import InputError
from covey.estimators.preprocessor import Preprocessor
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from tests.tables import make_customers


@pytest.fixture
def frame():
    return make_customers()[0].drop(columns="churned")


@parametrize_with_checks([Preprocessor()])
def test_preprocessor_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_output_equals_features_used_for_clustering(frame):
    expected = preprocess_table(load_table(frame)).features.embedded
    preprocessor = Preprocessor()
    np.testing.assert_array_equal(preprocessor.fit_transform(frame), expected)
    np.testing.assert_allclose(preprocessor.transform(frame[7:8]), expected[7:8], atol=1e-12)
    assert preprocessor.column_types_["plan"] == "category"
    assert list(preprocessor.excluded_columns_) == ["customer_id"]
    assert any("age" in note for note in preprocessor.notes_)


def test_pipeline_survives_clone_and_pickle():
    frame, labels = make_customers()
    pipeline = make_pipeline(Preprocessor(ignore=["churned"]), KMeans(3, n_init=3, random_state=0))
    restored = pickle.loads(pickle.dumps(clone(pipeline).fit(frame)))
    assert adjusted_rand_score(labels, restored.predict(frame)) > 0.95


def test_set_output_keeps_index_and_names_features(frame):
    frame = frame.set_index("customer_id")
    output = Preprocessor().set_output(transform="pandas").fit_transform(frame)
    assert output.index.equals(frame.index)
    levels = ["plan_basic", "plan_o'neil's plus", "plan_premium"]
    assert list(output) == ["age", "spend", "visits", *levels]
    np.testing.assert_array_equal(output["plan_basic"] > 0, frame["plan"] == "basic")


def test_location_text_and_pooled_features_are_named():
    rng = np.random.default_rng(0)
    words = ["goal", "match", "team", "coach", "bank", "loan", "profit", "market"]
    frame = pd.DataFrame(
        {
            "lat": rng.uniform(50, 51, 90),
            "lon": rng.uniform(3, 4, 90),
            "comment": [" ".join(rng.choice(words, 5)) for _ in range(90)],
            "plan": ["basic", "plus"] * 44 + ["trial", "staff"],
        }
    )
    preprocessor = Preprocessor(columns=list(frame))
    output = preprocessor.fit_transform(frame)
    names = preprocessor.get_feature_names_out().tolist()
    assert len(names) == output.shape[1]
    assert names[:3] == ["lat_lon_east", "lat_lon_north", "comment_0"]
    assert names[-3:] == ["plan_basic", "plan_plus", "plan_RARE"]


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.to_numpy, lambda frame: frame.to_numpy().tolist(), pl.from_pandas],
    ids=["object array", "nested lists", "polars"],
)
def test_other_containers_match_pandas(frame, convert):
    expected, data = Preprocessor().fit_transform(frame), convert(frame)
    np.testing.assert_allclose(Preprocessor().fit(data).transform(data), expected, atol=1e-12)


def test_array_after_frame_matches_columns_by_position(frame):
    preprocessor = Preprocessor().fit(frame)
    with pytest.warns(UserWarning, match="feature names"):
        output = preprocessor.transform(frame.to_numpy())
    np.testing.assert_allclose(output, preprocessor.transform(frame))


def test_array_options_use_positional_names():
    array = np.column_stack([np.linspace(0, 1, 60), np.arange(60) % 2])
    preprocessor = Preprocessor(kinds={"column2": "category"}).fit(array)
    assert preprocessor.get_feature_names_out().tolist() == ["x0", "x1_0", "x1_1"]
    assert preprocessor.transform(array[:5]).shape == (5, 3)


def test_unscaled_output_is_copy_of_input():
    array = np.random.default_rng(0).normal(size=(20, 2))
    output = Preprocessor(scale=False).fit_transform(array)
    np.testing.assert_array_equal(output, array)
    assert not np.shares_memory(output, array)


def test_empty_rows_and_unseen_labels_are_imputed(frame):
    preprocessor = Preprocessor().fit(frame)
    new_rows = frame[:2].assign(plan="trial").reindex(range(3))
    output = preprocessor.transform(new_rows)
    assert len(output) == 3 and np.isfinite(output).all()
    assert preprocessor.find_unseen(new_rows)["plan"].tolist() == [True, True, False]


def test_unknown_or_missing_column_raises(frame):
    with pytest.raises(InputError, match="'income'"):
        Preprocessor(ignore=["income"]).fit(frame)
    with pytest.raises(ValueError, match="spend"):
        Preprocessor().fit(frame).transform(frame.drop(columns="spend"))
