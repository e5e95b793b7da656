"""Fit time on two threads over that on one, on a quiet machine and beside busy processes.

    python benchmarks/busy.py [--quick]

Everything is kept on two cores. To measure under a CPU quota, run it in a container, as with
`docker run --cpus 1`, and read the rows with no busy processes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from harness import THREADS, print_header, print_row

import stagewise as sw

BUSY_PROCESSES = 4
# Rows, rounds and loss. Small tables meet most often for their work; quantiles meet again to refit leaves.
CASES = [(20_000, 200, "squared_error"), (20_000, 200, "quantile"), (200_000, 40, "squared_error")]
LARGE_CASE = (1_000_000, 40, "squared_error")
# A busy process ends by itself if this one is killed.
BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", BUSY_LOOP]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def fit_seconds(X: np.ndarray, y: np.ndarray, rounds: int, loss: str, threads: int) -> float:
    model = sw.GradientBoostingRegressor(n_estimators=rounds, loss=loss, max_depth=6, n_jobs=threads)
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three repeats, and no large table")
    quick = parser.parse_args().quick
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    print_header(["Rows", "Loss", "Busy processes", "One thread, s", "Two threads, s", "Ratio"])
    for rows, rounds, loss in CASES if quick else [*CASES, LARGE_CASE]:
        random = np.random.default_rng(0)
        X = random.normal(size=(rows, 20))
        y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + random.normal(size=rows)
        fit_seconds(X, y, 2, loss, THREADS)
        for count in 0, BUSY_PROCESSES:
            with busy_processes(count):
                # Medians of alternating runs: the best run would be the one that the load happened to spare.
                pairs = [
                    [fit_seconds(X, y, rounds, loss, threads) for threads in (1, THREADS)]
                    for _ in range(3 if quick else 7)
                ]
            one, two = map(statistics.median, zip(*pairs, strict=True))
            print_row([f"{rows:,}", loss, count, one, two, two / one])


if __name__ == "__main__":
    main()
