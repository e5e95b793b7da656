"""A barrier that threads pass inside a kernel, in well under a microsecond when each has a core.

A thread that arrives early spins for a while, and then sleeps until the last one wakes it. On a busy machine
spinning only keeps the core from the thread that is awaited, so threads stop spinning once it keeps failing.
They sleep on the interpreter's own locks, which exist on every platform and need no GIL.
"""

import ctypes
import weakref
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import address

# A barrier is an int64 array. It has these fields, and then a slot for each thread that may sleep.
_ARRIVALS = 0
_BROKEN = 1
_FAILED_SPINS = 8  # waits in a row that ended in sleep; off the cache line that spinning threads read
_FIRST_SLOT = 16
_ASLEEP, _LOCK = range(2)
_SLOT_FIELDS = 2

_SPINS = 300_000  # about 0.1 ms: longer than most waits on a quiet machine, and than waking a thread
_MOST_FAILED_SPINS = 4  # fewer in a row also happen on a quiet machine, at the large nodes near the root
_RETRY_PERIOD = 256  # one wait in this many still spins, to notice that the cores are free again
_SLEEP_MICROSECONDS = 20_000  # how soon a sleeping thread notices that the barrier is broken
_FOREVER = -1
_ACQUIRED = 1

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_wait_for_lock = types.ExternalFunction(
    "PyThread_acquire_lock_timed", types.intc(types.intp, types.int64, types.intc)
)
_release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


def _atomic_update(operation: str) -> Any:
    """Make an intrinsic that applies LLVM's `operation` to one element, and returns its old value."""

    @intrinsic
    def update(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, address(context, builder, sig, args), args[2], "seq_cst")

        return types.int64(array, index, types.int64), emit

    return update


_add = _atomic_update("add")
_swap = _atomic_update("xchg")


@intrinsic
def _read(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, sig, args), "seq_cst", 8)

    return types.int64(array, index), emit


def new_barrier(parties: int) -> Array:
    """Make a barrier for this many threads. Its locks are freed with it."""
    slots = 2 * parties  # a thread may reach the next meeting before another has woken from this one
    barrier = np.zeros(_FIRST_SLOT + slots * _SLOT_FIELDS, np.int64)
    for slot in range(slots):
        lock = _allocate_lock()
        _take_lock(lock, 0)  # a lock is held at rest, and released to wake its thread
        barrier[_FIRST_SLOT + slot * _SLOT_FIELDS + _LOCK] = lock
        weakref.finalize(barrier, _free_lock, lock).atexit = False
    return barrier


def break_barrier(barrier: Array) -> None:
    """Release every thread that waits, now or later."""
    barrier[_BROKEN] = 1


@inline
def _slot_of(arrival: int, parties: int) -> int:
    return _FIRST_SLOT + arrival % (2 * parties) * _SLOT_FIELDS


@inline
def _is_open(barrier: Array, goal: int) -> bool:
    return _read(barrier, _ARRIVALS) >= goal or _read(barrier, _BROKEN) != 0


@inline
def _spin(barrier: Array, goal: int) -> bool:
    """Watch the barrier for a while, unless that has kept failing. Return whether it opened."""
    failures = _read(barrier, _FAILED_SPINS)
    if failures < _MOST_FAILED_SPINS or failures % _RETRY_PERIOD == 0:
        for _ in range(_SPINS):
            if _is_open(barrier, goal):
                if failures:
                    _swap(barrier, _FAILED_SPINS, 0)
                return True
    _add(barrier, _FAILED_SPINS, 1)
    return False


@inline
def _sleep(barrier: Array, goal: int, slot: int) -> None:
    """Sleep until the barrier opens. Another thread that clears the slot's flag also releases its lock."""
    lock = barrier[slot + _LOCK]
    while not _is_open(barrier, goal):
        _swap(barrier, slot + _ASLEEP, 1)
        if not _is_open(barrier, goal) and _wait_for_lock(lock, _SLEEP_MICROSECONDS, 0) == _ACQUIRED:
            continue
        if not _swap(barrier, slot + _ASLEEP, 0):  # a release is on its way, and must be taken up
            _wait_for_lock(lock, _FOREVER, 0)


@inline
def _wake(barrier: Array, slot: int) -> None:
    if _read(barrier, slot + _ASLEEP) and _swap(barrier, slot + _ASLEEP, 0):
        _release_lock(barrier[slot + _LOCK])


@inner
def meet(barrier: Array, parties: int) -> bool:
    """Wait until all `parties` threads have arrived. False means that the barrier was broken."""
    arrival = _add(barrier, _ARRIVALS, 1)
    goal = (arrival // parties + 1) * parties
    if arrival + 1 == goal:
        for earlier in range(goal - parties, arrival):
            _wake(barrier, _slot_of(earlier, parties))
    elif not _spin(barrier, goal):
        _sleep(barrier, goal, _slot_of(arrival, parties))
    return not _read(barrier, _BROKEN)
