"""Temporary storage for arrays that do not fit in memory together."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from typing import Any, NamedTuple

_ALIGNMENT = 64


class SpillEntry(NamedTuple):
    pickled: bytes  # Without the array data, which is stored out of band.
    file_offset: int
    buffer_slices: list[slice]  # Relative to `file_offset`.


class SpillFile:
    """An unlinked temporary file, which the OS removes however the process exits. Thread-safe."""

    def __init__(self, content_name: str) -> None:
        # The system temporary directory is often memory-backed.
        working_directory = os.curdir if os.access(os.curdir, os.W_OK) else None
        self._directory = os.environ.get("TMPDIR") or working_directory or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(prefix="covey", dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._content_name, self._lock = content_name, threading.Lock()

    def write(self, value: object) -> SpillEntry:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        buffer_slices = []
        try:
            with self._lock:
                start = self._align_file(mmap.ALLOCATIONGRANULARITY)
                for buffer in buffers:
                    offset = self._align_file(_ALIGNMENT) - start
                    buffer_slices.append(slice(offset, offset + self._file.write(buffer.raw())))
                self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot spill the {self._content_name} to {os.path.abspath(self._directory)}: "
                f"{error.strerror}. Set TMPDIR to a directory with more free disk space."
            ) from None
        return SpillEntry(pickled, start, buffer_slices)

    def read(self, entry: SpillEntry) -> Any:
        """Return the value. Its arrays are memory-mapped until their last reference ends."""
        if not entry.buffer_slices:
            return pickle.loads(entry.pickled)
        size, file = entry.buffer_slices[-1].stop, self._file.fileno()
        view = memoryview(mmap.mmap(file, size, access=mmap.ACCESS_COPY, offset=entry.file_offset))
        return pickle.loads(entry.pickled, buffers=[view[span] for span in entry.buffer_slices])

    def _align_file(self, alignment: int) -> int:
        self._file.write(bytes(-self._file.tell() % alignment))
        return self._file.tell()
