"""The interface between an iterative method and the storage of its rows.

A method's loop only maps a function over all blocks, and optionally sums the results.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from covey.compute import threads
from covey.compute.arrays import Floats


@dataclass
class Block:
    """A range of consecutive rows."""

    rows: Any
    weights: Floats | None
    # Unique within the table. Seeds the block's random draws.
    block_id: tuple[int, int] = (0, 0)
    # False if reloaded on every iteration, which makes caching useless.
    persistent: bool = True
    # Per-method state cached between iterations. A back end may clear it at any time.
    cache: dict[str, Any] = field(default_factory=dict)


class BlockCollection(Protocol):
    """All blocks of a table."""

    def map[Result](self, function: Callable[[Block], Result]) -> list[Result]:
        """Return the result of `function` for each block, in row order."""

    def map_sum[Result](self, function: Callable[[Block], Result]) -> Result:
        """Sum `function` over the blocks, in an order independent of threads and workers."""


class MemoryBlocks:
    """In-memory blocks, processed by the thread pool. `rows` is any object that can be sliced."""

    def __init__(self, rows: Any, weights: Floats | None, block_rows: int) -> None:
        # Sparse arrays have no len().
        row_count = rows.shape[0] if hasattr(rows, "shape") else len(rows)
        if 0 < row_count <= block_rows:  # Slicing sparse rows would copy them.
            self.blocks = [Block(rows, weights)]
            return
        self.blocks = [
            Block(rows[start:stop], None if weights is None else weights[start:stop], (0, start))
            for start, stop in threads.split_range(row_count, block_rows)
        ]

    def map[Result](self, function: Callable[[Block], Result]) -> list[Result]:
        return threads.map_items(function, self.blocks)

    def map_sum[Result](self, function: Callable[[Block], Result]) -> Result:
        return sum_results(self.map(function))


class Workers(Protocol):
    """Threads or machines that process the partitions of a larger-than-memory table."""

    def map[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> list[Result]:
        """Return the result of `function` for each partition, in order."""

    def map_sum[Result](
        self, function: Callable[[Any], Result], partitions: Sequence[Any]
    ) -> Result:
        """Sum `function` over the partitions, without holding all results in memory."""

    def persist_blocks(
        self, make_blocks: Callable[[Any], MemoryBlocks], partitions: Sequence[Any]
    ) -> BlockCollection:
        """Build the blocks of each partition, and store them for repeated iterations."""


def sum_results(results: Iterable[Any]) -> Any:
    """Sum `results` in order, skipping None, which is the sum of an empty partition."""
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else total + result
    return total
