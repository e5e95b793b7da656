"""Additive models: accuracy and time against interpret's EBM, coverage of bands, and a large table.

    python benchmarks/additive.py tables FOLDER [--peers CSV] [--ebm main default] [--only pima ...]
    python benchmarks/additive.py bands [--repeats 100]
    python benchmarks/additive.py linear [--repeats 30]
    python benchmarks/additive.py large [--rows 1000000]

FOLDER is as `real_tables.py` describes it. `--peers` gives EBM's recorded losses (name, library, value);
`--ebm` fits it in this run, which needs interpret-core, and gives ratios of time on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import THREADS, best_time, print_header, print_row
from real_tables import splits
from scipy.stats import gmean
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error

import stagewise as sw

TABLES = ["pima", "credit_g", "concrete", "abalone", "wine_white", "bike_sharing", "spambase"]
EFFECTS = {
    "smooth": [lambda x: np.sin(2 * x), lambda x: x**2 / 2],
    "linear": [lambda x: 0.7 * x, lambda x: -0.3 * x],
    "null": [np.zeros_like, np.zeros_like],
}


def loss_and_seconds(model, split):
    start = time.process_time()
    model.fit(split.X, split.y)
    seconds = time.process_time() - start
    if split.task == "regression":
        return root_mean_squared_error(split.y_test, model.predict(split.X_test)), seconds
    return log_loss(split.y_test, model.predict_proba(split.X_test)), seconds


def ebm(task, mode):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingRegressor if task == "regression" else ExplainableBoostingClassifier
    return kind(n_jobs=1, interactions=0) if mode == "main" else kind(n_jobs=1)


def tables(args):
    recorded = pd.read_csv(args.peers).set_index(["name", "library"]).value if args.peers else {}
    for mode, pairs in ("main", 0), ("default", "auto"):
        print_header([f"pairs={pairs}", "Loss", "Over EBM's", "CPU seconds", "Over EBM's", "Pairs"])
        ratios = []
        for name in args.only or TABLES:
            split = next(splits(args.folder, name))
            kind = sw.AdditiveRegressor if split.task == "regression" else sw.AdditiveClassifier
            model = kind(pairs=pairs, n_jobs=1)
            model.fit(split.X[:300], split.y[:300])  # loads the kernels
            loss, seconds = loss_and_seconds(model, split)
            peer_loss = recorded.get((name, f"ebm_{mode}"), np.nan)
            peer_seconds = np.nan
            if mode in args.ebm:
                peer_loss, peer_seconds = loss_and_seconds(ebm(split.task, mode), split)
            ratios.append(loss / peer_loss)
            kept = sum(term.shape == "pair" for term in model.terms_.values())
            print_row([name, f"{loss:.4g}", f"{ratios[-1]:.3f}", seconds, seconds / peer_seconds, kept])
        print_row(["geometric mean", "", f"{gmean(ratios, nan_policy='omit'):.3f}", "", "", ""])


def covered(rows, correlation, binary, seed):
    """For each simulated term, the share of the rows at which its band holds the truth."""
    rng = np.random.default_rng(seed)
    functions = [function for group in EFFECTS.values() for function in group]
    X = np.sqrt(1 - correlation) * rng.normal(size=(rows, len(functions)))
    X += np.sqrt(correlation) * rng.normal(size=(rows, 1))
    truths = np.array([function(x) for function, x in zip(functions, X.T, strict=True)])
    truths -= truths.mean(axis=1, keepdims=True)
    if binary:
        model = sw.AdditiveClassifier(pairs=0, n_jobs=1).fit(X, rng.logistic(size=rows) < truths.sum(axis=0))
    else:
        model = sw.AdditiveRegressor(pairs=0, n_jobs=1).fit(X, truths.sum(axis=0) + rng.normal(size=rows))
    curves = [model.term_curve(f"x{column}", x) for column, x in enumerate(X.T)]
    return [np.mean((one.lower <= f) & (f <= one.upper)) for one, f in zip(curves, truths, strict=True)]


def bands(args):
    print_header(["Rows", "Correlation", "Target", *EFFECTS])
    for rows, correlation, binary in (300, 0, False), (1000, 0.6, False), (5000, 0, False), (2000, 0, True):
        shares = np.mean([covered(rows, correlation, binary, seed) for seed in range(args.repeats)], axis=0)
        by_kind = shares.reshape(len(EFFECTS), -1).mean(axis=1)
        print_row([rows, correlation, "binary" if binary else "normal", *map(float, by_kind)])


def linear(args):
    print_header(["Rows", "Columns", "With an effect", "RMSE from the truth, over that of least squares"])
    for rows, columns, useful in (500, 5, 5), (2000, 10, 10), (1000, 10, 4):
        squares = np.zeros(2)
        for seed in range(args.repeats):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(2 * rows, columns)) + rng.normal(size=(2 * rows, 1)) / 2
            truth = X[:, :useful].sum(axis=1)
            y = truth[:rows] + rng.normal(size=rows)
            for k, model in enumerate([sw.AdditiveRegressor(n_jobs=1), LinearRegression()]):
                squares[k] += np.square(model.fit(X[:rows], y).predict(X[rows:]) - truth[rows:]).sum()
        print_row([rows, columns, useful, float(np.sqrt(squares[0] / squares[1]))])


def large(args):
    from lightgbm import LGBMRegressor

    rng = np.random.default_rng(0)
    X = rng.standard_normal((args.rows + 50_000, 30), np.float32)
    y = np.sin(2 * X[:, :8]).sum(axis=1) + X[:, 8:16].sum(axis=1) + (X[:, 16:20] > 0).sum(axis=1)
    y += rng.normal(size=len(y))
    print_header([f"{args.rows:,} x 30", "Seconds", "RMSE"])
    for model in (
        sw.AdditiveRegressor(pairs=0, n_jobs=args.threads),
        LGBMRegressor(n_jobs=args.threads, verbose=-1),
    ):
        model.fit(X[:1000], y[:1000])
        seconds = best_time(lambda model=model: model.fit(X[: args.rows], y[: args.rows]))
        error = root_mean_squared_error(y[args.rows :], model.predict(X[args.rows :]))
        print_row([type(model).__name__, seconds, f"{error:.4f}"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, bands, linear, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--ebm", nargs="*", choices=["main", "default"], default=[])
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
