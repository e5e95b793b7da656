import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from stagewise.runtime import blas
from stagewise.runtime.barrier import break_barrier, meet, new_barrier
from stagewise.runtime.jit import kernel
from stagewise.runtime.threads import parallel_map


@kernel
def count_in_step(barrier, counts, rank, steps):
    """Return how often another thread was not at the same step, or -1 if the barrier broke."""
    wrong = 0
    for step in range(steps):
        counts[rank] = step
        if not meet(barrier, len(counts)):
            return -1
        for other in range(len(counts)):
            wrong += counts[other] != step
        meet(barrier, len(counts))
    return wrong


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_no_thread_passes_the_barrier_early(threads):
    barrier = new_barrier(threads)
    counts = np.zeros(threads, np.int64)
    found = parallel_map(lambda rank: count_in_step(barrier, counts, rank, 1000), range(threads), threads)
    assert found == [0] * threads


def test_a_broken_barrier_releases_a_sleeping_thread():
    barrier = new_barrier(2)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(count_in_step, barrier, np.zeros(2, np.int64), 0, 1)
        time.sleep(0.1)
        break_barrier(barrier)
        assert waiting.result() == -1


def test_overlapping_blas_limits_leave_no_trace():
    controller = ThreadpoolController().select(user_api="blas")

    def limits():
        return {library.num_threads for library in controller.lib_controllers}

    def limit_elsewhere():
        with controller.limit(limits=3):
            return limits()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        original = [(library, library.num_threads) for library in controller.lib_controllers]
        blas._set_for_process([(library, 2) for library, _ in original])
        try:
            one, other = blas.serial_blas(), blas.serial_blas()
            first.submit(one.__enter__).result()
            second.submit(other.__enter__).result()
            first.submit(one.__exit__, None, None, None).result()
            assert second.submit(limits).result() == {1}
            second.submit(other.__exit__, None, None, None).result()
            assert limits() == {2}
            assert limit_elsewhere() == {3}
        finally:
            blas._set_for_process(original)


class FakeMKL(threading.local):
    """Has a limit for each thread, where 0 means the process's eight."""

    internal_api = "mkl"
    own = 0

    @property
    def num_threads(self):
        return self.own or 8

    def set_num_threads(self, threads):
        previous, self.own = self.own, threads
        return previous


def test_a_limit_for_each_thread_reaches_our_pools(monkeypatch):
    library = FakeMKL()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])

    def seen(_):
        return parallel_map(lambda _: library.num_threads, range(2), 2)

    with blas.serial_blas():
        assert library.num_threads == 1
        assert parallel_map(seen, range(2), 2) == [[1, 1], [1, 1]]
    assert library.own == 0
    assert seen(None) == [8, 8]
