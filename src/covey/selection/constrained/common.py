"""The steps that all constrained selections share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.methods.base import FitRequest, FitResult
from covey.methods.constrained.size_limits import SizeLimits
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

type Refit = Callable[[Floats, int], FitResult]  # Takes bootstrap weights and a seed.


def take_request_rows(request: FitRequest, rows: Ints) -> FitRequest:
    return replace(request, weights=None if request.weights is None else request.weights[rows])


def extend_fit(fit: FitResult, features: Features, rows: Ints) -> FitResult:
    """Return the fit to `rows` with labels for all of `features`, which its model predicts."""
    if len(rows) == len(features):
        return fit
    labels, is_other = np.empty(len(features), np.int64), np.ones(len(features), bool)
    labels[rows], is_other[rows] = fit.labels, False
    labels[is_other] = fit.model.assign(features.take_rows(is_other))
    return replace(fit, labels=labels)


def record_agreement(fit: FitResult, features: Features) -> FitResult:
    """Count the rows that the model labels differently, because an identical row precedes them."""
    count = int(np.count_nonzero(fit.model.assign(features) != fit.labels))
    if not count:
        return fit
    return replace(
        fit,
        diagnostics=(*fit.diagnostics, Diagnostic(DiagnosticCode.PARTED_DUPLICATES, count=count)),
        details={**fit.details, "agreement": 1 - count / len(features)},
    )


def intersect_k_range(
    request: FitRequest, k_range: range | None, limits: SizeLimits, row_count: int
) -> range:
    """Return the requested k values (by default from 2) that `limits` allow, or raise."""
    if request.k is not None:
        limits.validate_k(request.k, row_count)
        return range(request.k, request.k + 1)
    feasible = limits.find_feasible_k(row_count)
    k_range = k_range or range(min(2, row_count), row_count + 1)
    allowed = range(max(k_range.start, feasible.start), min(k_range.stop, feasible.stop))
    if not allowed:
        limits.validate_k(k_range[0] if k_range[0] > feasible[-1] else k_range[-1], row_count)
    return allowed


def describe_limits(limits: SizeLimits) -> str:
    """Return a phrase such as "2,500 to 2,700 rows and an even total"."""
    if limits.min_size and limits.max_size:
        phrases = [" to ".join(f"{n:,}" for n in sorted({limits.min_size, limits.max_size}))]
    else:
        bounds = {"at least": limits.min_size, "at most": limits.max_size}
        phrases = [f"{words} {size:,}" for words, size in bounds.items() if size]
    phrases = [f"{phrase} rows" for phrase in phrases]
    return " and ".join(phrases + ["an even total"] * (limits.amounts is not None))
