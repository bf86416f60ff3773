"""compare.json: candidate clusterings side by side, and the flow of rows between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypedDict

import numpy as np

from covey import __version__
from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import CategoricalProfile, Profile
from covey.explain.summary import to_json_number
from covey.explain.value_format import format_percentage, format_value, select_positive_level


class ComparedCluster(TypedDict):
    id: int
    name: str
    size: int
    share: float | None
    stability: float | None
    described: dict[str, float | None]  # By column. None for a cluster too small to describe.


class ColumnSpread(TypedDict):
    low: float | None  # Of the clusters' values in `described`.
    high: float | None
    explained: float | None  # The fraction of the column's variation that lies between clusters.


class CandidateSummary(TypedDict):
    label: str  # "method:k"
    method: str
    k: int
    verdict: str
    stability: float | None  # The mean over the clusters, weighted by size.
    noise: int
    groups: list[ComparedCluster]
    spread: dict[str, ColumnSpread]


class DescribedColumn(TypedDict):
    kind: str
    level: str | None  # If not None, the values are this level's fraction instead of means.


FlowCount = TypedDict("FlowCount", {"from": int, "to": int, "share": float | None})
FlowSummary = TypedDict("FlowSummary", {"from": str, "to": str, "counts": list[FlowCount]})


class SkippedCandidate(TypedDict):
    label: str
    reason: str


class ComparisonSummary(TypedDict):
    covey: str
    rows: int
    default: str  # The label of the candidate that `covey cluster` selects.
    described: dict[str, DescribedColumn]
    candidates: list[CandidateSummary]
    flows: list[FlowSummary]
    skipped: list[SkippedCandidate]


class CandidateSequence(NamedTuple):
    """The candidates of one requested method, by ascending k."""

    method: str  # May be "auto".
    explanations: list[ClusterExplanation]


def format_candidate_label(explanation: ClusterExplanation) -> str:
    return f"{explanation.run.selection.method}:{explanation.run.k}"


def build_comparison_summary(
    sequences: Sequence[CandidateSequence],
    default: ClusterExplanation,
    skipped: list[SkippedCandidate],
) -> ComparisonSummary:
    explanations = [item for sequence in sequences for item in sequence.explanations]
    described: dict[str, DescribedColumn] = {
        profile.column: {"kind": profile.column_type, "level": _choose_level(profile)}
        for profile in default.description.profiles
        if profile.column in default.run.config.table.describe
    }
    # With one k, the flow is between the methods.
    chains = [item.explanations for item in sequences if len(item.explanations) > 1]
    return {
        "covey": __version__,
        "rows": int(default.counts.row_count),
        "default": format_candidate_label(default),
        "described": described,
        "candidates": [_summarize_candidate(item, described) for item in explanations],
        "flows": [
            _summarize_flow(*pair) for chain in chains or [explanations] for pair in pairwise(chain)
        ],
        "skipped": skipped,
    }


def format_described_heading(name: str, column: DescribedColumn) -> str:
    return f"mean {name}" if column["level"] is None else f"{name}: {column['level']}"


def format_described_value(value: float | None, name: str, column: DescribedColumn) -> str:
    if value is None:
        return ""
    is_mean = column["level"] is None
    return format_value(value, column["kind"], name) if is_mean else format_percentage(value)


def format_spread(spread: ColumnSpread, name: str, column: DescribedColumn) -> str:
    """Format the lowest and the highest of the clusters' values."""
    ends = (
        format_described_value(value, name, column) for value in (spread["low"], spread["high"])
    )
    return " to ".join(dict.fromkeys(ends))


def _choose_level(profile: Profile) -> str | None:
    """Return the affirmative level of a binary column, or else the one that varies the most."""
    if not isinstance(profile, CategoricalProfile) or not len(profile.levels):
        return None
    fractions = np.nan_to_num(profile.level_fractions)
    if profile.is_binary:
        return select_positive_level(dict(zip(profile.levels, fractions[-1], strict=True)))
    return profile.levels[int(np.ptp(fractions, axis=0).argmax())]


def _summarize_candidate(
    explanation: ClusterExplanation, described: dict[str, DescribedColumn]
) -> CandidateSummary:
    run, counts, description = explanation.run, explanation.counts, explanation.description
    values, spreads = {}, dict[str, ColumnSpread]()
    for profile in description.profiles:
        if (column := described.get(profile.column)) is None:
            continue
        if not isinstance(profile, CategoricalProfile):
            means = profile.means
        elif column["level"] in profile.levels:
            means = profile.level_fractions[:, profile.levels.index(column["level"])]
        else:
            means = np.full(run.k, np.nan)
        means = values[profile.column] = np.where(description.is_suppressed, np.nan, means[: run.k])
        spreads[profile.column] = {
            "low": to_json_number(np.fmin.reduce(means, initial=np.inf)),
            "high": to_json_number(np.fmax.reduce(means, initial=-np.inf)),
            "explained": to_json_number(profile.explained_fraction),
        }
    sizes = counts.cluster_sizes
    jaccard = run.stability.cluster_jaccard[np.argsort(explanation.numbering.label_to_index[:-1])]
    return {
        "label": format_candidate_label(explanation),
        "method": run.selection.method,
        "k": run.k,
        "verdict": run.selection.verdict.kind,
        "stability": to_json_number(float(jaccard @ sizes / sizes.sum())) if sizes.any() else None,
        "noise": counts.noise_count,
        "groups": [
            {
                "id": cluster_id,
                "name": explanation.names[index],
                "size": int(sizes[index]),
                "share": to_json_number(sizes[index] / counts.row_count),
                "stability": to_json_number(jaccard[index]),
                "described": {name: to_json_number(values[name][index]) for name in described},
            }
            for index, cluster_id in enumerate(explanation.numbering.ids.tolist())
        ],
        "spread": spreads,
    }


def _summarize_flow(source: ClusterExplanation, target: ClusterExplanation) -> FlowSummary:
    """Cross-tabulate the cluster ids, with -1 for noise. A chunked table uses its sample."""
    source_ids, target_ids = source.get_cluster_ids(), target.get_cluster_ids()
    stride = int(target_ids.max()) + 2
    keys, counts = np.unique(
        (source_ids.astype(np.int64) + 1) * stride + target_ids + 1, return_counts=True
    )
    return {
        "from": format_candidate_label(source),
        "to": format_candidate_label(target),
        "counts": [
            {
                "from": key // stride - 1,
                "to": key % stride - 1,
                "share": to_json_number(count / len(source_ids)),
            }
            for key, count in zip(keys.tolist(), counts.tolist(), strict=True)
        ],
    }
