"""Numba decorators and intrinsics for defining kernels."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, overload

from covey.compute.kernel_cache import KernelCache
from covey.compute.kernel_library import use_kernel_libraries

_KERNEL_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": None,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = _compile_function(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def borrowing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `kernel` without reference counting. Neither it nor its callees may allocate.

    Numba otherwise updates the count of every array in a tuple on each call.
    """
    dispatcher: Any = kernel(function)
    dispatcher.targetoptions["_nrt"] = False
    return dispatcher


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. A call from Python crashes the process."""
    return cast(Function, _compile_function(function, no_cpython_wrapper=True))


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an always-inlined `inner_kernel`, for hot loops and SIMD vector arguments."""
    return cast(Function, _compile_function(function, no_cpython_wrapper=True, forceinline=True))


def reduction_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an `inner_kernel` that may reassociate additions, so that sums vectorize."""
    return cast(
        Function, _compile_function(function, no_cpython_wrapper=True, fastmath={"reassoc", "nsz"})
    )


def _compile_function(function: Callable[..., Any], **options: Any) -> Any:
    return _KernelDispatcher(function, targetoptions=_KERNEL_OPTIONS | options)


class _KernelDispatcher(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, use_kernel_libraries(self.targetctx):
            return super().compile(signature)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Without this, Numba compiles one specialization per literal argument value.
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)

    def _compilation_chain_init_hook(self) -> None:
        """Skip the scan of installed packages for Numba extensions. Compilation repeats it."""


@intrinsic
def borrow_arrays(typing_context: Any, argument: Any) -> Any:
    """Return a kernel argument without reference counts, to avoid contention between threads."""

    def strip_meminfo(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
        if isinstance(value_type, types.Array):
            return builder.insert_value(value, value.type.elements[0](None), 0)
        if isinstance(value_type, types.BaseTuple):
            for index, member in enumerate(value_type):
                stripped = strip_meminfo(
                    context, builder, member, builder.extract_value(value, index)
                )
                value = builder.insert_value(value, stripped, index)
        return value

    return argument(argument), lambda context, builder, _, args: strip_meminfo(
        context, builder, argument, args[0]
    )


def dispatch_on_type(implementations: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Return a kernel function that dispatches on its first argument's NamedTuple class.

    The implementation is selected at compile time.
    """

    def dispatch_step(rows: Any, *arguments: Any) -> Any:
        raise NotImplementedError("This function can be called only from a compiled kernel.")

    @overload(
        dispatch_step, strict=False, jit_options={"error_model": "numpy", "forceinline": True}
    )
    def select_implementation(rows: Any, *arguments: Any) -> Any:
        return implementations[rows.instance_class]

    return dispatch_step
