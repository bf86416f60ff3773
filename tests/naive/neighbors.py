import numpy as np


def find_nearest_neighbors(matrix, neighbor_count):
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :neighbor_count]
    return indices, np.take_along_axis(matrix, indices, axis=1)


def compute_mutual_reachability(matrix, core_distances):
    return np.maximum(matrix, np.maximum.outer(core_distances, core_distances))


def compute_spanning_tree_lengths(matrix):
    """Run Prim's algorithm. Every minimum spanning tree has the same sorted edge lengths."""
    outside, best, lengths = np.arange(len(matrix)) > 0, matrix[0], []
    while outside.any():
        row = np.flatnonzero(outside)[best[outside].argmin()]
        lengths.append(best[row])
        outside[row] = False
        best = np.minimum(best, matrix[row])
    return np.sort(lengths)
