"""Progress on standard error: a progress bar in a terminal, and plain lines otherwise."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from covey.cli.compile_worker import FIXED_METHOD_SETS, start_workers
from covey.cli.stdio import print_stderr
from covey.compute import progress

_COMPILING_MESSAGE = "Compiling for this processor. Each method is compiled once, on its first use."


class _PlainListener(progress.ProgressListener):
    def __init__(self, kernel_sets: Sequence[str]) -> None:
        self.kernel_sets, self.has_compiled = kernel_sets, False
        self.compiler_processes: list[subprocess.Popen[bytes]] = []

    def on_stage(self, title: str) -> None:
        print_stderr(f"{title}...")

    def on_compile(self) -> None:
        if self.has_compiled:
            return
        self.has_compiled = True
        print_stderr(_COMPILING_MESSAGE)
        self.compiler_processes = start_workers(self.kernel_sets)

    def close(self) -> None:
        for process in self.compiler_processes:
            process.terminate()
            process.wait()


class _TerminalListener(_PlainListener):
    def __init__(self, kernel_sets: Sequence[str]) -> None:
        from rich import progress as rich
        from rich.console import Console

        super().__init__(kernel_sets)
        columns = (
            rich.SpinnerColumn(),
            "{task.description}",
            rich.BarColumn(),
            rich.TimeElapsedColumn(),
        )
        self.display = rich.Progress(*columns, console=Console(stderr=True), transient=True)
        self.task = self.display.add_task("Starting", total=None)

    def on_stage(self, title: str) -> None:
        previous_task, self.task = self.task, self.display.add_task(title, total=None)
        self.display.update(previous_task, visible=False)

    def on_progress(self, done: float, total: float) -> None:
        # A stage may contain several runs, and a full bar would stop the spinner early.
        self.display.update(self.task, completed=min(done / (total or 1), 0.99), total=1)


@contextmanager
def show_progress(kernel_sets: Sequence[str] = FIXED_METHOD_SETS) -> Iterator[None]:
    """Display the progress events of the block. Its first compilation also starts `kernel_sets`."""
    if not sys.stderr.isatty():
        with closing(_PlainListener(kernel_sets)) as listener, progress.use_listener(listener):
            yield
        return
    terminal_listener = _TerminalListener(kernel_sets)
    with (
        closing(terminal_listener),
        terminal_listener.display,
        progress.use_listener(terminal_listener),
    ):
        yield
