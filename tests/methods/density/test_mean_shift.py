import numpy as np
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey import InputError, MeanShift
from tests.naive import density as naive


@pytest.mark.parametrize("feature_count", [1, 2, 15, 16])
def test_seed_convergence_matches_naive(feature_count):
    points, _ = generate_clusters(3000, feature_count, 3)
    bandwidth = 1.5 * feature_count**0.5
    for seed in points[:3]:
        model = MeanShift(bandwidth=bandwidth, seeds=[seed]).fit(points)
        np.testing.assert_allclose(
            model.cluster_centers_[0], naive.shift_to_mode(points, seed, bandwidth)
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": 1.5, "bin_seeding": True},
        {"bandwidth": 1.5, "bin_seeding": True, "min_bin_freq": 4, "cluster_all": False},
        {"bandwidth": 2, "bin_seeding": True, "max_iter": 1},
    ],
)
def test_mean_shift_matches_scikit_learn(options):
    points, _ = generate_clusters(150, 2, 4)
    model, reference = MeanShift(**options).fit(points), cluster.MeanShift(**options).fit(points)
    np.testing.assert_allclose(model.cluster_centers_, reference.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, reference.labels_)
    assert model.n_iter_ == reference.n_iter_


def test_sampled_bandwidth_approximates_exact():
    points, _ = generate_clusters(5000, 2, 4)
    exact = np.mean([np.sort(np.linalg.norm(points - point, axis=1))[1499] for point in points])
    assert MeanShift(bin_seeding=True).fit(points).bandwidth_ == pytest.approx(exact, rel=0.02)


def test_bandwidth_is_positive_with_duplicate_rows():
    model = MeanShift().fit(np.repeat([[0.0], [4.0], [10.0]], 50, axis=0))
    assert model.bandwidth_ == 2
    assert model.cluster_centers_.ravel().tolist() == [10, 4, 0]


def test_bin_seeding_works_in_high_dimensions():
    points, truth = generate_clusters(1500, 60, 4, separation=1)
    labels = MeanShift(bandwidth=9, bin_seeding=True).fit_predict(points)
    assert adjusted_rand_score(truth, labels) > 0.95


def test_invalid_seeds_raise():
    with pytest.raises(InputError, match="any seed"):
        MeanShift(bandwidth=1, seeds=[[50.0]]).fit([[0.0], [1.0]])
    with pytest.raises(InputError, match="columns"):
        MeanShift(seeds=[[0.0, 1.0]]).fit([[0.0], [1.0]])


def test_default_bandwidth_does_not_split_small_blobs():
    points = np.random.default_rng(0).normal(size=(150, 2)) + np.tile(
        [[0, 0], [9, 0], [4, 8]], (50, 1)
    )
    assert covey.cluster(points, method="meanshift").k == 3
