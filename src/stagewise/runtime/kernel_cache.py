"""Keeping compiled kernels on disk.

Numba's own cache watches one source file, trusts the bytes that it reads, and ignores a folder that it cannot
write to. This one keeps each compiled version of a kernel in a file of its own, behind a checksum of the
machine code and of every source that went into it. A file that is stale, cut short or empty is a miss.
"""

import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_SOURCES = Path(__file__).parents[2]
# Parsing the sources with `ast` would slow every start, so imports are found by pattern.
_FROM_IMPORT = re.compile(r"^[ \t]*from (stagewise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^[ \t]*import (stagewise[\w.]*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILE_TIMES: list[float] = []
_UNSAVED: list[str] = []


def compile_seconds() -> float:
    """How long this process has spent compiling kernels."""
    return sum(_COMPILE_TIMES)


def unsaved_kernels() -> list[str]:
    """The kernels that this process compiled, but could not write to any cache folder."""
    return list(_UNSAVED)


class KernelCache(NullCache):
    """The cache of one kernel. Numba calls `load_overload`, and after a miss compiles and `save_overload`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._function = function
        self._source = Path(function.__code__.co_filename)
        # Hashed at import: by the time the kernel compiles, the files may no longer be what Python has read.
        self._sources_digest = _digest(_read_source(self._source), source_digest(function.__module__))
        self._began = 0.0

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel for these argument types, or None if it must be compiled."""
        name = self._file_name(signature, context.codegen())
        folders = _cache_folders(self._source.parent)
        for folder in folders:
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            checksum = content[:_CHECKSUM_BYTES]
            payload = content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(signature, payload):
                return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce(cached=any(map(_is_writable, folders)))
        self._began = time.monotonic()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write the kernel to the first folder that takes it. If none does, it still runs."""
        _COMPILE_TIMES.append(time.monotonic() - self._began)
        if compiled.library.has_dynamic_globals:  # it holds addresses that are valid in this process alone
            _UNSAVED.append(self._name)
            return
        payload = dumps(compiled._reduce())
        name = self._file_name(signature, compiled.codegen)
        for folder in _cache_folders(self._source.parent):
            with suppress(OSError):
                _write(folder / name, self._checksum(signature, payload) + payload)
                return
        _UNSAVED.append(self._name)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """One name for each version of the kernel that may be wanted side by side."""
        closure = [cell.cell_contents for cell in self._function.__closure__ or ()]
        variant = _digest(
            self._function.__qualname__,
            dumps(closure),
            str(signature),
            codegen.magic_tuple(),  # the processor and its features
            sys.implementation.cache_tag,
            numba.config.BOUNDSCHECK,
        )
        return f"{self._source.stem}.{self._function.__name__}.{variant[:16]}.nbc"

    def _checksum(self, signature: Any, payload: bytes) -> bytes:
        """Hash the machine code together with everything whose change makes it stale."""
        # The kernel's module need not import the named tuples that it is passed.
        records = [source_digest(module) for module in _record_modules(signature)]
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        stamp = _digest(self._sources_digest, self._function.__code__.co_firstlineno, records, versions)
        return hashlib.sha256(stamp.encode() + payload).digest()


@functools.cache
def source_digest(module: str) -> str:
    """Hash a module of this package and all that it imports from the package, directly or not."""
    hashes: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in hashes:
            hashes[name], imported = _scan(name)
            waiting.extend(imported)
    return _digest(sorted(hashes.items()))


@functools.cache
def _scan(module: str) -> tuple[str, list[str]]:
    """Return the hash of a module's source, and the modules of this package that it imports."""
    source = _read_source(_source_path(module))
    imported = []
    for parent, names in _FROM_IMPORT.findall(source):
        imported.append(parent)
        if _source_path(parent).name == "__init__.py":  # the names may be modules themselves
            imported += [f"{parent}.{name}" for name in re.findall(r"\w+", names)]
    for name in _PLAIN_IMPORT.findall(source):
        while name:  # `import a.b` gives access to `a` too
            imported.append(name)
            name = name.rpartition(".")[0]
    return _digest(source), imported


def _source_path(module: str) -> Path:
    path = _SOURCES.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _record_modules(kinds: Any) -> Iterator[str]:
    """Yield the modules that define the named tuples among these Numba types."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _record_modules(kind)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _cache_folders(source_folder: Path) -> list[Path]:
    """Where kernels are looked for and written, best first. A read-only folder still serves what it has."""
    subfolder = f"stagewise-{_digest(str(source_folder))[:16]}"  # installs that share a cache stay apart
    defaults = [source_folder / "__pycache__", Path(user_cache_dir("numba", False)) / subfolder]
    if not numba.config.CACHE_DIR:
        return defaults
    chosen = Path(numba.config.CACHE_DIR) / subfolder
    return [chosen] if _is_writable(chosen) else [chosen, *defaults]


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _write(path: Path, content: bytes) -> None:
    """Write a whole file at once, since other processes may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@functools.cache
def _announce(cached: bool) -> None:
    """Say, once, why the program pauses."""
    advice = "later runs skip this"
    if not cached:
        advice = "set NUMBA_CACHE_DIR to a writable folder to do that only once"
    logging.getLogger("stagewise").warning("stagewise: compiling for this machine; %s.", advice)
