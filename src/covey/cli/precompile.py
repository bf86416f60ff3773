"""`covey precompile`: fill the kernel cache by running each method on small generated tables."""

import contextlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from covey.cli.signals import exit_on_signal
from covey.errors import InputError
from covey.methods.registry import METHODS, get_method

# Kernels are specialized by dtype, and different ones serve few or many rows and columns.
_SHAPES = ((300, 2), (6000, 3), (6000, 40))
_CUSTOMER_COUNTS = (300, 30_000)
_MAX_OPTIMAL_ROWS, _CLUSTER_COUNT = 12, 3


@exit_on_signal()
def precompile(
    method: Annotated[
        str, typer.Option(metavar="A,B", help="Compile only these methods, or auto.")
    ] = "",
) -> None:
    """Compile and cache every method now, as when building a container image."""
    import multiprocessing

    from covey.compute import threads

    names = [name.strip() for name in method.split(",")] if method else ["auto", *METHODS]
    names = [name if name == "auto" else get_method(name).name for name in names]
    # Numba compiles on one thread, so parallel compilation requires processes.
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(len(names), threads.get_thread_count())) as pool:
        compiled_names = pool.imap_unordered(compile_method, names)
        compile_text_kernels()
        for name in compiled_names:
            print(f"Compiled {name}.", flush=True)


def compile_text_kernels() -> None:
    """Read and write a CSV file that is too large for the interpreted loops of `cell_kernels`."""
    from covey.table.demo_data import write_customers
    from covey.table.load import load_table
    from covey.table.write import write_labels

    with TemporaryDirectory() as directory:
        write_customers(path := Path(directory, "customers.csv"), max(_CUSTOMER_COUNTS))
        write_labels(load_table(path), {}, Path(directory, "labels.csv"))


def compile_method(name: str) -> str:
    """Cluster, write and assign generated tables with the method `name`, and return `name`."""
    import numpy as np

    import covey
    from covey.table.demo_data import write_customers

    rng = np.random.default_rng(0)
    k = _CLUSTER_COUNT if name != "auto" and get_method(name).requires_k else None
    max_rows = _MAX_OPTIMAL_ROWS if name == "optimal" else max(_CUSTOMER_COUNTS)
    with TemporaryDirectory() as directory:
        inputs: list[tuple[Any, bool]] = []
        for row_count in _CUSTOMER_COUNTS[: 1 + (name == "auto")]:
            write_customers(path := Path(directory, f"{row_count}.csv"), min(row_count, max_rows))
            inputs.append((path, True))
        for row_count, column_count in _SHAPES:
            centers = rng.normal(0, 6, (_CLUSTER_COUNT, column_count))
            rows = centers[np.arange(min(row_count, max_rows)) % _CLUSTER_COUNT]
            inputs.append((rows + rng.normal(size=rows.shape), True))
        inputs.append((inputs[-1][0].astype(np.float32), False))
        for index, (data, scale) in enumerate(inputs):
            with contextlib.suppress(InputError):  # A method need not suit every table.
                covey.cluster(data, k, name, scale).write(output := Path(directory, str(index)))
                covey.load(output / "model.covey").assign(data).summary()
    return name
