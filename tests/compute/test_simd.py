import numba
import numpy as np
import pytest

from covey.compute import simd as v
from covey.compute.simd_math import gather_tile


@numba.njit
def apply_operations(a, b, out):
    x, y, lanes = v.load(a, 0), v.load(b, 0), v.count_lanes(a)
    v.store(out, 0, v.fma(x, y, 2) - 1 / y)
    v.store(out, lanes, v.select((x < y) & (x > 0), v.sqrt(v.absolute(x)), v.maximum(x, y)))
    mask = v.to_bitmask(x >= y)
    return (
        v.reduce_sum(x),
        v.reduce_min(x),
        v.reduce_max(x),
        v.count_bits(mask),
        v.find_lowest_bit(mask),
    )


call_gather_tile = numba.njit(
    lambda points, row_indices, tile: gather_tile(points, row_indices, 0, tile)
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_match_numpy(dtype):
    x, y = np.random.default_rng(0).normal(size=(2, v.get_lane_count(dtype))).astype(dtype)
    out = np.empty((2, len(x)), dtype)
    reduced = apply_operations(x, y, out)
    selected = np.where((x < y) & (x > 0), np.sqrt(abs(x)), np.maximum(x, y))
    np.testing.assert_allclose(out, [x * y + 2 - 1 / y, selected], atol=1e-5)
    expected = x.sum(), x.min(), x.max(), (x >= y).sum(), (x >= y).argmax()
    assert reduced == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [1, 7, 8, 9, 21])
def test_gather_tile_transposes_selected_rows(dtype, column_count):
    rng = np.random.default_rng(1)
    points, row_indices = (
        rng.random((99, column_count), dtype),
        rng.integers(0, 99, v.get_lane_count(dtype)),
    )
    call_gather_tile(points, row_indices, tile := np.empty(column_count * len(row_indices), dtype))
    np.testing.assert_array_equal(tile, points[row_indices].T.ravel())
