"""Progress events from long computations, sent to a context-local listener."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ProgressListener:
    """Receiver of progress events. The base class ignores all of them."""

    def on_stage(self, title: str) -> None:
        """Handle the start of a new stage."""

    def on_progress(self, completed: float, total: float) -> None:
        """Handle progress within the current stage: `completed` units out of `total`."""

    def on_compile(self) -> None:
        """Handle a kernel cache miss, which triggers compilation."""


_NULL_LISTENER = ProgressListener()
_listener: ContextVar[ProgressListener] = ContextVar("covey_progress", default=_NULL_LISTENER)


@contextmanager
def use_listener(listener: ProgressListener) -> Iterator[None]:
    """Send the progress events of the current context to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_stage(title: str) -> None:
    _listener.get().on_stage(title)


def report_progress(completed: float, total: float) -> None:
    _listener.get().on_progress(completed, total)


def report_compile() -> None:
    _listener.get().on_compile()
