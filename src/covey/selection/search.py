"""The search over methods and k: which candidates to fit, and how to rank them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from covey.distances.features import Features
from covey.methods.base import FitRequest, FitResult
from covey.methods.hierarchical.dendrogram import recut_dendrogram
from covey.methods.registry import METHODS, Method
from covey.selection.candidates import Candidate, CandidateGenerator
from covey.selection.column_mask import ColumnMask
from covey.selection.final_fit import fit_full_data
from covey.selection.limits import SearchLimits
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.multivariate_sample import generate_samples
from covey.selection.ranker.decision import ScoredCandidate
from covey.selection.ranker.multivariate_ranker import rank_multivariate_candidates
from covey.selection.ranker.shape_ranker import rank_shape_candidates
from covey.selection.segmentation import SEGMENT_COUNTS, rank_by_stability
from covey.selection.shape_candidates import ShapeCandidateGenerator
from covey.selection.stability_guard import count_unstable_leaders
from covey.selection.tendency.density_summary import DensitySummary, build_density_summary
from covey.selection.tendency.verdict import Verdict, assess_clustering
from covey.utils.sampling import sample_rows

# Above this tendency score, the best candidate is kept even if no boundary shows a density dip.
_MIN_TENDENCY_SCORE = 0.4
_SATURATED_K_FRACTION = 0.7  # Of a sample's `max_k`. Beyond it, a larger sample may show more.
_SEGMENTATION_SAMPLE_SIZE = 4000


class Search(NamedTuple):
    """Ranked candidates, and the means to extend one of them to all rows."""

    mode: Literal["methods", "k", "segments", "default"]  # What was compared.
    generator: CandidateGenerator
    ranking: list[ScoredCandidate]
    fit_candidate: Callable[[Candidate], FitResult]
    # The fit of `ranking[0]` to all rows and its verdict, if the search already needed them.
    assessed_fit: tuple[FitResult, Verdict] | None = None
    unstable_count: int = 0  # Higher-scoring candidates that were removed from `ranking`.


def search_methods(features: Features, request: FitRequest, limits: SearchLimits) -> Search:
    """Compare all methods. Data without cluster structure gets k-means or k-medoids."""
    # A comparison that jitters or reweights categories cannot respect the user's weights on them.
    if request.has_column_weights and len(features.level_counts):
        return search_k(features, request, None, limits)
    search = _search_multivariate(features, request, limits) or _search_shapes(
        features, request, limits
    )
    if search.ranking:
        is_trusted = search.ranking[0].tendency_score > _MIN_TENDENCY_SCORE
        if accepted := search if is_trusted else _require_real_boundary(search):
            return accepted if request.k else _drop_unstable_leaders(accepted)
    generator = search.generator
    summary = generator.density_summary if isinstance(generator, ShapeCandidateGenerator) else None
    return search_k(features, request, None, limits, is_continuum=True, summary=summary)


def search_k(
    features: Features,
    request: FitRequest,
    method: Method | None,
    limits: SearchLimits,
    is_continuum: bool = False,
    summary: DensitySummary | None = None,
) -> Search:
    """Compare values of k for `method`, by default k-means or k-medoids.

    A hierarchical method is fitted once and cut at each k. For other methods, k-means selects k.
    """
    generator: CandidateGenerator
    if is_continuum and request.metric == "euclidean":
        size = _SEGMENTATION_SAMPLE_SIZE
        row_indices = sample_rows(len(features), request.weights, size, request.seed)
        generator = CandidateGenerator(features, request, row_indices, limits)
    else:
        summary = summary or build_density_summary(features, request)
        generator = ShapeCandidateGenerator(summary, features, request, limits)
    method = method or METHODS["kmeans" if generator.supports_means else "kmedoids"]
    candidates, fit_candidate = _generate_for_method(generator, method)
    if request.k is not None or not candidates:
        trivial = Candidate(method.name, np.arange(generator.min_k))
        fit = partial(_fit_at_k, generator, method) if not candidates else fit_candidate
        return Search("default", generator, [ScoredCandidate([*candidates, trivial][0], 0.0)], fit)
    candidates = generator.filter_candidates(candidates) or candidates[:1]
    if isinstance(generator, ShapeCandidateGenerator) and not is_continuum:
        search = Search("k", generator, rank_shape_candidates(generator, candidates), fit_candidate)
        if accepted := _require_real_boundary(search):
            return _drop_unstable_leaders(accepted) if method.name == "kmeans" else accepted
    candidates = [
        candidate for candidate in candidates if candidate.k in SEGMENT_COUNTS
    ] or candidates
    return Search("segments", generator, rank_by_stability(generator, candidates), fit_candidate)


def _search_multivariate(
    features: Features, request: FitRequest, limits: SearchLimits
) -> Search | None:
    search = None
    for sample in generate_samples(features, request, limits):
        generator = MultivariateCandidateGenerator(features, request, sample, limits)
        candidates = generator.filter_candidates(generator.generate_candidates())
        if not (ranking := rank_multivariate_candidates(generator, candidates)):
            break
        search = Search("methods", generator, ranking, partial(fit_full_data, generator))
        if (
            request.k
            or limits.k_range
            or ranking[0].candidate.k < _SATURATED_K_FRACTION * sample.max_k
        ):
            break
    return search


def _search_shapes(features: Features, request: FitRequest, limits: SearchLimits) -> Search:
    summary = build_density_summary(features, request)
    column_mask = ColumnMask.from_dependence(summary.projection.is_dependent)
    generator = ShapeCandidateGenerator(summary, features, request, limits, column_mask)
    ranking = rank_shape_candidates(
        generator, generator.filter_candidates(generator.generate_candidates())
    )
    if not generator.supports_mixtures:  # The tendency network relies on mixture candidates.
        ranking = [scored._replace(tendency_score=0.0) for scored in ranking]
    return Search("methods", generator, ranking, partial(fit_full_data, generator))


def _drop_unstable_leaders(search: Search) -> Search:
    if count := count_unstable_leaders(search.generator, search.ranking):
        ranking = search.ranking[count:]
        return search._replace(ranking=ranking, assessed_fit=None, unstable_count=count)
    return search


def _require_real_boundary(search: Search) -> Search | None:
    """Return `search`, or None if its best candidate gets the verdict `none`.

    A subsample is assessed by itself, since a fit to all rows would be wasted if it is rejected.
    """
    generator, winner = search.generator, search.ranking[0].candidate
    features, request = generator.features, generator.request
    if generator.is_subsample or search.mode == "k":  # The fit of a requested method can be slow.
        labels = np.full(len(features), -1)
        labels[generator.row_indices] = winner.labels
        verdict = assess_clustering(features, replace(request, weights=1.0 * (labels >= 0)), labels)
    else:
        fit = search.fit_candidate(winner)
        verdict = assess_clustering(features, request, fit.labels)
        search = search._replace(assessed_fit=(fit, verdict))
    return None if verdict.kind == "none" else search


def _generate_for_method(
    generator: CandidateGenerator, method: Method
) -> tuple[list[Candidate], Callable[[Candidate], FitResult]]:
    k_values, request = generator.get_k_values(), generator.request
    if method.family == "hierarchical" and k_values:
        full_fit = method.fit(generator.features, replace(request, k=max(k_values)))
        cuts = [recut_dendrogram(full_fit, k).labels[generator.row_indices] for k in k_values]
        candidates = [Candidate(method.name, labels) for labels in cuts]
        return candidates, lambda candidate: recut_dendrogram(full_fit, candidate.k)
    candidates = [
        replace(candidate, method=method.name)
        for candidate in generator.generate_kmeans_candidates(k_values)
    ]
    if method.name == "kmeans" and not request.options:
        return candidates, partial(fit_full_data, generator)
    return candidates, partial(_fit_at_k, generator, method)


def _fit_at_k(generator: CandidateGenerator, method: Method, candidate: Candidate) -> FitResult:
    return method.fit(generator.features, replace(generator.request, k=candidate.k))
