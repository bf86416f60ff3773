"""Robust scaling of numeric columns.

Every transform is smooth and strictly increasing, so it preserves order and low-density regions.
Functions that fit many columns take an array of shape (columns, samples).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints

_QUANTILES = (np.arange(100) + 0.5) / 100
# Candidate asinh cofactors.
_COFACTOR_QUANTILES = (
    0.75,
    0.5,
    0.25,
    0.1,
    0.02,
)
_MIN_LOG_LIKELIHOOD_GAIN = 0.05  # Per row, required to choose the asinh transform.
_MIN_PERCENTILE_RATIO = 4  # 90th over 10th percentile. Below this, a log would only hide a tail.
_MIN_POSITIVE_VALUES = 20
_TAIL_FRACTION = 0.005
_MIN_CLIP_SIGMAS = 3
_MAX_CLIP_SIGMAS = 6


@dataclass(frozen=True)
class ColumnScaler:
    """Maps x to soft_clip(asinh(x / cofactor) - center) / scale. The default is the identity."""

    cofactor: float = 0  # asinh is linear below this and logarithmic above. 0 disables it.
    center: float = 0
    clip_below: float = 0  # Clipping is the identity on [-clip_below, clip_above]. 0 disables it.
    clip_above: float = 0
    scale: float = 1
    clip_softness: float = 1  # Width of the transition, as a fraction of the threshold.

    def __post_init__(self) -> None:
        parameters = (
            self.cofactor,
            self.clip_below,
            self.clip_above,
            self.scale,
            self.clip_softness,
        )
        is_positive = min(parameters) >= 0 and self.scale and self.clip_softness
        if not (all(map(isfinite, [self.center, *parameters])) and is_positive):
            raise ValueError(f"Invalid scaler parameters: {self}.")

    def transform(self, values: Floats) -> Floats:
        return ScalerBatch([self]).transform_in_place(np.array([values], np.float64))[0]


class ScalerBatch:
    """The parameters of several scalers as arrays, which transform all columns in one pass."""

    def __init__(self, scalers: Sequence[ColumnScaler]) -> None:
        parameters = [
            (s.cofactor, s.center, s.clip_below, s.clip_above, s.scale, s.clip_softness)
            for s in scalers
        ]
        table = np.array(parameters, np.float64).reshape(-1, 6)
        cofactors, self._centers, below, above, self._scales, self._softness = table.T
        self._cofactors = {index: cofactors[index] for index in np.flatnonzero(cofactors)}
        self._below, self._above = np.where(above > 0, [below, above], np.inf)

    def transform_in_place(self, values: Floats) -> Floats:
        """Transform and return the C-contiguous `values`, of shape (columns, rows)."""
        for index, cofactor in self._cofactors.items():
            np.arcsinh(values[index] / cofactor, out=values[index])
        values -= self._centers[:, None]
        _clip_in_place(values, self._below, self._above, self._softness)
        values /= self._scales[:, None]
        return values

    def invert_clipping(self, scaled: Floats) -> None:
        """Undo the soft clipping of `scaled`, of shape (rows, columns), in place."""
        above, below = self._above / self._scales, -self._below / self._scales
        is_clipped = (scaled > above) | (scaled < below)
        rows, columns = np.divmod(np.flatnonzero(is_clipped), scaled.shape[1] or 1)
        values, softness = scaled[rows, columns], self._softness[columns]
        thresholds = np.where(values > 0, above[columns], below[columns])
        excess = np.minimum((values / thresholds - 1) / softness, 4)
        scaled[rows, columns] = thresholds * (1 + softness * np.sinh(np.sinh(excess)))


def _clip_in_place(values: Floats, below: Floats, above: Floats, softness: Floats) -> None:
    """Soft-clip each row of the C-contiguous `values` to its thresholds."""
    flat_values = values.reshape(-1, copy=False)
    for sign, thresholds in [(1, above), (-1, below)]:
        is_clipped = values > above[:, None] if sign > 0 else values < -below[:, None]
        if len(positions := np.flatnonzero(is_clipped)):
            indices = positions // values.shape[1]
            flat_values[positions] = sign * apply_soft_clip(
                sign * flat_values[positions], thresholds[indices], softness[indices]
            )


def apply_soft_clip(
    distances: Floats, threshold: Floats | float, softness: Floats | float
) -> Floats:
    """Compress `distances` beyond `threshold`, so that an outlier cannot form its own cluster."""
    unit = threshold * softness
    with np.errstate(over="ignore"):
        excess = np.minimum((distances - threshold) / unit, 1e300)
    return threshold + unit * np.arcsinh(np.arcsinh(excess))


def fit_scalers(values: Floats, allow_log: Bools) -> list[ColumnScaler]:
    """Fit a scaler to each row of `values`, such that its variance becomes about 1."""
    sorted_values = np.sort(values, axis=1)
    counts = np.count_nonzero(~np.isnan(sorted_values), axis=1)
    non_constant = np.flatnonzero(sorted_values[:, 0] < _take_per_row(sorted_values, counts - 1))
    fitted = _fit_scaler_parameters(
        sorted_values[non_constant], counts[non_constant], allow_log[non_constant]
    )
    parameters = dict(zip(non_constant.tolist(), fitted.tolist(), strict=True))
    return [
        ColumnScaler(*parameters[index]) if index in parameters else ColumnScaler(center=lowest)
        for index, lowest in enumerate(np.nan_to_num(sorted_values[:, 0]).tolist())
    ]


def _fit_scaler_parameters(sorted_values: Floats, counts: Ints, allow_log: Bools) -> Floats:
    """Return the `ColumnScaler` fields for each row of `sorted_values`, in which NaN is last."""
    cofactor = _fit_cofactors(sorted_values, counts, allow_log)
    sorted_values[cofactor > 0] = np.arcsinh(
        sorted_values[cofactor > 0] / cofactor[cofactor > 0, None]
    )
    center = _take_per_row(sorted_values, counts // 2)
    sorted_values -= center[:, None]
    low, high = compute_trimmed_ranges(sorted_values, counts)
    unit = np.maximum(high, -low)  # Normalize first: squaring the raw values can overflow.
    compute_std: Any = np.nanstd if (counts < sorted_values.shape[1]).any() else np.std
    scale = unit * compute_std(
        sorted_values.clip(low[:, None], high[:, None]) / unit[:, None], axis=1
    )
    clip_below, clip_above = (
        np.maximum(radius, _MIN_CLIP_SIGMAS * scale) for radius in (-low, high)
    )
    # Small samples need hard clipping. In large ones, it would create a spurious mode.
    softness = np.clip(np.sqrt(counts) / 60, 0.15, 1)
    _clip_in_place(sorted_values, clip_below, clip_above, softness)
    scale *= compute_std(sorted_values / scale[:, None], axis=1)
    # Bound the magnitude of the few other values in a nearly constant column.
    scale = np.maximum(scale, unit / _MAX_CLIP_SIGMAS)
    return np.column_stack([cofactor, center, clip_below, clip_above, scale, softness])


def compute_trimmed_ranges(sorted_values: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return each sorted row's trimmed range, or its full range if the trimmed one is empty."""
    trim_counts = np.maximum(
        (_TAIL_FRACTION * counts).astype(int), (counts >= 8) + 1 * (counts >= 50)
    )
    trim_counts *= _take_per_row(sorted_values, trim_counts) < _take_per_row(
        sorted_values, counts - 1 - trim_counts
    )
    return _take_per_row(sorted_values, trim_counts), _take_per_row(
        sorted_values, counts - 1 - trim_counts
    )


def _take_per_row(matrix: Floats, positions: Ints) -> Floats:
    return matrix[np.arange(len(matrix)), positions]


def _fit_cofactors(sorted_values: Floats, counts: Ints, allow_log: Bools) -> Floats:
    """Return an asinh cofactor for each row of right-skewed amounts, and 0 for other rows."""
    positive_counts = np.count_nonzero(sorted_values > 0, axis=1)
    starts = counts - positive_counts
    upper_decile = _take_per_row(
        sorted_values, np.minimum(starts + (0.9 * positive_counts).astype(int), counts - 1)
    )
    is_eligible = (
        allow_log
        & (positive_counts >= _MIN_POSITIVE_VALUES)
        & (_take_per_row(sorted_values, counts // 20) >= 0)
    )
    indices = np.flatnonzero(
        is_eligible
        & (upper_decile / _MIN_PERCENTILE_RATIO >= _take_per_row(sorted_values, counts // 10))
    )
    if not len(indices):
        return np.zeros(len(sorted_values))
    positions = (
        starts[indices, None] + (_QUANTILES * positive_counts[indices, None]).astype(int)[:, 1:-1]
    )
    points = sorted_values[indices[:, None], positions]
    medians = points[:, points.shape[1] // 2]
    # Clip for model selection only: squares of extreme ratios would overflow.
    with np.errstate(over="ignore"):
        points = (points / medians[:, None]).clip(1e-100, 1e100)
    is_skewed = points[:, -5] - 1 >= 1.3 * (1 - points[:, 4])
    is_skewed &= np.count_nonzero(np.diff(points), axis=1) >= 7
    indices, cofactors = indices[is_skewed], np.zeros(len(sorted_values))
    has_zeros = positive_counts[indices] < 0.98 * counts[indices]
    cofactors[indices] = medians[is_skewed] * _select_cofactors(points[is_skewed], has_zeros)
    return np.where(cofactors > 1e-300 * _take_per_row(sorted_values, counts - 1), cofactors, 0)


def _select_cofactors(points: Floats, has_zeros: Bools) -> Floats:
    """Select the transform under which one or two Gaussians fit each row's quantiles best.

    A distant minority already fits two Gaussians untransformed, so it does not trigger the asinh.
    """
    cofactors = points[:, (np.array(_COFACTOR_QUANTILES) * points.shape[1]).astype(int)]
    cofactors = np.column_stack([cofactors, cofactors[:, -1] / 3])
    spacings, points = np.diff(points), points[:, None]
    scaled = np.hstack([points, np.arcsinh(points / cofactors[..., None])])
    slopes = np.hstack([np.ones_like(points), 1 / np.hypot(points, cofactors[..., None])])
    rounding = spacings.min(axis=1, where=spacings > 0, initial=np.inf)[:, None, None] * slopes
    scores = _score_gaussian_fit(scaled, rounding**2 / 12) + np.log(slopes).mean(axis=-1)
    # A small cofactor would separate the zeros from the other values.
    scores[has_zeros, 3:] = -np.inf
    best = scores[:, 1:].argmax(axis=1)
    return np.where(
        _take_per_row(scores, best + 1) > scores[:, 0] + _MIN_LOG_LIKELIHOOD_GAIN,
        _take_per_row(cofactors, best),
        0,
    )


def _score_gaussian_fit(points: Floats, rounding_variance: Floats) -> Floats:
    """Return the mean log-likelihood of sorted `points` under one Gaussian or the best two.

    Two Gaussians are fitted by evaluating every split (Kittler and Illingworth, 1986).
    """
    count = points.shape[-1]
    sizes = np.arange(1, count + 1)
    fractions, sides = sizes / count, []
    for side in (slice(None), slice(None, None, -1)):
        values = points[..., side] - points[..., side][..., :1]
        means = values.cumsum(axis=-1) / sizes
        variances = (values**2 + rounding_variance[..., side]).cumsum(axis=-1) / sizes - means**2
        sides.append(fractions * (np.log(fractions) - np.log(np.maximum(variances, 1e-300)) / 2))
    split_scores = (sides[0][..., :-1] + sides[1][..., -2::-1])[..., 2:-2]
    return np.maximum(sides[0][..., -1], split_scores.max(axis=-1))
