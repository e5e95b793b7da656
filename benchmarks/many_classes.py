"""The default model on many classes, against LightGBM's and CatBoost's defaults.

Usage: python benchmarks/many_classes.py [--quick] [--catboost]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from harness import best_time, print_header, print_row
from peers import OURS, default_models
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

FEATURES = 20
TEST_ROWS = 6000


def shared_features(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian cloud for each class, so that all classes depend on the same features."""
    return make_classification(
        rows,
        FEATURES,
        n_informative=12,
        n_classes=classes,
        n_clusters_per_class=1,
        class_sep=1.5,
        random_state=0,
    )


def own_features(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each class's score is a line, a step and an interaction in four features of its own."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, FEATURES))
    scores = np.empty((rows, classes))
    for k in range(classes):
        a, b, c, d = X[:, random.choice(FEATURES, 4, replace=False)].T
        line = 2 * a * random.choice([-1, 1])
        scores[:, k] = line + 3 * (b > random.normal() / 2) + 2 * np.sin(2 * c) * (d > 0)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def megabytes(model: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        model.save(path)
        return path.stat().st_size / 1e6


def compare(name: str, X: np.ndarray, y: np.ndarray, peers: list[str]) -> None:
    train = slice(-TEST_ROWS)
    test = slice(-TEST_ROWS, None)
    makers = default_models("multiclass", X)
    makers[OURS]().fit(X[:2000], y[:2000]).predict_proba(X[test])  # compilation is measured apart
    results = {}
    for library in OURS, *peers:
        model = makers[library]()
        fit = best_time(lambda model=model: model.fit(X[train], y[train]), 1)
        predict = best_time(lambda model=model: model.predict_proba(X[test]))
        loss = log_loss(y[test], model.predict_proba(X[test]), labels=model.classes_)
        results[library] = np.array([fit, predict, loss])
        if library == OURS:
            size = megabytes(model)
    for peer in peers:
        print_row([name, results[OURS][0], size, peer, *(results[OURS] / results[peer])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="12 classes on 3,000 rows")
    parser.add_argument("--catboost", action="store_true", help="add CatBoost, which takes minutes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows, classes = (3000, 12) if arguments.quick else (12_000, 48)
    peers = ["LightGBM", "CatBoost"] if arguments.catboost else ["LightGBM"]
    print_header(["Table", "Our fit, s", "Our file, MB", "Peer", "Fit / peer's", "Predict", "Loss"])
    for make in shared_features, own_features:
        name = f"{rows:,} rows, {classes} classes, {make.__name__.replace('_', ' ')}"
        compare(name, *make(rows + TEST_ROWS, classes), peers)


if __name__ == "__main__":
    main()
