"""How long whole processes take on 1,000 rows: `fit` with a warm cache and the first time, and `predict`.

python benchmarks/startup.py [warm|first|predict]
"""

import csv
import math
import random
import sys
import tempfile
from pathlib import Path

from harness import THREADS, print_header, print_row
from processes import python, stagewise

NOTICE = "compiling"
IMPORTS = "import stagewise.cli.commands.fit, stagewise.cli.summary, stagewise.estimators.default"
LIBRARIES = "import numba, pyarrow"
MODEL = """
import sys, time, pyarrow.csv, stagewise
table = pyarrow.csv.read_csv(sys.argv[1])
X, y = table.select(table.column_names[:-1]), table[-1]
kind = stagewise.StagewiseRegressor if y.type == "double" else stagewise.StagewiseClassifier
for _ in range(2):
    began = time.perf_counter()
    kind(n_jobs=int(sys.argv[2])).fit(X, y)
    print(time.perf_counter() - began)
"""


def write_tables(folder):
    """Ten numbers, a category of 4 levels and one of 30, with a quantity or one of two classes to predict."""
    draw, tables = random.Random(0), {"regression": [], "classification": []}
    for _ in range(1000):
        x, size, town = [round(draw.gauss(), 4) for _ in range(10)], draw.randrange(4), draw.randrange(30)
        y = math.sin(2 * x[0]) + x[1] * x[2] + x[3] + size / 2 + town % 3 + draw.gauss()
        for task, target in ("regression", y), ("classification", "yes" if y > 2 else "no"):
            tables[task].append([*x, f"size {size}", f"town {town}", target])
    for task, rows in tables.items():
        with (folder / f"{task}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([[*(f"x{n}" for n in range(10)), "size", "town", "y"], *rows])
    return [folder / f"{task}.csv" for task in tables]


def fit(table, *flags, **environment):
    return stagewise(
        "fit", table, "-t", "y", "-o", f"{table}.model", "--threads", THREADS, *flags, **environment
    )


def warm(tables):
    print_header(["Task", "Whole process", "Imports", "First fit in a process", "Second fit"])
    for table in tables:
        whole = min(fit(table).seconds for _ in range(3))
        imports = min(python("-c", IMPORTS).seconds for _ in range(2))
        print_row(
            [
                table.stem,
                whole,
                imports,
                *map(float, python("-c", MODEL, table, THREADS).printed.split()[-2:]),
            ]
        )


def first(tables):
    print_header(["Task, in one cache", "First process", "Second", "Compiling", "Notices", "In the second"])
    with tempfile.TemporaryDirectory() as cache:
        for table in tables:
            cold, again = (fit(table, NUMBA_CACHE_DIR=cache) for _ in range(2))
            times = cold.seconds, again.seconds, cold.seconds - again.seconds
            print_row([table.stem, *times, cold.printed.count(NOTICE), again.printed.count(NOTICE)])


def predict(tables):
    """Runs alternate, so that both sides meet the same load."""
    print_header(["Task", "Model", "`predict`", f"`{LIBRARIES}`", "Ratio"])
    for table in tables:
        for name, flags in ("default", []), ("one tree ensemble", ["--compact"]):
            fit(table, *flags)
            runs = [
                (stagewise("predict", f"{table}.model", table), python("-c", LIBRARIES)) for _ in range(5)
            ]
            ours = min(run.seconds for run, _ in runs)
            libraries = min(run.seconds for _, run in runs)
            print_row([table.stem, name, ours, libraries, ours / libraries])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or ["warm", "first", "predict"]:
            {"warm": warm, "first": first, "predict": predict}[part](write_tables(Path(name)))
