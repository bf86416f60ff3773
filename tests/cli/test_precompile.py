import subprocess
import sys

from covey.table.demo_data import write_customers


def run_command(*arguments):
    command = [sys.executable, "-m", "covey", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_precompiled_method_runs_without_compiling(tmp_path):
    assert run_command("precompile", "--method", "k-means").stdout == "Compiled kmeans.\n"
    write_customers(path := tmp_path / "customers.csv", 700, seed=5)
    run = run_command("cluster", path, "-k", 4, "--method", "kmeans", "--out", tmp_path / "run")
    assert run.returncode == 0 and "Compiling" not in run.stderr


def test_unknown_method_is_rejected():
    run = run_command("precompile", "--method", "kmeans,other")
    assert run.returncode == 2 and "There is no method 'other'" in run.stderr
