import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey import InputError
from covey.io import chunks
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.utils.diagnostics import DiagnosticCode
from covey.workflow.out_of_core import dataset

HOURS = np.arange(24)
SHAPES = np.array([np.exp(-((HOURS - 8) ** 2) / 8), np.exp(-((HOURS - 19) ** 2) / 8), HOURS / 23])
KMEANS = {"k": 3, "method": "kmeans", "series": True}


def generate_series(labels, seed=0):
    """Return noisy `SHAPES`, each with its own level and scale."""
    rng = np.random.default_rng(seed)
    shapes = SHAPES[labels] + rng.normal(0, 0.08, (len(labels), 24))
    values = shapes * rng.uniform(1, 5, (len(labels), 1)) + rng.normal(50, 8, (len(labels), 1))
    return pd.DataFrame(values, columns=[f"h{hour}" for hour in HOURS])


def preprocess_frame(frame, **options):
    return preprocess_table(load_table(frame, TableOptions(**options)), TableOptions(**options))


def is_suggested(frame, **options):
    codes = {diagnostic.code for diagnostic in preprocess_frame(frame, **options).diagnostics}
    return DiagnosticCode.SERIES_SUGGESTED in codes


@pytest.fixture(scope="module")
def labels():
    return np.repeat([0, 1, 2], [70, 60, 50])


@pytest.fixture(scope="module")
def frame(labels):
    return generate_series(labels)


@pytest.fixture(scope="module")
def result(frame):
    return covey.cluster(frame, **KMEANS)


def test_clusters_are_named_by_shape(result, labels):
    np.testing.assert_array_equal(result.labels, labels)
    assert result.verdict == "distinct"
    assert list(result.names) == ["peaks at h8", "peaks at h19", "rises steadily"]


def test_summary_and_plot_show_mean_and_deviation_of_normalized_rows(result, frame, labels):
    rows = frame[labels == 1].to_numpy()
    normalized = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    cluster = result.summary()["groups"][1]
    np.testing.assert_allclose(cluster["curve"]["mean"], normalized.mean(axis=0))
    np.testing.assert_allclose(cluster["curve"]["standard_deviation"], normalized.std(axis=0))
    low = normalized.mean(axis=0).argmin()
    assert f"{np.median(rows[:, 19] - rows[:, low]):.2g} higher at h19" in cluster["highlight"]
    trace = next(t for t in covey.plot.series_curves(result).data if t.name == "1 · peaks at h19")
    np.testing.assert_allclose(trace.y, normalized.mean(axis=0), rtol=1e-3)


def test_features_ignore_level_and_scale_even_with_missing_values(frame):
    rng = np.random.default_rng(0)
    incomplete = frame.mask(rng.random(frame.shape) < 0.2)
    prepared = preprocess_frame(incomplete, series=True)
    rescaled = incomplete * 10.0 ** rng.integers(-3, 9, (len(frame), 1)) - 7
    table = load_table(rescaled, None, prepared.preprocessor.schema)
    np.testing.assert_allclose(
        prepared.preprocessor.transform(table).numbers, prepared.features.numbers, atol=1e-7
    )
    errors = prepared.features.numbers - preprocess_frame(frame, series=True).features.numbers
    assert np.sqrt(np.mean(errors[incomplete.isna()] ** 2)) < 0.35


@pytest.mark.parametrize("missing_columns", [slice(12), slice(14, None)])
def test_rows_do_not_cluster_by_missing_columns(frame, labels, missing_columns):
    incomplete, is_incomplete = frame.copy(), np.arange(len(frame)) % 2 == 0
    incomplete.iloc[is_incomplete, missing_columns] = np.nan
    assert adjusted_rand_score(labels, covey.cluster(incomplete, **KMEANS).labels) > 0.9
    one_shape = covey.cluster(incomplete[labels == 0], **KMEANS | {"k": 2})
    assert one_shape.verdict == "none"


def test_flat_and_short_rows_are_noise_in_training_and_assignment(frame, tmp_path):
    frame = frame.copy()
    frame.iloc[0], frame.iloc[1], frame.iloc[2, 5:], frame.iloc[3, :9] = 0, 0.1, np.nan, np.nan
    result = covey.cluster(frame, **KMEANS)
    assert result.labels[:4].tolist() == [-1, -1, -1, 0]
    assert any("3 rows with fewer than 6 values" in note for note in result.summary()["notes"])
    result.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    np.testing.assert_array_equal(model.assign(frame.iloc[:, ::-1]).labels, result.labels)
    assert model.assign(frame[3:4]).labels.tolist() == [0]


def test_no_scale_keeps_levels(frame):
    prepared = preprocess_frame(frame, series=True, scale=False)
    np.testing.assert_array_equal(prepared.features.numbers, frame)


def test_only_the_series_columns_are_used_in_their_order(frame):
    extended = frame[sorted(frame)].assign(total=frame.sum(axis=1), site=["a", "b"] * 90)
    assert preprocess_frame(extended, series=True).number_sources == tuple(frame)
    assert preprocess_frame(frame.iloc[:, ::-1], series=True).number_sources == tuple(frame)
    renamed = frame.rename(columns={"h0": "baseline"}).assign(h23=50.0)
    assert preprocess_frame(renamed, series=True).number_sources == tuple(renamed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["h0", "h1"]}, "3 or more numeric columns"),
        ({"weights": {"h0": 2}}, "count equally"),
        ({"window": 3}, "requires --metric dtw"),
        ({"metric": "dtw"}, "kmedoids and average take any"),
    ],
)
def test_invalid_options_are_rejected(frame, options, message):
    with pytest.raises(InputError, match=message):
        covey.cluster(frame, **KMEANS, **options)


def test_small_cluster_has_no_curve(frame):
    summary = covey.cluster(frame[:133], **KMEANS).summary()
    assert ["curve" in cluster for cluster in summary["groups"]] == [True, True, False]


def test_hint_needs_one_scale_a_dominant_level_and_varied_shapes(frame, labels):
    assert is_suggested(frame)
    assert not is_suggested(frame, series=True)
    assert not is_suggested(frame * np.geomspace(1, 100, 24) - 60)
    assert not is_suggested(frame.sub(frame.mean(axis=1), axis=0))
    rng = np.random.default_rng(0)
    assert not is_suggested(rng.normal(size=(180, 8)) + 6 * labels[:, None])


def test_random_walks_are_slices():
    walks = np.random.default_rng(0).normal(size=(300, 20)).cumsum(axis=1)
    result = covey.cluster(walks, series=True)
    assert result.verdict == "none"
    assert result.k >= 3


def test_chunked_table_gives_the_in_memory_clusters(monkeypatch, tmp_path):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 500)
    labels = np.arange(3000) % 3
    frame = generate_series(labels).round(2)
    frame.iloc[::7, 3:6], frame.iloc[::500] = np.nan, 1
    frame.to_csv(tmp_path / "series.csv", index=False)
    result = covey.cluster(tmp_path / "series.csv", **KMEANS, memory="1MB")
    labels[::500] = -1
    assert result.summary()["sample_rows"] < 1000
    assert adjusted_rand_score(labels, result.labels) == 1
    assert any(note.startswith("6 rows with fewer") for note in result.summary()["notes"])


@pytest.fixture(scope="module")
def shifted():
    """Return one peak or two peaks at random times, and their labels."""
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    times = np.arange(40) - rng.uniform(10, 30, (120, 1))
    peaks = [np.exp(-((times + offset) ** 2) / 4) for offset in (0, -5, 5)]
    values = np.where(labels[:, None], peaks[1] + peaks[2], peaks[0])
    return values + rng.normal(0, 0.03, values.shape), labels


def test_dtw_finds_shifted_shapes_and_saves_its_window(shifted, tmp_path):
    values, labels = shifted
    result = covey.cluster(values, metric="dtw", window="60%")
    assert (result.verdict, adjusted_rand_score(labels, result.labels)) == ("distinct", 1)
    assert sorted(result.names) == ["1 peak", "2 peaks"]
    result.save(tmp_path / "model.covey")
    command = result.summary()["command"]
    assert "--metric dtw --window 60%" in command
    model = covey.load(tmp_path / "model.covey")
    np.testing.assert_array_equal(model.assign(np.roll(values, 2, axis=1)).labels, result.labels)
    unshifted = covey.cluster(values, 2, "kmedoids", metric="dtw", window=0)
    assert adjusted_rand_score(labels, unshifted.labels) < 0.3


@pytest.mark.parametrize("method", ["average", "single", "genie", "spectral", "hdbscan", "dbscan"])
def test_methods_accept_dtw(shifted, method):
    values, labels = shifted
    k = None if method.endswith("dbscan") else 2
    assert adjusted_rand_score(labels, covey.cluster(values, k, method, metric="dtw").labels) > 0.9


def test_gdp_separates_known_growth_patterns(shared_data):
    path = shared_data / "tables" / "world_bank_gdp.csv"
    result = covey.cluster(path, series=True)
    codes = load_table(path).columns["Country Code"].get_texts()
    label_of = dict(zip(codes, result.labels.tolist(), strict=True))
    patterns = [("JPN", "ITA", "FRA"), ("CHN", "IND", "ETH"), ("UKR", "GEO", "MDA")]
    clusters = [{label_of[code] for code in pattern} for pattern in patterns]
    assert all(len(cluster) == 1 for cluster in clusters)
    assert len(set.union(*clusters)) == 3


def test_unscaled_series_are_named_by_shape_or_else_by_level():
    labels = np.repeat([0, 1, 2], [50, 40, 30])
    means = np.array([SHAPES[0], np.full(24, 10), np.full(24, 20)])
    values = means[labels] + np.random.default_rng(0).normal(0, 0.1, (120, 24))
    result = covey.cluster(pd.DataFrame(values), **KMEANS, scale=False)
    assert list(result.names) == ["peaks at 8", "flat, around 10", "flat, around 20"]


def test_constrained_slices_of_shifted_series_get_the_verdict_none():
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.arange(40) - rng.uniform(8, 32, (200, 1))) ** 2) / 8)
    result = covey.cluster(
        peaks + rng.normal(0, 0.03, peaks.shape), 6, "kmeans", series=True, max_size=60
    )
    assert result.verdict == "none" and "shifted copies" in result.evidence
