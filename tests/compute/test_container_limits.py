"""Memory limits and CPU quotas, read from a mock cgroup file system."""

import os
import sys

import proclimits
import pytest

from covey.compute import memory, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")
LIMIT_BYTES, USED_BYTES = 60_000_000, 10_000_000
# The process is in /job/step, and only its parent cgroup has limits.
CGROUP_V1_FILES = {
    "cgroup": "2:memory:/job/step\n1:cpu:/job/step",
    "mountinfo": "1 0 0:1 / ROOT/memory rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 / ROOT/cpu rw - cgroup cgroup rw,cpu",
    "memory/job/memory.limit_in_bytes": LIMIT_BYTES,
    "memory/job/memory.usage_in_bytes": USED_BYTES,
    "memory/job/memory.stat": "total_inactive_file 0",
    "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
    "memory/job/step/memory.usage_in_bytes": USED_BYTES,
    "memory/job/step/memory.stat": "total_inactive_file 0",
    "cpu/job/cpu.cfs_quota_us": 250_000,
    "cpu/job/cpu.cfs_period_us": 100_000,
    "cpu/job/step/cpu.cfs_quota_us": -1,
    "cpu/job/step/cpu.cfs_period_us": 100_000,
}
CGROUP_V2_FILES = {
    "cgroup": "0::/job/step",
    "mountinfo": "1 0 0:1 / ROOT/unified rw - cgroup2 cgroup2 rw",
    "unified/cgroup.controllers": "cpu memory",
    "unified/job/memory.max": LIMIT_BYTES,
    "unified/job/memory.current": USED_BYTES,
    "unified/job/memory.stat": "inactive_file 0",
    "unified/job/cpu.max": "250000 100000",
    "unified/job/step/memory.max": "max",
    "unified/job/step/memory.current": USED_BYTES,
    "unified/job/step/memory.stat": "inactive_file 0",
    "unified/job/step/cpu.max": "max 100000",
}


def clear_limit_caches():
    proclimits.clear_cache()
    threads._read_cpu_quota.cache_clear()


@pytest.fixture(params=[CGROUP_V1_FILES, CGROUP_V2_FILES], ids=["v1", "v2"], autouse=True)
def nested_cgroup(request, tmp_path, monkeypatch):
    for name, content in (request.param | {"online": "0-63"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n".replace("ROOT", str(tmp_path)))
    monkeypatch.setattr("proclimits._cgroup._PROC_SELF_CGROUP", tmp_path / "cgroup")
    monkeypatch.setattr("proclimits._cgroup._PROC_SELF_MOUNTINFO", tmp_path / "mountinfo")
    monkeypatch.setattr("proclimits._cgroup._SYS_CPU_ONLINE", tmp_path / "online")
    for name in ("COVEY_MEMORY_MB", "COVEY_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    clear_limit_caches()
    yield
    clear_limit_caches()


def test_budget_respects_parent_cgroup_limit():
    assert memory.get_budget() == 0.8 * (LIMIT_BYTES - USED_BYTES)


@pytest.mark.parametrize(("affinity_count", "expected"), [(64, 3), (2, 2)])
def test_thread_count_is_minimum_of_quota_and_affinity(affinity_count, expected, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: affinity_count)
    assert threads.get_thread_count() == expected
