"""Every tree library at equal settings, and generated tables to fit them to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import THREADS

OURS = "stagewise"
RATE, L2, BINS = 0.1, 1.0, 255


def tree_models(task: str, rounds: int = 100, depth: int = 6, leaves: int = 0, categories: Any = ()) -> dict:
    """A constructor for each library, and for its quantized mode if it has one.

    All grow to `depth` or, given `leaves`, best-first with no limit on depth. A leaf needs a Hessian of 1.
    CatBoost's trees are symmetric, so it gets the depth that has as many leaves.
    """
    import bonsai
    import catboost
    import lightgbm
    import xgboost
    from hessboost import sklearn as hessboost
    from sklearn import ensemble

    import stagewise

    kind = "Regressor" if task == "squared" else "Classifier"

    def maker(module: Any, prefix: str, **settings: Any) -> Callable[..., Any]:
        return lambda **more: getattr(module, prefix + kind)(learning_rate=RATE, **settings | more)

    limit, cap = (None, leaves) if leaves else (depth, None)
    xgb = {"n_estimators": rounds, "reg_lambda": L2, "min_child_weight": 1, "n_jobs": THREADS}
    lgb = xgb | {
        "max_depth": limit or -1,
        "num_leaves": cap or 2**depth,
        "min_child_samples": 1,
        "verbose": -1,
    }
    xgb |= {"max_bin": BINS, "max_depth": limit or 0, "max_leaves": leaves}
    xgb |= {"grow_policy": "lossguide" if leaves else "depthwise"}
    shape = {"max_depth": limit, "max_leaf_nodes": cap, "l2_regularization": L2, "min_samples_leaf": 1}
    models = {
        OURS: maker(
            stagewise, "GradientBoosting", n_estimators=rounds, min_child_weight=1, n_jobs=THREADS, **shape
        ),
        "hessboost": maker(hessboost, "Hessboost", **xgb),
        "hessboost quantized": maker(hessboost, "Hessboost", params={"use_quantized_grad": True}, **xgb),
        "bonsai": maker(
            bonsai,
            "Bonsai",
            n_iters=rounds,
            max_depth=limit or 60,
            max_leaves=cap or 2**depth,
            grower="leafwise" if leaves else "depthwise",
            n_threads=THREADS,
            params={"tree.min_data_in_leaf": 1},
        ),
        "XGBoost": maker(xgboost, "XGB", enable_categorical=True, **xgb),
        "LightGBM": maker(lightgbm, "LGBM", **lgb),
        "LightGBM quantized": maker(lightgbm, "LGBM", use_quantized_grad=True, **lgb),
        "CatBoost": maker(
            catboost,
            "CatBoost",
            iterations=rounds,
            depth=leaves.bit_length() if leaves else depth,
            l2_leaf_reg=L2,
            cat_features=list(categories) or None,
            bootstrap_type="No",
            leaf_estimation_iterations=1,
            max_ctr_complexity=1,
            thread_count=THREADS,
            verbose=0,
            allow_writing_files=False,
        ),
        "scikit-learn": maker(
            ensemble, "HistGradientBoosting", max_iter=rounds, early_stopping=False, **shape
        ),
    }
    if len(categories):
        del models["bonsai"]  # it has no categorical splits
    return models


def sampling_settings(share: float) -> dict[str, dict[str, Any]]:
    """What makes each peer of `tree_models` fit each tree to this share of the rows, in its own best way."""
    by_gradient = {"subsample": share, "sampling_method": "gradient_based"}
    goss = {"data_sample_strategy": "goss", "top_rate": share / 2, "other_rate": share / 2}
    bonsai = {"tree.min_data_in_leaf": 1, "dispatch.sampler_name": "goss"}
    return {
        "hessboost": by_gradient,
        "hessboost quantized": {"subsample": share},  # an even sample is the quickest to draw
        "bonsai": {"params": bonsai | {"sampler.top_rate": share / 2, "sampler.other_rate": share / 2}},
        "XGBoost": by_gradient,
        "LightGBM": goss,
        "LightGBM quantized": goss,
        "CatBoost": {"bootstrap_type": "MVS", "subsample": share},
    }


def default_models(task: str, X: Any) -> dict[str, Callable[[], Any]]:
    """A constructor for each library at its defaults, told which columns of X are categories."""
    import catboost
    import lightgbm
    import xgboost

    import stagewise

    kind = "Regressor" if task in ("squared", "regression") else "Classifier"
    categories = list(X.select_dtypes(["category", "object", "string"])) if hasattr(X, "columns") else []
    silent = {"verbose": 0, "allow_writing_files": False}
    return {
        OURS: partial(getattr(stagewise, f"Stagewise{kind}"), n_jobs=THREADS),
        "CatBoost": partial(
            getattr(catboost, f"CatBoost{kind}"),
            cat_features=categories or None,
            thread_count=THREADS,
            **silent,
        ),
        "LightGBM": partial(getattr(lightgbm, f"LGBM{kind}"), n_jobs=THREADS, verbose=-1),
        "XGBoost": partial(getattr(xgboost, f"XGB{kind}"), n_jobs=THREADS, enable_categorical=True),
    }


def with_text_for_missing(X: Any) -> Any:
    """CatBoost takes no missing value in a category."""
    gaps = [name for name in X.select_dtypes("category") if X[name].hasnans]
    return X.assign(**{name: X[name].cat.add_categories("missing").fillna("missing") for name in gaps})


def make_table(
    task: str, rows: int, features: int, messy: bool = False, seed: int = 0
) -> tuple[Any, np.ndarray]:
    """Correlated float32 features, and a noisy target with curves and interactions.

    A messy table is a pandas frame: a quarter of its columns are categories, a tenth of its numbers missing.
    """
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, features), np.float32)
    X[:, 1::2] += 0.5 * X[:, : features // 2 * 2 : 2]
    used, outputs = min(features, 24), 5 if task == "multiclass" else 1
    hidden = np.tanh(X[:, :used] @ (random.standard_normal((used, 12), np.float32) * used**-0.5) * 1.5)
    signal = (hidden + hidden * np.roll(hidden, 1, axis=1)) @ random.standard_normal(
        (12, outputs), np.float32
    )
    if messy:
        import pandas as pd

        numbers = features - features // 4
        X[:, :numbers][random.random((rows, numbers), np.float32) < 0.1] = np.nan
        X = pd.DataFrame(X, columns=[f"x{k}" for k in range(features)])
        for k, name in enumerate(X.columns[numbers:]):
            levels = (3, 8, 30, 100)[k % 4]
            codes = random.integers(levels, size=rows)
            signal += 0.5 * random.standard_normal((levels, outputs))[codes]
            X[name] = pd.Categorical.from_codes(codes, [f"level {n}" for n in range(levels)])
    noisy = 2 * signal / signal.std() + random.logistic(size=signal.shape) / 1.5
    return X, noisy[:, 0] if task == "squared" else noisy.argmax(1) if outputs > 1 else (
        noisy[:, 0] > 0
    ).astype(int)


def make_ids(task: str, rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """Eight id columns with skewed levels. Some pairs and one triple of them carry most of the signal."""
    import pandas as pd

    random = np.random.default_rng(seed)
    sizes = random.permutation([6, 15, 30, 60, 120, 300, 1000, 4000])
    codes = np.array([(size * random.random(rows) ** 3).astype(int) for size in sizes])
    signal = np.zeros(rows)
    for width, scale in (1, 0.4), (1, 0.4), (2, 1), (2, 1), (2, 0.7), (2, 0.7), (3, 0.7):
        cell = np.unique(codes[random.choice(8, width, replace=False)], axis=1, return_inverse=True)[
            1
        ].ravel()
        signal += scale * random.standard_normal(cell.max() + 1)[cell]
    X = pd.DataFrame({f"id{k}": pd.Categorical(column.astype(str)) for k, column in enumerate(codes)})
    noisy = signal + random.logistic(size=rows) / 2
    return X, noisy if task == "squared" else (noisy > np.quantile(noisy, 0.25)).astype(int)


def predictor(model: Any) -> Callable[[Any], np.ndarray]:
    return getattr(model, "predict_proba", None) or model.predict


def held_out_loss(model: Any, X: Any, y: np.ndarray) -> float:
    """Root mean squared error, or log loss."""
    predicted = np.asarray(predictor(model)(X), float)
    if predicted.ndim == 1:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    return float(-np.log(predicted[np.arange(len(y)), y].clip(1e-15)).mean())
