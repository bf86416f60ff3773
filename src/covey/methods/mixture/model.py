"""The mixture model: its parameters, posterior probabilities and log-densities."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.compute import simd as v
from covey.compute import threads
from covey.compute.arrays import Floats, Ints, allocate_aligned
from covey.compute.jit import kernel
from covey.compute.simd_math import exp
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest
from covey.methods.mixture.base import TINY, Distribution, check_column_count, check_shapes
from covey.methods.mixture.column_blocks import (
    PRUNING_MARGIN,
    ColumnBlock,
    MixtureInput,
    MixtureRows,
)
from covey.methods.mixture.diagonal import DiagonalGaussian
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.yeo_johnson import get_transformed_columns, transform_rows

_MIN_SORTING_COLUMNS, _MIN_PRESORTING_COLUMNS = 20, 64
_MIN_SCORE = -1e290  # A row whose scores all underflow gets uniform responsibilities.


class BlockPosterior(NamedTuple):
    """The posterior of one block. Every array has the block's padded length."""

    responsibilities: Floats  # (k, rows), multiplied by the sample weights.
    labels: Floats  # Each row's most probable component.
    log_densities: Floats
    entropies: Floats  # -log of each row's largest responsibility.
    intermediates: list[Any]  # Passed to each distribution's `compute_statistics`.


class RowScores(NamedTuple):
    """Each row's most probable component, log-density and ICL entropy term."""

    labels: Ints
    log_densities: Floats
    entropies: Floats

    def compute_totals(self, weights: Floats | None) -> tuple[float, float]:
        """Return the weighted log-likelihood, and the entropy that ICL subtracts from it."""
        scale = 1 if weights is None else weights
        return float((self.log_densities * scale).sum()), float((self.entropies * scale).sum())


@dataclass(frozen=True)
class Mixture:
    """The parameters of a mixture."""

    mixing_weights: Floats
    distributions: tuple[
        Distribution, ...
    ]  # Gaussians come last, because they prune components by the total score.
    power_transform: Floats | None = (
        # Yeo-Johnson parameters, applied before scoring. EM receives transformed rows.
        None
    )

    def __post_init__(self) -> None:
        check_shapes(
            self.mixing_weights.ndim == 1
            and {distribution.k for distribution in self.distributions} == {self.k}
        )
        check_shapes(self.power_transform is None or self.power_transform.shape[1:] == (3,))

    @property
    def k(self) -> int:
        return len(self.mixing_weights)

    @property
    def parameter_count(self) -> int:
        power_count = len(get_transformed_columns(self.power_transform))
        return (
            self.k
            - 1
            + power_count
            + sum(distribution.parameter_count for distribution in self.distributions)
        )

    @property
    def block_rows(self) -> int:
        """Rows per block, such that the scores fit in cache and kernel calls are short."""
        vector_count = min(2**17 // self.k, 2**26 // (self.parameter_count or 1)) // v.MAX_LANES
        return min(max(vector_count * v.MAX_LANES, 1024), 8192)

    @property
    def benefits_from_sorting(self) -> bool:
        gaussian = self.distributions[-1]
        is_high_dimensional = (
            isinstance(gaussian, FullGaussian | DiagonalGaussian)
            and gaussian.means.shape[1] >= _MIN_SORTING_COLUMNS
        )
        return is_high_dimensional and self.k > 1

    def compute_bic(self, log_likelihood: float, row_count: float) -> float:
        return -2 * log_likelihood + self.parameter_count * float(np.log(row_count))

    def take_components(self, components: Ints) -> Mixture:
        mixing_weights = self.mixing_weights[components]
        distributions = tuple(
            distribution.take_components(components) for distribution in self.distributions
        )
        return Mixture(mixing_weights / mixing_weights.sum(), distributions, self.power_transform)

    def compute_posterior(self, columns: ColumnBlock) -> BlockPosterior:
        scores = allocate_aligned((self.k, columns.padded_length))
        scores[:] = np.log(self.mixing_weights + TINY)[:, None]
        intermediates = [
            distribution.add_log_densities(columns, scores) for distribution in self.distributions
        ]
        labels, max_scores, totals = np.empty((3, columns.padded_length))
        margin = PRUNING_MARGIN if len(columns.sorted_labels) else np.inf
        _normalize_scores(scores, columns.weights, margin, labels, max_scores, totals)
        entropies = np.log(totals, out=totals)
        return BlockPosterior(
            scores, labels, np.add(max_scores, entropies, out=max_scores), entropies, intermediates
        )

    def compute_responsibilities(self, data: MixtureInput) -> Floats:
        """Return the posterior probability of each component for each row, as (rows, k)."""
        rows = MixtureRows.from_input(data)
        out = np.empty((len(rows), self.k))

        def fill_span(start: int, stop: int) -> None:
            posterior = self.compute_posterior(
                ColumnBlock(self._transform_rows(rows[start:stop])[0])
            )
            out[start:stop] = posterior.responsibilities[:, : stop - start].T

        threads.map_spans(fill_span, len(rows), self.block_rows)
        return out

    def score_rows(self, data: MixtureInput) -> RowScores:
        rows = MixtureRows.from_input(data)
        out = RowScores(np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows)))

        def fill_span(start: int, stop: int) -> None:
            block, log_jacobians = self._transform_rows(rows[start:stop])
            columns = ColumnBlock(block, labels=self._estimate_labels(block))
            posterior = self.compute_posterior(columns)
            for target, source in zip(out, posterior[1:4], strict=True):
                target[start:stop][columns.order] = source[: stop - start]
            out.log_densities[start:stop] += log_jacobians

        threads.map_spans(fill_span, len(rows), self.block_rows)
        return out

    def assign(self, features: MixtureInput) -> Ints:
        return self.score_rows(features).labels

    def _transform_rows(self, rows: MixtureRows) -> tuple[MixtureRows, Any]:
        return (
            (rows, 0)
            if self.power_transform is None
            else transform_rows(rows, self.power_transform)
        )

    def _estimate_labels(self, rows: MixtureRows) -> Ints | None:
        """Return each row's nearest mean, or None if sorting by it would not pay off."""
        gaussian: Any = self.distributions[-1]
        prunes_scores = isinstance(gaussian, FullGaussian) and not gaussian.tied
        if not (prunes_scores and self.benefits_from_sorting):
            return None
        if gaussian.means.shape[1] < _MIN_PRESORTING_COLUMNS:
            return None
        check_column_count(rows.numbers.T, gaussian.means.shape[1], "number")
        means = build_space(gaussian.means)
        return find_nearest(means.replace_points(rows.numbers), means)[0]


@kernel
def _normalize_scores(
    scores: Floats,
    weights: Floats,
    margin: float,
    labels: Floats,
    max_scores: Floats,
    totals: Floats,
) -> None:
    """Convert `scores` to weighted responsibilities. A row's density is exp(max) * total.

    A score more than `margin` below the row's maximum gets a responsibility of 0.
    """
    k, length = scores.shape
    for row in range(0, length, v.count_lanes(scores)):
        max_score, total = v.splat(scores, _MIN_SCORE), v.splat(scores, 0)
        best_component = total
        for component in range(k):
            score = v.load(scores, component * length + row)
            best_component, max_score = (
                v.select(score > max_score, component, best_component),
                v.maximum(score, max_score),
            )
        v.store(labels, row, best_component)
        for offset in range(row, k * length, length):
            difference = v.maximum(v.load(scores, offset), _MIN_SCORE) - max_score
            is_significant, relative_density = difference > -margin, v.splat(scores, 0)
            if v.to_bitmask(is_significant):
                relative_density = v.select(is_significant, exp(difference), 0)
            v.store(scores, offset, relative_density)
            total += relative_density
        scale = v.load(weights, row) / total
        for offset in range(row, k * length, length):
            v.store(scores, offset, v.load(scores, offset) * scale)
        v.store(max_scores, row, max_score)
        v.store(totals, row, total)
