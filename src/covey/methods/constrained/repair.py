"""The least-cost change that makes any method's clustering satisfy size limits.

Moving a row costs its loss of log-probability under a mixture, and otherwise its squared distance
to the nearest row of the receiving cluster, so that clusters of any shape grow from their edges.
Noise stays noise. Time is that of k nearest-neighbor searches, memory O(rows x k).
"""

from dataclasses import replace

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric, MetricSpace, build_space
from covey.methods.base import FitRequest, FitResult, Predictor
from covey.methods.constrained.assignment import (
    assign_within_limits,
    check_cost_allocation,
    finalize_assignment,
)
from covey.methods.constrained.kmeans import run_constrained_kmeans
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.mixture.model import Mixture
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.diagnostics import DiagnosticCode

_SPLIT_INIT_COUNT = 4
_MAX_COST = 1e30
# These state facts about the clusters before the repair.
_OBSOLETE_CODES = (
    DiagnosticCode.PROVEN_OPTIMAL,
    DiagnosticCode.NOT_PROVEN_OPTIMAL,
    DiagnosticCode.NO_DENSITY_SPLIT,
    DiagnosticCode.K_SELECTED_BY_ICL,
    DiagnosticCode.EMPTY_COMPONENTS,
)
_MEAN_METRICS = METHODS["kmeans"].metrics or ()


def repair_sizes(
    features: Features,
    request: FitRequest,
    fit: FitResult,
    limits: SizeLimits,
    k_range: range,
    is_pinned: Bools | None = None,
) -> FitResult:
    """Return `fit` within `limits`. Clusters are split or dissolved if `k_range` allows it.

    A row that `is_pinned` marks moves only if the limits cannot be met otherwise.
    """
    space, labels = build_space(features, request.metric), fit.labels
    radii = fit.model.radii if isinstance(fit.model, NearestNeighborPredictor) else None
    part_counts = count_parts(labels, limits, k_range, allows_noise=radii is not None)
    mixture = fit.model if isinstance(fit.model, Mixture) else None
    if mixture and part_counts.tolist() != [1] * mixture.k:
        mixture = None
    is_clustered = labels >= 0
    if radii is not None:
        is_clustered &= part_counts[labels] > 0
    rows, k = np.flatnonzero(is_clustered), int(part_counts.sum())
    limits.validate_k(k, len(rows))
    check_cost_allocation(len(rows), k)
    if mixture:
        costs = _compute_mixture_costs(mixture, features)
    else:
        labels = _split_clusters(features, request, labels, part_counts, limits)
        costs = _compute_member_costs(space.take_rows(rows), labels[rows], k)
    if is_pinned is not None:  # This exceeds the cost of any chain of other moves.
        is_forbidden = is_pinned[rows, None] & (labels[rows, None] != np.arange(k))
        costs[is_forbidden] += (k + 1) * np.ptp(costs) + 1
    limits = limits.take_rows(rows)
    labels = np.full(len(features), -1)
    labels[rows], penalties = finalize_assignment(
        costs, limits, assign_within_limits(costs, limits)
    )
    radius = None if radii is None else np.full(len(labels), np.median(radii))
    model: Predictor = NearestNeighborPredictor(space.metric, space.points, labels, radius)
    if mixture:  # A penalty is a factor on a mixing weight, unless that underflows.
        mixing_weights = mixture.mixing_weights * np.exp(-penalties)
        mixture = replace(mixture, mixing_weights=mixing_weights / mixing_weights.sum())
        model = mixture if np.array_equal(mixture.assign(features), labels) else model
    diagnostics = tuple(item for item in fit.diagnostics if item.code not in _OBSOLETE_CODES)
    return FitResult(labels, model, fit.settings, diagnostics)


def count_parts(
    labels: Ints, limits: SizeLimits, k_range: range, allows_noise: bool = False
) -> Ints:
    """Return the number of clusters that each cluster becomes: 0 if it is dissolved.

    The sum is in `k_range`, and is feasible for the rows that are not noise. A cluster is dissolved
    into noise if it is below `min_size`, or into the other clusters if it is below half of that.
    """
    sizes = np.bincount(labels[labels >= 0])
    if len(k_range) == 1 and k_range[0] == len(sizes) and sizes.all():
        return np.ones(len(sizes), np.int64)
    min_size, max_size = limits.get_bounds(len(labels))
    counts = -(-sizes // max_size) * (sizes >= (min_size if allows_noise else min_size / 2))
    row_count = int(sizes[counts > 0].sum() if allows_noise and counts.any() else sizes.sum())
    feasible = limits.find_feasible_k(row_count)
    k = int(np.clip(counts.sum(), feasible[0], feasible[-1]).clip(k_range[0], k_range[-1]))
    while counts.sum() < k:
        counts[np.argmax(sizes / (counts + 0.5))] += 1
    while counts.sum() > k:
        counts[np.argmin(np.where(counts > 0, sizes / (counts - 0.5), np.inf))] -= 1
    return counts


def _split_clusters(
    features: Features, request: FitRequest, labels: Ints, part_counts: Ints, limits: SizeLimits
) -> Ints:
    """Split cluster j into `part_counts[j]` parts by k-means. Rows of no part get the label -1."""
    first_labels = np.cumsum(part_counts) - part_counts
    part_labels = np.append(np.where(part_counts > 0, first_labels, -1), -1)[labels]
    metric = Metric(request.metric if request.metric in _MEAN_METRICS else "euclidean")
    for cluster in np.flatnonzero(part_counts > 1):
        rows, k = np.flatnonzero(labels == cluster), int(part_counts[cluster])
        points = get_points(features.take_rows(rows), metric)
        initial = run_kmeans(points, k, seed=request.seed, spherical=metric.name != "euclidean")
        part_labels[rows] += run_constrained_kmeans(
            points,
            NearestCenterPredictor(metric, initial.layout, initial.offsets),
            SizeLimits(None, max(limits.max_size or len(rows), -(-len(rows) // k))),
            seed=request.seed,
            init_count=_SPLIT_INIT_COUNT,
        ).labels
    return part_labels


def _compute_mixture_costs(mixture: Mixture, features: Features) -> Floats:
    costs = np.empty((len(features), mixture.k))
    for component, weight in enumerate(mixture.mixing_weights):
        scores = mixture.take_components(np.array([component])).score_rows(features)
        costs[:, component] = -scores.log_densities - np.log(weight)
    return np.fmin(costs, _MAX_COST)


def _compute_member_costs(space: MetricSpace, labels: Ints, k: int) -> Floats:
    """Return each row's squared distance to the nearest row of each cluster."""
    costs = np.zeros((len(space), k))
    for cluster in range(k):
        members, others = space.take_rows(labels == cluster), np.flatnonzero(labels != cluster)
        if len(others):
            distances = find_nearest_neighbors(members, 1, space.take_rows(others))[1][:, 0]
            costs[others, cluster] = np.fmin(distances.astype(np.float64) ** 2, _MAX_COST)
    return costs
