"""PCA bounds must change only the running time."""

import numpy as np
import pytest

import covey
from benchmarks.data import generate_embeddings
from covey.distances.metric import build_space
from covey.neighbors import pca_bounds
from covey.neighbors.boruvka import compute_spanning_tree
from covey.neighbors.core_distances import compute_mutual_reachability_tree
from covey.neighbors.kd_tree import build_kd_tree
from covey.neighbors.knn import find_nearest_neighbors

RNG = np.random.default_rng(0)
ROWS = generate_embeddings(600, 128, 6)[0]
# Its projected distances are as large as the bounds allow.
LOW_RANK = RNG.normal(size=(600, 3)).astype("f4") @ ROWS[:3]
TABLES = {
    "embeddings": ROWS,
    "low rank": LOW_RANK,
    "offset": LOW_RANK + 1000,
    "tiny": LOW_RANK * np.float32(1e-11),
    "distant clusters": LOW_RANK + np.float32(1e4) * (np.arange(600) % 2).astype("f4")[:, None],
    "duplicates": ROWS[RNG.integers(0, 40, 600)],
    "ties": RNG.integers(0, 2, (600, 4)).repeat(32, axis=1).astype("f4"),
    "one point": np.ones((600, 128), "f4"),
    "float64": LOW_RANK.astype(float) * 1e100,
}


def run_searches(points):
    space = build_space(points)
    queries = space.replace_points(np.vstack([points[:500], points[:20] * 300]))
    core_distances, edges = compute_mutual_reachability_tree(
        space, build_kd_tree(space, use_pca_bounds=True), 5, None
    )
    model = covey.DBSCAN(float(np.median(core_distances)) or 1e-3).fit(points)
    return (
        *find_nearest_neighbors(space, 7),
        *find_nearest_neighbors(space, 2, queries),
        compute_spanning_tree(space).lengths,
        core_distances,
        edges.lengths,
        model.labels_,
        model.predict(points),
    )


@pytest.mark.parametrize("name", TABLES)
def test_pca_bounds_do_not_change_results(name, monkeypatch):
    monkeypatch.setattr(pca_bounds, "_MIN_LEAVES", 1)
    assert build_kd_tree(build_space(TABLES[name]), use_pca_bounds=True).boxes.shape[1] == 16
    pruned = run_searches(TABLES[name])
    monkeypatch.setattr(pca_bounds, "_MIN_ROWS", np.inf)
    for actual, expected in zip(pruned, run_searches(TABLES[name]), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("shape", "metric", "box_dimensions"),
    [
        ((1536, 64), "euclidean", 8),
        ((499, 64), "euclidean", 64),
        ((1536, 63), "euclidean", 63),
        ((1536, 64), "manhattan", 64),
    ],
)
def test_pca_bounds_require_large_high_dimensional_input(shape, metric, box_dimensions):
    space = build_space(RNG.random(shape, np.float32), metric)
    assert build_kd_tree(space, use_pca_bounds=True).boxes.shape[1] == box_dimensions
