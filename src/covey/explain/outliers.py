"""Outlier scores that do not depend on the clustering method.

The table is summarized by the means of up to 64 k-means micro-clusters. A row's score is its
Mahalanobis distance (Mahalanobis 1936) to the nearest mean, under the pooled within-cluster
covariance, so it also detects unusual combinations of common values. Time is linear in the row
count.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.threads import limit_blas_threads
from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.methods.microaggregation import compute_cluster_means
from covey.preprocessing.preprocessor import FittedPreprocessor

_MAX_FIT_ROWS = 6000
_MAX_MICRO_CLUSTERS = 64
_ROWS_PER_MICRO_CLUSTER = 25
_MIN_MICRO_CLUSTER_SIZE = 5
_MAX_WHITENED_FEATURES = 200  # Above this, whitening is diagonal.
_SHRINKAGE = 0.1
_IMPUTATION_STEPS = 4
_TRIMMED_FRACTION = 0.02  # Of the residuals, dropped before the covariance is estimated.
_QUANTILE_LEVELS = np.linspace(0, 0.99, 100)
_EXTREME_SCORE = 0.995  # Twice the 99th percentile of the training distances.
_ELEMENTS_PER_BLOCK, _MIN_BLOCK_ROWS = 1 << 17, 512


@dataclass(frozen=True)
class OutlierModel:
    """Micro-cluster means, a whitening transform and the training distance quantiles."""

    origin: Floats
    means: Floats  # Of the micro-clusters, relative to `origin`.
    whitening: Floats  # A square matrix, or its diagonal.
    distance_quantiles: Floats  # Of the training rows, at _QUANTILE_LEVELS.

    def __post_init__(self) -> None:
        shape = self.origin.shape
        is_consistent = self.means.shape[1:] == shape and self.whitening.shape in (shape, shape * 2)
        if not (
            is_consistent
            and len(self.means)
            and self.distance_quantiles.shape == _QUANTILE_LEVELS.shape
        ):
            raise ValueError(
                f"The outlier model's shapes do not match: origin {shape}, "
                f"means {self.means.shape}, whitening {self.whitening.shape}, "
                f"distance_quantiles {self.distance_quantiles.shape}."
            )

    @classmethod
    def fit(cls, features: Features, preprocessor: FittedPreprocessor, rows: Ints) -> OutlierModel:
        """Fit on `rows`, a random sample with probabilities proportional to any row weights."""
        sample = features.take_rows(rows[:_MAX_FIT_ROWS])
        points = _remove_feature_weights(sample)
        origin = points.mean(axis=0)
        points -= origin
        micro_cluster_count = min(
            _MAX_MICRO_CLUSTERS, max(1, len(points) // _ROWS_PER_MICRO_CLUSTER)
        )
        assignments = run_kmeans(points, micro_cluster_count, init="k-means++", max_iter=6).labels
        sizes, means = np.bincount(assignments), compute_cluster_means(points, assignments)
        is_retained = sizes >= min(_MIN_MICRO_CLUSTER_SIZE, int(sizes.max()))
        residuals = (points - means[assignments])[is_retained[assignments]]
        squared_norms = (residuals**2).sum(axis=1)
        residuals = residuals[
            squared_norms <= np.quantile(squared_norms, 1 - _TRIMMED_FRACTION, method="higher")
        ]
        whitening = _compute_whitening(residuals, sample.numbers.shape[1])
        uncalibrated = cls(origin, means[is_retained], whitening, _QUANTILE_LEVELS)
        distances = uncalibrated.compute_distances(features.take_rows(rows), preprocessor)
        return replace(uncalibrated, distance_quantiles=np.quantile(distances, _QUANTILE_LEVELS))

    def compute_scores(self, features: Features, preprocessor: FittedPreprocessor) -> Floats:
        """Return scores in [0, 1]: about the fraction of training rows with a smaller distance."""
        return self._map_distances(self._convert_to_scores, features, preprocessor)

    def compute_distances(self, features: Features, preprocessor: FittedPreprocessor) -> Floats:
        return self._map_distances(np.asarray, features, preprocessor)

    def _convert_to_scores(self, distances: Floats) -> Floats:
        max_quantile = max(self.distance_quantiles[-1], 1e-9)
        scores = _QUANTILE_LEVELS[
            np.searchsorted(self.distance_quantiles, distances).clip(max=len(_QUANTILE_LEVELS) - 1)
        ]
        tail_rows = np.flatnonzero(distances > max_quantile)
        scores[tail_rows] = 1 - (1 - _QUANTILE_LEVELS[-1]) * max_quantile / distances[tail_rows]
        return scores

    def _map_distances(
        self, convert: Callable[..., Floats], features: Features, preprocessor: FittedPreprocessor
    ) -> Floats:
        """Return `convert` of the distances, which is applied to blocks of rows in parallel."""

        def measure_block(start: int, stop: int) -> Floats:
            progress.report_progress(start, len(features))
            block = features.take_rows(slice(start, stop))
            return convert(np.sqrt(self._find_nearest_means(block, preprocessor)[2]))

        block_size = max(_MIN_BLOCK_ROWS, _ELEMENTS_PER_BLOCK // len(self.origin))
        with limit_blas_threads(len(features) > block_size):
            return np.concatenate(threads.map_spans(measure_block, len(features), block_size))

    def find_causes(self, features: Features, preprocessor: FittedPreprocessor) -> list[list[str]]:
        """Return, for each row, up to three columns that contribute most to its distance."""
        points, assignments, _ = self._find_nearest_means(features, preprocessor)
        contributions = self._whiten_points(points - self.means[assignments]) ** 2
        sources = [
            *preprocessor.number_sources,
            *np.repeat(preprocessor.code_sources, features.level_counts),
        ]
        names, column_indices = np.unique(sources, return_inverse=True)
        causes = []
        for row_contributions in contributions:
            by_column = np.bincount(column_indices, row_contributions)
            top = np.argsort(-by_column)[:3]
            causes.append(
                [str(names[index]) for index in top if by_column[index] >= 0.3 * by_column[top[0]]]
            )
        return causes

    def _whiten_points(self, points: Floats) -> Floats:
        return points @ self.whitening if self.whitening.ndim == 2 else points * self.whitening

    def _find_nearest_means(
        self, features: Features, preprocessor: FittedPreprocessor
    ) -> tuple[Floats, Ints, Floats]:
        points = _remove_feature_weights(features)
        preprocessor.feature_scalers.invert_clipping(points[:, : features.numbers.shape[1]])
        points -= self.origin
        if features.has_missing:
            masks = np.isnan(features.numbers), features.codes < 0
            rows = np.union1d(*(np.flatnonzero(mask) // (mask.shape[1] or 1) for mask in masks))
            is_missing = np.hstack(
                [masks[0][rows], masks[1][rows].repeat(features.level_counts, axis=1)]
            )
            points[rows] = self._impute_missing(points[rows], is_missing)
        model = NearestCenterPredictor(
            Metric("euclidean"), FeatureLayout(0 * self.origin), self._whiten_points(self.means)
        )
        return points, *model.find_nearest(self._whiten_points(points))

    def _impute_missing(self, points: Floats, is_missing: Bools) -> Floats:
        """Impute the values that minimize the distance, so a missing value is never a cause."""
        whitening = self.whitening
        observed_precisions = ~is_missing * (
            whitening**2 if whitening.ndim == 1 else (whitening**2).sum(axis=1)
        )
        cross_terms = 2 * (observed_precisions * points) @ self.means.T
        means = self.means[(observed_precisions @ (self.means**2).T - cross_terms).argmin(1)]
        residuals = np.where(is_missing, 0, points - means)
        for _ in range(_IMPUTATION_STEPS if whitening.ndim == 2 else 0):  # Steepest descent.
            gradients = residuals @ whitening @ whitening.T * is_missing
            curvatures = ((gradients @ whitening) ** 2).sum(axis=1).clip(1e-300)
            step_sizes = (gradients**2).sum(axis=1) / curvatures
            residuals -= step_sizes[:, None] * gradients
        return means + residuals


def is_extreme_outlier(scores: Floats) -> Bools:
    return scores > _EXTREME_SCORE


def _remove_feature_weights(features: Features) -> Floats:
    """Return new points without feature weights, so that down-weighted columns count fully."""
    weights = np.append(
        features.number_weights, np.repeat(features.code_weights / 2, features.level_counts)
    )
    return features.embedded * (1 / np.sqrt(np.where(weights > 0, weights, 1)))


def _compute_whitening(residuals: Floats, numeric_count: int) -> Floats:
    """Return a symmetric (ZCA) whitening, whose outputs correspond to the input features."""
    variances = (residuals**2).mean(axis=0)
    ridge = (
        _SHRINKAGE * variances
        + 1e-3 * (variances[:numeric_count].mean() if numeric_count else 0)
        + 1e-30
    )
    # Otherwise an infrequent level outweighs any numeric deviation.
    ridge[numeric_count:] += 0.15
    if residuals.shape[1] > min(_MAX_WHITENED_FEATURES, len(residuals) / 3):
        return 1 / np.sqrt(variances + ridge)
    scales = np.sqrt(variances + ridge)
    scaled = residuals / scales
    eigenvalues, eigenvectors = np.linalg.eigh(
        scaled.T @ scaled / len(scaled) + np.diag(ridge / scales**2)
    )
    return (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T / scales[:, None]
