"""Conversion of scikit-learn's `connectivity` matrix to the edge list of a connected graph."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics.pairwise import paired_distances, pairwise_distances_argmin_min
from sklearn.utils import check_array

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.distances.metric import build_space, is_builtin_metric
from covey.distances.pairwise import find_nearest
from covey.errors import InputError

_ELEMENTS_PER_BATCH = 1 << 18


def build_connected_edges(connectivity: Any, rows: Floats, metric: Any) -> tuple[Ints, int]:
    """Return the edges of the graph and its number of connected components.

    Each pair of components is joined by an extra edge between their closest rows.
    """
    adjacency = connectivity(rows) if callable(connectivity) else connectivity
    graph = sparse.csr_array(check_array(adjacency, accept_sparse="csr"))
    if graph.shape != (len(rows), len(rows)):
        raise InputError(f"connectivity has shape {graph.shape}, but X has {len(rows)} rows.")
    graph = graph + graph.T
    graph.eliminate_zeros()
    component_count, labels = connected_components(graph)
    sources = np.repeat(np.arange(len(rows)), np.diff(graph.indptr))
    edges = [np.column_stack([sources, graph.indices])[sources < graph.indices]]
    if component_count > 1:
        message = (
            f"the number of connected components of the connectivity matrix is "
            f"{component_count}, so each pair of components was joined at its closest rows."
        )
        warnings.warn(message, stacklevel=4)
    for component in range(component_count - 1):
        members, later_rows = (
            np.flatnonzero(labels == component),
            np.flatnonzero(labels > component),
        )
        nearest, distances = _find_nearest(rows, later_rows, members, metric)
        order = np.lexsort((distances, labels[later_rows]))
        closest = order[
            np.searchsorted(labels[later_rows[order]], np.arange(component + 1, component_count))
        ]
        edges.append(np.column_stack([members[nearest[closest]], later_rows[closest]]))
    return np.concatenate(edges), int(component_count)


def compute_edge_lengths(edges: Ints, rows: Floats, metric: Any) -> Floats:
    """Return the distance between the endpoints of each edge."""
    if metric == "precomputed":
        return rows[edges[:, 0], edges[:, 1]]
    lengths = np.empty(len(edges))
    for start, stop in threads.split_range(len(edges), 1 + _ELEMENTS_PER_BATCH // rows.shape[1]):
        lengths[start:stop] = paired_distances(*rows[edges[start:stop].T], metric=metric)
    if not np.isfinite(lengths).all():
        raise InputError(f"metric={metric!r} is not finite on some edges of connectivity.")
    return lengths


def _find_nearest(
    rows: Floats, query_indices: Ints, reference_indices: Ints, metric: Any
) -> tuple[Ints, Floats]:
    if not is_builtin_metric(metric):
        return pairwise_distances_argmin_min(
            rows[query_indices], rows[reference_indices], metric=metric
        )
    space = build_space(rows, metric)
    return find_nearest(space.take_rows(query_indices), space.take_rows(reference_indices))
