"""The filters of Lloyd's algorithm give the labels of the exact kernel in every iteration."""

import numpy as np
import pytest

from benchmarks.data import generate_clusters
from covey.backends.base import MemoryBlocks
from covey.distances.metric import Metric
from covey.errors import InputError
from covey.methods.kmeans import lloyd, predict
from covey.methods.kmeans.elkan_bounds import ElkanFilter
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.tile_bounds import TileFilter

TRANSFORMS = {
    "clusters": lambda points: points,
    "float32": lambda points: points.astype(np.float32),
    "ties": lambda points: (points / 3).round(),
    "duplicates": lambda points: points[np.arange(len(points)) % 40],
    "below float32 resolution": lambda points: points + 1e9 * (points[:, :1] > 0),
    "near float32 resolution": lambda points: points + 1e5 * (points[:, :1] > 0),
    "outlier": lambda points: np.vstack([points[1:], points[:1] * 1e30]),
    "squares overflow": lambda points: points * 3e18,
    "values overflow": lambda points: points * 1e60,
    "squares underflow": lambda points: points * 1e-22,
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    ("filter_type", "row_count", "column_count", "k"),
    [
        (TileFilter, 1003, 1, 1),
        (TileFilter, 3001, 2, 37),
        (TileFilter, 2000, 9, 6),
        (TileFilter, 1500, 3, 531),
        (ElkanFilter, 601, 50, 21),
    ],
)
def test_labels_match_exact_kernel(filter_type, row_count, column_count, k, transform, monkeypatch):
    monkeypatch.setattr(lloyd, "create_filter", filter_type)
    points = TRANSFORMS[transform](
        generate_clusters(row_count, column_count, 5, k, separation=2)[0]
    )
    layout, blocks = FeatureLayout.from_values(points), MemoryBlocks(points, None, row_count)
    state = lloyd.LloydState(blocks, layout, points[:k] - layout.origin)
    for iteration in range(24):
        statistics = state.reassign_rows()
        expected = predict.find_nearest_centers(blocks, layout, state.centers)[0]
        np.testing.assert_array_equal(state.get_block_labels(blocks.blocks[0]), expected)
        np.testing.assert_array_equal(statistics[:, 0, -1], np.bincount(expected, minlength=k))
        if iteration % 10 == 9:  # Centers jump, as when empty clusters are relocated.
            statistics = statistics.copy()
            statistics[[0, -1]] = statistics[[-1, 0]]
        state.update_centers(statistics, allow_empty=True)


def test_shift_above_float32_range_keeps_padding_groups_inactive():
    points = np.random.default_rng(0).normal(size=(12_000, 2))
    points[:3, 0] = 1e99, 1.1e99, 1.3e99
    layout, blocks = FeatureLayout.from_values(points), MemoryBlocks(points, None, len(points))
    result = lloyd.run_lloyd(blocks, layout, points[2:8] - layout.origin, max_iter=20)
    padding_bounds = blocks.blocks[0].cache["state"].filter._tiles.bounds[:, 3:]
    assert padding_bounds.size
    assert np.isposinf(padding_bounds).all()
    expected = predict.find_nearest_centers(blocks, layout, result.offsets)[0]
    np.testing.assert_array_equal(result.labels, expected)


def test_tile_filter_skips_most_distances_near_convergence():
    points = generate_clusters(20_000, 2, 50)[0]
    layout, blocks = FeatureLayout.from_values(points), MemoryBlocks(points, None, len(points))
    lloyd.run_lloyd(blocks, layout, points[:50] - layout.origin, max_iter=30)
    bounds = blocks.blocks[0].cache["state"].filter._tiles.bounds[:, :25]
    assert (bounds > 1e-3).mean() > 0.8


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("row_count", "column_count"), [(6000, 3), (600, 60)])
def test_predicted_labels_match_exact_kernel(row_count, column_count, transform, monkeypatch):
    monkeypatch.setattr("covey.methods.kmeans.filters._TILE_FILTER_MIN_WORK", 0)
    points = TRANSFORMS[transform](generate_clusters(row_count, column_count, 5)[0])
    layout = FeatureLayout.from_values(points)
    model = predict.NearestCenterPredictor(
        Metric("euclidean"), layout, points[:130] - layout.origin
    )
    np.testing.assert_array_equal(model.find_labels(points), model.find_nearest(points)[0])
    for value in (np.nan, np.inf):
        points[-1, -1] = value
        with pytest.raises(InputError, match="NaN, infinity"):
            model.find_labels(points)
