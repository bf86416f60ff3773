"""In-memory training rows, prepared once for any number of mixture fits."""

from functools import cached_property
from typing import Any

import numpy as np

from covey.backends.base import MemoryBlocks
from covey.compute import memory
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.mixture import em
from covey.methods.mixture.base import TINY, Distribution, VarianceRegularizer
from covey.methods.mixture.categorical import CategoricalDistribution
from covey.methods.mixture.column_blocks import MixtureInput, MixtureRows
from covey.methods.mixture.diagonal import DiagonalGaussian, PoissonDistribution
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.utils.sampling import draw_priority_sample

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
_MIN_RELATIVE_VARIANCE = 1e-6  # Relative to the column's variance.
_MAX_INIT_LEVELS = 24


class MixtureData:
    """Rows and sample weights. `reg_covar` replaces the data-driven variance regularizer."""

    def __init__(
        self, data: MixtureInput, weights: Floats | None = None, reg_covar: float | None = None
    ) -> None:
        self.rows, self.reg_covar = MixtureRows.from_input(data), reg_covar
        self.size = len(self.rows) if weights is None else int(np.count_nonzero(weights))
        # Normalize the nonzero weights to a mean of 1, so that their scale has no effect.
        if weights is not None:
            weights = weights / weights.max()
            weights *= self.size / weights.sum()
        self.weights = weights
        self._blocks: dict[int, MemoryBlocks] = {}

    def draw_sample(self, size: int, seed: int) -> MixtureData:
        """Return `size` rows drawn by weight, or `self` if it has no more than `size`."""
        if self.size <= size:
            return self
        rng, weights = np.random.default_rng(seed), None
        indices: Ints
        if self.weights is None:
            indices = np.sort(rng.choice(len(self.rows), size, replace=False))
        else:
            indices, weights = draw_priority_sample(self.weights, size, rng)
        return MixtureData(self.rows[indices], weights, self.reg_covar)

    def build_template(self, k: int, covariance_type: str) -> Mixture:
        """Return a mixture of `k` identical components with the structure that the data needs."""
        if covariance_type not in COVARIANCE_TYPES:
            raise InputError(
                f"covariance must be one of {', '.join(COVARIANCE_TYPES)}, not {covariance_type!r}."
            )
        rows, (center, variance) = self.rows, self._column_statistics
        distributions: list[Distribution] = []
        if rows.counts.shape[1]:
            distributions.append(PoissonDistribution(np.ones((k, rows.counts.shape[1]))))
        if len(rows.level_counts):
            level_counts = rows.level_counts.astype(np.int64)
            distributions.append(
                CategoricalDistribution(np.ones((k, level_counts.sum())), level_counts)
            )
        means, column_count = np.tile(center, (k, 1)), len(center)
        if column_count and covariance_type in ("full", "tied"):
            copy_count = 8 + len(rows) / 1024
            memory.check_allocation(
                8 * k * column_count**2 * copy_count,
                f"Fitting {k} covariance matrices over {column_count:,} columns",
                "Use covariance='diag', or fewer columns.",
            )
            covariances = np.tile(np.diag(variance), (k, 1, 1))
            distributions.append(FullGaussian(means, covariances, covariance_type == "tied"))
        elif column_count:
            variances = np.tile(variance, (k, 1))
            distributions.append(DiagonalGaussian(means, variances, covariance_type == "spherical"))
        return Mixture(np.full(k, 1 / k), tuple(distributions))

    def initialize_mixture(self, template: Mixture, assignments: Ints | Floats) -> Mixture:
        """Fit a mixture to `assignments`: labels (-1 for none) or (rows, k) responsibilities."""

        def get_responsibilities(rows: MixtureRows) -> Any:
            block_assignments = assignments[rows.row_offset : rows.row_offset + len(rows)]
            return (
                block_assignments
                if block_assignments.ndim == 2
                else block_assignments[:, None] == np.arange(template.k)
            )

        return em.initialize_mixture(
            self.get_blocks(template), template, self.regularizer, get_responsibilities
        )

    def run_em(
        self,
        model: Mixture,
        tolerance: float,
        max_iter: int,
        previous_log_likelihood: float = -np.inf,
    ) -> em.EMResult:
        return em.run_em(
            self.get_blocks(model),
            model,
            self.regularizer,
            tolerance,
            max_iter,
            previous_log_likelihood,
        )

    def get_blocks(self, model: Mixture) -> MemoryBlocks:
        size = model.block_rows
        if (blocks := self._blocks.get(size)) is None:
            blocks = MemoryBlocks(self.rows, self.weights, size)
            self._blocks = {size: blocks}
        return blocks

    @cached_property
    def regularizer(self) -> VarianceRegularizer:
        if self.reg_covar is not None:
            return VarianceRegularizer(
                np.full(self.rows.numbers.shape[1], max(self.reg_covar, TINY))
            )
        # Quantization with step h has variance h² / 12 (Sheppard's correction).
        numbers, weights = self._moment_sample.rows.numbers, self._moment_sample.weights
        resolutions = np.array([_estimate_resolution(column, weights) for column in numbers.T])
        min_variances = np.maximum(
            resolutions**2 / 12, _MIN_RELATIVE_VARIANCE * self._column_statistics[1]
        )
        return VarianceRegularizer(min_variances, prior_weight=1 / self.size)

    @cached_property
    def points(self) -> Floats:
        """Imputed rows for k-means initialization: unscaled numbers and square roots of counts."""
        rows = self.rows
        numbers = np.hstack([rows.numbers, np.sqrt(rows.counts)])
        fill_values = _compute_column_moments(numbers, self.weights)[0]
        level_counts = np.minimum(rows.level_counts, _MAX_INIT_LEVELS)
        codes = np.where(rows.codes < 0, -1, rows.codes % _MAX_INIT_LEVELS)
        frequencies = np.repeat(1 / np.maximum(level_counts, 1), level_counts)
        weights = np.full(len(level_counts), 2.0), np.ones(len(fill_values))
        return Features(numbers, codes, level_counts, *weights, fill_values, frequencies).embedded

    @cached_property
    def standardized_points(self) -> Floats:
        """`points`, with each numeric column scaled to unit variance."""
        scales = np.ones(self.points.shape[1])
        scales[: self.rows.numbers.shape[1]] = np.sqrt(self._column_statistics[1])
        return self.points / scales

    @cached_property
    def _moment_sample(self) -> MixtureData:
        return self.draw_sample(20_000, seed=0)

    @cached_property
    def _column_statistics(self) -> tuple[Floats, Floats]:
        """Each numeric column's sample mean and variance. A constant column gets variance 1."""
        center, variance = _compute_column_moments(
            self._moment_sample.rows.numbers, self._moment_sample.weights
        )
        return center, np.where(variance > 1e-280, variance, 1)


def _compute_column_moments(numbers: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the weighted mean and variance of each column's observed values."""
    row_weights = np.ones(len(numbers)) if weights is None else weights
    is_counted = (numbers == numbers) & (row_weights > 0)[:, None]
    totals = np.maximum(np.einsum("r,rc->c", row_weights, is_counted), TINY)
    # Shift by an observed value, so that a constant column has exactly zero variance.
    origin = np.nan_to_num(numbers[is_counted.argmax(axis=0), np.arange(numbers.shape[1])])
    deviations = np.zeros(numbers.shape)
    np.subtract(numbers, origin, out=deviations, where=is_counted, dtype=np.float64)
    shift = np.einsum("r,rc->c", row_weights, deviations) / totals
    np.subtract(deviations, shift, out=deviations, where=is_counted)
    return origin + shift, np.einsum("r,rc,rc->c", row_weights, deviations, deviations) / totals


def _estimate_resolution(column: Floats, weights: Floats | None) -> float:
    """Return the least distance from a frequent value that adds half of that value's weight.

    This is the rounding step of a discretized column, a typical amount in a zero-inflated one, and
    nearly zero in a continuous one. A narrower component would fit tied values, not a cluster.
    """
    is_observed = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
    values, inverse = np.unique(column[is_observed].astype(np.float64), return_inverse=True)
    if len(values) < 2:
        return 0.0
    value_weights = np.bincount(inverse, None if weights is None else weights[is_observed])
    cumulative = value_weights.cumsum()
    modes = np.flatnonzero(value_weights >= value_weights.max() / 4)
    target_weights = np.minimum(value_weights[modes], cumulative[-1] - value_weights[modes]) / 2
    above = np.maximum(np.searchsorted(cumulative, cumulative[modes] + target_weights), modes + 1)
    below = (
        np.minimum(
            np.searchsorted(
                cumulative - value_weights,
                (cumulative - value_weights)[modes] - target_weights,
                "right",
            ),
            modes,
        )
        - 1
    )
    padded = np.append(values, np.inf)
    resolution = np.minimum(
        abs(padded[above] - values[modes]), abs(padded[below] - values[modes])
    ).min()
    return float(min(resolution, values[-1] - values[0]))
