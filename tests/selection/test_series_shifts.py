import numpy as np
import pytest

import covey
from covey.selection.series_shifts import align_series

IS_ODD = np.arange(200)[:, None] % 2


def generate_peaks(centers, widths=8):
    noise = np.random.default_rng(1).normal(0, 0.03, (200, 40))
    return np.exp(-((np.arange(40) - centers) ** 2) / widths) + noise


@pytest.fixture(scope="module")
def centers():
    return np.random.default_rng(0).uniform(8, 32, (200, 1))


def test_alignment_recovers_fractional_lags(centers):
    lags, aligned = align_series(generate_peaks(centers))
    errors = (lags - (centers[:, 0] - centers[0, 0]) + 20) % 40 - 20
    assert errors.std() < 0.1
    assert aligned.std(axis=0).max() < 0.05


@pytest.mark.parametrize(
    "options",
    [{"method": "kmeans", "series": True}, {"method": "kmedoids", "metric": "dtw", "window": 3}],
)
def test_only_separate_lags_are_clusters(centers, options):
    assert covey.cluster(generate_peaks(centers), 6, **options).summary()["verdict"] == "none"
    two_times = generate_peaks(10 + 12 * IS_ODD + centers / 6)
    assert covey.cluster(two_times, 2, **options).summary()["verdict"] == "distinct"


def test_shifted_shapes_that_differ_stay_distinct(centers):
    result = covey.cluster(generate_peaks(centers, 5 + 8 * IS_ODD), 2, "kmedoids", metric="dtw")
    assert result.summary()["verdict"] == "distinct"
