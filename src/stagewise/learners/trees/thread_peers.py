"""Combining arrays among threads that each hold a shard of the rows."""

import threading
from functools import reduce

import numpy as np

from stagewise.runtime.arrays import Array


class ThreadPeers:
    """One thread's part in collective operations: every thread makes the same calls in the same order."""

    def __init__(self, rank: int, offered: list[Array], barrier: threading.Barrier) -> None:
        self._rank = rank
        self._offered = offered
        self._barrier = barrier

    def reduce(self, array: Array, operation: np.ufunc = np.add) -> Array:
        """Combine the threads' arrays, element by element."""
        if len(self._offered) == 1:
            return array
        self._offered[self._rank] = array
        self._barrier.wait()
        combined = reduce(operation, self._offered)
        self._barrier.wait()  # a quick thread must not offer its next array while another reads this one
        return combined

    def abandon(self) -> None:
        """Make every thread that waits, now or later, raise a RuntimeError."""
        self._barrier.abort()


def thread_peers(count: int) -> list[ThreadPeers]:
    """The parts of `count` threads."""
    offered = [np.empty(0)] * count
    barrier = threading.Barrier(count)
    return [ThreadPeers(rank, offered, barrier) for rank in range(count)]
