"""A multiscale density estimate: row counts within many radii, on a graph of micro-clusters.

Rows are aggregated into micro-clusters, and neighboring micro-clusters are joined by edges. Rows
are counted within each radius of every center and edge midpoint. Counts need no bandwidth or
intrinsic dimension, and their noise is known: the square root of a Poisson count has a standard
deviation of 1/2.

Time is O(rows x micro-clusters x features), and memory is linear in the micro-clusters.
"""

import math
from dataclasses import dataclass

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints, as_kernel_array
from covey.compute.jit import kernel
from covey.distances.metric import MetricSpace, build_space
from covey.distances.pairwise import compute_distance_matrix, find_nearest
from covey.methods.microaggregation import compute_cluster_means

_MAX_MICROCLUSTERS = 1000
_RADIUS_COUNT = 48
_GABRIEL_NEIGHBOR_COUNT = 8
_PROBE_BATCH_SIZE = 64


@dataclass(frozen=True)
class MultiscaleDensity:
    microcluster_labels: Ints  # Per row.
    centers: Floats
    edges: Ints  # (edges, 2) micro-cluster indices. The graph is connected.
    center_counts: Floats  # (micro-clusters, radii)
    edge_counts: Floats  # (edges, radii)


def estimate_multiscale_density(points: Floats, seed: int) -> MultiscaleDensity:
    space = build_space(as_kernel_array(points, np.float64), "sqeuclidean")
    rng, microcluster_count = np.random.default_rng(seed), _choose_microcluster_count(space)
    microcluster_labels = _build_microclusters(space, rng, microcluster_count)
    return _count_on_graph(space, microcluster_labels)


def estimate_density_by_cluster(points: Floats, labels: Ints, seed: int) -> MultiscaleDensity:
    """Keep each micro-cluster in one cluster of `labels`, and only the edges between clusters."""
    space = build_space(as_kernel_array(points, np.float64), "sqeuclidean")
    rng, microcluster_labels = np.random.default_rng(seed), np.full(len(labels), -1)
    owners: list[int] = []
    rate = _choose_microcluster_count(space) / len(labels)
    for cluster in np.unique(labels):
        rows = np.flatnonzero(labels == cluster)
        local_labels = _build_microclusters(space.take_rows(rows), rng, math.ceil(rate * len(rows)))
        microcluster_labels[rows] = microcluster_labels.max() + 1 + local_labels
        owners += [cluster] * (local_labels.max() + 1)
    return _count_on_graph(space, microcluster_labels, np.array(owners))


def _count_on_graph(
    space: MetricSpace, microcluster_labels: Ints, owners: Ints | None = None
) -> MultiscaleDensity:
    centers = space.replace_points(compute_cluster_means(space.points, microcluster_labels))
    center_distances = compute_distance_matrix(centers, centers)
    nearest = np.ascontiguousarray(np.argsort(center_distances, axis=1))
    adjacency = np.zeros(center_distances.shape, np.bool_)
    _build_proximity_graph(center_distances, nearest, adjacency)
    edges = np.argwhere(np.triu(adjacency | adjacency.T, 1))
    if owners is not None:
        edges = edges[owners[edges[:, 0]] != owners[edges[:, 1]]]
    probes = np.vstack([centers.points, centers.points[edges].mean(axis=1)])
    counts = _count_rows_within_radii(
        space.replace_points(probes), space, _compute_radius_range(centers, space)
    )
    return MultiscaleDensity(
        microcluster_labels, centers.points, edges, counts[: len(centers)], counts[len(centers) :]
    )


def _choose_microcluster_count(space: MetricSpace) -> int:
    """In more dimensions, each micro-cluster needs more rows."""
    row_count, feature_count = space.points.shape
    return min(_MAX_MICROCLUSTERS, max(row_count // min(20, 1 + feature_count), min(row_count, 24)))


def _build_microclusters(
    space: MetricSpace, rng: np.random.Generator, microcluster_count: int
) -> Ints:
    """Run a few k-means iterations."""
    row_count = len(space)
    seeds = rng.choice(row_count, microcluster_count - microcluster_count // 4, replace=False)
    seed_distances = find_nearest(space, space.take_rows(seeds))[1]
    # Distant seeds cover isolated clusters.
    distant_rows = np.argsort(-seed_distances * rng.random(row_count))[: microcluster_count // 4]
    centers = space.take_rows(np.concatenate([seeds, distant_rows]))
    for _ in range(4):
        microcluster_labels = np.unique(find_nearest(space, centers)[0], return_inverse=True)[1]
        centers = space.replace_points(compute_cluster_means(space.points, microcluster_labels))
    return microcluster_labels


@kernel
def _build_proximity_graph(center_distances: Floats, nearest: Ints, adjacency: Bools) -> None:
    """Mark Gabriel edges among near centers, and relative-neighborhood edges among all.

    The relative neighborhood graph keeps the result connected.
    """
    for center in range(len(center_distances)):
        for rank in range(1, len(center_distances)):
            other = nearest[center, rank]
            adjacency[center, other] = True
            for closer in range(1, rank):
                third = nearest[center, closer]
                first_leg, second_leg = (
                    center_distances[center, third],
                    center_distances[third, other],
                )
                detour = (
                    first_leg + second_leg
                    if rank <= _GABRIEL_NEIGHBOR_COUNT
                    else max(first_leg, second_leg)
                )
                if detour < center_distances[center, other]:
                    adjacency[center, other] = False
                    break


def _compute_radius_range(centers: MetricSpace, space: MetricSpace) -> Ints:
    """Return the minimum and maximum squared radius, as float64 bit patterns.

    The minimum contains a few rows in dense regions, and the maximum many rows in sparse ones.
    """
    sorted_distances = np.sort(
        compute_distance_matrix(centers.take_rows(slice(None, None, 1 + len(centers) // 64)), space)
    )
    largest = max(
        np.quantile(sorted_distances[:, len(space) // 3], 0.8), sorted_distances[:, -1].min() * 1e-4
    )
    smallest = max(np.min(sorted_distances[:, min(4, len(space) - 1)]), largest * 1e-8)
    return np.array([min(smallest, largest / 2), largest]).view(np.int64)


def _count_rows_within_radii(probes: MetricSpace, space: MetricSpace, radius_range: Ints) -> Floats:
    low, high = radius_range
    counts = np.zeros((len(probes), _RADIUS_COUNT))

    def count_batch(start: int, stop: int) -> None:
        # A float's bit pattern is nearly linear in its logarithm, which gives log-spaced radii.
        bits = compute_distance_matrix(probes.take_rows(slice(start, stop)), space).view(np.int64)
        _accumulate_histograms(bits, low, high, counts[start:stop])

    threads.map_spans(count_batch, len(probes), _PROBE_BATCH_SIZE)
    return counts.cumsum(axis=1)


@kernel
def _accumulate_histograms(bits: Ints, low: int, high: int, counts: Floats) -> None:
    last = counts.shape[1] - 1
    scale = last / max(1, high - low)
    for probe in range(len(bits)):
        for value in bits[probe]:
            if value < high:
                counts[probe, min(last, max(0, int((value - low) * scale + 1)))] += 1
