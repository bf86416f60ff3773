import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from covey.errors import InputError
from covey.evaluation.n_clusters import bic_curve, gap_statistic
from tests.datasets import generate_blobs


def test_gap_statistic_selects_k_for_blobs_and_uniform_data():
    assert gap_statistic(generate_blobs()[0], range(1, 7)).best_k == 3
    uniform_curve = gap_statistic(np.random.default_rng(0).random((400, 1)), range(1, 5))
    assert uniform_curve.best_k == 1 and np.abs(uniform_curve.gaps).max() < 0.15


def test_bic_matches_sklearn():
    points = generate_blobs()[0]
    curve = bic_curve(points, [1, 3, 5])
    expected = [GaussianMixture(k, random_state=0).fit(points).bic(points) for k in (1, 3)]
    np.testing.assert_allclose(curve.bic[:2], expected, rtol=2e-3)
    assert curve.best_k == 3 and (curve.icl >= curve.bic).all()


@pytest.mark.parametrize("compute_curve", [gap_statistic, bic_curve])
def test_invalid_input_is_rejected(compute_curve):
    for points, ks in [(np.eye(4), [5]), (np.eye(4), []), (np.ones(4), None)]:
        with pytest.raises(InputError):
            compute_curve(points, ks)
