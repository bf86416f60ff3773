"""Agglomerative clustering: dispatch from a linkage name to its algorithm."""

from dataclasses import replace

import numpy as np

from covey.compute import memory
from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.distances.kernels import PRECOMPUTED
from covey.distances.metric import MetricSpace, build_space
from covey.distances.symmetric_matrix import PrecomputedDistances, is_symmetric
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.hierarchical import strategy
from covey.methods.hierarchical.average_complete import compute_average_or_complete_merges
from covey.methods.hierarchical.deduplication import (
    has_many_duplicates,
    remove_duplicate_rows,
    remove_zero_weight_rows,
)
from covey.methods.hierarchical.dendrogram import (
    Dendrogram,
    build_fit_result,
    convert_merges_to_dendrogram,
    get_requested_cut,
)
from covey.methods.hierarchical.genie import compute_genie_merges
from covey.methods.hierarchical.lumbermark import (
    build_lumbermark_dendrogram,
    build_reachability_tree,
)
from covey.methods.hierarchical.ward_nn_chain import compute_ward_merges
from covey.neighbors.boruvka import SpanningTree, compute_spanning_tree

LINKAGES = (
    *("ward", "average", "complete", "single", "weighted", "centroid", "median"),
    *("genie", "lumbermark"),
)


def fit(features: Features, request: FitRequest, linkage: str = "ward") -> FitResult:
    k, height = get_requested_cut(request, len(features))
    space = build_space(features, request.metric, request.weights)
    dendrogram = build_dendrogram(space, linkage, request.weights, k)
    return build_fit_result(dendrogram, space, request.weights, k, height)


def build_dendrogram(
    space: MetricSpace, linkage: str, weights: Floats | None = None, k: int | None = None
) -> Dendrogram:
    """Build the full dendrogram. Only Lumbermark's depends on `k`, the intended cut."""
    if linkage not in LINKAGES:
        raise InputError(f"Unknown linkage {linkage!r}. Expected one of: {', '.join(LINKAGES)}.")
    if space.spec.reduction == PRECOMPUTED:
        distances = space.spec.table
        is_identity_order = np.array_equal(space.points[:, 0], np.arange(len(distances)))
        if is_identity_order and strategy.can_merge_from_pairs(len(distances), weights, linkage):
            return convert_merges_to_dendrogram(
                strategy.merge_from_pairs(
                    PrecomputedDistances.from_square(distances), weights, linkage
                )
            )
        space = _symmetrize_distances(space)
    reduced = remove_zero_weight_rows(space, weights)
    # The spanning tree algorithm handles duplicates itself, faster than sorting if they are few.
    if linkage != "single" or has_many_duplicates(reduced.space.points):
        reduced = remove_duplicate_rows(reduced)
    merges = reduced.expand_merges(_compute_merges(reduced.space, reduced.weights, linkage))
    if linkage != "lumbermark":
        return convert_merges_to_dendrogram(merges)
    counts = np.zeros(len(space))
    counts[reduced.row_indices] = reduced.weights
    return build_lumbermark_dendrogram(merges, counts, k)


def _compute_merges(space: MetricSpace, weights: Floats, linkage: str) -> SpanningTree:
    if linkage == "lumbermark":
        return build_reachability_tree(space, weights)
    if linkage == "genie":
        return compute_genie_merges(_compute_merges(space, weights, "single"), weights)
    lacks_coordinates = linkage == "ward" and space.spec.reduction == PRECOMPUTED
    if lacks_coordinates or len(space) <= strategy.get_generic_row_limit(space.points, linkage):
        return strategy.merge_from_points(space, weights, linkage)
    if linkage == "single":
        return compute_spanning_tree(space)
    if linkage == "ward":
        return compute_ward_merges(space, weights)
    return compute_average_or_complete_merges(space, weights, is_complete=linkage == "complete")


def _symmetrize_distances(space: MetricSpace) -> MetricSpace:
    """Mirror the upper triangle of an asymmetric distance matrix, as SciPy does."""
    distances = space.spec.table
    if is_symmetric(distances):
        return space
    memory.check_allocation(
        1.2 * distances.nbytes, "Mirroring the distance matrix", "Make it symmetric."
    )
    distances = np.where(np.tri(len(distances), dtype=bool), distances.T, distances)
    return replace(space, spec=space.spec._replace(table=np.ascontiguousarray(distances)))
