import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.base import FitRequest
from covey.methods.density.density_peaks import build_peak_hierarchy, fit
from covey.methods.density.multiscale_density import estimate_multiscale_density
from covey.utils.sampling import sample_rows
from tests.datasets import generate_blobs, generate_rings
from tests.naive import peaks as naive


@pytest.mark.parametrize("feature_count", [1, 2, 6])
def test_edges_lie_between_relative_neighborhood_and_gabriel_graphs(feature_count):
    density = estimate_multiscale_density(generate_blobs(feature_count=feature_count)[0], seed=0)
    edges = set(map(tuple, density.edges.tolist()))
    assert naive.find_relative_neighbors(density.centers) <= edges
    assert edges <= naive.find_gabriel_neighbors(density.centers)


def test_each_count_column_uses_one_radius():
    points = generate_blobs()[0]
    density = estimate_multiscale_density(points, seed=0)
    probes = np.vstack([density.centers, density.centers[density.edges].mean(axis=1)])
    distances = np.pad(
        np.sort(cdist(probes, points)), ((0, 0), (1, 1)), constant_values=(0, np.inf)
    )
    counts = np.vstack([density.center_counts, density.edge_counts]).astype(int)
    max_inside = np.take_along_axis(distances, counts, axis=1).max(axis=0)
    min_outside = np.take_along_axis(distances, counts + 1, axis=1).min(axis=0)
    assert (max_inside <= min_outside).all() and (np.diff(max_inside) > 0).all()


def test_prominence_matches_naive():
    density = estimate_multiscale_density(generate_blobs(separation=4)[0], seed=0)
    peaks = build_peak_hierarchy(density, min_size=1)
    for k in range(2, 30):
        labels = peaks.cut(k)
        assert labels.max() == k - 1
        is_in_basin = labels == labels[peaks.merges[k - 2, 0]]
        assert peaks.prominence[k - 2] == pytest.approx(
            naive.compute_prominence(density, is_in_basin)
        )


@pytest.mark.parametrize(
    ("points", "truth"), [generate_blobs(), generate_blobs(feature_count=9), generate_rings(2000)]
)
def test_peaks_infers_k_and_reproduces_training_labels(points, truth):
    features = Features.from_numbers(points)
    result = fit(features, FitRequest())
    assert adjusted_rand_score(truth, result.labels) > 0.99
    np.testing.assert_array_equal(result.model.assign(features), result.labels)
    assert fit(features, FitRequest(k=5)).k == 5


def test_single_gaussian_has_one_peak_and_excessive_k_raises():
    features = Features.from_numbers(generate_blobs([900])[0])
    assert fit(features, FitRequest()).k == 1
    with pytest.raises(InputError, match="at most"):
        fit(features, FitRequest(k=800))


def test_sample_is_weight_proportional_without_replacement():
    weights = np.tile([0.0, 1, 3], 20_000)
    rows = sample_rows(len(weights), weights, 4000, seed=0)
    assert len(set(rows.tolist())) == 4000
    np.testing.assert_allclose(np.bincount(rows % 3) / 4000, [0, 0.25, 0.75], atol=0.02)
    np.testing.assert_array_equal(rows, sample_rows(len(weights), weights * 1e6, 4000, seed=0))
