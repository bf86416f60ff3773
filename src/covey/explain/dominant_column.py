"""Detection of a clustering that is determined by a single column."""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.evaluation.label_comparison import build_contingency_table, compute_adjusted_rand_index
from covey.explain.column_statistics import compute_fractional_ranks
from covey.methods.microaggregation import compute_cluster_means
from covey.utils.sampling import sample_rows

_MAX_SAMPLE_ROWS = 5000
_MIN_ROWS_PER_CLUSTER = 10  # With fewer, spurious matches are likely.
_MIN_AGREEMENT = 0.9
_MAX_TESTED_COLUMNS, _SCREENED_ROWS_PER_CLUSTER = 64, 50


def find_dominant_column(features: Features, labels: Ints) -> int | None:
    """Return the index of the only feature that predicts `labels`, or None.

    Numeric features are indexed before categorical ones. If several features each predict the
    labels, the clustering is well supported, and the result is None.
    """
    rows = sample_rows(len(labels), None, _MAX_SAMPLE_ROWS, seed=0)
    rows = rows[labels[rows] >= 0]
    sample = features.take_rows(rows)
    cluster_labels = np.unique(labels[rows], return_inverse=True)[1]
    k = int(cluster_labels.max(initial=0)) + 1
    if (
        k < 2
        or len(rows) < _MIN_ROWS_PER_CLUSTER * k
        or len(sample.numbers.T) + len(sample.level_counts) < 2
    ):
        return None
    discretized = {
        index: _bin_by_cluster_sizes(sample.numbers[:, index], cluster_labels)
        for index in _screen_columns(sample.numbers, cluster_labels, k).tolist()
    }
    discretized |= dict(enumerate(sample.codes.T + 1, sample.numbers.shape[1]))

    def compute_agreement(levels: Ints) -> float:
        majority_labels = build_contingency_table(levels, cluster_labels).argmax(axis=1)
        return compute_adjusted_rand_index(majority_labels[levels], cluster_labels)

    matches = [
        index
        for index, levels in discretized.items()
        if compute_agreement(levels) >= _MIN_AGREEMENT
        and levels.max() < max(k + 1, len(rows) / _MIN_ROWS_PER_CLUSTER)
    ]
    return matches[0] if len(matches) == 1 else None


def _screen_columns(numbers: Floats, cluster_labels: Ints, k: int) -> Ints:
    """Return the indices of the columns with the most between-cluster variance in their ranks."""
    if numbers.shape[1] <= _MAX_TESTED_COLUMNS:
        return np.arange(numbers.shape[1])
    row_count = _SCREENED_ROWS_PER_CLUSTER * k  # The rows are in random order.
    labels = cluster_labels[:row_count]
    ranks = compute_fractional_ranks(numbers[:row_count].T.copy(), np.ones(len(labels)))
    variances = np.bincount(labels) @ compute_cluster_means(ranks.T - 0.5, labels) ** 2
    return np.argsort(-variances, kind="stable")[:_MAX_TESTED_COLUMNS]


def _bin_by_cluster_sizes(column: Floats, cluster_labels: Ints) -> Ints:
    """Cut `column` into bins of the clusters' sizes, ordered by the clusters' mean ranks."""
    order = np.argsort(column)
    sizes = np.bincount(cluster_labels)
    mean_ranks = np.bincount(cluster_labels[order], np.arange(len(order))) / sizes
    ends = sizes[np.argsort(mean_ranks)].cumsum()[:-1]
    return np.searchsorted((column[order[ends - 1]] + column[order[ends]]) / 2, column)
