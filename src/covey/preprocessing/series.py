"""Encoding of each row as a series: its missing values are imputed, then it is z-normalized.

Normalizing only the observed values would make a shape depend on which columns are missing, and
rows would cluster by that. So each incomplete row is first matched to a few prototype shapes,
whose posterior mean extends it, and its residuals are interpolated as an AR(1) process. Time is
O(rows x columns), times the number of prototypes for incomplete rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.errors import InputError
from covey.table.schema import Column

MIN_SERIES_LENGTH = 3
_MIN_OBSERVED_FRACTION = 0.25
FLAT_TOLERANCE = 1e-12  # A smaller range, relative to a row's largest magnitude, is rounding error.
_MAX_FIT_ROWS, _MAX_PROTOTYPES, _ROWS_PER_PROTOTYPE = 2000, 40, 10
_MIN_PROTOTYPE_ROWS = 5  # A mean of fewer rows would disclose them.
_FIT_ITERATIONS = 6
_MIN_RESIDUAL_VARIANCE = 1e-3
MIN_EFFECTIVE_LENGTH, _MAX_AUTOCORRELATION = 4, 0.98
_CELLS_PER_BLOCK = 1 << 16
_ALL_ROWS = slice(None)


@dataclass(frozen=True)
class SeriesEncoder:
    """Encodes ordered numeric columns as one feature each, by the shape that they form."""

    columns: tuple[str, ...]
    is_normalized: bool  # If False, the features are in the table's units.
    # (prototype count, columns): means of z-normalized rows, whose residual variance is thus 1
    # minus the prototype's own.
    prototypes: Floats
    autocorrelation: float  # Of the residuals from the prototypes, at lag 1.

    def __post_init__(self) -> None:
        is_shaped = self.prototypes.shape[1:] == (len(self.columns),) and len(self.prototypes)
        if not (is_shaped and len(self.columns) >= MIN_SERIES_LENGTH):
            raise ValueError(
                f"The series encoder of {len(self.columns)} columns has prototypes of shape "
                f"{self.prototypes.shape}."
            )
        if not 0 <= self.autocorrelation < 1:
            raise ValueError(f"autocorrelation={self.autocorrelation} must be in [0, 1).")

    @classmethod
    def fit(cls, columns: list[Column], rows: Ints, is_normalized: bool) -> SeriesEncoder:
        """Learn the prototypes from `rows`, by k-means that imputes again in each iteration."""
        names = tuple(column.name for column in columns)
        rows = rows[:: -(-len(rows) // _MAX_FIT_ROWS)]
        encoder = cls(names, is_normalized, np.zeros((1, len(names))), 0.0)
        values = encoder.read_values(columns, rows)
        if np.isnan(values).all():
            raise InputError(
                f"--series needs rows that are not constant, and have {encoder.min_observed_count} "
                f"or more of their {len(names)} values. Select other columns with --columns."
            )
        values = values[compute_row_moments(values)[1][:, 0] > 0]
        if not len(values):
            return encoder
        is_observed = ~np.isnan(values)
        # The most complete rows come first, or a pattern of missing values would be a prototype.
        counts = is_observed.sum(axis=1)
        shapes = np.nan_to_num(normalize_series(values[counts >= np.quantile(counts, 0.75)]))
        seed_count = int(np.clip(len(shapes) // _ROWS_PER_PROTOTYPE, 1, _MAX_PROTOTYPES))
        prototypes = shapes[np.arange(seed_count) * len(shapes) // seed_count]
        with threads.limit_blas_threads():
            prototypes = _compute_prototypes(shapes, _find_nearest_prototypes(shapes, prototypes))
            encoder = replace(encoder, prototypes=prototypes)
            for _ in range(_FIT_ITERATIONS):
                shapes = normalize_series(encoder._impute_missing(values))
                labels = _find_nearest_prototypes(shapes, prototypes)
                prototypes = _compute_prototypes(shapes, labels)
                residuals = shapes - prototypes[_find_nearest_prototypes(shapes, prototypes)]
                residuals *= is_observed
                covariance = (residuals[:, 1:] * residuals[:, :-1]).sum()
                correlation = covariance / ((residuals**2).sum() or 1)
                encoder = replace(
                    encoder,
                    prototypes=prototypes,
                    autocorrelation=float(np.clip(correlation, 0, _MAX_AUTOCORRELATION)),
                )
        return encoder

    @property
    def feature_count(self) -> int:
        return len(self.columns)

    @property
    def min_observed_count(self) -> int:
        """The fewest values that a row needs. All features of a row with fewer are missing."""
        return max(MIN_SERIES_LENGTH, math.ceil(_MIN_OBSERVED_FRACTION * len(self.columns)))

    @property
    def noise_variances(self) -> Floats:
        """The variance of each prototype's residuals."""
        return np.maximum(1 - self.prototypes.var(axis=1), _MIN_RESIDUAL_VARIANCE)

    @property
    def independent_fraction(self) -> float:
        """The effective sample size of a row, relative to its length."""
        return (1 - self.autocorrelation) / (1 + self.autocorrelation)

    def transform(self, columns: list[Column], rows: Ints | slice = _ALL_ROWS) -> Floats:
        values = self.read_values(columns, rows)

        def encode_block(start: int, stop: int) -> None:
            block = self._impute_missing(values[start:stop])
            values[start:stop] = normalize_series(block) if self.is_normalized else block

        with threads.limit_blas_threads():
            threads.map_spans(encode_block, len(values), 1 + _CELLS_PER_BLOCK // len(columns))
        return values

    def read_values(self, columns: list[Column], rows: Ints | slice) -> Floats:
        """Return the series before imputation and normalization, with NaN for missing values.

        A row that has no shape is all NaN: one with too few values, or a flat one to normalize.
        """
        values = stack_columns(columns, rows)
        values[(~np.isnan(values)).sum(axis=1) < self.min_observed_count] = np.nan
        if self.is_normalized:
            low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
            values[high - low <= FLAT_TOLERANCE * np.maximum(high, -low)] = np.nan
        return values

    def _impute_missing(self, values: Floats) -> Floats:
        is_missing = np.isnan(values)
        rows = np.flatnonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1))
        if not len(rows):
            return values
        means, deviations = compute_row_moments(values[rows])
        is_observed = ~is_missing[rows]
        shapes = np.nan_to_num(normalize_series(values[rows]))
        fitted = self._match_prototypes(shapes, is_observed)
        fitted += _interpolate_residuals(shapes - fitted, is_observed, self.autocorrelation)
        values = values.copy()
        values[rows] = np.where(is_observed, values[rows], means + deviations * fitted)
        return values

    def _match_prototypes(self, shapes: Floats, is_observed: Bools) -> Floats:
        """Fit each prototype to the observed columns, and average the fits by their likelihoods.

        The model is `shape * gain = prototype + offset + noise`. The noise thus sets the gain of a
        row that was observed only where the prototype is flat.
        """
        counts, prototypes = is_observed.sum(axis=1, keepdims=True), self.prototypes
        noise_variances = self.noise_variances
        means = is_observed @ prototypes.T / counts
        variances = is_observed @ prototypes.T**2 / counts - means**2
        covariances = shapes @ prototypes.T / counts
        gains = (covariances + np.sqrt(covariances**2 + 4 * noise_variances)) / 2
        errors = (gains**2 - 2 * gains * covariances + variances) / noise_variances
        effective_counts = np.maximum(
            (counts - 2) * self.independent_fraction, np.minimum(counts - 2, MIN_EFFECTIVE_LENGTH)
        )
        log_likelihoods = effective_counts / 2 * (np.log(gains**2 / noise_variances) - errors)
        weights = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
        slopes = weights / weights.sum(axis=1, keepdims=True) / gains
        return slopes @ prototypes - (slopes * means).sum(axis=1, keepdims=True)


def stack_columns(columns: list[Column], rows: Ints | slice) -> Floats:
    """Return the values of numeric `columns` as a new matrix."""
    return np.stack([column.data[rows] for column in columns], axis=1, dtype=np.float64)


def normalize_series(values: Floats) -> Floats:
    """Give each row's observed values mean 0 and standard deviation 1."""
    means, deviations = compute_row_moments(values)
    return (values - means) / np.where(deviations > 0, deviations, np.inf)


def compute_row_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return each row's mean and standard deviation as columns."""
    is_observed = ~np.isnan(values)
    counts = is_observed.sum(axis=1, keepdims=True).clip(1)
    # Dividing by the magnitude keeps the squares of huge and tiny values finite.
    magnitudes = np.abs(values).max(axis=1, keepdims=True, where=is_observed, initial=1e-300)
    scaled = np.where(is_observed, values / magnitudes, 0)
    means = scaled.sum(axis=1, keepdims=True) / counts
    deviations = np.sqrt((((scaled - means) * is_observed) ** 2).sum(axis=1)[:, None] / counts)
    return means * magnitudes, deviations * magnitudes


def _find_nearest_prototypes(shapes: Floats, prototypes: Floats) -> Ints:
    return ((prototypes**2).sum(axis=1) - 2 * shapes @ prototypes.T).argmin(axis=1)


def _compute_prototypes(shapes: Floats, labels: Ints) -> Floats:
    """Return the mean of each label that has enough rows, or else one flat series."""
    common_labels = np.flatnonzero(np.bincount(labels) >= _MIN_PROTOTYPE_ROWS)
    if not len(common_labels):
        return np.zeros((1, shapes.shape[1]))
    is_member = labels == common_labels[:, None]
    return is_member @ shapes / is_member.sum(axis=1, keepdims=True)


def _interpolate_residuals(residuals: Floats, is_observed: Bools, autocorrelation: float) -> Floats:
    """Return the AR(1) conditional mean of each missing residual, given its observed neighbors."""
    length = residuals.shape[1]
    positions, terms = np.arange(length), []
    for side in (slice(None), slice(None, None, -1)):
        neighbors = np.maximum.accumulate(np.where(is_observed[:, side], positions, -1), axis=1)
        correlations = autocorrelation ** (positions - neighbors).clip(1) * (neighbors >= 0)
        values = np.take_along_axis(residuals[:, side], neighbors, axis=1)
        terms.append((correlations[:, side], values[:, side]))
    (left, left_values), (right, right_values) = terms
    weighted_sum = left * (1 - right**2) * left_values + right * (1 - left**2) * right_values
    return weighted_sum / (1 - (left * right) ** 2)
