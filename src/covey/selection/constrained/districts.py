"""Selection of contiguous districts."""

from dataclasses import replace
from functools import partial

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.constrained.districts import DistrictData, find_districts
from covey.methods.registry import get_method
from covey.methods.unique_rows import find_unique_rows
from covey.selection.constrained.common import (
    Refit,
    describe_limits,
    extend_fit,
    intersect_k_range,
)
from covey.selection.select import Selection
from covey.selection.tendency.verdict import assess_clustering
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.validation import validate_n_clusters

_METHOD_NAMES = ("ward", "kmeans")  # Both minimize the sum of squares within clusters.
_MAX_BOOTSTRAP_ROWS = 20_000


def select_districts(
    data: DistrictData, request: FitRequest, method: str, k_range: range | None
) -> Selection:
    """Return connected districts that satisfy `data.limits`. A row with no location is noise."""
    name = _METHOD_NAMES[0] if method.lower() == "auto" else get_method(method).name
    if name not in _METHOD_NAMES or request.metric != "euclidean" or request.options:
        raise InputError(
            "--contiguous minimizes the variance within districts, so it takes only --method ward "
            "or kmeans, with the Euclidean metric and no method options. Omit those options."
        )
    rows = np.flatnonzero(~np.isnan(data.coordinates).any(axis=1))
    if not len(rows):
        raise InputError("--contiguous requires a location, but no row has both coordinates.")
    if request.k is not None:
        validate_n_clusters(request.k, len(rows))
    limits, located = data.limits, _take_rows(data, rows)
    allowed_k = intersect_k_range(request, k_range, limits, len(rows))
    _validate_location_sizes(located)
    progress.report_stage("Drawing districts")
    labels, model, island_count = find_districts(located, allowed_k, request.seed)
    sizes = np.bincount(labels)
    limits.validate_amounts(len(sizes))
    if not limits.allows_sizes(sizes):
        raise InputError(
            f"No {len(sizes):,} connected districts with {describe_limits(limits)} were found: the "
            f"closest have {sizes.min():,} to {sizes.max():,} rows. Widen min_size and max_size."
        )
    counts = {
        DiagnosticCode.JOINED_ISLANDS: island_count,
        DiagnosticCode.MISSING_LOCATIONS: len(data.features) - len(rows),
    }
    diagnostics = tuple(Diagnostic(code, count=count) for code, count in counts.items() if count)
    fit = extend_fit(FitResult(labels, model, diagnostics=diagnostics), data.features, rows)
    limits_text = f", with {describe_limits(limits)}" if limits else ""
    reasons = [
        f"Each group is one connected district on the map{limits_text}. The borders were drawn to "
        "make the rows within each district alike."
    ]
    if len(allowed_k) > 1:
        reasons.append(f"{fit.k} districts were chosen, as more would explain little more.")
    verdict = assess_clustering(data.features, request, fit.labels)
    build_refit = partial(_build_refit, data, fit.k, rows)
    return Selection(name, fit, verdict, tuple(reasons), build_refit=build_refit)


def _take_rows(data: DistrictData, rows: Ints) -> DistrictData:
    return replace(
        data,
        features=data.features.take_rows(rows),
        coordinates=data.coordinates[rows],
        weights=None if data.weights is None else data.weights[rows],
        limits=data.limits.take_rows(rows),
    )


def _validate_location_sizes(data: DistrictData) -> None:
    max_size = data.limits.max_size
    if max_size and (size := int(find_unique_rows(data.coordinates, None)[2].max())) > max_size:
        raise InputError(
            f"{size:,} rows share one location, and so one district, but max_size={max_size}. "
            f"Increase max_size to {size} or more."
        )


def _build_refit(data: DistrictData, k: int, located_rows: Ints, sample_indices: Ints) -> Refit:
    """Return the bootstrap refit. It also draws rows outside the sample, whose graph is coarse."""
    sample = data.features.take_rows(sample_indices)
    other_rows = np.setdiff1d(located_rows, sample_indices)
    draw_rate = min(1, _MAX_BOOTSTRAP_ROWS / max(1, len(other_rows)))

    def refit_sample(sample_weights: Floats, seed: int) -> FitResult:
        weights = np.zeros(len(data.features))
        weights[other_rows] = np.random.default_rng(seed).poisson(draw_rate, len(other_rows))
        weights *= 1 if data.weights is None else data.weights
        weights[sample_indices] = sample_weights
        rows = located_rows[weights[located_rows] > 0]
        validate_n_clusters(k, len(rows))
        limits = data.limits.scale_to_sample(rows, len(located_rows))
        drawn = replace(_take_rows(data, rows), weights=weights[rows], limits=limits)
        model = find_districts(drawn, range(k, k + 1), seed).model
        return FitResult(model.assign(sample), model)

    return refit_sample
