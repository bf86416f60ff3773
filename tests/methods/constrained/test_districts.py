import numpy as np
import pytest
from scipy.spatial import Delaunay
from sklearn.metrics import adjusted_rand_score

from covey.distances.features import Features
from covey.methods.constrained.districts import DistrictData, find_districts
from covey.methods.constrained.location_graph import build_location_graph
from covey.methods.constrained.size_limits import SizeLimits
from tests.naive.constrained import count_fragments

NO_LIMITS = SizeLimits()


def run_districts(locations, values, k_range, limits=NO_LIMITS):
    features = Features.from_numbers(np.column_stack([locations, values]))
    data = DistrictData(features, np.arange(2), locations, None, limits)
    result = find_districts(data, k_range, seed=0)
    assert np.array_equal(result.model.assign(features), result.labels)
    assert (count_fragments(build_location_graph(locations).edges, result.labels) == 1).all()
    return result


def test_adjacent_locations_are_delaunay_neighbors():
    points = np.random.default_rng(0).normal(size=(500, 2))
    triangles = np.sort(Delaunay(points).simplices).tolist()
    expected = {pair for a, b, c in triangles for pair in ((a, b), (a, c), (b, c))}
    edges = build_location_graph(points).edges
    assert set(map(tuple, edges.tolist())) <= expected
    assert count_fragments(edges, np.zeros(500, int)).tolist() == [1]


def test_values_decide_the_borders_and_k():
    rng = np.random.default_rng(0)
    locations = rng.uniform(-1.7, 1.7, (2500, 2))
    expected = np.digitize(np.hypot(*locations.T), [0.7, 1.3])  # A center, a ring and the rest.
    values = np.array([0, 2, 0.3])[expected] + rng.normal(0, 0.5, 2500)
    labels = run_districts(locations, values, range(2, 100)).labels
    assert labels.max() == 2
    assert adjusted_rand_score(expected, labels) > 0.9


def test_outliers_get_no_tiny_district():
    rng = np.random.default_rng(0)
    values = np.r_[[50, 60, -70], rng.normal(size=597)]
    labels = run_districts(rng.normal(size=(600, 2)), values, range(4, 5)).labels
    assert np.bincount(labels).min() >= 30


def test_large_island_is_a_district_and_small_island_joins_nearest():
    rng = np.random.default_rng(0)
    offsets = np.repeat([[0, 0], [3, 0], [-2, 0]], [400, 150, 10], axis=0)
    locations = offsets + rng.random((560, 2)) * np.repeat([1, 0.5, 0.05], [400, 150, 10])[:, None]
    result = run_districts(locations, rng.normal(size=560), range(3, 4))
    assert np.array_equal(np.flatnonzero(result.labels == result.labels[400]), range(400, 550))
    assert len(set(result.labels[550:])) == result.joined_island_count == 1


@pytest.mark.parametrize("seed", range(4))
def test_districts_satisfy_exact_sizes_or_even_totals(seed):
    rng = np.random.default_rng(seed)
    locations, values = rng.standard_t(4, (900, 2)), rng.normal(size=900)
    labels = run_districts(locations, values, range(6, 7), SizeLimits(150, 150)).labels
    assert np.bincount(labels).tolist() == [150] * 6
    amounts = rng.lognormal(locations[:, 0].clip(-1, 1), 0.3)
    labels = run_districts(locations, values, range(6, 7), SizeLimits(amounts=amounts)).labels
    assert np.bincount(labels, amounts) == pytest.approx(amounts.sum() / 6, rel=0.03)


@pytest.mark.parametrize(("row_count", "k"), [(1, 1), (2, 2), (5, 5), (9, 1), (9, 4)])
def test_few_collinear_locations(row_count, k):
    locations = np.arange(row_count * 1.0).repeat(2).reshape(-1, 2)
    assert run_districts(locations, np.zeros(row_count), range(k, k + 1)).labels.max() == k - 1
