"""Real tables from a folder, split by the accuracy protocol.

The folder holds `index.csv` (name, task), `NAME.parquet` with a column `target`, and `peer_losses.csv`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

_MOST_ROWS = 50_000


class Split(NamedTuple):
    name: str
    task: str
    seed: int
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def table_index(folder: Path) -> pd.DataFrame:
    """Every third table is `aside`: no choice in the default model was made on those."""
    index = pd.read_csv(folder / "index.csv", index_col="name")
    return index.assign(aside=np.arange(len(index)) % 3 == 2)


def peer_losses(folder: Path) -> pd.DataFrame:
    """Test losses by (table, seed), with a column for each library. A file without seeds has seed 0."""
    losses = pd.read_csv(folder / "peer_losses.csv")
    losses = losses.assign(seed=losses.get("seed", 0))
    return losses.pivot(index=["name", "seed"], columns="library", values="loss")


def splits(folder: Path, name: str) -> Iterator[Split]:
    """One split for each seed that the peers were run with."""
    task, X = table_index(folder).task[name], pd.read_parquet(folder / f"{name}.parquet")
    target = X.pop("target")
    y = target.to_numpy(float) if task == "regression" else pd.factorize(target, sort=True)[0]
    for seed in peer_losses(folder).loc[name].index:
        classes = None if task == "regression" else y
        parts = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed, stratify=classes)
        train, test = (part[:_MOST_ROWS] for part in parts)
        yield Split(name, task, seed, X.iloc[train], y[train], X.iloc[test], y[test])
