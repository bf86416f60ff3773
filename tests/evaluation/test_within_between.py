import numpy as np
import pytest
from scipy.spatial.distance import cdist

from covey.errors import InputError
from covey.evaluation.internal_indices import within_between
from tests.naive.partitions import compute_within_cluster_distance


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "precomputed"])
def test_scatter_matches_naive_pair_sums(metric):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(700, 3)), rng.integers(3, size=700)
    labels = rng.choice(["a", "b", "c"], 700)
    if metric == "precomputed":
        points = distances = cdist(points, points) + np.eye(700)
    else:
        distances = cdist(points, points, metric)
    scatter = within_between(points, labels, metric=metric, sample_weight=weights)
    assert scatter.within == pytest.approx(
        compute_within_cluster_distance(distances, weights, labels)
    )
    assert sum(scatter) == pytest.approx(
        compute_within_cluster_distance(distances, weights, np.zeros(700))
    )


def test_scatter_matches_known_values():
    assert within_between([[0], [1], [10]], [0, 0, 1]) == (1, 19)
    with pytest.raises(InputError, match="labels must have shape"):
        within_between([[0], [1]], [0])
