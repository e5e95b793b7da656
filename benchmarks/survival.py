"""Survival models against scikit-survival and XGBoost.

Usage: python benchmarks/survival.py accuracy FOLDER [ESTIMATOR]
       python benchmarks/survival.py time FOLDER [--quick]
       python benchmarks/survival.py large [--quick]

The folder holds `index.csv` (name, rows), `NAME.parquet` with the columns `time` and `event`, and
`peer_scores.csv`. Scores are computed by scikit-survival.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import THREADS, best_time, print_header, print_row
from sklearn.model_selection import train_test_split

import stagewise as sw

SEEDS = (0, 1, 2)
TIMED_ROWS = 5000


class Split(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def splits(folder: Path, name: str) -> Iterator[Split]:
    X = pd.read_parquet(folder / f"{name}.parquet")
    y = np.rec.fromarrays([X.pop("event").astype(bool), X.pop("time").astype(float)], names=["event", "time"])
    for seed in SEEDS:
        train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed, stratify=y.event)
        yield Split(X.iloc[train], y[train], X.iloc[test], y[test])


def scores(model: sw.StagewiseSurvival, split: Split) -> tuple[float, float]:
    """Harrell's concordance, and the Brier score over the 10th to 80th percentile of the test times."""
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    test = split.y_test
    concordance = concordance_index_censored(test.event, test.time, model.predict(split.X_test))[0]
    times = np.linspace(*np.percentile(test.time, [10, 80]), 50)
    # Censoring weights end with the training times. A later exit is as good as one just before that end.
    clipped = test.copy()
    clipped["time"] = np.minimum(test.time, np.nextafter(split.y.time.max(), 0))
    return concordance, integrated_brier_score(
        split.y, clipped, model.predict_survival(split.X_test, times), times
    )


def accuracy(folder: Path, estimator: str = "StagewiseSurvival") -> None:
    peers = pd.read_csv(folder / "peer_scores.csv").groupby(["name", "library", "metric"]).value.mean()
    print_header(["Table", "Rows", "Concordance", "Cox", "XGBoost", "Brier score", "Cox", "XGBoost"])
    lines = []
    for name, rows in pd.read_csv(folder / "index.csv", index_col="name").rows.items():
        model = getattr(sw, estimator)(n_jobs=1)
        ours = np.mean([scores(model.fit(split.X, split.y), split) for split in splits(folder, name)], axis=0)
        line = []
        for own, metric in zip(ours, ["harrell_c", "ibs"], strict=True):
            line += [own, peers[name, "sksurv_coxph", metric], peers[name, "xgboost_cox", metric]]
        lines.append(line)
        print_row([name, f"{rows:,}", *(f"{value:.4f}" for value in line)])
    print_row(["Mean", "", *(f"{value:.4f}" for value in np.mean(lines, axis=0))])


def fit_times(folder: Path, quick: bool) -> None:
    """Both at their defaults. scikit-survival gets one-hot columns and medians for missing values."""
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis

    rows = pd.read_csv(folder / "index.csv", index_col="name").rows
    names = rows.index[rows >= TIMED_ROWS]
    print_header(["Table", "Training rows", "Seconds", "scikit-survival", "Share"])
    for name in names[:1] if quick else names:
        X, y, *_ = next(splits(folder, name))
        numbers = pd.get_dummies(X, drop_first=True).astype(float)
        numbers = numbers.fillna(numbers.median())
        ours = best_time(lambda X=X, y=y: sw.StagewiseSurvival(n_jobs=THREADS).fit(X, y), 3, budget=60)
        peer = best_time(lambda X=numbers, y=y: GradientBoostingSurvivalAnalysis().fit(X, y), 1)
        print_row([name, f"{len(y):,}", ours, peer, ours / peer])


def large(quick: bool) -> None:
    """100 trees of depth 6 at a rate of 0.1, on 30 columns."""
    from xgboost import XGBRegressor

    rows = 200_000 if quick else 1_000_000
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 100_000, 30)).astype(np.float32)
    risk = X[:, 0] - X[:, 1] * X[:, 2] / 2 + np.sin(2 * X[:, 3]) + X[:, 4:12].sum(axis=1) / 5
    happens = random.exponential(size=len(X)) / np.exp(risk)
    leaves = random.exponential(2, len(X))
    y = pd.DataFrame({"time": np.minimum(happens, leaves), "event": happens <= leaves})
    signed = np.where(y.event, y.time, -y.time)
    shared = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1, "n_jobs": THREADS}
    ours = sw.GradientBoostingSurvival(**shared, min_child_weight=1, subsample=1.0)
    peer = XGBRegressor(**shared, objective="survival:cox", max_bin=255)
    ours.fit(X[:rows], y[:rows])  # compiles
    our_seconds = best_time(lambda: ours.fit(X[:rows], y[:rows]), 2, budget=30)
    peer_seconds = best_time(lambda: peer.fit(X[:rows], signed[:rows]), 2, budget=30)
    found = [f"{sw.concordance_index(y[rows:], model.predict(X[rows:])):.4f}" for model in (ours, peer)]
    print_header(["Rows", "Seconds", "XGBoost", "Times as fast", "Concordance", "XGBoost"])
    print_row([f"{rows:,}", our_seconds, peer_seconds, peer_seconds / our_seconds, *found])


if __name__ == "__main__":
    part, *arguments = (word for word in sys.argv[1:] if word != "--quick")
    if part == "accuracy":
        accuracy(Path(arguments[0]), *arguments[1:])
    elif part == "time":
        fit_times(Path(arguments[0]), "--quick" in sys.argv)
    else:
        large("--quick" in sys.argv)
