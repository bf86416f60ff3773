import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

from covey.distances import symmetric_matrix
from covey.distances.metric import build_space
from covey.distances.symmetric_matrix import PrecomputedDistances


@pytest.mark.parametrize("row_count", [1, 2, 63, 64, 65, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_square_matrix_matches_scipy(row_count, dtype, monkeypatch):
    monkeypatch.setattr(symmetric_matrix, "_WORK_PER_CALL", 0)
    rows = np.random.default_rng(0).normal(size=(row_count, 5)).astype(dtype)
    expected = squareform(distances := pdist(rows))
    actual = symmetric_matrix.compute_square_matrix(build_space(rows))[:, :row_count]
    assert_allclose(actual, expected, rtol=10 * np.finfo(dtype).eps)
    for precomputed in (
        PrecomputedDistances.from_condensed(distances, row_count),
        PrecomputedDistances.from_square(np.triu(expected)),
    ):
        assert_array_equal(
            symmetric_matrix.expand_to_square_matrix(precomputed)[:, :row_count], expected
        )
    assert symmetric_matrix.is_symmetric(expected)
    expected[-1, row_count // 3] += 1
    assert symmetric_matrix.is_symmetric(expected) == (row_count == 1)


def test_max_matrix_rows_respects_memory_budget(monkeypatch):
    rows = np.broadcast_to(0.0, (100_000, 1000))
    assert 8 * symmetric_matrix.get_max_matrix_rows(rows) ** 2 < 540e6
    monkeypatch.setenv("COVEY_MEMORY_MB", "100")
    assert 8 * symmetric_matrix.get_max_matrix_rows(rows) ** 2 <= 50e6
