"""Threads for kernels that release the GIL.

No pool outlives the call that made it, so forking and fitting from several threads are both safe.
"""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from numbers import Integral
from typing import TypeVar

from stagewise.runtime.blas import is_serial, limit_this_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def available_cores() -> int:
    """The cores that this process may use, given its affinity, its container's quota and OMP_NUM_THREADS.

    joblib and Dask set that variable in their workers, so that together they do not crowd the machine.
    """
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return min(cpu_count(), int(limit))
    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: None and -1 mean every available core, -2 all but one."""
    if n_jobs is None:
        return available_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    """Cut range(size) into `parts` nearly equal (start, stop) pairs."""
    return list(pairwise(size * part // parts for part in range(parts + 1)))


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Start a pool whose threads keep BLAS on one thread if the caller does."""
    return ThreadPoolExecutor(threads, initializer=limit_this_thread if is_serial() else None)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Apply `function` to each item on up to `threads` threads, keeping the order."""
    items = list(items)
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    with thread_pool(min(threads, len(items))) as pool:
        return list(pool.map(function, items))
