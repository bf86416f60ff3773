"""Composite SIMD operations: the exponential function, and gathering rows into a tile."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey.compute import simd as v
from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel

_LOG2_E = 1 / math.log(2)
# log(2) = high + low, where high times any exponent is exact (Cody-Waite reduction).
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds to an integer and leaves the biased exponent in the low bits.
_ROUNDING_BIAS = 1.5 * 2**52 + 1023
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
# Results are flushed to zero below this, to avoid slow subnormals in later products.
_MIN_EXP_ARGUMENT = -600.0
# Side of the in-register transpose. It divides the lane count on every host.
_BLOCK_SIZE = 8


@intrinsic
def _shift_into_exponent(typing_context: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), vector.count)
        shifted = builder.shl(builder.bitcast(args[0], integers), integers([52] * vector.count))
        return builder.bitcast(shifted, args[0].type)

    return vector(vector), generate_code


@inline_kernel
def exp(x: Any) -> Any:
    """Return the lane-wise exponential of a float64 vector whose lanes are at most 700."""
    rounded = v.fma(x, _LOG2_E, _ROUNDING_BIAS)
    exponent = rounded - _ROUNDING_BIAS
    remainder = v.fma(exponent, -_LOG_2_LOW, v.fma(exponent, -_LOG_2_HIGH, x))
    polynomial = v.fma(remainder, _TAYLOR_COEFFICIENTS[0], _TAYLOR_COEFFICIENTS[1])
    for index in range(2, len(_TAYLOR_COEFFICIENTS)):
        polynomial = v.fma(polynomial, remainder, _TAYLOR_COEFFICIENTS[index])
    return v.select(x > _MIN_EXP_ARGUMENT, polynomial * _shift_into_exponent(rounded), 0)


@intrinsic
def _transpose_block(
    typing_context: Any,
    points: Any,
    row_indices: Any,
    first: Any,
    column: Any,
    tile: Any,
    offset: Any,
) -> Any:
    """Transpose 8 columns of the rows `row_indices[first:first + 8]` into `tile[offset:]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, rows, target = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 4)
        )
        vector_pointer = ir.VectorType(
            context.get_value_type(points.dtype), _BLOCK_SIZE
        ).as_pointer()
        column_count, index_type = builder.extract_value(source.shape, 1), args[2].type

        vectors = []
        for lane in range(_BLOCK_SIZE):
            row = builder.load(builder.gep(rows.data, [builder.add(args[2], index_type(lane))]))
            start = builder.add(builder.mul(row, column_count), args[3])
            address = builder.bitcast(builder.gep(source.data, [start]), vector_pointer)
            vectors.append(builder.load(address, align=4))

        # Three rounds of interleaving the two halves transpose an 8 x 8 block.
        half, mask_type = _BLOCK_SIZE // 2, ir.VectorType(ir.IntType(32), _BLOCK_SIZE)
        interleave_masks = [
            mask_type([h + i // 2 + i % 2 * _BLOCK_SIZE for i in range(_BLOCK_SIZE)])
            for h in (0, half)
        ]
        for _ in range(3):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [
                builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in interleave_masks
            ]

        for step, values in enumerate(vectors):
            start = builder.add(args[5], index_type(step * v.get_lane_count(points.dtype.name)))
            builder.store(
                values, builder.bitcast(builder.gep(target.data, [start]), vector_pointer), align=4
            )

    if points.layout == "C" and row_indices.dtype == types.intp and tile.dtype == points.dtype:
        return types.none(
            points, row_indices, types.intp, types.intp, tile, types.intp
        ), generate_code
    return None


@inline_kernel
def gather_tile(points: Floats, row_indices: Ints, first: int, tile: Floats) -> None:
    """Fill a flat tile with the rows `row_indices[first:first + lanes]`, all of them valid."""
    lanes, column_count = v.count_lanes(points), points.shape[1]
    if column_count < _BLOCK_SIZE:
        for column in range(column_count):
            for lane in range(lanes):
                row = np.uintp(row_indices[np.uintp(first + lane)])
                tile[np.uintp(column * lanes + lane)] = points[row, column]
        return
    for lane in range(0, lanes, _BLOCK_SIZE):
        for start in range(0, column_count, _BLOCK_SIZE):
            # The last block overlaps the previous one.
            column = min(start, column_count - _BLOCK_SIZE)
            _transpose_block(points, row_indices, first + lane, column, tile, column * lanes + lane)
