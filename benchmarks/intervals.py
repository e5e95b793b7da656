"""90% intervals of the default model on real regression tables, against conformalised LightGBM.

Usage: python benchmarks/intervals.py FOLDER

LightGBM trains on 80% of the rows and calibrates on the rest, in two ways: on absolute residuals, and by
conformalised quantile regression.
"""

import math
import sys
from pathlib import Path

import numpy as np
from harness import THREADS, print_header, print_row
from lightgbm import LGBMRegressor
from real_tables import Split, splits, table_index

import stagewise as sw

COVERAGE = 0.9


def conformalised(split: Split, *settings: dict) -> np.ndarray:
    """Widen the band between the first model and the last until it covers the calibration rows."""
    cut = len(split.y) * 4 // 5
    models = [
        LGBMRegressor(n_jobs=THREADS, verbose=-1, **own).fit(split.X[:cut], split.y[:cut]) for own in settings
    ]
    held, test = (
        np.column_stack([models[k].predict(X) for k in (0, -1)]) for X in (split.X[cut:], split.X_test)
    )
    misses = np.sort(np.maximum(held[:, 0] - split.y[cut:], split.y[cut:] - held[:, 1]))
    return test + misses[math.ceil((len(misses) + 1) * COVERAGE) - 1] * np.array([-1, 1])


def main(folder: Path) -> None:
    index, ratios = table_index(folder), []
    print_header(
        ["Table", "Coverage", "Two standard errors", "Width / residual method's", "Width / quantile method's"]
    )
    for table in index.index[index.task == "regression"]:
        split = next(splits(folder, table))
        ours = sw.StagewiseRegressor().fit(split.X, split.y).predict_interval(split.X_test, COVERAGE)
        tails = [{"objective": "quantile", "alpha": level} for level in (0.05, 0.95)]
        ratios.append(
            [np.diff(ours).mean() / np.diff(conformalised(split, *way)).mean() for way in ([{}], tails)]
        )
        covered = np.mean((ours[:, 0] <= split.y_test) & (split.y_test <= ours[:, 1]))
        error = 2 * math.sqrt(COVERAGE * (1 - COVERAGE) * (1 / len(split.y) + 1 / len(split.y_test)))
        print_row([table, f"{covered:.3f}", f"{error:.3f}", *(f"{ratio:.2f}" for ratio in ratios[-1])])
    print_row(["Geometric mean", "", "", *(f"{ratio:.2f}" for ratio in np.exp(np.log(ratios).mean(axis=0)))])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
