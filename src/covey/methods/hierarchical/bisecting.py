"""Bisecting k-means: split the highest-cost cluster in two until there are k clusters.

Steinbach, Karypis and Kumar, "A comparison of document clustering techniques", 2000. Each level of
splits costs one 2-means run over the rows. Memory is linear.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor


@dataclass(frozen=True)
class Split:
    """One bisection. Rows nearer the first center keep `cluster`; the rest get the next label."""

    cluster: int
    child_centers: NearestCenterPredictor
    cost: float  # The cluster's sum of squares before the split.
    representative_rows: tuple[int, int]  # One row from each child.


@dataclass(frozen=True)
class BisectionResult:
    """The clusters and their splits. There are fewer than k if distinct rows run out."""

    members: list[Ints]  # Row indices per cluster.
    centers: Floats
    cost: float
    splits: tuple[Split, ...]


def run_bisecting_kmeans(
    points: Any,
    k: int,
    weights: Floats,
    run_two_means: Callable[[Any, Floats], KMeansResult],
    by_size: bool = False,
) -> BisectionResult:
    """Split the cluster with the largest sum of squares or, if `by_size`, the largest weight."""
    root_fit = run_kmeans(points, 1, weights, init="random", max_iter=1)
    members: list[Ints] = [np.arange(len(weights))]
    centers, costs = [root_fit.centers[0]], [root_fit.cost]
    splits: list[Split] = []
    queue = [(0.0, 0)]
    while queue and len(members) < k:
        cluster = heapq.heappop(queue)[1]
        rows = members[cluster]
        if not costs[cluster] or np.count_nonzero(cluster_weights := weights[rows]) < 2:
            continue
        split_fit = run_two_means(_take_rows(points, rows), cluster_weights)
        child_centers = NearestCenterPredictor(
            Metric("euclidean"), split_fit.layout, split_fit.offsets
        )
        sides, squared_distances = split_fit.labels, split_fit.distances
        if not (sizes := np.bincount(sides, cluster_weights, 2)).all():
            continue
        (first_rows, second_rows), new_cluster = _partition_rows(rows, sides), len(members)
        splits.append(
            Split(cluster, child_centers, costs[cluster], (int(first_rows[0]), int(second_rows[0])))
        )
        child_costs = np.bincount(sides, cluster_weights * squared_distances)
        updates: tuple[tuple[list[Any], Any], ...] = (
            (members, (first_rows, second_rows)),
            (centers, split_fit.centers),
            (costs, child_costs),
        )
        for per_cluster, pair in updates:
            per_cluster[cluster] = pair[0]
            per_cluster.append(pair[1])
        for child, priority in zip(
            (cluster, new_cluster), sizes if by_size else child_costs, strict=True
        ):
            heapq.heappush(queue, (-priority, child))
        progress.report_progress(len(members), k)
    return BisectionResult(members, np.array(centers), float(sum(costs)), tuple(splits))


def _partition_rows(rows: Ints, sides: Ints) -> tuple[Ints, Ints]:
    # Boolean indexing is several times slower on an irregular mask.
    return rows.compress(sides == 0), rows.compress(sides == 1)


def _take_rows(points: Any, rows: Ints) -> Any:
    if len(rows) == points.shape[0]:
        return points
    return points.take(rows, axis=0) if isinstance(points, np.ndarray) else points[rows]


def apply_splits(splits: tuple[Split, ...], points: Any) -> list[Ints]:
    """Return each cluster's row indices in `points`, taking the nearer center at every split."""
    members = [np.arange(points.shape[0])]
    for split in splits:
        rows = members[split.cluster]
        sides = split.child_centers.find_labels(_take_rows(points, rows)) if len(rows) else rows
        members[split.cluster], second_rows = _partition_rows(rows, sides)
        members.append(second_rows)
    return members


def convert_members_to_labels(members: list[Ints]) -> Ints:
    sizes = [len(rows) for rows in members]
    labels = np.empty(sum(sizes), np.int32)
    labels[np.concatenate(members)] = np.repeat(np.arange(len(members)), sizes)
    return labels
