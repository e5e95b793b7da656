"""The default model against other libraries at their defaults, on the real tables of a folder.

Usage: python benchmarks/accuracy.py FOLDER [--tables NAME ...] [--no-timing] [--plot FILE]

Losses are compared with those in the folder's `peer_losses.csv`. Times are measured here, on seed 0.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import THREADS, best_time, print_header, print_row
from peers import OURS, default_models, held_out_loss, predictor, with_text_for_missing
from real_tables import Split, peer_losses, splits, table_index

LIBRARIES = {
    "catboost": "CatBoost",
    "chimeraboost": "ChimeraBoost",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
}


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(values).mean()))


def timed(name: str, split: Split) -> tuple[Any, float, float]:
    """A fitted model, and the seconds that it took to fit and to predict the test rows."""
    X, X_test = (with_text_for_missing(X) if name == "CatBoost" else X for X in (split.X, split.X_test))
    model = default_models(split.task, X)[name]()
    began = time.perf_counter()
    model.fit(X, split.y)
    return model, time.perf_counter() - began, best_time(lambda: predictor(model)(X_test), 5, 0.3)


def measure(folder: Path, table: str, timing: bool) -> dict[str, float]:
    """Our loss over each peer's, and each library's times."""
    row, ratios = {}, []
    for split in splits(folder, table):
        model, *seconds = timed(OURS, split)
        ratios.append(
            held_out_loss(model, split.X_test, split.y_test) / peer_losses(folder).loc[table, split.seed]
        )
        if split.seed == 0:
            row[f"fit {OURS}"], row[f"predict {OURS}"] = seconds
            for name in ("CatBoost", "LightGBM", "XGBoost") if timing else ():
                row[f"fit {name}"], row[f"predict {name}"] = timed(name, split)[1:]
    return row | {name: geometric_mean([one[key] for one in ratios]) for key, name in LIBRARIES.items()}


def over_catboost(results: Any, what: str, name: str = OURS) -> Any:
    return results[f"{what} {name}"] / results.get(f"{what} CatBoost", np.nan)


def summarize(results: pd.DataFrame, index: pd.DataFrame) -> None:
    print_header(
        ["Tables", "Geometric mean", "Median", "Worst", "Won", "Won, ChimeraBoost", "Fit", "Predict"]
    )
    parts = {
        "All": True,
        "Developed on": ~index.aside,
        "Set aside": index.aside,
        "No categories": index.categorical == 0,
    }
    for title, chosen in parts.items():
        if len(part := results[pd.Series(chosen, index.index)]):
            loss = part.CatBoost
            figures = [f"{value:.3f}" for value in (geometric_mean(loss), loss.median(), loss.max())]
            wins = [f"{(part[name] < 1).sum()} of {len(part)}" for name in ("CatBoost", "ChimeraBoost")]
            print_row(
                [
                    title,
                    *figures,
                    *wins,
                    *(geometric_mean(over_catboost(part, w)) for w in ("fit", "predict")),
                ]
            )


def plot(results: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name in OURS, "CatBoost", "LightGBM", "XGBoost":
        loss, seconds = results.CatBoost / results.get(name, 1), over_catboost(results, "fit", name)
        (dots,) = axes.plot(seconds, loss, ".", alpha=0.3)
        centre = geometric_mean(seconds), geometric_mean(loss)
        axes.plot(*centre, "o", color=dots.get_color(), markersize=11, markeredgecolor="black", label=name)
    axes.set(xscale="log", xlabel="Fit time over CatBoost's", ylabel="Test loss over CatBoost's")
    axes.set_title(f"Defaults on {len(results)} tables: each table, and the geometric mean")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--no-timing", action="store_true", help="fit no peers")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    index = table_index(arguments.folder)
    index = index.loc[arguments.tables or index.index]
    print(f"{THREADS} threads. A star marks the tables that were set aside.")
    print_header(["Table", "Rows", *LIBRARIES.values(), "Our fit, s", "Fit", "Predict"])
    rows = {}
    for table in index.index:
        first = next(splits(arguments.folder, table))
        timed(OURS, first._replace(X=first.X[:120], y=first.y[:120]))  # compilation is measured apart
        row = rows[table] = measure(arguments.folder, table, not arguments.no_timing)
        losses = (f"{row[name]:.3f}" for name in LIBRARIES.values())
        times = row[f"fit {OURS}"], over_catboost(row, "fit"), over_catboost(row, "predict")
        print_row([table + " *" * int(index.aside[table]), f"{len(first.y):,}", *losses, *times])
    results = pd.DataFrame(rows).T
    summarize(results, index)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
