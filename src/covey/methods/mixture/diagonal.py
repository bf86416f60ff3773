"""Conditionally independent columns: diagonal Gaussians and Poisson counts.

Both log-densities are polynomials of degree at most 2 in the value, so they share kernels. Missing
values are excluded from the row's score and the column's statistics. An iteration takes O(k p) time
per row.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.methods.mixture.base import (
    TINY,
    VARIANCE_EPSILON,
    VarianceRegularizer,
    check_column_count,
    check_shapes,
)
from covey.methods.mixture.column_blocks import ColumnBlock
from covey.methods.mixture.missing_values import HALF_LOG_TAU

_CHUNK_SIZE = 512
_COLUMNS_PER_PASS = 8  # Columns alias in cache, so more would not stay in L1.
_MIN_RATE = 1e-12


@dataclass(frozen=True)
class DiagonalGaussian:
    means: Floats  # (k, p)
    covariances: Floats  # (k, p): only the diagonals.
    spherical: bool

    init_smoothing: ClassVar[float] = 0

    def __post_init__(self) -> None:
        check_shapes(self.means.ndim == 2 and self.covariances.shape == self.means.shape)

    @property
    def k(self) -> int:
        return len(self.means)

    @property
    def parameter_count(self) -> int:
        return self.means.size + (self.k if self.spherical else self.means.size)

    def add_log_densities(self, block: ColumnBlock, scores: Floats) -> None:
        check_column_count(block.numbers, self.means.shape[1], "number")
        constants = -0.5 * np.log(self.covariances) - HALF_LOG_TAU
        quadratic = -0.5 / self.covariances
        if block.is_complete:
            scores += constants.sum(axis=1, keepdims=True)
            add_scaled_squares(block.numbers, self.means, quadratic, scores)
        else:
            linear = np.zeros(constants.shape)
            _add_quadratics(block.numbers, self.means, quadratic, linear, constants, scores)

    def compute_statistics(
        self, block: ColumnBlock, responsibilities: Floats, intermediate: None
    ) -> Floats:
        return _compute_moments(block.numbers, self.means, responsibilities)

    def maximize_likelihood(
        self, statistics: Floats, mixing_weights: Floats, regularizer: VarianceRegularizer
    ) -> Self:
        weight_sums = np.maximum(statistics[0], TINY)
        shifts = statistics[1] / weight_sums
        variances = statistics[2] / weight_sums * (1 + VARIANCE_EPSILON) - shifts**2
        variances += regularizer.compute_increment(variances, mixing_weights)
        if self.spherical:
            variances[:] = np.average(
                variances, 1, weight_sums / weight_sums.max(1)[:, None], keepdims=True
            )
        # A component with no observed value in a column keeps its previous variance there.
        elif not statistics[0].all():
            variances = np.where(statistics[0] > 0, variances, self.covariances)
        return type(self)(self.means + shifts, variances, self.spherical)

    def take_components(self, components: Ints) -> Self:
        return replace(self, means=self.means[components], covariances=self.covariances[components])


@dataclass(frozen=True)
class PoissonDistribution:
    rates: Floats  # (k, columns)

    init_smoothing: ClassVar[float] = 0.05

    def __post_init__(self) -> None:
        check_shapes(self.rates.ndim == 2)

    @property
    def k(self) -> int:
        return len(self.rates)

    @property
    def parameter_count(self) -> int:
        return self.rates.size

    def add_log_densities(self, block: ColumnBlock, scores: Floats) -> None:
        check_column_count(block.counts, self.rates.shape[1], "count")
        zeros = np.zeros(self.rates.shape)
        _add_quadratics(block.counts, zeros, zeros, np.log(self.rates), -self.rates, scores)
        scores -= block.log_factorials

    def compute_statistics(
        self, block: ColumnBlock, responsibilities: Floats, intermediate: None
    ) -> Floats:
        return _compute_moments(block.counts, np.zeros(self.rates.shape), responsibilities)

    def maximize_likelihood(
        self, statistics: Floats, mixing_weights: Floats, regularizer: VarianceRegularizer
    ) -> Self:
        return type(self)(np.maximum(statistics[1] / np.maximum(statistics[0], TINY), _MIN_RATE))

    def take_components(self, components: Ints) -> Self:
        return type(self)(self.rates[components])


@kernel
def add_scaled_squares(values: Floats, centers: Floats, factors: Floats, scores: Floats) -> None:
    """Add each row's squared deviations from `centers`, times `factors`. No value may be NaN."""
    (column_count, length), lanes = values.shape, v.count_lanes(values)
    for first in range(0, column_count, _COLUMNS_PER_PASS):
        for row in range(0, length, 2 * lanes):  # Two vectors share each broadcast.
            for component in range(len(centers)):
                offset = component * length + row
                low, high = v.load(scores, offset), v.load(scores, offset + lanes)
                for column in range(first, min(first + _COLUMNS_PER_PASS, column_count)):
                    v.disable_unrolling()
                    index = np.uintp(component), np.uintp(column)
                    low_deviation = v.load(values, column * length + row) - centers[index]
                    high_deviation = v.load(values, column * length + row + lanes) - centers[index]
                    low = v.fma(low_deviation * low_deviation, factors[index], low)
                    high = v.fma(high_deviation * high_deviation, factors[index], high)
                v.store(scores, offset, low)
                v.store(scores, offset + lanes, high)


@kernel
def _add_quadratics(
    values: Floats,
    centers: Floats,
    quadratic: Floats,
    linear: Floats,
    constants: Floats,
    scores: Floats,
) -> None:
    column_count, length = values.shape
    for first in range(0, column_count, _COLUMNS_PER_PASS):
        for row in range(0, length, v.count_lanes(values)):
            for component in range(len(centers)):
                score = v.load(scores, component * length + row)
                for column in range(first, min(first + _COLUMNS_PER_PASS, column_count)):
                    index = np.uintp(component), np.uintp(column)
                    deviation = v.load(values, column * length + row) - centers[index]
                    term = v.fma(
                        v.fma(deviation, quadratic[index], linear[index]),
                        deviation,
                        constants[index],
                    )
                    score = v.select(deviation == deviation, score + term, score)
                v.store(scores, component * length + row, score)


def _compute_moments(values: Floats, centers: Floats, responsibilities: Floats) -> Floats:
    """Return weighted moments 0, 1 and 2 of the observed deviations, as (3, k, columns)."""
    moments = np.zeros((3, *centers.shape))
    _add_moments(values, centers, responsibilities, moments)
    return moments


@kernel
def _add_moments(
    values: Floats, centers: Floats, responsibilities: Floats, moments: Floats
) -> None:
    column_count, length = values.shape
    for chunk_start in range(0, length, _CHUNK_SIZE):
        for component in range(len(centers)):
            # In a sorted block, a component's nonzero responsibilities are in a short range.
            start, stop, lanes = length, 0, v.count_lanes(values)
            for row in range(chunk_start, min(chunk_start + _CHUNK_SIZE, length), lanes):
                if v.to_bitmask(v.load(responsibilities, component * length + row) > 0):
                    start, stop = min(start, row), row + lanes
            for column in range(column_count if start < stop else 0):
                weight_sums = sums = squares = v.splat(values, 0)
                for row in range(start, stop, lanes):
                    deviation = v.load(values, column * length + row) - centers[component, column]
                    is_observed = deviation == deviation
                    weight = v.load(responsibilities, component * length + row)
                    weighted = weight * deviation
                    weight_sums = v.select(is_observed, weight_sums + weight, weight_sums)
                    sums = v.select(is_observed, sums + weighted, sums)
                    squares = v.select(is_observed, v.fma(weighted, deviation, squares), squares)
                moments[0, component, column] += v.reduce_sum(weight_sums)
                moments[1, component, column] += v.reduce_sum(sums)
                moments[2, component, column] += v.reduce_sum(squares)
