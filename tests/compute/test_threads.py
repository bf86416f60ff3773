import multiprocessing
import threading
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from covey import InputError
from covey.compute import threads
from covey.compute.threads import limit_blas_threads


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", "3")


def assert_three_threads_run_concurrently():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(threads.map_items(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_nested_calls_preserve_result_order():
    results = threads.map_spans(lambda a, b: threads.map_items(str, range(a, b)), 7, 3)
    assert results == [["0", "1", "2"], ["3", "4", "5"], ["6"]]


def test_worker_exception_propagates_to_caller():
    with pytest.raises(ZeroDivisionError):
        threads.map_items(lambda number: 1 / (number - 40), range(100))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pool_works_before_and_after_fork():
    assert_three_threads_run_concurrently()
    child = multiprocessing.get_context("fork").Process(
        target=assert_three_threads_run_concurrently
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_invalid_thread_count_raises_error(monkeypatch):
    monkeypatch.setenv("COVEY_THREADS", "many")
    with pytest.raises(InputError, match="COVEY_THREADS"):
        threads.get_thread_count()


def test_blas_limit_is_restored_after_out_of_order_exits():
    def get_blas_thread_counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = get_blas_thread_counts(), ExitStack(), ExitStack()
        first.enter_context(limit_blas_threads())
        second.enter_context(limit_blas_threads())
        first.close()
        assert get_blas_thread_counts() <= {1}
        second.close()
        assert get_blas_thread_counts() == before
