"""Array type aliases, and the memory layout that kernels require."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]


def as_kernel_array(values: Any, dtype: Any = None) -> Floats:
    """Return `values` as a C-contiguous, aligned, writable float array.

    The default `dtype` is float32 for float32 input, and float64 otherwise.
    """
    values = np.asarray(values)
    if dtype is None:
        dtype = np.float32 if values.dtype == np.float32 else np.float64
    if values.dtype == dtype and values.flags.carray:  # Fast path: np.require is slow.
        return values
    return np.require(values, dtype, ["C", "W", "A", "E"])


def allocate_aligned(
    shape: tuple[int, ...], dtype: Any = np.float64, alignment: int = 64
) -> Floats:
    """Allocate an uninitialized array whose address is a multiple of `alignment` bytes."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + 2 * alignment, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % alignment)
