"""Cross-validated scores along the linear discriminant of two clusters.

Each row of the two clusters is scored by a discriminant fitted without it: leave-one-out ridge
regression, in closed form. Time is O(rows x components²).
"""

from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.selection.tendency.boundary_sample import BoundarySample

_NEARBY_CLUSTER_COUNT = 10
_COVARIANCE_SHRINKAGE = 0.1
_MAX_LEVERAGE = 0.99


class DiscriminantScores(NamedTuple):
    """Positions along the discriminant, increasing from the first cluster to the second."""

    first: Floats
    second: Floats
    # The rows, of any cluster, in the prism that extends the boundary along the line between the
    # means. The two clusters alone would show a dip wherever they narrow toward their boundary.
    prism: Floats
    null_prism: Floats  # Empty unless requested.
    level_spacing: float


def score_cluster_pair(
    sample: BoundarySample, first: int, second: int, with_null: bool
) -> list[DiscriminantScores]:
    """Return the scores of each replicate."""
    distances = np.linalg.norm(sample.means - sample.means[[first, second]].mean(axis=0), axis=1)
    distances[[first, second]] = -2, -1
    nearby = np.argsort(distances)[:_NEARBY_CLUSTER_COUNT]
    row_indices = np.concatenate([sample.members[cluster] for cluster in nearby])
    null_points = (
        sample.get_null_points() if with_null and sample.get_null_points else sample.means[:0]
    )
    return [
        _score_rows(sample, nearby, points[row_indices], null_points)
        for points in sample.replicates
    ]


def _score_rows(
    sample: BoundarySample, nearby: Ints, rows: Floats, null_points: Floats
) -> DiscriminantScores:
    """Score the `rows` of the `nearby` clusters, of which the first two are under test."""
    pair_sizes = sample.sizes[nearby[:2]]
    pair_size, sides = pair_sizes.sum(), np.repeat([0, 1], pair_sizes)
    center = rows[:pair_size].mean(axis=0)
    rows, means = rows - center, sample.means[nearby] - center
    pair, identity = rows[:pair_size], np.eye(len(center))
    residuals = pair - means[sides]
    within_scatter = residuals.T @ residuals
    # Without the first term, one categorical column that matches the labels takes all the weight.
    penalty = pair_size * sample.level_covariance
    penalty += (np.trace(within_scatter) / pair_size + 1e-9) * identity
    inverse = np.linalg.inv(pair.T @ pair + penalty)
    targets = sides - sides.mean()
    direction = inverse @ (targets @ pair)
    scores = rows @ direction
    leverages = np.minimum(((pair @ inverse) * pair).sum(axis=1) + 1 / pair_size, _MAX_LEVERAGE)
    scores[:pair_size] = (scores[:pair_size] - leverages * targets) / (1 - leverages)

    shrinkage = _COVARIANCE_SHRINKAGE * np.trace(within_scatter) / len(center) * identity
    coefficients = np.linalg.solve(within_scatter + penalty + shrinkage, means.T)
    null_rows = null_points - center
    return DiscriminantScores(
        scores[: pair_sizes[0]],
        scores[pair_sizes[0] : pair_size],
        scores[_select_prism(rows, means, coefficients)],
        (null_rows @ direction)[_select_prism(null_rows, means, coefficients)],
        sample.compute_level_spacing(direction),
    )


def _select_prism(rows: Floats, means: Floats, coefficients: Floats) -> Bools:
    """Select the rows that, moved onto the boundary, are nearest to one of the first two means."""
    step = (means[1] - means[0]) @ coefficients
    affinities = rows @ coefficients - (means * coefficients.T).sum(axis=1) / 2
    shifts = (affinities[:, 1] - affinities[:, 0]) / (step[1] - step[0] or 1)
    return (affinities - np.outer(shifts, step)).argmax(axis=1) < 2
