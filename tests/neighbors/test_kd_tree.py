import numpy as np
import pytest

from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.neighbors import kd_tree
from covey.neighbors.knn import find_nearest_neighbors
from tests.naive import neighbors as naive

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(1100, 6))
IS_ODD = np.arange(len(NORMAL))[:, None] % 2
TABLES = {
    "normal": NORMAL,
    "ties": RNG.integers(0, 3, NORMAL.shape),
    "near ties": RNG.integers(0, 3, NORMAL.shape) + NORMAL * 1e-9,
    "one point": np.ones(NORMAL.shape),
    "offset": NORMAL + 1e9,
    "distant clusters": NORMAL + 1e4 * IS_ODD,
    "huge outliers": NORMAL * np.where(np.arange(len(NORMAL))[:, None] % 50, 1, 1e130),
    "every magnitude": NORMAL * 10.0 ** RNG.integers(-170, 130, (len(NORMAL), 1)),
    "float32 underflow": (np.tile(NORMAL, 3) * np.where(IS_ODD, 1e-11, 1e-23)).astype("f4"),
}


@pytest.fixture(autouse=True)
def lower_size_thresholds(monkeypatch):
    monkeypatch.setattr(kd_tree, "_MIN_FILTER_ELEMENTS", 0)
    monkeypatch.setattr(kd_tree, "_ROWS_PER_SUBTREE", 300)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("row_count", [1, 9, 17, 601, 1024, 1100])
def test_nodes_split_at_the_median_and_boxes_are_tight(name, row_count):
    space = build_space(TABLES[name][:row_count])
    tree = kd_tree.build_kd_tree(space)
    np.testing.assert_array_equal(np.sort(tree.rows), np.arange(row_count))
    np.testing.assert_array_equal(tree.points, space.points[tree.rows])
    node_points = [tree.points[start:stop] for start, stop in tree.spans[1:]]
    np.testing.assert_array_equal(tree.boxes[1:, :, 0], [p.min(axis=0) for p in node_points])
    np.testing.assert_array_equal(tree.boxes[1:, :, 1], [p.max(axis=0) for p in node_points])
    nodes, axes = np.arange(1, len(tree.split_axes)), tree.split_axes[1:]
    assert (tree.boxes[2 * nodes, axes, 1] <= tree.boxes[2 * nodes + 1, axes, 0]).all()


# On every vector width, these row counts give both an odd and an even leaf count.
@pytest.mark.parametrize("row_count", [1023, 1025])
@pytest.mark.parametrize("name", TABLES)
def test_distance_filter_skips_no_neighbor(name, row_count):
    space = build_space(TABLES[name][:row_count])
    assert len(kd_tree.build_kd_tree(space).distance_filter.tiles)
    queries = space.replace_points(np.vstack([space.points[::5], space.points[:20] * 1e8]))
    reduced_spaces = map(kd_tree.to_reduced_space, (queries, space))
    expected, _ = naive.find_nearest_neighbors(compute_distance_matrix(*reduced_spaces), 9)
    np.testing.assert_array_equal(find_nearest_neighbors(space, 9, queries)[0], expected)
