"""Features that the default model adds to a table: statistics of categories, and arithmetic on numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stagewise.learners.matrices import (
    Blocks,
    MatrixOrBlocks,
    blocks_of,
    require_dense,
)
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record

OPERATIONS = (np.subtract, np.multiply, np.divide)
_DIRECT_KEYS = 2**20  # up to here, a directly indexed table takes only megabytes


def combined_keys(codes: list[Array], radices: Array) -> Array:
    """One integer for each combination of levels: digits of level + 1, with 0 for missing, first highest."""
    keys = np.zeros(len(codes[0]), np.int64)
    for column, radix in zip(codes, radices.tolist(), strict=True):
        keys *= radix
        keys += np.fmax(column + 1, 0).astype(np.int64)
    return keys


@record("target_encoding", "features radices keys values")
@dataclass(frozen=True, eq=False)
class TargetEncoding(Cached):
    """A table of `values`, one row for each of the rising `keys` of some categorical `features`.

    The last row of `values` is for the combinations that the fit did not see.
    """

    features: Array
    radices: Array
    keys: Array
    values: Array

    def __post_init__(self) -> None:
        expect(self.features, "features", np.int64, None)
        expect(self.radices, "radices", np.int64, len(self.features))
        expect(self.keys, "keys", np.int64, None)
        expect(self.values, "statistics", np.float32, len(self.keys) + 1, None)
        expect_within(self.radices, "radices", 1, 2**31)
        expect_within(self.keys, "keys", 0, min(math.prod(self.radices.tolist()), 2**62))
        if not (len(self.features) and len(self.keys)):
            raise ValueError("a table of statistics is empty")

    @cached_property
    def _rows(self) -> Array | None:
        if (size := math.prod(self.radices.tolist())) > max(_DIRECT_KEYS, 2 * len(self.keys)):
            return None
        rows = np.full(size, len(self.keys), np.int32)
        rows[self.keys] = np.arange(len(self.keys))
        return rows

    def emptied(self) -> "TargetEncoding":
        """A table with the same columns that knows no level."""
        values = np.zeros((2, self.values.shape[1]), np.float32)
        return replace(self, radices=np.ones_like(self.radices), keys=np.zeros(1, np.int64), values=values)

    def look_up(self, X: Array) -> Array:
        """The statistics of each row of the table's features."""
        keys = combined_keys([X[:, feature] for feature in self.features], self.radices)
        if self._rows is not None:
            return self.values.take(self._rows.take(keys, mode="clip"), axis=0)
        rows = np.searchsorted(self.keys, keys)
        return self.values.take(np.where(self.keys.take(rows, mode="clip") == keys, rows, -1), axis=0)


@record("derived_features", "width arithmetic limits statistics sample")
@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """Appends to `width` features first the results of `arithmetic`, then the columns of each statistic.

    A row of `arithmetic` is (operation, a, b), for feature a minus, times or over feature b, in float64.
    First a and b are clipped to their `limits`, so that the result is flat past the data.
    If features combine columns, `sample` has synthetic rows, for Shapley values to average over.
    """

    width: int
    arithmetic: Array
    limits: Array
    statistics: tuple[TargetEncoding, ...]
    sample: Array | None = None

    def __post_init__(self) -> None:
        if self.sample is not None:
            expect(self.sample, "the sample", np.float64, None, self.width)
        expect(self.arithmetic, "arithmetic", np.int64, None, 3)
        expect(self.limits, "limits", np.float64, len(self.arithmetic), 2, 2)
        expect_within(self.arithmetic[:, 0], "an operation", 0, len(OPERATIONS))
        for features in self.arithmetic[:, 1:], *(statistic.features for statistic in self.statistics):
            expect_within(features, "a feature", 0, self.width)

    @classmethod
    def of_statistics(cls, width: int, statistics: tuple[TargetEncoding, ...] = ()) -> "DerivedFeatures":
        """DerivedFeatures features with no arithmetic."""
        return cls(width, np.empty((0, 3), np.int64), np.empty((0, 2, 2)), statistics)

    @cached_property
    def parents(self) -> list[tuple[int, ...]]:
        """For each added feature, the table's features that it comes from."""
        pairs = [(a, b) for _, a, b in self.arithmetic.tolist()]
        return pairs + [tuple(s.features.tolist()) for s in self.statistics for _ in range(s.values.shape[1])]

    def extend(self, X: Array, statistics: Array | None = None) -> Array:
        """X and the added features. In a fit, cross-fitted `statistics` (one a row) replace the tables."""
        if not self.parents:
            return X
        out = np.empty((len(X), self.width + len(self.parents)), order="F")
        out[:, : self.width] = X
        with np.errstate(all="ignore"):
            operands = out.T[self.arithmetic[:, 1:]]
            np.minimum(operands, self.limits[:, :, 1:], out=operands)
            np.maximum(operands, self.limits[:, :, :1], out=operands)
            for k, operation in enumerate(self.arithmetic[:, 0].tolist()):
                OPERATIONS[operation](operands[k, 0], operands[k, 1], out=out[:, self.width + k])
        at = self.width + len(self.arithmetic)
        for values in (s.look_up(out) for s in self.statistics) if statistics is None else [statistics.T]:
            out[:, at : at + values.shape[1]] = values
            at += values.shape[1]
        return out

    def extended(self, X: MatrixOrBlocks, statistics: Array) -> MatrixOrBlocks:
        """`extend` for a fit: the matrix is made a block at a time, whenever it is read."""
        if not self.parents:
            return X

        def read() -> Iterator[Array]:
            for start, block in blocks_of(require_dense(X), small=True):
                yield self.extend(block, statistics[:, start : start + len(block)])

        return Blocks((X.shape[0], self.width + len(self.parents)), read)

    def credit(self, importances: Array) -> Array:
        """Share each added feature's importance among its parents."""
        shared = importances[: self.width].astype(np.float64)
        for parents, importance in zip(self.parents, importances[self.width :], strict=True):
            shared[list(parents)] += importance / len(parents)
        return shared

    def pruned(self, read: Array) -> "DerivedFeatures":
        """Without what describes the features that are not `read`. All features keep their numbers."""
        tables = []
        first = self.width + len(self.arithmetic)
        for table in self.statistics:
            last = first + table.values.shape[1]
            tables.append(table if read[first:last].any() else table.emptied())
            first = last
        combined = np.zeros(self.width, bool)
        for feature, parents in enumerate(self.parents, self.width):
            combined[list(parents)] |= read[feature] and len(parents) > 1
        computed = read[self.width :][: len(self.arithmetic), None, None]
        return replace(
            self,
            limits=np.where(computed, self.limits, 0.0),
            statistics=tuple(tables),
            sample=None if self.sample is None else np.where(combined, self.sample, np.nan),
        )

    def constrained(self, settings: TreeSettings) -> TreeSettings:
        """Extend constraints on the table's features to the derived ones."""
        monotone = settings.monotone
        sets = settings.interactions
        width = self.width
        if monotone is not None:
            monotone = np.append(monotone, np.zeros(len(self.parents), np.int64))
        if sets is not None:
            added = list(enumerate(self.parents, width))
            sets = [[*one, *(f for f, parents in added if set(parents) <= set(one))] for one in sets]
        return replace(settings, monotone=monotone, interactions=sets)
