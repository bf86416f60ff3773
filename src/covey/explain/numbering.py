"""The mapping from a method's arbitrary labels to the cluster ids that users see.

A *label* is the method's output, in [0, k). An *id* is the reported cluster number; ids may be
non-contiguous after `--like`. A *cluster index* is the position of an id in ascending order, and
indexes every per-cluster array. All three are -1 for noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from covey.compute.arrays import Ints
from covey.explain.cluster_edits import ClusterEdit


@dataclass(frozen=True)
class FixedClusters:
    """Ids and names that are decided in advance, such as those of a reference model."""

    ids: Mapping[int, int] = field(default_factory=dict)  # By label.
    names: Mapping[int, str] = field(default_factory=dict)  # By label.
    first_free_id: int = 0
    # Whether `names` were generated from this table or chosen for it, so need no disclosure check.
    has_trusted_names: bool = False
    edits: tuple[ClusterEdit, ...] = ()  # Those that led to these clusters.


@dataclass(frozen=True, eq=False)
class ClusterNumbering:
    """Numbers the clusters without a fixed id by descending size, then by first row."""

    labels: Ints
    k: int
    fixed: FixedClusters

    @cached_property
    def label_to_id(self) -> Ints:
        """Shape (k + 1,). The last entry is -1, so that noise maps to itself."""
        labels, fixed_ids = self.labels, self.fixed.ids
        sizes = np.bincount(labels + 1, minlength=self.k + 1)[1:]
        first_rows = np.zeros(self.k + 1, int)
        if len(np.unique(sizes)) < self.k:
            first_rows[labels[::-1]] = np.arange(len(labels))[::-1]
        order = np.lexsort((first_rows[:-1], -sizes))
        free_labels = [label for label in order if label not in fixed_ids]
        ids = np.full(self.k + 1, -1, np.int32)
        ids[free_labels] = self.fixed.first_free_id + np.arange(len(free_labels))
        ids[list(fixed_ids)] = list(fixed_ids.values())
        return ids

    @cached_property
    def ids(self) -> Ints:
        return np.sort(self.label_to_id[:-1])

    @property
    def next_id(self) -> int:
        """The lowest id that exceeds those of these clusters and of their predecessors."""
        return max(self.fixed.first_free_id, int(self.ids.max(initial=-1)) + 1)

    @cached_property
    def label_to_index(self) -> Ints:
        """Shape (k + 1,), like `label_to_id`."""
        return np.append(np.searchsorted(self.ids, self.label_to_id[:-1]), -1).astype(np.int32)

    @cached_property
    def cluster_indices(self) -> Ints:
        """The cluster index of each row."""
        return self.label_to_index[self.labels]

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.cluster_indices + 1, minlength=self.k + 1)[1:]
