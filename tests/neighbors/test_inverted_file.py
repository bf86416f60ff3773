import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.data import generate_clusters, generate_embeddings
from covey import InputError
from covey.neighbors import inverted_file
from covey.neighbors.inverted_file import find_approximate_neighbors

RNG = np.random.default_rng(0)
NORMAL_POINTS = RNG.normal(size=(4000, 10))
INPUTS = {
    "clusters": generate_clusters(4000, 30, 8)[0],
    "embeddings": generate_embeddings(4000, 60, 20)[0].astype(np.float64),
    "one Gaussian": NORMAL_POINTS,
    "large offset": NORMAL_POINTS + 1e9,
    "distant clusters": NORMAL_POINTS + 1e9 * (np.arange(4000) % 3)[:, None],
    "extreme outlier": np.vstack([NORMAL_POINTS, np.full(10, 1e30)]),
    "huge": NORMAL_POINTS * 1e120,
    "ties and duplicates": RNG.integers(2, size=(4000, 9)).astype(np.float64),
    "identical rows": np.ones((600, 8)),
    "few rows": NORMAL_POINTS[:11],
}


def compute_recall(points, result):
    """Check the form of `result`, and return its recall. A tied neighbor is correct."""
    indices, distances, _ = result
    exact = cdist(points, points)
    np.testing.assert_array_equal(indices[:, 0], np.arange(len(points)))
    assert indices.min() >= 0 and np.diff(np.sort(indices)).all()
    assert (np.diff(distances) >= 0).all()
    actual = np.take_along_axis(exact, indices, axis=1)
    np.testing.assert_allclose(distances, actual, rtol=1e-4)
    radii = np.partition(exact, indices.shape[1] - 1)[:, indices.shape[1] - 1, None]
    return (actual[:, 1:] <= radii).mean()


@pytest.mark.parametrize("name", INPUTS)
def test_recall_is_high_and_estimated_accurately(name):
    result = find_approximate_neighbors(INPUTS[name], 11)
    recall = compute_recall(INPUTS[name], result)
    assert recall > 0.92 and result.recall == pytest.approx(recall, abs=0.025)


def test_short_lists_fall_back_to_exact_search(monkeypatch):
    monkeypatch.setattr(inverted_file, "_MIN_ROWS_PER_LIST", 8)
    monkeypatch.setattr(inverted_file, "_MAX_PROBES", 1)
    points = NORMAL_POINTS[:400]
    assert compute_recall(points, find_approximate_neighbors(points, 60)) == 1


def test_probe_limit_lowers_reported_recall(monkeypatch):
    monkeypatch.setattr(inverted_file, "_MAX_PROBES", 1)
    result = find_approximate_neighbors(NORMAL_POINTS, 11)
    assert result.recall < 0.7
    assert result.recall == pytest.approx(compute_recall(NORMAL_POINTS, result), abs=0.05)


def test_result_is_invariant_to_thread_count(monkeypatch):
    points, results = generate_clusters(9000, 20, 5)[0], []
    for thread_count in ("1", "5"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(find_approximate_neighbors(points, 16))
    np.testing.assert_equal(*results)


def test_oversized_search_is_rejected(monkeypatch):
    monkeypatch.setenv("COVEY_MEMORY_MB", "500")
    with pytest.raises(InputError, match="Decrease n_neighbors"):
        find_approximate_neighbors(np.zeros((30_000, 8)), 20_000)
