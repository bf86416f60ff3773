"""The graph that says which locations are adjacent on the map.

Two locations are adjacent if one is among the other's nearest and no third lies in the circle that
has them as its diameter (Gabriel and Sokal 1969, "A new statistical approach to geographic
variation analysis"). The minimum spanning tree is added, so that the graph is connected. Time
O(locations x log locations), memory linear.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import build_space
from covey.neighbors.boruvka import compute_spanning_tree
from covey.neighbors.knn import find_nearest_neighbors

_NEIGHBOR_COUNT = 6
_MIN_CROSSING_RATIO = 4  # Of an edge's length to the neighborhood radius at both of its ends.
_CIRCLE_TOLERANCE = 1e-3  # Removes the diagonals of a grid, which cross each other.


class LocationGraph(NamedTuple):
    edges: Ints  # (edge_count, 2), each pair once. They include the crossings.
    crossings: Ints  # (crossing_count, 2): the only links between islands, longest first.


def build_location_graph(points: Floats) -> LocationGraph:
    """Return the adjacency of distinct `points`, which are planar or on the unit sphere."""
    count, space = len(points), build_space(points)
    if count < 2:
        return LocationGraph(np.empty((0, 2), np.int64), np.empty((0, 2), np.int64))
    neighbors, distances = find_nearest_neighbors(space, min(_NEIGHBOR_COUNT + 1, count))
    keys = []
    for rank in range(1, neighbors.shape[1]):
        targets, is_adjacent = neighbors[:, rank], np.ones(count, bool)
        for nearer in range(1, rank):  # Only a nearer neighbor can be inside the circle.
            far_sides = ((points[targets] - points[neighbors[:, nearer]]) ** 2).sum(axis=1)
            squared_diameters = distances[:, rank] ** 2 * (1 + _CIRCLE_TOLERANCE)
            is_adjacent &= distances[:, nearer] ** 2 + far_sides > squared_diameters
        keys.append(_encode_pairs(np.flatnonzero(is_adjacent), targets[is_adjacent], count))
    tree = compute_spanning_tree(space)
    tree_keys = _encode_pairs(tree.sources, tree.targets, count)
    radii = np.maximum(distances[tree.sources, -1], distances[tree.targets, -1])
    crossing_keys = tree_keys[tree.lengths > _MIN_CROSSING_RATIO * radii][::-1]
    edge_keys = np.unique(np.concatenate([*keys, tree_keys]))
    edges, crossings = (np.column_stack(np.divmod(x, count)) for x in (edge_keys, crossing_keys))
    return LocationGraph(edges[edges[:, 0] != edges[:, 1]], crossings)


def build_adjacency(edges: Ints, node_count: int) -> sparse.csr_array:
    """Return the symmetric matrix with a 1 for each edge."""
    matrix = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (node_count, node_count))
    return matrix + matrix.T


def _encode_pairs(sources: Ints, targets: Ints, count: int) -> Ints:
    return np.minimum(sources, targets).astype(np.int64) * count + np.maximum(sources, targets)
