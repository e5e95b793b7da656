"""The correction that makes a model on the log link predict the total of its training targets.

Only the Poisson deviance has that balance at its minimum, and a model that stops early is short of it.
"""

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.learners.matrices import even_blocks
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.sums import as_float, exact_sum

_BLOCK_CELLS = 2**22  # bounds the memory of a pass over a table that is streamed


def total_shift(model: Model, dataset: Dataset, weight: Array, threads: int) -> Array:
    """What to add to each output, so that the training rows' predictions and targets have the same sum.

    `weight` weighs both sums. It is the user's own, without what an exposure adds to `dataset.weight`.
    """
    X = dataset.X
    size = dataset.size
    # Blocks of one size, since the smoother's rounding depends on their shape.
    blocks = [X] if is_sparse(X) else even_blocks(X, max(1, _BLOCK_CELLS // X.shape[1]))
    raw = np.hstack([np.empty((len(model.base), 0)), *(model.raw(block, threads) for block in blocks)])
    if dataset.offset is not None:
        raw += dataset.offset
    actual = _totals(dataset, dataset.y[:, :size] * weight[:size])
    predicted = _totals(dataset, np.exp(raw[:, :size]) * weight[:size])
    usable = (actual > 0) & (predicted > 0) & np.isfinite(actual + predicted)
    return np.log(np.divide(actual, predicted, out=np.ones(len(actual)), where=usable))


def _totals(dataset: Dataset, values: Array) -> Array:
    sums = dataset.peers.reduce(np.array([exact_sum(own) for own in values]))
    return np.array([as_float(limbs) for limbs in sums])
