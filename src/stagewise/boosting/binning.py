"""Choosing a dataset's bins, and dividing its rows among threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.learners.matrices import Blocks, MatrixOrBlocks, blocks_of, require_dense, stored_columns
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.bins import DenseBins, Layout, SparseBins
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import ranges

ShardRows = slice | Array
"""The rows of a shard: a range, or rising positions."""

# 256 rows for each of 255 bins place an edge well; a wide table takes fewer, but at least 32 for each.
_SAMPLE_ROWS = 2**16
_SAMPLE_CELLS = 2**23
_LEAST_SAMPLE = 2**13
_CELLS_PER_SHARD = 100_000  # with fewer, threads wait for each other longer than they work
_MOST_IMBALANCE = 1.1  # of the largest shard to an even share; scattered rows cost about that tenth
_CELLS_PER_SHARD_OF_ONE_RUN = 500_000  # its threads are started anew in each round


@dataclass(frozen=True)
class BinnedRows:
    """A table's rows in the bins of `layout`, as shards that threads take one each."""

    layout: Layout
    shards: Sequence[DenseBins | SparseBins]
    rows: Sequence[ShardRows]


def find_layout(
    dataset: Dataset,
    X: MatrixOrBlocks,
    level_counts: Array,
    max_bins: int,
    threads: int,
    unused: Sequence[int] = (),
) -> Layout:
    """Choose bins from a sample of the training rows of `X`."""
    rows = dataset.rows
    size = max(_LEAST_SAMPLE, min(_SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1]), 4 * max_bins)
    chosen = rows.sample(rows.total if is_sparse(X) else size)
    sample = rows.gather(X, chosen)
    weight = None if dataset.weight is None else rows.gather(dataset.weight, chosen)
    if is_sparse(sample):
        binner = fit_binner(sample, weight, level_counts, max_bins, threads)
        # An empty column needs no lane, though there must be one lane.
        return Layout(binner, unused, among=stored_columns(sample) if sample.nnz else np.zeros(1, np.intp))
    if len(sample) < rows.total and (ends := _unsampled_ends(dataset, require_dense(X), sample)) is not None:
        sample = np.vstack([sample, ends.astype(sample.dtype)])
        weight = None if weight is None else np.append(weight, [1, 1])
    binner = fit_binner(sample, weight, level_counts, max_bins, threads)
    return Layout(binner, unused)


def _unsampled_ends(dataset: Dataset, X: Array | Blocks, sample: Array) -> Array | None:
    """Two rows with the extremes of the columns that look constant: a rare flag may escape the sample."""
    flat = np.arange(X.shape[1])
    for part in sample[:256], sample:  # a glance rules most columns out
        flat = flat[~(np.fmin.reduce(part[:, flat]) < np.fmax.reduce(part[:, flat]))]
    if not len(flat):
        return None
    ends = np.full((2, X.shape[1]), np.nan)
    for start, block in blocks_of(X, small=True):
        values = np.vstack([block[: max(0, dataset.size - start), flat], ends[:, flat]])
        ends[0, flat] = np.fmin.reduce(values)
        ends[1, flat] = np.fmax.reduce(values)
    return np.vstack([dataset.peers.reduce(ends[0], np.fmin), dataset.peers.reduce(ends[1], np.fmax)])


def bin_rows(dataset: Dataset, X: MatrixOrBlocks, layout: Layout, folds: int, threads: int) -> BinnedRows:
    """Bin the dataset's features `X`, for a pass in which this many `folds` run side by side."""
    return bin_shards(dataset, X, layout, shard_count(dataset, X, folds, threads))


def shard_count(dataset: Dataset, X: MatrixOrBlocks, folds: int, threads: int) -> int:
    """How many threads share a fold. Folds side by side come first, since they never wait for each other."""
    if dataset.on_cluster or (dataset.loss.scope == "table" and dataset.loss.quantiles is not None):
        return 1
    cells = 4 * X.nnz if is_sparse(X) else (X.shape[0] + 2000) * (X.shape[1] + 8)  # a scan costs as rows do
    least = _CELLS_PER_SHARD_OF_ONE_RUN if dataset.loss.scope == "table" else _CELLS_PER_SHARD
    return max(1, min(threads // folds, cells // least))


def bin_shards(dataset: Dataset, X: MatrixOrBlocks, layout: Layout, count: int) -> BinnedRows:
    """Bin `X` in up to `count` shards, which never part the rows of a group that the loss couples."""
    spans = ranges(X.shape[0], count)
    groups = dataset.loss_groups
    if groups is not None and count > 1:
        spans = _between_groups(spans, groups)
        if max(stop - start for start, stop in spans) > _MOST_IMBALANCE * len(groups) / count:
            parts = _deal_groups(groups, count)
            return BinnedRows(layout, layout.bin_scattered_rows(X, parts), parts)
    return BinnedRows(layout, layout.bin_rows(X, spans), [slice(*span) for span in spans])


def _between_groups(spans: list[tuple[int, int]], groups: Array) -> list[tuple[int, int]]:
    """Move each cut to the next place that has no group on both sides."""
    last_row = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last_row, groups, np.arange(len(groups)))
    allowed = 1 + np.flatnonzero(np.maximum.accumulate(last_row[groups]) == np.arange(len(groups)))
    stops = np.unique(allowed[np.searchsorted(allowed, [stop for _, stop in spans])])
    return list(pairwise([0, *stops.tolist()]))


def _deal_groups(groups: Array, count: int) -> list[Array]:
    """The positions of up to `count` nearly equal sets of whole groups."""
    sizes = np.bincount(groups)
    middles = np.cumsum(sizes) - sizes / 2
    shard_of_row = (middles * count / len(groups)).astype(np.intp)[groups]
    parts = (np.flatnonzero(shard_of_row == shard) for shard in range(count))
    return [part for part in parts if len(part)]
