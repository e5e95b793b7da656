"""Shapley values: time against XGBoost and LightGBM, and the default model's distance from brute force.

Usage: python benchmarks/explain.py [speed] [default]
"""

import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import THREADS, best_time, print_header, print_row
from peers import OURS, make_table, tree_models
from sklearn.datasets import load_diabetes
from trees import Case

import stagewise as sw
from stagewise.models.smoother import KernelSmoother

CASES = [
    (Case("squared", 20_000, 8, depth=3), 20_000),
    (Case("binary", 20_000, 32), 5000),
    (Case("binary", 20_000, 32, messy=True), 5000),
    (Case("squared", 10_000, 500, rounds=50), 5000),
    (Case("squared", 20_000, 32, depth=10), 500),
    (Case("squared", 20_000, 32, leaves=63, rounds=300), 1000),
    (Case("multiclass", 20_000, 20, rounds=40), 2000),
]


def explainer(name: str, model: Any) -> Callable[[Any], Any]:
    if name == "XGBoost":
        from xgboost import DMatrix

        booster = model.get_booster()
        return lambda X: booster.predict(
            DMatrix(X, enable_categorical=True, nthread=THREADS), pred_contribs=True
        )
    if name == "LightGBM":
        return partial(model.booster_.predict, pred_contrib=True, num_threads=THREADS)
    return model.explain


def speed() -> None:
    print_header(["Trees", "Rows", "Ours, ms", "XGBoost, ms", "LightGBM, ms", "Faster peer / ours"])
    for case, many in CASES:
        X, y = make_table(case.task, case.rows, case.features, case.messy)
        makers = tree_models(case.task, case.rounds, case.depth, case.leaves)
        explainers = [explainer(name, makers[name]().fit(X, y)) for name in (OURS, "XGBoost", "LightGBM")]
        warm = makers[OURS](n_estimators=1).fit(X[:100], y[:100])
        warm.explain(X[:1])  # compilation is measured apart
        for label, rows, repeats in (
            ("1, first call", 1, 1),
            ("1", 1, 50),
            ("20", 20, 20),
            (f"{many:,}", many, 5),
        ):
            times = []
            for explain in explainers:
                time.sleep(0.03)  # lets the last library's threads go to sleep
                times.append(1e3 * best_time(partial(explain, X[:rows]), repeats, 0.2))
            print_row([case, label, *(f"{t:,.2f}" for t in times), f"{min(times[1:]) / times[0]:.1f}×"])


def brute_force(model: Any, X: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Shapley values from `predict_raw` alone, with absent columns taken from each background row."""
    width, values = X.shape[1], np.zeros(X.shape)
    weights = np.array([1 / (width * math.comb(width - 1, others)) for others in range(width)])
    for present in (np.arange(2**width)[:, None] >> np.arange(width)) & 1:
        mixed = np.where(present, X[:, None], background).reshape(-1, width)
        worth = model.predict_raw(mixed).reshape(len(X), -1).mean(axis=1)
        values += np.outer(worth, (2 * present - 1) * weights[present.sum() - present])
    return values


def tables() -> dict[str, tuple[np.ndarray, np.ndarray, list[int]]]:
    random = np.random.default_rng(0)
    X, y = load_diabetes(return_X_y=True)
    found = {"Diabetes, 5 columns": (X[:, [2, 3, 4, 5, 8]], y, [])}
    found["Correlated numbers"] = (*make_table("squared", 2000, 5), [])
    for levels in 8, 25:
        codes, x = random.integers(levels, size=(4000, 4)), random.normal(size=4000)
        (a, b, c, _), (first, second) = codes.T, random.normal(size=(2, levels, levels))
        y = (
            first[a, b]
            + second[b, c] * (1 + 0.7 * (x > 0))
            + 1.5 * np.sin(a)
            + x
            + random.normal(0, 0.5, 4000)
        )
        found[f"Pairs of {levels} levels"] = np.column_stack([codes, x]), y, [0, 1, 2, 3]
    return found


def default() -> None:
    names = [
        "Table",
        "Trees",
        "Smoother",
        "Combinations",
        "First call, ms",
        "1 row, ms",
        "400 rows, ms",
        "Error",
    ]
    print_header(names)
    tiny, _ = make_table("squared", 100, 3)
    sw.StagewiseRegressor().fit(tiny, tiny.sum(axis=1)).explain(tiny)
    for name, (X, y, categories) in tables().items():
        model = sw.StagewiseRegressor(categorical_features=categories, n_jobs=THREADS).fit(X[20:], y[20:])
        times = [
            1e3 * best_time(partial(model.explain, X[:n]), k, 0.3) for n, k in ((1, 1), (1, 20), (400, 3))
        ]
        wanted = brute_force(model, X[:12], X[20:520])
        error = np.linalg.norm(model.explain(X[:12])[:, :-1] - wanted) / np.linalg.norm(wanted)
        parts = model.model_
        combined = {one for one in parts.derived.parents if len(one) > 1} if parts.derived else ()
        smoother = "yes" if any(isinstance(one, KernelSmoother) for one in parts.components) else "no"
        print_row([name, f"{len(parts.forest.outputs):,}", smoother, len(combined), *times, f"{error:.0%}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["speed", "default"]:
        {"speed": speed, "default": default}[part]()
