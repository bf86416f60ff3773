import numpy as np

from covey.evaluation.label_comparison import compute_cluster_overlaps, match_clusters


def test_matching_is_one_to_one_and_excludes_noise():
    labels_a, labels_b = np.array([0, 0, 0, 1, 1, -1, 2]), np.array([1, 1, 1, 1, 0, 0, -1])
    overlaps = compute_cluster_overlaps(labels_a, labels_b)
    assert list(zip(*overlaps, strict=True)) == [(0, 1, 3 / 4), (1, 0, 1 / 3), (1, 1, 1 / 5)]
    assert match_clusters(overlaps) == {0: 1, 1: 0}
    assert match_clusters(overlaps, 0.4) == {0: 1}
    assert match_clusters(
        compute_cluster_overlaps(labels_a, labels_b, np.array([0, 0, 0, 5.0, 1, 1, 1]))
    ) == {1: 1}


def test_matching_scales_to_one_cluster_per_row():
    permutation = np.random.default_rng(0).permutation(200_000)
    assert match_clusters(compute_cluster_overlaps(np.arange(200_000), permutation)) == dict(
        enumerate(permutation)
    )
