"""Parameterized metrics, reduced to a built-in metric on linearly transformed features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from covey.compute.arrays import Floats
from covey.distances.metric import normalize_metric_name
from covey.errors import InputError

_MINKOWSKI_METRICS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


@dataclass(frozen=True)
class LinearTransform:
    """A linear map of the features, and the built-in metric to apply after it."""

    metric: str
    factors: Floats | None = None  # A scale for each column, or a square matrix.

    @classmethod
    def from_metric_params(
        cls, metric: Any, metric_params: Any, power: float | None, feature_count: int
    ) -> LinearTransform:
        """Build the transform from scikit-learn's `metric`, `metric_params` and `p`."""
        params, factors = dict(metric_params or {}), None
        if metric in ("minkowski", "p"):
            power = params.pop("p", None) or (2 if power is None else power)
            if (metric := _MINKOWSKI_METRICS.get(power)) is None:
                raise InputError(f"p={power} is not supported. Use 1, 2 or infinity.")
            if params.get("w") is not None:
                weights = _pop_array_param(params, "w", (feature_count,))
                factors = np.where(weights > 0, weights ** (1 / power), 0)
            params.pop("w", None)
        elif metric == "seuclidean":
            variances = _pop_array_param(params, "V", (feature_count,))
            if not variances.all():
                raise InputError("metric_params['V'] must be positive. Drop the constant columns.")
            metric, factors = "euclidean", variances**-0.5
        elif metric == "mahalanobis":
            metric, factors = "euclidean", _compute_whitening_matrix(params, feature_count)
        if params:
            raise InputError(f"metric_params {sorted(params)} are not supported. Remove them.")
        return cls(normalize_metric_name(metric), factors)

    def __call__(self, X: Any) -> Any:
        if self.factors is None:
            return X
        if sparse.issparse(X):
            return X @ (
                sparse.diags_array(self.factors) if self.factors.ndim == 1 else self.factors
            )
        # Unlike BLAS, einsum rounds the same way at every row index, so duplicates stay equal.
        return np.einsum("ij,j->ij" if self.factors.ndim == 1 else "ij,jk->ik", X, self.factors)


def _pop_array_param(params: dict[str, Any], name: str, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(params.pop(name, np.nan), np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"metric_params[{name!r}] must be a finite array of shape {shape}.")
    if values.ndim == 1 and values.min() < 0:
        raise InputError(f"metric_params[{name!r}] must be non-negative.")
    return values


def _compute_whitening_matrix(params: dict[str, Any], feature_count: int) -> Floats:
    """Compute the whitening matrix from the covariance `V` or its inverse `VI`."""
    name = "V" if "V" in params and "VI" not in params else "VI"
    matrix = _pop_array_param(params, name, (feature_count, feature_count))
    try:
        factor = np.linalg.cholesky((matrix + matrix.T) / 2)
    except np.linalg.LinAlgError:
        raise InputError(
            f"metric_params[{name!r}] must be positive definite. Drop linearly dependent columns."
        ) from None
    return factor if name == "VI" else np.linalg.inv(factor).T
