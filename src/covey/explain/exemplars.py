"""Dispersion around each cluster mean: exemplar rows and scattered clusters."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.explain.stratified_sample import StratifiedSample
from covey.methods.microaggregation import compute_cluster_means

_MAX_ELEMENTS, _MIN_SAMPLED_ROWS_PER_CLUSTER = 2_000_000, 50
_MIN_SCATTERED_ROWS = 10
# Thresholds for a scattered cluster, on its variance and its mean's offset from the grand mean.
_MIN_VARIANCE_RATIO_TO_TABLE = 0.95
_MIN_VARIANCE_RATIO_TO_OTHERS = 1.5
_MAX_SQUARED_OFFSET_RATIO = 0.25


@dataclass(frozen=True)
class ClusterDispersion:
    central_rows: list[Ints]  # Per cluster, by missing count and then by distance to the mean.
    relative_stds: Floats  # Standard deviation of each cluster over that of the table.
    is_scattered: Bools  # A background cluster of outliers, typical of mixture models.


def compute_dispersion(
    features: Features, sample: StratifiedSample, allows_nonconvex: bool
) -> ClusterDispersion:
    """Measure dispersion. If `allows_nonconvex`, none is scattered: it could be a ring."""
    sample = sample.draw_subsample(
        _MAX_ELEMENTS // features.encoded_width, _MIN_SAMPLED_ROWS_PER_CLUSTER
    )
    sampled, k = features.take_rows(sample.rows), sample.k
    means = compute_cluster_means(sampled.embedded, sample.labels, sample.weights, k + 1)
    squared_distances = ((sampled.embedded - means[sample.labels]) ** 2).sum(axis=1)
    missing_counts = np.isnan(sampled.numbers).sum(axis=1) + (sampled.codes < 0).sum(axis=1)
    counts, fractions, sums_of_squares = (
        np.bincount(sample.labels, weights, k + 1)
        for weights in (None, sample.weights, sample.weights * squared_distances)
    )
    central_rows = np.split(
        sample.rows[np.lexsort((squared_distances, missing_counts, sample.labels))],
        counts.cumsum(dtype=int),
    )
    variances = sums_of_squares / fractions.clip(1e-300)
    squared_offsets = ((means - fractions @ means) ** 2).sum(axis=1)
    ratios = variances / (fractions @ (variances + squared_offsets) or 1)
    is_scattered = (
        (ratios > _MIN_VARIANCE_RATIO_TO_TABLE)
        & (squared_offsets < _MAX_SQUARED_OFFSET_RATIO * variances)
        & (counts >= _MIN_SCATTERED_ROWS)
    )
    other_variances = (sums_of_squares[:k].sum() - sums_of_squares) / (
        fractions[:k].sum() - fractions
    ).clip(1e-300)
    is_scattered &= (
        (variances > _MIN_VARIANCE_RATIO_TO_OTHERS * other_variances)
        & (k > 1)
        & (not allows_nonconvex)
    )
    return ClusterDispersion(central_rows[:k], np.sqrt(ratios[:k]), is_scattered[:k])
