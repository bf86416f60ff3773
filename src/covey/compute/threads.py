"""The shared thread pool, and the limit on BLAS threads.

Work is split independently of the thread count, so results do not depend on it.
"""

import contextvars
import functools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from covey.errors import InputError

_MAX_THREADS = 256
_executor: ThreadPoolExecutor
_thread_state = threading.local()


def _start_executor() -> None:
    global _executor
    _executor = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="covey")


_start_executor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_executor)  # Threads do not survive a fork.


def get_thread_count() -> int:
    """Return COVEY_THREADS, else OMP_NUM_THREADS (set in joblib workers), else the usable CPUs."""
    if setting := os.environ.get("COVEY_THREADS"):
        if not setting.isdigit() or int(setting) < 1:
            raise InputError(f"COVEY_THREADS must be an integer >= 1, not {setting!r}.")
        return int(setting)
    if (openmp_setting := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(openmp_setting))
    return math.ceil(min(os.process_cpu_count() or 1, _read_cpu_quota()))


@functools.cache
def _read_cpu_quota() -> float:
    """Return the CPUs that the process's cgroups or Windows job object allow, or infinity."""
    import proclimits

    return proclimits.get_cpu_limit() or math.inf


def can_run_parallel() -> bool:
    """Return whether `map_items`, called from this thread, would use other threads."""
    return not getattr(_thread_state, "busy", False) and get_thread_count() > 1


def map_items[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `[function(item) for item in items]`, in parallel. Nested calls run serially."""
    if len(items) < 2 or not can_run_parallel():
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = deque(range(len(items)))

    def process_pending() -> None:
        _thread_state.busy = True
        try:
            while True:
                try:
                    index = pending.popleft()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            # After an exception or Ctrl-C, other threads take no more items.
            pending.clear()
            _thread_state.busy = False

    futures = [
        _executor.submit(contextvars.copy_context().run, process_pending)
        for _ in range(min(get_thread_count(), len(items)) - 1)
    ]
    process_pending()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def split_range(count: int, span_size: int) -> list[tuple[int, int]]:
    """Split `range(count)` into (start, stop) spans of at most `span_size`."""
    return [(start, min(start + span_size, count)) for start in range(0, count, span_size)]


def map_spans[Result](
    function: Callable[[int, int], Result], count: int, span_size: int
) -> list[Result]:
    """Return `function(start, stop)` for each span of `split_range`, in parallel."""
    return map_items(lambda span: function(*span), split_range(count, span_size))


_blas_lock = threading.Lock()
_blas_limit_depth = 0
_blas_limiter: Any

if hasattr(os, "register_at_fork"):  # A forked child must not inherit a held lock.
    os.register_at_fork(
        before=_blas_lock.acquire,
        after_in_parent=_blas_lock.release,
        after_in_child=_blas_lock.release,
    )


@contextmanager
def limit_blas_threads(enabled: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread, for use on pool threads or for reproducible rounding.

    The limit is process-wide, so it is reference-counted: the first entry sets it and the last exit
    restores it.
    """
    global _blas_limit_depth, _blas_limiter
    if not enabled:
        yield
        return
    with _blas_lock:
        if not _blas_limit_depth:
            _blas_limiter = _get_threadpool_controller(len(sys.modules)).limit(
                limits=1, user_api="blas"
            )
        _blas_limit_depth += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limit_depth -= 1
            if not _blas_limit_depth:
                _blas_limiter.restore_original_limits()


@functools.lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> Any:
    """Return a controller, cached on `module_count`.

    Scanning for libraries takes milliseconds, and only an import can load a new one.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
