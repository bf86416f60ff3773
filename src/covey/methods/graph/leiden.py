"""The Leiden algorithm for modularity with a resolution parameter.

Traag, Waltman and van Eck (2019), "From Louvain to Leiden: guaranteeing well-connected
communities". The refinement takes the best merge, which is the paper's limit of zero randomness.
Time per iteration is about linear in the edges, and so is memory.
"""

import numpy as np

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, kernel
from covey.methods.graph.affinity import Graph

_MIN_RELATIVE_GAIN = 1e-12  # Of a node's degree. A smaller gain is rounding error.
_MAX_CACHED_NODES = 20_000  # On larger graphs, time is dominated by cache misses.
_NODES_PER_BLOCK = 1024
# On a large graph, later visits gain less than the same time spent on the aggregated graph.
_MAX_VISITS_PER_NODE = 3
_PREFETCH_DISTANCE = 8  # In nodes.


def run_leiden(
    graph: Graph,
    resolution: float,
    rng: np.random.Generator,
    n_iter: int = 2,
    initial_labels: Ints | None = None,
) -> Ints:
    """Return each node's community, numbered from 0. Every community is connected."""
    nodes: Ints = np.arange(graph.node_count)
    if graph.node_count > _MAX_CACHED_NODES:
        graph, nodes = _reorder_graph(graph)
    labels = np.arange(graph.node_count) if initial_labels is None else initial_labels[nodes]
    degrees = graph.degrees
    penalty = resolution / float(degrees.sum() or 1)
    for _ in range(n_iter):
        labels = _run_iteration(graph, degrees, penalty, labels.astype(np.uint32), rng)
    communities = np.empty(graph.node_count, np.int32)
    communities[nodes] = labels
    return communities


def compute_modularity(graph: Graph, labels: Ints, resolution: float = 1.0) -> float:
    """Return the modularity of `labels` (Reichardt and Bornholdt, 2006)."""
    total_weight = graph.weights.sum() or 1
    is_internal = labels.repeat(np.diff(graph.indptr)) == labels[graph.indices]
    volumes = np.bincount(labels, graph.degrees) / total_weight
    return float(graph.weights[is_internal].sum() / total_weight - resolution * (volumes**2).sum())


def _run_iteration(
    graph: Graph, degrees: Floats, penalty: float, labels: Ints, rng: np.random.Generator
) -> Ints:
    """Move, refine and aggregate, until no two nodes of the aggregated graph merge."""
    aggregate_of: Ints = np.arange(graph.node_count)
    while True:
        order, arrays = _draw_order(graph.node_count, rng), _view_unsigned(graph)
        is_large = graph.node_count > _MAX_CACHED_NODES
        max_visits = _MAX_VISITS_PER_NODE * graph.node_count if is_large else 1 << 62
        _move_nodes(*arrays, degrees, penalty, order.copy(), labels, max_visits)
        refined = _compact_labels(_refine_partition(*arrays, degrees, penalty, order, labels))
        if (count := int(refined.max()) + 1) == graph.node_count:
            return aggregate_of
        coarse_labels = np.empty(count, np.uint32)
        coarse_labels[refined] = _compact_labels(labels)
        graph = aggregate_graph(graph, refined)
        labels, degrees = coarse_labels, np.bincount(refined, degrees)
        aggregate_of = refined[aggregate_of]


def aggregate_graph(graph: Graph, labels: Ints) -> Graph:
    """Return the graph between the clusters of `labels`, without self-loops."""
    members = np.argsort(labels, kind="stable").astype(np.uint32)
    indptr = np.zeros(int(labels.max()) + 2, np.int64)
    coarse = Graph(indptr, np.empty_like(graph.indices), np.empty_like(graph.weights))
    _sum_edges(*_view_unsigned(graph), labels.astype(np.uint32), members, *_view_unsigned(coarse))
    return Graph(indptr, coarse.indices[: indptr[-1]], coarse.weights[: indptr[-1]])


def _view_unsigned(graph: Graph) -> tuple[Ints, Ints, Floats]:
    """Return the arrays for a kernel. Numba does not test an unsigned index for wraparound."""
    return graph.indptr.view(np.uint64), graph.indices.view(np.uint32), graph.weights


def _compact_labels(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1).astype(np.uint32)[labels]


def _draw_order(node_count: int, rng: np.random.Generator) -> Ints:
    """Return a random order of the nodes. A large graph keeps blocks of nodes together."""
    if node_count <= _MAX_CACHED_NODES:
        return rng.permutation(node_count).astype(np.uint32)
    blocks = rng.permutation(-(-node_count // _NODES_PER_BLOCK))
    order = (blocks[:, None] * _NODES_PER_BLOCK + rng.permutation(_NODES_PER_BLOCK)).ravel()
    return order[order < node_count].astype(np.uint32)


def _reorder_graph(graph: Graph) -> tuple[Graph, Ints]:
    """Return the graph with its nodes in breadth-first order, and their original indices."""
    reordered = Graph(
        np.zeros_like(graph.indptr), np.empty_like(graph.indices), np.empty_like(graph.weights)
    )
    nodes = np.zeros(graph.node_count, np.uint32)
    _copy_breadth_first(*_view_unsigned(graph), nodes, *_view_unsigned(reordered))
    return reordered, nodes


@kernel
def _copy_breadth_first(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    nodes: Ints,
    new_indptr: Ints,
    new_indices: Ints,
    new_weights: Floats,
) -> None:
    ranks = np.zeros(len(nodes), np.uint32)  # The new index plus 1, or 0 if not yet queued.
    queued_count = root = offset = 0
    for head in range(len(nodes)):
        if head == queued_count:
            while ranks[root]:
                root += 1
            nodes[head], ranks[root], queued_count = root, head + 1, head + 1
        upcoming = np.int64(indptr[nodes[min(head + _PREFETCH_DISTANCE, queued_count - 1)]])
        for step in range(0, 24, 8):
            v.prefetch(weights, upcoming + step)
            v.prefetch(indices, upcoming + step)
        for edge in range(indptr[nodes[head]], indptr[nodes[head] + 1]):
            if not ranks[indices[edge]]:
                nodes[queued_count], ranks[indices[edge]] = indices[edge], queued_count + 1
                queued_count += 1
            new_indices[offset], new_weights[offset] = ranks[indices[edge]] - 1, weights[edge]
            offset += 1
        new_indptr[head + 1] = offset


@inline_kernel
def _add_link(links: Floats, linked: Ints, count: int, label: int, weight: float) -> int:
    """Add `weight` to a sparse accumulator of `count` labels, and return the new count."""
    total = links[label]
    links[label], linked[np.uintp(count)] = total + weight, label
    return count + ((total == 0) & (weight > 0))


@kernel
def _move_nodes(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    degrees: Floats,
    penalty: float,
    queue: Ints,
    labels: Ints,
    max_visits: int,
) -> None:
    """Move each queued node to its best community, and requeue the neighbors of a moved node."""
    node_count = len(labels)
    volumes, links = np.zeros(node_count), np.zeros(node_count)
    sizes, linked = np.zeros(node_count, np.uint32), np.zeros(node_count + 1, np.uint32)
    is_idle, empty_labels = np.zeros(node_count, np.uint32), np.zeros(node_count, np.uint32)
    for node in range(node_count):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
    empty_count = 0
    for label in range(node_count):
        if sizes[label] == 0:
            empty_labels[empty_count] = label
            empty_count += 1
    head, queued_count = 0, node_count
    while queued_count and max_visits:
        node = queue[head]
        head = head + 1 if head + 1 < node_count else 0
        queued_count, max_visits = queued_count - 1, max_visits - 1
        is_idle[node], current, count = 1, labels[node], 0
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node:
                count = _add_link(links, linked, count, labels[indices[edge]], weights[edge])
        volumes[current] -= degrees[node]
        rate = penalty * degrees[node]
        best = current
        best_gain = links[current] - rate * volumes[current] + _MIN_RELATIVE_GAIN * degrees[node]
        for index in range(count):
            label = linked[index]
            gain = links[label] - rate * volumes[label]
            links[label] = 0
            if gain > best_gain:
                best, best_gain = label, gain
        if best_gain < 0 and sizes[current] > 1:
            empty_count -= 1
            best = empty_labels[empty_count]
        volumes[best] += degrees[node]
        if best == current:
            continue
        labels[node] = best
        sizes[best] += 1
        sizes[current] -= 1
        if sizes[current] == 0:
            empty_labels[empty_count] = current
            empty_count += 1
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            if is_idle[neighbor] and labels[neighbor] != best:
                is_idle[neighbor] = 0
                # A negative index wraps around, which makes the queue circular.
                queue[head + queued_count - node_count] = neighbor
                queued_count += 1


@kernel
def _refine_partition(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    degrees: Floats,
    penalty: float,
    order: Ints,
    labels: Ints,
) -> Ints:
    """Merge singletons into well-connected subsets of their community."""
    node_count = len(labels)
    volumes, subset_volumes = np.zeros(node_count), np.zeros(node_count)
    cuts, links = np.zeros(node_count), np.zeros(node_count)  # A cut is to the rest of a community.
    subsets, is_merged = np.zeros(node_count, np.uint32), np.zeros(node_count, np.uint32)
    linked = np.zeros(node_count + 1, np.uint32)
    for node in range(node_count):
        subsets[node], subset_volumes[node] = node, degrees[node]
        volumes[labels[node]] += degrees[node]
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node and labels[indices[edge]] == labels[node]:
                cuts[node] += weights[edge]
    for node in order:
        volume, rate = volumes[labels[node]], penalty * degrees[node]
        if is_merged[node] or cuts[node] < rate * (volume - degrees[node]):
            continue
        count = 0
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node and labels[indices[edge]] == labels[node]:
                count = _add_link(links, linked, count, subsets[indices[edge]], weights[edge])
        best, best_gain, best_link = node, 0.0, 0.0
        for index in range(count):
            subset = linked[index]
            subset_volume = subset_volumes[subset]
            gain = links[subset] - rate * subset_volume
            if gain > best_gain and cuts[subset] >= penalty * subset_volume * (
                volume - subset_volume
            ):
                best, best_gain, best_link = subset, gain, links[subset]
            links[subset] = 0
        if best != node:
            subsets[node], is_merged[node], is_merged[best] = best, 1, 1
            subset_volumes[best] += degrees[node]
            cuts[best] += cuts[node] - 2 * best_link
    return subsets


@kernel
def _sum_edges(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    labels: Ints,
    members: Ints,
    coarse_indptr: Ints,
    coarse_indices: Ints,
    coarse_weights: Floats,
) -> None:
    """Fill the coarse CSR arrays. `members` lists the nodes in order of label."""
    links, linked = np.zeros(len(coarse_indptr)), np.zeros(len(coarse_indptr), np.uint32)
    offset, member_index = 0, 0
    for label in range(len(coarse_indptr) - 1):
        count = 0
        while member_index < len(members) and labels[members[member_index]] == label:
            node = members[member_index]
            member_index += 1
            for edge in range(indptr[node], indptr[node + 1]):
                if labels[indices[edge]] != label:
                    count = _add_link(links, linked, count, labels[indices[edge]], weights[edge])
        for index in range(count):
            coarse_indices[offset], coarse_weights[offset] = linked[index], links[linked[index]]
            links[linked[index]] = 0
            offset += 1
        coarse_indptr[label + 1] = offset
