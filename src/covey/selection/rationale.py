"""Plain-language reasons for a selection, and the alternatives that scored close to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from covey.evaluation.label_comparison import compute_adjusted_rand_index
from covey.methods.base import FitRequest
from covey.methods.registry import Method
from covey.selection.ranker.decision import ScoredCandidate
from covey.selection.search import Search
from covey.selection.tendency.verdict import Verdict

CANNOT_SPLIT_REASON = "The rows are too few, or too alike, to split."
WEAK_TENDENCY_REASON = (
    "The rows lean toward this split, though too little to show that it is natural."
)
_MAX_RUNNERS_UP = 2
_NEAR_TIE_MARGIN = 0.03
_MIN_RUNNER_UP_SCORE_RATIO = 0.6  # Relative to the winner's score.
# Clusterings with a higher adjusted Rand index are reported as the same.
_EQUIVALENT_ARI = 0.9
_METHOD_DESCRIPTIONS = {
    "kmeans": "compact groups around means",
    "kmedoids": "compact groups around real rows",
    "gmm": "bell-shaped groups, each with a spread of its own",
    "latentclass": "groups that each have their own typical values and categories",
    "peaks": "dense regions of any shape, parted where the rows thin out",
    "lumbermark": "chains of near rows, cut at their widest gaps",
    "spectral": "loosely joined parts of the graph of near rows",
    "leiden": "communities in the graph of near rows",
    "embedding": "groups that gather when near rows are drawn together",
    "genie": "chains of near rows, of like size",
}


@dataclass(frozen=True)
class Alternative:
    """A clustering that was not selected. The field names are keys in `summary.json`."""

    method: str
    k: int
    score: float  # From 0 to 1, on the scale of `Selection.curves`.
    role: Literal["runner-up", "coarser", "finer"]


def list_alternatives(
    winner: ScoredCandidate, ranking: Sequence[ScoredCandidate]
) -> tuple[Alternative, ...]:
    """List the runner-up methods and the best candidates with a smaller and with a larger k.

    A candidate with two roles is listed once, as coarser or finer.
    """
    selected, k = winner.candidate, winner.candidate.k
    best_by_method: dict[str, ScoredCandidate] = {}
    for scored in ranking:
        if (
            scored.candidate.method != selected.method
            and scored.score >= _MIN_RUNNER_UP_SCORE_RATIO * winner.score
        ):
            best_by_method.setdefault(scored.candidate.method, scored)
    by_role = {
        "runner-up": list(best_by_method.values())[:_MAX_RUNNERS_UP],
        "coarser": [scored for scored in ranking if scored.candidate.k < k][:1],
        "finer": [scored for scored in ranking if scored.candidate.k > k][:1],
    }
    alternatives: dict[tuple[str, int], Alternative] = {}
    for role, role_candidates in by_role.items():
        for scored in role_candidates:
            key = scored.candidate.method, scored.candidate.k
            alternatives[key] = Alternative(*key, scored.score, role)  # type: ignore[arg-type]
    return tuple(alternatives.values())


def describe_requested_method(method: Method, request: FitRequest) -> str:
    if request.k is not None:
        return f"{method.name} with k = {request.k} was asked for."
    if "height" in request.options:
        return f"{method.name} was asked for, cut at a height of {request.options['height']:g}."
    return f"{method.name} was asked for, and it finds the number of groups itself."


def describe_search(search: Search, winner: ScoredCandidate, verdict: Verdict) -> list[str]:
    """Explain how `winner` was selected."""
    generator, ranking, k_range = search.generator, search.ranking, search.generator.limits.k_range
    if search.mode == "default":
        request = replace(generator.request, k=generator.min_k) if k_range else generator.request
        return [_describe_default_method(winner.candidate.method, request)]
    if search.mode == "methods":
        reasons = _describe_method_selection(winner, ranking, generator.request.k is not None)
        reasons += [WEAK_TENDENCY_REASON] * (verdict.kind == "none")
    elif search.mode == "k":
        reasons = _describe_k_selection(winner, ranking)
    else:
        reasons = _describe_segmentation(winner, ranking)
    if search.mode != "segments":
        reasons += _describe_near_tie(winner, ranking)
    if search.unstable_count:
        groupings = _format_count(search.unstable_count, "higher-scoring grouping")
        reasons.append(f"The comparison leaves out {groupings} that resampling did not reproduce.")
    if k_range:
        reasons.append(f"Only k from {k_range[0]} to {k_range[-1]} was considered, as requested.")
    if generator.is_subsample:
        reasons.append(f"The choice was made on a sample of {len(generator.sample):,} rows.")
    return reasons


def _describe_near_tie(winner: ScoredCandidate, ranking: Sequence[ScoredCandidate]) -> list[str]:
    k = winner.candidate.k
    tied = {
        scored.candidate.k
        for scored in ranking
        if scored.candidate.k != k and scored.score > winner.score - _NEAR_TIE_MARGIN
    }
    if not tied:
        return []
    *others, last = map(str, sorted(tied))
    values = f"{', '.join(others)} or {last}" if others else last
    return [f"The number of groups was a near tie: {values} would fit about as well as {k}."]


def _describe_default_method(method_name: str, request: FitRequest) -> str:
    if request.k is None:
        return CANNOT_SPLIT_REASON
    if request.has_column_weights:
        return f"{method_name} is used, because it counts each column as you weighted it."
    return f"At k = {request.k} no method stands out, so the plainest, {method_name}, is used."


def _describe_method_selection(
    winner: ScoredCandidate,
    ranking: Sequence[ScoredCandidate],
    is_k_requested: bool,
) -> list[str]:
    selected = winner.candidate
    methods = {scored.candidate.method for scored in ranking}
    subject = f"{selected.method}" if is_k_requested else f"{selected.method} with k = {selected.k}"
    reasons = [
        f"{subject} scored best ({winner.score:.2f} out of 1) among "
        f"{_format_count(len(ranking), 'grouping')} from {_format_count(len(methods), 'method')}. "
        f"It finds {_METHOD_DESCRIPTIONS[selected.method]}."
    ]
    agreeing_methods = {
        scored.candidate.method
        for scored in ranking
        if scored.candidate.k == selected.k
        and compute_adjusted_rand_index(scored.candidate.labels, selected.labels) > _EQUIVALENT_ARI
    }
    if other_methods := sorted(agreeing_methods - {selected.method}):
        reasons.append(f"Nearly the same groups were found by {', '.join(other_methods)}.")
    return reasons


def _describe_k_selection(winner: ScoredCandidate, ranking: Sequence[ScoredCandidate]) -> list[str]:
    return [
        f"{winner.candidate.k} groups scored best ({winner.score:.2f} out of 1) among "
        f"{_format_k_values(ranking)}: they stand apart best, with the fewest valleys left inside."
    ]


def _describe_segmentation(
    winner: ScoredCandidate, ranking: Sequence[ScoredCandidate]
) -> list[str]:
    return [
        f"With no natural groups to find, the rows are cut into {winner.candidate.k} slices.",
        f"Among {_format_k_values(ranking)}, that best combines a useful number of slices with "
        f"coming out alike when the rows are resampled (agreement {winner.score:.2f} out of 1).",
    ]


def _format_k_values(ranking: Sequence[ScoredCandidate]) -> str:
    return "k = " + ", ".join(map(str, sorted({scored.candidate.k for scored in ranking})))


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
