"""The nested clusterings of a run, numbered as users see them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.selection.levels import find_levels, get_parents, label_finer_level

if TYPE_CHECKING:
    from covey.explain.clustering_run import ClusteringRun
    from covey.explain.explanation import ClusterExplanation


@dataclass(frozen=True, eq=False)
class Level:
    """One of the nested clusterings in `Clustering.levels`.

    Attributes
    ----------
    k : int
        The number of clusters.
    is_default : bool
        Whether this is the clustering that the result describes.
    score : float or None
        The selection score, from 0 to 1. None for slices, or if nothing was compared.
    ids : ndarray of shape (k,)
        The cluster ids. Those of the default level are the result's.
    shares : ndarray of shape (k,)
        Each cluster's fraction of the rows. A finer level's are estimated from a sample.
    parents : ndarray of shape (k,) or None
        The id of the cluster that contains each one in the previous level. None for the first.
    labels : ndarray of shape (n_rows,)
        The cluster id of each row, or -1 for noise.

    Examples
    --------
    >>> import covey
    >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
    >>> [(level.k, level.is_default) for level in result.levels]
    [(2, True)]
    """

    k: int
    is_default: bool
    score: float | None
    ids: Ints
    shares: Floats = field(repr=False)
    parents: Ints | None = field(repr=False)
    _compute_labels: Callable[[], Ints] = field(repr=False)

    @cached_property
    def labels(self) -> Ints:
        """The cluster id of each row, or -1 for noise."""
        return self._compute_labels()


def build_levels(explanation: ClusterExplanation, get_labels: Callable[[], Ints]) -> list[Level]:
    """Return the levels from coarse to fine. `get_labels` gives the cluster id of every row."""
    run, numbering, counts = explanation.run, explanation.numbering, explanation.counts
    selection, shares = run.selection, counts.cluster_sizes / counts.row_count
    indices = numbering.label_to_index[selection.fit.labels[selection.sample_indices]]
    winner = next((scored for scored in selection.ranking[:1] if scored.quality), None)
    if winner is None or len(np.unique(indices)) < run.k:
        score = None if winner is None else winner.score
        return [Level(run.k, True, score, numbering.ids, shares, None, get_labels)]
    coarser, finer = find_levels(selection.ranking, indices)
    # Reweight the sample, so that the shares of all levels add up to the default level's.
    weights = (shares / np.bincount(indices))[indices]
    levels: list[Level] = []
    previous, previous_ids = None, numbering.ids
    for position, (labels, source) in enumerate([*coarser, (indices, winner), *finer]):
        ids, compute_labels = numbering.ids, get_labels
        if position != len(coarser):
            labels = np.argsort(np.argsort(-np.bincount(labels, weights), kind="stable"))[labels]
            ids = np.arange(labels.max() + 1)
            if position < len(coarser):
                compute_labels = partial(
                    _merge_ids, get_labels, numbering.ids, get_parents(indices, labels)
                )
            else:
                compute_labels = partial(_split_ids, run, levels[-1], labels)
        parents = None if previous is None else previous_ids[get_parents(labels, previous)]
        level_shares = np.bincount(labels, weights)
        levels.append(
            Level(
                len(ids),
                position == len(coarser),
                source.score,
                ids,
                level_shares,
                parents,
                compute_labels,
            )
        )
        previous, previous_ids = labels, ids
    return levels


def _merge_ids(get_labels: Callable[[], Ints], ids: Ints, merged_ids: Ints) -> Ints:
    lookup = np.full(ids.max() + 2, -1)
    lookup[ids] = merged_ids
    return lookup[get_labels()]


def _split_ids(run: ClusteringRun, parent: Level, sample_labels: Ints) -> Ints:
    features = run.selection.column_mask.apply(run.features)
    return label_finer_level(
        features, run.request.metric, parent.labels, run.selection.sample_indices, sample_labels
    )
