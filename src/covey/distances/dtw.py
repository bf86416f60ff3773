"""Dynamic time warping (DTW) between rows of equal length, with one row per SIMD lane.

Sakoe and Chiba, "Dynamic programming algorithm optimization for spoken word recognition", 1978.
The reduced distance is the least sum of squared differences along a monotone alignment that
matches no two columns more than `window` apart. A pair takes O(columns x window) time and
O(columns) memory.

Searches prune with the envelope lower bound of Keogh and Ratanamahatana, "Exact indexing of dynamic
time warping", 2005, and abandon an alignment once its cost exceeds their bound.
"""

import math
import re
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from covey.compute import simd as v
from covey.compute.arrays import Floats
from covey.compute.jit import inner_kernel
from covey.errors import InputError

_WINDOW_PATTERN = re.compile(r"(\d{1,9})|(\d{1,3}(?:\.\d+)?)%", re.ASCII)
_ABANDON_INTERVAL = 8  # Columns of a point between two checks of the cutoffs.
# Kernels without reference counting call this module, so it cannot allocate Numba arrays.
_allocate_bytes = types.ExternalFunction("PyMem_RawMalloc", types.voidptr(types.intp))
_free_bytes = types.ExternalFunction("PyMem_RawFree", types.void(types.voidptr))


def resolve_window(window: str, column_count: int) -> int:
    """Convert "10" or "10%" to a number of columns, rounded up. "" allows any alignment."""
    max_window = max(column_count - 1, 0)
    if not window:
        return max_window
    match = _WINDOW_PATTERN.fullmatch(window)
    if not match or float(match[2] or 0) > 100:
        raise InputError(
            "The DTW window must be a number of columns, such as 10, or a percentage up to 100, "
            f"such as 10%, not {window!r}."
        )
    size = int(match[1]) if match[1] else math.ceil(round(float(match[2]) * column_count / 100, 9))
    return min(size, max_window)


def widen_to_envelopes(boxes: Floats, window: int) -> None:
    """Widen (boxes, columns, 2) bounding boxes in place, to every value that a column can match.

    The squared distance from a query to such a box is a lower bound on its reduced distance to any
    row inside. The first and last columns stay as they are, since every alignment matches them.
    """
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    for side, filter_columns in enumerate((minimum_filter1d, maximum_filter1d)):
        envelopes = filter_columns(boxes[..., side], 2 * window + 1, axis=1, mode="nearest")
        boxes[:, 1:-1, side] = envelopes[:, 1:-1]


@intrinsic
def _view_as_array(typing_context: Any, memory: Any, count: Any, reference: Any) -> Any:
    """Return `count` elements of `reference.dtype` at `memory`. `numba.carray` needs refcounts."""
    array_type = types.Array(reference.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        itemsize = context.get_constant(types.intp, reference.dtype.bitwidth // 8)
        data = builder.bitcast(args[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[args[1]], strides=[itemsize], itemsize=itemsize, meminfo=None
        )
        return array._getvalue()

    return array_type(memory, types.intp, reference), generate_code


@inner_kernel
def compute_dtw_distances(
    window: int, tile: Floats, points: Floats, start: int, stop: int, out: Floats
) -> None:
    """Write one vector of reduced distances to the tile's rows for each of `points[start:stop]`.

    On entry, `out` holds a cutoff for each distance. A distance above its cutoff may be replaced
    by a lower bound that is also above the cutoff.
    """
    lanes, length = v.count_lanes(tile), points.shape[1]
    element_count = length * lanes + 16
    memory = _allocate_bytes(element_count * tile.itemsize)
    costs = _view_as_array(memory, element_count, tile)  # One row of the matrix, from `origin`.
    origin = -np.int64(costs.ctypes.data) % 64 // tile.itemsize
    infinity, zero = v.splat(tile, np.inf), v.splat(tile, 0)
    for index in range(stop - start):
        point, cutoff = np.uintp(start + index), v.load(out, index * lanes)
        has_cutoffs = not v.to_bitmask(cutoff == np.inf)
        # Rows of the matrix are filled in pairs, so an odd length needs the first row here.
        lower = zero
        for column in range(length):
            v.disable_unrolling()
            is_filled = length % 2 and column <= window
            if is_filled:
                difference = v.load(tile, column * lanes) - points[point, 0]
                lower = v.fma(difference, difference, lower)
            v.store(costs, origin + column * lanes, lower if is_filled else infinity)
        # A pair halves the memory traffic, and its two dependency chains overlap.
        for row in range(length % 2, length, 2):
            upper_value, lower_value = points[point, row], points[point, row + 1]
            first, end = max(row - window + 1, 0), min(row + window + 1, length)
            upper, lower, diagonal = infinity, infinity, infinity if row else zero
            if first:  # The window of the upper row starts one column earlier.
                if first > 1:
                    diagonal = v.load(costs, origin + (first - 2) * lanes)
                above = v.load(costs, origin + (first - 1) * lanes)
                difference = v.load(tile, (first - 1) * lanes) - upper_value
                upper, diagonal = v.fma(difference, difference, v.minimum(above, diagonal)), above
            for column in range(first, end):
                v.disable_unrolling()
                values, above = v.load(tile, column * lanes), v.load(costs, origin + column * lanes)
                left, difference = upper, values - upper_value
                upper = v.fma(difference, difference, v.minimum(v.minimum(above, diagonal), left))
                diagonal, difference = above, values - lower_value
                lower = v.fma(difference, difference, v.minimum(v.minimum(upper, left), lower))
                v.store(costs, origin + column * lanes, lower)
            if end < length:  # The window of the lower row ends one column later.
                difference = v.load(tile, end * lanes) - lower_value
                lower = v.fma(difference, difference, v.minimum(upper, lower))
                v.store(costs, origin + end * lanes, lower)
            if has_cutoffs and row % _ABANDON_INTERVAL < 2 and row + 2 < length:
                # Every alignment passes through this row, and later matches the last columns.
                for column in range(first, end):
                    v.disable_unrolling()
                    lower = v.minimum(v.load(costs, origin + column * lanes), lower)
                difference = v.load(tile, (length - 1) * lanes) - points[point, length - 1]
                lower = v.fma(difference, difference, lower)
                if not v.to_bitmask(lower <= cutoff):
                    break
        v.store(out, index * lanes, lower)
    _free_bytes(memory)
