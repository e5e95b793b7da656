"""Updating all slopes at once, since sweeps over one feature at a time crawl when features are collinear."""

import numpy as np

from stagewise.learners.additive.design import NUMBER, AdditiveDesign
from stagewise.learners.additive.sweeps import RowDerivatives
from stagewise.runtime.arrays import Array

_MOST_PRODUCTS = 50_000_000  # rows x lines squared, which a round spends on the Gram matrix


class JointLines:
    """The free numbers of a design, as a dense matrix. It is empty if that would be too large."""

    def __init__(self, design: AdditiveDesign) -> None:
        numbers = [k for k, block in enumerate(design.blocks) if block.kind == NUMBER and not block.direction]
        if design.rows * len(numbers) ** 2 > _MOST_PRODUCTS:
            numbers = []
        self._coordinates = design.packed.coordinates[0]
        self._firsts = design.starts[numbers]
        self._lasts = design.starts[1:][numbers] - 2
        self._columns = np.empty((len(numbers), design.rows))
        for column, number in zip(self._columns, numbers, strict=True):
            block = design.blocks[number]
            column[:] = np.interp(
                block.all_positions(design.rows), np.arange(block.size), block.coordinates[0]
            )

    def update(self, rows: RowDerivatives, bar: float, lines: Array) -> float:
        """Move the slopes that are not zero by one ridge step. Return the change of the intercept.

        `lines` and `rows.change` are updated in place. A penalty is the garrote's for this `bar`, but
        eased for small slopes among large ones, which could otherwise never grow.
        """
        x = self._coordinates
        slopes = (lines[self._lasts] - lines[self._firsts]) / (x[self._lasts] - x[self._firsts])
        active = np.flatnonzero(slopes)
        if len(active) < 2:
            return 0.0
        slopes = slopes[active]
        means = self._columns[active] @ rows.hessian / rows.hessian.sum()
        columns = self._columns[active] - means[:, None]
        gram = (columns * rows.hessian) @ columns.T
        curvatures = np.diag(gram) + 1e-12 * rows.hessian.sum()
        gains = slopes**2 * curvatures
        penalties = curvatures * (bar / (gains + gains.mean()) + 1e-9)
        steps = np.linalg.solve(gram + np.diag(penalties), -columns @ rows.gradient - penalties * slopes)
        rows.change[:] += steps @ columns
        for first, last, step in zip(self._firsts[active], self._lasts[active], steps.tolist(), strict=True):
            lines[first : last + 1] += step * x[first : last + 1]
        return -float(steps @ means)
