"""How a fit's memory and time grow, how well it keeps a time limit, and what the compact model saves.

Usage: python benchmarks/resources.py [growth] [limit] [compact FOLDER]    (growth needs Linux)
"""

import gc
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from harness import THREADS, best_time, print_header, print_row
from peers import held_out_loss, make_table, predictor
from real_tables import splits

import stagewise as sw


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def fit_once(rows: int, features: int) -> tuple[float, float]:
    """Seconds, and peak bytes beyond the input, in a process of its own."""
    X, y = make_table("binary", rows, features)
    model = sw.GradientBoostingClassifier(n_estimators=50, n_jobs=THREADS).fit(X[:5000], y[:5000])
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    model.fit(X, y)
    peak = resident("VmHWM") - before
    return best_time(lambda: model.fit(X, y), 3, 5), peak


def growth() -> None:
    print_header(["Table", "Fit, s", "Times the last", "Peak beyond the input, MB", "Budget, MB"])
    for features, sizes in (32, (30_000, 300_000, 3_000_000)), (500, (30_000, 300_000)):
        last = None
        for rows in sizes:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, peak = pool.submit(fit_once, rows, features).result()
            budget = (3 * features + 64) * rows / 1e6 + 200
            print_row(
                [
                    f"{rows:,} × {features}",
                    seconds,
                    seconds / last if last else "",
                    round(peak / 1e6),
                    round(budget),
                ]
            )
            last = seconds


def limit() -> None:
    print_header(["Table", "time_limit, s", "Taken, s", "Test loss"])
    for task, rows, limits in (
        ("squared", 30_000, (1, 3)),
        ("multiclass", 30_000, (3,)),
        ("binary", 500_000, (5, 12)),
    ):
        X, y = make_table(task, rows + 20_000, 32, messy=True)
        kind = sw.StagewiseRegressor if task == "squared" else sw.StagewiseClassifier
        kind().fit(X[:500], y[:500])
        for seconds in limits:
            began = time.perf_counter()
            model = kind(time_limit=seconds, n_jobs=THREADS).fit(X[:rows], y[:rows])
            taken = time.perf_counter() - began
            print_row([f"{rows:,} × 32, {task}", seconds, taken, held_out_loss(model, X[rows:], y[rows:])])


def compact(folder: Path) -> None:
    print_header(
        ["Table", "Compact loss / blend's", "Files, MB", "One row from a dataframe, µs", "From an array, µs"]
    )
    for table in "concrete", "spambase", "hpc_jobs", "hotel_rates", "magic", "protein":
        split = next(splits(folder, table))
        kind = sw.StagewiseRegressor if split.task == "regression" else sw.StagewiseClassifier
        blend = kind().fit(split.X, split.y)
        losses, sizes, frames, arrays = [], [], [], []
        for model in blend, blend.compact(split.X):
            losses.append(held_out_loss(model, split.X_test, split.y_test))
            with tempfile.TemporaryDirectory() as scratch:
                model.save(path := Path(scratch) / "model")
                sizes.append(f"{path.stat().st_size / 1e6:.1f}")
            for times, row in (frames, split.X_test[:1]), (arrays, split.X_test[:1].to_numpy()):
                times.append(round(1e6 * best_time(partial(predictor(model), row), 200)))
        print_row(
            [
                table,
                f"{losses[1] / losses[0]:.3f}",
                *("{} → {}".format(*pair) for pair in (sizes, frames, arrays)),
            ]
        )


if __name__ == "__main__":
    if "growth" in sys.argv:
        growth()
    if "limit" in sys.argv:
        limit()
    if "compact" in sys.argv:
        compact(Path(sys.argv[-1]))
