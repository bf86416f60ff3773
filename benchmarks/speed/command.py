"""The command as a subprocess, against scikit-learn scripts and a bare copy of the file."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Benchmark

COVEY_ARGUMENTS = ["-m", "covey"]
# Each reads the file and writes it with four constant columns, as large as those of a labels file.
DUCKDB_COPY = """
import sys, duckdb
added = "0 AS segment, 'high income, few orders' AS name, 0.987 AS confidence, 0.123456 AS unusual"
duckdb.read_csv(sys.argv[1]).select(f"*, {added}").write_csv(sys.argv[2])
"""
POLARS_COPY = """
import sys, polars as pl
added = dict(segment=0, name=pl.lit("high income, few orders"), confidence=0.987, unusual=0.123456)
pl.read_csv(sys.argv[1]).with_columns(**added).write_csv(sys.argv[2])
"""


@dataclass
class ProcessUsage:
    peak_megabytes: float


class CustomerDataset:
    def __init__(self, row_count, size, seed, model=False):
        from covey.table.demo_data import write_customers

        self.directory = TemporaryDirectory()
        self.file = Path(self.directory.name, "customers.csv")
        self.out = Path(self.directory.name, "out")
        self.model = Path(self.directory.name, "model.covey")
        self.true_labels = write_customers(self.file, max(200, int(row_count * size)), seed)
        self.out.mkdir()
        if model:
            run_cluster_command(["-k", 6, "--method", "kmeans"], self)
            (self.out / "model.covey").rename(self.model)


def run_python(*arguments, **environment):
    command, devnull = [sys.executable, *map(str, arguments)], subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdout=devnull, stderr=devnull, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ProcessUsage(usage.ru_maxrss * 1024 / 1e6)


def run_cluster_command(options, data, **environment):
    arguments = ["cluster", data.file, "--ignore", "churned", "--out", data.out, "--overwrite"]
    return run_python(*COVEY_ARGUMENTS, *arguments, *options, **environment)


def run_with_empty_cache(data):
    """Run a copy of the package, since the package's own kernel cache is always read."""
    import covey

    with TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("*.nbi", "*.nbc")
        shutil.copytree(Path(covey.__file__).parent, Path(directory, "covey"), ignore=ignore)
        return run_cluster_command([], data, PYTHONPATH=directory)


def run_assign_command(data):
    return run_python(
        *COVEY_ARGUMENTS, "assign", data.model, data.file, "--out", data.out, "--overwrite"
    )


def run_baseline_script(library, options, data):
    path = Path(__file__).parents[1] / f"{library}_script.py"
    return run_python(path, data.file, data.out / "labels.csv", *options)


def run_copy_script(script, data):
    return run_python("-c", script, data.file, data.out / "labels.csv")


def format_agreement(data, _):
    import pandas as pd
    from sklearn.metrics import adjusted_rand_score

    labels = pd.read_csv(data.out / "labels.csv", usecols=lambda name: name == "cluster").get(
        "cluster"
    )
    return "" if labels is None else f"ARI {adjusted_rand_score(data.true_labels, labels):.3f}"


def build_command_benchmark(name, row_count, run_covey, baselines, model=False):
    return Benchmark(
        f"command, {name}",
        partial(CustomerDataset, row_count, model=model),
        {"covey": run_covey, **baselines},
        format_agreement,
        0.01,
    )


PANDAS_BASELINE = {"pandas script": partial(run_baseline_script, "pandas", [])}
DUCKDB_BASELINE = {"DuckDB copy": partial(run_copy_script, DUCKDB_COPY)}

BENCHMARKS = [
    build_command_benchmark(
        "1M, k-means at k 6",
        10**6,
        partial(run_cluster_command, ["-k", 6, "--method", "kmeans"]),
        {
            "Polars script": partial(run_baseline_script, "polars", [6]),
            "pandas script": partial(run_baseline_script, "pandas", [6]),
        },
    ),
    build_command_benchmark(
        "1M, automatic", 10**6, partial(run_cluster_command, []), DUCKDB_BASELINE | PANDAS_BASELINE
    ),
    build_command_benchmark(
        "2,000, automatic", 2000, partial(run_cluster_command, []), PANDAS_BASELINE
    ),
    build_command_benchmark("first run on 2,000", 2000, run_with_empty_cache, PANDAS_BASELINE),
    build_command_benchmark(
        "assign 1M",
        10**6,
        run_assign_command,
        DUCKDB_BASELINE | {"Polars copy": partial(run_copy_script, POLARS_COPY)},
        model=True,
    ),
    Benchmark(
        "command, --help",
        lambda *_: None,
        {
            "covey": lambda _: run_python(*COVEY_ARGUMENTS, "--help"),
            "import numpy": lambda _: run_python("-c", "import numpy"),
        },
        lambda *_: "",
    ),
]
