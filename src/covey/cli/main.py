"""The covey command: a thin wrapper around `covey.cluster` and `covey.load`.

Slow imports are deferred to the command bodies, so that `--help` is fast.
"""

import atexit
import errno
import gc
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import covey
from covey.cli import edit, learn, stdio
from covey.cli.app import serve_app
from covey.cli.options import add_options, parse_flags
from covey.cli.precompile import precompile
from covey.cli.signals import exit_on_signal
from covey.errors import InputError
from covey.explain.run_options import (
    ASSIGNMENT_OPTIONS,
    CLUSTERING_OPTIONS,
    METHOD_OPTIONS,
    OPTIONS,
    OUTPUT_OPTIONS,
    READ_OPTIONS,
    TRANSACTION_OPTIONS,
    select_options,
)

app = typer.Typer(
    help="Find the clusters in a table, test whether they are real, and assign new rows to them.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(learn.app, name="learn")
FileArgument = Annotated[
    str, typer.Argument(help="CSV, Excel, Parquet, JSON Lines, .npy, a directory of texts, or -.")
]
ModelArgument = Annotated[str, typer.Argument(help="The model.covey of an earlier run.")]


@app.callback(invoke_without_command=True)
def _print_version(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"covey {covey.__version__}")


@app.command()
@add_options(
    *CLUSTERING_OPTIONS, *OUTPUT_OPTIONS, *READ_OPTIONS, *TRANSACTION_OPTIONS, *METHOD_OPTIONS
)
@exit_on_signal()
def cluster(file: FileArgument, **flags: Any) -> None:
    """Find the clusters in FILE, and write its labels, a report and a model."""

    def cluster_file(trace: bool = False, **options: Any) -> Any:
        run_clustering = _import_public_name("cluster")
        from covey.explain.run_config import parse_k
        from covey.workflow.model_builder import validate_explainable

        if "k" in options:
            k = options["k"] = parse_k(options["k"])
            validate_explainable(k[-1] if isinstance(k, range) else k)
        if not trace:
            return run_clustering(file, **options)
        from covey.cli.trace_output import cluster_with_trace

        return cluster_with_trace(file, options, to_stderr=bool(flags["json"]))

    _run_and_write(cluster_file, f"{_get_stem(file)}-groups", [file], flags)


@app.command()
@add_options(*OUTPUT_OPTIONS, *READ_OPTIONS, *ASSIGNMENT_OPTIONS, OPTIONS["text_encoder"])
@exit_on_signal()
def assign(model: ModelArgument, file: FileArgument, **flags: Any) -> None:
    """Assign the rows of FILE to the clusters of an earlier run."""

    def assign_file(**read_options: Any) -> Any:
        return _import_public_name("load")(model).assign(file, **read_options)

    _run_and_write(
        assign_file, f"{_get_stem(file)}-assigned", [model, file], flags, is_fitted=False
    )


@app.command()
@add_options(
    *(
        option
        for options in (
            *(CLUSTERING_OPTIONS, OUTPUT_OPTIONS, READ_OPTIONS),
            *(TRANSACTION_OPTIONS, METHOD_OPTIONS),
        )
        for option in options
        if option.name not in ("like", "earlier", "id_column", "height", "start", "trace")
    )
)
@exit_on_signal()
def compare(file: FileArgument, **flags: Any) -> None:
    """Compare clusterings of FILE side by side, as in -k 3-8 --method kmeans,ward."""
    from covey.cli.comparison_output import print_comparison

    def compare_file(**options: Any) -> Any:
        return _import_public_name("compare_clusterings")(file, **options)

    _run_and_write(compare_file, f"{_get_stem(file)}-compared", [file], flags, print_comparison)


app.command()(edit.edit)
app.command()(edit.rename)
app.command("app")(serve_app)
app.command()(precompile)


@app.command()
@add_options(OPTIONS["out"], OPTIONS["overwrite"], OPTIONS["json"])
@exit_on_signal()
def demo(
    rows: Annotated[int, typer.Option(min=50, max=20_000_000, help="How many customers.")] = 5000,
    **flags: Any,
) -> None:
    """Generate a synthetic table of customers, and cluster it."""
    from tempfile import TemporaryDirectory

    from covey.table.demo_data import write_customers

    stdio.print_stderr(f"This table is synthetic: {rows:,} customers of a made-up shop.")
    with TemporaryDirectory() as directory:
        write_customers(path := Path(directory, "synthetic-customers.csv"), rows)
        _run_and_write(lambda: covey.cluster(path, describe=["churned"]), "covey-demo", [], flags)


def main() -> None:
    """Run the command line. Input, file and memory errors exit with status 2."""
    stdio.configure_streams()
    gc.set_threshold(100_000)  # JIT compilation allocates many objects and little garbage.
    # An idle OpenBLAS thread spins for 2 to this power of cycles: by default 26, or 30 ms.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    atexit.register(gc.freeze)  # Skips the slow final collection.
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        stdio.print_stderr(f"covey: {_format_error(error)}")
        stdio.flush_stream(sys.stdout)
        sys.exit(2)


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows, columns or clusters, or pass --memory."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.strerror}. Free some space, or set --out and TMPDIR to another disk."
    return str(error)


def _import_public_name(name: str) -> Any:
    """Import `covey.<name>` with garbage collection paused: imports create no garbage."""
    gc.disable()
    try:
        return getattr(covey, name)
    finally:
        gc.freeze()
        gc.enable()


def _get_stem(file: str) -> str:
    return "covey" if file == "-" else Path(file).resolve().name.lstrip(".").split(".")[0]


def _run_and_write(
    compute_result: Callable[..., Any],
    default_name: str,
    inputs: list[str],
    flags: dict[str, Any],
    print_result: Callable[[Any, Path], None] | None = None,
    is_fitted: bool = True,
) -> None:
    """Validate the output directory, compute and write the result, and print its summary.

    `compute_result` receives every option except the output options. `default_name` is the name
    of the output directory if --out is not set. `is_fitted` is False if it only applies a model.
    """
    from covey.cli.compile_worker import AUTOMATIC_SETS, FIXED_METHOD_SETS
    from covey.cli.progress import show_progress
    from covey.io import atomic_write

    keywords = parse_flags(flags)
    write_options = select_options(keywords, "output")
    options = {name: value for name, value in keywords.items() if name not in write_options}
    print_json, out = write_options.pop("json", False), write_options.pop("out", None)
    directory = Path(out) if out else atomic_write.find_unused_path(default_name)
    atomic_write.validate_output_directory(
        directory, write_options.get("overwrite", False), [*inputs, write_options.get("earlier")]
    )
    atomic_write.validate_label_format(write_options.get("format", "csv"))
    is_automatic = options.get("method", "auto").lower() == "auto"
    kernel_sets = AUTOMATIC_SETS if is_automatic else FIXED_METHOD_SETS
    with show_progress(kernel_sets if is_fitted else ()):
        result = compute_result(**options)
        summary = result.write(directory, **write_options)
    if print_json:
        print(json.dumps(summary, indent=1), flush=True)
    elif print_result:
        print_result(summary, directory)
    else:
        from covey.cli.summary_output import print_summary

        print_summary(summary, directory, result)
