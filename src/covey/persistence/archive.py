"""The .covey file: a zip archive of model.json and .npy arrays. See docs/model-format.md."""

import io
import json
import math
import os
import tokenize
import zipfile
import zlib

import numpy as np

from covey import __version__
from covey.compute import memory
from covey.errors import InputError
from covey.io.atomic_write import replace_atomically
from covey.persistence import codec
from covey.persistence.model_record import ModelRecord

FORMAT_VERSION = 2
_MAX_JSON_BYTES = 100_000_000
_CORRUPTION_ERRORS = (
    *(ValueError, KeyError, IndexError, TypeError, AttributeError, ArithmeticError, EOFError),
    *(RuntimeError, MemoryError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def write_model(model: ModelRecord, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path` atomically."""
    with replace_atomically(path) as temp_path, zipfile.ZipFile(temp_path, "w") as archive:

        def write_member(name: str, content: bytes | str) -> str:
            # ZipInfo's default timestamp is constant, so the output is reproducible.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
            return name

        def store_array(array: np.ndarray) -> str:
            if array.dtype.kind in "iu" and array.dtype.str not in ("<i4", "<i8"):
                array = array.astype(np.int64)
            np.save(content := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
            return write_member(f"arrays/{len(archive.filelist)}.npy", content.getvalue())

        header = {"format": "covey-model", "version": FORMAT_VERSION, "written_by": __version__}
        text = json.dumps(header | {"model": codec.encode_value(model, store_array)})
        if len(text) > _MAX_JSON_BYTES:
            raise InputError("model.json would exceed the limit of 100 MB. Use fewer columns.")
        write_member("model.json", text)


def read_model(path: str | os.PathLike[str]) -> ModelRecord:
    """Read and validate the model at `path`. Any failure raises InputError."""
    if not os.path.isfile(path):
        raise InputError(f"There is no model file {os.fspath(path)}. Pass a run's model.covey.")
    with open(path, "rb") as file:
        try:
            return _read_archive(zipfile.ZipFile(file))
        except _UnsupportedModelError as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None
        except (*_CORRUPTION_ERRORS, OSError) as error:
            raise InputError(
                f"{os.fspath(path)} is corrupt, or is not a Covey model ({error}). "
                "Pass the model.covey that a run wrote."
            ) from None


class _UnsupportedModelError(Exception):
    """The file may be valid, but its version or size is not supported here."""


def _read_archive(archive: zipfile.ZipFile) -> ModelRecord:
    if archive.getinfo("model.json").file_size > _MAX_JSON_BYTES:
        raise ValueError("its model.json exceeds 100 MB")
    if 2 * sum(member.file_size for member in archive.filelist) > memory.get_budget():
        raise _UnsupportedModelError("its uncompressed size exceeds half of the free memory.")
    content = json.loads(_read_member(archive, "model.json"))
    if content["format"] != "covey-model" or content["version"] < 1:
        raise ValueError("unknown format or version")
    if content["version"] > FORMAT_VERSION:
        raise _UnsupportedModelError(
            f"it has format version {content['version']}, from a newer Covey, and this one reads "
            f"up to {FORMAT_VERSION}. Upgrade Covey."
        )
    unread_members = set(archive.namelist())

    def load_array(name: str) -> np.ndarray:
        # Reading each member once keeps memory within the sizes checked above.
        unread_members.remove(name)
        return _parse_array(_read_member(archive, name))

    if content["model"]["record"] != "model":
        raise ValueError("the root record is not 'model'")
    return codec.decode_value(content["model"], load_array)


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read at most the declared size, which zipfile enforces only for these two methods."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} uses an unsupported compression method")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _parse_array(content: bytes) -> np.ndarray:
    """Parse .npy bytes after validating the declared size, which NumPy allocates unchecked."""
    np.lib.format.read_magic(file := io.BytesIO(content))
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    size = math.prod(shape) * dtype.itemsize
    if size != len(content) - file.tell() or max(shape, default=0) > max(size, _MAX_JSON_BYTES):
        raise ValueError("an array differs from its declared size")
    return np.ascontiguousarray(np.load(io.BytesIO(content), allow_pickle=False))
