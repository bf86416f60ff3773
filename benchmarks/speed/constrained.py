"""Size-constrained k-means, with each cluster within about 4% of the mean size."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.data import SHARED_DATA, generate_clusters
from benchmarks.harness import Benchmark

_K = 8


def get_limits(points):
    """Return the bounds that are 2,500 and 2,700 for the 20,640 census districts."""
    return len(points) * 2500 // 20_640, -(-len(points) * 2700 // 20_640)


def run_covey(points):
    import covey

    min_size, max_size = get_limits(points)
    model = covey.ConstrainedKMeans(_K, min_size=min_size, max_size=max_size, random_state=0)
    return model.fit(points).labels_


def run_k_means_constrained(points):
    from k_means_constrained import KMeansConstrained

    return KMeansConstrained(_K, *get_limits(points), random_state=0).fit(points).labels_


def compute_cost(points, labels):
    sizes, (min_size, max_size) = np.bincount(labels), get_limits(points)
    if sizes.min() < min_size or sizes.max() > max_size:
        return "violates the limits"
    return float(sum(points[labels == j].var(axis=0).sum() * sizes[j] for j in range(_K)))


def read_houses(size, seed):
    houses = pd.read_csv(SHARED_DATA / "tables" / "california_housing.csv")
    return houses[["latitude", "longitude"]].to_numpy()[: int(len(houses) * size)].copy()


def generate_points(row_count, size, seed):
    return generate_clusters(int(row_count * size), 2, _K, seed)[0]


_IMPLEMENTATIONS = {"covey": run_covey, "k-means-constrained": run_k_means_constrained}
BENCHMARKS = [
    Benchmark("constrained-houses-k8", read_houses, _IMPLEMENTATIONS, compute_cost),
    Benchmark(
        "constrained-20kx2-k8", partial(generate_points, 20_000), _IMPLEMENTATIONS, compute_cost
    ),
    Benchmark(
        "constrained-1Mx2-k8",
        partial(generate_points, 1_000_000),
        {"covey": run_covey},
        compute_cost,
        warm_up_size=0.002,
    ),
]
