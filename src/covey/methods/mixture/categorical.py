"""Categorical and binary columns, conditionally independent given the component (Goodman, 1974).

Missing values and unknown codes are marginalized out. An iteration takes O(k q) time per row.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.methods.mixture.base import TINY, VarianceRegularizer, check_column_count, check_shapes
from covey.methods.mixture.column_blocks import ColumnBlock

_CHUNK_SIZE = 512
_MAX_VECTORIZED_LEVELS = (
    10  # Up to here, one SIMD comparison per level is faster than a lookup per row.
)
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class CategoricalDistribution:
    # (k, sum(level_counts)): the levels of all columns, concatenated.
    probabilities: Floats
    level_counts: Ints

    init_smoothing: ClassVar[float] = 0.05

    def __post_init__(self) -> None:
        level_counts = self.level_counts.tolist()
        check_shapes(self.level_counts.ndim == 1 and self.level_counts.dtype.kind == "i")
        check_shapes(
            self.probabilities.shape[1:] == (sum(level_counts),)
            and min(level_counts, default=0) >= 0
        )

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def parameter_count(self) -> int:
        return self.k * int(np.maximum(self.level_counts - 1, 0).sum())

    def add_log_densities(self, block: ColumnBlock, scores: Floats) -> None:
        check_column_count(block.codes, len(self.level_counts), "category")
        _add_log_probabilities(block.codes, self.level_counts, np.log(self.probabilities), scores)

    def compute_statistics(
        self, block: ColumnBlock, responsibilities: Floats, intermediate: None
    ) -> Floats:
        level_weights = np.zeros(self.probabilities.shape)
        _add_level_weights(block.codes, self.level_counts, responsibilities, level_weights)
        return level_weights

    def maximize_likelihood(
        self, statistics: Floats, mixing_weights: Floats, regularizer: VarianceRegularizer
    ) -> Self:
        level_counts = self.level_counts[self.level_counts > 0]
        level_weights = statistics + TINY
        totals = np.add.reduceat(
            level_weights, level_counts.cumsum() - level_counts, axis=1
        ).repeat(level_counts, axis=1)
        return type(self)(np.maximum(level_weights / totals, _MIN_PROBABILITY), self.level_counts)

    def take_components(self, components: Ints) -> Self:
        return replace(self, probabilities=self.probabilities[components])


@kernel
def _add_log_probabilities(
    codes: Floats, level_counts: Ints, log_probabilities: Floats, scores: Floats
) -> None:
    length = codes.shape[1]
    for start in range(0, length, _CHUNK_SIZE):
        stop, level_offset = min(start + _CHUNK_SIZE, length), 0
        for column in range(len(level_counts)):
            level_count = level_counts[column]
            for component in range(len(scores)):
                if level_count > _MAX_VECTORIZED_LEVELS:
                    for row in range(start, stop):
                        code = np.uintp(np.intp(codes[column, np.uintp(row)]))
                        if code < np.uintp(level_count):
                            log_probability = log_probabilities[
                                component, np.uintp(level_offset) + code
                            ]
                            scores[component, np.uintp(row)] += log_probability
                    continue
                for row in range(start, stop, v.count_lanes(codes)):
                    values, term = v.load(codes, column * length + row), v.splat(codes, 0)
                    for level in range(level_count):
                        level_score = log_probabilities[component, np.uintp(level_offset + level)]
                        term = v.select(values == level, level_score, term)
                    offset = component * length + row
                    v.store(scores, offset, v.load(scores, offset) + term)
            level_offset += level_count


@kernel
def _add_level_weights(
    codes: Floats, level_counts: Ints, responsibilities: Floats, level_weights: Floats
) -> None:
    length = codes.shape[1]
    for start in range(0, length, _CHUNK_SIZE):
        stop, level_offset = min(start + _CHUNK_SIZE, length), 0
        for column in range(len(level_counts)):
            level_count = level_counts[column]
            for component in range(len(responsibilities)):
                if level_count > _MAX_VECTORIZED_LEVELS:
                    for row in range(start, stop):
                        code = np.uintp(np.intp(codes[column, np.uintp(row)]))
                        if code < np.uintp(level_count):
                            weight = responsibilities[component, np.uintp(row)]
                            level_weights[component, np.uintp(level_offset) + code] += weight
                    continue
                for level in range(level_count):
                    level_weight = v.splat(codes, 0)
                    for row in range(start, stop, v.count_lanes(codes)):
                        matches = v.load(codes, column * length + row) == level
                        updated = level_weight + v.load(responsibilities, component * length + row)
                        level_weight = v.select(matches, updated, level_weight)
                    level_weights[component, level_offset + level] += v.reduce_sum(level_weight)
            level_offset += level_count
