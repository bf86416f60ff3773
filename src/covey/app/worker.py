"""The process that does all computation, so that cancelling can kill it."""

import math
import os
import signal
import tempfile
import time
import traceback
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from threading import Event, Lock, Thread
from typing import Any

from covey.compute import progress
from covey.errors import InputError

_MIN_PROGRESS_INTERVAL_SECONDS = 0.1
_MIN_SHOWN_FRACTION = 0.05  # Below it, an indeterminate bar looks less stuck.
_MEMORY_ADVICE = "Close other programs, or use fewer rows or columns."


class JobCancelledError(Exception):
    """The user cancelled the job."""


@dataclass(eq=False)
class Job:
    """A request that the user can watch and cancel."""

    id: int
    title: str
    is_blocking: bool  # Whether the page is disabled while it runs.
    start_time: float = field(default_factory=time.monotonic)
    stage: str = ""
    fraction: float | None = None  # Of the stage.
    is_compiling: bool = False
    is_cancelled: bool = False
    error: str = ""
    outcome: dict[str, Any] = field(default_factory=dict)
    finished: Event = field(default_factory=Event)


class Worker:
    """Runs one function of `covey.app.tasks` at a time, in a subprocess."""

    def __init__(self, temp_directory: Path) -> None:
        self._temp_directory, self._is_closed = temp_directory, False
        self._call_lock, self._process_lock = Lock(), Lock()
        self._start_process()

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def call_task(self, job: Job | None, name: str, *arguments: object) -> Any:
        """Return the result of the task "module:function", and report its progress to `job`."""
        with self._call_lock:
            with self._process_lock:
                if self._is_closed or (job and job.is_cancelled):
                    raise JobCancelledError
                if not self._process.is_alive():
                    self._start_process()
                connection = self._connection
            try:
                connection.send((name, arguments))
                while (message := connection.recv())[0] == "progress":
                    if job:
                        vars(job).update(message[1])
            except EOFError, OSError:
                if connection is self._connection:
                    self.restart_process()
                if job and job.is_cancelled:
                    raise JobCancelledError from None
                raise InputError(
                    f"The computation was stopped, perhaps for lack of memory. {_MEMORY_ADVICE}"
                ) from None
        if message[0] == "error":
            raise InputError(message[1])
        return message[1]

    def restart_process(self) -> None:
        """Kill the running task. The next process starts now, to have its imports ready."""
        with self._process_lock:
            self._process.kill()
            self._process.join()
            if not self._is_closed:
                self._start_process()

    def close(self) -> None:
        self._is_closed = True
        self.restart_process()

    def _start_process(self) -> None:
        context = get_context("spawn")  # Forking a process that has threads is unsafe.
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_serve_tasks, args=(child_connection, self._temp_directory), daemon=True
        )
        with child_connection:
            self._process.start()


class _PipeListener(progress.ProgressListener):
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock, self._sent_time = connection, Lock(), 0.0
        self._fraction = 0.0  # Infinite once it has decreased within the stage.

    def on_stage(self, title: str) -> None:
        self._fraction = 0.0
        self._send_fields(stage=title, fraction=None)

    def on_progress(self, completed: float, total: float) -> None:
        # A stage that restarts its count consists of many fits, so its progress is unknown.
        fraction = float(min(completed / (total or 1), 1))
        self._fraction = fraction if fraction >= self._fraction else math.inf
        if time.monotonic() - self._sent_time > _MIN_PROGRESS_INTERVAL_SECONDS:
            is_known = _MIN_SHOWN_FRACTION <= self._fraction <= 1
            self._send_fields(fraction=fraction if is_known else None)

    def on_compile(self) -> None:
        self._send_fields(is_compiling=True)

    def _send_fields(self, **fields: object) -> None:
        with self._lock:  # Pool threads report too.
            self._sent_time = time.monotonic()
            self._connection.send(("progress", fields))


def _serve_tasks(connection: Connection, temp_directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server handles Ctrl-C.
    Thread(target=_exit_with_parent, daemon=True).start()
    tempfile.tempdir = str(temp_directory)  # The server removes what a killed task leaves.
    for module in ("columns", "results"):
        import_module(f"covey.app.tasks.{module}")
    with progress.use_listener(_PipeListener(connection)):
        while True:
            try:
                name, arguments = connection.recv()
            except EOFError:
                return
            try:
                connection.send(("result", resolve_name(f"covey.app.tasks.{name}")(*arguments)))
            except Exception as error:
                connection.send(("error", describe_exception(error)))


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent
    parent.join()
    os._exit(1)


def describe_exception(error: Exception) -> str:
    """Return a message for the page. The traceback of an unexpected error goes to stderr."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {_MEMORY_ADVICE}"
    if isinstance(error, OSError) and error.strerror:
        return f"A file could not be read or written: {error.strerror}."
    traceback.print_exception(error)
    return f"Covey failed unexpectedly, and your work is kept. {type(error).__name__}: {error}"
