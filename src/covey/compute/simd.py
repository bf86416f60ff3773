"""SIMD vector type for kernels, generic over float32 and float64.

One vector spans several hardware registers, which hides instruction latency in a plain loop.
Vectors support `+ - * /` and comparisons, with each other or with a scalar. Comparisons return
masks, which support `&` and `|`. Operations have their LLVM or NumPy names. All functions except
`get_lane_count` are for kernels only, and none checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model


def _detect_vector_bytes() -> int:
    """Return the vector size for the host: four vectors must fit in half of the registers.

    There are 32 registers with AVX-512 or NEON, and 16 otherwise.
    """
    features = config.CPU_FEATURES
    enabled = (codegen.get_host_cpu_features() if features is None else features).split(",")
    return 256 if "+avx512f" in enabled else 64


VECTOR_BYTES = _detect_vector_bytes()
MAX_LANES = 64  # A multiple of the lane count on every host, for either dtype.


def get_lane_count(dtype: Any) -> int:
    """Return the number of lanes in a vector of `dtype`."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


class _VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")

    @property
    def mask(self) -> _VectorType:
        return _VectorType(types.boolean, self.count)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, vector_type.count))


def _get_vector_type(array: Any) -> _VectorType:
    return _VectorType(array.dtype, VECTOR_BYTES * 8 // array.dtype.bitwidth)


def _broadcast_operand(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorType
) -> Any:
    """Return a vector `value` unchanged, or a scalar broadcast to `vector_type`."""
    if isinstance(value_type, _VectorType):
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, undefined, ir.VectorType(ir.IntType(32), vector_type.count)(None)
    )


def _call_intrinsic(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Call the overload of LLVM intrinsic `name` for the last argument's vector type."""
    vector = args[-1].type
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def _emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)])
    return builder.bitcast(element, context.get_value_type(_get_vector_type(array)).as_pointer())


@intrinsic
def count_lanes(typing_context: Any, array: Any) -> Any:
    """Return the lane count for the dtype of `array`, as a compile-time constant."""
    count = _get_vector_type(array).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load the vector at element `offset` of a C-contiguous array."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_address(context, builder, signature, args), align=4)

    return (_get_vector_type(array)(array, offset), generate_code) if array.layout == "C" else None


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store `vector` at element `offset` of a C-contiguous array."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_address(context, builder, signature, args), align=4)

    is_supported = array.layout == "C" and vector == _get_vector_type(array)
    return (types.none(array, offset, vector), generate_code) if is_supported else None


@intrinsic
def splat(typing_context: Any, array: Any, value: Any) -> Any:
    """Broadcast `value` to every lane of a vector with the dtype of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast_operand(context, builder, args[1], value, signature.return_type)

    return _get_vector_type(array)(array, value), generate_code


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line that holds element `offset` of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(
            _emit_address(context, builder, signature, args), cgutils.voidptr_t
        )
        # Read, high locality, data cache.
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        function_type = ir.FunctionType(
            ir.VoidType(), [address.type, *(flag.type for flag in flags)]
        )
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.none(array, offset), generate_code


@intrinsic
def disable_unrolling(typing_context: Any) -> Any:
    """Prevent LLVM from unrolling the enclosing loop, which spills with 16 registers."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), generate_code


def _lower_lanewise(emit_ir: Callable[..., Any], *operand_types: Any, result: Any = None) -> Any:
    """Return the signature and code generator of a lane-wise operation that broadcasts scalars."""
    vector = [
        operand_type for operand_type in operand_types if isinstance(operand_type, _VectorType)
    ][-1]

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit_ir(
            builder, *(_broadcast_operand(context, builder, *pair, vector) for pair in pairs)
        )

    return (result or vector)(*operand_types), generate_code


def _make_select_emitter(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _make_intrinsic_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, *args: _call_intrinsic(builder, name, args[0].type, *args)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, fused if the host supports it."""
    return _lower_lanewise(_make_intrinsic_emitter("fmuladd"), a, b, c)


@intrinsic
def select(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` where `mask` is set, else `if_false`. One of the two may be a scalar."""
    return _lower_lanewise(ir.IRBuilder.select, mask, if_true, if_false)


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum, or `b` where either operand is NaN."""
    return _lower_lanewise(_make_select_emitter("<"), a, b)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise maximum, or `b` where either operand is NaN."""
    return _lower_lanewise(_make_select_emitter(">"), a, b)


@intrinsic
def sqrt(typing_context: Any, a: Any) -> Any:
    return _lower_lanewise(_make_intrinsic_emitter("sqrt"), a)


@intrinsic
def absolute(typing_context: Any, a: Any) -> Any:
    return _lower_lanewise(_make_intrinsic_emitter("fabs"), a)


def _make_reduction_emitter(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Return an emitter that applies `combine` to a vector's halves until one lane remains."""

    def emit_ir(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            indices = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(vector, vector, indices(list(range(half))))
            high = builder.shuffle_vector(vector, vector, indices(list(range(half, 2 * half))))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit_ir


@intrinsic
def reduce_sum(typing_context: Any, a: Any) -> Any:
    """Return the sum of the lanes."""
    return _lower_lanewise(_make_reduction_emitter(ir.IRBuilder.fadd), a, result=a.dtype)


@intrinsic
def reduce_min(typing_context: Any, a: Any) -> Any:
    """Return the minimum of the lanes."""
    return _lower_lanewise(_make_reduction_emitter(_make_select_emitter("<")), a, result=a.dtype)


@intrinsic
def reduce_max(typing_context: Any, a: Any) -> Any:
    """Return the maximum of the lanes."""
    return _lower_lanewise(_make_reduction_emitter(_make_select_emitter(">")), a, result=a.dtype)


@intrinsic
def to_bitmask(typing_context: Any, mask: Any) -> Any:
    """Return `mask` as an integer with lane 0 in bit 0.

    Iterate over its lanes with `find_lowest_bit(b)` and `b &= b - 1`.
    """

    def emit_ir(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.count)), ir.IntType(64))

    return _lower_lanewise(emit_ir, mask, result=types.int64)


@intrinsic
def find_lowest_bit(typing_context: Any, bitmask: Any) -> Any:
    """Return the index of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.false_bit
    )


@intrinsic
def count_bits(typing_context: Any, bitmask: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _define_operator(
    operation: Any, emit_ir: Callable[..., Any], is_comparison: bool = False
) -> None:
    def resolve_types(*operand_types: Any) -> Any:
        vectors = {
            operand_type for operand_type in operand_types if isinstance(operand_type, _VectorType)
        }
        if len(vectors) != 1:
            return None, None
        return _lower_lanewise(
            emit_ir, *operand_types, result=vectors.pop().mask if is_comparison else None
        )

    @templates.infer_global(operation)
    class Template(templates.AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return resolve_types(*args)[0]

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return resolve_types(*signature.args)[1](context, builder, signature, args)

    for operands in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(operation, *operands)(generate_code)


def _make_comparison_emitter(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(comparison, a, b)


for _name, _emit in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _emit)
    _define_operator(getattr(operator, f"__i{_name}__"), _emit)
for _name, _comparison in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(
        getattr(operator, _name), _make_comparison_emitter(_comparison), is_comparison=True
    )
