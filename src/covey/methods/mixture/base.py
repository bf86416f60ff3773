"""The interface between the EM loop and the distribution of one column type."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.methods.mixture.column_blocks import ColumnBlock

TINY = 1e-290  # Replaces zero in a divisor or a logarithm.
# Times the second moment, added to a variance to dominate its rounding error.
VARIANCE_EPSILON = 1e-13


@dataclass(frozen=True)
class VarianceRegularizer:
    """Variance added to each column, so that no component can collapse to a point."""

    constant: Floats
    # 1 / n, or 0 for plain maximum likelihood. Each component gets one pseudo-row of the pooled
    # variance, so a few rows that are collinear by chance cannot outscore a real cluster.
    prior_weight: float = 0

    def compute_increment(self, variances: Floats, mixing_weights: Floats) -> Floats:
        """Return the amount to add to the (k, p) `variances`."""
        if not self.prior_weight:
            return self.constant
        pooled = np.einsum("g,gc->c", mixing_weights, variances)
        return (
            self.constant
            + pooled * (self.prior_weight / np.maximum(mixing_weights, self.prior_weight))[:, None]
        )


class Distribution(Protocol):
    """The distributions of all components over one column type.

    Column types are conditionally independent given the component.
    """

    # Responsibility spread uniformly over components at initialization, because EM cannot move a
    # probability away from zero.
    init_smoothing: ClassVar[float]

    @property
    def k(self) -> int: ...

    @property
    def parameter_count(self) -> int: ...

    def add_log_densities(self, block: ColumnBlock, scores: Floats) -> Any:
        """Add log-densities to the (k, rows) `scores`.

        The return value is passed to `compute_statistics` as `intermediate`.
        """

    def compute_statistics(
        self, block: ColumnBlock, responsibilities: Floats, intermediate: Any
    ) -> Floats:
        """Return additive sufficient statistics for weighted (k, rows) `responsibilities`.

        `intermediate` is None if `add_log_densities` was not called on the block.
        """

    def maximize_likelihood(
        self, statistics: Floats, mixing_weights: Floats, regularizer: VarianceRegularizer
    ) -> Self:
        """Return the distribution that maximizes the likelihood of `statistics` (the M-step)."""

    def take_components(self, components: Ints) -> Self: ...


def check_shapes(is_consistent: bool) -> None:
    if not is_consistent:
        raise InputError("The mixture's parameters have inconsistent shapes. Refit the model.")


def check_column_count(columns: Floats, expected: int, column_type: str) -> None:
    if len(columns) != expected:
        raise InputError(
            f"The mixture was fitted on {expected} {column_type} columns, not {len(columns)}."
        )
