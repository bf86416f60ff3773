"""Limits on cluster count and model size. The limits on input are tested in tests/io."""

import numpy as np
import pytest

import covey
from covey.persistence import archive
from covey.workflow.model_builder import MAX_EXPLAINED_CLUSTERS
from tests.tables import make_customers


def test_excessive_clusters_are_labeled_but_not_explained(tmp_path):
    points = np.arange(MAX_EXPLAINED_CLUSTERS + 1.0)
    result = covey.cluster(points, method="dbscan", scale=False, eps=0.1, min_samples=1)
    assert len(set(result.labels)) == len(points) and "50001" in repr(result).replace(",", "")
    for operation in (
        lambda: result.names,
        lambda: result.assign([1]),
        lambda: result.write(tmp_path),
    ):
        with pytest.raises(covey.InputError, match="up to 50,000 clusters"):
            operation()
    assert not list(tmp_path.iterdir())


def test_oversized_model_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_MAX_JSON_BYTES", 1000)
    with pytest.raises(covey.InputError, match="fewer columns"):
        covey.cluster(make_customers()[0], 3, "kmeans").save(tmp_path / "model.covey")
    assert not list(tmp_path.iterdir())


def test_model_exceeding_memory_budget_is_rejected(tmp_path, monkeypatch):
    covey.cluster(make_customers()[0], 3, "kmeans").save(tmp_path / "model.covey")
    monkeypatch.setenv("COVEY_MEMORY_MB", "0")
    with pytest.raises(covey.InputError, match="free memory"):
        covey.load(tmp_path / "model.covey")
