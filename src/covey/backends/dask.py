"""Distributed back end on Dask. Blocks stay on the workers; only functions and sums are sent.

If a worker is lost, Dask rebuilds its blocks from their source, with empty caches.
"""

import pickle
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from typing import Any

from covey import __version__
from covey.backends.base import Block, MemoryBlocks, sum_results
from covey.compute import threads
from covey.errors import InputError

try:
    import cloudpickle
    import dask
    from dask.base import get_scheduler
    from dask.delayed import Delayed, delayed
except ImportError:
    raise InputError(
        "Dask is not installed. In Covey's directory, run: pip install '.[dask]'"
    ) from None

_FAN_IN = 16  # Results summed by one reduction task.
_MIN_TASKS, _MAX_PARTITIONS_PER_TASK = 64, 16
_CONNECT_TIMEOUT_SECONDS, _WORKER_TIMEOUT_SECONDS = 10, 120


class DaskWorkers:
    """The workers of `client`, or of Dask's current scheduler. A partition may be a `Delayed`."""

    def __init__(self, client: Any = None) -> None:
        validate_cluster_versions(client)
        self._client = client

    def map[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> list[Result]:
        return [
            result
            for results in self._compute_tasks(_build_tasks(list, function, partitions))
            for result in results
        ]

    def map_sum[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> Result:
        tasks = _build_tasks(sum_results, function, partitions)
        while len(tasks) > _FAN_IN:
            tasks = [
                delayed(sum_results)(tasks[start:stop])
                for start, stop in threads.split_range(len(tasks), _FAN_IN)
            ]
        return sum_results(self._compute_tasks(tasks))

    def persist_blocks(
        self, make_blocks: Callable[[Any], MemoryBlocks], partitions: Sequence[Any]
    ) -> DaskBlocks:
        batches = [
            delayed(_BlockBatch)(index, block_lists)
            for index, block_lists in enumerate(_build_tasks(list, make_blocks, partitions))
        ]
        return DaskBlocks(self, dask.persist(*batches, scheduler=self._client))

    def _compute_tasks(self, tasks: list[Delayed]) -> Sequence[Any]:
        try:
            return dask.compute(*tasks, scheduler=self._client)
        except Exception as error:
            if not type(error).__module__.startswith("distributed."):
                raise
            raise OSError(f"Dask could not finish the computation. {error}") from error


class DaskBlocks:
    """Blocks persisted in the memory of Dask workers."""

    def __init__(self, workers: DaskWorkers, batches: Sequence[Delayed]) -> None:
        self._workers, self._batches = workers, batches

    def map[Result](self, function: Callable[[Block], Result]) -> list[Result]:
        batch_results = self._workers.map(
            lambda batch: threads.map_items(function, batch.blocks), self._batches
        )
        return [result for results in batch_results for result in results]

    def map_sum[Result](self, function: Callable[[Block], Result]) -> Result:
        return self._workers.map_sum(
            lambda batch: sum_results(threads.map_items(function, batch.blocks)), self._batches
        )


class _BlockBatch:
    """The blocks of one task."""

    def __init__(self, batch_index: int, block_lists: list[MemoryBlocks]) -> None:
        self.blocks = [block for collection in block_lists for block in collection.blocks]
        for index, block in enumerate(self.blocks):
            block.block_id = batch_index, index

    def __sizeof__(self) -> int:
        """Report the data size, which Dask uses to decide what to transfer and what to spill."""
        return sum(block.rows.nbytes for block in self.blocks)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "blocks": [Block(block.rows, block.weights, block.block_id) for block in self.blocks]
        }


def _build_tasks(
    combine: Callable[[Any], Any], function: Callable[[Any], Any], partitions: Sequence[Any]
) -> list[Delayed]:
    """Build one task per Dask partition, or per batch of file chunks to cut scheduler load."""
    run_task = delayed(
        partial(_run_task, __version__, combine, cloudpickle.dumps(function)), traverse=False
    )
    if isinstance(partitions[0], Delayed):
        return [run_task([partition]) for partition in partitions]
    batch_size = min(max(1, len(partitions) // _MIN_TASKS), _MAX_PARTITIONS_PER_TASK)
    return [
        run_task(delayed(partitions[start:stop], traverse=False))
        for start, stop in threads.split_range(len(partitions), batch_size)
    ]


def _run_task(
    client_version: str,
    combine: Callable[[Any], Any],
    pickled_function: bytes,
    partitions: Sequence[Any],
) -> Any:
    _validate_version("worker", __version__, client_version)  # It may have joined during the run.
    return combine(map(pickle.loads(pickled_function), partitions))


def connect_workers(address: str, memory_bytes: int) -> DaskWorkers:
    """Connect to the scheduler at `address`, or start a loopback cluster if it is "local".

    The connection is closed when the returned workers are garbage-collected.
    """
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--dask requires the distributed package: pip install distributed"
        ) from None
    from covey.backends.local_cluster import start_local_cluster

    with ExitStack() as exit_stack:
        target: Any = address
        if address == "local":
            target = exit_stack.enter_context(
                start_local_cluster(memory_bytes, _WORKER_TIMEOUT_SECONDS)
            )
        try:
            client = Client(target, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            exit_stack.callback(client.close)
            client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with workers answers at {address} ({error}). "
                "Check the address, or pass --dask local."
            ) from None
        workers = DaskWorkers(client)
        weakref.finalize(workers, exit_stack.pop_all().close)
    return workers


def validate_cluster_versions(client: Any = None) -> None:
    """Raise InputError unless the scheduler and all workers have this version of Covey.

    `client` defaults to Dask's current one. The scheduler needs Covey to deserialize task graphs.
    """
    client = getattr(get_scheduler(scheduler=client), "__self__", None)
    if not hasattr(client, "run_on_scheduler"):  # A single-machine scheduler.
        return
    # A standard-library function, which a process without Covey can deserialize.
    get_version = partial(resolve_name, "covey:__version__")
    try:
        scheduler_version = client.run_on_scheduler(get_version)
    except ImportError as error:
        scheduler_version = error
    _validate_version(f"scheduler at {client.scheduler.address}", scheduler_version, __version__)
    for address, version in client.run(get_version, on_error="return").items():
        _validate_version(f"worker at {address}", version, __version__)


def _validate_version(process_name: str, version: str | Exception, expected_version: str) -> None:
    if version != expected_version:
        cause = (
            f"has Covey {version}"
            if isinstance(version, str)
            else f"cannot import Covey ({version})"
        )
        raise InputError(
            f"The Dask {process_name} {cause}. Install Covey {expected_version}, the client's "
            "version, on the scheduler and every worker, and restart them."
        )
