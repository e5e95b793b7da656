"""Shapley values of a sum of Gaussians.

A Gaussian is a product with a factor for each player. An absent player's factor is replaced by its mean
over the landmarks, which are a sample of the training rows. `runtime.quadrature` does the rest.

Averaging each player apart ignores how they vary together, which would leave the base value far from the
mean score. So each player's values are then centred on the landmarks. Up to interactions of three players,
the result is that of averaging over whole landmark rows, at a small share of its cost.
"""

from typing import NamedTuple

import numpy as np

from stagewise.learners.kernels.gaussian import gaussian
from stagewise.learners.kernels.landmarks import LandmarkSum
from stagewise.runtime.arrays import Array, aligned_zeros, for_kernel
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.quadrature import points_needed, rule
from stagewise.runtime.vectors import load, peek, poke, splat, store

_LANES = 32
_GAP, _BEFORE, _CREDIT = range(3)


class _Landmarks(NamedTuple):
    """The first three are in blocks: (blocks, axes or players or outputs, `_LANES` landmarks)."""

    points: Array
    absent: Array
    coefficients: Array
    owners: Array
    gamma: float
    rule: Array


@inline
def _gaps(marks: _Landmarks, block: int, row: Array, gaps: Array) -> None:
    """How much each player's factor exceeds its mean."""
    points, absent = marks.points[block], marks.absent[block]
    for at in range(gaps.size):
        poke(gaps, at, 0.0)
    for axis in range(len(row)):
        step, at = load(points, axis * _LANES, _LANES) - row[axis], marks.owners[axis] * _LANES
        store(gaps, at, load(gaps, at, _LANES) - marks.gamma * step * step)
    for at in range(gaps.size):
        poke(gaps, at, exp(peek(gaps, at)) - peek(absent, at))


@inline
def _integrate(absent: Array, rule: Array, gaps: Array, before: Array, credit: Array) -> None:
    """For each player, the integral of the product of the others' factors."""
    for at in range(credit.size):
        poke(credit, at, 0.0)
    for point in range(rule.shape[1]):
        t, product = rule[0, point], splat(rule[1, point], _LANES)
        for at in range(0, gaps.size, _LANES):
            store(before, at, product)
            product = product * (load(absent, at, _LANES) + t * load(gaps, at, _LANES))
        product = splat(1.0, _LANES)
        for at in range(gaps.size - _LANES, -1, -_LANES):
            store(credit, at, load(credit, at, _LANES) + product * load(before, at, _LANES))
            product = product * (load(absent, at, _LANES) + t * load(gaps, at, _LANES))


@kernel
def _attribute(marks: _Landmarks, rows: Array, work: Array, sums: Array, out: Array) -> None:
    gaps, credit = work[_GAP], work[_CREDIT]
    for i in range(len(rows)):
        for at in range(sums.size):
            poke(sums, at, 0.0)
        for block in range(len(marks.points)):
            _gaps(marks, block, rows[i], gaps)
            _integrate(marks.absent[block], marks.rule, gaps, work[_BEFORE], credit)
            for k in range(len(sums)):
                size, total = load(marks.coefficients[block], k * _LANES, _LANES), sums[k]
                for at in range(0, gaps.size, _LANES):
                    value = load(gaps, at, _LANES) * load(credit, at, _LANES)
                    store(total, at, load(total, at, _LANES) + size * value)
        for k in range(len(sums)):
            for player in range(len(gaps)):
                for lane in range(_LANES):
                    out[i, player, k] += sums[k, player, lane]


def _in_blocks(array: Array) -> Array:
    """An array with a column for each landmark, padded with zeros and cut into blocks."""
    padded = np.pad(array, [(0, 0), (0, -array.shape[1] % _LANES)])
    return np.ascontiguousarray(padded.reshape(len(array), -1, _LANES).swapaxes(0, 1))


class LandmarkGame:
    """A landmark sum's game, in which axis j is known if player `owners[j]` is present.

    `players` lists those that own an axis, and `base` has each output's mean over the landmarks.
    """

    def __init__(self, sums: LandmarkSum, owners: Array) -> None:
        self.players, numbers = np.unique(owners, return_inverse=True)
        parts = (sums.points[:, numbers == k] for k in range(len(self.players)))
        absent = np.array([gaussian(part, part, sums.gamma).mean(axis=0) for part in parts])
        self.base = sums.values(sums.points).mean(axis=1)
        points = int(points_needed(np.array(len(self.players))))
        blocks = _in_blocks(sums.points.T), _in_blocks(absent), _in_blocks(sums.coefficients)
        self._marks = _Landmarks(*blocks, numbers, sums.gamma, rule(points))
        self._centres = self._uncentred(sums.points).mean(axis=0)
        self.cost = absent.size * (2 + points) // 4
        """Roughly the nanoseconds that a row takes."""

    def values(self, rows: Array) -> Array:
        """Shape (rows, players, outputs), for embedded rows."""
        return self._uncentred(rows) - self._centres

    def _uncentred(self, rows: Array) -> Array:
        players, outputs = len(self.players), len(self.base)
        out, work = (
            np.zeros((len(rows), players, outputs)),
            aligned_zeros((3 + outputs, players, _LANES), float),
        )
        _attribute(self._marks, for_kernel(rows), work[:3], work[3:], out)
        return out
