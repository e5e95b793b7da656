"""The callbacks of one call of `fit`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stagewise.boosting.control import Callback


@contextmanager
def watching(callbacks: Callback | Sequence[Callback] | None, verbose: int) -> Iterator[list[Callback]]:
    """Yield the user's callbacks as a list, with a progress display if `verbose`."""
    functions = [callbacks] if callable(callbacks) else list(callbacks or ())
    if not verbose:
        yield functions
        return
    from stagewise.fitting.progress import progress_display

    with progress_display() as show:
        yield [*functions, show]
