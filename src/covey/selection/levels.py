"""Nested clusterings around the selected one, from coarse to fine.

The best coarser and finer candidates rarely nest exactly, so each is projected onto the level
next to it: a coarser one merges whole clusters, and a finer one splits single clusters.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest
from covey.evaluation.label_comparison import build_contingency_table, compute_adjusted_rand_index
from covey.methods.microaggregation import compute_cluster_means
from covey.selection.ranker.decision import ScoredCandidate

_MAX_LEVELS_PER_SIDE = 2
# Relative to the selected candidate. Any cluster can be sliced, so a finer level needs more.
_MIN_COARSER_QUALITY, _MIN_FINER_QUALITY = 0.35, 0.75
_MIN_EXCESS_QUALITY = 0.05
_MAX_CATEGORY_SHARE = (
    0.6  # Any cluster also splits cleanly by the levels of one categorical column.
)
_MIN_NESTING_ARI = 0.8  # Between a candidate and its projection.
_MIN_K_RATIO = 1.25  # Between adjacent levels, or many clusters would give near copies.


class SampleLevel(NamedTuple):
    """One level, on the sample that the candidates were fitted to."""

    labels: Ints
    source: ScoredCandidate  # The candidate that was projected.


def find_levels(
    ranking: Sequence[ScoredCandidate], labels: Ints
) -> tuple[list[SampleLevel], list[SampleLevel]]:
    """Return the levels coarser and finer than the sample's `labels`, both from coarse to fine."""
    default = SampleLevel(labels, ranking[0])
    coarser = _extend_levels(ranking, default, _merge_clusters, _MIN_COARSER_QUALITY)
    splits = [scored for scored in ranking if scored.category_share <= _MAX_CATEGORY_SHARE]
    return coarser[::-1], _extend_levels(splits, default, _split_clusters, _MIN_FINER_QUALITY)


def label_finer_level(
    features: Features, metric: str, parent_labels: Ints, sample_indices: Ints, sample_labels: Ints
) -> Ints:
    """Give each unsampled row the nearest mean among the parts of its parent cluster."""
    labels = np.full(len(features), -1, np.int64)
    if len(sample_indices) < len(features):
        space = build_space(
            features, metric if metric in ("cosine", "correlation", "haversine") else "euclidean"
        )
        means = compute_cluster_means(space.points[sample_indices], sample_labels)
        parents = get_parents(sample_labels, parent_labels[sample_indices])
        for parent in np.unique(parents):
            parts, rows = np.flatnonzero(parents == parent), np.flatnonzero(parent_labels == parent)
            centers = space.replace_points(means[parts].astype(space.points.dtype))
            labels[rows] = parts[find_nearest(space.take_rows(rows), centers)[0]]
    labels[sample_indices] = sample_labels
    return labels


def get_parents(labels: Ints, coarser_labels: Ints) -> Ints:
    """Return, for each cluster of `labels`, the coarser cluster that holds most of its rows."""
    return build_contingency_table(labels, coarser_labels).argmax(axis=1)


def _extend_levels(
    ranking: Sequence[ScoredCandidate],
    level: SampleLevel,
    project: Callable[[Ints, Ints], Ints | None],
    min_quality_ratio: float,
) -> list[SampleLevel]:
    """Add the candidates whose quality most exceeds what resembling the last level explains."""
    levels: list[SampleLevel] = []
    min_quality = min_quality_ratio * level.source.quality
    for _ in range(_MAX_LEVELS_PER_SIDE):
        best, best_excess = None, _MIN_EXCESS_QUALITY
        for scored in ranking:
            target = scored.candidate.labels
            if scored.quality < min_quality or (labels := project(level.labels, target)) is None:
                continue
            excess = scored.quality - level.source.quality * compute_adjusted_rand_index(
                labels, level.labels
            )
            if (
                excess > best_excess
                and compute_adjusted_rand_index(labels, target) >= _MIN_NESTING_ARI
            ):
                best, best_excess = SampleLevel(labels, scored), excess
        if best is None:
            break
        levels.append(level := best)
    return levels


def _merge_clusters(labels: Ints, target: Ints) -> Ints | None:
    if (target.max() + 1) * _MIN_K_RATIO > labels.max() + 1:
        return None
    merged = np.unique(get_parents(labels, target)[labels], return_inverse=True)[1]
    return merged if merged.any() else None


def _split_clusters(labels: Ints, target: Ints) -> Ints | None:
    k = int(labels.max()) + 1
    if target.max() + 1 < _MIN_K_RATIO * k:
        return None
    table = build_contingency_table(target, labels)
    # A row whose target cluster lies mostly in another parent joins its parent's largest part.
    is_nested = table.argmax(axis=1)[target] == labels
    parts = np.where(is_nested, target, table.argmax(axis=0)[labels])
    split = np.unique(parts * k + labels, return_inverse=True)[1]
    return split if split.max() + 1 > k else None
