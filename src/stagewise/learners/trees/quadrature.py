"""Gauss-Legendre rules for Shapley values.

Let each player be present with chance t. A player's Shapley value is the integral, over t from 0 to 1, of
what its presence adds on average. Among n players that is a polynomial of degree n - 1.
"""

import functools

import numpy as np

from stagewise.runtime.arrays import Array


def points_needed(players: Array) -> Array:
    """Half the players make a rule exact. Among many, far fewer leave no more than rounding error."""
    return np.ceil(np.minimum(players / 2, 3 * np.sqrt(players))).astype(np.int64)


@functools.cache
def rule(size: int) -> Array:
    """A row of chances in (0, 1) and a row of their weights."""
    points, weights = np.polynomial.legendre.leggauss(size)
    return np.array([(points + 1) / 2, weights / 2])
