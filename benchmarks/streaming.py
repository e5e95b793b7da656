"""`stagewise fit` and `predict` on a Parquet file of 30 features, beside LightGBM at its defaults.

python benchmarks/streaming.py ROWS [FLAGS OF FIT]

The file takes 130 bytes a row in the temporary folder. Each step is a process of its own.
"""

import sys
import tempfile
from pathlib import Path

from harness import THREADS, print_header, print_row
from processes import python, stagewise

FEATURES, TEST_ROWS, PIECE = 30, 200_000, 250_000


def piece(rows, seed):
    """Two classes, from a smooth part, steps and interactions, with ten features of pure noise."""
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(seed)
    x = random.standard_normal((FEATURES, rows), np.float32)
    score = np.sin(2 * x[0]) + x[1] * x[2] + (x[3] > 0.5) * x[4] + np.abs(x[5]) - (x[6] * x[7] > 0.3) - 0.5
    score += np.linspace(0.4, 0.05, 12) @ x[8:20]
    y = (score > random.logistic(size=rows)).astype(np.int8)
    return pa.table([*x, y], [*(f"x{n}" for n in range(FEATURES)), "y"])


def generate(folder, rows):
    from pyarrow import parquet

    parquet.write_table(test := piece(TEST_ROWS, 0), folder / "test.parquet", use_dictionary=False)
    parquet.write_table(test[:2000], folder / "few.parquet")
    with parquet.ParquetWriter(folder / "train.parquet", test.schema, use_dictionary=False) as writer:
        for start in range(0, int(rows), PIECE):
            writer.write_table(piece(min(PIECE, int(rows) - start), 1 + start))


def fit_lightgbm(folder):
    import lightgbm
    import pandas as pd

    table = pd.read_parquet(folder / "train.parquet")
    y = table.pop("y")
    lightgbm.LGBMClassifier(n_jobs=THREADS, verbose=-1).fit(table, y).booster_.save_model(folder / "peer.txt")


def judge(folder):
    """Print both test losses, and the fewest rows that any of our trees was fitted to."""
    import lightgbm
    import numpy as np
    import pandas as pd
    from sklearn.metrics import log_loss

    import stagewise as sw

    table, model = pd.read_parquet(folder / "test.parquet"), sw.load(folder / "model")
    y, forest = table.pop("y"), model.model_.forest
    peer = lightgbm.Booster(model_file=folder / "peer.txt").predict(table)
    counts = np.add.reduceat(
        forest.weights.astype(float), forest.starts[:-1] + np.arange(len(forest.outputs))
    )
    print(log_loss(y, model.predict_proba(table)), log_loss(y, peer), round(counts.min()))


def main(rows, *flags):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train, model = folder / "train.parquet", folder / "model"
        python(__file__, "generate", folder, rows)
        stagewise("fit", folder / "few.parquet", "-t", "y", "-o", model)  # compiles
        fit = stagewise("fit", train, "-t", "y", "-o", model, "--threads", THREADS, *flags)
        print(fit.printed[fit.printed.index("Task:") :], flush=True)
        print_header(["Process", "Rows", "Seconds", "Peak MB"])
        print_row(["stagewise fit", f"{int(rows):,}", round(fit.seconds), round(fit.megabytes)])
        peer = python(__file__, "fit_lightgbm", folder)
        print_row(["LightGBM, from pandas", f"{int(rows):,}", round(peer.seconds), round(peer.megabytes)])
        for file, count in (folder / "test.parquet", TEST_ROWS), (train, int(rows)):
            used = stagewise("predict", model, file, "-o", folder / "predictions.parquet")
            print_row(["stagewise predict", f"{count:,}", round(used.seconds), round(used.megabytes)])
        ours, theirs, trained = python(__file__, "judge", folder).printed.split()[-3:]
    print(f"\nTest log loss: stagewise {float(ours):.5f}, LightGBM {float(theirs):.5f}.")
    print(f"Every tree's leaves were fitted to at least {int(trained):,} of {int(rows):,} rows.")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (generate, fit_lightgbm, judge)}
    first, *rest = sys.argv[1:] or ["2000000"]
    steps[first](Path(rest[0]), *rest[1:]) if first in steps else main(first, *rest)
