"""Conversion between frozen records and JSON plus arrays. Only the classes in the schema are
instantiated.
"""

import functools
import math
import typing
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.persistence import schema

_DTYPES: dict[Any, tuple[str, ...]] = {Floats: ("<f4", "<f8"), Ints: ("<i4", "<i8")}


def encode_value(value: Any, store_array: Callable[[np.ndarray], str]) -> Any:
    """Convert `value` to JSON data. `store_array` saves an array and returns its member name."""
    if isinstance(value, np.ndarray):
        return {"array": store_array(value)}
    if is_dataclass(value):
        record_type: type = type(value)
        tag = schema.get_tag(record_type)
        attributes = schema.RECORDS[tag].attributes
        stored_fields = {
            key: encode_value(getattr(value, name), store_array) for key, name in attributes.items()
        }
        return {"record": tag, "fields": stored_fields}
    if isinstance(value, tuple | list):
        return [encode_value(item, store_array) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode_value(data: Any, load_array: Callable[[str], np.ndarray]) -> Any:
    """Rebuild a value from JSON data, checking each field against its type annotation.

    Raises ValueError, KeyError or TypeError if `data` does not match the schema.
    """
    if isinstance(data, list):
        return tuple(decode_value(item, load_array) for item in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return load_array(data["array"])
    tag = data["record"]
    record_type, record_schema = schema.get_record_type(tag), schema.RECORDS[tag]
    arguments = {}
    for key, item in dict(data["fields"]).items():
        name = record_schema.attributes[key]
        arguments[name] = value = decode_value(item, load_array)
        if not _matches_type(value, _get_field_types(record_type)[name]):
            raise ValueError(f"{tag}.{key} has the wrong type")
        if key not in record_schema.non_finite_keys and not _is_valid_value(value):
            raise ValueError(f"{tag}.{key} has an invalid value")
    return record_type(**arguments)


_get_field_types = functools.cache(typing.get_type_hints)


def _is_valid_value(value: Any) -> bool:
    """Return whether all floats are finite, all integers fit 64 bits and all text is Unicode."""
    if isinstance(value, tuple):
        return all(map(_is_valid_value, value))
    if isinstance(value, str):
        return value.encode(errors="ignore").decode() == value
    if isinstance(value, np.ndarray):
        return bool(np.isfinite(value).all())
    if isinstance(value, int):
        return abs(value) < 2**63
    return not isinstance(value, float) or math.isfinite(value)


def _matches_type(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in _DTYPES:
        return (
            isinstance(value, np.ndarray)
            and value.dtype.str in _DTYPES[annotation]
            and value.ndim > 0
        )
    if origin is typing.Union:
        return any(_matches_type(value, option) for option in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_matches_type(item, arguments[0]) for item in value)
    if getattr(annotation, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(annotation) if not name.startswith("_"))
    return isinstance(value, (int, float) if annotation is float else origin or annotation)
