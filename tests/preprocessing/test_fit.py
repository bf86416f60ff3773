from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.preprocessing.scaling import fit_scalers
from covey.table.load import load_table


def fit_scaler(values, allow_log):
    return fit_scalers(np.array([values], float), np.array([allow_log]))[0]


def preprocess_source(source, **options):
    options = TableOptions(**options)
    return preprocess_table(load_table(source, options), options)


def compute_ari(result, true_labels):
    clusters = KMeans(len(set(true_labels)), n_init=3, random_state=0).fit_predict(
        result.features.embedded
    )
    return adjusted_rand_score(true_labels, clusters)


def make_customers(row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    clusters = rng.integers(2, size=row_count)
    frame = pd.DataFrame(
        {
            "customer_id": [f"K{n}x" for n in range(row_count)],
            "spend": rng.lognormal(4 + 3 * clusters, 0.6).round(2),
            "age": rng.normal(30 + 25 * clusters, 5).round(),
            "plan": np.where(rng.random(row_count) < 0.1 + 0.8 * clusters, "plus", "basic"),
            "size": rng.choice(["small", "medium", "large"], row_count),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
            "comment": [f"asked about order {n} again" for n in range(row_count)],
        }
    )
    frame.loc[:2, "plan"] = ["secretplan", None, "otherplan"]
    frame.loc[5:9, "age"] = np.nan
    return frame, clusters


def test_mixed_table_uses_expected_columns():
    frame, clusters = make_customers()
    result = preprocess_source(frame)
    assert [name for name, usage in result.column_usage.items() if not usage.used] == [
        "customer_id",
        "comment",
    ]
    assert result.number_sources == ("spend", "age", "size", "joined")
    assert result.code_sources == ("plan",) and result.features.level_counts.tolist() == [3]
    assert result.column_usage["age"].missing == 5 and np.isfinite(result.features.embedded).all()
    assert compute_ari(result, clusters) > 0.95


@pytest.mark.parametrize("row_count", [400, 30_000])
def test_features_are_invariant_to_row_order(row_count):
    frame, _ = make_customers(row_count)
    order = np.random.default_rng(1).permutation(row_count)
    shuffled = preprocess_source(frame.iloc[order]).features.embedded
    np.testing.assert_array_equal(shuffled, preprocess_source(frame).features.embedded[order])


def test_row_weight_equals_repeated_rows():
    frame = make_customers()[0][["spend", "age", "size"]]
    repeats = np.arange(len(frame)) % 3
    weighted = preprocess_source(frame.assign(w=repeats), row_weight="w")
    repeated = preprocess_source(frame.loc[frame.index.repeat(repeats)])
    assert weighted.row_weights.tolist() == repeats.tolist()
    np.testing.assert_allclose(
        weighted.features.embedded.repeat(repeats, 0), repeated.features.embedded
    )


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy", "exponential"])
def test_scaler_is_strictly_increasing_and_unimodal(distribution):
    values = np.sort(getattr(np.random.default_rng(0), distribution)(size=200_000))
    scaled = fit_scaler(values, allow_log=True).transform(values)
    assert (np.diff(scaled) > 0).all() and scaled.std() < 1.01
    counts = np.histogram(scaled, 30)[0]
    for side in (counts[counts.argmax() :], counts[counts.argmax() :: -1]):
        assert (np.diff(side) < 4 * np.sqrt(side[:-1] + 4)).all()


def test_asinh_applies_only_to_skewed_amounts():
    rng = np.random.default_rng(0)
    assert fit_scaler(rng.lognormal(5, 1, 500), True).cofactor
    for fraction in (0.03, 0.15, 0.35):
        mixture = rng.normal(20, 4, 500) + 300 * (rng.random(500) < fraction)
        assert not fit_scaler(mixture, True).cofactor
    assert not fit_scaler(rng.random(500), True).cofactor


def test_scaler_keeps_zero_inflated_column_contiguous():
    rng = np.random.default_rng(0)
    values = np.sort(rng.lognormal(5, 1.2, 3000) * (rng.random(3000) < 0.6))
    scaled = fit_scaler(values, True).transform(values)
    assert np.quantile(scaled[values > 0], 0.1) - scaled[0] < 0.5


@pytest.mark.parametrize("outlier", [1e4, 1e12, -1e300])
def test_scaling_prevents_singleton_cluster_for_outlier(outlier):
    rng = np.random.default_rng(0)
    clusters = np.arange(100) % 2
    points = rng.normal(size=(100, 2)) + 5 * clusters[:, None]
    points[0, 0] = outlier
    assert compute_ari(preprocess_source(points), clusters) > 0.9


def test_duplicate_columns_do_not_dominate():
    rng = np.random.default_rng(0)
    clusters = np.arange(300) % 2
    duplicates = rng.normal(size=(300, 1)) + rng.normal(0, 0.05, (300, 6))
    assert (
        compute_ari(
            preprocess_source(np.hstack([duplicates, rng.normal(4 * clusters, 1, (2, 300)).T])),
            clusters,
        )
        > 0.9
    )


def test_independent_category_does_not_dominate():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "sex": rng.choice(["f", "m"], 300)})
    assert compute_ari(preprocess_source(frame), frame["sex"]) < 0.1
    assert compute_ari(preprocess_source(frame, weights={"sex": 20}), frame["sex"]) == 1


def test_unscaled_array_is_not_copied():
    array = np.random.default_rng(0).lognormal(size=(50, 3)).astype(np.float32)
    before = array.copy()
    assert preprocess_source(array, scale=False).features.numbers is array
    doubled = preprocess_source(array, scale=False, weights={"column2": 4}).features.numbers
    np.testing.assert_allclose(doubled, before * [1, 2, 1])
    np.testing.assert_array_equal(array, before)
    np.testing.assert_array_equal(
        preprocess_source(array, metric="correlation").features.numbers, array
    )


def test_cosine_metric_disables_scaling():
    frame = pd.DataFrame(np.random.default_rng(0).integers([2, 5, 900], size=(50, 3)))
    result = preprocess_source(frame.assign(fixed=7, tissue=["a", "b"] * 25), metric="cosine")
    np.testing.assert_array_equal(result.features.embedded, frame.assign(fixed=7))


def test_location_encoding_preserves_distances():
    frame = pd.DataFrame(
        {"lon": [179.9, -179.9, 170.5, 0.5, 60.5], "lat": [10.5, 10.5, 10.5, 0, -40]}
    )
    across, along = pdist(preprocess_source(frame).features.numbers)[:2]
    assert across < along / 40
    radians = preprocess_source(
        frame.assign(depth=[1.5, 2, 3, 4, 5]), metric="great-circle"
    ).features.numbers
    np.testing.assert_allclose(radians, np.radians(frame[["lat", "lon"]]))
    city = pd.DataFrame({"lat": [60, 60.01, 60, 60.01], "lng": [5, 5, 5.02, 5.02]})
    north, east = pdist(preprocess_source(city).features.numbers)[:2]
    assert north == pytest.approx(east, rel=1e-3)


def test_new_rows_use_training_parse_specs(read):
    rows = [
        f"{1000 + 7 * n},5;{13 + n % 9}/02/2024;{['01', '02', 'X'][n % 3]}\n" for n in range(40)
    ]
    result = preprocess_table(read("spend;day;tier\n" + "".join(rows)))
    preprocessor = result.preprocessor
    new_table = read(
        "Tier;extra;day;spend\n01;a;01/03/2024;1.200\n07;b;;\n", schema=preprocessor.schema
    )
    assert new_table.columns["spend"].values[0] == 1200
    assert new_table.columns["day"].values[0] == np.datetime64("2024-03-01").astype(int)
    assert preprocessor.transform(new_table).codes[:, 0].tolist() == [0, -1]
    assert preprocessor.find_unseen(new_table)["tier"].tolist() == [False, True]
    with pytest.raises(InputError, match="no column 'day'"):
        read("tier;spend\n01;5\n", schema=preprocessor.schema)


def test_transform_is_independent_of_batch():
    frame = make_customers()[0].assign(
        lat=np.linspace(50, 51, 400), lon=np.tile([3.5, 4.5, 4.1, 3], 100)
    )
    result = preprocess_source(frame)
    for rows in ([0], [1], [5], list(range(400))):
        table = load_table(frame.iloc[rows, ::-1], schema=result.preprocessor.schema)
        features = result.preprocessor.transform(table)
        np.testing.assert_allclose(features.embedded, result.features.embedded[rows], atol=1e-12)
        assert not result.preprocessor.find_unseen(table)


def test_array_model_validates_column_count():
    preprocessor = preprocess_source(np.random.default_rng(0).random((30, 2))).preprocessor
    with pytest.raises(InputError, match="2 columns"):
        preprocessor.transform(load_table(np.ones((4, 3)), schema=preprocessor.schema))


def test_preprocessor_is_serializable_and_omits_ids_and_rare_labels():
    def collect_leaves(value):
        if is_dataclass(value):
            value = tuple(getattr(value, field.name) for field in fields(value))
        return (
            [leaf for part in value for leaf in collect_leaves(part)]
            if type(value) is tuple
            else [value]
        )

    preprocessor = preprocess_source(make_customers()[0]).preprocessor
    leaves = collect_leaves(preprocessor)
    assert {type(leaf) for leaf in leaves} <= {str, int, float, bool, np.ndarray, type(None)}
    assert not {"secretplan", "k0x", "customer_id"} & {leaf for leaf in leaves if type(leaf) is str}
    with pytest.raises(ValueError, match="weights"):
        replace(preprocessor, number_weights=np.ones(9))


@pytest.mark.parametrize(
    "source",
    [
        [[1.0, 2.0]],
        [1, 1, 2],
        [[1e300, 1], [-1e300, 2], [0, 3]],
        [[np.nan, 1], [np.nan, 2]],
        np.eye(40),
        {"a": ["x", "y"] * 20},
        {"a": [None] * 39 + [1.5], "b": [0.5, *[None] * 38, 3]},
    ],
)
def test_degenerate_tables_give_finite_features(source):
    assert np.isfinite(preprocess_source(source).features.embedded).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["age"], "ignore": ["age"]}, "both"),
        ({"columns": ["customer_id"]}, "--kind"),
        ({"row_weight": "age"}, "5 missing values"),
        ({"weights": {"age": -1}}, "--weight"),
        ({"kinds": {"age": "integer"}}, "--kind"),
        ({"metric": "great-circle"}, "latitude"),
        ({"columns": ["age"], "weights": {"age": 0}}, "No column is left"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(InputError, match=message):
        preprocess_source(make_customers()[0], **options)


def test_regular_time_index_is_excluded():
    rng, start = np.random.default_rng(0), np.datetime64("2024-01-01T00:00")
    columns = {"x": rng.normal(size=90), "taken": start + 10 * np.arange(90)}
    columns["joined"] = start + rng.integers(10**6, size=90)
    table = load_table(columns)
    assert preprocess_table(table).number_sources == ("x", "joined")
    assert preprocess_table(table, TableOptions(columns=("x", "taken"))).number_sources == (
        "x",
        "taken",
    )


def test_batched_scalers_match_individual_scalers():
    rng = np.random.default_rng(0)
    samples = rng.lognormal(0, rng.uniform(0, 3, (40, 1)), (40, 200)).round(1)
    samples[rng.random(samples.shape) < np.linspace(0, 1, 40)[:, None]] = np.nan
    batched = fit_scalers(samples, np.ones(40, bool))
    assert batched == [fit_scaler(sample, True) for sample in samples]
    assert 0 < sum(scaler.cofactor > 0 for scaler in batched) < 40


def test_non_numeric_cell_does_not_mark_numeric_codes_unseen():
    table = load_table({"id": range(60), "zip": ["02134", "10001", "00501"] * 20})
    preprocessor = preprocess_table(table).preprocessor
    new_table = load_table(
        {"zip": ["02134", "00501", "10001", "abroad"]}, schema=preprocessor.schema
    )
    assert preprocessor.find_unseen(new_table)["zip"].tolist() == [False, False, False, True]
