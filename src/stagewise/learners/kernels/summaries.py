"""Stand-ins for training rows that a model may keep: each summarises several rows, or is synthetic."""

import numpy as np
import scipy  # it loads a subpackage on first use, so prediction does not wait for one

from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.storage.privacy import MIN_ROWS

_POINTS_PER_ROW = 3  # points that are not the rows must outnumber them, to follow the same detail
_AXES_PER_GROUP = 2  # with four, the points would span a wide table's rows, and so tell them from others
_SCATTER = 0.5  # of the rows' own; further out, a narrow kernel would reach none of them
_POOL_PER_GROUP = (
    8  # rows to choose from for each group: more than it takes, so that the last are still close
)


def summary_limits(values: Array) -> tuple[float, float]:
    """Where some finite values end, estimated from means of five so that no single value is given away.

    Each limit lies as far beyond the outermost five as they lie beyond the next five. That is about where
    the last value is, for short tails and long ones alike. Fewer than ten values give no limits.
    """
    if len(values) < 2 * MIN_ROWS:
        return -np.inf, np.inf
    ordered = np.sort(values) / MIN_ROWS  # divided first, so that sums cannot overflow
    lowest, next_lowest = ordered[: 2 * MIN_ROWS].reshape(2, -1).sum(axis=1)
    next_highest, highest = ordered[-2 * MIN_ROWS :].reshape(2, -1).sum(axis=1)
    with np.errstate(over="ignore"):
        return float(lowest - (next_lowest - lowest)), float(highest + (highest - next_highest))


def summary_quantiles(values: Array, levels: Array) -> Array:
    """At each of the `levels`, the mean of the nearest block of five sorted values or more."""
    blocks = max(1, len(values) // MIN_ROWS)
    starts = np.arange(blocks) * len(values) // blocks
    sizes = np.diff(starts, append=len(values))
    means = np.add.reduceat(np.sort(values) / np.repeat(sizes, sizes), starts)
    return means[np.minimum(levels * blocks, blocks - 1).astype(np.intp)]


def choose_landmarks(rows: Array, count: int, seed: int) -> tuple[Array, int]:
    """Up to `count` points that lie where `rows` do, and how many of the first are means of neighbours.

    No row is in two means, so they cannot be solved for the rows. Where that leaves too few, synthetic
    points follow, scattered about the means.
    """
    pool = _distinct_sample(rows, _POOL_PER_GROUP * count, seed)
    if len(pool) < MIN_ROWS:
        means = rows.mean(axis=0, keepdims=True)
        deviations = pool - means
    else:
        groups = pool[_neighbour_groups(pool, min(count, len(pool) // MIN_ROWS))]
        means = groups.mean(axis=1)
        deviations = (groups - means[:, None]).reshape(-1, pool.shape[1])
    synthetic = _scattered(means, deviations, min(count, _POINTS_PER_ROW * len(pool)) - len(means), seed)
    return np.vstack([means, synthetic]), len(means)


def _distinct_sample(rows: Array, size: int, seed: int) -> Array:
    """Up to `size` different rows, in random order."""
    drawn = rows[np.argsort(uniforms(seed, np.arange(len(rows))))[: 2 * size]]
    keys = np.einsum("ij,j->i", drawn, uniforms(seed, np.arange(drawn.shape[1])))
    first = np.unique(keys, return_index=True)[1]
    return drawn[np.sort(first)[:size]]


def _neighbour_groups(rows: Array, count: int) -> Array:
    """Disjoint groups of positions: in turn, the first row that is left and its nearest free neighbours."""
    norms = np.einsum("ij,ij->i", rows, rows)  # infinite once a row is taken
    groups = np.empty((count, MIN_ROWS), np.intp)
    for group in groups:
        first = np.isfinite(norms).argmax()
        distances = norms - 2 * (rows @ rows[first])
        group[:] = np.argpartition(distances, MIN_ROWS - 1)[:MIN_ROWS]
        norms[group] = np.inf
    return groups


def _scattered(means: Array, deviations: Array, count: int, seed: int) -> Array:
    """`count` Gaussian draws about the means, along the main axes of the rows' `deviations` from them."""
    if count <= 0:
        return means[:0]
    _, sizes, axes = np.linalg.svd(deviations, full_matrices=False)
    kept = min(len(sizes), _AXES_PER_GROUP * len(means))
    spreads = _SCATTER * sizes[:kept, None] * axes[:kept] / np.sqrt(len(deviations))
    draws = scipy.special.ndtri(uniforms(seed + 1, np.arange(count * kept)).clip(1e-6, 1 - 1e-6)).reshape(
        count, kept
    )
    return means[np.arange(count) % len(means)] + draws @ spreads
