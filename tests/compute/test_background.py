import threading

import pytest

from covey.compute import progress
from covey.compute.background import run_in_background

TIMEOUT_SECONDS = 60


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", "2")


def test_task_overlaps_the_block():
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    with run_in_background(barrier.wait):
        barrier.wait()


@pytest.mark.parametrize(("thread_count", "enabled"), [("1", True), ("2", False)])
def test_serial_task_precedes_the_block(monkeypatch, thread_count, enabled):
    monkeypatch.setenv("COVEY_THREADS", thread_count)
    task_threads = []
    with run_in_background(lambda: task_threads.append(threading.current_thread()), enabled):
        assert task_threads == [threading.current_thread()]


def test_task_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), run_in_background(lambda: 1 / 0):
        pass


def test_error_in_the_block_cancels_the_task():
    completed_steps = []

    def run_steps():
        for step in range(1000):
            progress.report_progress(step, 1000)
            threading.Event().wait(0.01)
            completed_steps.append(step)

    with pytest.raises(KeyboardInterrupt), run_in_background(run_steps):
        raise KeyboardInterrupt
    assert len(completed_steps) < 1000


def test_caller_receives_only_compile_events():
    events = []

    class RecordingListener(progress.ProgressListener):
        def on_stage(self, title):
            events.append(title)

        def on_compile(self):
            events.append("compile")

    def report_events():
        progress.report_stage("stage")
        progress.report_compile()

    with progress.use_listener(RecordingListener()), run_in_background(report_events):
        pass
    assert events == ["compile"]
