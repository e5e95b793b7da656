"""Threads, forks and interrupts."""

import _thread
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import stagewise as sw


def table(rows, features=20):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x")
    y = X.x0 * X.x1 + random.normal(size=rows)
    return X.mask(X > 2).assign(text=random.integers(0, 30, rows).astype(str)), y.to_numpy()


def saved(model, folder):
    model.set_params(n_jobs=1).save(folder / "m.model")
    return (folder / "m.model").read_bytes()


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (sw.GradientBoostingRegressor(n_estimators=4), 40_000),
        (sw.GradientBoostingRegressor(n_estimators=4, loss="quantile", monotonic_cst={"x0": 1}), 40_000),
        (sw.GradientBoostingClassifier(n_estimators=4, subsample=0.6, max_features=0.5), 40_000),
        (sw.GradientBoostingClassifier(learning_rate=1, n_iter_no_change=2, max_leaf_nodes=6), 25_000),
        (sw.StagewiseRegressor(cv=2), 1100),
    ],
)
def test_case_50_any_number_of_threads_gives_the_same_bytes(model, rows, tmp_path):
    X, y = table(rows)
    y = np.digitize(y, [-1, 1]) if hasattr(model, "predict_proba") else y
    weight = np.random.default_rng(1).uniform(0.5, 2, rows)
    fits = [clone(model).set_params(n_jobs=threads).fit(X, y, weight) for threads in (1, 2, 3, 10)]
    assert len({fit.predict_raw(X).tobytes() for fit in fits}) == 1
    assert len({saved(fit, tmp_path) for fit in fits}) == 1


def fit_and_predict(kind=sw.GradientBoostingRegressor):
    X, y = table(10_000 if kind is sw.GradientBoostingRegressor else 300)
    more = {"n_estimators": 5} if kind is sw.GradientBoostingRegressor else {}
    model = kind(n_jobs=2, **more).fit(X, y)
    return model, model.predict(X)


def load_fit_and_predict(path):
    return (
        sw.load(path).predict(table(10_000)[0]),
        fit_and_predict()[1],
        fit_and_predict(sw.StagewiseRegressor)[1],
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_case_51_a_forked_child_gets_the_same_results(tmp_path):
    model, _ = fit_and_predict()
    model.save(tmp_path / "m.model")
    expected, context = load_fit_and_predict(tmp_path / "m.model"), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(
        target=lambda: results.put(load_fit_and_predict(tmp_path / "m.model")), daemon=True
    )
    child.start()
    np.testing.assert_equal(results.get(timeout=120), expected)
    child.join()


def test_several_threads_may_fit_at_once():
    kinds = [sw.GradientBoostingRegressor, sw.StagewiseRegressor] * 2
    with ThreadPoolExecutor(4) as pool:
        found = [predicted for _, predicted in pool.map(fit_and_predict, kinds)]
    np.testing.assert_equal(found, [fit_and_predict(kind)[1] for kind in kinds[:2]] * 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_fit_within_a_stride_and_keeps_the_old_model(threads):
    model, expected = fit_and_predict()
    X, y = table(10_000)
    rounds, before = [], set(threading.enumerate())

    def interrupt(progress):
        rounds.append(progress.round)
        if progress.round == 20:
            threading.Thread(target=_thread.interrupt_main).start()

    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=100_000, n_jobs=threads).fit(X, y, callbacks=interrupt)
    assert rounds[-1] < 100
    assert not [thread for thread in set(threading.enumerate()) - before if "Executor" in thread.name]
    np.testing.assert_array_equal(model.predict(X), expected)
