"""Temporary directories that a later run removes if their process is killed.

They may hold a copy of the input. The owner holds a lock on a file inside, which the kernel
releases when the process dies. Unlike a process id, that also works across containers and on NFS.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "covey-temp-"
_LOCK_FILENAME = "covey.lock"


@contextmanager
def create_temp_directory() -> Iterator[Path]:
    """Yield a private directory under the system's temporary directory, and then remove it."""
    remove_stale_temp_directories()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, lock_directory(Path(name)):
        yield Path(name)


def remove_stale_temp_directories() -> None:
    """Remove what `create_temp_directory` left in processes that were killed."""
    with suppress(FileNotFoundError):  # No temporary directory is usable.
        remove_stale_directories(Path(tempfile.gettempdir()), _PREFIX + "*")


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Protect `directory` from `remove_stale_directories` until the block or the process ends."""
    with (directory / _LOCK_FILENAME).open("xb", buffering=0) as file:
        if _try_lock(file.fileno()):
            file.write(b"\n")  # An empty lock file is not locked yet, or cannot be.
        yield


def remove_stale_directories(
    parent: Path, pattern: str, is_referenced: Callable[[Path], bool] | None = None
) -> None:
    """Remove the user's directories that match `pattern` and whose `lock_directory` has ended."""
    for directory in parent.glob(pattern):
        lock_path = directory / _LOCK_FILENAME
        with suppress(OSError):
            if not (_is_owned(directory) and lock_path.stat().st_size):
                continue
            with lock_path.open("r+b") as file:
                if _try_lock(file.fileno()) and not (is_referenced and is_referenced(directory)):
                    shutil.rmtree(directory, ignore_errors=True)


def _is_owned(path: Path) -> bool:
    return sys.platform != "win32" and path.lstat().st_uid == os.geteuid()


def _try_lock(descriptor: int) -> bool:
    """Take an exclusive lock without blocking. Return False if it is held or unsupported."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
