import ast
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import covey

SOURCE_ROOT = Path(covey.__file__).parents[1]
# File permissions would not stop root.
DENY_WRITES = """
import os, sys

def deny_writes(event, arguments):
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError(13, "Read-only file system")

sys.addaudithook(deny_writes)
"""
COUNT_COMPILES = """
import numpy as np
from covey.compute import progress
from covey.distances.kernels import pack_tiles

class Counter(progress.ProgressListener):
    def on_compile(self):
        print("compiled")

with progress.use_listener(Counter()):
    assert pack_tiles(np.ones((3, 2))).min() == 1
"""


def test_cache_is_reused_until_imported_file_changes(tmp_path):
    package = tmp_path / "covey"
    shutil.copytree(
        Path(covey.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )

    def triggers_compilation(preamble="", **variables):
        command = [sys.executable, "-c", preamble + COUNT_COMPILES]
        env = os.environ | {"PYTHONPATH": ""} | variables
        return "compiled" in subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert [triggers_compilation(), triggers_compilation()] == [True, False]
    assert not triggers_compilation(NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    assert not triggers_compilation(DENY_WRITES)
    with open(package / "compute/simd.py", "a") as source:
        source.write("\n")
    assert triggers_compilation(DENY_WRITES) and triggers_compilation()
    for size in (40, 400):  # In the digest, and in the entry.
        for cached in package.rglob("*.nbc"):
            cached.write_bytes(cached.read_bytes()[:size])
        assert [triggers_compilation(), triggers_compilation()] == [True, False]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_kernels_are_correct_without_avx512(tmp_path):
    baseline_cpu = {
        "NUMBA_CPU_NAME": "x86-64-v2",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": tmp_path,
    }
    tests = ["tests/distances", "tests/methods/kmeans/test_fit.py"]
    command = [sys.executable, "-m", "pytest", "-q", *tests, "-k", "scipy or naive or long_column"]
    process = subprocess.run(
        command,
        cwd=Path(__file__).parents[2],
        env=os.environ | baseline_cpu,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout


def find_imported_modules(path):
    """Yield (module, is_followed) for each run-time import of a Covey module in `path`."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names if alias.name[:5] == "covey")
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("covey"):
            is_package = SOURCE_ROOT.joinpath(*node.module.split(".")).is_dir()
            for alias in node.names:
                module = f"{node.module}.{alias.name}" if is_package else node.module
                yield module, node in tree.body and get_source_path(module).is_file()


def get_source_path(module):
    return SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")


def test_source_digest_follows_every_import_of_kernel_modules():
    kernel_paths = [
        path
        for path in SOURCE_ROOT.glob("covey/**/*.py")
        if re.search(r"^@(\w*kernel|intrinsic)$", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert kernel_paths
    unfollowed = [
        (path.name, module)
        for path in kernel_paths
        for module, is_followed in find_imported_modules(path)
        if not is_followed
    ]
    assert unfollowed == []


CALL_CACHED_KERNEL = """
import sys
import numpy as np
import kernels

values = np.arange(4.0)
assert kernels.double_values(values).tolist() == [0, 2, 4, 6]
try:
    kernels.double_values(values[:0])
except ValueError as error:
    print(error, "numba.np.arrayobj" in sys.modules)
"""
KERNEL_MODULE = """
import numpy as np
from covey.compute.jit import inner_kernel, kernel

@inner_kernel
def allocate_like(values):
    if not len(values):
        raise ValueError("empty")
    return np.empty(len(values))

@kernel
def double_values(values):
    doubled = allocate_like(values)
    for index in range(len(values)):
        doubled[index] = 2 * values[index]
    return doubled

@kernel
def get_last_doubled(values):
    return double_values(values)[-1]
"""
CALL_OTHER_KERNELS = """
import numba
assert kernels.get_last_doubled(values) == 6
assert numba.njit(lambda: np.empty(3).size + kernels.double_values(np.ones(1))[0])() == 5
"""


def test_cached_kernel_allocates_raises_and_links_without_recompiling(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL_MODULE)
    scripts = (CALL_CACHED_KERNEL, CALL_CACHED_KERNEL + CALL_OTHER_KERNELS)
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()
        for script in scripts
    ]
    assert outputs == ["empty True", "empty False"]
