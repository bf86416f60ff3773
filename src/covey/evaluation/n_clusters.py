"""Criteria for the number of clusters: the gap statistic, BIC, the silhouette and the elbow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.errors import InputError
from covey.evaluation.internal_indices import compute_silhouettes
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.mixture.multistart import fit_mixture
from covey.methods.mixture.training_data import MixtureData
from covey.utils.validation import validate_n_clusters, validate_sample_weight

_DEFAULT_MAX_K = 10
_SILHOUETTE_SAMPLE_SIZE = 5_000


@dataclass(frozen=True)
class GapCurve:
    """Result of `gap_statistic`."""

    ks: Ints
    gaps: Floats
    errors: Floats  # The standard error of each gap.
    best_k: int  # The smallest k whose gap is within one standard error of the next gap.


@dataclass(frozen=True)
class BicCurve:
    """Result of `bic_curve`."""

    ks: Ints
    bic: Floats  # Lower is better.
    icl: Floats  # BIC plus a penalty for uncertain assignments.
    best_k: int  # The k with the lowest BIC.


def gap_statistic(
    X: Any, ks: Iterable[int] | None = None, references: int = 10, seed: int = 0
) -> GapCurve:
    """Compute the gap statistic of k-means for each k (Tibshirani, Walther and Hastie, 2001).

    Compares the log inertia of `X` with that of uniform reference data, drawn from the bounding box
    of `X` along its principal axes. It runs k-means `references + 1` times for each k.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Numeric data.
    ks : iterable of int, default=None
        Numbers of clusters to evaluate. None means 1 to 10, limited to `n_samples - 1`.
    references : int, default=10
        Number of reference data sets, at least 2.
    seed : int, default=0
        Seed for the reference data and for k-means.

    Returns
    -------
    GapCurve
        A record with the arrays `ks`, `gaps` and `errors` (standard errors), and `best_k`: the
        smallest k whose gap is at least the next gap minus that gap's standard error.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.metrics import gap_statistic
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 2)) + 10 * np.eye(3, 2)[rng.integers(3, size=150)]
    >>> gap_statistic(X, range(2, 6)).best_k
    3
    """
    points = build_space(_to_features(X)).points.astype(np.float64)
    k_values = _validate_ks(ks, len(points), max(1, len(points) - 1))
    if references < 2:
        raise InputError(f"references must be >= 2, got {references}.")
    points = points - points.mean(axis=0)
    rotated = points @ np.linalg.svd(points, full_matrices=False)[2].T
    low, high = rotated.min(axis=0), rotated.max(axis=0)

    def compute_log_costs(rows: Floats) -> Floats:
        costs = [run_kmeans(rows, k, seed=seed).cost for k in k_values]
        return np.log(np.maximum(costs, np.finfo(float).tiny))

    generators = np.random.default_rng(seed).spawn(references)
    reference_log_costs = np.array(
        threads.map_items(
            lambda rng: compute_log_costs(rng.uniform(low, high, rotated.shape)), generators
        )
    )
    gaps = reference_log_costs.mean(axis=0) - compute_log_costs(points)
    errors = reference_log_costs.std(axis=0) * np.sqrt(1 + 1 / references)
    is_sufficient = np.append(gaps[:-1] >= (gaps - errors)[1:], True)
    return GapCurve(k_values, gaps, errors, int(k_values[is_sufficient.argmax()]))


def bic_curve(
    X: Any, ks: Iterable[int] | None = None, covariance: str = "full", seed: int = 0
) -> BicCurve:
    """Compute the Bayesian information criterion (Schwarz, 1978) of a Gaussian mixture for each k.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Numeric data.
    ks : iterable of int, default=None
        Numbers of components to evaluate. None means 1 to 10, limited to `n_samples`.
    covariance : {"full", "tied", "diag", "spherical"}, default="full"
        Covariance structure of the mixtures.
    seed : int, default=0
        Seed for the initialization.

    Returns
    -------
    BicCurve
        A record with the arrays `ks`, `bic` and `icl` (BIC plus a penalty for overlapping
        components), and `best_k`: the k with the lowest BIC.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.metrics import bic_curve
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 2)) + 10 * np.eye(3, 2)[rng.integers(3, size=150)]
    >>> bic_curve(X, range(1, 6)).best_k
    3
    """
    data = MixtureData(_to_features(X))
    k_values = _validate_ks(ks, data.size, data.size)
    fits = [fit_mixture(data, k, covariance, seed=seed) for k in k_values]
    bic, icl = np.array([(fit.bic, fit.icl) for fit in fits]).T
    return BicCurve(k_values, bic, icl, int(k_values[bic.argmin()]))


def _to_features(X: Any) -> Features:
    if isinstance(X, Features):
        return X
    if np.ndim(X) != 2 or not np.size(X):
        raise InputError(f"X must be a non-empty 2-dimensional array, got shape {np.shape(X)}.")
    return Features.from_numbers(X)


def _validate_ks(ks: Iterable[int] | None, row_count: int, max_k: int) -> Ints:
    ks = range(1, min(_DEFAULT_MAX_K, max_k) + 1) if ks is None else ks
    if not (k_values := sorted({validate_n_clusters(k, row_count) for k in ks})):
        raise InputError("ks must contain at least one value.")
    return np.array(k_values)


@dataclass(frozen=True)
class Sweep:
    """Result of `sweep`."""

    ks: Ints
    costs: Floats  # Inertia.
    mean_distances: Floats
    silhouettes: Floats  # NaN where undefined, as at k = 1.
    silhouette_rows: int  # Size of the sample that the silhouettes were computed on.
    elbow: int

    def __str__(self) -> str:
        lines = [f"  k  mean distance  silhouette (on {self.silhouette_rows:,} rows)"]
        for k, distance, score in zip(self.ks, self.mean_distances, self.silhouettes, strict=True):
            score_text = "" if np.isnan(score) else f"{score:.3f}"
            marker = "  <- elbow" if k == self.elbow else ""
            lines.append(f"{k:3}  {distance:13.4g}  {score_text:>10}{marker}")
        return "\n".join(lines)


def sweep(
    X: Any, ks: Iterable[int] = range(1, 11), *, sample_weight: Any = None, seed: int = 0
) -> Sweep:
    """Run k-means for each k, and compute the inertia, the silhouette and the elbow.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Numeric data. It is not scaled.
    ks : iterable of int, default=range(1, 11)
        Numbers of clusters to evaluate. Values above the number of rows with positive weight are
        skipped.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights. None gives each row a weight of 1.
    seed : int, default=0
        Seed for k-means and for the silhouette sample.

    Returns
    -------
    Sweep
        A record that prints as a table. It has the arrays `ks`, `costs` (inertia), `mean_distances`
        to the centers and `silhouettes` (NaN where undefined, as at k = 1); `silhouette_rows`, the
        size of the silhouette sample, at most 5,000; and `elbow`, the k at which `mean_distances`
        is farthest below the chord between its endpoints.

    Examples
    --------
    >>> from covey.metrics import sweep
    >>> sweep([[0], [2], [20], [22], [40], [42]], range(1, 6)).elbow
    3
    """
    space = build_space(as_kernel_array(X))
    weights = validate_sample_weight(sample_weight, len(space))
    row_count = len(space) if weights is None else np.count_nonzero(weights)
    if not (k_values := sorted({k for k in ks if k <= row_count})):
        raise InputError(f"ks must contain a value <= n_samples={row_count}.")
    sample_indices = np.random.default_rng(seed).permutation(len(space))[:_SILHOUETTE_SAMPLE_SIZE]
    sample_weights = (
        None if weights is None else weights[sample_indices] / weights[weights > 0].min()
    )
    statistics = []
    for index, k in enumerate(k_values):
        result = run_kmeans(space.points, k, weights, seed)
        score = np.nan
        if 1 < len(np.unique(result.labels[sample_indices])) < len(sample_indices):
            scores = compute_silhouettes(
                space.take_rows(sample_indices), result.labels[sample_indices], sample_weights
            )
            score = float(np.average(scores, weights=sample_weights))
        statistics.append(
            (result.cost, np.average(np.sqrt(result.distances), weights=weights), score)
        )
        progress.report_progress(index + 1, len(k_values))
    costs, distances, scores = np.array(statistics).T
    return Sweep(
        np.array(k_values),
        costs,
        distances,
        scores,
        len(sample_indices),
        find_elbow(k_values, distances),
    )


def find_elbow(ks: Any, values: Any) -> int:
    """Return the k at which the decreasing curve `values` is farthest below its chord."""
    chord = np.interp(ks, [ks[0], ks[-1]], [values[0], values[-1]])
    return int(ks[np.argmax(chord - values)])
