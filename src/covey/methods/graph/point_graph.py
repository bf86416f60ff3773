"""The neighbor graph of a set of distinct points."""

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.methods.graph.affinity import Graph, build_fuzzy_graph
from covey.neighbors.inverted_file import find_approximate_neighbors
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.linear_algebra import compute_principal_axes, compute_principal_scores

MAX_COMPONENTS = 50
DEFAULT_NEIGHBOR_COUNT = 15
MAX_EXACT_ROWS = 20_000
_MAX_EXACT_COLUMNS = 7  # Up to this, the k-d tree is about as fast as the inverted file.
_MAX_BRUTE_FORCE_ROWS = 1500  # As fast as the k-d tree, whose kernels take seconds to compile.
_ROWS_PER_CALL = 2048


def choose_neighbor_count(node_count: int, requested_count: int | None = None) -> int:
    """Return the number of neighbors of each node, excluding itself."""
    default_count = min(DEFAULT_NEIGHBOR_COUNT, max(3, node_count // 5))
    return min(requested_count or default_count, node_count - 1)


def build_point_graph(points: Floats, neighbor_count: int | None = None) -> Graph:
    """Build the fuzzy graph of distinct `points`, under the Euclidean distance."""
    return build_graph_with_recall(points, neighbor_count)[0]


def build_graph_with_recall(
    points: Floats, neighbor_count: int | None = None
) -> tuple[Graph, float | None]:
    """Return the fuzzy graph, and the estimated recall of the search or None if it was exact."""
    if not (neighbor_count := choose_neighbor_count(len(points), neighbor_count)):
        return Graph(np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0)), None
    points, recall = np.ascontiguousarray(points, np.float64), None
    if len(points) > MAX_EXACT_ROWS and points.shape[1] > _MAX_EXACT_COLUMNS:
        neighbors, distances, recall = find_approximate_neighbors(points, neighbor_count + 1)
    elif len(points) <= _MAX_BRUTE_FORCE_ROWS:
        neighbors, distances = _search_all_pairs(points, neighbor_count + 1)
    else:
        neighbors, distances = find_nearest_neighbors(build_space(points), neighbor_count + 1)
    return build_fuzzy_graph(neighbors[:, 1:], distances[:, 1:]), recall


def _search_all_pairs(points: Floats, count: int) -> tuple[Ints, Floats]:
    """Return what `find_nearest_neighbors` does, from the full distance matrix."""
    space = build_space(points)
    matrix = compute_distance_matrix(space, space)
    np.fill_diagonal(matrix, -1)
    neighbors = np.zeros((len(points), count), np.int64)
    distances = np.full(neighbors.shape, np.inf)
    _select_smallest(matrix, neighbors, distances)
    return neighbors, distances.clip(0)


@kernel
def _select_smallest(matrix: Floats, columns: Ints, values: Floats) -> None:
    """Insert each row's smallest elements into `values`, in order. Ties go to the lowest column."""
    last = values.shape[1] - 1
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            if value < values[row, last]:
                rank = last
                while rank > 0 and value < values[row, rank - 1]:
                    columns[row, rank] = columns[row, rank - 1]
                    values[row, rank] = values[row, rank - 1]
                    rank -= 1
                columns[row, rank], values[row, rank] = column, value


def reduce_dimensions(points: Floats, max_count: int) -> Floats:
    """Return at most `max_count` principal component scores, the same on any number of threads.

    The axes of many rows are fitted to a sample, and the rows are projected in blocks.
    """
    with threads.limit_blas_threads():
        if len(points) <= MAX_EXACT_ROWS:
            return compute_principal_scores(points, max_count)
        rows = np.random.default_rng(0).choice(len(points), MAX_EXACT_ROWS, replace=False)
        origin = points[rows].mean(axis=0, dtype=np.float64)
        axes = np.ascontiguousarray(
            compute_principal_axes(points[rows] - origin)[1][:, : -max_count - 1 : -1]
        )
        scores = np.empty((len(points), axes.shape[1]))

        def project_span(start: int, stop: int) -> None:
            np.matmul(points[start:stop] - origin, axes, out=scores[start:stop])

        threads.map_spans(project_span, len(points), _ROWS_PER_CALL)
    return scores
