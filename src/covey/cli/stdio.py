"""The standard streams, which may be closed, broken, or unable to encode a character."""

import io
import os
import re
import sys
from contextlib import suppress
from typing import TextIO


def configure_streams() -> None:
    """Redirect closed streams to the null device, and replace unencodable output characters."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def print_stderr(text: str) -> None:
    """Write a line to standard error, ignoring a broken pipe."""
    with suppress(OSError):
        print(strip_control_codes(text), file=sys.stderr)
    flush_stream(sys.stderr)


def flush_stream(stream: TextIO) -> None:
    """Flush `stream`. On failure, discard its output so that Python reports no error at exit."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def strip_control_codes(text: str) -> str:
    """Replace the terminal control characters in untrusted `text` with spaces."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
