"""The timing of one implementation on one table, in that implementation's worker process."""

import contextlib
import functools
import os
import signal
import sys
import time
import warnings
from typing import NamedTuple

from benchmarks.sweep.case import load_cases
from benchmarks.sweep.tables import TABLES

# A step is repeated until it has taken the first, and runs only once if that takes the second.
MIN_TOTAL_SECONDS, MAX_REPEATED_SECONDS = 0.03, 0.25
_IDLE_POLL_SECONDS, _MAX_IDLE_POLLS = 0.002, 150


class Timing(NamedTuple):
    seconds: float
    timed_out: bool  # If so, `seconds` is a lower bound.


class StepTimeout(BaseException):
    """Not an Exception, so that a baseline's own handlers do not catch it."""


def measure_steps(case_name, implementation, table_name, timeouts, use_cpu_time):
    """Return the best warm `Timing` of each step. `timeouts` has seconds by step, or is empty."""
    warnings.simplefilter("ignore")
    case = load_cases()[case_name]
    table = _generate_table(table_name, case.row_count, case.max_rows)
    steps = case.implementations[implementation](table) if table else {}
    if steps and case.interface != "command":
        _warm_up(case_name, implementation)
    timings = {}
    for step, function in steps.items():
        # Later steps need the fitted model, so only the last step is interrupted.
        timeout = timeouts.get(step, 0) if step == [*steps][-1] else 0
        try:
            timings[step] = _measure_function(function, timeout, use_cpu_time)
        except Exception as error:
            if implementation == "covey":
                raise
            print(f"{implementation} failed at {case_name}, {step}, {table_name}: {error!r:.80}")
    _wait_until_idle()
    return timings


@functools.lru_cache(maxsize=len(TABLES))
def _generate_table(name, row_count, max_rows):
    return TABLES[name](row_count, max_rows)


@functools.cache
def _warm_up(case_name, implementation):
    """Run a case on a small table, so that imports and compilation are not timed."""
    with contextlib.suppress(Exception):  # A case need not support that table.
        prepare_steps = load_cases()[case_name].implementations[implementation]
        for function in prepare_steps(TABLES["100 rows"]()).values():
            function()


def _read_cpu_time():
    usage = os.times()
    return time.process_time() + usage.children_user + usage.children_system


def _measure_function(function, timeout, use_cpu_time):
    read_clock, times = _read_cpu_time if use_cpu_time else time.perf_counter, []
    is_warm, module_count = False, len(sys.modules)
    while len(times) < 2 or sum(times) < MIN_TOTAL_SECONDS:
        with _record_compilations() as events:
            start_time = read_clock()
            try:
                with _raise_after(timeout, use_cpu_time):
                    function()
            except StepTimeout:
                return Timing(read_clock() - start_time, timed_out=True)
            seconds = read_clock() - start_time
        if not is_warm and (events or len(sys.modules) > module_count):
            is_warm = True  # That run included a compilation or an import.
            continue
        times.append(seconds)
        timeout = 0
        if times[0] > MAX_REPEATED_SECONDS:
            break
    return Timing(min(times), timed_out=False)


@contextlib.contextmanager
def _record_compilations():
    """Yield a list that gets an event whenever Numba compiles or loads a kernel."""
    if "numba" not in sys.modules:
        yield []
        return
    from numba.core.event import install_recorder

    with install_recorder("numba:compiler_lock") as recorder:
        yield recorder.buffer


@contextlib.contextmanager
def _raise_after(seconds, use_cpu_time):
    """Raise StepTimeout after `seconds`, once control is in Python. 0 sets no timeout."""

    def raise_timeout(*_):
        raise StepTimeout

    if not seconds:
        yield
        return
    timer = signal.ITIMER_PROF if use_cpu_time else signal.ITIMER_REAL
    signal.signal(signal.SIGPROF if use_cpu_time else signal.SIGALRM, raise_timeout)
    signal.setitimer(timer, seconds)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)


def _wait_until_idle():
    """Wait for spinning BLAS and OpenMP threads, which would slow the next implementation."""
    for _ in range(_MAX_IDLE_POLLS):
        start_time = time.process_time()
        time.sleep(_IDLE_POLL_SECONDS)
        if time.process_time() - start_time < _IDLE_POLL_SECONDS / 4:
            return
