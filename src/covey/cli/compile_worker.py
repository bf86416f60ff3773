"""Subprocesses that compile and cache kernels before the command needs them.

Numba compiles on one thread, so parallel compilation requires processes. Each kernel set is
compiled by running a small input, and imports only what it runs.
"""

import gc
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from covey.compute import memory, threads

_ROW_COUNT, _BYTES_PER_PROCESS = 40, 300_000_000
# In order of use to a worker: the command itself starts with distances, then k-means and graphs.
FIXED_METHOD_SETS = ("verdict", "lloyd", "k-means search")
AUTOMATIC_SETS = ("full mixture", "diag mixture", "graph", "ranker", *FIXED_METHOD_SETS)


def start_workers(kernel_sets: Sequence[str]) -> list[subprocess.Popen[bytes]]:
    """Divide `kernel_sets` among a process for each CPU that the command leaves idle."""
    max_count = min(threads.get_thread_count(), memory.get_budget() // _BYTES_PER_PROCESS) - 1
    count, devnull = min(max_count, len(kernel_sets)), subprocess.DEVNULL
    commands = (
        [sys.executable, "-P", "-m", __name__, *kernel_sets[index::count]] for index in range(count)
    )
    return [
        subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull)
        for command in commands
    ]


def _generate_rows() -> tuple[Any, Any]:
    """Return the points and labels of two clusters."""
    import numpy as np

    labels = np.arange(_ROW_COUNT) % 2
    return np.random.default_rng(0).normal(size=(_ROW_COUNT, 4)) + 3 * labels[:, None], labels


def _compile_mixture(covariance_type: str) -> None:
    import numpy as np

    from covey.distances.features import Features
    from covey.methods.mixture.multistart import fit_mixture

    points, labels = _generate_rows()
    points[0, 0] = np.nan
    features = Features.from_numbers(points)
    if covariance_type == "diag":  # Either type shares the kernels for categories.
        features = replace(
            features,
            codes=labels[:, None].astype(np.int32),
            level_counts=np.array([2]),
            code_weights=np.ones(1),
            level_frequencies=np.full(2, 0.5),
        )
    fit_mixture(features, 2, covariance_type, labels=labels)


def _compile_graph() -> None:
    from covey.selection.sample_graphs import SampleGraphs

    points = _generate_rows()[0]
    graphs = SampleGraphs(points, points, seed=0)
    list(graphs.sweep_graph(0, [2], max_k=4, min_size=2))
    graphs.embedding  # noqa: B018 (computed on access)


def _compile_ranker() -> None:
    import numpy as np

    from covey.evaluation.label_comparison import compute_pairwise_rand_indices
    from covey.selection.tendency.multiscale_dip_test import find_most_significant_dip

    points, labels = _generate_rows()
    compute_pairwise_rand_indices(np.array([labels, labels]))
    find_most_significant_dip(points.ravel(), min_side_count=5)


def _compile_verdict() -> None:
    from covey.distances.features import Features
    from covey.methods.base import FitRequest
    from covey.selection.tendency.verdict import assess_clustering

    points, labels = _generate_rows()
    assess_clustering(Features.from_numbers(points), FitRequest(), labels)


def _compile_kmeans(init: str) -> None:
    from covey.distances.metric import Metric
    from covey.methods.kmeans.fit import run_kmeans
    from covey.methods.kmeans.predict import NearestCenterPredictor

    points = _generate_rows()[0]
    fit = run_kmeans(points, 2, init=points[:2] if init == "centers" else init)
    predictor = NearestCenterPredictor(Metric("euclidean"), fit.layout, fit.offsets)
    predictor.compute_squared_distances(points)


KERNEL_SETS: dict[str, Callable[[], None]] = {
    "full mixture": partial(_compile_mixture, "full"),
    "diag mixture": partial(_compile_mixture, "diag"),
    "graph": _compile_graph,
    "ranker": _compile_ranker,
    "verdict": _compile_verdict,
    "lloyd": partial(_compile_kmeans, "centers"),
    "k-means search": partial(_compile_kmeans, "search"),
}

if __name__ == "__main__":
    gc.set_threshold(100_000)
    for name in sys.argv[1:]:
        KERNEL_SETS[name]()
