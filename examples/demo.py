"""Fit, predict and score a real table through the command line: python examples/demo.py FOLDER

The table is the Wisconsin breast cancer data, which ships with scikit-learn.
"""

import csv
import subprocess
import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split


def write_tables(folder: Path) -> None:
    """Write train.csv and test.csv, which holds a quarter of the patients."""
    data = load_breast_cancer()
    diagnoses = data.target_names[data.target]
    rows = [[number, *data.data[number], diagnosis] for number, diagnosis in enumerate(diagnoses)]
    parts = train_test_split(rows, test_size=0.25, random_state=0, stratify=diagnoses)
    for name, part in zip(("train.csv", "test.csv"), parts, strict=True):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([["id", *data.feature_names, "diagnosis"], *part])


def stagewise(arguments: str, folder: Path) -> None:
    print(f"\n$ stagewise {arguments}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "stagewise.cli", *arguments.split()], cwd=folder):
        sys.exit(status)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo")
    folder.mkdir(parents=True, exist_ok=True)
    write_tables(folder)
    print(f"Wrote train.csv and test.csv to {folder}")
    stagewise("fit train.csv --target diagnosis -o cancer.model", folder)
    stagewise("predict cancer.model test.csv --keep id -o predictions.csv", folder)
    print(*(folder / "predictions.csv").read_text().splitlines()[:4], "...", sep="\n")
    stagewise("evaluate cancer.model test.csv", folder)
    print("\nThese scores are on held-out rows, which the fit never saw.")


if __name__ == "__main__":
    main()
