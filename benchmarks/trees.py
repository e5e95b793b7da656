"""Fit and prediction time of one tree ensemble, against every tree library at equal settings.

Usage: python benchmarks/trees.py [--only LIBRARY ...] [--cases NUMBER ...]
       python benchmarks/trees.py --sampling [--quick] [--cases NUMBER ...]

The first compares fits to all rows. The second compares our default on large tables, which samples rows, with
the peers at equal settings, and with their own sampling at equal loss. With --quick it takes a few minutes.
"""

import argparse
import math
import time
import warnings
from typing import Any, NamedTuple

from harness import best_time, print_header, print_row
from peers import OURS, held_out_loss, make_table, predictor, sampling_settings, tree_models

from stagewise.learners.trees.sampling import automatic_share

TEST_ROWS = 100_000
SLOW_PEERS = ("scikit-learn", "CatBoost", "LightGBM quantized")  # left out of a quick run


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
LARGE_CASES = [
    Case("binary", 1_000_000, 32),
    Case("squared", 2_000_000, 16, rounds=50),
    Case("binary", 1_000_000, 32, leaves=31, messy=True),
    Case("multiclass", 1_000_000, 16, rounds=25),
    Case("squared", 1_000_000, 32, depth=3),
    Case("binary", 1_000_000, 16, depth=10, rounds=60),
    Case("binary", 5_000_000, 32, rounds=50),
]
QUICK_CASES = 2


class Fit(NamedTuple):
    seconds: float
    loss: float


class Race:
    """One large table, to fit libraries to."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.X, self.y = make_table(case.task, case.rows + 2 * TEST_ROWS, case.features, case.messy)
        self.categories = self.X.select_dtypes("category").columns if case.messy else ()

    def models(self, rounds: int) -> dict[str, Any]:
        return tree_models(self.case.task, rounds, self.case.depth, self.case.leaves, self.categories)

    def fit(self, name: str, rounds: int, **settings: Any) -> Fit:
        rows = self.case.rows
        model = self.models(rounds)[name](**settings)
        time.sleep(0.05)  # lets the last library's threads go to sleep
        seconds = best_time(lambda: model.fit(self.X[:rows], self.y[:rows]), repeats=1)
        return Fit(seconds, held_out_loss(model, self.X[rows:], self.y[rows:]))

    def seconds_to_reach(self, loss: float, name: str, **settings: Any) -> float:
        """The time that a library needs for this loss, on the line through two fits of different lengths.

        Losses fall ever more slowly, so beyond the longer fit the line flatters the library.
        """
        first = self.fit(name, self.case.rounds, **settings)
        second = self.fit(name, round(self.case.rounds * (1.2 if first.loss > loss else 0.85)), **settings)
        shorter, longer = (first, second) if first.loss > loss else (second, first)
        if longer.loss >= shorter.loss:
            return math.inf if first.loss > loss else shorter.seconds
        along = (shorter.loss - loss) / (shorter.loss - longer.loss)
        return shorter.seconds + along * max(longer.seconds - shorter.seconds, 0)


def compare_sampling(case: Case, quick: bool) -> None:
    """Print our default's speed over the peers': at equal settings, and with their sampling at equal loss."""
    race = Race(case)
    race.models(2)[OURS]().fit(race.X[:1000], race.y[:1000])  # compilation is measured apart
    ours = min(race.fit(OURS, case.rounds) for _ in range(2))
    unsampled = race.fit(OURS, case.rounds, subsample=1)
    names = [name for name in race.models(1) if name != OURS and not (quick and name in SLOW_PEERS)]
    equal = {name: race.fit(name, case.rounds) for name in names}
    peer = min(equal, key=equal.__getitem__)
    # The peers get the share that we take, or a fifth where we take all.
    share = automatic_share(case.rows, case.leaves or 2**case.depth)
    settings = sampling_settings(share if share < 1 else 0.2)
    racing = {
        f"{name}, sampled": race.seconds_to_reach(ours.loss, name, **settings[name])
        for name in names
        if name in settings
    }
    racing[f"{peer}, all rows"] = race.seconds_to_reach(ours.loss, peer)
    rival = min(racing, key=racing.__getitem__)
    print_row(
        [
            case,
            ours.seconds,
            f"{equal[peer].seconds / ours.seconds:.1f}× {peer}",
            f"{ours.loss / equal[peer].loss:.4f}",
            f"{racing[rival] / ours.seconds:.1f}× {rival}",
            f"{equal[peer].seconds / unsampled.seconds:.1f}×",
        ]
    )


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
        model = make(subsample=1) if name == OURS else make()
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
    parser.add_argument("--cases", nargs="+", type=int)
    parser.add_argument("--sampling", action="store_true", help="compare the sampling of large tables")
    parser.add_argument("--quick", action="store_true", help="with --sampling: two tables and fewer peers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.sampling:
        print_header(["Table", "Our fit, s", "Equal settings", "Loss / its", "Equal loss", "`subsample=1`"])
        for number in arguments.cases or range(QUICK_CASES if arguments.quick else len(LARGE_CASES)):
            compare_sampling(LARGE_CASES[number], arguments.quick)
        return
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
    for case in (CASES[number] for number in arguments.cases or range(len(CASES))):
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
