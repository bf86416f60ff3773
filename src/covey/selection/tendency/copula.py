"""A Gaussian copula with a table's marginals and correlations: a null model without clusters.

Thresholding correlated Gaussians piles rows up at both ends of a factor, so a projection of many
binary or ordinal columns can be bimodal without any clusters. The null shows by how much.
"""

import math
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.selection.tendency.jitter import MAX_ORDINAL_LEVELS, compute_normal_quantiles

_HERMITE_TERM_COUNT, _NEWTON_ITERATIONS = 8, 5
# A small table cannot tell two classes from one factor with loadings near 1. Classes are the more
# plausible, so a discrete column has a prior uniqueness, which fades as the rows increase.
_PRIOR_UNIQUENESS, _PRIOR_ROW_COUNT = 0.15, 450


def simulate_gaussian_copula(
    sample: Features, order_by: Floats, row_count: int, rng: np.random.Generator
) -> Features:
    """Draw `row_count` rows. Category levels are ordered by their mean of `order_by`."""
    numeric_count = sample.numbers.shape[1]
    values = np.vstack([sample.embedded[:, :numeric_count].T, sample.codes.T]).astype(np.float64)
    quantiles = compute_normal_quantiles(len(sample))
    scores, sorted_scores = np.empty_like(values), np.empty_like(values)
    for index, column in enumerate(values):
        keys = column
        if index >= numeric_count:
            levels = column.astype(np.int64) + 1
            keys = (np.bincount(levels, order_by) / np.maximum(np.bincount(levels), 1))[levels]
        order = np.argsort(keys)
        ranks = np.append(0, (np.diff(keys[order]) > 0).cumsum())
        mean_scores = (np.bincount(ranks, quantiles) / np.bincount(ranks))[ranks]
        sorted_scores[index] = mean_scores / (mean_scores.std() if ranks[-1] else np.inf)
        scores[index, order], values[index] = sorted_scores[index], column[order]
    loadings = _fit_loadings(
        scores @ scores.T / len(sample), _compute_hermite_coefficients(sorted_scores, quantiles)
    )
    is_discrete = (np.diff(sorted_scores) > 0).sum(axis=1) < MAX_ORDINAL_LEVELS
    min_uniqueness = _PRIOR_UNIQUENESS * min(1, _PRIOR_ROW_COUNT / len(sample))
    max_norms = np.sqrt(1 - min_uniqueness * is_discrete)
    loadings /= np.maximum(1, np.linalg.norm(loadings, axis=1) / max_norms)[:, None]
    uniqueness = np.maximum(1 - (loadings**2).sum(axis=1, keepdims=True), 0)
    latent = loadings @ rng.normal(size=(loadings.shape[1], row_count))
    latent += np.sqrt(uniqueness) * rng.normal(size=latent.shape)
    positions = np.arange(row_count) * len(sample) // row_count + len(sample) // (2 * row_count)
    simulated = np.empty_like(latent)
    np.put_along_axis(simulated, np.argsort(latent), values[:, positions], axis=1)
    return replace(
        sample,
        numbers=np.ascontiguousarray(simulated[:numeric_count].T),
        codes=np.ascontiguousarray(simulated[numeric_count:].T, np.int32),
    )


def _compute_hermite_coefficients(sorted_scores: Floats, quantiles: Floats) -> Floats:
    """Expand each column's step function of a standard normal in orthonormal polynomials."""
    thresholds = (quantiles[1:] + quantiles[:-1]) / 2
    densities = np.exp(-(thresholds**2) / 2) / math.sqrt(2 * math.pi)
    polynomials = np.polynomial.hermite_e.hermevander(thresholds, _HERMITE_TERM_COUNT - 1)
    norms = np.sqrt(np.arange(1, _HERMITE_TERM_COUNT + 1).cumprod())
    return (np.diff(sorted_scores) * densities) @ polynomials / norms


def _fit_loadings(correlations: Floats, coefficients: Floats) -> Floats:
    """Invert Mehler's formula for the latent correlations, and return their factor loadings."""
    latent = correlations.copy()
    for _ in range(_NEWTON_ITERATIONS):
        value, slope = np.zeros_like(latent), np.zeros_like(latent)
        for term in coefficients.T[::-1]:
            value += np.outer(term, term)
            slope = slope * latent + value
            value *= latent
        latent = np.clip(latent - (value - correlations) / np.maximum(slope, 0.01), -1, 1)
    np.fill_diagonal(latent, 1)
    eigenvalues, axes = np.linalg.eigh(latent)
    # The matrix can be indefinite. Keep the leading factors that add up to its trace.
    is_kept = (eigenvalues > 0) & (eigenvalues[::-1].cumsum()[::-1] < len(latent) + 1e-6)
    is_kept[-1] = True
    return axes[:, is_kept] * np.sqrt(eigenvalues[is_kept])
