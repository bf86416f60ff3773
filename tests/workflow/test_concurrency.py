"""Thread safety, forking, pickling and the kernel cache across processes."""

import copy
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import covey
from tests.method_cases import (
    ESTIMATORS,
    METHODS_AND_ESTIMATORS,
    build_estimator,
    fit_by_name,
    generate_points,
)
from tests.tables import make_customers

ROOT, PACKAGE = Path(__file__).parents[2], Path(covey.__file__).parent


def run_python(program, *arguments, **variables):
    """Run `program` in a new interpreter and return its standard output."""
    paths = [str(ROOT), str(PACKAGE.parent)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | variables
    command = [sys.executable, "-c", program, *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_concurrent_fits_match_serial_fits(monkeypatch):
    def fit_labels(name):
        return fit_by_name(name, generate_points(name)).labels

    expected = list(map(fit_labels, METHODS_AND_ESTIMATORS))
    monkeypatch.setenv("COVEY_THREADS", "3")
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(
            list(threads.map(fit_labels, np.repeat(METHODS_AND_ESTIMATORS, 2)))[::2], expected
        )


def test_concurrent_workflows_write_identical_files(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", "3")
    frame = make_customers()[0]
    shared = covey.cluster(frame)

    def run_workflow(name):
        covey.cluster(frame).write(tmp_path / name)
        np.testing.assert_array_equal(shared.assign(frame).labels, shared.labels)
        shared.write(tmp_path / f"shared-{name}")

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run_workflow, "abc"))
    for name in ("labels.csv", "summary.json", "model.covey"):
        assert len({path.read_bytes() for path in tmp_path.glob(f"*/{name}")}) == 1


def test_concurrent_compilation_of_one_kernel_succeeds(tmp_path):
    program = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np

def run_kernel(_):
    from covey.distances.kernels import pack_tiles
    return int(pack_tiles(np.ones((3, 2))).min())

print(list(ThreadPoolExecutor(4).map(run_kernel, range(4))))
"""
    assert run_python(program, NUMBA_CACHE_DIR=str(tmp_path)) == "[1, 1, 1, 1]\n"


def test_read_only_install_runs_and_reports_compilation(tmp_path):
    """Root ignores permissions, so a regular file blocks each cache directory instead."""
    package, blocker = tmp_path / "covey", tmp_path / "home"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (
        blocker,
        *(init.with_name("__pycache__") for init in package.rglob("__init__.py")),
    ):
        path.touch()
    program = """
import numpy as np
from covey.compute import progress
from covey.distances.kernels import pack_tiles

class CompileListener(progress.ProgressListener):
    def on_compile(self):
        print("compiling")

with progress.use_listener(CompileListener()):
    print(pack_tiles(np.ones((3, 2))).min())
"""
    cache_variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker))
    assert set(run_python(program, PYTHONPATH=str(tmp_path), **cache_variables).split()) == {
        "compiling",
        "1.0",
    }
    assert not list(tmp_path.rglob("*.nbc"))


def test_forked_child_fits_writes_and_frees_results(tmp_path):
    program = """
import gc, multiprocessing, os, signal, sys
import covey
from tests.tables import make_customers

frame = make_customers()[0]
result, expected = covey.cluster(frame), covey.cluster(frame, 3, "kmeans")

def check_labels(_):
    return bool((covey.cluster(frame).labels == expected.labels).all())

if not os.fork():
    signal.alarm(600)
    result.write(sys.argv[1])
    del result
    gc.collect()
    sys.exit(not check_labels(0))
print(os.wait()[1])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(check_labels, range(2)).get(600))
"""
    assert run_python(program, tmp_path, COVEY_THREADS="3") == "0\n[True, True]\n"
    assert (tmp_path / "labels.csv").exists()


def test_result_returns_from_spawned_process():
    frame = make_customers()[0]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(covey.cluster, frame, 3, "kmeans").result()
    assert result.summary() == covey.cluster(frame, 3, "kmeans").summary()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_survives_pickle_copy_and_mmap(name, tmp_path):
    points = generate_points(name)
    labels, _, fitted = fit_by_name(name, points)
    joblib.dump(fitted, tmp_path / "fitted")
    mapped = joblib.load(tmp_path / "fitted", mmap_mode="r")
    for restored in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted), mapped):
        np.testing.assert_array_equal(restored.predict(points), labels)


def test_parallel_grid_search_matches_serial():
    points, grid = generate_points("KMeans"), {"n_clusters": [2, 3]}
    serial, parallel = (
        GridSearchCV(build_estimator("KMeans"), grid, cv=2, n_jobs=jobs, error_score="raise").fit(
            points
        )
        for jobs in (1, 2)
    )
    np.testing.assert_array_equal(
        *(search.cv_results_["mean_test_score"] for search in (serial, parallel))
    )


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (make_customers()[0], {"describe": ["churned"]}),
        (generate_points("ward"), {"k": 3, "method": "ward"}),
        (ROOT / "tests/persistence/v1/log.csv", {"per": "buyer"}),
        (ROOT / "tests/persistence/v1/stories.csv", {"k": 2}),
        (ROOT / "tests/persistence/v1/customers.csv", {"k": 3, "memory": "1MB"}),
    ],
    ids=["frame", "array", "log", "text", "chunked"],
)
def test_unpickled_result_writes_identical_output(table, options, tmp_path):
    result = covey.cluster(table, **options)
    before_write = pickle.dumps(result)
    result.write(tmp_path / "original", format="csv")
    for index, restored in enumerate(map(pickle.loads, (before_write, pickle.dumps(result)))):
        restored.write(directory := tmp_path / str(index), format="csv")
        for path in (tmp_path / "original").iterdir():
            assert (directory / path.name).read_bytes() == path.read_bytes(), path.name
        assigned = pickle.loads(pickle.dumps(restored.assign(table)))
        np.testing.assert_array_equal([restored.labels, assigned.labels], [result.labels] * 2)


def test_second_process_compiles_nothing(tmp_path):
    program = """
import contextlib, os, sys
from numba.core import event
from covey.cli.main import main
from tests.method_cases import ESTIMATORS, fit_by_name, generate_points
from tests.tables import make_customers

os.chdir(sys.argv[1])
make_customers()[0].to_csv("people.csv", index=False)
with event.install_recorder("numba:compile") as compiles, contextlib.redirect_stdout(sys.stderr):
    for line in ("cluster people.csv --out run", "assign run/model.covey people.csv --out new"):
        sys.argv = ["covey", *line.split(), "--overwrite"]
        try:
            main()
        except SystemExit as stopped:
            assert stopped.code == 0
    for name in ESTIMATORS:
        fit_by_name(name, generate_points(name)).predict(generate_points(name, seed=1))
print({str(compiled.data["dispatcher"]) for _, compiled in compiles.buffer} or "")
"""
    # The first process compiles only if no other test has filled the cache.
    assert run_python(program, tmp_path) == "\n" or run_python(program, tmp_path) == "\n"
