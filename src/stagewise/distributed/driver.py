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

from stagewise.distributed.allreduce import Disconnected, close_links, open_links, request_message
from stagewise.distributed.partitions import PartitionedTable, check_unchanged, summarize
from stagewise.distributed.pauses import describe_pause, paused_workers, reporting_pauses
from stagewise.distributed.worker import Assignment, Work, WorkerJob, run_worker

ROWS_PER_THREAD = 20_000
"""A worker starts another thread only for this many rows. With fewer, waiting outweighs the work."""
_WATCH_SECONDS = 0.5  # how soon the client notices a lost worker

Services = Mapping[str, Callable[..., Any]]
Parts = dict[str, list[Future]]


def current_client() -> Client | None:
    """Dask's current client, or None if there is none."""
    try:
        client = Client.current()
    except ValueError:
        return None
    if client.asynchronous:
        raise ValueError("fit needs a blocking Dask client, not one made with asynchronous=True.")
    return client


def run(
    client: Client, tables: Sequence[PartitionedTable], work: Work, services: Services, threads: int | None
) -> Any:
    """Run `work` on every worker that has rows of the first table, and return what rank 0 returns.

    A worker uses at most `threads` threads. `services` are called here, when rank 0 asks for them. If a
    worker is lost, Dask rebuilds its partitions and the work starts again.
    """
    began = time.monotonic()
    attempts = 1 + dask.config.get("distributed.scheduler.allowed-failures")
    with ExitStack() as held, reporting_pauses(client):
        try:
            parts = [_compute(client, table, held) for table in tables]
            first = None
            for _ in range(attempts):
                summaries = _survey(client, parts)
                first = first or summaries
                check_unchanged(first, summaries)
                starts = [table.starts(found) for table, found in zip(tables, summaries, strict=True)]
                with suppress(Disconnected):
                    assignments = _place(client, tables, parts, starts)
                    counts = _thread_counts(client, assignments, threads)
                    job = WorkerJob(
                        work, counts, [table.blanks for table in tables], time.monotonic() - began
                    )
                    return _Attempt(client, assignments, services).run(job)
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
    """Release the futures when `held` closes. A traceback would keep them from the garbage collector."""
    for future in futures:
        held.callback(future.release)


def _compute(client: Client, table: PartitionedTable, held: ExitStack) -> Parts:
    """Start computing a table's partitions, and return their futures by column."""
    found = client.get(table.graph, list(table.keys.values()), sync=False)
    _release(held, [future for futures in found for future in futures])
    return dict(zip(table.keys, found, strict=True))


def _survey(client: Client, parts: list[Parts]) -> list[dict[str, Any]]:
    """Wait for the partitions, and summarize each one where it is."""
    with ExitStack() as held:
        summaries = [
            {name: client.map(summarize, own, pure=False) for name, own in table.items()} for table in parts
        ]
        every: Future = client.submit(list, summaries, pure=False)
        _release(held, [every, *(future for table in summaries for own in table.values() for future in own)])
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
    client: Client, tables: Sequence[PartitionedTable], parts: list[Parts], starts: list[list[int]]
) -> dict[str, list[Assignment]]:
    """Give each partition to a worker that has its features. Later tables go only to those with the first."""
    assignments: dict[str, list[Assignment]] = {}
    for position, (table, own, bounds) in enumerate(zip(tables, parts, starts, strict=True)):
        homes = client.who_has(own[table.first])
        loads = dict.fromkeys(assignments, 0)
        filled = [k for k in range(table.count) if bounds[k] < bounds[k + 1]]
        for k in filled or [0]:
            found = sorted(homes.get(own[table.first][k].key, ()))
            choices = found
            if position:
                choices = [address for address in found if address in assignments] or list(assignments)
            if not choices:
                raise Disconnected
            address = min(choices, key=lambda choice: loads.get(choice, 0))
            loads[address] = loads.get(address, 0) + bounds[k + 1] - bounds[k]
            if address not in assignments:
                assignments[address] = [([], {name: [] for name in one.blanks}) for one in tables]
            spans, columns = assignments[address][position]
            spans.append((bounds[k], bounds[k + 1]))
            for name, pieces in columns.items():
                if name in own:
                    pieces.append(own[name][k])
                else:
                    pieces.append(table.in_memory[name][bounds[k] : bounds[k + 1]])
    return assignments


def _thread_counts(
    client: Client, assignments: dict[str, list[Assignment]], threads: int | None
) -> list[int]:
    """How many threads each worker uses."""
    available = client.nthreads()
    counts = []
    for address, ((spans, _), *_) in assignments.items():
        rows = sum(stop - start for start, stop in spans)
        most = available.get(address, 1)
        counts.append(max(1, min(most, threads or most, rows // ROWS_PER_THREAD)))
    # A lone thread would take itself for a local fit, and the model would depend on where the rows landed.
    return [2] if counts == [1] else counts


class _Attempt:
    """One try at the work, on a fixed set of workers."""

    def __init__(self, client: Client, assignments: dict[str, list[Assignment]], services: Services) -> None:
        self.client = client
        self.assignments = assignments
        self.services = services
        self.fit = f"stagewise-{uuid.uuid4().hex}"
        self.addresses = list(assignments)
        self.events: SimpleQueue[Any] = SimpleQueue()

    def run(self, job: WorkerJob) -> Any:
        with ExitStack() as held:
            try:
                self._start(cloudpickle.dumps(job), held)
                return self._watch()
            except (Disconnected, KilledWorker):
                pass
            finally:
                errors = self._end()
        if errors:
            raise errors[min(errors)]
        raise Disconnected

    def _end(self) -> dict[int, BaseException]:
        """Stop the workers, and collect their errors. If the client has closed, they stop by themselves."""
        if self.client.status != "running":
            return {}
        found = self.client.run(close_links, self.fit, on_error="ignore")
        return {rank: error for errors in found.values() for rank, error in errors.items()}

    def _start(self, job: bytes, held: ExitStack) -> None:
        """Open the workers' links, and submit each one's task."""
        try:
            self.client.run(open_links, self.fit, self.addresses, workers=self.addresses)
        except OSError as error:
            raise Disconnected from error
        for rank, (address, assignment) in enumerate(self.assignments.items()):
            task = self.client.submit(
                run_worker, self.fit, job, assignment, key=(self.fit, rank), workers=[address]
            )
            _release(held, [task])
            task.add_done_callback(self.events.put)
        if self.services:
            self._listen()

    def _listen(self, *answer: Any) -> None:
        """Fetch rank 0's next request through the scheduler, since a client may not reach the workers."""
        lead = self.addresses[0]
        loop = cast(Any, self.client.loop).asyncio_loop
        call = self.client.scheduler.proxy(msg=request_message(self.fit, lead, *answer), worker=lead)
        asyncio.run_coroutine_threadsafe(call, loop).add_done_callback(self.events.put)

    def _watch(self) -> Any:
        """Serve requests until rank 0 has its result."""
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
        """Call the service that rank 0 asked for, and send back its answer."""
        if request.cancelled() or request.exception() or request.result() is None:
            raise Disconnected
        service, arguments = pickle.loads(request.result())
        self._listen(self.services[service](*arguments))
