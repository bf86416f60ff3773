"""The Dask cluster of `dask="local"`, on the loopback interface."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

from distributed import LocalCluster

from covey.compute import threads

_MIN_WORKER_BYTES = 1_000_000_000  # Dask kills a worker that exceeds its memory limit.
_POLL_SECONDS = 0.05
_LOOPBACK_HOST = "127.0.0.1"


@contextmanager
def start_local_cluster(memory_bytes: int, timeout_seconds: float) -> Iterator[Any]:
    """Run a scheduler in this process, and one worker process per thread.

    The workers start through Dask's command line. Those of `LocalCluster` import `__main__`, which
    reruns a script that has no main guard. They exit when the scheduler's process does.
    """
    worker_count = threads.get_thread_count()
    with (
        LocalCluster(
            n_workers=0,
            silence_logs=logging.ERROR,
            host=_LOOPBACK_HOST,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK_HOST}:0", "dashboard": False},
        ) as cluster,
        TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [
                *(sys.executable, "-P", "-m", "dask", "worker", cluster.scheduler_address),
                *(f"--nworkers={worker_count}", "--nthreads=1", f"--host={_LOOPBACK_HOST}"),
                f"--memory-limit={max(memory_bytes // worker_count, _MIN_WORKER_BYTES)}",
                f"--death-timeout={timeout_seconds}",
                *("--no-dashboard", f"--dashboard-address={_LOOPBACK_HOST}:0"),
            ],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        ) as process,
    ):
        try:
            deadline = time.monotonic() + timeout_seconds
            while len(cluster.scheduler.workers) < worker_count:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise OSError(f"The local Dask workers did not start:\n{log.read()[-1000:]}")
                time.sleep(_POLL_SECONDS)
            yield cluster
        finally:
            process.terminate()
