"""How kernels are compiled and cached."""

import functools
import hashlib
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, NullCache

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (stagewise[\w.]*) import", re.MULTILINE)
_COMPILE_TIMES: list[float] = []
# Without reference counting (`_nrt`) kernels compile faster, and threads do not fight over the counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _digest(module: str) -> str:
    """Hash a module and all that it imports from this package. Numba alone watches just one file."""
    path = _SOURCES.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    return hashlib.sha256("".join([source, *map(_digest, _IMPORT.findall(source))]).encode()).hexdigest()


@functools.cache
def _announce(cached: bool) -> None:
    later = (
        "later runs skip this" if cached else "set NUMBA_CACHE_DIR to a writable folder to do that only once"
    )
    logging.getLogger("stagewise").warning("stagewise: compiling for this machine; %s.", later)


class _NoCache(NullCache):
    """Announces and times each compilation. Alone, it serves where no cache can be written."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        _announce(isinstance(self, _Cache))
        self._began = time.monotonic()

    def save_overload(self, sig: Any, data: Any) -> None:
        _COMPILE_TIMES.append(time.monotonic() - self._began)


class _Cache(FunctionCache, _NoCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _digest(function.__module__))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Skips the base class's refresh of Numba's registries, which only compiling needs.
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(sig, target_context)) is not None:
                return compiled
        return _NoCache.load_overload(self, sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        super().save_overload(sig, data)
        _NoCache.save_overload(self, sig, data)


def compile_seconds() -> float:
    """How long this process has spent compiling kernels."""
    return sum(_COMPILE_TIMES)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, lazily and with a disk cache, a function that Python calls.

    A kernel releases the GIL, allocates nothing and returns no array: callers pass the outputs in.
    """
    compiled = njit(**_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # nowhere to write
        compiled._cache = _NoCache()
    return compiled


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function that only kernels call, to be merged into their loops."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a kernel as part of its one caller, so that its callees are not optimized twice."""
    return njit(inline="always", **_OPTIONS)(function)
