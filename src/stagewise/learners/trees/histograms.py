"""Summing packed derivatives by bin."""

from typing import Any

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import bump, lane_of, load, peek, poke, prefetch, splat, store

BLOCK = 2048  # rows whose bins stay in the second-level cache while the groups take turns in the first
_AHEAD = 24  # rows to prefetch: about one trip to memory
PADDING = 64  # what `index` needs past its end, for looking ahead


@inner
def fill_dense(
    bins: Any, group_starts: Array, index: Array, size: int, words: Array, histogram: Array, ordered: Array
) -> None:
    """Add the words of rows `index[:size]` to a zeroed histogram."""
    rows = bins.rows
    stride = bins.rows.shape[1]
    for first in range(0, size, BLOCK):
        part = index[first:]
        length = min(BLOCK, size - first)
        for k in range(length):
            prefetch(words, peek(part, k + 2 * _AHEAD))
            poke(ordered, k, peek(words, peek(part, k)))
        for group in range(0, len(group_starts) - 1, 2):
            near = histogram[group_starts[group] :]
            far = histogram[group_starts[group + 1] :]
            lane = group * WIDTH
            both = lane + WIDTH < stride
            for k in range(length):
                prefetch(rows, peek(part, k + _AHEAD) * stride + lane + WIDTH)
                at = peek(part, k) * stride + lane
                word = peek(ordered, k)
                for j in range(WIDTH):
                    bump(near, np.int64(peek(rows, at + j)) * WIDTH + j, word)
                if both:
                    for j in range(WIDTH):
                        bump(far, np.int64(peek(rows, at + WIDTH + j)) * WIDTH + j, word)


@inner
def fill_sparse(
    bins: Any, group_starts: Array, index: Array, size: int, words: Array, histogram: Array, ordered: Array
) -> None:
    """As `fill_dense`. What a lane's stored values leave over belongs to the bin that holds zero."""
    total = 0
    for k in range(size):
        row = np.int64(peek(index, k))
        word = peek(words, row)
        total += word
        for at in range(peek(bins.row_starts, row), peek(bins.row_starts, row + 1)):
            bump(histogram, peek(bins.cells, at), word)
    for group in range(len(group_starts) - 1):
        rest = splat(total, WIDTH)
        for at in range(group_starts[group], group_starts[group + 1], WIDTH):
            rest = rest - load(histogram, at, WIDTH)
        for j in range(min(WIDTH, len(bins.zero_bins) - group * WIDTH)):
            zero = np.int64(bins.zero_bins[group * WIDTH + j])
            bump(histogram, group_starts[group] + zero * WIDTH + j, lane_of(rest, j))


@inner
def merge(shard_histograms: Array, request: int, built: Array, start: int, stop: int) -> None:
    """Sum cells `start` to `stop` of the shards' histograms for one request into `built`."""
    shard_size = shard_histograms.shape[1] * shard_histograms.shape[2]
    first = request * shard_histograms.shape[2]
    for at in range(start, stop, WIDTH):
        total = load(shard_histograms, first + at, WIDTH)
        for shard in range(1, len(shard_histograms)):
            total = total + load(shard_histograms, shard * shard_size + first + at, WIDTH)
        store(built, at, total)


@inline
def subtract(parent: Array, child: Array, start: int, stop: int) -> None:
    """Turn cells `start` to `stop` of a parent's histogram into those of its other child."""
    for at in range(start, stop, WIDTH):
        store(parent, at, load(parent, at, WIDTH) - load(child, at, WIDTH))
