import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import generate_clusters
from covey.compute import progress
from covey.io import chunks
from covey.workflow.out_of_core import dataset

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

POINTS = generate_clusters(30_000, 4, 5, separation=1)[0]
CHUNKS = ((12_000, 0, 11_000, 7000), (2, 2))  # One partition is empty.


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("weighted", [False, True])
def test_kmeans_matches_in_memory_fit(client, weighted):
    # One partition has weight 0.
    weights = np.arange(len(POINTS)) // 13_000 if weighted else None
    X, model = da.from_array(POINTS, CHUNKS), covey.KMeans(5, init=POINTS[:5], tol=1e-3)
    distributed_fit, local_fit = (
        clone(model).fit(rows, sample_weight=weights) for rows in (X, POINTS)
    )
    np.testing.assert_array_equal(distributed_fit.labels_.compute(), local_fit.labels_)
    np.testing.assert_allclose(distributed_fit.transform(X).compute(), local_fit.transform(POINTS))
    assert (distributed_fit.n_iter_, distributed_fit.inertia_) == (
        local_fit.n_iter_,
        pytest.approx(local_fit.inertia_),
    )
    assert distributed_fit.score(X, sample_weight=weights) == pytest.approx(-local_fit.inertia_)


@pytest.mark.parametrize("weight", [1, 0])
def test_initialization_finds_unsampled_distant_cluster(client, monkeypatch, weight):
    monkeypatch.setattr("covey.estimators.base.dask_input._SAMPLE_ROWS", 0)
    points = generate_clusters(30_000, 4, 3, separation=10)[0]
    points[-2:] += 5000
    weights = np.append(np.ones(len(points) - 2), [weight] * 2)
    model = covey.KMeans(4, random_state=0).fit(da.from_array(points, CHUNKS), None, weights)
    assert (model.cluster_centers_.max() > 4000) == bool(weight)
    assert (
        model.inertia_ < 1.02 * covey.KMeans(4, random_state=0).fit(points, None, weights).inertia_
    )


def test_frame_fit_handles_unsampled_category(client, frame, monkeypatch):
    monkeypatch.setattr("covey.estimators.base.dask_input._SAMPLE_ROWS", 0)
    frame = frame.drop(columns="note")
    frame.loc[5999, "category0"] = "pink"
    X = dd.from_pandas(frame, npartitions=3)
    X = X.map_partitions(lambda part: part[part.index // 2000 != 1])  # One is now empty.
    frame = X.compute()
    model = covey.KPrototypes(3, gamma=1, init=frame.dropna()[:3].to_numpy())
    np.testing.assert_array_equal(clone(model).fit(X).labels_.compute(), model.fit(frame).labels_)
    model = covey.LatentClass(3, covariance_type="diag", tol=1e-5, random_state=0)
    distributed_fit, local_fit = clone(model).fit(X), model.fit(frame)
    assert "pink" in distributed_fit.categories_[0]
    assert distributed_fit.bic(X) == pytest.approx(local_fit.bic(frame), rel=1e-3)
    assert adjusted_rand_score(distributed_fit.labels_.compute(), local_fit.labels_) > 0.98


def test_mixture_matches_in_memory_fit(client):
    initial_parameters = {"means_init": POINTS[:3], "weights_init": [0.5, 0.25, 0.25]}
    model = covey.GaussianMixture(
        3, precisions_init=[np.eye(4)] * 3, tol=1e-2, **initial_parameters
    )
    X = da.from_array(POINTS, CHUNKS)
    distributed_fit, local_fit = clone(model).fit(X), model.fit(POINTS)
    np.testing.assert_allclose(distributed_fit.covariances_, local_fit.covariances_)
    np.testing.assert_array_equal(distributed_fit.predict(X).compute(), local_fit.predict(POINTS))
    np.testing.assert_allclose(
        distributed_fit.predict_proba(X).compute(), local_fit.predict_proba(POINTS)
    )


def test_unsampled_nan_is_rejected(client, monkeypatch):
    monkeypatch.setattr("covey.estimators.base.dask_input._SAMPLE_ROWS", 0)
    points = POINTS.copy()
    points[-1, 0] = np.nan
    with pytest.raises(covey.InputError, match="NaN"):
        covey.KMeans(2, random_state=0).fit(da.from_array(points, CHUNKS))


class WorkerKiller(progress.ProgressListener):
    """Kills one worker of the test's own cluster after the third of at most 300 iterations."""

    def __init__(self, client):
        self.client, self.stage, self.killed_pid = client, "Fitting every row", None

    def on_stage(self, title):
        self.stage = title

    def on_progress(self, done, total):
        if (self.stage, done, total) == ("Fitting every row", 3, 300) and not self.killed_pid:
            keys_by_worker = self.client.has_what()
            self.killed_pid = self.client.run(os.getpid)[
                max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
            ]
            os.kill(self.killed_pid, 9)


def test_labels_match_in_memory_fit_after_worker_failure(client, tmp_path):
    (directory := tmp_path / "rows").mkdir()
    frame = pd.DataFrame(POINTS[:6000], columns=list("wxyz"))
    for name, part in {"a": frame[:2500], "b": frame[:0], "c": frame[2500:]}.items():
        part.to_parquet(directory / f"{name}.parquet", row_group_size=1000, index=False)
    options = {"method": "kmeans", "start": POINTS[:5], "scale": False}
    with progress.use_listener(killer := WorkerKiller(client)):
        covey.cluster(directory, dask=client.scheduler.address, **options).write("out")
    assert killer.killed_pid and killer.killed_pid not in client.run(os.getpid).values()
    written = pd.read_parquet("out/labels.parquet")
    np.testing.assert_array_equal(written.cluster, covey.cluster(frame, **options).labels)


UNGUARDED_SCRIPT = """
import json, covey
from covey.io import chunks
from covey.workflow.out_of_core import dataset
chunks.CHUNK_BYTES, dataset.SAMPLE_ROWS = {sizes}
print("started", flush=True)
result = covey.cluster("t.csv", 3, "latentclass", dask="local")
print(json.dumps([result.labels.tolist(), result.names]))
"""


def test_local_workers_in_script_without_main_guard_match_threads(frame):
    frame.to_csv("t.csv", index=False)
    expected = covey.cluster("t.csv", 3, "latentclass", memory="1MB")
    sizes = chunks.CHUNK_BYTES, dataset.SAMPLE_ROWS
    Path("script.py").write_text(UNGUARDED_SCRIPT.format(sizes=sizes))
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    expected_output = json.dumps([expected.labels.tolist(), expected.names])
    assert process.stdout.splitlines() == ["started", expected_output]


@contextmanager
def replace_remote_covey(run_remotely, module_source):
    """Make `import covey` give the value of `module_source` where `run_remotely` executes."""
    run_remotely(exec, "import covey, sys; sys.covey = covey", {})
    run_remotely(exec, f"import sys, types; sys.modules['covey'] = {module_source}", {})
    try:
        yield
    finally:
        run_remotely(exec, "import sys; sys.modules['covey'] = sys.covey", {})


@pytest.mark.parametrize(
    ("process_name", "module_source", "cause"),
    [
        ("worker", "None", "cannot import Covey"),
        ("worker", "types.SimpleNamespace(__version__='0.0.1')", "has Covey 0.0.1"),
        ("scheduler", "None", "cannot import Covey"),
    ],
)
def test_cluster_without_matching_covey_is_rejected(
    client, frame, process_name, module_source, cause
):
    frame.to_csv("t.csv", index=False)
    X, model = da.from_array(POINTS, CHUNKS), covey.KMeans(2).fit(POINTS[:50])
    run_remotely = client.run if process_name == "worker" else client.run_on_scheduler
    for run_on_cluster in (
        partial(covey.cluster, "t.csv", dask=client.scheduler.address),
        partial(model.predict, X),
        partial(model.fit, X),
    ):
        with (
            replace_remote_covey(run_remotely, module_source),
            pytest.raises(covey.InputError, match=f"The Dask {process_name} at tcp:.* {cause}"),
        ):
            run_on_cluster()


def test_task_rejects_worker_that_joins_with_other_version(client, monkeypatch):
    from covey.backends.dask import DaskWorkers

    workers = DaskWorkers(client)
    monkeypatch.setattr("covey.backends.dask.__version__", "0.0.1")
    with pytest.raises(covey.InputError, match=r"Install Covey 0\.0\.1"):
        workers.map(abs, [-1])


def test_unreachable_scheduler_raises_input_error(frame, monkeypatch):
    monkeypatch.setattr("covey.backends.dask._CONNECT_TIMEOUT_SECONDS", 1)
    frame.to_csv("t.csv", index=False)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
    with pytest.raises(covey.InputError, match=r"No Dask scheduler .* --dask local"):
        covey.cluster("t.csv", dask=address)
