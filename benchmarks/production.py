"""Losses, constraints, quantiles and sparse tables against XGBoost and LightGBM, at equal settings.

Usage: python benchmarks/production.py [losses] [quantiles] [sparse]
"""

import sys
import time
import tracemalloc
import warnings
from functools import partial
from typing import Any

import numpy as np
from harness import best_time, print_header, print_row
from peers import OURS, held_out_loss, make_table, tree_models
from scipy import sparse
from sklearn import metrics

from stagewise.losses import HuberLoss

ROWS, FEATURES = 200_000, 32
NINE = np.arange(1, 10) / 10


def huber(y: Any, predicted: Any) -> float:
    distance = np.abs(y - predicted)
    return float(np.where(distance < 1, distance**2 / 2, distance - 0.5).mean())


def timed_fit(model: Any, X: Any, y: Any, warm: bool = False) -> float:
    if warm:  # compilation is measured apart
        model.fit(X[:2000], y[:2000])
    time.sleep(0.05)  # lets the last library's threads go to sleep
    return best_time(lambda: model.fit(X, y), 3, 1.0)


def losses() -> None:
    X, y = make_table("squared", ROWS + 100_000, FEATURES)
    random, makers = np.random.default_rng(0), tree_models("squared")
    mean, rising = np.exp(y / 4), [1, -1, 1, -1] + [0] * (FEATURES - 4)
    counts, sets = random.poisson(mean), [list(range(0, 16)), list(range(16, FEATURES))]
    cases = {  # target, metric, and the settings for us, XGBoost and LightGBM
        "absolute": (
            y,
            metrics.mean_absolute_error,
            {"loss": "absolute_error"},
            {"objective": "reg:absoluteerror"},
            {"objective": "l1"},
        ),
        "Huber": (
            y,
            huber,
            {"loss": HuberLoss(1.0)},
            {"objective": "reg:pseudohubererror"},
            {"objective": "huber", "alpha": 1.0},
        ),
        "quantile 0.8": (
            y,
            partial(metrics.mean_pinball_loss, alpha=0.8),
            {"loss": "quantile", "quantile": 0.8},
            {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
            {"objective": "quantile", "alpha": 0.8},
        ),
        "Poisson": (
            counts,
            metrics.mean_poisson_deviance,
            {"loss": "poisson"},
            {"objective": "count:poisson"},
            {"objective": "poisson"},
        ),
        "Gamma": (
            random.gamma(3, mean),
            metrics.mean_gamma_deviance,
            {"loss": "gamma"},
            {"objective": "reg:gamma"},
            {"objective": "gamma"},
        ),
        "Tweedie": (
            random.gamma(2 * counts),
            partial(metrics.mean_tweedie_deviance, power=1.5),
            {"loss": "tweedie"},
            {"objective": "reg:tweedie"},
            {"objective": "tweedie"},
        ),
        "monotone": (
            y + X[:, :4] @ rising[:4],
            metrics.root_mean_squared_error,
            {"monotonic_cst": rising},
            {"monotone_constraints": tuple(rising)},
            {"monotone_constraints": rising},
        ),
        "interactions": (
            y,
            metrics.root_mean_squared_error,
            {"interaction_cst": sets},
            {"interaction_constraints": str(sets)},
            {"interaction_constraints": sets},
        ),
    }
    print_header(["Fit", "Ours, s", "XGBoost", "LightGBM", "Loss / XGBoost's", "Loss / LightGBM's"])
    for title, (target, metric, *settings) in cases.items():
        seconds, scores = [], []
        for name, own in zip((OURS, "XGBoost", "LightGBM"), settings, strict=True):
            model = makers[name](**own)
            seconds.append(timed_fit(model, X[:ROWS], target[:ROWS], name == OURS))
            scores.append(metric(target[ROWS:], model.predict(X[ROWS:])))
        speeds = (f"{other / seconds[0]:.1f}×" for other in seconds[1:])
        print_row([title, seconds[0], *speeds, *(f"{scores[0] / other:.3f}" for other in scores[1:])])


def quantiles() -> None:
    print_header(["Nine quantiles", "Ours, s", "Nine LightGBM models", "Pinball loss / LightGBM's"])
    for rows, features in (5000, 10), (100_000, 32):
        X, y = make_table("squared", rows + 50_000, features)
        y = y + np.abs(X[:, 0]) * np.random.default_rng(0).standard_normal(len(y))
        makers = tree_models("squared")
        ours = makers[OURS](loss="quantile", quantile=NINE)
        theirs = [makers["LightGBM"](objective="quantile", alpha=level) for level in NINE]
        seconds = timed_fit(ours, X[:rows], y[:rows], True)
        peer = best_time(lambda X=X[:rows], y=y[:rows], models=theirs: [m.fit(X, y) for m in models], 1)
        pinball = []
        for predicted in ours.predict(X[rows:]), np.column_stack([m.predict(X[rows:]) for m in theirs]):
            residual = y[rows:, None] - predicted
            pinball.append((residual * (NINE - (residual < 0))).mean())
        print_row(
            [f"{rows:,} × {features}", seconds, f"{peer / seconds:.1f}×", f"{pinball[0] / pinball[1]:.3f}"]
        )


def sparse_tables() -> None:
    print_header(
        ["Sparse", "Stored values", "Ours, s", "LightGBM", "Loss / LightGBM's", "Predict", "Allocated, MB"]
    )
    for rows, features, filled in (200_000, 20_000, 0.001), (20_000, 2000, 0.01):
        random, makers = np.random.default_rng(0), tree_models("binary")
        X = sparse.random_array(
            (rows + 20_000, features), density=filled, format="csr", dtype="f4", rng=random
        )
        y = X @ (30 * random.standard_normal(features) / np.arange(1, features + 1) ** 0.5)
        y = (y + random.logistic(size=len(y)) > 0).astype(int)
        X, test = sparse.csr_matrix(X[:rows]), sparse.csr_matrix(X[rows:])
        models = makers[OURS](), makers["LightGBM"]()
        seconds = [timed_fit(model, X, y[:rows], model is models[0]) for model in models]
        scores = [held_out_loss(model, test, y[rows:]) for model in models]
        batch = [best_time(partial(model.predict_proba, test)) for model in models]
        tracemalloc.start()
        models[0].set_params(n_estimators=3).fit(X, y[:rows])
        allocated = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        figures = (
            f"{seconds[1] / seconds[0]:.1f}×",
            f"{scores[0] / scores[1]:.3f}",
            f"{batch[1] / batch[0]:.1f}×",
        )
        print_row([f"{rows:,} × {features:,}", f"{X.nnz:,}", seconds[0], *figures, allocated])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"losses": losses, "quantiles": quantiles, "sparse": sparse_tables}
    for part in sys.argv[1:] or parts:
        parts[part]()
