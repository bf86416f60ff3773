"""Covey's internal records as an .npz file. Unlike a model file, it is private to one version.

Only dataclasses, named tuples and enums of the `covey` package are instantiated, so reading a
file executes none of its content.
"""

import functools
import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from numbers import Real
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

_CLASS_PATH = re.compile(r"covey(\.[a-z]\w*)+:[A-Z]\w*")
_SCALAR_TYPES = (str, int, float)
_CONTAINERS: dict[str, Any] = {
    "tuple": tuple,
    "list": list,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
}


class KeyMismatchError(ValueError):
    """The key file is not the one with which the state was encrypted."""


def write_state(state: Any, path: Path, key_path: Path | None = None) -> None:
    """Write `state`, with None in place of each function.

    If `key_path` is given, reading the state requires the content of that file.
    """
    arrays: dict[str, Any] = {}
    text = json.dumps(_encode_value(state, arrays))
    arrays["state"] = np.frombuffer(text.encode(), np.uint8)
    if key_path is not None:
        np.savez(plaintext := io.BytesIO(), **arrays)
        ciphertext = _create_cipher(key_path).encrypt(plaintext.getbuffer(), None)
        arrays = {"ciphertext": np.frombuffer(ciphertext, np.uint8)}
    np.savez(path, **arrays)


def read_state(path: Path, key_path: Path) -> Any:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    if "ciphertext" in arrays:
        from cryptography.exceptions import InvalidTag

        try:
            plaintext = _create_cipher(key_path).decrypt(arrays["ciphertext"].data, None)
        except InvalidTag:
            raise KeyMismatchError(key_path) from None
        arrays = dict(np.load(io.BytesIO(plaintext), allow_pickle=False))
    return _decode_value(json.loads(arrays["state"].tobytes()), arrays)


def _create_cipher(key_path: Path) -> Any:
    """Return AES-SIV, keyed on a file without the carriage returns that version control may add."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    digest = hashlib.sha256()
    with key_path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block.replace(b"\r", b""))
    return AESSIV(digest.digest())


def _encode_value(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a JSON scalar, or a list of a tag and its arguments."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, _SCALAR_TYPES):
        return value
    if callable(value):
        return None
    if isinstance(value, np.ndarray):
        arrays[key := f"array{len(arrays)}"] = _narrow_integers(value)
        return ["array", key, value.dtype.str]
    if isinstance(value, range):
        return ["range", value.start, value.stop, value.step]
    class_path = f"{type(value).__module__}:{type(value).__name__}"
    if isinstance(value, Enum):
        return [class_path, value.name]
    if is_dataclass(value) or hasattr(value, "_fields"):
        arguments = _get_arguments(value).items()
        return [class_path, {name: _encode_value(item, arrays) for name, item in arguments}]
    if isinstance(value, Mapping):
        return ["dict", *(_encode_value(item, arrays) for item in value.items())]
    for tag, container in _CONTAINERS.items():
        if isinstance(value, container):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [tag, *(_encode_value(item, arrays) for item in items)]
    if isinstance(value, Real):  # An option, such as a Fraction.
        return float(value)
    raise TypeError(f"The edit state cannot hold a {type(value).__name__}.")


def _get_arguments(record: Any) -> dict[str, Any]:
    """Return the fields that rebuild `record`. Omitting defaults shrinks a wide table's schema."""
    if not is_dataclass(record):
        return record._asdict()
    # Compared by value, not identity, so that equal results give identical files.
    return {
        name: value
        for name, default in _get_plain_defaults(record.__class__).items()
        if type(value := getattr(record, name)) is not type(default) or value != default
    }


@functools.cache
def _get_plain_defaults(cls: Any) -> dict[str, Any]:
    """Return the default of each constructor field if it is a scalar or (), or else `MISSING`."""

    def is_plain(default: Any) -> bool:
        is_empty_tuple = type(default) is tuple and not default
        return default is None or isinstance(default, _SCALAR_TYPES) or is_empty_tuple

    return {f.name: f.default if is_plain(f.default) else MISSING for f in fields(cls) if f.init}


def _decode_value(data: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(data, list):
        return data
    tag, *arguments = data
    if tag == "array":
        return arrays[arguments[0]].astype(arguments[1], copy=False)
    if tag == "range":
        return range(*arguments)
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](_decode_value(item, arrays) for item in arguments)
    cls: Any = resolve_name(tag) if _CLASS_PATH.fullmatch(tag) else None
    if not isinstance(cls, type) or not cls.__module__.startswith("covey."):
        raise ValueError(f"{tag!r} is not a class of Covey")
    if issubclass(cls, Enum):
        return cls[arguments[0]]
    if not is_dataclass(cls) and not hasattr(cls, "_fields"):
        raise ValueError(f"{tag!r} is not a record")
    return cls(**{name: _decode_value(item, arrays) for name, item in arguments[0].items()})


def _narrow_integers(array: np.ndarray) -> np.ndarray:
    """Return integers in the smallest signed dtype that holds them, and other arrays unchanged."""
    if array.dtype.kind != "i" or not array.size:
        return array
    return array.astype(np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1)))
