"""The price elasticity of the units per purchase, with product and customer fixed effects.

The model is E[units] = exp(product effect + customer effect) * price ** elasticity, fitted by
Poisson pseudo-maximum likelihood (Santos Silva and Tenreyro, 2006, "The log of gravity"), with the
effects absorbed by alternating projections (Correia, Guimarães and Zylkin, 2020). A regression of
log units would be biased by small integer quantities. Customer effects remove what a customer's
usual price and order size have in common, and so what clustering on those two would induce.

Each iteration takes time and memory linear in the purchases.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints

CONFIDENCE_LEVEL = 0.95
_MIN_PRICE_DEVIATION = 0.02  # The standard deviation of log price, given the effects.
_MIN_DEGREES_OF_FREEDOM, _MIN_EFFECTIVE_CLUSTERS = 30, 10
_MAX_HALF_WIDTH = 1.0
_MIN_TRUNCATED_DISPERSION, _MIN_SINGLE_UNIT_FRACTION = 0.9, 0.02
_MIN_LINES_PER_EFFECT = 5  # With fewer, the effects of the truncated model bias its slope.
_MAX_ITERATIONS, _MAX_SWEEPS, _TOLERANCE = 30, 200, 1e-4
_MAX_STEP, _MIN_LOG_RATE = 2, -10

type MomentFunction = Callable[[Floats], tuple[Floats, Floats]]


class Omission(Enum):
    """Why there is no estimate. The value is the user-facing reason."""

    NO_PRODUCTS = "the transactions have no product and quantity"
    SUPPRESSED = "the customers are too few to describe"
    FEW_PURCHASES = "too few customers buy repeatedly at different prices"
    CONSTANT_PRICES = "prices barely vary"
    CONSTANT_QUANTITIES = "quantities barely vary"
    QUANTITY_DISCOUNTS = "the price depends on the quantity bought, like a quantity discount"
    IMPRECISE = "the interval is too wide to be of use"


@dataclass(frozen=True)
class Elasticity:
    estimate: float
    interval: tuple[float, float]  # At CONFIDENCE_LEVEL.
    line_count: int  # The purchases that inform the estimate.


class PricedLines(NamedTuple):
    """Purchases with a positive price and quantity."""

    products: Ints
    customers: Ints
    log_prices: Floats
    units: Floats

    def take_lines(self, indices: np.ndarray) -> PricedLines:
        return PricedLines(*(values[indices] for values in self))


class _Fit(NamedTuple):
    slope: float
    scores: Floats  # Each line's term of the estimating equation.
    leverages: Floats  # Each line's term of its derivative.
    dispersion: float  # Pearson's.
    has_converged: bool


def estimate_elasticity(lines: PricedLines) -> Elasticity | Omission:
    lines = _drop_uninformative(lines, np.ones(len(lines.units), bool))
    if (degrees_of_freedom := _count_degrees_of_freedom(lines)) < _MIN_DEGREES_OF_FREEDOM:
        return Omission.FEW_PURCHASES
    ones = np.ones(len(lines.units))
    for values, omission in (
        (lines.log_prices, Omission.CONSTANT_PRICES),
        (np.log(lines.units), Omission.CONSTANT_QUANTITIES),
    ):
        residuals = _remove_effects(values, ones, lines)
        if residuals @ residuals < _MIN_PRICE_DEVIATION**2 * degrees_of_freedom:
            return omission
    if truncated := _fit_truncated_model(lines):
        lines, fit = truncated
    else:
        fit = _fit_model(lines, _compute_poisson_moments)
    half_width = _compute_half_width(fit, lines.customers, lines)
    if np.isnan(half_width):
        return Omission.FEW_PURCHASES
    # A promotion shifts all purchases of a product together, so the wider interval applies.
    half_width = float(np.fmax(half_width, _compute_half_width(fit, lines.products, lines)))
    if not (fit.has_converged and half_width <= _MAX_HALF_WIDTH):
        return Omission.IMPRECISE
    interval = (fit.slope - half_width, fit.slope + half_width)
    return Elasticity(fit.slope, interval, len(lines.units))


def _fit_truncated_model(lines: PricedLines) -> tuple[PricedLines, _Fit] | None:
    """Fit a zero-truncated Poisson model, if the units vary like counts that often are 1.

    A log has no line for 0 units, so the mean of small counts understates their response to price.
    """
    if (lines.units % 1).any() or (lines.units == 1).mean() < _MIN_SINGLE_UNIT_FRACTION:
        return None
    lines = _drop_uninformative(lines, lines.units > 1)
    degrees_of_freedom = _count_degrees_of_freedom(lines)
    min_count = max(_MIN_DEGREES_OF_FREEDOM, len(lines.units) * (1 - 1 / _MIN_LINES_PER_EFFECT))
    if degrees_of_freedom < min_count:
        return None
    fit = _fit_model(lines, _compute_truncated_moments)
    return (
        (lines, fit) if fit.has_converged and fit.dispersion >= _MIN_TRUNCATED_DISPERSION else None
    )


def _drop_uninformative(lines: PricedLines, is_informative: np.ndarray) -> PricedLines:
    """Drop each product and customer with one line, or with none that `is_informative`.

    Their effects fit those lines exactly. The remaining codes are renumbered from 0.
    """
    lines = _renumber_codes(lines)
    while True:
        is_kept = np.ones(len(is_informative), bool)
        for codes in (lines.products, lines.customers):
            is_kept &= ((np.bincount(codes) > 1) & (np.bincount(codes, is_informative) > 0))[codes]
        if is_kept.all():
            return _renumber_codes(lines)
        lines, is_informative = lines.take_lines(is_kept), is_informative[is_kept]


def _renumber_codes(lines: PricedLines) -> PricedLines:
    products, customers = (np.unique_inverse(codes)[1] for codes in lines[:2])
    return lines._replace(products=products, customers=customers)


def _count_degrees_of_freedom(lines: PricedLines) -> int:
    effect_count = lines.products.max(initial=-1) + lines.customers.max(initial=-1) + 1
    return int(len(lines.units) - effect_count - 1)


def _remove_effects(values: Floats, weights: Floats, lines: PricedLines) -> Floats:
    """Return the residuals of the weighted regression of `values` on the two sets of effects."""
    factors = [(codes, np.bincount(codes, weights)) for codes in (lines.products, lines.customers)]
    for _ in range(_MAX_SWEEPS):
        for codes, totals in factors:
            means = np.bincount(codes, weights * values) / totals
            values = values - means[codes]
        if totals @ means**2 < _TOLERANCE**2 * totals.sum():
            break
    return values


def _compute_poisson_moments(log_rates: Floats) -> tuple[Floats, Floats]:
    rates = np.exp(log_rates)
    return rates, rates


def _compute_truncated_moments(log_rates: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of a Poisson count, given that it is positive."""
    rates = np.exp(log_rates)
    means = rates / -np.expm1(-rates)
    return means, means * (1 + rates - means)


def _fit_model(lines: PricedLines, compute_moments: MomentFunction) -> _Fit:
    """Fit by iteratively reweighted least squares."""
    products, units = lines.products, lines.units
    product_means = (np.bincount(products, units) / np.bincount(products))[products]
    # Each product counts by its purchases, whether it is sold singly or by the hundred.
    base_weights = 1 / product_means
    log_rates = np.log((units + product_means) / 2)
    min_log_rate = log_rates.min() + _MIN_LOG_RATE
    prices, slope, effects, has_converged = lines.log_prices, np.inf, np.zeros(len(units)), False
    for _ in range(_MAX_ITERATIONS):
        means, variances = compute_moments(log_rates)
        weights = base_weights * variances
        targets = log_rates + (units - means) / variances
        # Both projections start from the previous iteration's result.
        prices = _remove_effects(prices, weights, lines)
        residuals = _remove_effects(targets - effects, weights, lines)
        effects, leverages = targets - residuals, weights * prices**2
        previous, slope = slope, float((weights * prices) @ residuals / (leverages.sum() or 1))
        steps = effects + slope * prices - log_rates
        log_rates = np.maximum(log_rates + steps.clip(-_MAX_STEP, _MAX_STEP), min_log_rate)
        if has_converged := abs(slope - previous) < 5 * _TOLERANCE:
            break
    means, variances = compute_moments(log_rates)
    dispersion = float(((units - means) ** 2 / variances).sum()) / _count_degrees_of_freedom(lines)
    return _Fit(
        slope, base_weights * prices * (units - means), leverages, dispersion, has_converged
    )


def _compute_half_width(fit: _Fit, codes: Ints, lines: PricedLines) -> float:
    """Return the half-width of the interval that is robust to dependence within each of `codes`.

    The t distribution has the effective number of clusters (Carter, Schnepel and Steigerwald,
    2017). Return NaN if they are too few.
    """
    from scipy.special import stdtrit

    leverages = np.bincount(codes, fit.leverages)
    effective_count = leverages.sum() ** 2 / (leverages @ leverages or 1)
    if effective_count < _MIN_EFFECTIVE_CLUSTERS:
        return np.nan
    scores = np.bincount(codes, fit.scores)
    # The effects of `codes` themselves are nested in the clusters, and need no correction.
    correction = (len(codes) - len(scores)) / _count_degrees_of_freedom(lines)
    correction *= float(effective_count / (effective_count - 1))
    quantile = stdtrit(effective_count - 1, (1 + CONFIDENCE_LEVEL) / 2)
    return float(quantile * np.sqrt(correction * (scores @ scores)) / leverages.sum())
