"""Linkages. Quality is the sum of the merge heights, which all implementations should match."""

from functools import partial

from benchmarks.data import generate_clusters
from benchmarks.harness import Benchmark


def make_data_generator(row_count, column_count):
    return lambda size, seed: generate_clusters(int(row_count * size), column_count, 8, seed)[0]


def run_covey_linkage(method, rows):
    import covey

    return covey.linkage(rows, method)[:, 2]


def run_fastcluster_linkage(method, rows):
    import fastcluster

    link = fastcluster.linkage_vector if method == "ward" else fastcluster.linkage
    return link(rows, method)[:, 2]


def run_quitefastmst(rows):
    import quitefastmst

    return quitefastmst.mst_euclid(rows)[0]


def build_benchmark(method, row_count, column_count, **baselines):
    implementations = {"covey": partial(run_covey_linkage, method)}
    implementations |= baselines or {"fastcluster": partial(run_fastcluster_linkage, method)}
    name = f"{method} linkage {row_count // 1000}k x {column_count}"
    warm_up_size = max(0.2, 6500 / row_count)  # Fewer rows would compile only another code path.
    return Benchmark(
        name,
        make_data_generator(row_count, column_count),
        implementations,
        lambda _, heights: heights.sum(),
        warm_up_size,
    )


BENCHMARKS = [
    build_benchmark("single", 500_000, 3, quitefastmst=run_quitefastmst),
    *(build_benchmark(method, 20_000, 8) for method in ("ward", "average", "complete")),
    *(build_benchmark(method, 10_000, 128) for method in ("ward", "average", "complete")),
]
