"""Fit and prediction time of one tree ensemble, against every tree library at equal settings.

Usage: python benchmarks/trees.py [--only LIBRARY ...] [--cases NUMBER ...]
"""

import argparse
import time
import warnings
from typing import Any, NamedTuple

from harness import best_time, print_header, print_row
from peers import OURS, held_out_loss, make_table, predictor, tree_models

TEST_ROWS = 100_000


class Case(NamedTuple):
    task: str
    rows: int
    features: int
    depth: int = 6
    leaves: int = 0
    messy: bool = False
    rounds: int = 100

    def __str__(self) -> str:
        shape = f"{self.leaves} leaves" if self.leaves else f"depth {self.depth}"
        extras = ", missing and categories" * self.messy + f", {self.rounds} rounds" * (self.rounds != 100)
        return f"{self.rows:,} × {self.features}, {self.task}, {shape}{extras}"


class Result(NamedTuple):
    fit: float
    batch: float
    row: float
    loss: float


CASES = [
    Case("squared", 1000, 8),
    Case("binary", 1000, 100, depth=3),
    Case("multiclass", 5000, 20),
    Case("binary", 10_000, 32, messy=True),
    Case("squared", 30_000, 16, depth=10),
    Case("squared", 100_000, 8, depth=3),
    Case("binary", 100_000, 32),
    Case("squared", 100_000, 32, depth=10),
    Case("multiclass", 100_000, 32, rounds=40),
    Case("binary", 200_000, 32, leaves=31),
    Case("squared", 200_000, 32, messy=True),
    Case("binary", 200_000, 128, rounds=50),
    Case("squared", 100_000, 500, rounds=30),
    Case("binary", 1_000_000, 32),
    Case("squared", 2_000_000, 16, rounds=50),
]


def measure(case: Case, only: list[str] | None) -> dict[str, Result]:
    X, y = make_table(case.task, case.rows + TEST_ROWS, case.features, case.messy)
    train, test, one = X[: case.rows], X[case.rows :], X[case.rows : case.rows + 1]
    categories = X.select_dtypes("category").columns if case.messy else ()
    results = {}
    for name, make in tree_models(case.task, case.rounds, case.depth, case.leaves, categories).items():
        if only and name not in only:
            continue
        if name == OURS:  # compilation is measured apart
            predictor(make(n_estimators=2).fit(X[:1000], y[:1000]))(one)
        time.sleep(0.05)  # lets the last library's threads go to sleep
        model = make()
        fit = best_time(lambda model=model: model.fit(train, y[: case.rows]), budget=0.6)
        predict: Any = predictor(model)
        batch, row = (
            best_time(lambda f=predict: f(test), 5, 0.2),
            best_time(lambda f=predict: f(one), 200, 0.05),
        )
        results[name] = Result(fit, batch, row, held_out_loss(model, test, y[case.rows :]))
    return results


def fastest(results: dict[str, Result], field: str, prefix: str = "") -> tuple[str, float]:
    """The fastest peer whose name starts so, and how many times faster we are."""
    times = {
        name: getattr(r, field) for name, r in results.items() if name != OURS and name.startswith(prefix)
    }
    name = min(times, key=times.__getitem__)
    return name, times[name] / getattr(results[OURS], field)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="print raw figures for these libraries")
    parser.add_argument("--cases", nargs="+", type=int, default=range(len(CASES)))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if not arguments.only:
        print_header(
            [
                "Table",
                "Our fit, s",
                "Fastest peer",
                "XGBoost",
                "LightGBM",
                "Loss / XGBoost's",
                "Batch",
                "One row",
            ]
        )
    for case in (CASES[number] for number in arguments.cases):
        results = measure(case, arguments.only)
        if arguments.only:
            for name, result in results.items():
                print_row([case, name, *result])
            continue
        fit, batch, row = (
            "{1:.1f}× {0}".format(*fastest(results, field)) for field in ("fit", "batch", "row")
        )
        large = (f"{fastest(results, 'fit', name)[1]:.1f}×" for name in ("XGBoost", "LightGBM"))
        print_row(
            [
                case,
                results[OURS].fit,
                fit,
                *large,
                f"{results[OURS].loss / results['XGBoost'].loss:.3f}",
                batch,
                row,
            ]
        )


if __name__ == "__main__":
    main()
