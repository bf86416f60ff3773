"""The on-disk cache of compiled kernels, keyed on their transitive source.

Numba's own cache watches only the kernel's file, ignores a read-only directory, and imports the
whole compiler to load an entry.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize

from covey.compute import progress
from covey.compute.kernel_library import CachedLibrary

_SOURCE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_IMPORT_PATTERN = re.compile(r"\nfrom (covey[\w.]*) import (\([^)]*\)|.*)")


class KernelCache(caching.NullCache):
    """One file per signature, so that concurrent processes cannot swap entries."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source_path = function, function.__code__.co_filename

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._list_paths(signature, context.codegen()):
            # A file is truncated, e.g., after a power loss.
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                with open(path, "rb") as file:
                    if pickle.load(file) != compute_source_digest(self._source_path):
                        continue
                    entry = pickle.load(file)
                if entry["signature"].args == signature:
                    return _restore_result(context, **entry)
        progress.report_compile()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses are valid in this process only.
            return
        (_, _, (object_code, bitcode)), descriptor, *_, environments = result._reduce()
        entry = {
            "object_code": object_code,
            "bitcode": bitcode,
            "descriptor": descriptor,
            "signature": result.signature,
            "environment": result.environment,
            "referenced_environments": environments,
        }
        for path in self._list_paths(signature, result.codegen):
            temp_path = f"{path}.{os.urandom(8).hex()}.tmp"
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(temp_path, "wb") as file:
                    pickle.dump(compute_source_digest(self._source_path), file)
                    file.write(serialize.dumps(entry))
                os.replace(temp_path, path)
                return
            except OSError:  # If no directory is writable, the next process compiles again.
                with contextlib.suppress(OSError):
                    os.unlink(temp_path)

    def _list_paths(self, signature: Any, generator: Any) -> list[str]:
        """Return the entry's path in each cache directory, in order of preference."""
        function = self._function
        if function.__closure__ or not os.path.isfile(self._source_path):
            return []  # Its source does not determine its code.
        key = (signature, generator.magic_tuple(), numba.__version__, sys.implementation.cache_tag)
        digest = hashlib.sha256(repr((function.__qualname__, key)).encode()).hexdigest()[:12]
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}.{digest}.nbc"
        locator_types = [caching.UserProvidedCacheLocator] * bool(config.CACHE_DIR)
        locator_types += [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        locators = (locator_type(function, self._source_path) for locator_type in locator_types)
        return [os.path.join(locator.get_cache_path(), name) for locator in locators]


def _restore_result(
    context: Any,
    object_code: bytes,
    bitcode: bytes,
    descriptor: Any,
    signature: Any,
    environment: Any,
    referenced_environments: Any,
) -> Any:
    library = CachedLibrary(context.codegen(), object_code, bitcode)
    entry_point = context.get_executable(library, descriptor, environment)
    for referenced in referenced_environments:
        library.codegen.set_env(referenced.env_name, referenced)
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        library=library,
        environment=environment,
        entry_point=entry_point,
        fndesc=descriptor,
        signature=signature,
        objectmode=False,
        lifted=(),
        reload_init=[],
        referenced_envs=referenced_environments,
    )


@functools.cache
def compute_source_digest(path: str) -> str:
    """Return the SHA-256 digest of a source file and its transitive Covey imports.

    Only module-level `from covey... import` statements are followed, and not through a package's
    `__init__.py`. A test checks that every kernel's dependencies are imported in this form.
    """
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        source = file.read()
    digest = hashlib.sha256(source)
    for parent, names in _IMPORT_PATTERN.findall("\n" + source.decode()):
        stems = [os.path.join(_SOURCE_ROOT, *parent.split("."))]
        if os.path.isdir(stems[0]):
            stems = [os.path.join(stems[0], name) for name in re.findall(r"\w+", names)]
        for stem in stems:
            digest.update(compute_source_digest(f"{stem}.py").encode())
    return digest.hexdigest()
