"""Columns of X that are an exposure or an offset, and so are not features."""

from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.fitting.rows import relative_weights
from stagewise.learners.matrices import Blocks, Matrix, MatrixOrBlocks, blocks_of, take_columns
from stagewise.losses.tweedie import TweedieLoss
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.storage.registry import record
from stagewise.tables.schema import Schema

ROLES = ("exposure", "offset")


@record("offset_columns", "exposure offset")
@dataclass(frozen=True)
class OffsetColumns:
    """The positions in X of the exposure and of the offset, where there are any.

    They keep their places among the features, but a fit sees zeros there, so no model depends on them.
    """

    exposure: int | None = None
    offset: int | None = None

    def __bool__(self) -> bool:
        return self.exposure is not None or self.offset is not None

    @property
    def positions(self) -> dict[str, int]:
        """Each role that has a column, with the column's position."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}

    def features(self, schema: Schema) -> dict[str, int]:
        """Each role that has a column, with the column's place in an encoded matrix."""
        return {role: int(schema.first_features[position]) for role, position in self.positions.items()}

    def terms(self, schema: Schema, X: MatrixOrBlocks) -> dict[str, Array]:
        """What each role adds to the score of each row of an encoded matrix."""
        terms = {}
        for role, feature in self.features(schema).items():
            values = _read_feature(X, feature)
            usable = np.isfinite(values) & (values > 0) if role == "exposure" else np.isfinite(values)
            if count := np.count_nonzero(~usable):
                name = schema.columns[self.positions[role]].name
                fault = "not positive" if role == "exposure" else "infinite"
                raise ValueError(f"The {role} {name!r} is missing or {fault} in {count:,} row(s).")
            terms[role] = np.log(values) if role == "exposure" else values
        return terms

    @overload
    def hidden(self, schema: Schema, X: Matrix) -> Matrix: ...
    @overload
    def hidden(self, schema: Schema, X: MatrixOrBlocks) -> MatrixOrBlocks: ...
    def hidden(self, schema: Schema, X: MatrixOrBlocks) -> MatrixOrBlocks:
        """An encoded matrix with zeros in these columns."""
        return _zeroed(X, list(self.features(schema).values())) if self else X


def find_offset_columns(schema: Schema, exposure: Any, offset: Any) -> OffsetColumns:
    """Look up the estimator's parameters, each a column's name or position, or None."""
    positions = {}
    for role, key in zip(ROLES, (exposure, offset), strict=True):
        if key is None:
            continue
        if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
            raise ValueError(
                f"{role} must be the name or position of a column of X, not {type(key).__name__}."
            )
        try:
            positions[role] = schema.position(key)
        except ValueError as error:
            raise ValueError(f"{role}: {error}") from None
        if (kind := schema.columns[positions[role]].kind) != "number":
            raise ValueError(f"{role}: column {key!r} must hold numbers, but it is read as a {kind}.")
    return OffsetColumns(**positions)


def separate_offsets(dataset: Dataset, schema: Schema, columns: OffsetColumns) -> Dataset:
    """The dataset with these columns moved from its features into its offset and weights.

    The Tweedie deviance of the rate y / e, weighted by the exposure e, is that of y under the offset log(e),
    weighted by e ** (power - 1). The second form keeps targets and scores on the user's scale.
    """
    if not columns:
        return dataset
    loss = dataset.loss
    weight = dataset.weight
    if columns.exposure is not None and not isinstance(loss, TweedieLoss):
        raise ValueError("exposure needs the loss poisson, gamma or tweedie. Other losses take an offset.")
    terms = columns.terms(schema, dataset.X)
    offset = np.zeros((dataset.outputs, dataset.X.shape[0])) + sum(terms.values())
    if dataset.offset is not None:
        offset += dataset.offset
    if isinstance(loss, TweedieLoss) and "exposure" in terms and loss.power != 1:
        weight = relative_weights(
            dataset.weights * np.exp((loss.power - 1) * terms["exposure"]), dataset.rows
        )
    return replace(dataset, X=columns.hidden(schema, dataset.X), offset=offset, weight=weight).started()


def _read_feature(X: MatrixOrBlocks, feature: int) -> Array:
    if is_sparse(X):
        return X[:, [feature]].toarray()[:, 0].astype(np.float64)
    return take_columns(X, np.array([feature]), np.float64)[0]


def _zeroed(X: MatrixOrBlocks, features: list[int]) -> MatrixOrBlocks:
    if isinstance(X, Blocks):
        return Blocks(
            X.shape, lambda: (_zeroed_block(block, features) for _, block in blocks_of(X, small=True))
        )
    if is_sparse(X):
        zeroed = X.copy()
        zeroed.data[np.isin(zeroed.indices, features)] = 0
        zeroed.eliminate_zeros()
        return zeroed
    return _zeroed_block(X, features)


def _zeroed_block(block: Array, features: list[int]) -> Array:
    block = block.copy(order="K")
    block[:, features] = 0
    return block
