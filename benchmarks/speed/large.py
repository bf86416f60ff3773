"""Out-of-core, streaming and Dask k-means. `--size 10` gives the first benchmark 100M rows."""

import json
from functools import cache, partial
from importlib import import_module
from multiprocessing.util import Finalize
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.data import generate_clusters
from benchmarks.harness import Benchmark
from benchmarks.speed.command import COVEY_ARGUMENTS, run_python
from benchmarks.speed.kmeans import compute_inertia, generate_input

CHUNK_ROWS = 500_000


class ParquetTable:
    """A Parquet file written in chunks, each with the same clusters and new noise."""

    def __init__(self, row_count, size, seed):
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.directory, self.row_count = TemporaryDirectory(), max(1000, int(row_count * size))
        self.file = Path(self.directory.name, "rows.parquet")
        self.out = Path(self.directory.name, "out")
        rng, points = np.random.default_rng(seed), generate_clusters(CHUNK_ROWS, 8, 8, seed)[0]
        schema = pa.schema([(f"x{index}", pa.float64()) for index in range(8)])
        with pq.ParquetWriter(self.file, schema) as writer:
            for start in range(0, self.row_count, CHUNK_ROWS):
                chunk = points[: self.row_count - start]
                writer.write_table(
                    pa.table(list((chunk + rng.normal(0, 0.1, chunk.shape)).T), schema=schema)
                )


def run_out_of_core(data):
    arguments = ["cluster", data.file, "-k", 8, "--method", "kmeans", "--memory", "2GB"]
    return run_python(
        *COVEY_ARGUMENTS, *arguments, "--format", "parquet", "--out", data.out, "--overwrite"
    )


def verify_row_count(data, _):
    import pyarrow.parquet as pq

    summary = json.loads((data.out / "summary.json").read_text())
    written = pq.read_metadata(data.out / "labels.parquet").num_rows
    assert written == data.row_count == sum(cluster["size"] for cluster in summary["groups"])
    return f"{written:,} rows labelled"


def fit_minibatch(module, data):
    return (
        import_module(module).MiniBatchKMeans(data[1], random_state=0).fit(data[0]).cluster_centers_
    )


def fit_incrementally(module, data):
    model = import_module(module).MiniBatchKMeans(data[1], random_state=0)
    for start in range(0, len(data[0]), 1024):
        model.partial_fit(data[0][start : start + 1024])
    return model.cluster_centers_


def build_minibatch_benchmark(name, run, *shape):
    modules = {"covey": "covey", "scikit-learn": "sklearn.cluster"}
    implementations = {label: partial(run, module) for label, module in modules.items()}
    return Benchmark(name, partial(generate_input, *shape), implementations, compute_inertia)


@cache
def start_dask_client():
    from distributed import Client

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    # A pool process does not run atexit handlers.
    Finalize(None, client.shutdown, exitpriority=100)
    return client


def scatter_input(row_count, column_count, k, size, seed):
    import dask.array
    from distributed import wait

    points, client = generate_input(row_count, column_count, k, size, seed)[0], start_dask_client()
    parts = np.array_split(points, 8)
    futures = client.scatter(parts)
    wait(futures)
    chunks = [
        dask.array.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)
    ]
    return points, k, dask.array.concatenate(chunks).persist()


def run_dask_kmeans(module, data):
    model = import_module(module).KMeans(data[1], random_state=0).fit(data[2])
    model.labels_.compute()
    return model.cluster_centers_


BENCHMARKS = [
    Benchmark(
        "large: Parquet to labels, 10M x 8 in 2 GB",
        partial(ParquetTable, 10**7),
        {"covey": run_out_of_core},
        verify_row_count,
        0.01,
    ),
    build_minibatch_benchmark("mini-batch fit 1M x 8, k 8", fit_minibatch, 10**6, 8, 8),
    build_minibatch_benchmark("mini-batch fit 100k x 32, k 64", fit_minibatch, 10**5, 32, 64),
    build_minibatch_benchmark("mini-batch stream 1M x 8, k 8", fit_incrementally, 10**6, 8, 8),
    Benchmark(
        "dask, two workers, 2M x 8, k 8",
        partial(scatter_input, 2 * 10**6, 8, 8),
        {
            "covey": partial(run_dask_kmeans, "covey"),
            "dask-ml": partial(run_dask_kmeans, "dask_ml.cluster"),
        },
        compute_inertia,
    ),
]
