"""Kernels that give each leaf of a grown tree a value for every output.

Derivatives are summed as integers, so the sums do not depend on the order or the sharding of the rows.
Sums have the shape (outputs, leaves, 2), with the gradient before the Hessian.
"""

from typing import Any

import numpy as np

from stagewise.learners.trees.tree import GAIN, LEAF_FIELDS, SLOT, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import load, peek, store

BLOCK = 1024  # rows whose integers stay in the first-level cache
_MAGNITUDE = 2**63 - 1


@inline
def _weighted(value: float, weight: float) -> float:
    """Zero for a row with no weight, whatever its derivative."""
    return (value if weight else 0.0) * weight


@kernel
def project(
    gradient: Array, hessian: Array, weight: Array, direction: Array, out: Array, peaks: Array
) -> None:
    """Write each row's gradient and Hessian along `direction` to `out`, of shape (2, rows).

    `peaks` gets each output's largest weighted derivatives as the bits of floats, which order as floats do.
    """
    slope = out[0]
    curvature = out[1]
    for i in range(len(weight)):
        slope[i] = 0.0
        curvature[i] = 0.0
    for k in range(len(direction)):
        first = gradient[k]
        second = hessian[k]
        top_gradient: Any = 0
        top_hessian: Any = 0
        for i in range(len(weight)):
            g = np.float64(_weighted(first[i], weight[i]))
            h = np.float64(_weighted(second[i], weight[i]))
            top_gradient = max(top_gradient, g.view(np.int64) & _MAGNITUDE)
            top_hessian = max(top_hessian, h.view(np.int64) & _MAGNITUDE)
        peaks[k, 0] = top_gradient
        peaks[k, 1] = top_hessian
        factor = direction[k]
        for i in range(len(weight) if factor else 0):
            slope[i] += factor * first[i]
            curvature[i] += factor * factor * second[i]


@kernel
def sum_by_leaf(
    gradient: Array, hessian: Array, weight: Array, found: Array, scales: Array, pairs: Array, sums: Array
) -> None:
    """Add each row's weighted derivatives, times their output's `scales`, to the sums of the leaf `found`."""
    for k in range(len(gradient)):
        own = sums[k]
        gradient_scale = scales[k, 0]
        hessian_scale = scales[k, 1]
        for start in range(0, len(weight), BLOCK):
            size = min(BLOCK, len(weight) - start)
            first = gradient[k, start:]
            second = hessian[k, start:]
            weights = weight[start:]
            for i in range(size):
                pairs[2 * i] = np.int64(_weighted(first[i], weights[i]) * gradient_scale)
                pairs[2 * i + 1] = np.int64(_weighted(second[i], weights[i]) * hessian_scale)
            for i in range(size):
                at = 2 * np.int64(peek(found, start + i))
                store(own, at, load(own, at, 2) + load(pairs, 2 * i, 2))


@inline
def _shrunk(gradient: float, l1: float) -> float:
    return gradient - min(max(gradient, -l1), l1)


@inline
def _newton_step(gradient: float, hessian: float, l1: float, l2: float) -> float:
    return -_shrunk(gradient, l1) / (hessian + l2) if hessian + l2 > 0 else 0.0


@inline
def _saving(gradient: float, hessian: float, l1: float, l2: float) -> float:
    """The loss that a Newton step saves, to second order."""
    return -_newton_step(gradient, hessian, l1, l2) * _shrunk(gradient, l1) / 2


@kernel
def fit_vectors(sums: Array, l1: float, l2: float, max_step: float, tree: Tree, savings: Array) -> None:
    """Set the leaves' vectors to penalised Newton steps, and write what those save each output."""
    for k in range(len(sums)):
        saved = 0.0
        for leaf in range(len(tree.leaves)):
            step = _newton_step(sums[k, leaf, 0], sums[k, leaf, 1], l1, l2)
            tree.leaves[leaf, LEAF_FIELDS + k] = min(max(step, -max_step), max_step)
            saved += _saving(sums[k, leaf, 0], sums[k, leaf, 1], l1, l2)
        savings[k] = saved


@kernel
def measure_gains(sums: Array, l1: float, l2: float, shares: Array, tree: Tree) -> None:
    """Set each split's gain to its savings over all outputs, weighted by `shares`. It overwrites `sums`."""
    for s in range(len(tree.splits) - 1, -1, -1):
        slot = tree.splits[s, SLOT]
        gain = 0.0
        for k in range(len(sums)):
            left = sums[k, slot]
            right = sums[k, s + 1]
            apart = _saving(left[0], left[1], l1, l2) + _saving(right[0], right[1], l1, l2)
            left[0] += right[0]
            left[1] += right[1]
            gain += shares[k] * max(apart - _saving(left[0], left[1], l1, l2), 0.0)
        tree.leaves[s + 1, GAIN] = gain


@kernel
def add_vectors(steps: Array, found: Array, scores: Array) -> None:
    """Add to each row's scores the `steps`, of shape (outputs, leaves), of the leaf `found`."""
    for k in range(len(scores)):
        own = steps[k]
        total = scores[k]
        for i in range(len(total)):
            total[i] += peek(own, found[i])
