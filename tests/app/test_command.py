import os
import re
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest


@pytest.mark.parametrize("ending", ["quit", signal.SIGINT])
def test_exit_removes_uploads_and_worker_but_not_the_named_file(ending, tmp_path, customers):
    (temp_directory := tmp_path / "temp").mkdir()
    (path := tmp_path / "customers.csv").write_bytes(customers)
    with subprocess.Popen(
        [sys.executable, "-m", "covey", "app", path, "--no-browser"],
        env=os.environ | {"TMPDIR": str(temp_directory)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
            opener = build_opener(ProxyHandler({}))
            opener.open(Request(f"{url}upload?name=private.csv", customers)).close()
            assert list(temp_directory.rglob("private.csv"))
            children = psutil.Process(process.pid).children()
            if ending == "quit":
                opener.open(Request(f"{url}api/quit", b"")).close()
            else:
                process.send_signal(ending)
            # The pipes close only once the worker, which inherits them, has exited too.
            assert process.communicate(timeout=60) == ("", "") and children
        finally:
            process.kill()
    assert process.returncode == (0 if ending == "quit" else 128 + ending)
    assert not list(temp_directory.iterdir()) and path.read_bytes() == customers
