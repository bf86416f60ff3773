"""A weighted row sample, stratified so that every cluster has enough rows to describe it."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints

_TARGET_ROW_COUNT, _MIN_ROWS_PER_CLUSTER = 20_000, 200


@dataclass(frozen=True)
class StratifiedSample:
    rows: Ints
    labels: Ints  # From 0 to k - 1, and k for noise.
    weights: Floats  # Inverse-probability weights that sum to 1.
    k: int

    def cross_tabulate(
        self, codes: Ints, code_count: int, indices: Ints | slice = slice(None)
    ) -> Floats:
        """Return the weight by code and by cluster or noise, of shape (code_count, k + 1)."""
        flat_indices = codes[indices] * (self.k + 1) + self.labels[indices]
        totals = np.bincount(flat_indices, self.weights[indices], code_count * (self.k + 1))
        return totals.reshape(code_count, -1).astype(np.float64, copy=False)

    def draw_subsample(self, row_count: int, min_per_cluster: int) -> StratifiedSample:
        """Draw about `row_count` rows, and about `min_per_cluster` or more of each cluster."""
        is_drawn, probabilities = _draw_inclusion_mask(
            self.labels, self.k, row_count, min_per_cluster, seed=1
        )
        weights = self.weights[is_drawn] / probabilities[is_drawn]
        return StratifiedSample(
            self.rows[is_drawn], self.labels[is_drawn], weights / weights.sum(), self.k
        )


def draw_stratified_sample(labels: Ints, k: int, weights: Floats | None) -> StratifiedSample:
    strata = np.where(labels < 0, k, labels)
    is_drawn, probabilities = _draw_inclusion_mask(
        strata, k, _TARGET_ROW_COUNT, _MIN_ROWS_PER_CLUSTER, seed=0
    )
    rows = np.flatnonzero(is_drawn if weights is None else is_drawn & (weights > 0))
    sample_weights = (1 if weights is None else weights[rows]) / probabilities[rows]
    return StratifiedSample(
        rows, strata[rows].astype(np.int64), sample_weights / sample_weights.sum(), k
    )


def _draw_inclusion_mask(
    strata: Ints, k: int, row_count: int, min_per_cluster: int, seed: int
) -> tuple[Bools, Floats]:
    """Return the Poisson-sampling mask and each row's inclusion probability."""
    sizes = np.bincount(strata, minlength=k + 1)
    rates = np.maximum(row_count / len(strata), min_per_cluster / sizes.clip(1))
    probabilities = np.minimum(1, rates)[strata]
    is_drawn = np.random.default_rng(seed).random(len(strata), np.float32) < probabilities
    return is_drawn, probabilities
