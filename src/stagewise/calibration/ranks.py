"""Bounds on the order statistics of some scores, from summaries that hold no single score."""

import math
from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record

_BLOCK_SHARE = 0.02  # of the scores beyond a block, so that a rate of misses is resolved to 2% of itself
_FENCE = 4.0  # light tails stay inside it, and one wild score would otherwise swamp its whole block


def allowed_misses(count: int, coverage: float) -> int:
    """How many of `count` conformity scores, and a new one, may fall outside a region of this coverage."""
    return math.floor((count + 1) * (1 - coverage) + 1e-9)


@record("rank_summary", "sizes means deviations")
@dataclass(frozen=True, eq=False)
class RankSummary:
    """The size, mean and standard deviation of each block of consecutive sorted scores.

    The jth smallest of k values is at most sqrt((j - 1) / (k - j + 1)) deviations above their mean (Boyd's
    extension of Samuelson's inequality). A conformal region built on that bound is never too small.
    """

    sizes: Array
    means: Array
    deviations: Array

    def __post_init__(self) -> None:
        expect(self.sizes, "block sizes", np.int64, None)
        expect(self.means, "block means", np.float64, len(self.sizes))
        expect(self.deviations, "block deviations", np.float64, len(self.sizes))
        if ((self.sizes < MIN_ROWS) | (self.sizes > 2**32)).any():
            raise ValueError("a block of conformity scores has an impossible size")

    @property
    def count(self) -> int:
        """How many scores are summarised."""
        return int(self.sizes.sum())

    def upper(self, rank: int) -> float:
        """A value no smaller than the `rank`th smallest score, counted from 1. Infinite past the last."""
        if rank > self.count:
            return math.inf
        ends = np.cumsum(self.sizes)
        block = int(np.searchsorted(ends, rank))
        above = ends[block] - rank
        below = max(0, self.sizes[block] - above - 1)
        bound = self.means[block] + self.deviations[block] * math.sqrt(below / (above + 1))
        return float(self.means[block + 1 : block + 2].min(initial=bound))

    def lower(self, rank: int) -> float:
        """A value no larger than the `rank`th smallest score. Minus infinity before the first."""
        mirrored = RankSummary(self.sizes[::-1].copy(), -self.means[::-1], self.deviations[::-1].copy())
        return -mirrored.upper(self.count + 1 - rank)


def summarize_ranks(scores: Array) -> RankSummary:
    """Summarise a vector of scores. Of fewer than `MIN_ROWS` nothing is kept: all bounds are infinite."""
    if len(scores) < MIN_ROWS:
        return RankSummary(np.empty(0, np.int64), np.empty(0), np.empty(0))
    ordered = _fenced(np.sort(scores))
    sizes = _block_sizes(len(ordered))
    blocks = np.split(ordered, np.cumsum(sizes)[:-1])
    means = np.array([block.mean().clip(block[0], block[-1]) for block in blocks])  # ties stay exact
    # hypot, since the square of a large residual may overflow
    norms = np.array([math.hypot(*(block - mean)) for block, mean in zip(blocks, means, strict=True)])
    return RankSummary(sizes, means, norms / np.sqrt(sizes))


def _fenced(ordered: Array) -> Array:
    """Pull in the smallest and the largest score, if they stand far from all the others."""
    low = ordered[1]
    high = ordered[-2]
    margin = _FENCE * (high - low)
    return ordered.clip(low - margin, high + margin)


def _block_sizes(count: int) -> Array:
    """Small blocks in both tails, and larger ones towards the middle."""
    tail: list[int] = []
    beyond = 0
    while True:
        size = max(MIN_ROWS, int(_BLOCK_SHARE * beyond))
        middle = count - 2 * beyond
        if middle < 3 * size:
            centre = [middle] if middle < 2 * size else [middle // 2, middle - middle // 2]
            return np.array([*tail, *centre, *reversed(tail)], np.int64)
        tail.append(size)
        beyond += size
