import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import generate_clusters
from covey.distances.metric import build_space
from covey.methods.hierarchical import genie
from covey.methods.hierarchical.agglomerative import build_dendrogram
from covey.methods.hierarchical.lumbermark import (
    build_lumbermark_dendrogram,
    build_reachability_tree,
)
from covey.neighbors.boruvka import compute_spanning_tree
from tests.naive import hierarchical as naive


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.6, 1.0])
@pytest.mark.parametrize("max_weight", [1, 4])
def test_genie_matches_naive(threshold, max_weight, monkeypatch):
    monkeypatch.setattr(genie, "_MERGES_PER_CALL", 50)
    edges = compute_spanning_tree(build_space(generate_clusters(150, 2, 4, seed=max_weight)[0]))
    weights = np.random.default_rng(0).integers(1, max_weight + 1, 150).astype(float)
    dendrogram = genie.build_genie_dendrogram(edges, weights, threshold)
    for k in (2, 5, 40):
        assert naive.is_same_partition(
            dendrogram.cut(k), naive.run_genie(edges, weights, k, threshold)
        )


@pytest.mark.parametrize("row_count", [12, 300])
def test_lumbermark_matches_naive(row_count):
    edges = build_reachability_tree(build_space(generate_clusters(row_count, 2, 4)[0]))
    dendrogram = build_lumbermark_dendrogram(edges)
    for k in (1, 2, 3, 7, row_count // 3, row_count - 1):
        assert naive.is_same_partition(dendrogram.cut(k), naive.run_lumbermark(edges, k))


def test_reachability_ties_break_by_distance():
    rows = generate_clusters(200, 2, 3)[0]
    distances = cdist(rows, rows)
    core_distances = np.sort(distances)[:, 5]
    expected = minimum_spanning_tree(
        np.maximum(distances, np.maximum.outer(core_distances, core_distances)) + distances / 1e9
    )
    edges = build_reachability_tree(build_space(rows))
    assert (expected + expected.T).toarray()[edges.sources, edges.targets].all()


@pytest.mark.parametrize("linkage", ["genie", "lumbermark"])
def test_outliers_do_not_form_clusters(linkage):
    rng = np.random.default_rng(0)
    angles, ring = rng.uniform(0, 2 * np.pi, 600), np.arange(600) % 2
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(1 + ring, 0.03)[:, None]
    labels = build_dendrogram(build_space(np.vstack([rows, [[9, 9], [-7, 0]]])), linkage).cut(2)
    assert naive.is_same_partition(labels[:600], ring)


@pytest.mark.parametrize(("linkage", "min_score"), [("genie", 0.74), ("lumbermark", 0.78)])
def test_mean_ari_on_shapes_suite_meets_threshold(shared_data, linkage, min_score):
    scores = []
    for path in sorted(shared_data.glob("shapes/*/*.data.gz")):
        dendrogram = build_dendrogram(build_space(np.loadtxt(path)), linkage)
        references = [
            np.loadtxt(label_path, int)
            for label_path in path.parent.glob(path.name[:-7] + "labels*")
        ]
        scores.append(
            max(
                adjusted_rand_score(
                    reference[reference > 0], dendrogram.cut(reference.max())[reference > 0]
                )
                for reference in references
            )
        )
    assert round(np.mean(scores), 2) >= min_score
