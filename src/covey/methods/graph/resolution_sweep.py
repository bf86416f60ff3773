"""Leiden at increasing resolutions. An exact k comes from merging a finer partition."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.methods.graph.affinity import Graph
from covey.methods.graph.leiden import compute_modularity, run_leiden
from covey.methods.graph.merging import absorb_communities, merge_communities
from covey.methods.rand_index import compute_rand_index_from_counts

RESOLUTIONS = (0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_MIN_RUN_COUNT = 7  # Of the resolutions that are compared when there is no k.
_RESTART_NODE_COUNT, _MAX_RESTARTS = 2000, 4  # Leiden restarts until it has seen as many nodes.
_MIN_COMMUNITY_SIZE = 10  # In nodes of median weight.
_MAX_MERGED_COMMUNITIES = 2048  # Merging takes memory quadratic in the communities.


class ResolutionLevel(NamedTuple):
    """Leiden's communities at one resolution, and their merges."""

    communities: Ints
    label_maps: list[Ints]  # From each community to its cluster, finest first.

    @classmethod
    def from_communities(
        cls, graph: Graph, communities: Ints, points: Floats, weights: Floats, min_size: float
    ) -> ResolutionLevel:
        """Merge `communities`. `min_size` bounds a cluster's total of `weights`."""
        labels = absorb_communities(graph, communities, points, weights, _MAX_MERGED_COMMUNITIES)
        return cls(labels, list(merge_communities(graph, labels, points, min_size, weights)))

    @property
    def k(self) -> int:
        """The number of clusters once undersized communities have merged."""
        return len(self.label_maps)

    def get_labels(self, k: int) -> Ints:
        """Return each node's cluster among `k`, which is at most `self.k`."""
        return self.label_maps[-k][self.communities]


def find_communities(graph: Graph, resolution: float, rng: np.random.Generator) -> Ints:
    """Return the Leiden run with the highest modularity. Small graphs get several runs."""
    restart_count = min(_MAX_RESTARTS, _RESTART_NODE_COUNT // graph.node_count + 1)
    runs = [run_leiden(graph, resolution, rng) for _ in range(restart_count)]
    if restart_count == 1:
        return runs[0]
    return max(runs, key=lambda run: compute_modularity(graph, run, resolution))


def sweep_resolutions(
    graph: Graph,
    points: Floats,
    weights: Floats,
    min_size: float,
    rng: np.random.Generator,
    resolutions: Iterable[float] = RESOLUTIONS,
) -> Iterator[ResolutionLevel]:
    """Yield a level for each resolution."""
    for resolution in resolutions:
        communities = find_communities(graph, resolution, rng)
        yield ResolutionLevel.from_communities(graph, communities, points, weights, min_size)


def partition_graph(
    graph: Graph,
    points: Floats,
    weights: Floats,
    k: int | None,
    resolution: float | None,
    seed: int,
) -> tuple[Ints, float]:
    """Return each node's cluster, and the resolution used. With `k`, `resolution` is a minimum."""
    rng = np.random.default_rng(seed)
    if k is not None:
        return _find_k_communities(graph, points, weights, k, rng, resolution)
    if resolution is None:
        return _find_persistent_communities(graph, rng)
    return find_communities(graph, resolution, rng), resolution


def _find_persistent_communities(graph: Graph, rng: np.random.Generator) -> tuple[Ints, float]:
    """Return the partition that agrees most with those at half and at twice its resolution."""
    runs = list(zip(RESOLUTIONS, rng.spawn(len(RESOLUTIONS)), strict=True))
    labelings = threads.map_items(lambda run: find_communities(graph, *run), runs[:_MIN_RUN_COUNT])
    agreements = [_compute_agreement(*pair) for pair in pairwise(labelings)]
    while True:
        best = 1 + int(np.argmax([a + b for a, b in pairwise(agreements)]))
        # Higher resolutions are tried only while the highest one so far is the best.
        if best < len(labelings) - 2 or len(labelings) == len(runs):
            return labelings[best], RESOLUTIONS[best]
        labelings.append(find_communities(graph, *runs[len(labelings)]))
        agreements.append(_compute_agreement(*labelings[-2:]))


def _compute_agreement(coarse_labels: Ints, fine_labels: Ints) -> float:
    """Return the adjusted Rand index, or 0 for one cluster or for all singletons."""
    coarse_sizes, fine_sizes = np.bincount(coarse_labels), np.bincount(fine_labels)
    if len(coarse_sizes) == 1 or fine_sizes.max() == 1:
        return 0
    pairs = coarse_labels.astype(np.int64) * len(fine_sizes) + fine_labels
    intersections = np.unique_counts(pairs).counts
    return compute_rand_index_from_counts(intersections, coarse_sizes, fine_sizes)


def _find_k_communities(
    graph: Graph,
    points: Floats,
    weights: Floats,
    k: int,
    rng: np.random.Generator,
    min_resolution: float | None,
) -> tuple[Ints, float]:
    """Return exactly `k` clusters, and the resolution whose communities were merged into them."""
    schedule = RESOLUTIONS if min_resolution is None else (min_resolution,)
    min_size = min(_MIN_COMMUNITY_SIZE, graph.node_count // (4 * k)) * float(np.median(weights))
    for resolution in chain(schedule, (schedule[-1] * 2.0**exponent for exponent in count(1))):
        communities = find_communities(graph, resolution, rng)
        if (community_count := communities.max() + 1) < k:
            continue
        if k >= _MAX_MERGED_COMMUNITIES:
            break
        level = ResolutionLevel.from_communities(graph, communities, points, weights, min_size)
        if level.k >= k:
            return level.get_labels(k), resolution
        if community_count == graph.node_count:  # No resolution gives a finer partition.
            break
    return absorb_communities(graph, communities, points, weights, k), resolution
