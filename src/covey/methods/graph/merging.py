"""Agglomeration of graph communities, to reach an exact number of clusters or a minimum size.

Communities merge by the ratio of observed to expected edge weight, as in Bonald et al. (2018),
"Hierarchical graph clustering using node pair sampling". For c communities, time is about O(edges +
c^2) and memory is O(c^2), so `absorb_communities` first reduces a large c in linear memory.
"""

from collections.abc import Iterator

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import kernel
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest
from covey.methods.graph.affinity import Graph
from covey.methods.graph.leiden import aggregate_graph
from covey.methods.microaggregation import compute_cluster_means

_TIE_BREAK = 1e-9  # Orders communities that share no edge by the distance between their means.


def sum_weights_between(graph: Graph, labels: Ints, k: int) -> Floats:
    """Return the (k, k) total edge weight between clusters. Inner edges count twice."""
    links = np.zeros((k, k))
    _add_weights_between(*graph, labels.astype(np.int64, copy=False), links)
    return links


@kernel
def _add_weights_between(
    indptr: Ints, indices: Ints, weights: Floats, labels: Ints, links: Floats
) -> None:
    for node in range(len(labels)):
        for edge in range(indptr[node], indptr[node + 1]):
            links[labels[node], labels[indices[edge]]] += weights[edge]


def merge_communities(
    graph: Graph, labels: Ints, points: Floats, min_size: float = 0, weights: Floats | None = None
) -> Iterator[Ints]:
    """Yield a map from each label to its cluster, for each cluster count down to 1.

    Communities whose total of `weights` is below `min_size` merge first, and the first map is the
    finest with none of them.
    """
    sizes = np.bincount(labels, weights).astype(np.float64)
    links = sum_weights_between(graph, labels, len(sizes))
    means = compute_cluster_means(points, labels)
    norms = (means**2).sum(axis=1)
    squares = np.maximum(norms[:, None] + norms - 2 * means @ means.T, 0)
    volumes = np.maximum(links.sum(axis=1), np.finfo(float).eps)
    ratios = links * volumes.sum() / np.outer(volumes, volumes)
    ratios -= _TIE_BREAK * squares / (squares.max() or 1)
    np.fill_diagonal(ratios, -np.inf)
    # A merged ratio is a mean of two others, so these remain upper bounds.
    roots, row_maxima = np.arange(len(sizes)), ratios.max(axis=1)
    for _ in range(len(sizes) - 1):
        if sizes.min() < min_size:
            absorbed = int(sizes.argmin())
            kept = int(ratios[absorbed].argmax())
        else:
            yield np.unique(roots, return_inverse=True)[1]
            kept, absorbed = _find_best_pair(ratios, row_maxima)
        pair = [kept, absorbed]
        ratios[kept] = ratios[:, kept] = np.average(ratios[pair], axis=0, weights=volumes[pair])
        ratios[absorbed] = ratios[:, absorbed] = -np.inf
        volumes[kept], sizes[pair] = volumes[pair].sum(), (sizes[pair].sum(), np.inf)
        roots[roots == absorbed], row_maxima[pair] = kept, (ratios[kept].max(), -np.inf)
    yield np.zeros_like(roots)


def _find_best_pair(ratios: Floats, row_maxima: Floats) -> tuple[int, int]:
    """Return the indices of the highest ratio, and tighten the upper bounds in `row_maxima`."""
    while True:
        row = int(row_maxima.argmax())
        column = int(ratios[row].argmax())
        if ratios[row, column] >= row_maxima[row]:
            return row, column
        row_maxima[row] = ratios[row, column]


def absorb_communities(
    graph: Graph, labels: Ints, points: Floats, weights: Floats, max_count: int
) -> Ints:
    """Return `labels` with all but the `max_count` heaviest communities merged into those.

    A community follows a maximum spanning forest of the ratios or, if it has no path to a heavy
    community, joins the one with the nearest mean.
    """
    if (count := int(labels.max()) + 1) <= max_count:
        return labels
    from scipy.sparse import coo_array, csgraph

    seeds = np.argsort(-np.bincount(labels, weights), kind="stable")[:max_count]
    coarse, volumes = aggregate_graph(graph, labels), np.bincount(labels, graph.degrees)
    sources, targets = coarse.sources, coarse.indices
    with np.errstate(divide="ignore"):
        log_volumes = np.log(volumes)
    costs = log_volumes[sources] + log_volumes[targets] - np.log(coarse.weights)
    # The cheapest edges tie each seed to an extra root node, so no tree holds two seeds.
    costs = np.append(costs - costs.min(initial=0) + 2, np.ones(max_count))
    endpoints = np.append(sources, seeds), np.append(targets, np.full(max_count, count))
    tree = csgraph.minimum_spanning_tree(coo_array((costs, endpoints), (count + 1, count + 1)))
    trees = csgraph.connected_components(tree[:count, :count], directed=False)[1]
    labels, clusters = trees[labels], np.full(trees.max() + 1, -1)
    clusters[trees[seeds]] = np.arange(max_count)
    if (is_detached := clusters < 0).any():
        means = build_space(compute_cluster_means(points, labels))
        nearest = find_nearest(means.take_rows(is_detached), means.take_rows(trees[seeds]))
        clusters[is_detached] = nearest[0]
    return clusters[labels]
