"""A low-dimensional embedding that keeps graph neighbors close, by negative sampling.

The objective is that of McInnes, Healy and Melville (2018), "UMAP", with the Cauchy kernel
1 / (1 + d^2). Time is O(epoch_count x edges), and memory is linear in the edges.
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, kernel
from covey.methods.graph.affinity import Graph

MAX_DIMENSIONS = 8  # A constant row length lets the compiler use one vector register per row.
EMBEDDING_DIMENSIONS, EPOCH_COUNT = 5, 60  # Of an embedding for k-means.
_NEGATIVE_SAMPLE_COUNT = 3
_INITIAL_RADIUS = 5.0


def embed_graph(
    graph: Graph,
    initial_points: Floats,
    rng: np.random.Generator,
    epoch_count: int = 100,
    repulsion: float = 1.0,
) -> Floats:
    """Return an embedding with the shape of `initial_points`, which has at most 8 columns."""
    dimension_count = initial_points.shape[1]
    centered = initial_points - initial_points.mean(axis=0)
    points = np.zeros((graph.node_count, MAX_DIMENSIONS), np.float32)
    points[:, :dimension_count] = centered * (_INITIAL_RADIUS / (centered[:, 0].std() or 1) / 2)
    points[:, :dimension_count] += rng.normal(0, 1e-3, centered.shape)
    rates = (graph.weights / graph.weights.max(initial=1e-300)).astype(np.float32)
    phases = rng.random(len(rates), np.float32)
    for epoch in range(epoch_count):
        step, seed = np.float32(1 - epoch / epoch_count), int(rng.integers(1 << 62))
        _run_epoch(
            graph.indptr, graph.indices, rates, phases, points, step, np.float32(repulsion), seed
        )
    return points[:, :dimension_count].astype(np.float64)


@inline_kernel
def _compute_squared_distance(points: Floats, first: int, second: int | np.int32) -> np.float32:
    total = np.float32(0)
    for axis in range(MAX_DIMENSIONS):
        difference = points[first, axis] - points[second, axis]
        total += difference * difference
    return total


@kernel
def _run_epoch(
    indptr: Ints,
    indices: Ints,
    rates: Floats,
    phases: Floats,
    points: Floats,
    step: np.float32,
    repulsion: np.float32,
    seed: int,
) -> None:
    """Update `points` for each edge that is due. An edge is due `rates[edge]` times per epoch."""
    one, state, node_count = np.float32(1), np.uint64(seed), np.uint64(len(points))
    for node in range(len(points)):
        for edge in range(indptr[node], indptr[node + 1]):
            phases[edge] += rates[edge]
            if phases[edge] < one:
                continue
            phases[edge] -= one
            other = indices[edge]
            force = min(
                np.float32(0.5),
                (step + step) / (one + _compute_squared_distance(points, node, other)),
            )
            for axis in range(MAX_DIMENSIONS):
                shift = force * (points[node, axis] - points[other, axis])
                points[node, axis] -= shift
                points[other, axis] += shift
            for _ in range(_NEGATIVE_SAMPLE_COUNT):
                # Knuth's 64-bit linear congruential generator, scaled from its high bits.
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                other = np.int32(((state >> np.uint64(32)) * node_count) >> np.uint64(32))
                squared = _compute_squared_distance(points, node, other)
                force = (
                    np.float32(2)
                    * step
                    * repulsion
                    / ((np.float32(0.05) + squared) * (one + squared))
                )
                for axis in range(MAX_DIMENSIONS):
                    points[node, axis] += force * (points[node, axis] - points[other, axis])
