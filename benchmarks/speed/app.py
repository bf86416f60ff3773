"""An edit in `covey app`, from the request to the rendered overview, through the worker process."""

import atexit
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Benchmark


class AppResult:
    """A session with the automatic result of a customer table, shown as the page would show it."""

    def __init__(self, size, seed):
        from covey.table.demo_data import write_customers
        from tests.app.client import get_reference, start_client

        atexit.register((stack := ExitStack()).close)
        directory = Path(stack.enter_context(TemporaryDirectory()))
        write_customers(path := directory / "customers.csv", max(200, int(100_000 * size)), seed)
        self.client = stack.enter_context(start_client(directory))
        table = self.client.open_file(path.read_bytes())
        self.page = self.client.run_job("run", table, changes={"describe": ["churned"]})
        self.client.call_api("details", **get_reference(self.page))
        self.max_seconds = {}  # By edit, over all repeats.


def run_edits(data):
    """Rename, split the largest cluster, merge two, and undo all three."""
    client, page = data.client, data.page
    # A new name in each repeat keeps the worker from answering out of its cache.
    edits = [{"rename": {"0": str(time.time_ns())}}, {"split": 0, "k": 2}, {"merge": [0, 1]}]
    for edit in edits:
        start_time, name = time.perf_counter(), next(iter(edit))
        page = client.run_job("edit", page, **edit)
        seconds = time.perf_counter() - start_time
        data.max_seconds[name] = max(seconds, data.max_seconds.get(name, 0))
    for _ in edits:
        client.call_api("history", id=page["id"], version=page["version"], offset=-1)
        page = client.get_page(page["id"])


def format_slowest_edits(data, _):
    return "slowest: " + ", ".join(
        f"{name} {value:.2f} s" for name, value in data.max_seconds.items()
    )


BENCHMARKS = [
    Benchmark("app, three edits of 100k", AppResult, {"covey": run_edits}, format_slowest_edits)
]
