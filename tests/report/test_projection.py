from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import covey
from covey.report.figures.projection import project_rows


def explain_blobs(k):
    """Explain k equidistant clusters, of which a plane can separate only a few."""
    points = np.random.default_rng(0).normal(size=(600, 30))
    points += 9 * np.eye(30)[np.arange(600) % k]
    return covey.cluster(points, k, "kmeans", scale=False).explanation


@pytest.fixture(scope="module")
def many_clusters():
    return explain_blobs(20)


def test_embedding_separates_clusters_that_overlap_in_projection(many_clusters):
    projection, labels = project_rows(many_clusters, np.arange(600)), np.arange(600) % 20
    assert "mean little" in projection.caption
    classifier = KNeighborsClassifier().fit(projection.points, labels)
    assert classifier.score(projection.points, labels) > 0.98


def test_projection_is_kept_if_it_separates_clusters():
    assert project_rows(explain_blobs(3), np.arange(600)).caption.startswith("This flat view")


def test_projection_is_kept_without_evidence_of_clusters(many_clusters):
    run = many_clusters.run
    selection = replace(run.selection, verdict=replace(run.selection.verdict, kind="none"))
    explanation = copy(many_clusters)
    explanation.run = replace(run, selection=selection)
    assert project_rows(explanation, np.arange(600)).caption.startswith("This flat view")
