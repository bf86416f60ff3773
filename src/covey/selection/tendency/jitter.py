"""Jitter for tied values, so that rounding, few levels and spikes do not look like clusters."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.selection.tendency.multiscale_dip_test import (
    SIGNIFICANT_Z_SCORE,
    find_most_significant_dip,
)

MAX_ORDINAL_LEVELS = 12
_MIN_SPIKE_FRACTION = 0.02
_MIN_TIE_COUNT = 4  # Values with fewer ties get no jitter.
_MAX_TIED_VALUES = 300
# Beside a spike, a gap counts only among mostly distinct values, with enough on each side.
_MAX_TIED_FRACTION, _MIN_SIDE_COUNT, _MAX_GAP_DENSITY = 0.1, 15, 0.25


def jitter_ties(column: Floats, rng: np.random.Generator) -> Floats:
    """Return `column` with its tied values spread by random noise."""
    values, value_indices, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) < 2 or counts.max() < _MIN_TIE_COUNT:
        return column
    spacings = np.diff(values)
    if len(values) <= MAX_ORDINAL_LEVELS and spacings.max() <= 4 * np.median(spacings):
        return _compute_normal_scores(column, rng)
    tied_values = np.argsort(-counts, kind="stable")[
        : min(_MAX_TIED_VALUES, (counts >= _MIN_TIE_COUNT).sum())
    ]
    tie_counts = counts[tied_values]
    spikes = tied_values[tie_counts > _MIN_SPIKE_FRACTION * len(column)]
    if _has_spike(counts, spikes):
        other_rows = np.flatnonzero(~np.isin(value_indices, spikes))
        tied_count = np.count_nonzero(counts[value_indices[other_rows]] >= _MIN_TIE_COUNT)
        is_continuous = tied_count < _MAX_TIED_FRACTION * len(other_rows)
        threshold = _find_gap(column[other_rows]) if is_continuous else None
        if threshold is None:
            return _compute_normal_scores(column, rng)
        # Normal scores of the whole column would erase a gap that owes nothing to the spike.
        jittered, is_low = np.empty(len(column)), column <= threshold
        for is_on_side in (is_low, ~is_low):
            jittered[is_on_side] = jitter_ties(column[is_on_side], rng)
        return jittered
    # Estimate a value's rounding step as the distance to the nearest value of similar frequency.
    distances = np.abs(values[tied_values, None] - values)
    distances[(distances == 0) | (counts < tie_counts[:, None] / 3)] = np.inf
    rounding_steps = np.zeros(len(values))
    rounding_steps[tied_values] = np.nan_to_num(distances.min(axis=1), posinf=0)
    return column + 0.45 * rounding_steps[value_indices] * rng.normal(size=len(column))


def jitter_and_impute(column: Floats, is_observed: Bools, rng: np.random.Generator) -> None:
    """Jitter the observed values of `column` in place, and draw the others from them."""
    if is_observed.any():
        column[is_observed] = jitter_ties(column[is_observed], rng)
        column[~is_observed] = rng.choice(column[is_observed], (~is_observed).sum())


def find_tied_columns(numbers: Floats) -> Ints:
    """Return the indices of the columns that `jitter_and_impute` can change."""
    ordered = np.sort(numbers.T)
    is_tied = ordered[:, _MIN_TIE_COUNT - 1 :] == ordered[:, : 1 - _MIN_TIE_COUNT]
    return np.flatnonzero(is_tied.any(axis=1) | np.isnan(ordered[:, -1]))


def _find_gap(values: Floats) -> float | None:
    """Return the best two-means threshold of `values` if their density has a deep dip."""
    dip = find_most_significant_dip(values, max(_MIN_SIDE_COUNT, len(values) // 10))
    if dip.z_score < SIGNIFICANT_Z_SCORE or dip.density_ratio > _MAX_GAP_DENSITY:
        return None
    ordered, sizes = np.sort(values), np.arange(1, len(values))
    separations = (ordered - ordered.mean()).cumsum()[:-1] ** 2 / (sizes * sizes[::-1])
    return float(ordered[separations.argmax()])


def _has_spike(counts: Ints, candidates: Ints) -> bool:
    """Return whether a count far exceeds all others or, at either end, its neighbor's."""
    endpoint_neighbors = {0: 1, len(counts) - 1: len(counts) - 2}
    for value in candidates:
        threshold = (
            counts[endpoint_neighbors[value]] * 1.5
            if value in endpoint_neighbors
            else np.delete(counts, value).max() * 3
        )
        if counts[value] > threshold + 2 * np.sqrt(counts[value]):
            return True
    return False


def _compute_normal_scores(column: Floats, rng: np.random.Generator) -> Floats:
    """Map ranks to normal quantiles with the column's mean and variance. Ties break at random."""
    scores = np.empty(len(column))
    scores[np.lexsort((rng.random(len(column)), column))] = compute_normal_quantiles(len(column))
    return column.mean() + column.std() * scores


@lru_cache(maxsize=4)
def compute_normal_quantiles(count: int) -> Floats:
    """Return evenly spaced standard normal quantiles, without SciPy's import time."""
    return np.fromiter(map(NormalDist().inv_cdf, (np.arange(count) + 0.5) / count), np.float64)
