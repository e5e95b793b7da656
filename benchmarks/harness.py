"""Timing and printing, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence

THREADS = 2


def best_time(call: Callable[[], object], repeats: int = 5, budget: float = 1.0) -> float:
    """The least wall time of up to `repeats` calls; no new call starts after `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def print_row(cells: Iterable[object]) -> None:
    """One row of a Markdown table, with three significant digits."""
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def print_header(names: Sequence[str]) -> None:
    print()
    print_row(names)
    print("|" + "---|" * len(names))
