"""Uniform handling of SIGINT, SIGTERM and SIGHUP: clean up and exit without a traceback."""

import _thread
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_RETRY_INTERVAL_SECONDS = 0.1


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Raise KeyboardInterrupt on a signal, and exit with 128 plus its number after unwinding.

    An import or the compiler may suppress the interrupt or convert it to another exception. It is
    therefore raised repeatedly until it propagates, and any exception is attributed to the signal.
    """
    received: list[int] = []

    def handle_signal(signal_number: int, _: object) -> None:
        if not received:
            received.append(signal_number)
            sys.unraisablehook = lambda _: None
            _thread.start_new_thread(
                _repeat_interrupt, (signal.Signals(signal_number),)
            )  # Unlike `threading`, lock-free.
        elif sys.exception():  # Cleanup is in progress.
            return
        raise KeyboardInterrupt

    handled_signals = [
        signal_number
        for signal_number in _SIGNALS
        if signal.getsignal(signal_number) != signal.SIG_IGN
    ]
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in handled_signals
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, signal.SIG_DFL if received else handler)
        if received:
            sys.exit(128 + received[0])


def _repeat_interrupt(signal_number: signal.Signals) -> None:
    while True:
        time.sleep(_RETRY_INTERVAL_SECONDS)
        _thread.interrupt_main(signal_number)
