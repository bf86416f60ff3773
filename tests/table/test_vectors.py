import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey.errors import InputError
from covey.table.load import load_table
from tests.surveys import Survey

RNG = np.random.default_rng(0)
LABELS = np.arange(150) % 3
# Their lengths vary, so only their directions show the clusters.
VECTORS = (RNG.normal(size=(3, 40))[LABELS] + RNG.normal(size=(150, 40))) * RNG.lognormal(
    size=(150, 1)
)
VECTORS = VECTORS.round(3)


def write_csv(path, cells):
    pd.DataFrame({"id": range(len(cells)), "v": cells}).to_csv(path, index=False)
    return path


def write_parquet(path, dtype):
    pl.DataFrame({"v": [*VECTORS.tolist(), None]}, {"v": dtype}).write_parquet(path)
    return path


@pytest.mark.parametrize(
    "build_source",
    [
        lambda _: pd.DataFrame({"v": [*VECTORS, None]}),
        lambda _: pd.DataFrame({"v": [*VECTORS.tolist(), np.nan]}),
        lambda _: pa.table({"v": [*VECTORS.tolist(), None]}),
        lambda _: pa.table({"v": [*VECTORS.tolist(), None]}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda _: {"v": [*VECTORS, None]},
        lambda path: write_parquet(path, pl.List(pl.Float32)),
        lambda path: write_parquet(path, pl.Array(pl.Float64, 40)),
        lambda path: write_csv(path, [*map(json.dumps, VECTORS.tolist()), ""]),
        lambda path: write_csv(path, [*map(str, VECTORS), "NA"]),
    ],
)
def test_vector_sources(tmp_path, build_source):
    table = load_table(build_source(tmp_path / "table"))
    column = table.columns["v"]
    assert (column.column_type, column.missing_count, table.diagnostics) == ("vector", 1, ())
    np.testing.assert_allclose(column.values[:-1], VECTORS, rtol=1e-6)


def test_lone_embedding_matches_array_with_cosine_metric():
    frame = pl.DataFrame({"id": range(150), "v": VECTORS})
    result, expected = (
        covey.cluster(frame, 3, "average"),
        covey.cluster(VECTORS, 3, "average", metric="cosine"),
    )
    assert result.labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(result.unusual, expected.unusual)
    assert adjusted_rand_score(LABELS, covey.cluster(frame, 3, "ward").labels) > 0.9


def test_embedding_is_not_outweighed_by_unrelated_columns(tmp_path):
    data = {"v": VECTORS, "price": RNG.normal(size=150), "size": RNG.uniform(size=150)}
    result = covey.cluster(data, 3, "kmeans")
    assert adjusted_rand_score(LABELS, result.labels) > 0.95
    name, profile = next(x for x in result.summary()["groups"][0]["profile"].items() if "[" in x[0])
    expected = np.median(VECTORS[result.labels == 0, int(name[2:-1]) - 1])
    assert profile["median"] == pytest.approx(expected)
    result.write(tmp_path)
    assignment = covey.load(tmp_path / "model.covey").assign(tmp_path / "labels.csv")
    assert assignment.labels.tolist() == result.labels.tolist()


def test_measurement_vector_is_scaled_by_component():
    values = RNG.normal([0, 500, 2], [1, 100, 0.01], (100, 3))
    points = covey.Preprocessor().fit_transform(pd.DataFrame({"v": list(values)}))
    np.testing.assert_allclose(points.std(axis=0), 1, rtol=0.05)


def test_wrong_lengths():
    result = covey.cluster({"v": VECTORS}, 3, "kmeans")
    with pytest.raises(InputError, match=r"40 finite numbers, but row 1 has 30"):
        result.assign({"v": VECTORS[:, :30]})
    assignment = result.assign({"v": [VECTORS[0], VECTORS[1, :30], None]})
    assert assignment.labels.tolist() == [result.labels[0], -1, -1]
    assert "no vector of 40 numbers" in assignment.summary()["notes"][0]


def test_file_of_only_multi_line_vectors(tmp_path):
    pd.DataFrame({"v": list(np.tile(VECTORS / 7, (2, 1)))}).to_csv(tmp_path / "table", index=False)
    assert load_table(tmp_path / "table").columns["v"].values.shape == (300, 40)


def test_abbreviated_vectors_are_rejected(tmp_path):
    with pytest.raises(InputError, match="abbreviated"):
        load_table(write_csv(tmp_path / "table", list(map(str, RNG.normal(size=(5, 1536))))))


def test_interval_labels_are_not_vectors():
    assert load_table({"x": ["[0, 10]", "[10, 20]"] * 20}).columns["x"].column_type == "category"


def test_repeated_short_texts_are_text():
    nouns, verbs = ["card", "loan", "app", "pin", "fee"], ["is", "was", "looks"]
    texts = [f"{n} {v} {a}" for n in nouns for v in verbs for a in ("wrong", "lost", "late")]
    amounts = RNG.normal(size=450)
    assert load_table({"x": texts * 10, "y": amounts}).columns["x"].column_type == "text"
    assert load_table({"x": texts[::4] * 30}).columns["x"].column_type == "text"
    assert load_table({"x": texts[::5] * 50, "y": amounts}).columns["x"].column_type == "category"


def test_chunked_table_gets_the_profiles_of_one_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.io.chunks.CHUNK_BYTES", 20_000)
    survey = Survey(150)
    order = np.argsort(np.argsort(survey.labels, kind="stable"))
    hours = (RNG.normal(8 * survey.labels, 1) * 60).astype(int) % 1440
    frame = pd.DataFrame(
        {
            "hobbies": [";".join(filter(None, survey.list_boxes(row))) for row in range(150)],
            "Chess": np.where(order < 30, "Chess", ""),
            "rating": [survey.list_answers(row)[0] for row in range(150)],
            "time": [f"{minute // 60}:{minute % 60:02}" for minute in hours],
            "v": list(map(str, VECTORS[survey.labels + np.arange(150) // 3 * 3])),
        }
    )
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    expected, result = (covey.cluster(path, 3, "kmeans", memory=size) for size in (None, "1MB"))
    assert result.labels.tolist() == expected.labels.tolist()
    profiles = [run.summary()["groups"][0]["profile"] for run in (result, expected)]
    assert profiles[0].keys() == profiles[1].keys()
    for name in ("hobbies", "Chess", "rating"):
        assert profiles[0][name] == profiles[1][name]
    assert profiles[0]["time"]["mean"] == profiles[1]["time"]["mean"]
    assert any("read in pieces" in note for note in result.summary()["notes"])


def test_summary_has_a_column_for_every_profile():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, 20))[np.arange(60) % 2] + rng.normal(0, 0.2, (60, 20))
    summary = covey.cluster({"embedding": points.tolist()}, 2, "kmeans").summary()
    assert {summary["columns"][name]["component_of"] for name in summary["overall"]} == {
        "embedding"
    }
