"""Each method and scenario through `covey.cluster` and the command, against a baseline pipeline."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sweep.case import Case, list_other_tables
from benchmarks.sweep.scenarios import SCENARIOS, build_numeric_frame
from covey.methods.registry import METHODS

# row_count and max_rows, as the baseline or a quadratic method allows.
LARGE_SIZES, SMALL_SIZES = (50_000, 500_000), (3000, 8000)
SIZES = {
    "auto": LARGE_SIZES,
    "kmeans": LARGE_SIZES,
    "gmm": (10_000, 100_000),
    "spectral": (2000, 4000),
    **{name: (0, scenario.max_rows) for name, scenario in SCENARIOS.items()},
}
LENGTH_TABLES = ("1,000 rows", "max rows")
SIZE_TABLES = (*LENGTH_TABLES, "1,000 columns")
VARIED_TABLES = (
    *SIZE_TABLES,
    "100 rows",
    "1 column",
    "large k",
    "data frame",
    "duplicates",
    "no structure",
)
COMMAND_METHODS = (
    *("auto", "kmeans", "ward", "dbscan", "hdbscan", "spectral", "gmm"),
    *("optics", "leiden", "embedding"),
)
CALL_METHODS = (*COMMAND_METHODS, "average", "complete", "single", "divisive", "meanshift")


def get_options(name, table):
    """Return the keywords of `covey.cluster` for a method or scenario."""
    if name in SCENARIOS:
        return {"k": table.k, "method": "kmeans"} | SCENARIOS[name].get_options(table)
    infers_k = name == "leiden" or (name in METHODS and not METHODS[name].accepts_k)
    return {"k": None if infers_k else table.k, "method": name}


def build_input(name, table):
    return SCENARIOS[name].build_frame(table) if name in SCENARIOS else table.rows


def prepare_covey_call(name, table):
    import covey

    return {"fit": partial(covey.cluster, build_input(name, table), **get_options(name, table))}


def prepare_baseline_call(name, table):
    from benchmarks.sweep.baseline_pipelines import fit_labels

    return {"fit": partial(fit_labels, build_input(name, table), name, table.k)}


def format_flags(options):
    for keyword, value in options.items():
        if value is not None:
            yield "-k" if keyword == "k" else f"--{keyword.replace('_', '-')}"
            if value is not True:
                yield f"{value[0]}-{value[-1]}" if isinstance(value, range) else value


def list_covey_arguments(name, table, file):
    flags = format_flags(get_options(name, table))
    return ["covey", "cluster", file, "--out", file.with_name("out"), "--overwrite", *flags]


def list_baseline_arguments(name, table, file):
    return ["benchmarks.sweep.baseline_pipelines", name, table.k, file, file.with_name("out.csv")]


def prepare_command(list_arguments, name, table):
    directory = TemporaryDirectory()
    build_frame = SCENARIOS[name].build_frame if name in SCENARIOS else build_numeric_frame
    build_frame(table).to_csv(Path(directory.name, "rows.csv"), index=False)

    def run_command():
        arguments = list_arguments(name, table, Path(directory.name, "rows.csv"))
        command = [sys.executable, "-m", *map(str, arguments)]
        subprocess.run(command, capture_output=True, check=True)

    return {"fit": run_command}


def build_command_case(name):
    implementations = {
        "covey": partial(prepare_command, list_covey_arguments, name),
        "scikit-learn": partial(prepare_command, list_baseline_arguments, name),
    }
    sizes, excluded = SIZES.get(name, SMALL_SIZES), list_other_tables(*LENGTH_TABLES)
    return Case(f"command, {name}", implementations, *sizes, excluded, "command")


def build_call_case(name):
    implementations = {
        "covey": partial(prepare_covey_call, name),
        "scikit-learn": partial(prepare_baseline_call, name),
    }
    tables = LENGTH_TABLES if name in SCENARIOS else SIZE_TABLES
    excluded = list_other_tables(*VARIED_TABLES if name in ("auto", "kmeans") else tables)
    sizes = SIZES.get(name, SMALL_SIZES)
    return Case(f"covey.cluster, {name}", implementations, *sizes, excluded, "call")


CASES = [
    *map(build_call_case, (*CALL_METHODS, *SCENARIOS)),
    *map(build_command_case, (*COMMAND_METHODS, *SCENARIOS)),
]
