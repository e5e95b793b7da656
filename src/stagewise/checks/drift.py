"""How far the columns of new rows have moved from those of the training rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from stagewise.checks.monitor import Monitor
from stagewise.checks.profile import BINS, TableProfile, bin_counts
from stagewise.learners.matrices import Matrix, blocks_of, densified
from stagewise.runtime.arrays import Array

if TYPE_CHECKING:
    import pyarrow


def drift_table(monitor: Monitor, importances: Array, batches: Iterable[Matrix]) -> "pyarrow.Table":
    """A row for each summarized column, by its shift times its importance. `batches` are encoded rows."""
    import pyarrow as pa

    profile = monitor.profile
    counts = np.zeros((len(profile.positions), BINS), np.int64)
    outside = np.zeros(len(counts), np.int64)
    rows = 0
    for batch in batches:
        for _, block in blocks_of(batch, small=True):
            X = densified(block)
            rows += len(X)
            outside += monitor.count(X)[:, 1]
            for at, typical in enumerate(profile.typical):
                counts[at] += bin_counts(np.sort(monitor.values(X, at)), typical)
    if not rows:
        raise ValueError("drift needs at least one row.")
    shift = _shifts(profile, counts / rows, rows)
    importance = importances[profile.positions]
    table = {
        "column": pa.array(monitor.names, pa.string()),
        "score": shift * importance,
        "shift": shift,
        "importance": importance,
        "missing": counts[:, -1] / rows,
        "missing_in_fit": profile.missing,
        "outside": outside / rows,
    }
    return pa.table(table).sort_by([("score", "descending"), ("shift", "descending")])


def _shifts(profile: TableProfile, shares: Array, rows: int) -> Array:
    """The total variation distance from the training shares, less what sampling alone gives on average."""
    before = profile.shares / profile.shares.sum(axis=1, keepdims=True, dtype=np.float64)
    distance = np.abs(shares - before).sum(axis=1) / 2
    variances = before * (1 - before) * (1 / rows + 1 / profile.rows)
    by_chance = np.minimum(np.sqrt(2 / np.pi * variances), 2 * before * (1 - before)).sum(axis=1) / 2
    return np.clip((distance - by_chance) / (1 - by_chance), 0, 1)
