"""Writing files so that a failure loses nothing."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

# Seconds between tries. On Windows a virus scanner or an indexer holds a new file for up to about a second.
_RENAME_PAUSES = (0.05, 0.15, 0.4, 1.0)
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NotReplacedError(OSError):
    """A file was written in full, but could not take its place. It is at `kept`."""

    kept: Path


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds.

    Errors name `path`. If only the last step fails, the finished file is kept, and the error says where.
    """
    if Path(path).is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}{''.join(target.suffixes[-2:])}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        _move_into_place(scratch, target, path)
    except NotReplacedError as error:
        if error.kept != scratch:  # it is about another file, which the block wrote
            _discard(scratch)
        raise
    except BaseException as error:
        _discard(scratch)
        if isinstance(error, OSError) and error.errno and _is_about(error, scratch):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        raise


def _move_into_place(scratch: Path, target: Path, shown: StrPath) -> None:
    """Rename `scratch` to `target`, trying again while another program may hold either."""
    pauses = list(_RENAME_PAUSES)
    while True:
        try:
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
            return
        except OSError as error:
            if not pauses:
                reason = error.strerror or error
                failure = NotReplacedError(
                    f"Cannot write {shown}: {reason}. The new file is kept as {scratch}."
                )
                failure.kept = scratch
                raise failure from error
        time.sleep(pauses.pop(0))


def _is_about(error: OSError, scratch: Path) -> bool:
    """Whether the error came from writing `scratch`, and not from something that the block reads."""
    return scratch.name in str(error) or (error.filename is None and error.errno in _OUT_OF_ROOM)


def _discard(scratch: Path) -> None:
    with suppress(OSError):  # the error that led here matters more
        scratch.unlink()
