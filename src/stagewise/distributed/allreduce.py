"""All-reduce between the workers of a fit, and their link to the client.

A link is one of Dask's own comms, opened to the address at which the other worker already listens. It stays
open and carries no replies, which makes a small exchange about twice as quick as a call to an actor.
"""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from distributed.comm import Comm, connect
from distributed.core import Status
from distributed.protocol import to_serialize

Value = TypeVar("Value")

OPERATION = "stagewise"
_CLIENT = -1  # the rank that stands for the client
_LARGE_BYTES = 2**15  # from here, an array travels quicker as a buffer of its own
_open_fits: dict[tuple[str, str], "AllReduce"] = {}


class Disconnected(Exception):
    """Another party to the fit has gone. Whoever failed first reports the cause."""


class AllReduce:
    """One worker's end of a fit's links.

    `combine` and `ask` block, and are for the threads that fit. The rest runs on the worker's event loop.
    """

    def __init__(self, worker: Any, fit: str, addresses: Sequence[str]) -> None:
        self.worker = worker
        self.fit = fit
        self.addresses = addresses
        self.rank = addresses.index(worker.address)
        self.closed = False
        self.errors: dict[int, BaseException] = {}
        """By the rank of the thread, each noted before the links close."""
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[int, SimpleQueue[Any]] = {
            k: SimpleQueue() for k in range(_CLIENT, len(addresses))
        }
        self._outboxes: dict[int, asyncio.Queue[Any]] = {_CLIENT: asyncio.Queue()}
        self._senders: list[asyncio.Task[None]] = []

    def combine(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """Merge every worker's value, by recursive doubling. All get the same result, to the last bit."""
        if self.closed:
            raise Disconnected
        rank = self.rank
        count = len(self.addresses)
        paired = 1 << (count.bit_length() - 1)
        if rank >= paired:  # past a power of two, a worker has another one stand in for it
            self.send(rank - paired, value)
            return self._receive(rank - paired)
        if rank + paired < count:
            value = merge(value, self._receive(rank + paired))
        for step in range(paired.bit_length() - 1):
            partner = rank ^ (1 << step)
            self.send(partner, value)
            theirs = self._receive(partner)
            value = merge(value, theirs) if rank < partner else merge(theirs, value)
        if rank + paired < count:
            self.send(rank + paired, value)
        return value

    def ask(self, service: str, *arguments: Any) -> Any:
        """Have the client call one of its functions."""
        self.send(_CLIENT, (service, arguments))
        return self._receive(_CLIENT)

    def send(self, target: int, value: Any) -> None:
        """Queue a value for the worker of rank `target`, or for the client."""
        large = isinstance(value, np.ndarray) and value.nbytes >= _LARGE_BYTES
        message = [to_serialize(value.copy())] if large else pickle.dumps(value, 5)
        self._loop.call_soon_threadsafe(self._post, target, message)

    def close(self) -> None:
        """Wake whoever waits here, and hang up. Any thread may call this."""
        self.closed = True
        for inbox in self._inboxes.values():
            inbox.put(None)
        self._loop.call_soon_threadsafe(self._hang_up)

    def remove_soon(self) -> None:
        """Have the event loop close and forget this fit. Any thread may call this."""
        self._loop.call_soon_threadsafe(close_links, self.fit, self.worker)

    def _receive(self, source: int) -> Any:
        """Wait for the next value from `source`."""
        if self.closed or (message := self._inboxes[source].get()) is None:
            raise Disconnected
        return pickle.loads(message) if isinstance(message, bytes) else message[0]

    def _post(self, target: int, message: Any) -> None:
        """Put a message in `target`'s outbox, opening the link if it is the first."""
        if self.closed:
            return
        if target not in self._outboxes:
            self._outboxes[target] = asyncio.Queue()
            self._senders.append(asyncio.create_task(self._keep_sending(target)))
        self._outboxes[target].put_nowait(message)

    def _hang_up(self) -> None:
        for outbox in self._outboxes.values():
            outbox.put_nowait(None)

    async def _keep_sending(self, target: int) -> None:
        address = self.addresses[target]
        comm = None
        try:
            comm = await connect(address, **self.worker.connection_args)
            comm.allow_offload = False
            await comm.write({"op": OPERATION, "fit": (self.fit, address), "source": self.rank})
            if not await comm.read():
                raise ConnectionError
            while (message := await self._outboxes[target].get()) is not None:
                await comm.write(message)
        except OSError:
            pass
        finally:
            self.close()
            if comm is not None:
                await comm.close()

    async def keep_receiving(self, comm: Comm, source: int) -> None:
        try:
            await comm.write(True)
            while True:
                self._inboxes[source].put(await comm.read())
        except OSError:
            pass
        finally:
            self._inboxes[source].put(None)

    async def next_request(self, answer: bytes | None) -> bytes | None:
        """Take the client's answer to the last request, and wait for another. None means no more."""
        if answer is not None:
            self._inboxes[_CLIENT].put(answer)
        return None if self.closed else await self._outboxes[_CLIENT].get()


async def _handle(comm: Comm, fit: Sequence[str], source: int = _CLIENT, answer: Any = None) -> Any:
    """Serve a message from another worker or from the client.

    Dask caches its handlers for good, so this is a function, and not a method that keeps a fit alive.
    """
    if (found := find_links(*fit)) is None:
        return None
    if source == _CLIENT:
        return await found.next_request(answer)
    await found.keep_receiving(comm, source)
    return Status.dont_reply


def request_message(fit: str, address: str, *answer: Any) -> dict[str, Any]:
    """What the client sends to get a worker's next request, with its answer to the last if there was one."""
    return {
        "op": OPERATION,
        "fit": (fit, address),
        "answer": cloudpickle.dumps(*answer) if answer else None,
    }


def find_links(fit: str, address: str) -> AllReduce | None:
    """Return the links of a fit on the worker at `address`, or None if it is not open."""
    return _open_fits.get((fit, address))


def open_links(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    """Prepare a worker for a fit among the workers at `addresses`."""
    _open_fits[fit, dask_worker.address] = AllReduce(dask_worker, fit, addresses)
    dask_worker.handlers[OPERATION] = _handle


def close_links(fit: str, dask_worker: Any) -> dict[int, BaseException]:
    """Close a fit's links on this worker, and return the errors of its threads."""
    links = _open_fits.pop((fit, dask_worker.address), None)
    if not any(address == dask_worker.address for _, address in list(_open_fits)):
        dask_worker.handlers.pop(OPERATION, None)
    if links is None:
        return {}
    links.close()
    return dict(links.errors)
