"""Core distances: the radius at which a row's neighborhood weighs `min_samples`, itself included.

Time is about O(n * min_samples) in low dimensions and O(n²) in high dimensions. Memory is linear
for any `min_samples`.
"""

import math

import numpy as np

from covey.compute import progress, threads
from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import compute_distance_matrix
from covey.distances.sparse import make_distance_function
from covey.errors import InputError
from covey.neighbors.boruvka import (
    SpanningTree,
    compute_indexed_spanning_tree,
    precompute_neighbor_lists,
)
from covey.neighbors.kd_tree import KDTree, from_reduced_distances, to_reduced_space
from covey.neighbors.knn import NeighborLists, search_neighbors

WEIGHT_THRESHOLD_FACTOR = (
    1 - 1e-9
)  # Allows for rounding in sums of weights that should equal a threshold.
_MIN_KNN_LIMIT = 192
_BLOCK_SIZE = v.MAX_LANES


def compute_mutual_reachability_tree(
    space: MetricSpace, tree: KDTree, min_samples: float, weights: Floats | None, scale: float = 1
) -> tuple[Floats, SpanningTree]:
    """Return the core distances times `scale` and their spanning tree, sharing one k-NN search."""
    neighbor_lists = precompute_neighbor_lists(
        tree, min_samples if weights is None else min_samples / float(weights.mean())
    )
    core_distances = (
        compute_core_distances(space, tree, min_samples, weights, neighbor_lists) * scale
    )
    return core_distances, compute_indexed_spanning_tree(tree, core_distances, neighbor_lists)


def compute_core_distances(
    space: MetricSpace,
    tree: KDTree,
    min_samples: float,
    weights: Floats | None = None,
    neighbor_lists: NeighborLists | None = None,
) -> Floats:
    """Return each row's core distance. `tree` indexes `space`.

    `neighbor_lists`, if given, must be long enough to reach `min_samples` at the mean weight.
    """
    row_count = len(tree.rows)
    total_weight = row_count if weights is None else weights.sum()
    if total_weight < min_samples * WEIGHT_THRESHOLD_FACTOR:
        raise InputError(
            f"min_samples ({min_samples:g}) must be at most the number of rows, "
            f"or their total weight (n_samples={total_weight:g}). Decrease min_samples."
        )
    min_samples *= WEIGHT_THRESHOLD_FACTOR
    weights = None if weights is None else weights[tree.rows]
    positions = pending = np.arange(row_count)
    reduced = np.empty(row_count)

    def store_distances(span: slice, neighbors: Ints, distances: Floats) -> None:
        if weights is None:
            reduced[pending[span]] = distances[:, neighbor_count - 1]
        else:
            reduced[pending[span]] = _find_threshold_distance(
                distances, weights[neighbors], min_samples
            )

    neighbor_count = max(1, math.ceil(min_samples * row_count / total_weight))
    if neighbor_lists:
        store_distances(slice(None), *neighbor_lists)
        pending, neighbor_count = (
            pending[np.isinf(reduced)],
            2 * neighbor_lists.reduced_distances.shape[1],
        )
    # A k-NN list costs O(length²), whereas selection inspects every leaf.
    while len(pending) and neighbor_count <= min(
        row_count, max(_MIN_KNN_LIMIT, math.sqrt(row_count) / 2)
    ):
        search_neighbors(
            tree,
            positions,
            tree.points if len(pending) == row_count else tree.points.take(pending, axis=0),
            neighbor_count,
            store_distances,
            self_ranks=pending,
        )
        pending, neighbor_count = pending[np.isinf(reduced[pending])], 2 * neighbor_count

    def select_block(start: int) -> None:
        reduced[start : start + _BLOCK_SIZE] = _select_core_distances(
            reduced_space, tree, start, min_samples, weights
        )
        progress.report_progress(start, row_count)

    if len(pending):
        reduced_space = to_reduced_space(space).replace_points(tree.points)
        threads.map_items(select_block, (np.unique(pending // _BLOCK_SIZE) * _BLOCK_SIZE).tolist())
    core_distances = np.empty(row_count)
    core_distances[tree.rows] = from_reduced_distances(tree, reduced)
    return core_distances


def _find_threshold_distance(distances: Floats, weights: Floats, min_samples: float) -> Floats:
    """Return each sorted row's distance at which the weights sum to `min_samples`, else inf."""
    return np.where(weights.cumsum(axis=1) >= min_samples, distances, np.inf).min(axis=1)


def _select_core_distances(
    reduced_space: MetricSpace, tree: KDTree, start: int, min_samples: float, weights: Floats | None
) -> Floats:
    """Return one block's core distances: bound them with the nearest leaves, then refine."""
    block, leaf_count = reduced_space.take_rows(slice(start, start + _BLOCK_SIZE)), len(tree.tiles)
    boxes, lanes = tree.boxes[leaf_count:], v.get_lane_count(tree.points.dtype)
    box_distances: Floats = np.zeros(leaf_count)
    if boxes.shape[1] == reduced_space.points.shape[1]:
        below, above = boxes[..., 0] - block.points.max(0), block.points.min(0) - boxes[..., 1]
        box_offsets = reduced_space.replace_points(np.fmax(np.maximum(below, above), 0))
        box_distances = compute_distance_matrix(
            box_offsets, reduced_space.replace_points(np.zeros_like(box_offsets.points[:1]))
        )[:, 0]
    order = np.argsort(box_distances)

    def select_among_leaves(scanned_count: int) -> Floats:
        others = (tree.spans[leaf_count + order[:scanned_count], :1] + np.arange(lanes)).ravel()
        others = others[others < len(reduced_space)]
        distances = make_distance_function(reduced_space.take_rows(others))(block)
        self_columns = np.flatnonzero((others >= start) & (others < start + _BLOCK_SIZE))
        distances[others[self_columns] - start, self_columns] = 0
        if weights is None:
            rank = min(math.ceil(min_samples), len(others)) - 1
            distances.partition(rank, axis=1)
            return distances[:, rank] + (0 if len(others) >= min_samples else np.inf)
        ranked = np.argsort(distances, axis=1)
        distances = np.take_along_axis(distances, ranked, axis=1)
        radii = _find_threshold_distance(distances, weights[others][ranked], min_samples)
        return np.minimum(radii, distances[:, -1]) if scanned_count >= leaf_count else radii

    scanned_count = (
        2 * math.ceil(min_samples / (1 if weights is None else weights.mean()) / lanes) + 2
    )
    while np.isinf((radii := select_among_leaves(scanned_count)).max()):
        scanned_count *= 2
    required_count = int(np.searchsorted(box_distances[order], radii.max()))
    return select_among_leaves(required_count) if required_count > scanned_count else radii
