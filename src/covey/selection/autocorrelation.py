"""Model selection and the verdict for timestamped readings, whose rows are not independent.

A slowly changing signal lingers at some values and seldom visits others, which looks like dense
clusters. So a boundary that the ordinary test accepts needs more evidence if the readings on both
sides are autocorrelated. Either the signal jumps across it repeatedly, or it is still significant
among readings that are far enough apart to be independent. That spacing comes from the integrated
autocorrelation time, estimated by batch means (Schmeiser, "Batch size effects in the analysis of
simulation output", 1982). Time is O(n log n), plus a few ordinary tests of thinned rows.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.base import FitRequest
from covey.preprocessing.fit import PreprocessedTable
from covey.selection.select import Selection
from covey.selection.tendency.boundaries import Pair, label_components
from covey.selection.tendency.verdict import (
    Verdict,
    assess_clustering,
    choose_verdict_kind,
    describe_boundaries,
)
from covey.table.schema import Column, Table
from covey.utils.diagnostics import SAMPLED_FIT_CODES, Diagnostic, DiagnosticCode

_TIME_NAME_PATTERN = re.compile(r"(?i:t|(time|timestamp|elapsed|seconds?|step|tick)([\W_].*)?)")
_CLOCK_NAME_PATTERN = re.compile(r"(?i:time|hour|minute|second)s?")
_MIN_ROWS, _MIN_TIMESTAMPS = 50, 5
_MAX_COUNT_VARIATION = 0.3  # Of the number of rows per timestamp, relative to its mean.
_SCREENED_ROWS, _MAX_SCREENED_FEATURES = 3000, 50
_MIN_AUTOCORRELATION, _MAX_LAG, _ROWS_PER_LAG = 0.3, 32, 50
_MONOTONE_FRACTION = 0.99  # Of a feature's steps. Such a feature only restates the time.
_MIN_BATCH_COUNT = 16
_SPACING_FACTOR = 1.5  # Autocorrelation times within clusters between independent readings.
# A jump is relative to the other steps, and to the distance between the clusters' means.
_MIN_JUMP_COUNT, _MIN_JUMP_RATIO, _MIN_JUMP_FRACTION = 3, 4, 0.25
_MAX_WHITENED_FEATURES, _MAX_COVARIANCE_ROWS, _SHRINKAGE = 100, 20_000, 0.05
_SELECTION_ROWS, _MAX_FAILED_ATTEMPTS = 300, 3

type SelectFunction = Callable[[FitRequest, str, range | None], Selection]


@dataclass(frozen=True)
class ReadingOrder:
    """The order in time of a table's rows."""

    column: str  # Of the timestamps.
    rows: Ints  # The rows that have a timestamp, earliest first.
    is_measured: Bools  # Per column of `Features.embedded`: False if it only restates the time.


class _Passage(NamedTuple):
    """How the readings move within and between two clusters."""

    spacing: int  # Rows between independent readings, rounded up to a power of 2.
    is_gradual: bool  # Whether they cross, by steps no longer than those elsewhere.
    has_repeated_jumps: bool  # Whether they often cross in one step that covers much of the way.


def find_reading_order(table: Table, prepared: PreprocessedTable) -> ReadingOrder | None:
    """Return the order by the first time column along which a feature is autocorrelated."""
    features = prepared.features
    for column in filter(_is_timestamp, table.columns.values()):
        times = column.values
        sampled_times = np.sort(times[:: 1 + len(times) // _SCREENED_ROWS])
        sampled_times = sampled_times[~np.isnan(sampled_times)]
        if len(sampled_times) < _MIN_ROWS or len(np.unique(sampled_times)) < _MIN_TIMESTAMPS:
            continue
        # Screening one period avoids sorting a large table that has no readings.
        middle, count = len(sampled_times) // 2, 1 + _SCREENED_ROWS**2 // (2 * len(times))
        low, high = sampled_times.take([middle - count, middle + count], mode="clip")
        rows: Ints = np.flatnonzero((times >= low) & (times <= high))[: 10 * _SCREENED_ROWS]
        if not _is_sampled_regularly(times[rows]):
            continue
        points = features.take_rows(_sort_by_time(table, column, features, rows)).embedded
        is_measured = ~_find_monotone_columns(points)
        sources = (table.columns[name] for name in prepared.number_sources)
        is_measured[np.flatnonzero([_is_timestamp(c) or _is_clock(c) for c in sources])] = False
        screened = points[:, is_measured][:, :_MAX_SCREENED_FEATURES]
        if _find_autocorrelated_columns(screened).any():
            rows = _sort_by_time(table, column, features, np.flatnonzero(~np.isnan(times)))
            return ReadingOrder(column.name, rows, is_measured)
    return None


def select_for_readings(
    select: SelectFunction,
    features: Features,
    request: FitRequest,
    method: str,
    k_range: range | None,
    order: ReadingOrder | None,
) -> Selection:
    """Return `select(request, method, k_range)`, allowing for autocorrelation along `order`.

    If k was selected and some clusters are only episodes, it is selected again on thinned rows.
    """
    selection = select(request, method, k_range)
    original, max_k = selection.verdict, selection.fit.k
    verdict = revise_verdict(original, features, request, selection.fit.labels, order)
    selection = replace(selection, verdict=verdict)
    has_episodes = verdict is not original and _has_cut(verdict)
    if not (order and has_episodes and request.k is None and selection.ranking):
        return selection

    def select_at_k(k: int, method: str, weights: Floats | None) -> Selection:
        result = select(replace(request, k=k, weights=weights), method, None)
        return replace(result, verdict=assess_readings(features, request, result.fit.labels, order))

    reason = (
        f"Readings close in {order.column} are not independent, so the {max_k:,} groups that "
        "scored best include passing episodes."
    )
    k_values = [k for k in k_range or range(max_k + 1) if 2 <= k <= max_k]
    rows = _drop_zero_weight_rows(order.rows, request)
    rows = _thin_rows(rows, max(1, len(rows) // _SELECTION_ROWS), request.seed)
    weights = np.zeros(len(features))
    weights[rows] = 1 if request.weights is None else request.weights[rows]
    if best := _find_finest_confirmed(lambda k: select_at_k(k, method, weights), k_values):
        code, arguments = DiagnosticCode.THINNED_FIT, (order.column,)
        kept = (item for item in best.fit.diagnostics if item.code not in SAMPLED_FIT_CODES)
        diagnostics = (Diagnostic(code, count=len(rows), arguments=arguments), *kept)
        outcome = f"Of the smaller numbers tried, {best.fit.k} gives the borders that hold best."
        return replace(
            best, fit=replace(best.fit, diagnostics=diagnostics), reasons=(reason, outcome)
        )
    if verdict.kind != "none":
        return selection
    if method.lower() == "auto" and request.metric == "euclidean":
        method = "kmeans"
    slices = select_at_k(k_values[:_MAX_FAILED_ATTEMPTS][-1], method, request.weights)
    return replace(slices, reasons=(reason, "No number tried has a border that holds."))


def _find_finest_confirmed(
    select_at_k: Callable[[int], Selection], k_values: list[int]
) -> Selection | None:
    """Raise k until some clustering has no cut, and then until one has a cut again.

    If every clustering tried has a cut, return the coarsest that also has a real boundary.
    """
    best, fallback = None, None
    for attempt, k in enumerate(k_values):
        if not best and attempt == _MAX_FAILED_ATTEMPTS:
            break
        try:
            candidate = select_at_k(k)
        except InputError:  # The thinned rows have fewer than k distinct values.
            break
        verdict = candidate.verdict
        if verdict.kind != "none" and not _has_cut(verdict):
            best = candidate
        elif best:
            break
        elif verdict.kind != "none":
            fallback = fallback or candidate
    return best or fallback


def assess_readings(
    features: Features, request: FitRequest, labels: Ints, order: ReadingOrder | None
) -> Verdict:
    """Return `assess_clustering`, allowing for autocorrelation if the rows have an `order`."""
    verdict = assess_clustering(features, request, labels)
    return revise_verdict(verdict, features, request, labels, order)


def _has_cut(verdict: Verdict) -> bool:
    return any(boundary.kind == "cut" for boundary in verdict.boundaries)


def revise_verdict(
    verdict: Verdict,
    features: Features,
    request: FitRequest,
    labels: Ints,
    order: ReadingOrder | None,
) -> Verdict:
    """Turn each boundary that only autocorrelation explains into a cut.

    Return `verdict` itself if no boundary has autocorrelated readings.
    """
    if order is None:
        return verdict
    rows = _drop_zero_weight_rows(order.rows, request)
    if verdict.kind == "none" or len(rows) < _MIN_ROWS:
        return verdict
    k, ordered_labels = int(labels.max()) + 1, labels[rows]
    sizes = np.bincount(ordered_labels + 1, minlength=k + 1)
    members = np.split(np.argsort(ordered_labels, kind="stable"), sizes.cumsum())[1 : k + 1]
    with threads.limit_blas_threads():
        points = _whiten_points(features.take_rows(rows).embedded[:, order.is_measured], members)

    @cache
    def assess_thinned(spacing: int, components: tuple[int, ...]) -> Verdict:
        thinned = _thin_rows(rows, spacing, request.seed)
        weights = None if request.weights is None else request.weights[thinned]
        thinned_labels = np.append(components, -1)[labels[thinned]]
        return assess_clustering(
            features.take_rows(thinned), replace(request, weights=weights), thinned_labels
        )

    @cache
    def measure_passage(*sides: tuple[int, ...]) -> _Passage:
        first, second = (np.concatenate([members[index] for index in side]) for side in sides)
        return _measure_passage(points, first, second)

    def find_unconfirmed(components: Ints) -> dict[Pair, _Passage]:
        """Test each boundary between the unions of clusters that cuts join, which last longer."""
        unconfirmed = {}
        for pair in (boundary.clusters for boundary in verdict.boundaries):
            first, second = components[list(pair)].tolist()
            if first == second:
                continue
            passage = measure_passage(
                *(tuple(np.flatnonzero(components == side).tolist()) for side in (first, second))
            )
            spacings.append(passage.spacing)
            if passage.spacing > 1 and not passage.has_repeated_jumps:
                thinned = assess_thinned(passage.spacing, tuple(components.tolist()))
                if not _are_separated(thinned, (first, second), k):
                    unconfirmed[pair] = passage
        return unconfirmed

    cuts = {boundary.clusters for boundary in verdict.boundaries if boundary.kind == "cut"}
    spacings = [1]
    while unconfirmed := find_unconfirmed(components := label_components(cuts, k)):
        # Episodes of two regimes may meet only once, so first join those that pass gradually.
        cuts |= {pair for pair in unconfirmed if unconfirmed[pair].is_gradual} or {*unconfirmed}
    if max(spacings) == 1:
        return verdict
    boundaries = [
        item._replace(kind="cut", density_ratio=1.0, z_score=0.0)
        if item.clusters in cuts and item.kind != "cut"
        else item
        for item in verdict.boundaries
        if item.clusters in cuts or components[item.clusters[0]] != components[item.clusters[1]]
    ]
    kind = choose_verdict_kind(boundaries, sizes[1:])
    evidence = (
        f"{describe_boundaries(boundaries, kind, len(rows))} Readings close in {order.column} "
        "resemble each other, so a border counts only if they repeatedly jump across it, or if it "
        f"still shows in one reading of every {max(spacings):,}."
    )
    return replace(verdict, kind=kind, evidence=evidence, boundaries=tuple(boundaries))


def _are_separated(verdict: Verdict, pair: Pair, k: int) -> bool:
    """Return whether `verdict` tested both clusters, and no chain of cuts joins them."""
    tested = {cluster for boundary in verdict.boundaries for cluster in boundary.clusters}
    cuts = (boundary.clusters for boundary in verdict.boundaries if boundary.kind == "cut")
    first, second = label_components(cuts, k)[list(pair)]
    return verdict.kind != "none" and tested >= {*pair} and bool(first != second)


def _measure_passage(points: Floats, first: Ints, second: Ints) -> _Passage:
    """Follow two sets of rows along the line between their means. `points` is in time order."""
    if min(len(first), len(second)) < 2:
        return _Passage(1, is_gradual=False, has_repeated_jumps=False)
    direction = points[second].mean(axis=0) - points[first].mean(axis=0)
    indices = np.sort(np.append(first, second))
    is_second = np.isin(indices, second, assume_unique=True)
    scores = np.einsum("ij,j->i", points[indices], direction)
    residuals = scores - np.where(is_second, scores[is_second].mean(), scores[~is_second].mean())
    spacing = 1
    if _find_autocorrelated_columns(residuals[:, None])[0]:
        autocorrelation_time = _estimate_autocorrelation_time(residuals)
        spacing = 2 ** math.ceil(math.log2(_SPACING_FACTOR * autocorrelation_time))
    steps, is_consecutive = np.abs(np.diff(scores)), np.diff(indices) == 1
    is_crossing = is_second[1:] != is_second[:-1]
    crossing_steps = steps[is_consecutive & is_crossing]
    other_steps = np.sort(np.append(steps[is_consecutive & ~is_crossing], 0))
    # A step crosses any given point with a probability proportional to its length.
    cumulative_lengths = other_steps.cumsum()
    typical_step = other_steps[np.searchsorted(cumulative_lengths, cumulative_lengths[-1] / 2)]
    if not len(crossing_steps):
        return _Passage(spacing, is_gradual=False, has_repeated_jumps=False)
    crossing_step = np.median(crossing_steps)
    is_gradual = bool(crossing_step <= _MIN_JUMP_RATIO * typical_step)
    is_long = bool(crossing_step >= _MIN_JUMP_FRACTION * (direction @ direction))
    is_repeated = len(crossing_steps) >= _MIN_JUMP_COUNT
    return _Passage(spacing, is_gradual, is_repeated and is_long and not is_gradual)


def _estimate_autocorrelation_time(values: Floats) -> float:
    """Return the largest factor by which autocorrelation inflates the variance of batch means."""
    variance, batch_size, longest = values.var(), 1, 1.0
    while len(values) >= 2 * _MIN_BATCH_COUNT:
        values = (values[:-1:2] + values[1::2]) / 2
        batch_size *= 2
        longest = max(longest, batch_size * values.var() / variance)
    return longest


def _find_autocorrelated_columns(values: Floats) -> Bools:
    """Test several lags, since the readings of several sensors may be interleaved."""
    centered = values - values.mean(axis=0, dtype=np.float64)
    lags = range(1, max(1, min(_MAX_LAG, len(values) // _ROWS_PER_LAG)) + 1)
    covariances = [np.einsum("ij,ij->j", centered[lag:], centered[:-lag]) for lag in lags]
    threshold = max(_MIN_AUTOCORRELATION, 3 / math.sqrt(len(values)))
    sums_of_squares = np.einsum("ij,ij->j", centered, centered)
    is_varying = sums_of_squares > 1e-20 * np.einsum("ij,ij->j", values, values, dtype=np.float64)
    return is_varying & (np.max(covariances, axis=0) > threshold * sums_of_squares)


def _find_monotone_columns(points: Floats) -> Bools:
    steps = np.diff(points, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return np.maximum(rises, falls) >= _MONOTONE_FRACTION * (rises + falls).clip(_MIN_TIMESTAMPS)


def _whiten_points(points: Floats, members: Sequence[Ints]) -> Floats:
    """Whiten by the covariance within clusters, so that a difference of means discriminates."""
    if points.shape[1] > _MAX_WHITENED_FEATURES:
        return points
    stride = 1 + len(points) // _MAX_COVARIANCE_ROWS
    samples = (points[indices[::stride]] for indices in members if len(indices))
    residuals = np.vstack([sample - sample.mean(axis=0, dtype=np.float64) for sample in samples])
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    return points @ (axes / np.sqrt(variances + (_SHRINKAGE * variances.mean() or 1)))


def _thin_rows(rows: Ints, spacing: int, seed: int) -> Ints:
    """Draw one of every `spacing` rows. A fixed stride could alias a periodic signal."""
    starts = np.arange(0, len(rows), spacing)
    sizes = np.minimum(spacing, len(rows) - starts)
    return rows[starts + np.random.default_rng([8, seed]).integers(sizes)]


def _drop_zero_weight_rows(rows: Ints, request: FitRequest) -> Ints:
    return rows if request.weights is None else rows[request.weights[rows] > 0]


def _is_timestamp(column: Column) -> bool:
    if column.column_type == "date":
        return True
    is_numeric = column.data is not None and column.data.dtype.kind == "f"
    return is_numeric and bool(_TIME_NAME_PATTERN.fullmatch(column.name))


def _is_sampled_regularly(times: Floats) -> bool:
    """Test for mostly unique times, or similar row counts per time, unlike orders or events."""
    counts = np.unique_counts(times).counts
    return 2 * len(counts) >= len(times) or bool(
        counts.std() < _MAX_COUNT_VARIATION * counts.mean()
    )


def _is_clock(column: Column) -> bool:
    is_named = bool(_CLOCK_NAME_PATTERN.fullmatch(column.name))
    return column.data is not None and (is_named or column.column_type == "cyclic")


def _sort_by_time(table: Table, column: Column, features: Features, rows: Ints) -> Ints:
    """Sort by `column`, then by any clock columns, then by a hash, so file order has no effect."""
    clocks = [other.values[rows] for other in table.columns.values() if _is_clock(other)]
    hashes = np.sin(1e6 * np.nansum(features.numbers[rows], axis=1, dtype=np.float64))
    return rows[np.lexsort([hashes, *clocks[::-1], column.values[rows]])]
