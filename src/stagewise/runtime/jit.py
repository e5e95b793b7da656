"""The decorators that compile kernels.

This module, `kernel_cache` and `linking` use private names of Numba, so pyproject.toml bounds its version.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from stagewise.runtime.kernel_cache import KernelCache, compile_seconds
from stagewise.runtime.linking import HelperCompiler

__all__ = ["compile_seconds", "inline", "inner", "kernel", "pasted"]

# Without reference counting (`_nrt`) kernels compile faster, and threads do not fight over the counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_NEVER = 2**30  # as a threshold of the garbage collector


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Set NUMBA_DISABLE_JIT aside for a moment."""
    with global_compiler_lock:
        disabled = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@contextmanager
def _no_full_collections() -> Iterator[None]:
    """Collect only young garbage. Searching all objects again and again takes an eighth of Numba's time."""
    with global_compiler_lock:
        young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, _NEVER)
        try:
            yield
        finally:
            gc.set_threshold(young, middle, old)


def _jit(function: Callable[..., Any], **options: object) -> Any:
    """Wrap a function in a dispatcher that compiles it when it is first called."""
    decorator = numba.njit(**_OPTIONS, **options)
    if not numba.config.DISABLE_JIT:
        return decorator(function)
    # Kernels use LLVM's vectors and atomics, which Python cannot run. The user's own functions stay plain.
    with _jit_enabled():
        dispatcher = decorator(function)
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, lazily and with a disk cache, a function that Python calls.

    A kernel releases the GIL, allocates nothing and returns no array: callers pass the outputs in.
    """
    dispatcher = _jit(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = _no_full_collections()(dispatcher.compile)
    return dispatcher


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return _jit(function, no_cpython_wrapper=True, pipeline_class=HelperCompiler)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function that only kernels call, to be merged into their loops."""
    return _jit(function, no_cpython_wrapper=True, pipeline_class=HelperCompiler, forceinline=True)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a kernel as part of its one caller, so that its callees are not optimized twice."""
    return _jit(function, inline="always")
