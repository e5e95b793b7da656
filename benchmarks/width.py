"""One tree ensemble through each interface and on awkward shapes, beside the fastest peer that takes it.

Usage: python benchmarks/width.py [WORD ...]     (only the cases whose names hold one of the words)
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import best_time, print_header, print_row
from peers import OURS, make_table, predictor, tree_models
from processes import python

import stagewise as sw

PEERS = ("hessboost quantized", "bonsai", "XGBoost", "LightGBM", "CatBoost")
Times = dict[tuple[str, str], float]


def shapes() -> Iterator[tuple[str, Callable[[], tuple[str, Any, Any]], dict[str, Any]]]:
    """Each case's name, a function that makes its task and table, and the settings of its trees."""
    random = np.random.default_rng(0)

    def plain(rows: int, features: int, change: Any = np.asarray, messy: bool = False) -> Any:
        X, y = make_table("squared", rows, features, messy, seed=7)
        return "squared", change(X), y

    def classes() -> Any:
        X = random.standard_normal((10_000, 20), np.float32)
        return "multiclass", X, np.argsort(np.argsort(X[:, :5].sum(axis=1))) // 100

    def levels() -> Any:
        task, X, y = plain(1_000_000, 4, lambda X: pd.DataFrame(X).add_prefix("x"))
        return task, X.assign(id=pd.Categorical(random.permutation(1_000_000))), y

    for rows in 2000, 100_000:
        for name, change in ("pandas", pd.DataFrame), ("Polars", pl.from_pandas), ("Arrow", pa.table):
            yield f"{name}, {rows:,} × 20 with categories", partial(plain, rows, 20, change, True), {}
    yield "pandas, 100,000 × 20 numbers", partial(plain, 100_000, 20, pd.DataFrame), {}
    yield "100 rows", partial(plain, 100, 10), {}
    yield "10,000 features, 1,000 rows", partial(plain, 1000, 10_000), {"rounds": 3}
    yield "100 classes, 10,000 rows", classes, {"rounds": 3}
    yield "a million levels", levels, {"rounds": 5}
    gaps = partial(plain, 100_000, 50, lambda X: np.where(random.random(X.shape) < 0.9, np.float32("nan"), X))
    yield "90% missing, 100,000 × 50", gaps, {}
    yield "depth 14, 50,000 × 20", partial(plain, 50_000, 20), {"rounds": 3, "depth": 14}


def measure(task: str, X: Any, y: Any, settings: dict[str, Any]) -> Times:
    frame = X if isinstance(X, pd.DataFrame | np.ndarray) else X.to_pandas()
    categories = frame.select_dtypes("category").columns if isinstance(frame, pd.DataFrame) else ()
    makers, times = tree_models(task, **{"rounds": 30} | settings, categories=categories), {}
    for name in filter(makers.get, (OURS, *PEERS)):
        if name == "CatBoost" and (settings or len(y) > 10_000):
            continue  # it is by far the slowest to fit these; trees.py has its predictions
        if name == "LightGBM" and frame is not X:
            continue  # it takes no categories from Polars or Arrow
        model = makers[name]()
        try:
            if name == OURS:  # compilation is measured apart
                predictor(makers[name](n_estimators=1).fit(X, y))(X[:1])
            time.sleep(0.03)
            own = {"fit": best_time(partial(model.fit, X, y), 3, 0.3)}
            own["predict"] = best_time(partial(predictor(model), X), 5, 0.1)
            own["one row"] = best_time(partial(predictor(model), X[:1]), 100, 0.03)
        except Exception:  # a peer that does not take this input
            if name == OURS:
                raise
            continue
        times |= {(call, name): seconds for call, seconds in own.items()}
    return times


def files_and_imports() -> Times:
    import catboost
    import lightgbm
    import xgboost

    X, y = make_table("squared", 5000, 20)
    readers = {
        OURS: sw.load,
        "LightGBM": lambda path: lightgbm.Booster(model_file=path),
        "XGBoost": lambda path: xgboost.Booster(model_file=path),
        "CatBoost": lambda path: catboost.CatBoost().load_model(path),
    }
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, read in readers.items():
            model, path = tree_models("squared", 500)[name]().fit(X, y), str(Path(folder) / "model.ubj")
            save = model.save if name == OURS else getattr(model, "booster_", model).save_model
            times["save", name], times["load", name] = (
                best_time(partial(save, path)),
                best_time(partial(read, path)),
            )
            code = f"import {name.lower()}" + "; stagewise.GradientBoostingRegressor" * (name == OURS)
            times["import", name] = min(python("-c", code).seconds for _ in range(2))
    return times


def cells(times: Times) -> Iterator[str]:
    for call in dict.fromkeys(call for call, _ in times):
        peers = {name: seconds for (own, name), seconds in times.items() if own == call and name != OURS}
        best = min(peers, key=peers.__getitem__, default=None)
        versus = f"{peers[best] / times[call, OURS]:.1f}× {best.split()[0]}" if best else "no peer"
        yield f"{1000 * times[call, OURS]:,.{3 if times[call, OURS] < 1e-3 else 1}f} ms, {versus}"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    print_header(["Case", "Fit", "Predict all rows", "Predict one row"])
    for name, make, settings in shapes():
        if not words or any(word in name for word in words):
            print_row([name, *cells(measure(*make(), settings))])
    if not words or "files" in words:
        print_header(["Case", "Save", "Load", "Import"])
        print_row(["500 trees of depth 6", *cells(files_and_imports())])


if __name__ == "__main__":
    main(sys.argv[1:])
