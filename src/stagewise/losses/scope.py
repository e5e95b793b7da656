"""Losses that couple rows: applying one to parts of a table, and catching one that does not say so."""

from collections.abc import Sequence

import numpy as np

from stagewise.losses.base import Loss, RowInfo
from stagewise.losses.function import FunctionLoss
from stagewise.runtime.arrays import Array

SCOPES = ("row", "group", "table")
_PROBED_ROWS = 2000  # so that a query or a risk set has rows on both sides of the cut


def restricted(loss: Loss, rows: RowInfo, parts: Sequence[Array] | None = None) -> Loss:
    """The loss of some rows, in which each of the `parts`, rising positions, is a table of its own.

    Rows in no part, such as held-out ones, have no loss and no gradient, and affect no other row.
    """
    if loss.scope == "row":
        return loss
    if parts is None or (len(parts) == 1 and len(parts[0]) == len(rows.weight)):
        return loss.bind(rows)
    return _PartitionedLoss(loss, rows, parts)


class _PartitionedLoss(Loss):
    def __init__(self, loss: Loss, rows: RowInfo, parts: Sequence[Array]) -> None:
        self.scope = loss.scope
        self.link = loss.link
        self.unit_hessian = loss.unit_hessian
        self.separable = loss.separable
        self._parts = []
        for positions in filter(len, parts):
            own = rows.take(positions)
            self._parts.append((positions, own.y, loss.bind(own)))

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        gradient[:] = 0
        hessian[:] = 1 if self.unit_hessian else 0
        for positions, own_y, loss in self._parts:
            gradient[:, positions], hessian[:, positions] = loss.derivatives_at(own_y, raw.take(positions, 1))

    def values(self, y: Array, raw: Array) -> Array:
        values = np.zeros(raw.shape[1])
        for positions, own_y, loss in self._parts:
            values[positions] = loss.values(own_y, raw.take(positions, axis=1))
        return values


def check_row_scope(loss: Loss, y: Array, base: Array) -> None:
    """Raise if a user's loss claims to be on single rows, but its derivatives depend on other rows."""
    y = np.ascontiguousarray(y[:, :_PROBED_ROWS])
    rows = y.shape[1]
    built_in = type(loss).__module__.startswith("stagewise.") and not isinstance(loss, FunctionLoss)
    if built_in or loss.scope != "row" or rows < 2:
        return
    raw = base[:, None] + np.sin(np.arange(rows) + np.arange(len(base))[:, None]) / 2  # any uneven scores
    advice = (
        "Threads and folds show a loss only some rows at a time, so it may use nothing but each row's own "
        "target and scores. A loss that couples rows must subclass stagewise.losses.Loss and set its scope "
        "to 'group' or 'table'."
    )
    together = np.array(loss.derivatives_at(y, raw))[:, :, 1::2]
    try:
        apart = np.array(loss.derivatives_at(y[:, 1::2].copy(), raw[:, 1::2].copy()))
    except (IndexError, ValueError) as error:
        raise ValueError(f"The loss fails on a part of the rows: {error}. {advice}") from error
    scale = np.abs(together).max(axis=(1, 2), keepdims=True)
    if (np.abs(together - apart) > 1e-5 * scale).any():  # room for a loss that computes in float32
        raise ValueError(f"The loss's derivatives for a row depend on the other rows. {advice}")
