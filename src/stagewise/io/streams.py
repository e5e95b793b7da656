"""A text file, decompressed and decoded, in blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from stagewise.io.options import UTF8
from stagewise.io.paths import split_suffix

BLOCK_BYTES = 2**22  # one thread's share; smaller blocks cost more in calls and in fresh memory
BATCH_BYTES = 2**24  # large enough that the work for each column is not mostly calls
LONGEST_LINE = 2**26  # bounds the memory that a file without line breaks can take

Parsed = TypeVar("Parsed")


class Block(NamedTuple):
    """Whole lines in UTF-8, each ending in a line feed. The first line of a file is line 1."""

    data: bytes
    first_line: int
    lines: int

    def line_at(self, offset: int) -> int:
        return self.first_line + self.data.count(b"\n", 0, offset)

    def followed_by(self, other: "Block") -> "Block":
        return Block(self.data + other.data, self.first_line, self.lines + other.lines)


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """Open a file, or the only one in a zip. All line ends become line feeds."""
    openers: dict[str, Callable[[Path], IO[bytes]]] = {
        "": lambda path: path.open("rb"),
        ".gz": gzip.open,  # type: ignore[dict-item]
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
        ".zip": _open_only_member,
    }
    return io.TextIOWrapper(openers[split_suffix(path)[1]](path), encoding or UTF8)


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(members) != 1:
            raise ValueError(f"It holds {len(members)} files, not one. Unpack it first.")
        return archive.open(members[0])


def is_utf8(path: Path) -> bool:
    """Whether the whole file is text in UTF-8. That of UTF-16 may be valid too, but holds NULs."""
    try:
        return not any(b"\0" in block.data[:100] for block in read_blocks(path, UTF8, BLOCK_BYTES))
    except UnicodeError:
        return False


def read_line(stream: IO[str]) -> str:
    """Read one line, and refuse one that is too long to be a row."""
    line = stream.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise ValueError(f"It has a line of more than {LONGEST_LINE:,} characters.")
    return line


def read_blocks(path: Path, encoding: str | None, size: int, skipped: int = 0) -> Iterator[Block]:
    """Blocks of about `size` bytes, after the first `skipped` lines."""
    with open_text(path, encoding) as stream:
        for _ in range(skipped):
            read_line(stream)
        first_line = skipped + 1
        while text := stream.read(size):
            if not text.endswith("\n"):
                text += read_line(stream).removesuffix("\n") + "\n"
            data = text.encode()
            lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Block(data, first_line, lines)
            first_line += lines


def parse_in_batches(
    parse: Callable[[Block], Parsed], blocks: Iterator[Block], size: int
) -> Iterator[list[tuple[Block, Future[Parsed]]]]:
    """Parse blocks of `size` bytes on Arrow's number of threads, and yield about `BATCH_BYTES` at a time."""
    count = max(2, BATCH_BYTES // size)
    ahead = BATCH_BYTES // size // 2  # these keep the threads busy while the caller works on a batch
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        started = ((block, pool.submit(parse, block)) for block in blocks)
        waiting = list(islice(started, count + ahead))
        while waiting:
            yield waiting[:count]
            del waiting[:count]
            waiting += islice(started, count)
