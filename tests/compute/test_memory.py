import subprocess
import sys

import pytest

LIMITED_PROCESS_SCRIPT = """
import psutil, resource
from covey.compute import memory
cap = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(memory.get_budget())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_budget_respects_address_space_limit():
    budget = subprocess.run(
        [sys.executable, "-c", LIMITED_PROCESS_SCRIPT], capture_output=True, check=True
    ).stdout
    assert 5e7 < int(budget) <= 1e8
