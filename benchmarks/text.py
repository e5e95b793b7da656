"""The default model against skrub's TableVectorizer with LightGBM, on the tables with text in a folder.

Usage: python benchmarks/text.py FOLDER [--tables NAME ...] [--no-timing]

Losses are compared with those in the folder's `peer_losses.csv`. Times are CPU seconds on one thread, for the
fit and the prediction of the test rows. Timing the peer needs skrub.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import geometric_mean
from harness import print_header, print_row
from peers import held_out_loss
from real_tables import Split, peer_losses, splits, table_index
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import stagewise as sw

_WARM_UP_ROWS = 400


def fit_ours(split: Split) -> Any:
    kind = sw.StagewiseRegressor if split.task == "regression" else sw.StagewiseClassifier
    return kind(n_jobs=1).fit(split.X, split.y)


def fit_peer(split: Split) -> Any:
    """LightGBM stops early on a fifth of the rows, and is then fitted to all."""
    import lightgbm
    from skrub import TableVectorizer

    vectorizer = TableVectorizer()
    X = vectorizer.fit_transform(split.X).to_numpy(float)
    regression = split.task == "regression"
    kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
    classes = None if regression else split.y
    train, held = train_test_split(np.arange(len(X)), test_size=0.2, random_state=0, stratify=classes)
    stopping = lightgbm.early_stopping(50, verbose=False)
    search = kind(n_estimators=2000, n_jobs=1, verbose=-1)
    search.fit(X[train], split.y[train], eval_set=[(X[held], split.y[held])], callbacks=[stopping])
    model = kind(n_estimators=search.best_iteration_, n_jobs=1, verbose=-1).fit(X, split.y)
    return make_pipeline(vectorizer, model)


def measure(fit: Callable[[Split], Any], split: Split) -> tuple[float, float]:
    """The test loss, and the CPU seconds."""
    began = time.process_time()
    loss = held_out_loss(fit(split), split.X_test, split.y_test)
    return loss, time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--no-timing", action="store_true", help="fit no peer")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header(["Table", "Rows", "Loss over the peer's", "Our seconds", "Time over the peer's"])
    losses = []
    times = []
    for table in arguments.tables or table_index(arguments.folder).index:
        split = next(splits(arguments.folder, table))
        fit_ours(split._replace(X=split.X[:_WARM_UP_ROWS], y=split.y[:_WARM_UP_ROWS]))  # loads the kernels
        loss, seconds = measure(fit_ours, split)
        losses.append(loss / peer_losses(arguments.folder).loc[table, split.seed].item())
        times.append(np.nan if arguments.no_timing else seconds / measure(fit_peer, split)[1])
        print_row([table, f"{len(split.y):,}", f"{losses[-1]:.3f}", seconds, times[-1]])
    print_row(["Geometric mean", "", f"{geometric_mean(losses):.3f}", "", geometric_mean(times)])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
