"""Merging, splitting, renaming and levels, in memory."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey.errors import InputError

CENTERS = np.array([[0, 0], [0, 8], [40, 0], [40, 8], [20, 50]])
METHODS = {
    "kmeans": {"k": 3},
    "gmm": {"k": 3, "covariance": "full"},
    "ward": {"k": 3},
    "dbscan": {"eps": 7.0, "min_samples": 5},
    "kmedoids": {"k": 3, "metric": "manhattan"},
}


def generate_blobs(seed):
    """Return three distant clusters, of which the two larger have two parts, and those parts."""
    parts = np.repeat(np.arange(5), [90, 60, 70, 50, 40])
    points = CENTERS[parts] + np.random.default_rng(seed).normal(0, 0.8, (len(parts), 2))
    return pd.DataFrame(points, columns=["u", "v"]), parts


@pytest.fixture(scope="module")
def result():
    return covey.cluster(generate_blobs(0)[0], 3, "kmeans", scale=False)


@pytest.mark.parametrize("method", METHODS)
def test_edits_keep_other_clusters_and_apply_to_new_rows(method, tmp_path):
    (frame, parts), (new_rows, _) = generate_blobs(0), generate_blobs(1)
    original = covey.cluster(frame, method=method, scale=False, **METHODS[method])
    edited = original.split_cluster(0).merge_clusters([3, 2]).rename({0: "Kept"})
    expected = np.array([0, 2, 1, 1, 2])[parts]
    np.testing.assert_array_equal(edited.labels, expected)
    np.testing.assert_array_equal(original.labels, np.array([0, 0, 1, 1, 2])[parts])
    assert edited.names[:2] == ["Kept", original.names[1]]
    assert edited.profiles[1]["stability"] == original.profiles[1]["stability"]
    np.testing.assert_array_equal(edited.confidence[parts == 2], original.confidence[parts == 2])
    np.testing.assert_array_equal(edited.unusual, original.unusual)
    edited.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    for source in (edited, model):
        np.testing.assert_array_equal(source.assign(new_rows).labels, expected)
    assert model.names == edited.names
    assert [edit.action for edit in model.record.edits] == ["split", "merge", "rename"]


def test_summary_records_edits_and_ids_are_never_reused(result):
    edited = result.merge_clusters([1, 2]).split_cluster(1, k=3)
    assert sorted(set(edited.labels)) == [0, 1, 3, 4]
    assert np.diff(np.bincount(edited.labels)[[1, 3, 4]]).max() <= 0
    assert [(e["action"], e["groups"], e["result"]) for e in edited.summary()["edits"]] == [
        ("merge", [1, 2], [1]),
        ("split", [1], [1, 3, 4]),
    ]
    assert "edits" not in result.summary()


def test_merging_all_clusters_then_splitting_recovers_them(result):
    merged = result.merge_clusters([0, 1, 2])
    assert (merged.k, merged.verdict) == (1, "none")
    assert adjusted_rand_score(merged.split_cluster(0, 3).labels, result.labels) == 1


def test_merging_unstable_slices_gives_a_stable_cluster():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 1, (400, 2)), rng.normal(30, 0.1, (100, 2))])
    sliced = covey.cluster(points, 4, "kmeans", scale=False)
    slices = np.unique(sliced.labels[:400]).tolist()
    assert min(sliced.profiles[index]["stability"] for index in slices) < 0.95
    merged = sliced.merge_clusters(slices)
    assert [cluster["stability"] for cluster in merged.profiles] == [1, 1]
    assert merged.confidence.min() == 1
    assert merged.verdict == "distinct"


def test_split_by_another_method_follows_its_shapes():
    angles = np.tile(np.linspace(0, 2 * np.pi, 80, endpoint=False), 2)
    rings = np.repeat([1, 4], 80)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    labels = covey.cluster(rings, 1, "kmeans").split_cluster(0, method="single").labels
    assert adjusted_rand_score(labels, np.repeat([0, 1], 80)) == 1


def test_model_of_an_edit_holds_no_row_of_a_small_cluster(tmp_path):
    frame = generate_blobs(0)[0]
    frame.loc[0] = outlier = [-400.123, -400.456]
    merged = covey.cluster(frame, 4, "kmeans", scale=False).merge_clusters([0, 3])
    predictor = merged.split_cluster(0).save(tmp_path / "model.covey").record.predictor
    for centers in (predictor.base, predictor.steps[-1].predictor):
        assert np.abs(centers.offsets + centers.layout.origin - outlier).max(axis=1).min() > 0.01


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r.merge_clusters([1, 1]), "at least two"),
        (lambda r: r.merge_clusters([0, 7]), "no cluster 7"),
        (lambda r: r.merge_clusters([0, -1]), "no cluster -1"),
        (lambda r: r.merge_clusters(1), "list of cluster ids"),
        (lambda r: r.split_cluster("0"), "no cluster '0'"),
        (lambda r: r.split_cluster(0, k=1), "k >= 2"),
        (lambda r: r.split_cluster(2, k=41), r"Cluster 2 \(40 rows\) cannot be split"),
        (lambda r: r.split_cluster(0, method="dbscan"), "accepts k"),
        (lambda r: r.select_level(9), "no level with k=9"),
        (lambda r: r.merge_clusters([0, 1]).cut(2), "merged, split or loaded"),
    ],
)
def test_invalid_edit_is_rejected(result, edit, message):
    with pytest.raises(InputError, match=message):
        edit(result)


def test_copy_is_renamed_independently_and_edit_is_picklable(result):
    renamed = copy.copy(result).rename({0: "Copy"})
    assert result.names[0] != renamed.names[0] == "Copy"
    edited = result.split_cluster(1)
    assert pickle.loads(pickle.dumps(edited)).summary() == edited.summary()


def generate_nested_blobs():
    """Return 12 blobs in 3 distant clusters, as a table with levels."""
    rng = np.random.default_rng(0)
    centers = np.repeat(rng.normal(0, 9, (3, 8)), 4, axis=0) + rng.normal(0, 2.5, (12, 8))
    return pd.DataFrame(rng.normal(centers[np.arange(900) % 12], 0.7)).add_prefix("x").round(3)


@pytest.mark.parametrize("memory", [None, "1MB"], ids=["in-memory", "chunked"])
@pytest.mark.usefixtures("skip_report", "reduce_bootstraps")
def test_each_level_becomes_a_full_result(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.workflow.out_of_core.dataset.SAMPLE_ROWS", 600)
    generate_nested_blobs().to_csv(path := tmp_path / "t.csv", index=False)
    result = covey.cluster(path, memory=memory)
    result.write(tmp_path / "run")
    assert result.levels is result.levels
    assert {3, 12} <= {level.k for level in result.levels}
    loaded = covey.load_result(tmp_path / "run")
    for level in result.levels:
        selected = loaded.select_level(level.k)
        np.testing.assert_array_equal(selected.labels, level.labels)
        np.testing.assert_array_equal(selected.assign(path).labels, level.labels)
        assert [cluster["id"] for cluster in selected.profiles] == level.ids.tolist()
