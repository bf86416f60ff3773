"""Gaussian components with full or tied covariance matrices.

An iteration takes O(k p^2) time per row. Moments are taken about the current means, so an offset in
the data costs no precision. In high dimensions most responsibilities are 0 or 1. With rows sorted
by component, the other components' scores terminate early and their moments are skipped.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, inner_kernel, kernel
from covey.compute.threads import limit_blas_threads
from covey.distances.kernels import allocate_scratch
from covey.methods.mixture.base import (
    TINY,
    VARIANCE_EPSILON,
    VarianceRegularizer,
    check_column_count,
    check_shapes,
)
from covey.methods.mixture.cholesky import compute_whitening_matrices
from covey.methods.mixture.column_blocks import PRUNING_MARGIN, ColumnBlock
from covey.methods.mixture.diagonal import add_scaled_squares
from covey.methods.mixture.missing_values import (
    HALF_LOG_TAU,
    MissingIndex,
    add_conditional_covariances,
    impute_conditional_means,
)
from covey.utils.sampling import estimate_column_medians

_CHUNK_SIZE = 256  # Rows centered at a time.
_STRIDE = _CHUNK_SIZE + 8  # Not a power of two, or a chunk's columns would alias in cache.
_MIN_BLAS_COLUMNS = 128  # From here, a matrix product over a component's rows is fastest.
_WORK_PER_CALL = 1 << 24
_MIN_SHARED_WHITENING_COLUMNS = 20
# In standard deviations from the shared origin. The rounding error grows in proportion.
_MAX_SHARED_WHITENING_OFFSET = 1e5


@dataclass(frozen=True)
class FullGaussian:
    means: Floats  # (k, p)
    covariances: Floats  # (k, p, p)
    tied: bool

    init_smoothing: ClassVar[float] = 0

    def __post_init__(self) -> None:
        shape = self.means.shape
        check_shapes(len(shape) == 2 and self.covariances.shape == (*shape, shape[1]))

    @property
    def k(self) -> int:
        return len(self.means)

    @property
    def parameter_count(self) -> int:
        k, column_count = self.means.shape
        return k * column_count + (1 if self.tied else k) * column_count * (column_count + 1) // 2

    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        """Each component's inverse Cholesky factor, and its log-determinant."""
        if not self.tied:
            return compute_whitening_matrices(self.covariances)
        factor, log_determinant = compute_whitening_matrices(self.covariances[:1])
        return factor.repeat(self.k, axis=0), log_determinant.repeat(self.k)

    @cached_property
    def precisions(self) -> Floats:
        factors = self.whitening[0][: 1 if self.tied else None]
        size = 1 + _WORK_PER_CALL // self.means.shape[1] ** 3
        with limit_blas_threads(self.means.shape[1] >= _MIN_BLAS_COLUMNS):
            precisions = threads.map_spans(
                lambda start, stop: factors[start:stop].mT @ factors[start:stop], len(factors), size
            )
        return np.concatenate(precisions * (self.k if self.tied else 1))

    def add_log_densities(self, block: ColumnBlock, scores: Floats) -> Floats:
        check_column_count(block.numbers, self.means.shape[1], "number")
        imputed = self._impute_missing(block, scores)
        if not imputed.size and self._can_share_whitening:
            self._add_tied_log_densities(block, scores)
            return imputed
        arguments = (
            block.numbers,
            block.missing,
            imputed,
            block.sorted_labels,
            self.means,
            *self.whitening,
        )
        size = _CHUNK_SIZE * (1 + _WORK_PER_CALL // (_CHUNK_SIZE * self.covariances.size))
        threads.map_spans(
            lambda *span: _add_log_densities(*arguments, scores, *span), block.padded_length, size
        )
        return imputed

    def compute_statistics(
        self, block: ColumnBlock, responsibilities: Floats, imputed: Floats | None
    ) -> Floats:
        """Return each component's weighted Gram matrix of [deviations, 1], as a lower triangle."""
        missing, size = block.missing, self.means.shape[1] + 1
        imputed = (
            self._impute_missing(block, np.zeros(responsibilities.shape))
            if imputed is None
            else imputed
        )
        moments = np.zeros((self.k, size, size))
        if size > _MIN_BLAS_COLUMNS and not imputed.size:
            return _compute_moments_with_blas(block.numbers, self.means, responsibilities, moments)
        _add_moments(block.numbers, missing, imputed, self.means, responsibilities, moments)
        if imputed.size:
            add_conditional_covariances(
                missing, self.precisions, responsibilities, moments, self._allocate_scratch()
            )
        return moments

    def maximize_likelihood(
        self, statistics: Floats, mixing_weights: Floats, regularizer: VarianceRegularizer
    ) -> Self:
        means, covariances = np.empty(self.means.shape), np.empty(self.covariances.shape)
        threads.map_spans(
            lambda start, stop: _estimate_from_moments(
                statistics[start:stop],
                self.means[start:stop],
                means[start:stop],
                covariances[start:stop],
            ),
            self.k,
            1 + _WORK_PER_CALL // (64 * covariances[0].size),
        )
        variances = np.einsum("gcc->gc", covariances)
        variances += regularizer.compute_increment(variances, mixing_weights)
        if self.tied:
            covariances[:] = np.einsum("g,gab->ab", mixing_weights, covariances)
        elif regularizer.prior_weight:
            _shrink_correlations(
                covariances, np.maximum(mixing_weights / regularizer.prior_weight, 1)
            )
        return type(self)(means, covariances, self.tied)

    def take_components(self, components: Ints) -> Self:
        return replace(self, means=self.means[components], covariances=self.covariances[components])

    @cached_property
    def _can_share_whitening(self) -> bool:
        """Whether `_add_tied_log_densities` is faster and free of cancellation."""
        if not self.tied or self.means.shape[1] < _MIN_SHARED_WHITENING_COLUMNS:
            return False
        max_offsets = np.abs(self.means - estimate_column_medians(self.means)).max(axis=0)
        whitened_offsets = (np.abs(self.whitening[0][0]) * max_offsets).sum(axis=1)
        return bool(whitened_offsets.max() <= _MAX_SHARED_WHITENING_OFFSET)

    def _add_tied_log_densities(self, block: ColumnBlock, scores: Floats) -> None:
        """Whiten the rows once for all components, about a central point."""
        whitening, log_determinant = (values[0] for values in self.whitening)
        origin = estimate_column_medians(self.means)
        with limit_blas_threads():
            rows = whitening @ (block.numbers - origin[:, None])
            means = (self.means - origin) @ whitening.T
        scores += log_determinant - len(origin) * HALF_LOG_TAU
        add_scaled_squares(rows, means, np.full(means.shape, -0.5), scores)

    def _impute_missing(self, block: ColumnBlock, scores: Floats) -> Floats:
        """Return each missing entry's expected deviation per component, and correct `scores`."""
        imputed = np.empty((self.k, len(block.missing.entry_rows)))
        if imputed.size:
            impute_conditional_means(
                block.missing,
                self.means,
                self.precisions,
                imputed,
                scores,
                self._allocate_scratch(),
            )
        return imputed

    def _allocate_scratch(self) -> Floats:
        return np.empty((2, *self.covariances.shape[1:]))


def _compute_moments_with_blas(
    numbers: Floats, means: Floats, responsibilities: Floats, moments: Floats
) -> Floats:
    def compute_component_moments(component: int) -> None:
        members = np.flatnonzero(responsibilities[component])
        deviations = np.ones((len(numbers) + 1, len(members)))
        np.subtract(numbers.take(members, axis=1), means[component, :, None], out=deviations[:-1])
        deviations *= np.sqrt(responsibilities[component, members])
        np.matmul(deviations, deviations.T, out=moments[component])

    with limit_blas_threads():
        threads.map_items(compute_component_moments, range(len(means)))
    return moments


def _shrink_correlations(covariances: Floats, effective_counts: Floats) -> None:
    """Shrink each component's correlations by the fraction that sampling noise explains.

    Their strength is measured on the precision matrix, as in the likelihood. Strongly correlated
    columns make the precision large, so they are barely shrunk.
    """
    column_count, variances = covariances.shape[1], np.einsum("gcc->gc", covariances).copy()
    factors = compute_whitening_matrices(covariances)[0]
    variance_inflation = np.einsum("gsc,gsc->gc", factors, factors) * variances
    strength = ((variance_inflation - 1) * (2 * variance_inflation - 1)).sum(axis=1)
    noise_level = column_count * (column_count - 1) / effective_counts + TINY
    covariances *= (1 - noise_level / np.maximum(noise_level, strength))[:, None, None]
    np.einsum("gcc->gc", covariances)[:] = variances


@inner_kernel
def _center_chunk(
    numbers: Floats,
    missing: MissingIndex,
    imputed: Floats,
    means: Floats,
    component: int,
    start: int,
    out: Floats,
) -> None:
    """Write a chunk's deviations from a component's mean, with missing values imputed."""
    column_count, length = numbers.shape
    for column in range(column_count):
        mean = means[component, column]
        for row in range(0, min(_CHUNK_SIZE, length - start), v.count_lanes(out)):
            values = v.load(numbers, column * length + start + row)
            v.store(out, column * _STRIDE + row, values - mean)
    stop = min(start + _CHUNK_SIZE, len(missing.row_offsets) - 1)
    for entry in range(missing.row_offsets[start], missing.row_offsets[stop]):
        out[missing.entry_columns[entry] * _STRIDE + missing.entry_rows[entry] - start] = imputed[
            component, entry
        ]


@inline_kernel
def _compute_mahalanobis(
    chunk: Floats, row: int, whitenings: Floats, component: int, cutoff: Any
) -> Any:
    """Return squared Mahalanobis distances, or infinity once every lane exceeds `cutoff`."""
    squares, column_count = v.splat(chunk, 0), whitenings.shape[1]
    # Four whitened columns at a time reuse each load.
    for a in range((column_count - 1) % 4, column_count, 4):
        b, c, d = max(a - 1, 0), max(a - 2, 0), max(a - 3, 0)
        sum_a = sum_b = sum_c = sum_d = v.splat(chunk, 0)
        for column in range(a + 1):
            values = v.load(chunk, column * _STRIDE + row)
            sum_a = v.fma(values, whitenings[component, np.uintp(a), column], sum_a)
            sum_b = v.fma(values, whitenings[component, np.uintp(b), column], sum_b)
            sum_c = v.fma(values, whitenings[component, np.uintp(c), column], sum_c)
            sum_d = v.fma(values, whitenings[component, np.uintp(d), column], sum_d)
        squares = v.fma(sum_a, sum_a, squares)
        if a > 0:
            squares = v.fma(sum_b, sum_b, squares)
        if a > 1:
            squares = v.fma(sum_c, sum_c, squares)
        if a > 2:
            squares = v.fma(sum_d, sum_d, squares)
        if not v.to_bitmask(squares < cutoff):
            return v.splat(chunk, np.inf)
    return squares


@kernel
def _add_log_densities(
    numbers: Floats,
    missing: MissingIndex,
    imputed: Floats,
    sorted_labels: Ints,
    means: Floats,
    whitenings: Floats,
    log_determinants: Floats,
    scores: Floats,
    first: int,
    stop: int,
) -> None:
    """Add log-densities to `scores`.

    If `sorted_labels` is not empty, a component that is negligible in every lane scores -inf.
    """
    (column_count, length), k = numbers.shape, len(means)
    chunk = allocate_scratch(column_count * _STRIDE + _CHUNK_SIZE, numbers)
    best_offset, margin = column_count * _STRIDE, PRUNING_MARGIN if len(sorted_labels) else np.inf
    for start in range(first, stop, _CHUNK_SIZE):
        for row in range(0, _CHUNK_SIZE, v.count_lanes(chunk)):
            v.store(chunk, best_offset + row, v.splat(chunk, -np.inf))
        for step in range(k):
            component = (sorted_labels[start] + step) % k if len(sorted_labels) else step
            _center_chunk(numbers, missing, imputed, means, component, start, chunk)
            for row in range(0, min(_CHUNK_SIZE, length - start), v.count_lanes(chunk)):
                offset, best = component * length + start + row, v.load(chunk, best_offset + row)
                base_score = v.load(scores, offset) + (
                    log_determinants[component] - column_count * HALF_LOG_TAU
                )
                cutoff = (base_score - best + margin) * 2
                score = v.fma(
                    _compute_mahalanobis(chunk, row, whitenings, component, cutoff),
                    -0.5,
                    base_score,
                )
                v.store(scores, offset, score)
                v.store(chunk, best_offset + row, v.maximum(score, best))


@kernel
def _add_moments(
    numbers: Floats,
    missing: MissingIndex,
    imputed: Floats,
    means: Floats,
    responsibilities: Floats,
    moments: Floats,
) -> None:
    column_count, length = numbers.shape
    chunk = allocate_scratch((column_count + 1) * _STRIDE, numbers)
    for start in range(0, length, _CHUNK_SIZE):
        for component in range(len(means)):
            kept_count = 0  # Vectors with nonzero weight are compacted to the chunk's front.
            for row in range(0, min(_CHUNK_SIZE, length - start), v.count_lanes(chunk)):
                weights = v.load(responsibilities, component * length + start + row)
                if not v.to_bitmask(weights > 0):
                    continue
                if not kept_count:
                    _center_chunk(numbers, missing, imputed, means, component, start, chunk)
                root = v.sqrt(weights)
                v.store(chunk, column_count * _STRIDE + kept_count, root)
                for column_offset in range(0, column_count * _STRIDE, _STRIDE):
                    v.store(
                        chunk, column_offset + kept_count, v.load(chunk, column_offset + row) * root
                    )
                kept_count += v.count_lanes(chunk)
            if kept_count:
                _add_products(chunk, kept_count, moments[component])


@inner_kernel
def _add_products(chunk: Floats, count: int, products: Floats) -> None:
    for a in range(len(products) - 1, -1, -4):
        b, c, d = max(a - 1, 0), max(a - 2, 0), max(a - 3, 0)
        for column in range(a + 1):
            sum_a = sum_b = sum_c = sum_d = v.splat(chunk, 0)
            for row in range(0, count, v.count_lanes(chunk)):
                values = v.load(chunk, column * _STRIDE + row)
                sum_a = v.fma(values, v.load(chunk, a * _STRIDE + row), sum_a)
                sum_b = v.fma(values, v.load(chunk, b * _STRIDE + row), sum_b)
                sum_c = v.fma(values, v.load(chunk, c * _STRIDE + row), sum_c)
                sum_d = v.fma(values, v.load(chunk, d * _STRIDE + row), sum_d)
            products[a, column] += v.reduce_sum(sum_a)
            if a - 1 >= column:
                products[b, column] += v.reduce_sum(sum_b)
            if a - 2 >= column:
                products[c, column] += v.reduce_sum(sum_c)
            if a - 3 >= column:
                products[d, column] += v.reduce_sum(sum_d)


@kernel
def _estimate_from_moments(
    moments: Floats, old_means: Floats, means: Floats, covariances: Floats
) -> None:
    k, column_count = means.shape
    for component in range(k):
        scale = 1 / max(moments[component, column_count, column_count], TINY)
        shifts = moments[component, column_count]
        # Blocks of eight rows make the transposed writes fill whole cache lines.
        for first in range(0, column_count, 8):
            for b in range(min(first + 8, column_count)):
                for a in range(max(first, b), min(first + 8, column_count)):
                    covariance = (moments[component, a, b] - shifts[a] * scale * shifts[b]) * scale
                    covariances[component, a, b] = covariances[component, b, a] = covariance
        for a in range(column_count):
            means[component, a] = old_means[component, a] + shifts[a] * scale
            covariances[component, a, a] += VARIANCE_EPSILON * moments[component, a, a] * scale
