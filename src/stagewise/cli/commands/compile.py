"""`stagewise compile`."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import is_classifier

import stagewise
from stagewise.cli.terminal import say
from stagewise.estimators.base import TableEstimator
from stagewise.learners.matrices import Matrix
from stagewise.runtime.kernel_cache import compile_seconds, unsaved_kernels

_ROWS = 3000  # enough for the default model to try every member, and for prediction to go by blocks
_SMALL_ROWS = 300  # few enough to take the paths for small tables
_ROUNDS = 3  # a kernel compiles at its first call, so a few will do
_MANY_ROUNDS = 50  # enough splits for a batch to be predicted by bits
_CLASSES = 8  # enough for the default model to grow one tree for all of them
_WIDE_BINS = 1000  # more than a byte holds


def command() -> None:
    """Compile the kernels for tables now, so that no later run has to. For building a container."""
    random = np.random.default_rng(0)
    X = random.normal(size=(_ROWS, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(size=_ROWS) / 2
    _run_default_models(X, y)
    _run_tree_models(X, y)
    _run_other_tasks(X, y)
    if unsaved := unsaved_kernels():
        raise OSError(
            f"{len(unsaved)} compiled kernels could not be saved. Set NUMBA_CACHE_DIR to a writable folder."
        )
    seconds = compile_seconds()
    say(f"Compiled the kernels in {seconds:.0f} s." if seconds else "The kernels were compiled already.")


def _mixed_table(X: np.ndarray) -> pa.Table:
    """Numbers with gaps, categories of few and of many levels, dates and text."""
    ranks = X.argsort(axis=0).argsort(axis=0)
    return pa.table(
        {
            "number": X[:, 0],
            "gaps": np.where(X[:, 3] > 1, np.nan, X[:, 1]),
            "few": [f"level {rank * 8 // len(X)}" for rank in ranks[:, 2]],
            "many": [f"level {rank // 8}" for rank in ranks[:, 1]],
            "day": ranks[:, 3].astype("datetime64[D]"),
            "text": [f"from place{a // 40} to place{b // 40} by road{c % 7}" for a, b, c in ranks[:, :3]],
        }
    )


def _run_default_models(X: np.ndarray, y: np.ndarray) -> None:
    table = _mixed_table(X)
    small = slice(_SMALL_ROWS)
    _use(stagewise.StagewiseRegressor(), table, y)
    _use(stagewise.StagewiseRegressor(), X[small].astype(np.float32), y[small])
    _use(stagewise.StagewiseRegressor(time="day"), table[small], y[small])
    _use(stagewise.StagewiseClassifier(), X, y > 0)
    _use(stagewise.StagewiseClassifier(), table[small], np.digitize(y[small], [-1, 1]))
    _use(stagewise.StagewiseClassifier(), X[small], y[small].argsort().argsort() * _CLASSES // _SMALL_ROWS)


def _run_tree_models(X: np.ndarray, y: np.ndarray) -> None:
    """Kernels compile for each type of input, and some only for one loss or option."""
    regressor = stagewise.GradientBoostingRegressor
    classifier = stagewise.GradientBoostingClassifier
    positive = np.exp(y / 4)
    classes = np.digitize(y, [-1, 1])
    for features in X, X.astype(np.float32), sparse.csr_array(X * (X > 1)):
        _use(regressor(n_estimators=_ROUNDS), features, y)
        _use(regressor(n_estimators=_MANY_ROUNDS), features, y)
        _use(classifier(n_estimators=_ROUNDS, vector_leaves=True), features, classes)
    for loss in "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie":
        _use(regressor(n_estimators=_ROUNDS, loss=loss), X, positive)
    _use(regressor(n_estimators=_ROUNDS, max_depth=12, monotonic_cst=[1, 0, 0, 0]), X, y)
    _use(regressor(n_estimators=_ROUNDS, max_bins=_WIDE_BINS), X, y)
    _use(regressor(n_estimators=_ROUNDS, loss="quantile", quantile=[0.1, 0.9], vector_leaves=True), X, y)
    for labels in y > 0, classes:
        _use(classifier(n_estimators=_ROUNDS), X, labels)


def _run_other_tasks(X: np.ndarray, y: np.ndarray) -> None:
    """Additive models, ranking and survival."""
    small = slice(_SMALL_ROWS)
    wide = np.hstack([X, X**2, X**3])  # enough columns for pairs to be screened
    for features in wide, wide.astype(np.float32):
        _use(stagewise.AdditiveRegressor(), features, y)
    queries = np.arange(_ROWS) // 10
    _use(stagewise.StagewiseRanker(), X[small], y[small] > 0, groups=queries[small])
    _use(stagewise.GradientBoostingRanker(n_estimators=_ROUNDS), X, y > 0, groups=queries)
    times = np.rec.fromarrays([X[:, 3] < 1, np.exp(y)], dtype=[("event", bool), ("time", float)])
    _use(stagewise.StagewiseSurvival(), X[small], times[small])
    _use(stagewise.GradientBoostingSurvival(n_estimators=_ROUNDS), X, times)


def _use(
    model: TableEstimator, X: "Matrix | pa.Table", y: np.ndarray, groups: np.ndarray | None = None
) -> None:
    """Fit, save and load the model, and call it on one row and on many."""
    model.fit(X, y, groups=groups)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        model.save(path)
        loaded = stagewise.load(path)
    for each in model, loaded:
        for rows in X[:1], X:
            each.predict(rows)
            if is_classifier(each):
                each.predict_proba(rows)
        each.apply(X[:_SMALL_ROWS])
        each.explain(X[:1])
        each.explain(X[:_SMALL_ROWS])
