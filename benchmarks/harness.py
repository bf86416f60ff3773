"""The definition of a benchmark, and the measurement of one implementation."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from benchmarks import speed

MIN_TOTAL_SECONDS = 2


@dataclass(frozen=True)
class Benchmark:
    name: str
    # generate_data(size, seed): the input, with its row count multiplied by `size`.
    generate_data: Callable[[float, int], Any]
    # Each takes the input, imports its own library and returns a result. "covey" is one of them.
    implementations: dict[str, Callable[[Any], Any]]
    # compute_quality(input, result): printed with the time, and not timed.
    compute_quality: Callable[[Any, Any], float | str]
    warm_up_size: float = 0.05


def load_benchmarks():
    modules = (import_module(f"benchmarks.speed.{m.name}") for m in iter_modules(speed.__path__))
    return {benchmark.name: benchmark for module in modules for benchmark in module.BENCHMARKS}


def measure_implementation(benchmark_name, implementation, size, seed):
    """Return the best warm time in seconds, the peak megabytes above warm-up, and the quality."""
    benchmark = load_benchmarks()[benchmark_name]
    run = benchmark.implementations[implementation]
    run(benchmark.generate_data(size * benchmark.warm_up_size, seed))
    data = benchmark.generate_data(size, seed)
    baseline_memory = _read_memory_megabytes("VmRSS", reset_peak=True)
    times, peak = [], None
    while not times or sum(times) < MIN_TOTAL_SECONDS:
        start_time = time.perf_counter()
        result = run(data)
        times.append(time.perf_counter() - start_time)
        if peak is None:
            # An implementation that runs a subprocess reports that process's peak.
            peak = getattr(
                result, "peak_megabytes", _read_memory_megabytes("VmHWM") - baseline_memory
            )
    return min(times), peak, benchmark.compute_quality(data, result)


def _read_memory_megabytes(field, reset_peak=False):
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    if reset_peak:
        Path("/proc/self/clear_refs").write_text("5")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
