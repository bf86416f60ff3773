"""A test for two clusters that overlap too much to leave a dip.

Kurtosis minus squared skewness is 3 for a Gaussian and 1 for two points (Pearson's inequality).
Along the discriminant, it must be lower than in a Gaussian copula with the same marginals.
"""

import math

import numpy as np

from covey.compute.arrays import Floats
from covey.selection.tendency.boundary_sample import BoundarySample
from covey.selection.tendency.discriminant import score_cluster_pair
from covey.selection.tendency.multiscale_dip_test import NO_DIP, DensityDip

_MODEL_ERROR = 0.08  # A floor on the standard error, since no table is exactly a Gaussian copula.
_Z_SCORE_PENALTY = 1.5  # The labels were chosen to look bimodal.
# With more rows the dip tests have enough power, and this one would detect curved continua.
_MAX_ROW_COUNT = 1500
_BANDWIDTH = 0.25  # In standard deviations.


def measure_bimodality(sample: BoundarySample) -> DensityDip:
    """Test the two clusters of `sample`. The density ratio is relative to the copula."""
    if sample.get_null_points is None or len(sample.labels) > _MAX_ROW_COUNT:
        return NO_DIP
    replicates = score_cluster_pair(sample, 0, 1, with_null=True)
    positions = np.array([np.append(scores.first, scores.second) for scores in replicates])
    null_positions = np.concatenate([scores.null_prism for scores in replicates])
    if not min(positions.std(), null_positions.std()) > 0:
        return NO_DIP
    noise_variance = np.mean([scores.level_spacing for scores in replicates]) ** 2 / 4
    observed = compute_pearson_excess(positions, noise_variance)
    expected = min(compute_pearson_excess(null_positions, noise_variance), 2)
    standard_error = math.sqrt(6 / len(sample.labels) + _MODEL_ERROR**2)
    z_score = (expected / max(observed, 1e-3) - 1) / standard_error - _Z_SCORE_PENALTY
    boundary = np.quantile(positions, sample.sizes[0] / len(sample.labels))
    density, null_density = (
        np.exp(-(((values - boundary) / (_BANDWIDTH * positions.std())) ** 2) / 2).mean()
        for values in (positions, null_positions)
    )
    return DensityDip(z_score, float(density / null_density)) if density < null_density else NO_DIP


def compute_pearson_excess(positions: Floats, noise_variance: float) -> float:
    """Return kurtosis - skewness² - 1 of `positions` plus Gaussian noise."""
    centered = positions - positions.mean()
    squares = centered**2
    variance = squares.mean() + noise_variance
    fourth_cumulant = (squares**2).mean() - 3 * squares.mean() ** 2
    return float(2 + fourth_cumulant / variance**2 - (squares * centered).mean() ** 2 / variance**3)
