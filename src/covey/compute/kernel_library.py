"""Numba code libraries that skip the work that kernels do not need.

Numba optimizes each function, generates its machine code, and repeats both for every caller that
links it. It also optimizes the wrapper that unboxes arguments, which is often larger than the
kernel. Here only entry points are optimized as a whole and emitted, with unoptimized wrappers.
"""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen
from numba.core.runtime import _nrt_python

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


@contextmanager
def use_kernel_libraries(context: Any) -> Iterator[None]:
    """Compile into `_KernelLibrary` objects. The caller must hold Numba's compiler lock."""
    generator = context.codegen()
    previous_class, generator._library_class = generator._library_class, _KernelLibrary
    try:
        yield
    finally:
        generator._library_class = previous_class


class _KernelLibrary(codegen.JITCodeLibrary):
    """A function's LLVM module, which gets machine code only if Python can call the function."""

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self._is_entry_point = name == "nrt"  # Numba's runtime, which it compiles on first use.
        self._has_reassociation = False

    def add_ir_module(self, ir_module: Any) -> None:
        if ir_module.name == "cfunc_wrapper":
            return
        module = llvm.parse_assembly(text := str(ir_module))
        if ir_module.name != "wrapper":
            self._has_reassociation |= " reassoc " in text
            self.add_llvm_module(module)
            return
        self._is_entry_point = True
        passes, builder = llvm.create_new_function_pass_manager(), self._codegen._pass_builder()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        self._final_module.link_in(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        # A reduction is vectorized before it is inlined, so that it rounds alike in every caller.
        if self._is_entry_point or self._has_reassociation:
            super()._optimize_final_module()
        else:
            passes, builder = self._codegen._module_pass_manager(opt=0, cost="cheap")
            passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_entry_point:
            super()._finalize_final_module()
            return
        # Numba stores a pointer in the function's environment variable, which only wrappers read.
        self._environment_pointer = ctypes.c_void_p()
        for variable in self._final_module.global_variables:
            if variable.name.startswith(_ENVIRONMENT_PREFIX):
                variable.linkage = "linkonce_odr"  # Not linked into callers, unless they use it.
                address = ctypes.addressof(self._environment_pointer)
                self._codegen._engine.add_global_mapping(variable, address)
        self._finalized = True


class CachedLibrary(codegen.JITCodeLibrary):
    """Machine code from the cache. Its bitcode is parsed only if a new kernel links it."""

    def __init__(self, generator: Any, object_code: bytes, bitcode: bytes) -> None:
        codegen.CodeLibrary.__init__(self, generator, "cached")
        _register_runtime_symbols()
        generator._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        generator._engine.finalize_object()
        self._bitcode, self._finalized = bitcode, True

    def get_pointer_to_function(self, name: str) -> int:
        return self._codegen._engine.get_function_address(name)

    def _get_module_for_linking(self) -> Any:
        return llvm.parse_bitcode(self._bitcode)


@functools.cache
def _register_runtime_symbols() -> None:
    """Do the part of `rtsys.initialize` that machine code needs. The rest compiles for 30 ms."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
