"""The default model on the future of real tables, against CatBoost and LightGBM.

Usage: python benchmarks/time_series.py FOLDER [--named] [--quick]

The folder holds `NAME.parquet` with the columns `time` and `target`. Rows before the time at 85% of the rows
train, and the rest test. The peers run at their defaults, and get the instant and its local calendar parts.
`--named` passes `time="time"`, and `--quick` takes only the smallest file.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from harness import THREADS, print_header, print_row
from lightgbm import LGBMRegressor

import stagewise as sw

TRAINING_SHARE = 0.85
COVERAGE = 0.9
PARTS = ("month", "day", "day_of_week", "day_of_year", "hour")


def peer_predictions(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    """CatBoost's and LightGBM's predictions for the rows that do not train."""
    parts = {part: getattr(X.time.dt, part) for part in PARTS}
    X = X.assign(time=(X.time - X.time.min()).dt.total_seconds(), **parts)
    categories = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    X = X.fillna(dict.fromkeys(categories, "")).astype(dict.fromkeys(categories, "category"))
    peers = [
        CatBoostRegressor(
            cat_features=categories, thread_count=THREADS, verbose=0, allow_writing_files=False
        ),
        LGBMRegressor(n_jobs=THREADS, verbose=-1),
    ]
    return [peer.fit(X[train], y[train]).predict(X[~train]) for peer in peers]


def measure(path: Path, named: bool) -> tuple[float, float]:
    """Our RMSE over the better peer's, and the share of later rows that our intervals cover."""
    X = pd.read_parquet(path).sort_values("time", kind="stable")
    y = X.pop("target").to_numpy(float)
    train = (X.time < X.time.iloc[int(TRAINING_SHARE * len(X))]).to_numpy()
    truth = y[~train]
    model = sw.StagewiseRegressor(time="time" if named else None, n_jobs=THREADS).fit(X[train], y[train])
    predictions = np.array([model.predict(X[~train]), *peer_predictions(X, y, train)])
    ours, *peers = np.sqrt(np.square(predictions - truth).mean(axis=1))
    low, high = model.predict_interval(X[~train], COVERAGE).T
    return float(ours / min(peers)), float(np.mean((low <= truth) & (truth <= high)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--named", action="store_true")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.parquet"), key=lambda path: path.stat().st_size)
    print_header(["Table", "RMSE / the better peer's", "90% intervals cover"])
    results = []
    for path in paths[:1] if arguments.quick else paths:
        results.append(measure(path, arguments.named))
        print_row([path.stem, *results[-1]])
    ratios, coverages = np.transpose(results)
    print_row(["Geometric mean; mean", float(np.exp(np.log(ratios).mean())), float(coverages.mean())])


if __name__ == "__main__":
    main()
