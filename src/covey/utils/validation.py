"""Input validation for arguments that kernels use without checks."""

from numbers import Integral
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, as_kernel_array
from covey.errors import InputError


def validate_sample_weight(weights: Any, row_count: int) -> Floats | None:
    """Return `weights` as float64 of shape (row_count,), or None if it is None."""
    if weights is None:
        return None
    weights = as_kernel_array(
        np.full(row_count, weights) if np.isscalar(weights) else weights, np.float64
    )
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {(row_count,)}.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. At least one weight must be positive.")
    return weights


def validate_n_clusters(k: Any, row_count: int) -> int:
    """Return `k` as an int, or raise InputError unless 1 <= k <= row_count."""
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise InputError(f"n_clusters (k) must be an integer >= 1, not {k!r}.")
    if int(k) > row_count:
        raise InputError(
            f"n_samples={row_count} should be >= n_clusters={k}. Decrease n_clusters (k)."
        )
    return int(k)
