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

from stagewise.distributed.partitions import Share, cut
from stagewise.distributed.station import Disconnected, Station, find_station
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Item, Peers
from stagewise.runtime.threads import ranges

_WATCH_SECONDS = 0.5


class _Meeting:
    """Where one worker's holders meet. The last to arrive deals with the other workers."""

    def __init__(self, station: Station, holders: int) -> None:
        self.station = station
        self._values: list[Any] = [None] * holders
        self._barrier = threading.Barrier(holders)
        self._result: Any = None

    def combine(self, seat: int, value: Any, merge: Callable[[Any, Any], Any]) -> Any:
        if len(self._values) == 1:
            return self.station.combine(value, merge)
        self._values[seat] = value
        if self._barrier.wait() == len(self._values) - 1:
            self._result = self.station.combine(functools.reduce(merge, self._values), merge)
        self._barrier.wait()
        return self._result.copy()

    def abandon(self) -> None:
        self.station.close()
        self._barrier.abort()


class Holder(Peers):
    """One thread's view of the fit. Holder 0 speaks for all: it alone may `ask`, and its result counts."""

    def __init__(self, meeting: _Meeting, seat: int, counts: list[int]) -> None:
        self._meeting, self._seat = meeting, seat
        self.count, self.rank = sum(counts), sum(counts[: meeting.station.rank]) + seat
        self.ask = meeting.station.ask

    def gather(self, item: Item) -> list[Item]:
        items = self._meeting.combine(self._seat, {self.rank: pickle.dumps(item, 5)}, operator.or_)
        return [pickle.loads(items[rank]) for rank in range(self.count)]

    def reduce(self, array: Array, operation: np.ufunc = np.add) -> Array:
        return self._meeting.combine(self._seat, array, operation)


Work = Callable[[list[Share], Holder, float], Any]
"""Takes a share of each table, the holder, and the seconds that have passed since the client began."""


@dataclass
class Job:
    """What all workers are told. `counts` are their numbers of holders, and `blanks` are by table."""

    work: Work
    counts: list[int]
    blanks: list[dict[str, Any]]
    elapsed: float


class Report(NamedTuple):
    finished: bool = False
    result: Any = None


Portion = tuple[list[tuple[int, int]], dict[str, list[Any]]]
"""A worker's partitions of one table: the range of rows of each, and their pieces by column."""


def _shares(portion: Portion, blanks: dict[str, Any], holders: int) -> list[Share]:
    """Equal numbers of rows for each holder, whatever the sizes of the partitions."""
    spans, columns = portion
    ends = np.cumsum([0, *(stop - start for start, stop in spans)]).tolist()
    shares = []
    for low, high in ranges(ends[-1], holders):
        overlaps = (
            (k, max(low, ends[k]) - ends[k], min(high, ends[k + 1]) - ends[k]) for k in range(len(spans))
        )
        cuts = [(k, a, b) for k, a, b in overlaps if a < b]
        pieces = {name: [cut(parts[k], slice(a, b)) for k, a, b in cuts] for name, parts in columns.items()}
        numbers = [np.arange(spans[k][0] + a, spans[k][0] + b, dtype=np.uint32) for k, a, b in cuts]
        shares.append(Share({**pieces}, blanks, np.concatenate([np.empty(0, np.uint32), *numbers])))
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


def _hold(job: Job, shares: list[Share], meeting: _Meeting, seat: int) -> Report:
    holder = Holder(meeting, seat, job.counts)
    try:
        result = job.work(shares, holder, job.elapsed)
        holder.gather(None)  # nobody hangs up on a holder that still has something to say
        return Report(True, None if holder.rank else result)
    except BaseException as error:
        if not isinstance(error, Disconnected | threading.BrokenBarrierError):
            meeting.station.errors[holder.rank] = _portable(error, meeting.station.worker.address)
        meeting.abandon()
        return Report()


def host(fit: str, pickled_job: bytes, portions: list[Portion]) -> Report:
    """Errors go to the station. Raised here, Dask would log them with the arguments, which are rows."""
    worker = get_worker()
    if (station := find_station(fit, worker.address)) is None:
        return Report()
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # two fits that each held one worker's only thread would wait for each other
    job: Job = cloudpickle.loads(pickled_job)
    count = job.counts[station.rank]
    tables = [_shares(portion, blanks, count) for portion, blanks in zip(portions, job.blanks, strict=True)]
    meeting = _Meeting(station, count)
    with ThreadPoolExecutor(count, "stagewise") as pool:
        running = [pool.submit(_hold, job, [table[k] for table in tables], meeting, k) for k in range(count)]
        while wait(running, _WATCH_SECONDS).not_done:
            if task.state == "cancelled":  # the client may have died, and then nobody else tidies up
                station.remove_soon()
    if task.state == "cancelled":
        station.remove_soon()
    return running[0].result()
