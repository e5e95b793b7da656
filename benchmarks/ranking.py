"""The rankers against LightGBM's: NDCG@10 on real sets, and fit time at equal settings on a generated one.

Usage: python benchmarks/ranking.py accuracy FOLDER
       python benchmarks/ranking.py speed [--rows N] [--threads N]

FOLDER holds a Parquet file for each set, with the columns `query`, `target` and features `f...`.
For a quick run, pass --rows 20000.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import THREADS, best_time, print_header, print_row
from lightgbm import LGBMRanker

import stagewise as sw

CUTOFF = 10
FOLDS = 5
TEST_ROWS = 200_000
EQUAL_SETTINGS = {"n_estimators": 100, "learning_rate": 0.1, "min_child_weight": 1e-3}


def mean_ndcg(y: np.ndarray, scores: np.ndarray, queries: np.ndarray) -> float:
    """Over the queries with a relevant row and two rows or more. Ties fall at random."""
    queries = np.unique(queries, return_inverse=True)[1]
    ordered = np.sort(queries)
    ranks = np.arange(len(y)) - np.searchsorted(ordered, ordered)
    discounts = (ranks < CUTOFF) / np.log2(ranks + 2)
    chance = np.random.default_rng(0).random(len(y))
    found = np.bincount(ordered, (2.0 ** y[np.lexsort((chance, -scores, queries))] - 1) * discounts)
    best = np.bincount(ordered, (2.0 ** y[np.lexsort((-y, queries))] - 1) * discounts)
    counted = (best > 0) & (np.bincount(ordered) > 1)
    return float(np.mean(found[counted] / best[counted]))


def fit_lightgbm(X: np.ndarray, y: np.ndarray, queries: np.ndarray, **settings: Any) -> Any:
    """LightGBM needs each query's rows together, so shuffled rows are sorted first."""
    if (np.diff(queries) < 0).any():
        order = np.argsort(queries, kind="stable")
        X, y, queries = X[order], y[order], queries[order]
    return LGBMRanker(verbose=-1, **settings).fit(X, y, group=np.unique(queries, return_counts=True)[1])


def accuracy(folder: Path, threads: int) -> None:
    fits: dict[str, Callable[..., Any]] = {
        "StagewiseRanker": lambda X, y, queries: sw.StagewiseRanker(n_jobs=threads).fit(X, y, groups=queries),
        "GradientBoostingRanker": lambda X, y, queries: sw.GradientBoostingRanker(n_jobs=threads).fit(
            X, y, groups=queries
        ),
        "StagewiseRegressor": lambda X, y, queries: sw.StagewiseRegressor(n_jobs=threads).fit(
            X, y, groups=queries
        ),
        "LightGBM": partial(fit_lightgbm, n_jobs=threads),
    }
    print_header(["Set", *fits])
    table = []
    for path in sorted(folder.glob("*.parquet")):
        frame = pd.read_parquet(path)
        X = frame.filter(regex="^f").to_numpy()
        y = frame["target"].to_numpy()
        queries = np.unique(frame["query"], return_inverse=True)[1]
        table.append([cross_validate(fit, X, y, queries) for fit in fits.values()])
        print_row([path.stem, *map("{:.4f}".format, table[-1])])
    print_row(["Mean", *map("{:.4f}".format, np.mean(table, axis=0))])


def cross_validate(fit: Callable[..., Any], X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> float:
    scores = np.empty(len(y))
    for fold in range(FOLDS):
        held = queries % FOLDS == fold
        scores[held] = fit(X[~held], y[~held], queries[~held]).predict(X[held])
    return mean_ndcg(y, scores, queries)


def make_queries(rows: int, size: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thirty features and five grades, in queries of `size` rows that differ in level."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 30)).astype(np.float32)
    queries = np.arange(rows) // size
    signal = (
        X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + np.abs(X[:, 4]) / 2 + X[:, 5:15].sum(axis=1) / 5
    )
    noise = random.normal(size=rows) + 0.7 * random.normal(size=queries[-1] + 1)[queries]
    return X, np.digitize(signal + noise, [0.6, 2, 3.3, 4.3]), queries


def speed(rows: int, threads: int) -> None:
    print_header(["Queries", "Our fit, s", "LightGBM's, s", "Speed ratio", "Our NDCG@10", "LightGBM's"])
    for size, shuffled in (20, False), (100, False), (100, True):
        training = make_queries(rows, size, seed=0)
        if shuffled:
            order = np.random.default_rng(0).permutation(rows)
            training = tuple(part[order] for part in training)
        X, y, queries = make_queries(TEST_ROWS, size, seed=1)
        seconds = []
        scores = []
        for fit in fit_ours, partial(fit_lightgbm, **EQUAL_SETTINGS):
            call = partial(fit, *training, n_jobs=threads)
            scores.append(f"{mean_ndcg(y, call().predict(X), queries):.4f}")  # this also compiles
            seconds.append(best_time(call, repeats=3, budget=5))
        print_row([f"{size} rows each{', shuffled' * shuffled}", *seconds, seconds[1] / seconds[0], *scores])


def fit_ours(X: np.ndarray, y: np.ndarray, queries: np.ndarray, n_jobs: int) -> Any:
    """With LightGBM's default trees."""
    trees = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20, "l2_regularization": 0.0}
    return sw.GradientBoostingRanker(**EQUAL_SETTINGS, **trees, n_jobs=n_jobs).fit(X, y, groups=queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    if arguments.measure == "speed":
        speed(arguments.rows, arguments.threads)
    elif arguments.folder is None:
        parser.error("accuracy needs a FOLDER")
    else:
        accuracy(arguments.folder, arguments.threads)


if __name__ == "__main__":
    main()
