"""Measures of a clustering in the table's own columns, where categories are not coordinates.

Each level of a categorical column is a separate slab in the encoded space. Graph and distance
measures therefore reward a split on one such column, which these measures expose.
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features

type Measures = dict[str, float | Floats]  # Scalars, and arrays with a value per cluster.

_MAX_COLUMNS = 40  # Of each type.
_VARIANCE_FLOOR = 0.02  # Of a standardized column, so that a discrete one cannot dominate.


class ColumnMeasurer:
    """Measures labelings of one sample."""

    def __init__(self, sample: Features) -> None:
        is_used = sample.code_weights > 0
        codes = sample.codes[:, is_used][:, :_MAX_COLUMNS]
        indicators = [column[:, None] == np.unique(column) for column in codes.T]
        level_counts = np.array([block.shape[1] for block in indicators], np.int64)
        self._level_starts = level_counts.cumsum() - level_counts
        self._indicators = np.hstack([np.empty((len(sample), 0)), *indicators], dtype=np.float32)
        self._level_weights = (sample.code_weights[is_used][:_MAX_COLUMNS] / 2).repeat(level_counts)
        numbers = sample.embedded[:, : min(sample.numbers.shape[1], _MAX_COLUMNS)]
        numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
        self._scales = numbers.std(axis=0)
        self._numbers = ((numbers - numbers.mean(axis=0)) / self._scales).astype(np.float32)
        self._correlations = self._numbers.T @ self._numbers / len(sample)

    def measure(self, membership: Floats, sizes: Ints, entropy: float) -> Measures:
        """Likelihoods are per row, relative to one cluster, less one nat per parameter."""
        row_count, k = membership.shape
        fractions = sizes / row_count
        means = membership.T @ self._numbers / sizes[:, None]
        frequencies = membership.T @ self._indicators / sizes[:, None]
        overall = fractions @ frequencies
        level_variances = np.maximum(overall * (1 - overall), 1e-6)
        effects = np.hstack([means**2, (frequencies - overall) ** 2 / level_variances])
        explained = fractions @ effects

        category_gain = fractions @ (
            frequencies * np.log(np.maximum(frequencies, 1e-9) / overall)
        ).sum(axis=1)
        category_gain -= (k - 1) * (len(overall) - len(self._level_starts)) / row_count
        total = self._correlations + _VARIANCE_FLOOR * np.eye(len(self._scales))
        pooled = total - (means.T * fractions) @ means
        penalty = (k - 1) * len(self._scales) / row_count
        tied_gain = (np.linalg.slogdet(total)[1] - np.linalg.slogdet(pooled)[1]) / 2 - penalty
        variances = membership.T @ self._numbers**2 / sizes[:, None] - means**2
        variances = (sizes[:, None] * variances + 2 * fractions @ variances) / (sizes[:, None] + 2)
        log_variances = np.log((variances + _VARIANCE_FLOOR) / (1 + _VARIANCE_FLOOR))
        diagonal_gain = -fractions @ log_variances.sum(axis=1) / 2 - 2 * penalty
        shares, separations = self._compare_nearest_clusters(means, frequencies)
        # A column that separates two or more pairs of clusters is crossed with coarser clusters.
        crossings = fractions @ separations * (separations.sum(axis=0) / 2 - 1).clip(0, 1)
        return {
            "max_column_explained": explained.max(initial=0),
            "mean_column_explained": explained.sum() / max(1, len(explained)),
            "category_likelihood": np.arcsinh(category_gain - entropy) * bool(len(overall)),
            "latent_class_likelihood": np.arcsinh(tied_gain + category_gain - entropy),
            "diagonal_likelihood": np.arcsinh(diagonal_gain + category_gain - entropy),
            # The effective fraction of the columns in which a cluster differs from the rest.
            "effect_breadth": effects.sum(axis=1) ** 2
            / ((effects**2).sum(axis=1) * effects.shape[1] + 1e-12),
            "max_single_category_share": shares.max(),
            "mean_single_category_share": fractions @ shares,
            "category_separation": fractions @ separations.max(axis=1),
            "category_crossing": crossings.max(),
        }

    def _compare_nearest_clusters(
        self, means: Floats, frequencies: Floats
    ) -> tuple[Floats, Floats]:
        """Measure how the categorical columns separate each cluster from the nearest one.

        Return the largest share of one column in their squared distance, and a (clusters, columns)
        array that is 1 where their levels are disjoint and 0 where they overlap by half.
        """
        if not len(self._level_starts):
            return np.zeros(len(means)), np.zeros((len(means), 1))
        centers = np.hstack([frequencies * np.sqrt(self._level_weights), means * self._scales])
        norms = (centers**2).sum(axis=1)
        squares = norms[:, None] + norms - 2 * centers @ centers.T
        np.fill_diagonal(squares, np.inf)
        nearest = squares.argmin(axis=1)
        differences = (centers - centers[nearest]) ** 2
        by_column = np.add.reduceat(
            differences[:, : frequencies.shape[1]], self._level_starts, axis=1
        )
        overlaps = np.add.reduceat(
            np.minimum(frequencies, frequencies[nearest]), self._level_starts, axis=1
        )
        shares = by_column.max(axis=1) / np.maximum(differences.sum(axis=1), 1e-12)
        return shares, (1 - 2 * overlaps).clip(0)
