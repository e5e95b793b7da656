"""From a table's features to the matrix that a base system sees."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.dictionaries.cells import Grid
from stagewise.learners.matrices import Matrix, densified, require_dense
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.smoothing.scaling import Scaling
from stagewise.storage.registry import record
from stagewise.tables.schema import Schema

MOST_LEVELS = 1000  # each becomes a dense column
_MOST_INDICATORS = 2**28  # 2 GB
_LARGEST = 1e300  # a difference of two such values is finite


@record("preprocessing", "finite grid indicators scaling blanked")
@dataclass(frozen=True, eq=False)
class Design:
    """The steps, in order: demand finite numbers, quantize, turn levels into indicators, standardise."""

    finite: bool = False
    grid: Grid | None = None
    indicators: bool = False
    scaling: Scaling | None = None
    blanked: tuple[int, ...] = ()
    """The features that are zero before any step, as they were in the fit: ids that predict nothing."""

    def __call__(self, schema: Schema, X: Matrix) -> Matrix:
        if is_sparse(X) and (self.grid or self.scaling):
            raise TypeError("Sparse input does not go with quantize or smooth steps. Pass X.toarray().")
        if self.blanked:
            X = np.where(np.isin(np.arange(X.shape[1]), self.blanked), 0, densified(X))
        if self.finite:
            require_finite(schema, X)
        if self.grid is not None:
            X = self.grid(require_dense(X))
        if self.indicators and schema.special and schema.level_counts.any():
            X = _with_indicators(schema, require_dense(X))
        return X if self.scaling is None else self.scaling(require_dense(X))

    def standardising(self, schema: Schema, X: Matrix, weight: Array) -> "Design":
        if is_sparse(X):
            raise TypeError("Smooth steps and experts do not take sparse input. Pass X.toarray().")
        points = require_dense(self(schema, X)).astype(np.float64)
        is_level = schema.level_counts[self.features(schema)] > 0
        if np.abs(points).max() > _LARGEST:
            raise ValueError(f"Smooth steps and experts need features within ±{_LARGEST:g}. Rescale X.")
        return replace(self, scaling=Scaling.standardising(points, weight, is_level))

    def features(self, schema: Schema) -> Array:
        """For each column of the matrix, the feature that it comes from."""
        counts = schema.level_counts
        return np.arange(len(counts)).repeat(counts.clip(min=1) if self.indicators else 1)

    def check(self, schema: Schema) -> None:
        if self.grid is not None and len(self.grid.cut) != len(schema.sources):
            raise ValueError("the cells do not match the columns")
        if self.scaling is not None and len(self.scaling.centre) != len(self.features(schema)):
            raise ValueError("the scales do not match the columns")


def require_finite(schema: Schema, X: Matrix) -> None:
    """Raise for the first numeric column that is not finite. A missing level only has no indicator."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite((X.data if is_sparse(X) else X).sum()):
            return
    if is_sparse(X):
        counts = np.bincount(X.indices[~np.isfinite(X.data)], minlength=X.shape[1])
    else:
        counts = np.count_nonzero(~np.isfinite(X), axis=0)
    for feature in np.flatnonzero(counts * (schema.level_counts == 0)).tolist():
        name = schema.columns[schema.sources[feature]].name
        raise ValueError(
            f"Column {name!r} has {counts[feature]:,} missing (NaN) or infinite value(s). "
            "Fill them in, or boost trees, which take them."
        )


def _with_indicators(schema: Schema, X: Array) -> Array:
    if len(X) * schema.level_counts.sum() > _MOST_INDICATORS:
        raise ValueError(
            f"{len(X):,} rows times {schema.level_counts.sum():,} levels is over the limit of "
            f"{_MOST_INDICATORS:,} indicators. Encode them as a sparse matrix, or boost trees."
        )
    parts = []
    for name, levels, values in zip(schema.feature_names, schema.level_counts.tolist(), X.T, strict=True):
        if levels > MOST_LEVELS:
            raise ValueError(
                f"Column {name!r} has {levels:,} levels, and at most {MOST_LEVELS:,} can each get a column. "
                "Drop it, or boost trees."
            )
        parts.append(values[:, None] == np.arange(levels) if levels else values[:, None])
    return np.hstack(parts, dtype=np.float64)
