"""Selection of the method and k: search on a sample, extend the best to all rows, and assess it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import normalize_metric_name
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.registry import Method, get_method
from covey.selection import rationale
from covey.selection.column_mask import NO_MASK, ColumnMask
from covey.selection.limits import SearchLimits
from covey.selection.ranker.decision import ScoredCandidate
from covey.selection.rationale import Alternative
from covey.selection.search import Search, search_k, search_methods
from covey.selection.tendency.verdict import Verdict, assess_clustering
from covey.utils.validation import validate_n_clusters, validate_sample_weight

_MAX_FIT_ATTEMPTS = 4


@dataclass(frozen=True)
class Selection:
    """The selected method, its fit to all rows, the verdict, and the reasons for the selection."""

    method: str
    fit: FitResult
    verdict: Verdict
    reasons: tuple[str, ...]
    alternatives: tuple[Alternative, ...] = ()
    # Curve name -> k -> best value. "score" is the ranker's; "steadiness" is bootstrap stability.
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    column_mask: ColumnMask = NO_MASK  # The columns left out of the fit.
    # The compared candidates, the selected one first, and the rows that they label.
    ranking: tuple[ScoredCandidate, ...] = ()
    sample_indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    graph_variant: int | None = None  # That of the selected candidate.
    # Under constraints: maps sampled row indices to their refit, a function of (weights, seed).
    build_refit: Callable[[Ints], Callable[[Floats, int], FitResult]] | None = None


def select_clustering(
    features: Features,
    request: FitRequest,
    method: str = "auto",
    min_size: int | None = None,
    k_range: range | None = None,
) -> Selection:
    """Cluster all rows, selecting the method and k unless they are requested.

    Every selected cluster has at least `min_size` rows. `k_range` restricts the selection of k,
    and requires `request.k` to be None.
    """
    requested_method = None if method.lower() == "auto" else get_method(method)
    request, k_range = _validate_request(features, request, requested_method, k_range)
    is_selected = (
        not requested_method or bool(k_range) or _needs_k_selection(requested_method, request)
    )
    _validate_min_size_option(min_size, None if is_selected else requested_method)
    if requested_method and not is_selected:
        progress.report_stage(f"Fitting {requested_method.name}")
        fit = requested_method.fit(features, request)
        reason = rationale.describe_requested_method(requested_method, request)
        return Selection(
            requested_method.name, fit, assess_clustering(features, request, fit.labels), (reason,)
        )

    progress.report_stage("Comparing groupings")
    limits = SearchLimits(min_size, k_range)
    with threads.limit_blas_threads():  # Its rounding would otherwise depend on other threads.
        if requested_method:
            search = search_k(features, request, requested_method, limits)
        else:
            search = search_methods(features, request, limits)
    progress.report_stage("Labelling every row")
    if search.assessed_fit and not min_size:
        winner, (fit, verdict) = search.ranking[0], search.assessed_fit
    else:
        winner, fit = _fit_first_feasible(search, min_size)
        verdict = assess_clustering(features, request, fit.labels)
    reasons = tuple(rationale.describe_search(search, winner, verdict))
    selection = Selection(winner.candidate.method, fit, verdict, reasons)
    if search.mode == "default":
        return selection
    return replace(
        selection,
        alternatives=rationale.list_alternatives(winner, search.ranking),
        curves=_build_curves(search),
        column_mask=search.generator.get_column_mask(winner.candidate),
        graph_variant=winner.candidate.graph_variant,
        ranking=(winner, *(scored for scored in search.ranking if scored is not winner)),
        sample_indices=search.generator.row_indices,
    )


def _build_curves(search: Search) -> dict[str, dict[int, float]]:
    ascending = sorted(search.ranking, key=lambda scored: scored.score)
    best_by_k = {scored.candidate.k: scored.score for scored in ascending}
    name = "steadiness" if search.mode == "segments" else "score"
    return {name: dict(sorted(best_by_k.items()))} if len(best_by_k) > 1 else {}


def _fit_first_feasible(search: Search, min_size: int | None) -> tuple[ScoredCandidate, FitResult]:
    """Fit the top candidates in order until one satisfies `min_size` on the full data.

    A cluster that is just large enough in the sample can be too small in the full data.
    """
    for scored in search.ranking[:_MAX_FIT_ATTEMPTS]:
        fit = search.fit_candidate(scored.candidate)
        if not min_size or np.bincount(fit.labels).min() >= min_size:
            break
    return scored, _validate_min_size(fit, min_size)


def _validate_min_size(fit: FitResult, min_size: int | None) -> FitResult:
    if min_size and (smallest_size := np.bincount(fit.labels).min()) < min_size:
        raise InputError(
            f"No candidate clustering satisfies min_size={min_size}: the smallest cluster has "
            f"{smallest_size:,} rows. Decrease min_size or k."
        )
    return fit


def _needs_k_selection(method: Method, request: FitRequest) -> bool:
    return method.requires_k and request.k is None and "height" not in request.options


def _validate_request(
    features: Features, request: FitRequest, requested_method: Method | None, k_range: range | None
) -> tuple[FitRequest, range | None]:
    """Return the normalized request, and the feasible part of `k_range`. One value becomes k."""
    if not len(features):
        raise InputError("The input has no rows to cluster.")
    weights = validate_sample_weight(request.weights, len(features))
    row_count = len(features) if weights is None else int(np.count_nonzero(weights))
    if k_range is not None:
        k_range = _validate_k_range(k_range, request, requested_method, row_count)
        if len(k_range) == 1:
            request, k_range = replace(request, k=k_range[0]), None
    k = None if request.k is None else validate_n_clusters(request.k, row_count)
    request = replace(request, k=k, weights=weights, metric=normalize_metric_name(request.metric))
    if requested_method:
        requested_method.validate_request(request)
    elif request.options:
        raise InputError(
            f"{', '.join(request.options)}: method='auto' accepts no method options. "
            "Specify the method."
        )
    return request, k_range


def _validate_k_range(
    k_range: range, request: FitRequest, requested_method: Method | None, row_count: int
) -> range:
    if not k_range or k_range.step != 1 or k_range.start < 1:
        raise InputError(f"A range of k must be non-empty, with start >= 1 and step 1: {k_range}.")
    text = f"k={k_range[0]}-{k_range[-1]}"
    if request.k is not None or request.options.keys() & {"height", "start"}:
        raise InputError(f"{text} cannot be combined with a fixed k, height or start.")
    if requested_method and not requested_method.accepts_k:
        raise InputError(
            f"{requested_method.name} finds the number of clusters itself. Leave out {text}."
        )
    validate_n_clusters(k_range.start, row_count)
    max_k = min(k_range[-1], row_count)
    return range(min(max(2, k_range.start), max_k), max_k + 1)


def _validate_min_size_option(min_size: int | None, fixed_method: Method | None) -> None:
    """`fixed_method` is the requested method if neither the method nor k is selected."""
    if min_size is None:
        return
    if not isinstance(min_size, Integral) or min_size < 1:
        raise InputError(f"min_size must be an integer >= 1, got {min_size!r}.")
    if fixed_method:
        raise InputError(
            f"min_size={min_size} applies only when the method or k is selected automatically, "
            f"but method={fixed_method.name!r} with these options selects neither. "
            "Omit min_size, or use method='auto'."
        )
