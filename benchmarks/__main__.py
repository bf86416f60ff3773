"""Benchmark Covey against baseline libraries, each in its own process."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

from benchmarks.harness import load_benchmarks, measure_implementation
from covey.compute.threads import get_thread_count

THREAD_VARIABLES = ("COVEY_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def measure_in_subprocess(*arguments, thread_count=None):
    """Run `measure_implementation` in a new process, limited to `thread_count` threads if given."""
    environment = dict.fromkeys(THREAD_VARIABLES if thread_count else (), str(thread_count))
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        return process.submit(measure_implementation, *arguments).result()


def measure_thread_gain(benchmark, size, seed, default_seconds):
    """Return Covey's time on one thread divided by its time on two."""
    one_thread_seconds, two_thread_seconds = (
        default_seconds
        if count == get_thread_count()
        else measure_in_subprocess(benchmark.name, "covey", size, seed, thread_count=count)[0]
        for count in (1, 2)
    )
    return one_thread_seconds / two_thread_seconds


def run_benchmark(benchmark, implementations, size, seed, report_thread_gain):
    print(f"{benchmark.name}")
    seconds = {}
    for implementation in implementations:
        try:
            measurement = measure_in_subprocess(benchmark.name, implementation, size, seed)
        except ImportError as error:
            print(f"  {implementation:<22} not installed ({error.name})")
            continue
        seconds[implementation], peak, quality = measurement
        summary = quality if isinstance(quality, str) else f"{quality:.7g}"
        print(
            f"  {implementation:<22}{seconds[implementation]:10.4f} s{peak:8.0f} MB   {summary}",
            flush=True,
        )
    covey_seconds = seconds.pop("covey", None)
    if covey_seconds and seconds:
        fastest = min(seconds, key=seconds.get)
        ratio = seconds[fastest] / covey_seconds
        print(f"  {ratio:.3g}x {fastest}", flush=True)
    if covey_seconds and report_thread_gain:
        gain = measure_thread_gain(benchmark, size, seed, covey_seconds)
        print(f"  {gain:.2f}x from one thread to two", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="run the benchmarks whose names contain any of these"
    )
    parser.add_argument("--only", help="comma-separated implementations, such as covey")
    parser.add_argument("--size", type=float, default=1, help="multiply the rows by this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--thread-gain",
        action=argparse.BooleanOptionalAction,
        default=get_thread_count() > 1,
        help="report Covey's gain from one thread to two (default: unless limited to one thread)",
    )
    options = parser.parse_args()
    for name, benchmark in load_benchmarks().items():
        if not options.names or any(part in name for part in options.names):
            requested = options.only.split(",") if options.only else benchmark.implementations
            run_benchmark(
                benchmark,
                [c for c in benchmark.implementations if c in requested],
                options.size,
                options.seed,
                options.thread_gain,
            )


if __name__ == "__main__":
    main()
