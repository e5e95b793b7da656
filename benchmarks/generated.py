"""The default model against CatBoost's on generated tables: ids whose combinations matter, and a large table.

Usage: python benchmarks/generated.py ids | large
"""

import argparse
import resource
import time
from typing import Any

from harness import print_header, print_row
from peers import OURS, default_models, held_out_loss, make_ids, make_table


def compare(title: str, task: str, X: Any, y: Any, rows: int) -> None:
    losses, seconds, peaks = [], [], []
    for name in OURS, "CatBoost":
        make = default_models(task, X)[name]
        if name == OURS:  # compilation is measured apart
            make().fit(X[:500], y[:500])
        began = time.perf_counter()
        model = make().fit(X[:rows], y[:rows])
        seconds.append(time.perf_counter() - began)
        losses.append(held_out_loss(model, X[rows:], y[rows:]))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    print_row([title, f"{losses[0] / losses[1]:.3f}", *seconds, peaks[0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", choices=["ids", "large"])
    print_header(["Table", "Loss over CatBoost's", "Our fit, s", "CatBoost's, s", "Peak memory so far, GB"])
    if parser.parse_args().tables == "large":
        compare("1,000,000 × 30, binary", "binary", *make_table("binary", 1_100_000, 30), 1_000_000)
        return
    for seed, (task, rows) in enumerate([("binary", 5000), ("squared", 10_000), ("binary", 25_000)], 10):
        compare(f"8 ids, {rows:,} rows, {task}", task, *make_ids(task, rows + 20_000, seed), rows)


if __name__ == "__main__":
    main()
