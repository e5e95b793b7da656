"""Shapley values of a clipped sum of Gaussians, in which absent players are averaged over the landmarks.

The typical landmarks are spread as the training rows are. A walk leads from one to the row, a player at a
time, and credits each player with the change in the score. Walking in a random order and again in its
reverse is exact for pairs of players; larger interactions and the clipping average out over the walks.
A Gaussian is a product with a factor for each player, so a step needs no exponential.

A closed form exists if players are averaged apart and nothing is clipped. It is not used, because with
correlated columns the mixed rows lie where only the clipping holds the score.
"""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.kernels.landmarks import LandmarkSum
from stagewise.runtime.arrays import Array, aligned_zeros, for_kernel
from stagewise.runtime.exponential import exp
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.jit import inline, inner, kernel
from stagewise.runtime.threads import parallel_map
from stagewise.runtime.vectors import lane_of, load, peek, poke, splat, store

_LANES = 32  # rows at a time: several vector registers' worth
_ROWS = 16  # at a time: they share the work on each walk's start
_STEPS = 2000  # of all sampled orders together, which bounds a row's time
_LEAST_STARTS = 128  # however many the players, to bound the sampling error
_GROUPS = 4


class _Landmarks(NamedTuple):
    points: Array  # (axes, landmarks), padded to whole vectors like the coefficients
    coefficients: Array
    bounds: Array
    gamma: float
    owners: Array
    starts: Array  # the rows that the walks start from
    orders: Array  # and for each, an order of the players


class _Work(NamedTuple):
    own: Array  # (rows, players, landmarks): the rows' factors
    start: Array  # the start's factors
    absent: Array  # at each step, the product of those that are yet to be replaced
    present: Array  # the coefficients times the row's factors so far
    spill: Array  # one vector


@inner
def _factors(marks: _Landmarks, row: Array, out: Array) -> None:
    size = out.shape[1]
    for at in range(out.size):
        poke(out, at, 0.0)
    for axis in range(len(row)):
        points, exponents = marks.points[axis], out[marks.owners[axis]]
        for at in range(0, size, _LANES):
            gap = load(points, at, _LANES) - row[axis]
            store(exponents, at, load(exponents, at, _LANES) - marks.gamma * gap * gap)
    for at in range(out.size):
        poke(out, at, exp(peek(out, at)))


@inline
def _clipped_total(sums: Any, bounds: Array, output: int, spill: Array) -> float:
    store(spill, 0, sums)
    folded = (load(spill, 0, 8) + load(spill, 8, 8)) + (load(spill, 16, 8) + load(spill, 24, 8))
    total = 0.0
    for lane in range(8):
        total += lane_of(folded, lane)
    return min(max(total, peek(bounds, 2 * output)), peek(bounds, 2 * output + 1))


@inner
def _walk(marks: _Landmarks, order: Array, work: _Work, out: Array) -> None:
    """Add to `out` what each player changes, on the way from one start to each row."""
    own, absent, present = work.own, work.absent, work.present
    coefficients, players, size = marks.coefficients, len(order), len(present)
    for step in range(players - 1, -1, -1):
        here, factor = step * size, order[step] * size
        for at in range(0, size, _LANES):
            store(
                absent,
                here + at,
                load(absent, here + size + at, _LANES) * load(work.start, factor + at, _LANES),
            )
    for k in range(len(coefficients)):
        sums = splat(0.0, _LANES)
        for at in range(0, size, _LANES):
            sums = sums + load(coefficients, k * size + at, _LANES) * load(absent, at, _LANES)
        first = _clipped_total(sums, marks.bounds, k, work.spill)
        for i in range(len(out)):
            score, before = first, coefficients[k]
            for step in range(players):
                factor, rest, sums = (i * players + order[step]) * size, (step + 1) * size, splat(0.0, _LANES)
                for at in range(0, size, _LANES):
                    product = load(before, at, _LANES) * load(own, factor + at, _LANES)
                    store(present, at, product)
                    sums = sums + product * load(absent, rest + at, _LANES)
                previous, score, before = score, _clipped_total(sums, marks.bounds, k, work.spill), present
                out[i, order[step], k] += score - previous


@kernel
def _attribute(marks: _Landmarks, rows: Array, work: _Work, out: Array) -> None:
    for i in range(len(rows)):
        _factors(marks, rows[i], work.own[i])
    for walk in range(len(marks.starts)):
        _factors(marks, marks.starts[walk], work.start)
        for direction in range(2):
            _walk(marks, marks.orders[walk, direction], work, out)


def _padded(array: Array) -> Array:
    out = aligned_zeros((len(array), -(-array.shape[1] // _LANES) * _LANES), np.float64)
    out[:, : array.shape[1]] = array
    return out


def _mean_changes(marks: _Landmarks, rows: Array, threads: int) -> Array:
    """The mean over all walks, shape (rows, players, outputs)."""
    rows = for_kernel(rows)
    players = marks.orders.shape[2]
    size = marks.points.shape[1]
    out = np.zeros((len(rows), players, len(marks.coefficients)))

    def fill(first: int) -> None:
        block = slice(first, first + _ROWS)
        shapes = (len(out[block]), players, size), (players, size), (players + 1, size), (size,), (_LANES,)
        work = _Work(*(aligned_zeros(shape, np.float64) for shape in shapes))
        work.absent[-1] = 1
        _attribute(marks, rows[block], work, out[block])

    parallel_map(fill, range(0, len(rows), _ROWS), threads)
    return out / (2 * len(marks.starts))


def _bias(marks: _Landmarks, points: Array, threads: int) -> Array:
    """What comes of walking from only some landmarks: over all of them, true values average to zero."""
    means = []
    for group in range(_GROUPS):  # a landmark need not meet every start
        some = marks._replace(
            starts=marks.starts[group::_GROUPS].copy(), orders=marks.orders[group::_GROUPS].copy()
        )
        means.append(_mean_changes(some, points[group::_GROUPS], threads).mean(axis=0))
    return np.mean(means, axis=0)


class LandmarkGame:
    """The game of a landmark sum within `bounds`, in which axis j is known if player `owners[j]` is present.

    `players` lists those that own an axis, and `base` has each output's mean over the landmarks.
    """

    def __init__(self, sums: LandmarkSum, bounds: Array, owners: Array, threads: int) -> None:
        self.players, numbers = np.unique(owners, return_inverse=True)
        count = max(_LEAST_STARTS, _STEPS // len(self.players) // _GROUPS * _GROUPS)
        typical = sums.points[: sums.typical]
        starts = for_kernel(typical[:count])
        steps = len(starts) * len(self.players)
        orders = uniforms(0, np.arange(steps)).reshape(len(starts), -1).argsort(axis=1)
        arrays = _padded(sums.points.T), _padded(sums.coefficients), for_kernel(bounds)
        self._marks = _Landmarks(*arrays, sums.gamma, numbers, starts, np.stack([orders, orders[:, ::-1]], 1))
        self._bias = np.zeros((len(self.players), len(bounds)))
        if count < len(typical):
            self._bias = _bias(self._marks, typical, threads)
        self.base = sums.values(starts).T.clip(*bounds.T).mean(axis=0) + self._bias.sum(axis=0)
        self.cost = steps * sums.coefficients.size // 3
        """Roughly the nanoseconds that a row takes."""

    def values(self, rows: Array, threads: int) -> Array:
        """Shape (rows, players, outputs), for embedded rows."""
        return _mean_changes(self._marks, rows, threads) - self._bias
