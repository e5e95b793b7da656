"""The ONNX export against `predict`, and the report against the fit, on generated tables.

python benchmarks/outputs.py onnx [--rows 10000]
python benchmarks/outputs.py report [--rows 100000] [--models trees default] [--tasks regression ...]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import THREADS, best_time, print_header, print_row

import stagewise as sw

TASKS = {"regression": 0, "binary": 2, "5 classes": 5}
MODELS = {
    "100 rounds": ("GradientBoosting", {"n_estimators": 100}),
    "trees": ("GradientBoosting", {}),
    "default": ("Stagewise", {}),
}


def table(rows: int, classes: int, seed: int = 0, text: bool = True) -> tuple[pd.DataFrame, np.ndarray]:
    """16 numbers, 2% of them missing, and with `text` four categories of 3 to 200 levels."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 16))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + x[:, 4:10].sum(axis=1) / 3
    X = pd.DataFrame(np.where(rng.random(x.shape) < 0.02, np.nan, x)).add_prefix("x")
    for levels in (3, 10, 40, 200) if text else ():
        codes = rng.integers(0, levels, rows)
        X[f"c{levels}"] = np.char.add("level ", codes.astype(str))
        y += np.random.default_rng(levels).normal(0, 0.4, levels)[codes]
    y += rng.normal(size=rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def estimator(name: str, task: str) -> Any:
    family, parameters = MODELS[name]
    return getattr(sw, family + ("Classifier" if TASKS[task] else "Regressor"))(n_jobs=THREADS, **parameters)


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def onnx_row(name: str, task: str, rows: int, text: bool) -> list[object]:
    import onnxruntime

    model = estimator(name, task).fit(*table(rows, TASKS[task], text=text))
    content, export = timed(lambda: sw.to_onnx(model).SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leaves the cores to `predict`
    session, load = timed(onnxruntime.InferenceSession, content, options)
    X, predict = table(10_000, TASKS[task], 1, text)[0], getattr(model, "predict_proba", model.predict)
    inputs = {column: X[column].to_numpy() for column in X}
    expected, first = predict(X), X[:1]
    error = (np.abs(session.run(None, inputs)[-1] - expected) / expected.std(axis=0)).max()
    one = {column: values[:1] for column, values in inputs.items()}
    batch = [
        1e3 * best_time(call, 3, 0.5) for call in (lambda: session.run(None, inputs), lambda: predict(X))
    ]
    single = [1e6 * best_time(call, 50) for call in (lambda: session.run(None, one), lambda: predict(first))]
    sizes = [f"{len(model.model_.forest.outputs):,}", len(content) / 1e6, export, load]
    times = [f"{value:,.0f}" for value in (*batch, *single)]
    return [name, task + ("" if text else ", no text"), f"{error:.0e}", *sizes, *times]


def compare_onnx(models: list[str], tasks: list[str], rows: int) -> None:
    sizes = ["Trees", "File, MB", "Export, s", "Load, s"]
    times = ["Batch: ONNX, ms", "predict", "Row: ONNX, µs", "predict"]
    print_header(["Model", "Task", "Error", *sizes, *times])
    print_row(onnx_row(models[0], tasks[0], rows, text=False))
    for name in models:
        for task in tasks:
            print_row(onnx_row(name, task, rows, text=True))


def compare_report(models: list[str], tasks: list[str], rows: int, path: Path) -> None:
    print_header(["Model", "Task", "Fit, s", "Report on the training rows, s", "On new rows, s", "File, MB"])
    for name in models:
        for task in tasks:
            small = table(500, TASKS[task])  # loads the libraries and the compiled code
            sw.write_report(estimator(name, task).fit(*small), *small, path)
            training, new = table(rows, TASKS[task]), table(rows, TASKS[task], 1)
            model, fit = timed(estimator(name, task).fit, *training)
            seconds = [timed(sw.write_report, model, *data, path)[1] for data in (training, new)]
            print_row([name, task, fit, *seconds, path.stat().st_size / 1e6])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["onnx", "report"])
    parser.add_argument("--rows", type=int, help="to fit to")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    given = parser.parse_args()
    if given.part == "onnx":
        compare_onnx(given.models, given.tasks, given.rows or 10_000)
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare_report(given.models, given.tasks, given.rows or 100_000, Path(folder, "report.html"))


if __name__ == "__main__":
    main()
