"""The decorators that compile kernels.

This module and `kernel_cache` use private names of Numba. pyproject.toml bounds its version for that reason.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from stagewise.runtime.kernel_cache import KernelCache, compile_seconds

__all__ = ["compile_seconds", "inline", "inner", "kernel", "pasted"]

# Without reference counting (`_nrt`) kernels compile faster, and threads do not fight over the counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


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
    return dispatcher


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return _jit(function, no_cpython_wrapper=True)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function that only kernels call, to be merged into their loops."""
    return _jit(function, no_cpython_wrapper=True, forceinline=True)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a kernel as part of its one caller, so that its callees are not optimized twice."""
    return _jit(function, inline="always")
