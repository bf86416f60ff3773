"""Tied log-densities stay accurate at any distance between the components."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from covey.methods.mixture.column_blocks import ColumnBlock, MixtureRows
from covey.methods.mixture.gaussian_full import FullGaussian


@pytest.mark.parametrize("offset", [0, 1e3, 1e12, 1e20])
def test_log_densities_match_scipy(offset):
    rng, labels = np.random.default_rng(0), np.arange(200) % 5
    means, covariance = rng.normal(size=(5, 24)), np.eye(24) + 0.3
    means[:3, 0] += offset
    points = means[labels] + rng.normal(size=(200, 24))
    no_codes = np.empty((200, 0), np.int32)
    block = ColumnBlock(MixtureRows(points, np.empty((200, 0)), no_codes, np.empty(0, np.int64)))
    scores = np.zeros((5, block.padded_length))
    FullGaussian(means, np.tile(covariance, (5, 1, 1)), tied=True).add_log_densities(block, scores)
    expected = [multivariate_normal(mean, covariance).logpdf(points) for mean in means]
    np.testing.assert_allclose(scores[:, :200], expected, rtol=1e-9)
