"""The verdict on a clustering: whether the density falls at the boundaries between its clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.distances.metric import normalize_metric_name
from covey.methods.base import FitRequest
from covey.selection.tendency.boundaries import (
    MAX_GAP_RATIO,
    Boundary,
    classify_boundaries,
    has_major_split,
)
from covey.selection.tendency.boundary_sample import draw_boundary_sample

type VerdictKind = Literal["distinct", "overlapping", "none"]

_SMALL_ROW_COUNT = 60  # In fewer rows, only a wide gap is significant.
_BOUNDARY_DESCRIPTIONS = {
    "gap": "where few or no rows lie",
    "dip": "where the rows thin out",
    "cut": "where the rows thin out no more than chance allows",
}


@dataclass(frozen=True)
class Verdict:
    """Whether the clusters are separated, with the evidence in plain sentences."""

    kind: VerdictKind
    evidence: str
    boundaries: tuple[Boundary, ...] = ()


def assess_clustering(features: Features, request: FitRequest, labels: Ints) -> Verdict:
    """Test the boundaries between the clusters in `labels`, which has -1 for noise."""
    request = replace(request, metric=normalize_metric_name(request.metric))
    verdict, weights = _assess_sample(features, request, labels), request.weights
    if verdict.kind != "none" or weights is None or np.ptp(weights[weights > 0]) == 0:
        return verdict
    # Uneven weights leave light clusters almost unsampled, but no weights can fill an empty gap.
    unweighted = _assess_sample(features, replace(request, weights=np.sign(weights)), labels)
    return unweighted if unweighted.kind == "distinct" else verdict


def _assess_sample(features: Features, request: FitRequest, labels: Ints) -> Verdict:
    sample = draw_boundary_sample(features, request, labels)
    if sample is None:
        reason = (
            "too few rows outside the largest group"
            if labels.max() > 0
            else "fewer than two groups"
        )
        return Verdict("none", f"With {reason}, no border can be tested.")
    boundaries = classify_boundaries(sample, request.seed)
    kind = choose_verdict_kind(boundaries, sample.sizes)
    label_of = sample.clusters.tolist()
    return Verdict(
        kind,
        describe_boundaries(boundaries, kind, len(sample.labels)),
        tuple(
            boundary._replace(clusters=(label_of[first], label_of[second]))
            for boundary in boundaries
            for first, second in [boundary.clusters]
        ),
    )


def choose_verdict_kind(boundaries: Sequence[Boundary], sizes: Ints) -> VerdictKind:
    if not has_major_split((b.clusters for b in boundaries if b.kind == "cut"), sizes):
        return "none"
    highest_ratios = np.zeros(len(sizes))
    for boundary in boundaries:
        ratio = 1 if boundary.kind == "cut" else boundary.density_ratio
        np.maximum.at(highest_ratios, list(boundary.clusters), ratio)
    return (
        "distinct" if np.average(highest_ratios, weights=sizes) < MAX_GAP_RATIO else "overlapping"
    )


def describe_boundaries(boundaries: Sequence[Boundary], kind: VerdictKind, row_count: int) -> str:
    noun = "slice" if kind == "none" else "group"
    counts = Counter[str](boundary.kind for boundary in boundaries)
    if len(counts) == 1:
        subject = (
            f"The border between the {noun}s"
            if len(boundaries) == 1
            else f"Every border between neighboring {noun}s"
        )
        text = f"{subject} is a {boundaries[0].kind}, {_BOUNDARY_DESCRIPTIONS[boundaries[0].kind]}."
    else:
        phrases = (
            f"{count:,} {f'is a {name}' if count == 1 else f'are {name}s'}, {description}"
            for name, description in _BOUNDARY_DESCRIPTIONS.items()
            if (count := counts[name])
        )
        text = (
            f"Of the {len(boundaries):,} borders between neighboring {noun}s, {'; '.join(phrases)}."
        )
    if kind == "none" and len(counts) > 1:
        text += " Only a few outlying rows are set apart from the rest."
    if kind == "none" and row_count < _SMALL_ROW_COUNT:
        text += f" Among so few rows ({row_count}), only a wide gap would show."
    return text
