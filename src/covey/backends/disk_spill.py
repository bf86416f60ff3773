"""Single-machine back end: few partitions in memory, blocks spilled to disk between iterations."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from covey.backends.base import Block, MemoryBlocks, sum_results
from covey.backends.spill_file import SpillEntry, SpillFile
from covey.compute import progress, threads

_PARTITIONS_PER_THREAD = 8  # Bounds the number of results that await summation.


class ThreadWorkers:
    """Workers that hold at most `max_concurrency` partitions in memory at a time."""

    def __init__(self, max_concurrency: int) -> None:
        self._max_concurrency = max_concurrency

    def map[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> list[Result]:
        return list(self._iter_results(function, partitions))

    def map_sum[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> Result:
        return sum_results(self._iter_results(function, partitions))

    def persist_blocks(
        self, make_blocks: Callable[[Any], MemoryBlocks], partitions: Sequence[Any]
    ) -> SpilledBlocks:
        return SpilledBlocks(self, make_blocks, partitions)

    def _iter_results[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> Iterator[Result]:
        semaphore = threading.Semaphore(self._max_concurrency)

        def run_limited(partition: Any) -> Result:
            with semaphore, progress.use_listener(progress.ProgressListener()):
                return function(partition)

        for start, stop in threads.split_range(
            len(partitions), _PARTITIONS_PER_THREAD * self._max_concurrency
        ):
            yield from threads.map_items(run_limited, partitions[start:stop])
            progress.report_progress(stop, len(partitions))


class SpilledBlocks:
    """Blocks in a temporary file, which are memory-mapped for each iteration."""

    def __init__(
        self,
        workers: ThreadWorkers,
        make_blocks: Callable[[Any], MemoryBlocks],
        partitions: Sequence[Any],
    ) -> None:
        self._file, self._workers = SpillFile("preprocessed rows"), workers
        self._partitions = workers.map(
            lambda index: self._write_partition(index, make_blocks(partitions[index]).blocks),
            range(len(partitions)),
        )

    def map[Result](self, function: Callable[[Block], Result]) -> list[Result]:
        partition_results = self._workers.map(
            lambda partition: list(map(function, self._file.read(partition))), self._partitions
        )
        return [result for results in partition_results for result in results]

    def map_sum[Result](self, function: Callable[[Block], Result]) -> Result:
        return self._workers.map_sum(
            lambda partition: sum_results(map(function, self._file.read(partition))),
            self._partitions,
        )

    def _write_partition(self, partition_index: int, blocks: list[Block]) -> SpillEntry:
        return self._file.write(
            [
                Block(block.rows, block.weights, (partition_index, block.block_id[1]), False)
                for block in blocks
            ]
        )
