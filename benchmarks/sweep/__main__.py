"""Time every method on many input types, and list the speedups over the fastest baseline.

A command is timed only once, so fill the kernel cache with `covey precompile` first.
"""

import argparse
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.sweep.case import load_cases
from benchmarks.sweep.results import append_result, compute_speedups, print_summary, read_results
from benchmarks.sweep.tables import TABLES
from benchmarks.sweep.timing import measure_steps

# Restricts Numba, NumPy, OpenBLAS, faiss and MKL to AVX2 instructions.
WITHOUT_AVX512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# A baseline is interrupted after these seconds plus a multiple of Covey's time, or plus the time
# of a faster baseline.
MIN_TIMEOUT_SECONDS, TIMEOUT_RATIO = 0.05, 3


class WorkerProcesses:
    """One process for each implementation, which later cases reuse."""

    def __init__(self):
        self._executors = {}

    def measure_table(self, case, implementations, table, use_cpu_time):
        """Return the timings by implementation and step."""
        self._close_unused([*implementations, "scikit-learn"])
        timings, timeouts = {}, {}
        for name in sorted(implementations, key=lambda name: name != "covey"):
            if name not in self._executors:
                self._executors[name] = ProcessPoolExecutor(1, get_context("spawn"))
            arguments = case.name, name, table, timeouts, use_cpu_time
            try:
                timings[name] = self._executors[name].submit(measure_steps, *arguments).result()
            except ImportError as error:
                print(f"{name} is not installed ({error.name})")
            ratio = TIMEOUT_RATIO if name == "covey" else 1
            for step, timing in timings.get(name, {}).items():
                timeout = MIN_TIMEOUT_SECONDS + ratio * timing.seconds
                timeouts[step] = min(timeout, timeouts.get(step, timeout))
        return timings

    def _close_unused(self, used_names):
        for name in self._executors.keys() - used_names:
            self._executors.pop(name).shutdown()


def parse_options():
    parser = argparse.ArgumentParser(prog="./run sweep", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="run the cases whose names contain any of these")
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    add("--interface", choices=["estimator", "call", "command"])
    add("--only", help="comma-separated baselines; covey always runs")
    add("--no-avx512", action="store_true", help="as on a processor with AVX2")
    add("--cpu-time", action="store_true", help="compare CPU time, for one thread of a busy host")
    add("--results", metavar="FILE", help="append to this file, and skip the cases that it has")
    add("--rerun-below", type=float, default=0, metavar="RATIO", help="rerun these from FILE")
    add("--max-seconds", type=float, default=math.inf, help="start no case after this long")
    return parser.parse_args()


def list_selected_inputs(options):
    """Return the (case, table name) pairs that `options` select."""
    return [
        (case, table)
        for name, case in load_cases().items()
        if not options.names or any(part in name for part in options.names)
        if options.interface in (None, case.interface)
        for table in options.tables
        if table not in case.excluded_tables
    ]


def main():
    options = parse_options()
    if options.no_avx512:
        os.environ.update(WITHOUT_AVX512)
    deadline, workers = time.monotonic() + options.max_seconds, WorkerProcesses()
    saved_records, records, skipped_count = read_results(options.results), [], 0
    for case, table in list_selected_inputs(options):
        record = saved_records.get((case.name, table))
        is_pending = not record or any(
            speedup.ratio < options.rerun_below for speedup in compute_speedups(record)
        )
        if is_pending and time.monotonic() > deadline:
            skipped_count += 1
        elif is_pending:
            requested = options.only.split(",") if options.only else case.implementations
            names = [name for name in case.implementations if name in ("covey", *requested)]
            timings = workers.measure_table(case, names, table, options.cpu_time)
            record = {"case": case.name, "table": table, "interface": case.interface}
            record["timings"] = timings
            if options.results:
                append_result(options.results, record)
        if record:
            records.append(record)
    print_summary(records)
    if skipped_count:
        print(f"{skipped_count} inputs were not run, because of --max-seconds.")


if __name__ == "__main__":
    main()
