import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from covey import InputError
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix, find_nearest
from tests.naive import distances as naive

METRICS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation", "hamming"]


def compute_self_distances(rows, metric):
    space = build_space(rows, metric)
    return compute_distance_matrix(space, space)


def make_mixed_features(rng, row_count=40):
    numbers, codes = (
        rng.normal(size=(row_count, 2)),
        rng.integers(-1, 3, (row_count, 2), dtype=np.int32),
    )
    numbers[rng.random(numbers.shape) < 0.3] = np.nan
    weights, frequencies = np.array([0.5, 2.0]), np.full(6, 1 / 3)
    return Features(numbers, codes, np.array([3, 3]), weights, np.ones(2), np.zeros(2), frequencies)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", [(1, 3), (67, 4), (131, 19)])
def test_matrix_and_nearest_match_scipy(metric, dtype, shape):
    rng = np.random.default_rng(0)
    rows, others = (rng.normal(size=(n, shape[1])).round(1).astype(dtype) for n in (shape[0], 150))
    space = build_space(others, metric)
    actual = compute_distance_matrix(space.metric.transform(rows), space)
    tolerance = 1e-4 if dtype == np.float32 else 1e-12
    # Constant rows are uncorrelated.
    expected = np.nan_to_num(cdist(rows, others, metric), nan=1)
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    nearest, distances = find_nearest(space.metric.transform(rows), space)
    np.testing.assert_array_equal(nearest, actual.argmin(axis=1))
    np.testing.assert_array_equal(distances, actual.min(axis=1))


def test_great_circle_matches_scikit_learn():
    coordinates = np.radians(np.random.default_rng(1).uniform([-90, -180], [90, 360], (90, 2)))
    coordinates[0] = np.float32([np.pi / 2, 2 * np.pi])  # Both round up.
    np.testing.assert_allclose(
        compute_self_distances(coordinates, "great-circle"), haversine_distances(coordinates)
    )


def test_zero_row_has_cosine_distance_one():
    rows = np.array([[0.0, 0], [1, 2], [-3, 1]])
    np.testing.assert_allclose(
        compute_self_distances(rows, "cosine"), cosine_distances(rows), atol=1e-15
    )


def test_gower_skips_missing_values():
    features = make_mixed_features(np.random.default_rng(2))
    expected = naive.compute_gower_matrix(
        features.numbers, features.codes, np.array([1, 1, 0.5, 2])
    )
    np.testing.assert_allclose(compute_self_distances(features, "gower"), expected)


def test_gower_ranges_ignore_zero_weight_rows():
    space = build_space(np.array([[0.0], [1], [4], [100]]), "gower", np.array([1, 1, 1, 0]))
    assert compute_distance_matrix(space, space)[0, 1] == 0.25


def test_embedding_adds_column_weight_per_mismatch():
    features = make_mixed_features(np.random.default_rng(3), 200)
    complete = features.take_rows(~np.isnan(features.numbers).any(1) & (features.codes >= 0).all(1))
    mismatches = (complete.codes[:, None] != complete.codes[None]) @ complete.code_weights
    expected = cdist(complete.numbers, complete.numbers, "sqeuclidean") + mismatches
    np.testing.assert_allclose(
        compute_self_distances(complete, "sqeuclidean"), expected, atol=1e-12
    )


def test_precomputed_lookup_follows_row_selection():
    precomputed = np.random.default_rng(4).random((70, 70))
    space = build_space(precomputed, "precomputed")
    actual = compute_distance_matrix(space.take_rows([5, 2]), space.take_rows([69, 0, 3]))
    np.testing.assert_array_equal(actual, precomputed[np.ix_([5, 2], [69, 0, 3])])


def test_offset_and_large_float32_values_keep_precision():
    rows = np.array([[0, 0], [3, 4]], np.float32)
    assert compute_self_distances(rows + 2**23, "euclidean")[0, 1] == 5
    assert compute_self_distances(rows * 2.0**100, "euclidean")[0, 1] == 5 * 2.0**100


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        ([[np.nan]], "euclidean", "NaN"),
        ([[1e200]], "euclidean", "Rescale"),
        ([[1.0]], "mahalanobis", "mahalanobis"),
        ([[1.0, 2, 3]], "haversine", "latitude"),
        ([[51.5, -0.1]], "haversine", r"51\.5 .* numpy\.radians"),
        ([[1.3, 103.8]], "haversine", r"103\.8.* numpy\.radians"),
        ([[1.0, 2]], "precomputed", "square"),
    ],
)
def test_invalid_input_error_names_cause(rows, metric, message):
    with pytest.raises(InputError, match=message):
        build_space(np.array(rows), metric)


def test_matrix_over_memory_budget_is_rejected(monkeypatch):
    monkeypatch.setenv("COVEY_MEMORY_MB", "100")
    with pytest.raises(InputError, match=r"20\.0 GB"):
        compute_self_distances(np.zeros((50_000, 1)), "euclidean")
