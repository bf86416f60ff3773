"""`SeriesEncoder` in SQL. The query has four terms for each value of each prototype."""

import operator
from dataclasses import replace
from math import log

import numpy as np

from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.preprocessing.series import FLAT_TOLERANCE, MIN_EFFECTIVE_LENGTH, SeriesEncoder
from covey.workflow.sql.pipeline import Pipeline, build_products, format_number, join_operands

_MAX_LENGTH = 200  # Each value needs up to seven columns at once, and PostgreSQL allows 1,664.
_MAX_PROTOTYPE_VALUES = 4000  # About 650 kB of query. BigQuery allows 1 MB.
_PROTOTYPE_DECIMALS = 10
_SCAN_WIDTH = 8
_MIN_LOG = -40  # A smaller factor counts as 0, since PostgreSQL raises an error on underflow.


def limit_preprocessor(preprocessor: FittedPreprocessor) -> FittedPreprocessor:
    """Return the preprocessor that the query reproduces: `preprocessor` itself, if it can."""
    originals = preprocessor.continuous_encoders
    encoders = tuple(_limit_encoder(e) if isinstance(e, SeriesEncoder) else e for e in originals)
    if all(map(operator.is_, encoders, originals, strict=True)):
        return preprocessor
    return replace(preprocessor, continuous_encoders=encoders)


def _limit_encoder(encoder: SeriesEncoder) -> SeriesEncoder:
    """Return `encoder`, or one that imputes the row's mean if its query would be too large."""
    length = len(encoder.columns)
    if length <= _MAX_LENGTH and encoder.prototypes.size <= _MAX_PROTOTYPE_VALUES:
        return encoder
    return replace(encoder, prototypes=np.zeros((1, length)), autocorrelation=0.0)


def encode_series(pipeline: Pipeline, values: list[str], encoder: SeriesEncoder) -> list[str]:
    """Return the features of `values`. All are NULL if the row has no shape."""
    encoder = _limit_encoder(encoder)
    is_observed = [f"CASE WHEN {value} IS NULL THEN 0 ELSE 1 END" for value in values]
    total, min_count = (
        pipeline.define("count", join_operands(is_observed)),
        encoder.min_observed_count,
    )
    count = pipeline.define(
        "count", f"CASE WHEN {total} >= {min_count} THEN CAST({total} AS DOUBLE) END"
    )
    mean, deviation = _compute_moments(pipeline, values, count)
    estimates = [mean] * len(values)
    if encoder.prototypes.any() or encoder.autocorrelation:
        factor = _invert_deviation(pipeline, mean, deviation)
        shapes = [
            pipeline.define("shape", f"COALESCE(({value} - {mean}) * {factor}, 0)")
            for value in values
        ]
        flags = [pipeline.define("observed", flag) for flag in is_observed]
        fitted = _match_prototypes(pipeline, shapes, flags, count, encoder)
        corrections = _interpolate_residuals(
            pipeline, values, shapes, fitted, encoder.autocorrelation
        )
        estimates = [
            f"{mean} + {deviation} * ({fit} + {correction})"
            for fit, correction in zip(fitted, corrections, strict=True)
        ]
    filled = [
        pipeline.define("imputed", f"COALESCE({value}, {estimate}) + 0 * {mean}")
        for value, estimate in zip(values, estimates, strict=True)
    ]
    if not encoder.is_normalized:
        return filled
    mean, deviation = _compute_moments(pipeline, filled, str(len(values)))
    factor = _invert_deviation(pipeline, mean, deviation)
    return [f"({value} - {mean}) * {factor}" for value in filled]


def _compute_moments(pipeline: Pipeline, values: list[str], count: str) -> tuple[str, str]:
    """Return the mean and the standard deviation of the `count` values that are not NULL."""
    total = join_operands([f"COALESCE({value}, 0)" for value in values])
    mean = pipeline.define("mean", f"({total}) / {count}")
    squares = join_operands([f"COALESCE(POWER({value} - {mean}, 2), 0)" for value in values])
    return mean, pipeline.define("deviation", f"SQRT(({squares}) / {count})")


def _invert_deviation(pipeline: Pipeline, mean: str, deviation: str) -> str:
    """Return 1 / `deviation`, or NULL for a flat row."""
    is_varied = f"{deviation} > {format_number(FLAT_TOLERANCE)} * ABS({mean})"
    return pipeline.define("factor", f"CASE WHEN {is_varied} THEN 1 / {deviation} END")


def _match_prototypes(
    pipeline: Pipeline, shapes: list[str], flags: list[str], count: str, encoder: SeriesEncoder
) -> list[str]:
    """Return the fitted shape, as `SeriesEncoder._match_prototypes` does."""
    prototypes = encoder.prototypes.round(_PROTOTYPE_DECIMALS)
    scaled_count = f"({count} - 2) * {format_number(encoder.independent_fraction)}"
    effective_count = pipeline.define(
        "count", f"GREATEST({scaled_count}, LEAST({count} - 2, {MIN_EFFECTIVE_LENGTH}))"
    )
    means, gains, scores = [], [], []
    for prototype, noise in zip(
        prototypes, map(format_number, encoder.noise_variances), strict=True
    ):
        mean, square, covariance = (
            pipeline.define("moment", f"({join_operands(build_products(*operands))}) / {count}")
            for operands in ((flags, prototype), (flags, prototype**2), (shapes, prototype))
        )
        gain = pipeline.define(
            "gain", f"({covariance} + SQRT({covariance} * {covariance} + 4 * {noise})) / 2"
        )
        error = f"({gain} * ({gain} - 2 * {covariance}) + {square} - {mean} * {mean}) / {noise}"
        score = f"{effective_count} / 2 * (LN({gain} * {gain} / {noise}) - {error})"
        means.append(mean)
        gains.append(gain)
        scores.append(pipeline.define("likelihood", score))
    best = pipeline.define("likelihood", join_operands(scores, ", ", "GREATEST"))
    weights = [
        pipeline.define(
            "weight",
            f"CASE WHEN {score} - {best} < {_MIN_LOG} THEN 0 ELSE EXP({score} - {best}) END",
        )
        for score in scores
    ]
    total = pipeline.define("total", join_operands(weights))
    slopes = [
        pipeline.define("slope", f"{weight} / {total} / {gain}")
        for weight, gain in zip(weights, gains, strict=True)
    ]
    offset = pipeline.define(
        "offset", join_operands([f"{s} * {mean}" for s, mean in zip(slopes, means, strict=True)])
    )
    return [
        pipeline.define("fitted", f"{join_operands(build_products(slopes, column))} - {offset}")
        for column in prototypes.T
    ]


def _interpolate_residuals(
    pipeline: Pipeline,
    values: list[str],
    shapes: list[str],
    fitted: list[str],
    autocorrelation: float,
) -> list[str]:
    """Return the AR(1) conditional mean of each missing residual, given its observed neighbors."""
    if not autocorrelation:
        return ["0"] * len(values)
    residuals = [
        pipeline.define("residual", f"CASE WHEN {value} IS NOT NULL THEN {shape} - {fit} END")
        for value, shape, fit in zip(values, shapes, fitted, strict=True)
    ]
    positions = [
        pipeline.define("position", f"CASE WHEN {residual} IS NOT NULL THEN {index} END")
        for index, residual in enumerate(residuals)
    ]
    decay, max_lag = format_number(log(autocorrelation)), int(_MIN_LOG / log(autocorrelation))
    sides = []
    for side in (slice(None), slice(None, None, -1)):
        neighbors, nearest = (
            _fill_forward(pipeline, names[side])[side] for names in (positions, residuals)
        )
        lags = (f"ABS({neighbor} - {index})" for index, neighbor in enumerate(neighbors))
        correlations = [
            pipeline.define(
                "correlation",
                f"CASE WHEN {lag} BETWEEN 1 AND {max_lag} THEN EXP({decay} * {lag}) ELSE 0 END",
            )
            for lag in lags
        ]
        sides += [correlations, nearest]
    return [
        f"({left} * (1 - {right} * {right}) * COALESCE({left_value}, 0) + {right} * "
        f"(1 - {left} * {left}) * COALESCE({right_value}, 0)) / (1 - POWER({left} * {right}, 2))"
        for left, left_value, right, right_value in zip(*sides, strict=True)
    ]


def _fill_forward(pipeline: Pipeline, names: list[str]) -> list[str]:
    """Replace each NULL with the last value before it, by a scan of logarithmic depth."""
    stride = 1
    while stride < len(names):
        windows = (names[index::-stride][:_SCAN_WIDTH] for index in range(len(names)))
        names = [
            pipeline.define("last", join_operands(window, ", ", "COALESCE")) for window in windows
        ]
        stride *= _SCAN_WIDTH
    return names
