"""The client's side of a fit: finding where the rows are, starting the workers, and starting again."""

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Any, cast

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

from stagewise.distributed.holders import Job, Portion, Work, host
from stagewise.distributed.partitions import Table, check_unchanged, mark
from stagewise.distributed.pauses import describe_pause, paused_workers, reporting_pauses
from stagewise.distributed.station import Disconnected, add_station, remove_station, request_message

ROWS_PER_HOLDER = 20_000
"""A worker starts another thread only for this many rows."""
_WATCH_SECONDS = 0.5

Services = Mapping[str, Callable[..., Any]]
Parts = dict[str, list[Future]]


def current_client() -> Client | None:
    try:
        client = Client.current()
    except ValueError:
        return None
    if client.asynchronous:
        raise ValueError("fit needs a blocking Dask client, not one made with asynchronous=True.")
    return client


def run(client: Client, tables: Sequence[Table], work: Work, services: Services, threads: int | None) -> Any:
    """Run `work` on every holder of the first table's rows, and return what holder 0 returns.

    A worker has at most `threads` holders. `services` are called here, when holder 0 asks for them. If a
    worker is lost, Dask rebuilds its partitions and the work starts again.
    """
    began, attempts = time.monotonic(), 1 + dask.config.get("distributed.scheduler.allowed-failures")
    with ExitStack() as held, reporting_pauses(client):
        try:
            parts = [_compute(client, table, held) for table in tables]
            first = None
            for _ in range(attempts):
                marks = _survey(client, parts)
                check_unchanged(first := first or marks, marks)
                starts = [table.starts(found) for table, found in zip(tables, marks, strict=True)]
                with suppress(Disconnected):
                    portions = _place(client, tables, parts, starts)
                    counts = _holder_counts(client, portions, threads)
                    job = Job(work, counts, [table.blanks for table in tables], time.monotonic() - began)
                    return _Attempt(client, portions, services).run(job)
        except CancelledError as error:
            raise RuntimeError(
                "Partitions were lost, and Dask cannot rebuild them: they were scattered from the client, or "
                "cancelled. Load them with a Dask reader, such as read_parquet, which can read them again."
            ) from error
    raise RuntimeError(
        f"The fit lost a worker, or the connection between two, {attempts} times. Their logs say why. "
        "Check that they have memory enough for their partitions, and that they can reach each other."
    )


def _release(held: ExitStack, futures: Sequence[Future]) -> None:
    """A traceback keeps its frames alive, so futures are not left to the garbage collector."""
    for future in futures:
        held.callback(future.release)


def _compute(client: Client, table: Table, held: ExitStack) -> Parts:
    found = client.get(table.graph, list(table.keys.values()), sync=False)
    _release(held, [future for futures in found for future in futures])
    return dict(zip(table.keys, found, strict=True))


def _survey(client: Client, parts: list[Parts]) -> list[dict[str, Any]]:
    """Wait for the partitions, and mark each one where it is."""
    with ExitStack() as held:
        marks = [{name: client.map(mark, own, pure=False) for name, own in table.items()} for table in parts]
        every: Future = client.submit(list, marks, pure=False)
        _release(held, [every, *(future for table in marks for own in table.values() for future in own)])
        patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        busy_at = time.monotonic()
        while time.monotonic() - busy_at < patience:
            try:
                return every.result(_WATCH_SECONDS)
            except TimeoutError:
                if every.done():  # it may be the partition's own error
                    return every.result()
            if any(client.processing().values()):
                busy_at = time.monotonic()
    reason = (
        "The cluster has no workers left, or none that may run them. "
        "If it is starting, call client.wait_for_workers first."
    )
    if paused := paused_workers(client):
        reason = describe_pause(paused)
    raise RuntimeError(f"For {patience:g} s no Dask worker has been able to compute the partitions. {reason}")


def _place(
    client: Client, tables: Sequence[Table], parts: list[Parts], starts: list[list[int]]
) -> dict[str, list[Portion]]:
    """Give each partition to a worker that has its features. Later tables go only to those with the first."""
    portions: dict[str, list[Portion]] = {}
    for position, (table, own, bounds) in enumerate(zip(tables, parts, starts, strict=True)):
        homes, loads = client.who_has(own[table.first]), dict.fromkeys(portions, 0)
        filled = [k for k in range(table.count) if bounds[k] < bounds[k + 1]]
        for k in filled or [0]:
            found = sorted(homes.get(own[table.first][k].key, ()))
            if not (choices := [a for a in found if a in portions] or list(portions) if position else found):
                raise Disconnected
            address = min(choices, key=lambda choice: loads.get(choice, 0))
            loads[address] = loads.get(address, 0) + bounds[k + 1] - bounds[k]
            if address not in portions:
                portions[address] = [([], {name: [] for name in one.blanks}) for one in tables]
            spans, columns = portions[address][position]
            spans.append((bounds[k], bounds[k + 1]))
            for name, pieces in columns.items():
                pieces.append(own[name][k] if name in own else table.in_memory[name][slice(*spans[-1])])
    return portions


def _holder_counts(client: Client, portions: dict[str, list[Portion]], threads: int | None) -> list[int]:
    available, counts = client.nthreads(), []
    for address, ((spans, _), *_) in portions.items():
        rows, most = sum(stop - start for start, stop in spans), available.get(address, 1)
        counts.append(max(1, min(most, threads or most, rows // ROWS_PER_HOLDER)))
    # A lone holder would take itself for a local fit, and the model would depend on where the rows landed.
    return [2] if counts == [1] else counts


class _Attempt:
    """One try at the work, on a fixed set of workers."""

    def __init__(self, client: Client, portions: dict[str, list[Portion]], services: Services) -> None:
        self.client, self.portions, self.services = client, portions, services
        self.fit, self.addresses = f"stagewise-{uuid.uuid4().hex}", list(portions)
        self.events: SimpleQueue[Any] = SimpleQueue()

    def run(self, job: Job) -> Any:
        with ExitStack() as held:
            try:
                self._start(cloudpickle.dumps(job), held)
                return self._watch()
            except (Disconnected, KilledWorker):
                pass
            finally:
                errors = self._end()
        raise errors[min(errors)] if errors else Disconnected

    def _end(self) -> dict[int, BaseException]:
        """Stop the holders, and collect their errors. If the client has closed, they stop by themselves."""
        if self.client.status != "running":
            return {}
        found = self.client.run(remove_station, self.fit, on_error="ignore")
        return {rank: error for errors in found.values() for rank, error in errors.items()}

    def _start(self, job: bytes, held: ExitStack) -> None:
        try:
            self.client.run(add_station, self.fit, self.addresses, workers=self.addresses)
        except OSError as error:
            raise Disconnected from error
        for rank, (address, portion) in enumerate(self.portions.items()):
            task = self.client.submit(host, self.fit, job, portion, key=(self.fit, rank), workers=[address])
            _release(held, [task])
            task.add_done_callback(self.events.put)
        if self.services:
            self._listen()

    def _listen(self, *answer: Any) -> None:
        """Fetch holder 0's next request through the scheduler, since a client may not reach the workers."""
        lead, loop = self.addresses[0], cast(Any, self.client.loop).asyncio_loop
        call = self.client.scheduler.proxy(msg=request_message(self.fit, lead, *answer), worker=lead)
        asyncio.run_coroutine_threadsafe(call, loop).add_done_callback(self.events.put)

    def _watch(self) -> Any:
        """Serve requests until holder 0 has its result."""
        while True:
            try:
                event = self.events.get(timeout=_WATCH_SECONDS)
            except Empty:
                if not self.client.nthreads().keys() >= set(self.addresses):
                    raise Disconnected from None
                continue
            if not isinstance(event, Future):
                self._serve(event)
            elif not (report := event.result()).finished:
                raise Disconnected
            elif event.key == (self.fit, 0):
                return report.result

    def _serve(self, request: Any) -> None:
        if request.cancelled() or request.exception() or request.result() is None:
            raise Disconnected
        service, arguments = pickle.loads(request.result())
        self._listen(self.services[service](*arguments))
