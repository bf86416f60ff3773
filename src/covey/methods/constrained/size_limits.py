"""Limits on the clusters' row counts and totals, and the tests of their feasibility."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.utils.formatting import format_count


@dataclass(frozen=True)
class SizeLimits:
    """Bounds on each cluster's row count, and the per-row amounts whose totals must be even."""

    min_size: int | None = None
    max_size: int | None = None
    amounts: Floats | None = None  # Finite and non-negative.

    def __post_init__(self) -> None:
        for name, size in (("min_size", self.min_size), ("max_size", self.max_size)):
            if size is not None and (
                not isinstance(size, Integral) or isinstance(size, bool) or size < 1
            ):
                raise InputError(f"{name} must be an integer >= 1, got {size!r}.")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise InputError(f"min_size={self.min_size} exceeds max_size={self.max_size}.")

    def __bool__(self) -> bool:
        return bool(self.min_size or self.max_size) or self.amounts is not None

    def get_bounds(self, row_count: int) -> tuple[int, int]:
        """Return the minimum and maximum row count of a cluster."""
        return int(self.min_size or 1), int(min(self.max_size or row_count, row_count))

    def allows_sizes(self, sizes: Ints) -> bool:
        lower, upper = self.get_bounds(int(sizes.sum()))
        return bool(((sizes >= lower) & (sizes <= upper)).all())

    def take_rows(self, rows: Any) -> SizeLimits:
        """Return the same bounds, with the amounts of `rows`."""
        amounts = None if self.amounts is None else self.amounts[rows]
        return SizeLimits(self.min_size, self.max_size, amounts)

    def scale_to_sample(self, rows: Ints, row_count: int) -> SizeLimits:
        """Return the limits for the sample `rows`. They are rounded outward, so stay feasible."""
        lower, upper = (size * len(rows) / row_count for size in self.get_bounds(row_count))
        amounts = self.take_rows(rows).amounts
        return SizeLimits(
            self.min_size and max(1, math.floor(lower)), self.max_size and math.ceil(upper), amounts
        )

    def find_feasible_k(self, row_count: int) -> range:
        """Return the cluster counts that can hold `row_count` rows, or raise InputError."""
        lower, upper = self.get_bounds(row_count)
        if lower > row_count:
            raise InputError(f"min_size={lower} exceeds the {format_count(row_count, 'row')}.")
        min_k, max_k = -(-row_count // upper), row_count // lower
        if min_k > max_k:
            raise InputError(
                f"No k satisfies min_size={lower} and max_size={upper} for {row_count:,} rows: "
                f"{max_k:,} x {upper:,} = {max_k * upper:,} is too few, and "
                f"{min_k:,} x {lower:,} = {min_k * lower:,} is too many. "
                f"Use max_size={-(-row_count // max_k)} or min_size={row_count // min_k}."
            )
        return range(min_k, max_k + 1)

    def validate_k(self, k: int, row_count: int) -> None:
        """Raise InputError, with the arithmetic, unless `k` clusters can satisfy the limits."""
        lower, upper = self.get_bounds(row_count)
        if k * lower > row_count:
            advice = f"min_size to {row_count // k}" if k <= row_count else "k"
            raise InputError(
                f"k={k} clusters of at least min_size={lower} rows need {k:,} x {lower:,} = "
                f"{k * lower:,} rows, but there are {row_count:,} to cluster. Decrease {advice}"
                f"{', or decrease k' * (1 < k <= row_count)}."
            )
        if k * upper < row_count:
            raise InputError(
                f"k={k} clusters of at most max_size={upper} rows hold {k:,} x {upper:,} = "
                f"{k * upper:,} rows, but there are {row_count:,} to cluster. "
                f"Increase max_size to {-(-row_count // k)}, or increase k."
            )

    def validate_amounts(self, k: int) -> None:
        """Raise InputError if one row's amount exceeds the even total of `k` clusters."""
        if self.amounts is not None and (total := self.amounts.sum()) < k * self.amounts.max():
            raise InputError(
                f"balance_by cannot give k={k} clusters 1/{k} = {1 / k:.1%} of the total each: row "
                f"{np.argmax(self.amounts) + 1:,} alone has {self.amounts.max() / total:.1%}. "
                "Decrease k, or remove that row."
            )
