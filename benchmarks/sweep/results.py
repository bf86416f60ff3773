"""The sweep's results file, with one JSON line per case and table, and its summary."""

import json
import statistics
from pathlib import Path
from typing import NamedTuple

SLOW_SECONDS = 0.01


class Speedup(NamedTuple):
    """The time of the fastest baseline divided by Covey's, for one step."""

    ratio: float
    covey_seconds: float
    description: str
    interface: str
    is_lower_bound: bool  # Whether that baseline timed out.


def read_results(path):
    """Return the last record of each (case, table) in the file, which may be None or absent."""
    lines = Path(path).read_text().splitlines() if path and Path(path).exists() else []
    return {(record["case"], record["table"]): record for record in map(json.loads, lines)}


def append_result(path, record):
    with Path(path).open("a") as file:
        print(json.dumps(record), file=file)


def compute_speedups(record):
    """Yield a `Speedup` for each step of a record that has a baseline."""
    baselines = dict(record["timings"])
    for step, (covey_seconds, _) in baselines.pop("covey").items():
        if timings := [(*steps[step], name) for name, steps in baselines.items() if step in steps]:
            seconds, timed_out, baseline = min(timings)
            description = f"{record['case']}, {step}, {record['table']}  [{baseline}]"
            yield Speedup(
                seconds / covey_seconds, covey_seconds, description, record["interface"], timed_out
            )


def print_summary(records):
    """Print every speedup in increasing order, then the counts for each interface."""
    speedups = sorted(speedup for record in records for speedup in compute_speedups(record))
    for ratio, seconds, description, _, is_lower_bound in speedups:
        print(f"{'>' * is_lower_bound + f'{ratio:.2f}':>9}x {seconds:10.5f} s  {description}")
    for interface in sorted({speedup.interface for speedup in speedups}):
        selected = [speedup for speedup in speedups if speedup.interface == interface]
        slower = [speedup for speedup in selected if speedup.ratio < 1]
        print(
            f"{interface}: {len(selected)} cases, "
            f"median {statistics.median(speedup.ratio for speedup in selected):.1f}x, "
            f"{sum(speedup.ratio < 2 for speedup in selected)} under 2x, {len(slower)} slower, "
            f"{sum(speedup.covey_seconds > SLOW_SECONDS for speedup in slower)} of them over "
            f"{SLOW_SECONDS * 1000:.0f} ms"
        )
