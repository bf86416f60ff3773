"""Power transforms for columns that are skewed within components (Yeo and Johnson, 2000).

A Gaussian cannot fit a one-sided tail, so a wider component absorbs the tail's rows. Skew is
measured within components, because skew that the clusters themselves cause needs no transform. The
parameters are a (p, 3) array with the center, scale and power of each numeric column.
"""

from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.methods.mixture.base import TINY, check_column_count
from covey.methods.mixture.column_blocks import MixtureRows

_POWER_STEP, _MAX_STEPS = 0.25, 8  # In each direction from power 1, the identity.
_MIN_GAIN = 0.02  # Log-likelihood per row.
# In standard deviations. Beyond it, squares overflow at the largest power.
_MAX_STANDARDIZED_VALUE = 1e40


def get_transformed_columns(parameters: Floats | None) -> Ints:
    return np.flatnonzero([] if parameters is None else parameters[:, 2] != 1)


def transform_rows(rows: MixtureRows, parameters: Floats) -> tuple[MixtureRows, Floats]:
    """Return the transformed rows, and the log-Jacobian to add to each row's log-density."""
    check_column_count(rows.numbers.T, len(parameters), "number")
    numbers, log_jacobians = rows.numbers.astype(np.float64), np.zeros(len(rows))
    for column in get_transformed_columns(parameters):
        center, scale, power = parameters[column]
        transformed, log_derivatives = _apply_yeo_johnson(
            (numbers[:, column] - center) / scale, power
        )
        numbers[:, column] = transformed * scale
        log_jacobians += np.nan_to_num(log_derivatives)
    return replace(rows, numbers=numbers), log_jacobians


def fit_power_transform(numbers: Floats, responsibilities: Floats, min_variances: Floats) -> Floats:
    """Return the parameters that maximize the Gaussian likelihood under `responsibilities`."""
    parameters = np.tile([0.0, 1, 1], (numbers.shape[1], 1))
    for column, values in enumerate(numbers.T):
        is_observed = ~np.isnan(values)
        values, row_responsibilities = (
            values[is_observed].astype(np.float64),
            responsibilities[is_observed],
        )
        weights = row_responsibilities.sum(axis=1)
        if not weights.any():
            continue
        center = np.average(values, weights=weights)
        variance = np.average((values - center) ** 2, weights=weights)
        # A coarsely discretized column gains nothing from a transform.
        if variance < 100 * min_variances[column]:
            continue
        standardized, min_variance = (
            (values - center) / np.sqrt(variance),
            min_variances[column] / variance,
        )
        power, gain = _find_best_power(standardized, row_responsibilities, min_variance)
        if gain > max(_MIN_GAIN * weights.sum(), np.log(len(values))):
            parameters[column] = center, np.sqrt(variance), power
    return parameters


def _find_best_power(
    standardized: Floats, responsibilities: Floats, min_variance: float
) -> tuple[float, float]:
    """Hill-climb from power 1. Return the local optimum and its log-likelihood gain."""
    power = 1.0
    baseline = best = _compute_log_likelihood(standardized, power, responsibilities, min_variance)
    for step in (-_POWER_STEP, _POWER_STEP):
        for _ in range(_MAX_STEPS):
            if (
                not (
                    score := _compute_log_likelihood(
                        standardized, power + step, responsibilities, min_variance
                    )
                )
                > best
            ):
                break
            power, best = power + step, score
        if power != 1:
            break
    return power, best - baseline


def _compute_log_likelihood(
    standardized: Floats, power: float, responsibilities: Floats, min_variance: float
) -> float:
    transformed, log_jacobians = _apply_yeo_johnson(standardized, power)
    component_weights = responsibilities.sum(axis=0) + TINY
    deviations = (
        transformed[:, None]
        - np.einsum("r,rg->g", transformed, responsibilities) / component_weights
    )
    variances = (
        np.einsum("rg,rg,rg->g", deviations, deviations, responsibilities) / component_weights
        + min_variance
    )
    return float(
        np.einsum("r,rg->", log_jacobians, responsibilities)
        - (component_weights * np.log(variances)).sum() / 2
    )


def _apply_yeo_johnson(standardized: Floats, power: float) -> tuple[Floats, Floats]:
    """Return the transformed values, and the log-derivative of the transform at each."""
    logs = np.log1p(np.minimum(abs(standardized), _MAX_STANDARDIZED_VALUE))
    powers = np.where(standardized < 0, 2 - power, power)
    magnitudes = np.divide(np.expm1(powers * logs), powers, out=logs.copy(), where=powers != 0)
    return np.copysign(magnitudes, standardized), (powers - 1) * logs
