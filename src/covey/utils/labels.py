"""Canonical numbering of cluster labels. Noise is -1, and stays -1."""

import numpy as np

from covey.compute.arrays import Ints


def compute_first_occurrence_ranks(labels: Ints) -> Ints:
    """Return a lookup table from each label to its rank in order of first occurrence.

    The table ends with an extra -1, so that indexing it with the noise label gives -1.
    """
    first_indices = np.full(labels.max() + 2, len(labels))
    np.minimum.at(first_indices, labels, np.arange(len(labels)))
    return np.append(np.argsort(np.argsort(first_indices[:-1], kind="stable")), -1)


def renumber_by_first_occurrence(labels: Ints) -> Ints:
    """Renumber clusters from 0 in order of first occurrence: equal partitions get equal labels."""
    return compute_first_occurrence_ranks(labels)[labels]
