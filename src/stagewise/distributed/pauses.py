"""Telling the user when Dask has paused a worker, which otherwise looks like a hang."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from distributed import Client

from stagewise.runtime.notes import note

_POLL_SECONDS = 2.0  # a worker that is paused for less needs no explanation


def paused_workers(client: Client) -> list[str]:
    """The addresses of the workers that start no tasks, because they are short of memory."""
    workers = client.scheduler_info(n_workers=-1).get("workers", {})
    return sorted(address for address, worker in workers.items() if worker.get("status") == "paused")


def describe_pause(addresses: list[str]) -> str:
    """Say which workers Dask has paused, and what to do about it."""
    return (
        f"Dask has paused {', '.join(addresses)} for lack of memory (distributed.worker.memory.pause). "
        "A paused worker starts no task. Free some memory there, or raise its memory limit."
    )


@contextmanager
def reporting_pauses(client: Client) -> Iterator[None]:
    """While the block runs, log each paused worker once."""
    finished = threading.Event()

    def watch() -> None:
        reported: set[str] = set()
        # If the client loses its scheduler, the block itself raises the error.
        with suppress(OSError, RuntimeError, CancelledError):
            while not finished.wait(_POLL_SECONDS):
                paused = [address for address in paused_workers(client) if address not in reported]
                if paused:
                    note(f"The fit may have to wait. {describe_pause(paused)}")
                    reported.update(paused)

    threading.Thread(target=watch, name="stagewise-pauses", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
