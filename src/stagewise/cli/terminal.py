"""Printing. Results go to standard output; notes, progress and errors go to standard error."""

import logging
import math
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len

_LOG_SECONDS = 10  # between lines in a log, which cannot be redrawn


def _printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a line on the standard output."""
    print(_printable(text), flush=True)


def tell(text: str) -> None:
    """Print one line on the standard error stream."""
    print(_printable(text.replace("\n", " ")), file=sys.stderr, flush=True)


class Notes(logging.Handler):
    """Prints each remark once, though a file is read several times."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.seen:
            self.seen.add(message)
            tell(f"Note: {message.removeprefix('stagewise: ')}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that scripts can read them too."""
    cells = [[_printable(_spell(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    say()
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip())


def _spell(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.0f}" if 1000 <= abs(cell) < 1e12 else f"{cell:.4g}"


@contextmanager
def progress() -> Iterator[Callable[[Any], None]]:
    """Yield a callback for a fit: a live line on a terminal, and otherwise a line now and then."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    due = time.monotonic() + (0 if console.is_terminal else _LOG_SECONDS)

    def show(state: Any) -> None:
        nonlocal due
        if time.monotonic() >= due:
            loss = "" if math.isnan(state.loss) else f", held-out loss {state.loss:.5g}"
            line = f"Fitting {state.member}: round {state.round}{loss}"
            status.update(Text(line)) if console.is_terminal else tell(line)
            due = time.monotonic() + (0.1 if console.is_terminal else _LOG_SECONDS)

    if console.is_terminal:
        with console.status("Fitting") as status:
            yield show
    else:
        yield show
