"""The task that runs on each worker: it divides the worker's rows among threads, and joins them as peers."""

import functools
import operator
import pickle
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import get_worker, secede

from stagewise.distributed.allreduce import AllReduce, Disconnected, find_links
from stagewise.distributed.partitions import LocalRows, cut
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Item, Peers
from stagewise.runtime.threads import ranges

_WATCH_SECONDS = 0.5  # how soon a worker notices that its task was cancelled


class _ThreadGroup:
    """Combines the values of one worker's threads. The last to arrive deals with the other workers."""

    def __init__(self, links: AllReduce, threads: int) -> None:
        self.links = links
        self._values: list[Any] = [None] * threads
        self._barrier = threading.Barrier(threads)
        self._result: Any = None

    def combine(self, thread: int, value: Any, merge: Callable[[Any, Any], Any]) -> Any:
        if len(self._values) == 1:
            return self.links.combine(value, merge)
        self._values[thread] = value
        if self._barrier.wait() == len(self._values) - 1:
            self._result = self.links.combine(functools.reduce(merge, self._values), merge)
        self._barrier.wait()
        return self._result.copy()

    def abandon(self) -> None:
        """Release every thread that waits for this worker."""
        self.links.close()
        self._barrier.abort()


class WorkerPeers(Peers):
    """One thread's view of the fit. Only rank 0 may `ask` the client, and only its result is returned."""

    def __init__(self, group: _ThreadGroup, thread: int, counts: list[int]) -> None:
        self._group = group
        self._thread = thread
        self.count = sum(counts)
        self.rank = sum(counts[: group.links.rank]) + thread
        self.ask = group.links.ask

    def gather(self, item: Item) -> list[Item]:
        items = self._group.combine(self._thread, {self.rank: pickle.dumps(item, 5)}, operator.or_)
        return [pickle.loads(items[rank]) for rank in range(self.count)]

    def reduce(self, array: Array, operation: np.ufunc = np.add) -> Array:
        return self._group.combine(self._thread, array, operation)


Work = Callable[[list[LocalRows], WorkerPeers, float], Any]
"""Takes its rows of each table, its peers, and the seconds that have passed since the client began."""


@dataclass
class WorkerJob:
    """What all workers are told. `counts` are their numbers of threads, and `blanks` are by table."""

    work: Work
    counts: list[int]
    blanks: list[dict[str, Any]]
    elapsed: float


class WorkerResult(NamedTuple):
    finished: bool = False
    result: Any = None


Assignment = tuple[list[tuple[int, int]], dict[str, list[Any]]]
"""A worker's partitions of one table: the range of rows of each, and their pieces by column."""


def _divide_rows(assignment: Assignment, blanks: dict[str, Any], threads: int) -> list[LocalRows]:
    """Cut a worker's partitions, whatever their sizes, into equal numbers of rows for each thread."""
    spans, columns = assignment
    ends = np.cumsum([0, *(stop - start for start, stop in spans)]).tolist()
    shares = []
    for low, high in ranges(ends[-1], threads):
        pieces: dict[str, Any] = {name: [] for name in columns}
        numbers = [np.empty(0, np.uint32)]
        for k, (first_row, _) in enumerate(spans):
            start = max(low, ends[k]) - ends[k]
            stop = min(high, ends[k + 1]) - ends[k]
            if start < stop:
                for name, parts in columns.items():
                    pieces[name].append(cut(parts[k], slice(start, stop)))
                numbers.append(np.arange(first_row + start, first_row + stop, dtype=np.uint32))
        shares.append(LocalRows(pieces, blanks, np.concatenate(numbers)))
    return shares


def _portable(error: BaseException, address: str) -> BaseException:
    """A copy of the error that can travel, with its traceback as text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:  # a user's loss may raise anything
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"Raised on {address}, by a thread that counts only its own rows:\n{frames}")
    return error.with_traceback(None)


def _run_thread(job: WorkerJob, shares: list[LocalRows], group: _ThreadGroup, thread: int) -> WorkerResult:
    """Run the work on one thread. If it fails, store the error and release all that wait for it."""
    peers = WorkerPeers(group, thread, job.counts)
    try:
        result = job.work(shares, peers, job.elapsed)
        peers.gather(None)  # so that no link closes while another thread still needs it
        return WorkerResult(True, None if peers.rank else result)
    except BaseException as error:
        if not isinstance(error, Disconnected | threading.BrokenBarrierError):
            group.links.errors[peers.rank] = _portable(error, group.links.worker.address)
        group.abandon()
        return WorkerResult()


def run_worker(fit: str, pickled_job: bytes, assignments: list[Assignment]) -> WorkerResult:
    """Run this worker's part of a fit.

    Errors are stored for the client to fetch. Raised here, Dask would log them with the arguments, which are
    rows.
    """
    worker = get_worker()
    if (links := find_links(fit, worker.address)) is None:
        return WorkerResult()
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # two fits that each held one worker's only thread would wait for each other
    job: WorkerJob = cloudpickle.loads(pickled_job)
    count = job.counts[links.rank]
    tables = [
        _divide_rows(assignment, blanks, count)
        for assignment, blanks in zip(assignments, job.blanks, strict=True)
    ]
    group = _ThreadGroup(links, count)
    with ThreadPoolExecutor(count, "stagewise") as pool:
        running = [
            pool.submit(_run_thread, job, [table[k] for table in tables], group, k) for k in range(count)
        ]
        while wait(running, _WATCH_SECONDS).not_done:
            if task.state == "cancelled":  # the client may have died, and then nobody else tidies up
                links.remove_soon()
    if task.state == "cancelled":
        links.remove_soon()
    return running[0].result()
