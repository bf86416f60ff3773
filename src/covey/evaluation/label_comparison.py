"""Comparison of labelings: the adjusted Rand index, Jaccard overlap and cluster matching."""

from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.methods.rand_index import compute_rand_index_from_counts


class ClusterOverlaps(NamedTuple):
    """The pairs of clusters with a positive intersection, by decreasing Jaccard index."""

    clusters_a: Ints
    clusters_b: Ints
    jaccard_indices: Floats  # Weight of the intersection over weight of the union.


def compute_cluster_overlaps(
    labels_a: Ints, labels_b: Ints, weights: Floats | None = None
) -> ClusterOverlaps:
    """Compute the Jaccard index of each overlapping pair of clusters, excluding noise.

    Time and memory depend on the row count only, not on the number of clusters.
    """
    stride = int(labels_b.max()) + 2
    pair_codes, pair_indices = np.unique(
        (labels_a.astype(np.int64) + 1) * stride + labels_b + 1, return_inverse=True
    )
    intersections, (codes_a, codes_b) = (
        np.bincount(pair_indices, weights),
        np.divmod(pair_codes, stride),
    )
    unions = (
        np.bincount(codes_a, intersections)[codes_a]
        + np.bincount(codes_b, intersections)[codes_b]
        - intersections
    )
    overlapping = np.flatnonzero((codes_a > 0) & (codes_b > 0) & (intersections > 0))
    jaccard_indices = intersections[overlapping] / unions[overlapping]
    order = np.argsort(-jaccard_indices, kind="stable")
    return ClusterOverlaps(
        codes_a[overlapping[order]] - 1, codes_b[overlapping[order]] - 1, jaccard_indices[order]
    )


def match_clusters(overlaps: ClusterOverlaps, min_jaccard: float = 0) -> dict[int, int]:
    """Match the clusters of two labelings one-to-one, greedily by Jaccard index."""
    matches: dict[int, int] = {}
    matched_b = set()
    for cluster_a, cluster_b, jaccard in zip(
        *(column.tolist() for column in overlaps), strict=True
    ):
        if jaccard >= min_jaccard and cluster_a not in matches and cluster_b not in matched_b:
            matches[cluster_a] = cluster_b
            matched_b.add(cluster_b)
    return matches


def build_contingency_table(codes_a: Ints, codes_b: Ints, weights: Floats | None = None) -> Floats:
    """Return the weighted count of each pair of non-negative codes."""
    level_count_a, level_count_b = int(codes_a.max()) + 1, int(codes_b.max()) + 1
    pair_codes = codes_a.astype(np.int64) * level_count_b + codes_b
    return (
        np.bincount(pair_codes, weights, level_count_a * level_count_b)
        .reshape(level_count_a, level_count_b)
        .astype(np.float64)
    )


def compute_adjusted_rand_index(labels_a: Ints, labels_b: Ints) -> float:
    """Compute the adjusted Rand index (Hubert and Arabie, 1985) of two noise-free labelings."""
    table = build_contingency_table(labels_a, labels_b)
    return compute_rand_index_from_counts(table, table.sum(axis=1), table.sum(axis=0))


def compute_pairwise_rand_indices(labelings: Ints) -> tuple[Floats, Floats]:
    """Compare every pair of rows of the (m, n) noise-free `labelings`.

    Return the (m, m) adjusted Rand indices, and the adjusted Wallace coefficients (Severiano et
    al., 2011), whose element [a, b] is 1 if every cluster of a lies within a cluster of b.
    """
    shared_pairs, row_count = _count_shared_pairs(labelings.astype(np.int32)), labelings.shape[1]
    pairs = shared_pairs.diagonal()
    expected = np.outer(pairs, pairs) / max(1, row_count * (row_count - 1))
    excess = shared_pairs - expected + 1e-9  # Two trivial labelings then agree fully.
    return (
        excess / ((pairs[:, None] + pairs) / 2 - expected + 1e-9),
        excess / (pairs[:, None] - expected + 1e-9),
    )


@kernel
def _count_shared_pairs(labelings: Ints) -> Floats:
    """Count the ordered pairs of rows that share a cluster in both of two labelings."""
    count, row_count = labelings.shape
    stride = 1
    for index in range(count):
        for row in range(row_count):
            stride = max(stride, labelings[index, row] + 1)
    shared_pairs, table = np.zeros((count, count)), np.zeros(stride * stride, np.int32)
    for a in range(count):
        for b in range(a + 1):
            total = 0
            for row in range(row_count):
                element = labelings[a, row] * stride + labelings[b, row]
                total += table[element]
                table[element] += 1
            for row in range(row_count):
                table[labelings[a, row] * stride + labelings[b, row]] = 0
            shared_pairs[a, b] = shared_pairs[b, a] = 2 * total
    return shared_pairs
