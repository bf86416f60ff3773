"""Rows with no value in any used column."""

import numpy as np
import pandas as pd
import pytest

import covey

EMPTY_ROW_COUNT = 200


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    centers = np.array([[0, 0], [20, 5], [5, 20]]).repeat([120, 100, 80], axis=0)
    values = np.vstack([np.full((EMPTY_ROW_COUNT, 2), np.nan), rng.normal(centers)])
    return pd.DataFrame(values, columns=["x", "y"]).assign(id=lambda f: "r" + f.index.astype(str))


@pytest.mark.parametrize("method", ["auto", "kmeans", "kmedoids", "gmm", "ward", "hdbscan"])
def test_empty_rows_are_noise_in_cluster_and_assign(frame, method, tmp_path):
    result = covey.cluster(frame, None if method in ("auto", "hdbscan") else 3, method)
    summary = result.write(tmp_path)
    assert [cluster["size"] for cluster in summary["groups"]] == [120, 100, 80]
    assignment = covey.load(tmp_path / "model.covey").assign(frame)
    np.testing.assert_array_equal(assignment.labels, result.labels)
    for labeled in (result, assignment):
        assert (labeled.labels[:EMPTY_ROW_COUNT] == -1).all()
        assert not labeled.confidence[:EMPTY_ROW_COUNT].any()
        assert any(note.startswith("200 rows with no value") for note in labeled.summary()["notes"])


def test_empty_rows_stay_noise_after_cut(frame):
    labels = covey.cluster(frame, 3, "ward").cut(k=2).labels
    assert {*labels[:EMPTY_ROW_COUNT]} == {-1} and {*labels[EMPTY_ROW_COUNT:]} == {0, 1}


def test_chunked_refit_skips_empty_rows(frame, tmp_path):
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    in_memory, chunked = (covey.cluster(path, 3, "kmeans", memory=size) for size in (None, "1MB"))
    np.testing.assert_array_equal(chunked.labels, in_memory.labels)
    assert sum("no value" in note for note in chunked.notes) == 1
    centers = [
        np.sort(model.offsets + model.layout.origin, axis=0)
        for model in (r.explanation.run.selection.fit.model for r in (in_memory, chunked))
    ]
    np.testing.assert_allclose(*centers, atol=1e-6)
