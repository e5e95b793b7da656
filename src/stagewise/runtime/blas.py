"""Keeping BLAS on one thread, so that it neither fights our threads nor changes the last digits.

Some libraries have a limit for each thread, which every thread sets and restores for itself. The others have
one for the process: the first thread in sets it, and the last one out restores it.
"""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

Limits = list[tuple["LibController", int]]


class _ProcessState:
    """How many threads are in `serial_blas`, and the limits that the first of them found."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.original: Limits = []


class _ThreadState(threading.local):
    serial = False


_process = _ProcessState()
_thread = _ThreadState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, here and in the pools that `runtime.threads` starts from here."""
    if _thread.serial:
        yield
        return
    with _process_limit():
        original = limit_this_thread()
        try:
            yield
        finally:
            _thread.serial = False
            for library, threads in original:
                library.set_num_threads(threads)


def is_serial() -> bool:
    """Whether the calling thread is under `serial_blas`."""
    return _thread.serial


def limit_this_thread() -> Limits:
    """Set the limits that belong to the calling thread to one. Return the values that restore them."""
    original = []
    for library in filter(_limits_each_thread, _libraries()):
        threads = library.num_threads
        replaced = library.set_num_threads(1)
        # MKL returns the thread's own earlier limit, which is 0 if it followed that of the process.
        original.append((library, replaced if library.internal_api == "mkl" else threads))
    _thread.serial = True
    return original


@contextmanager
def _process_limit() -> Iterator[None]:
    with _process.lock:
        if not _process.users:
            shared = [library for library in _libraries() if not _limits_each_thread(library)]
            _process.original = [(library, library.num_threads) for library in shared]
            _set_for_process([(library, 1) for library in shared])
        _process.users += 1
    try:
        yield
    finally:
        with _process.lock:
            _process.users = max(0, _process.users - 1)  # a fork inside the block has reset the count
            if not _process.users:
                _set_for_process(_process.original)


def _set_for_process(limits: Limits) -> None:
    # threadpoolctl reserves OpenBLAS for the thread that sets its limit, until that thread leaves a `with`
    # block. This one limits nothing, and so leaves any thread free to set the next limit.
    with _no_libraries().limit():
        for library, threads in limits:
            library.set_num_threads(threads)


def _limits_each_thread(library: "LibController") -> bool:
    if library.internal_api == "mkl":
        return True
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return on_openmp and sys.platform != "win32"  # Microsoft's OpenMP has one limit for the process


def _libraries() -> list["LibController"]:
    return _controller("scipy.linalg" in sys.modules).lib_controllers


@functools.cache
def _controller(with_scipy: bool) -> "ThreadpoolController":
    """Find the loaded BLAS libraries. That is slow, so it is repeated only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _no_libraries() -> "ThreadpoolController":
    return _controller("scipy.linalg" in sys.modules).select(user_api=[])
