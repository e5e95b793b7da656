"""The default model's features, as each fold may see them."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from stagewise.boosting.derived import Derived
from stagewise.boosting.folds import Fold, Judges, whole
from stagewise.boosting.statistics import CrossFitter, Levels
from stagewise.boosting.trees import Bins, find_layout, shard_spans
from stagewise.learners.matrices import Blocks, Matrix, blocks_of, take_columns
from stagewise.learners.trees.bins import Layout
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import collective_property
from stagewise.runtime.threads import parallel_map

_SAMPLE_ROWS, _BINS = 256, 255
FEW_LEVELS = 12
"""Trees split a category with up to this many levels directly. One with more becomes statistics."""


class Workbench:
    """The table's features and the derived ones, binned for each fold. The folds share bin edges."""

    def __init__(
        self,
        judges: Judges,
        in_time: bool,
        seed: int,
        threads: int,
        combinations: Sequence[tuple[int, ...]] = (),
        arithmetic: Array | None = None,
    ) -> None:
        problem = judges.problem
        self.judges, self.in_time, self.threads = judges, in_time, threads
        self.replaced = np.flatnonzero(problem.level_counts > FEW_LEVELS)
        sets = [(feature,) for feature in self.replaced.tolist()] + list(combinations)
        needed = np.unique([feature for one in sets for feature in one]).astype(np.intp)
        columns = dict(zip(needed.tolist(), take_columns(problem.X, needed, np.float32), strict=True))
        self._levels = [Levels.of(problem, one, columns) for one in sets]
        self._fitter = CrossFitter(problem, in_time, seed) if sets else None
        tables = tuple(map(self._fitter.table, self._levels)) if self._fitter else ()
        self._counts = (
            [self._fitter.counts(one) for one in self._levels] if self._fitter and not in_time else []
        )
        arithmetic, sample = np.empty((0, 3), np.int64) if arithmetic is None else arithmetic, None
        if combinations or len(arithmetic):
            sample = problem.rows.gather(problem.X, problem.rows.sample(_SAMPLE_ROWS)).astype(np.float64)
        self.derived = Derived(problem.X.shape[1], arithmetic, tables, sample)
        self.level_counts = np.append(problem.level_counts, np.zeros(len(self.derived.parents), np.int64))
        self.level_counts[self.replaced] = 0
        serial = problem.peers.count > 1  # holders must take turns in the same order
        self._statistics = parallel_map(
            lambda job: self.statistics(*job), enumerate(judges.folds), 1 if serial else threads
        )
        self.layout: Layout = find_layout(
            problem, self.matrix(self._statistics[-1]), self.level_counts, _BINS, threads, self.replaced
        )

    @property
    def arithmetic_features(self) -> Array:
        return self.derived.width + np.arange(len(self.derived.arithmetic))

    def without_arithmetic(self) -> "Workbench":
        """The same features under the same numbers, but with those of arithmetic left out of the bins."""
        if not len(self.derived.arithmetic):
            return self
        other = copy.copy(self)
        other.layout = Layout(self.layout.binner, [*self.replaced, *self.arithmetic_features])
        for name in "bins", "whole_bins":
            vars(other).pop(name, None)
        return other

    @cached_property
    def bins(self) -> list[Bins]:
        """For each fold."""
        folds = len(self.judges.folds)
        if not self._levels:
            return [self.bin(self._statistics[0], folds)] * folds
        return parallel_map(lambda one: self.bin(one, folds), self._statistics, self.threads)

    def statistics(self, number: int, fold: Fold) -> Array:
        """The statistics that one fold's rows see, one a row."""
        parts = [np.empty((0, len(fold.train)), np.float32)]
        for k, levels in enumerate(self._levels if self._fitter else ()):
            assert self._fitter is not None
            parts += [
                self._fitter.means(levels, number, fold),
                *(counts[None] for counts in self._counts[k : k + 1]),
            ]
        return np.concatenate(parts, dtype=np.float32, casting="unsafe")

    def matrix(self, statistics: Array) -> Matrix:
        X = self.judges.problem.X
        if not self.derived.parents:
            return X

        def read() -> Iterator[Array]:
            for start, block in blocks_of(X, small=True):
                yield self.derived.extend(block, statistics[:, start : start + len(block)])

        return Blocks((X.shape[0], len(self.level_counts)), read)

    def bin(self, statistics: Array, folds: int) -> Bins:
        X = self.matrix(statistics)
        return self.layout.bin_rows(X, shard_spans(self.judges.problem, X, folds, self.threads))

    @collective_property
    def whole_bins(self) -> Bins:
        """The bins for a fit to all training rows."""
        if not self._levels:
            return self.bins[0]
        folds = len(self.judges.folds)
        return self.bin(self.statistics(folds, whole(self.judges.problem)), 1 if self.in_time else folds)

    def shared_matrix(self) -> Matrix:
        """One matrix for all folds, in which a held-out row has the statistics of the fold that holds it."""
        statistics = self._statistics[-1].copy()
        for fold, own in zip(self.judges.folds, self._statistics, strict=True):
            statistics[:, fold.held] = own[:, fold.held]
        return self.matrix(statistics)
