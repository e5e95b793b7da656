"""AdaBoost, matching pursuit and least-squares boosting beside scikit-learn and LightGBM.

python benchmarks/classic.py [adaboost] [regression] [pursuit] [small] [lsboost]
"""

import sys
import time
import warnings

import numpy as np
from harness import THREADS, best_time, print_header, print_row
from sklearn import datasets, ensemble, linear_model
from sklearn.tree import DecisionTreeRegressor

import stagewise as sw

TEST_ROWS = 20_000


def split(make, rows, **settings):
    X, y = make(rows + TEST_ROWS, random_state=0, **settings)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def classes(rows, features, count=2):
    settings = {"n_informative": max(2, features // 2), "n_redundant": 0, "n_classes": count}
    return split(datasets.make_classification, rows, n_features=features, **settings)


def friedman(rows, features=10):
    return split(datasets.make_friedman1, rows, n_features=features, noise=1)


def error(y, predicted):
    return float(np.mean(y != predicted))


def squared_error(y, predicted):
    return float(np.mean((y - predicted) ** 2))


def timed_once(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(name, kind, data, rounds, loss):
    """scikit-learn runs `rounds`. So do we, or as many more as it takes to reach its test error."""
    X, y, X_test, y_test = data
    peer, slow = timed_once(lambda: getattr(ensemble, kind)(n_estimators=rounds, random_state=0).fit(X, y))
    goal, ours = loss(y_test, peer.predict(X_test)), getattr(sw, kind)(n_jobs=THREADS)
    curve = [
        loss(y_test, p) for p in ours.set_params(n_estimators=4 * rounds).fit(X, y).staged_predict(X_test)
    ]
    equal = min(rounds, len(curve))
    needed = next((at for at in range(equal, len(curve) + 1) if curve[at - 1] <= goal), None)
    fast = best_time(lambda: ours.set_params(n_estimators=rounds).fit(X, y), 3, 0.5)
    predicting = best_time(lambda: peer.predict(X_test), 3) / best_time(lambda: ours.predict(X_test))
    matched = "never"
    if needed is not None:
        matched = slow / best_time(lambda: ours.set_params(n_estimators=needed).fit(X, y), 3, 0.5)
    errors = f"{curve[equal - 1]:.4f} / {goal:.4f}"
    print_row([name, rounds, slow, fast, slow / fast, errors, needed or "", matched, predicting])


def race_header():
    names = "Table|Rounds|scikit-learn, s|Ours, s|Ratio|Test error, ours / theirs|Rounds to match"
    print_header([*names.split("|"), "Ratio at that error", "Prediction ratio"])


def adaboost():
    race_header()
    for name, data, rounds in (
        ("50,000 × 20", lambda: classes(50_000, 20), 50),
        ("50,000 × 2", lambda: classes(50_000, 2), 50),
        ("Hastie, 50,000 × 10", lambda: split(datasets.make_hastie_10_2, 50_000), 50),
        ("5 classes, 50,000 × 20", lambda: classes(50_000, 20, 5), 50),
        ("300,000 × 10", lambda: classes(300_000, 10), 15),
    ):
        race(name, "AdaBoostClassifier", data(), rounds, error)


def regression():
    race_header()
    race("Friedman, 50,000 × 10", "AdaBoostRegressor", friedman(50_000), 50, squared_error)
    race("Friedman, 100,000 × 20", "AdaBoostRegressor", friedman(100_000, 20), 15, squared_error)


def sparse_signal(rows, columns, atoms, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype)
    return X, X[:, :atoms] @ rng.normal(size=atoms).astype(dtype) + rng.standard_normal(rows, dtype)


def pursuit():
    print_header(["Rows × columns", "Rounds", "OMP, ms", "Ours, ms", "Ratio", "Training R², ours / OMP"])
    for rows, columns, rounds, dtype in (
        (100, 20, 10, np.float64),
        (200, 1000, 20, np.float64),
        (1000, 1000, 100, np.float64),
        (500, 10_000, 50, np.float64),
        (2000, 10_000, 200, np.float64),
        (100, 100_000, 20, np.float64),
        (10_000, 100, 50, np.float64),
        (10_000, 1000, 100, np.float64),
        (200_000, 50, 25, np.float64),
        (500, 10_000, 50, np.float32),
    ):
        X, y = sparse_signal(rows, columns, rounds // 2, dtype)
        # Whichever of its two forms is quicker for the shape, where the Gram matrix is affordable.
        forms = [False, True] if columns <= 1000 else [False]
        peers = [linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=rounds, precompute=p) for p in forms]
        slow = min(fit_time(peer, X, y) for peer in peers)
        ours = sw.MatchingPursuit(rounds, n_jobs=THREADS)
        fast = fit_time(ours, X, y)
        name = f"{rows:,} × {columns:,}" + (", float32" if dtype is np.float32 else "")
        scores = f"{ours.score(X, y):.3f} / {peers[0].score(X, y):.3f}"
        print_row([name, rounds, 1e3 * slow, 1e3 * fast, slow / fast, scores])


def fit_time(model, X, y):
    model.fit(X, y).predict(X[:1000])  # so that nothing is left to compile
    model.predict(X[:1])
    time.sleep(0.15)  # BLAS threads spin for a while after a call
    return best_time(lambda: model.fit(X, y), 20, 0.4)


def compare(name, ours, peer, data, loss=squared_error):
    X, y, X_test, y_test = data
    ratios = [fit_time(peer, X, y) / (fast := fit_time(ours, X, y))]
    for rows in X_test, X_test[:1]:
        slow, quick = (best_time(lambda m=model, r=rows: m.predict(r), 20, 0.1) for model in (peer, ours))
        ratios.append(slow / quick)
    errors = " / ".join(f"{loss(y_test, model.predict(X_test)):.3g}" for model in (ours, peer))
    print_row([name, type(peer).__name__, 1e3 * fast, *ratios, errors])


def compare_header():
    names = (
        "Job|Peer|Our fit, ms|Fit ratio|20,000 predictions, ratio|One row, ratio|Test error, ours / theirs"
    )
    print_header(names.split("|"))


def small():
    compare_header()
    for rows in 200, 2000:
        for kind, data, loss in (
            ("AdaBoostClassifier", classes(rows, 10), error),
            ("AdaBoostRegressor", friedman(rows), squared_error),
        ):
            pair = (getattr(library, kind)(n_estimators=100, random_state=0) for library in (sw, ensemble))
            compare(f"100 rounds, {rows:,} × 10", *pair, data, loss)
    X, y = sparse_signal(200 + TEST_ROWS, 1000, 10)
    for peer in linear_model.OrthogonalMatchingPursuitCV(), linear_model.LassoCV():
        compare(
            "Self-tuned pursuit, 200 × 1,000",
            sw.MatchingPursuit(),
            peer,
            (X[:200], y[:200], X[200:], y[200:]),
        )


def lsboost():
    from lightgbm import LGBMRegressor

    compare_header()
    for rows in 1000, 100_000:
        ours, name = sw.LSBoostRegressor(n_estimators=100, n_jobs=THREADS), f"100 trees, {rows:,} × 10"
        peer = LGBMRegressor(max_depth=3, num_leaves=8, min_child_samples=1, n_jobs=THREADS, verbose=-1)
        compare(name, ours, peer, friedman(rows))
    ours = sw.LSBoostRegressor(DecisionTreeRegressor(max_depth=3, max_features=0.9), n_estimators=100)
    peer = ensemble.GradientBoostingRegressor(max_features=0.9, random_state=0)
    compare("100 scikit-learn trees, 1,000 × 10", ours, peer, friedman(1000))
    for system in "tanh", "experts":
        peer = ensemble.HistGradientBoostingRegressor(early_stopping=True, max_iter=1000, random_state=0)
        compare(f"Self-tuned {system}, 1,000 × 10", sw.LSBoostRegressor(system), peer, friedman(1000))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (adaboost, regression, pursuit, small, lsboost)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
