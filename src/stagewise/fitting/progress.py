"""Showing a fit's progress on the standard error stream."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from stagewise.boosting.control import Progress


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that keeps one line for each member."""
    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TextColumn("{task.fields[state]}")
    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:

        def finish() -> None:
            for task in tasks.values():
                display.update(task, total=1, completed=1)

        def show(progress: Progress) -> None:
            if progress.member not in tasks:
                finish()
                tasks[progress.member] = display.add_task(progress.member, total=None, state="")
            loss = "" if math.isnan(progress.loss) else f", held-out loss {progress.loss:.5g}"
            display.update(tasks[progress.member], state=f"round {progress.round}{loss}")

        yield show
        finish()
