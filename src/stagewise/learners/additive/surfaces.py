"""The terms of a pair of features, fitted to the histogram of its cells. `effects` explains the words.

A `shape` holds the number of cells along each side, and then how many of each side's are in order. The
others, which are levels or a missing value, have no neighbours.
"""

import math

from stagewise.learners.additive.effects import add_to_part, step_size, term_bar
from stagewise.learners.additive.workspace import SMOOTH, STEPS, Evidence, Workspace
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner

_INTERVALS = (1, 3, 7, 15)  # along each side, for smoothers from stiff to supple
_MOST_UPDATES = 3
# These were chosen by held-out loss on public tables, as those of single features were.
_RIDGE_ROWS = 8.0  # many cells are nearly empty, so each mean is shrunk as if it had these rows more
_SMOOTH_COST = 2.0
_SMOOTH_POWER = 0.6
_STEP_COST = 5.0
_STEP_FREEDOM = 6.0
_FREEDOM_PRICE = 2.0
_LEAST_STEP = 0.02  # pairs overlap, and small steps let them share what they all could fit


@inner
def remove_margins(gradient: Array, hessian: Array, height: int, width: int) -> None:
    """Take out of the gradient what either feature explains alone, by two turns of backfitting."""
    for turn in range(4):
        lines, length = (height, width) if turn % 2 == 0 else (width, height)
        across, along = (width, 1) if turn % 2 == 0 else (1, width)
        for line in range(lines):
            moment = 0.0
            curvature = 1e-300
            for k in range(length):
                moment += gradient[line * across + k * along]
                curvature += hessian[line * across + k * along]
            mean = moment / curvature
            for k in range(length):
                gradient[line * across + k * along] -= hessian[line * across + k * along] * mean


@inline
def _node(cell: int, ordered: int, intervals: int) -> tuple[int, float]:
    """Return the node at or before a cell of one side, and the next node's share in that cell."""
    if cell >= ordered or intervals >= ordered - 1:
        return cell, 0.0
    position = cell * intervals / (ordered - 1)
    return int(position), position - int(position)


@inner
def _smooth(
    gradient: Array, hessian: Array, shape: Array, intervals: int, ridge: float, work: Workspace
) -> tuple[float, float]:
    """Write local means on a grid of nodes to `work.spare[0]`; return their gain and degrees of freedom."""
    width = shape[1]
    stride = width + 1
    nodes = (shape[0] + 1) * stride
    moments = work.spare[0]
    curvatures = work.spare[1]
    squares = work.spare[2]
    for node in range(nodes):
        moments[node] = curvatures[node] = squares[node] = 0.0
    for j in range(width):
        work.firsts[j], work.spare[3, j] = _node(j, shape[3], intervals)
    for i in range(shape[0]):
        row, down = _node(i, shape[2], intervals)
        for j in range(width):
            cell = i * width + j
            if hessian[cell] > 0.0:
                right = work.spare[3, j]
                for a in range(2):
                    for b in range(2):
                        share = (down if a else 1.0 - down) * (right if b else 1.0 - right)
                        node = (row + a) * stride + work.firsts[j] + b
                        moments[node] += share * gradient[cell]
                        curvatures[node] += share * hessian[cell]
                        squares[node] += share * share * hessian[cell]
    gain = 0.0
    freedom = 0.0
    for node in range(nodes):
        if curvatures[node] > 0.0:
            inverse = 1.0 / (curvatures[node] + ridge)
            gain += moments[node] ** 2 * inverse
            freedom += squares[node] * inverse
            moments[node] *= inverse
    return gain, freedom


@inner
def _interpolate(means: Array, shape: Array, intervals: int, values: Array) -> None:
    """Write each cell's value, from the `means` at the nodes around it."""
    stride = shape[1] + 1
    for i in range(shape[0]):
        row, down = _node(i, shape[2], intervals)
        for j in range(shape[1]):
            column, right = _node(j, shape[3], intervals)
            node = row * stride + column
            upper = means[node] + right * (means[node + 1] - means[node])
            lower = means[node + stride] + right * (means[node + stride + 1] - means[node + stride])
            values[i * shape[1] + j] = upper + down * (lower - upper)


@inner
def _cumulate(values: Array, height: int, width: int, sums: Array) -> None:
    """Write, for each cell, the sum over the cells that are neither below it nor to its right."""
    for i in range(height):
        running = 0.0
        for j in range(width):
            running += values[i * width + j]
            sums[i * width + j] = running + (sums[(i - 1) * width + j] if i else 0.0)


@inline
def _quadrants(sums: Array, i: int, j: int, height: int, width: int) -> tuple[float, float, float, float]:
    corner = sums[i * width + j]
    top = sums[i * width + width - 1]
    left = sums[(height - 1) * width + j]
    return corner, top - corner, left - corner, sums[height * width - 1] - top - left + corner


@inner
def _best_quadrants(gradient: Array, hessian: Array, shape: Array, ridge: float, work: Workspace) -> float:
    """Write to `work.direction` the best fit that is constant on four quadrants, and return its gain."""
    height = shape[0]
    width = shape[1]
    _cumulate(gradient, height, width, work.spare[0])
    _cumulate(hessian, height, width, work.spare[1])
    best = (0.0, 0, 0)
    for i in range(height - 1):
        for j in range(width - 1):
            moments = _quadrants(work.spare[0], i, j, height, width)
            curvatures = _quadrants(work.spare[1], i, j, height, width)
            gain = 0.0
            for k in range(4):
                gain += moments[k] ** 2 / (curvatures[k] + ridge)
            if gain > best[0]:
                best = (gain, i, j)
    gain, row, column = best
    moments = _quadrants(work.spare[0], row, column, height, width)
    curvatures = _quadrants(work.spare[1], row, column, height, width)
    for i in range(height):
        for j in range(width):
            k = 2 * (i > row) + (j > column)
            work.direction[i * width + j] = moments[k] / (curvatures[k] + ridge)
    return gain


@inner
def fit_pair(
    gradient: Array,
    hessian: Array,
    shape: Array,
    evidence: Evidence,
    parts: Array,
    work: Workspace,
) -> None:
    """Boost a pair's smoothers and steps against each other."""
    ridge = _RIDGE_ROWS * evidence.row_hessian
    price = _FREEDOM_PRICE * evidence.noise
    remove_margins(gradient, hessian, shape[0], shape[1])
    for _ in range(_MOST_UPDATES):
        chosen = 0
        merit = -math.inf
        size = 0.0
        for intervals in _INTERVALS:
            gain, freedom = _smooth(gradient, hessian, shape, intervals, ridge, work)
            bar = term_bar(evidence, _SMOOTH_COST * freedom**_SMOOTH_POWER)
            if gain > bar and gain - price * freedom > merit:
                chosen = intervals
                merit = gain - price * freedom
                size = step_size(gain, bar, _LEAST_STEP)
            if intervals + 1 >= max(shape[2], shape[3]):  # every cell is already a node
                break
        gain = _best_quadrants(gradient, hessian, shape, ridge, work)
        bar = term_bar(evidence, _STEP_COST)
        if gain > bar and gain - price * _STEP_FREEDOM > merit:
            add_to_part(work.direction, step_size(gain, bar, _LEAST_STEP), gradient, hessian, parts[STEPS])
        elif chosen:
            _smooth(gradient, hessian, shape, chosen, ridge, work)
            _interpolate(work.spare[0], shape, chosen, work.direction)
            add_to_part(work.direction, size, gradient, hessian, parts[SMOOTH])
        else:
            return
