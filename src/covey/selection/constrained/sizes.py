"""Selection under limits on the clusters' row counts and totals.

The unconstrained clustering is kept if it satisfies the limits. Otherwise k-means and k-prototypes
are refitted under them, and any other method's clusters are repaired at the least cost.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.constrained.kmeans import DEFAULT_TOLERANCE, run_constrained_kmeans
from covey.methods.constrained.predictors import PenalizedCenterPredictor
from covey.methods.constrained.repair import count_parts, repair_sizes
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.registry import METHODS, get_method
from covey.preprocessing.empty_rows import find_empty_rows
from covey.selection.constrained.common import (
    Refit,
    describe_limits,
    extend_fit,
    intersect_k_range,
    record_agreement,
    take_request_rows,
)
from covey.selection.select import Selection, select_clustering
from covey.selection.stability import build_refit_function
from covey.selection.tendency.verdict import assess_clustering
from covey.utils.validation import validate_n_clusters

_CENTER_METHODS = ("kmeans", "kprototypes")
_MAX_REPAIRED_FRACTION = 0.1  # If more rows must move, an automatic choice falls back to k-means.
_BOOTSTRAP_INIT_COUNT, _BOOTSTRAP_TOLERANCE = 4, 3e-4


def select_within_limits(
    features: Features, request: FitRequest, method: str, limits: SizeLimits, k_range: range | None
) -> Selection:
    """Return a clustering that satisfies `limits`. Empty rows count toward no cluster."""
    rows = np.flatnonzero(~find_empty_rows(features))
    is_auto = method.lower() == "auto"
    if request.k is not None:
        validate_n_clusters(request.k, len(rows))
    can_find_noise = not is_auto and not get_method(method).accepts_k
    allowed_k = range(1, len(rows) + 1)
    if not can_find_noise:
        allowed_k = intersect_k_range(request, k_range, limits, len(rows))
        k_range = k_range and allowed_k
    # A candidate that happens to satisfy `min_size` rarely satisfies the other limits too.
    min_size = None if limits.max_size or limits.amounts is not None else limits.min_size
    base = select_unconstrained(features, request, method, min_size, k_range)
    labels, row_limits = base.fit.labels[rows], limits.take_rows(rows)
    if base.fit.k < 1:
        return base
    sizes = np.bincount(labels[labels >= 0], minlength=base.fit.k)
    if limits.amounts is None and limits.allows_sizes(sizes):
        return replace(base, alternatives=(), ranking=()) if limits.max_size else base
    if request.options.get("trace"):
        raise InputError("--steps cannot show a fit under size limits. Omit one of them.")

    progress.report_stage("Limiting sizes")
    has_structure = base.verdict.kind != "none" or can_find_noise
    if not has_structure:  # Slices need no splitting or dissolving: any feasible k will do.
        k = int(np.clip(base.fit.k, allowed_k[0], allowed_k[-1]))
        allowed_k = range(k, k + 1)
    masked = base.column_mask.apply(features)
    fitted = masked if len(rows) == len(masked) else masked.take_rows(rows)
    row_request, name = take_request_rows(request, rows), base.method
    if name in _CENTER_METHODS or is_auto:
        part_counts = count_parts(labels, limits, allowed_k)
        is_repairable = has_structure and (
            _estimate_moved_fraction(labels, row_limits, part_counts) <= _MAX_REPAIRED_FRACTION
        )
        if is_auto and not is_repairable and request.metric in (METHODS["kmeans"].metrics or ()):
            name = "kmeans"
    if name in _CENTER_METHODS:
        k, initial = int(part_counts.sum()), base.fit
        limits.validate_amounts(k)
        if k != initial.k or not isinstance(initial.model, NearestCenterPredictor):
            initial = METHODS[name].fit(masked, replace(request, k=k))
        assert isinstance(initial.model, NearestCenterPredictor)
        init_count = None if request.initial_centers is None else 1
        fit = _fit_centers(fitted, row_request, initial.model, row_limits, init_count)
        fit = replace(fit, settings=initial.settings)
        reason = f"{name} was fitted with {describe_limits(limits)} in each of {k:,} groups."
    else:
        fit = repair_sizes(
            fitted, row_request, replace(base.fit, labels=labels), row_limits, allowed_k
        )
        limits.validate_amounts(fit.k)
        reason = (
            f"Its groups were then changed at the least cost to have {describe_limits(limits)}."
        )
    reasons = [*base.reasons, reason] if name == base.method else [reason]
    if fit.k != base.fit.k:
        reasons.append(f"Without the limits there would be {base.fit.k:,} groups, not {fit.k:,}.")
    fit = extend_fit(record_agreement(fit, fitted), masked, rows)
    build_refit = partial(_build_refit, masked, request, base, fit, limits, rows)
    verdict = assess_clustering(features, request, fit.labels)
    return Selection(
        name, fit, verdict, tuple(reasons), column_mask=base.column_mask, build_refit=build_refit
    )


def select_unconstrained(
    features: Features,
    request: FitRequest,
    method: str,
    min_size: int | None,
    k_range: range | None,
) -> Selection:
    """Select a clustering that has `min_size` rows in each cluster if any candidate does."""
    is_k_free = request.k is None and "height" not in request.options
    if min_size and (method.lower() == "auto" or (is_k_free and get_method(method).requires_k)):
        try:
            return select_clustering(features, request, method, min_size, k_range)
        except InputError:  # An error with another cause is raised again below.
            pass
    return select_clustering(features, request, method, None, k_range)


def _estimate_moved_fraction(labels: Ints, limits: SizeLimits, part_counts: Ints) -> float:
    """Return a lower bound on the fraction of the rows, or of the total, that changes cluster."""
    min_size, max_size = limits.get_bounds(len(labels))
    sizes = np.bincount(labels)
    excess, deficit = sizes - part_counts * max_size, part_counts * min_size - sizes
    fraction = max(excess.clip(0).sum(), deficit.clip(0).sum()) / len(labels)
    if limits.amounts is not None:
        shares = np.bincount(labels, limits.amounts) / limits.amounts.sum()
        fraction = max(fraction, (shares - part_counts / part_counts.sum()).clip(0).sum())
    return float(fraction)


def _fit_centers(
    features: Features,
    request: FitRequest,
    initial_model: NearestCenterPredictor,
    limits: SizeLimits,
    init_count: int | None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> FitResult:
    is_mixed = initial_model.layout.level_counts is not None
    result = run_constrained_kmeans(
        get_points(features, initial_model.metric, is_mixed),
        initial_model,
        limits,
        request.weights,
        request.seed,
        init_count=init_count,
        tolerance=tolerance,
    )
    return FitResult(result.labels, result.model, details=FitDetails(cost=result.cost))


def _build_refit(
    features: Features,
    request: FitRequest,
    base: Selection,
    fit: FitResult,
    limits: SizeLimits,
    counted_rows: Ints,
    sample_indices: Ints,
) -> Refit:
    """Return the bootstrap refit, under `limits` scaled to the resampled rows."""
    sample, model = features.take_rows(sample_indices), fit.model
    refit_base = build_refit_function(sample, request, base, base.fit.labels[sample_indices])

    def refit_sample(weights: Floats, seed: int) -> FitResult:
        rows = np.flatnonzero(weights)
        drawn, drawn_request = sample.take_rows(rows), FitRequest(None, request.metric, None, seed)
        drawn_limits = limits.scale_to_sample(sample_indices[rows], len(counted_rows))
        if isinstance(model, PenalizedCenterPredictor):
            drawn_request = replace(drawn_request, weights=weights[rows])
            refitted = _fit_centers(
                drawn,
                drawn_request,
                model.centers,
                drawn_limits,
                _BOOTSTRAP_INIT_COUNT,
                tolerance=_BOOTSTRAP_TOLERANCE,
            )
        else:
            refitted = refit_base(weights, seed)
            if refitted.k < 1:
                return refitted
            refitted = replace(refitted, labels=refitted.labels[rows])
            k_range = range(fit.k, fit.k + 1) if fit.labels.min() >= 0 else range(1, len(rows) + 1)
            refitted = repair_sizes(drawn, drawn_request, refitted, drawn_limits, k_range)
        return extend_fit(refitted, sample, rows)

    return refit_sample
