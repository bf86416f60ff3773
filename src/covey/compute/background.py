"""Overlap of a task that releases the GIL with the caller's own work."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from covey.compute import progress, threads


class _TaskListener(progress.ProgressListener):
    """Cancels the task at its next progress event. The display follows the caller's stages."""

    def __init__(self) -> None:
        self.is_cancelled, self._caller_context = False, contextvars.copy_context()

    def on_progress(self, completed: float, total: float) -> None:
        if self.is_cancelled:
            raise CancelledError

    def on_compile(self) -> None:
        self._caller_context.copy().run(progress.report_compile)


@contextmanager
def run_in_background(task: Callable[[], object], enabled: bool = True) -> Iterator[None]:
    """Run `task` beside the block, and wait for it. With one thread, run it before the block.

    If the block raises, `task` is cancelled at its next `progress.report_progress`. BLAS is limited
    to one thread throughout, since the limit is process-wide and could change rounding midway.
    """
    with threads.limit_blas_threads():
        if not (enabled and threads.can_run_parallel()):
            task()
            yield
            return
        listener = _TaskListener()
        with progress.use_listener(listener):
            context = contextvars.copy_context()
        with ThreadPoolExecutor(1, thread_name_prefix="covey") as executor:
            future = executor.submit(context.run, task)
            try:
                yield
                future.result()
            finally:
                listener.is_cancelled = True
