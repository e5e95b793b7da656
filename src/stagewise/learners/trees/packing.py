"""A forest's arrays as a file holds them: each in the fewest bytes that lose nothing.

Values that `round_by_tree` has rounded are stored as small integers, with a step for each tree.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.tree import HIGH, LANE, LEFT, LOW, SLOT, SUBSET, SUBSET_BYTES
from stagewise.runtime.arrays import Array, expect, expect_within

# Steps from zero to a tree's largest value. Powers of two, so that the step can be found again exactly.
BYTE_STEPS = 2**6
TWO_BYTE_STEPS = 2**14
FIELDS = "binner sizes outputs rounds output_count columns by_set sets gains values weights"
_COLUMNS = LANE, LOW, HIGH, SLOT
_UNSIGNED = np.uint8, np.uint16, np.uint32

Coded = Array | tuple[Array, Array]
"""Floats as they are, or integers and each tree's step."""


def _steps(values: Array, counts: Array, steps: int) -> Array:
    """Each tree's largest magnitude over `steps`. The trees have `counts` rows of `values` each."""
    largest = np.zeros(len(counts))
    magnitudes = np.abs(values) if values.ndim == 1 else np.abs(values).max(axis=1)
    largest[counts > 0] = np.maximum.reduceat(magnitudes, (np.cumsum(counts) - counts)[counts > 0])
    return largest / steps


def _for_rows(steps: Array, counts: Array, values: Array) -> Array:
    """The steps, in a shape that broadcasts against `values`."""
    repeated = np.repeat(steps, counts)
    return repeated if values.ndim == 1 else repeated[:, None]


def round_by_tree(
    values: Array, counts: Array, steps: int, to_integer: Callable[[Array], Array] = np.rint
) -> Array:
    """Round to multiples of each tree's largest magnitude over `steps`. The order of the values is kept."""
    step = _for_rows(_steps(values, counts, steps), counts, values)
    with np.errstate(all="ignore"):
        rounded = to_integer(values / step) * step
    return np.where(np.isfinite(rounded), rounded, values)


def _encode(values: Array, counts: Array) -> Coded:
    for steps, dtype in (BYTE_STEPS, np.int8), (TWO_BYTE_STEPS, np.int16):
        by_tree = _steps(values, counts, steps)
        step = _for_rows(by_tree, counts, values)
        with np.errstate(all="ignore"):
            codes = np.rint(values / np.where(step, step, 1)).astype(dtype)
            if np.array_equal(codes * step, values):
                return codes, by_tree
    return values


def _decode(coded: Coded, counts: Array) -> Array:
    if not isinstance(coded, tuple):
        return coded
    codes, steps = coded
    expect(steps, "the steps", np.float64, len(counts))
    if len(codes) != counts.sum() or codes.ndim > 2:
        raise ValueError("the trees' values are out of place")
    return codes * _for_rows(steps, counts, codes)


def _narrow(numbers: Array) -> Array:
    """The same numbers in the smallest unsigned type that holds them all, if one does."""
    for dtype in _UNSIGNED:
        with np.errstate(invalid="ignore"):
            narrow = numbers.astype(dtype)
        if np.array_equal(narrow, numbers):
            return narrow
    return numbers


def _widen(numbers: Array, dtype: type, length: int) -> Array:
    """Invert `_narrow` for integers."""
    if not (isinstance(numbers, np.ndarray) and numbers.dtype in _UNSIGNED and numbers.shape == (length,)):
        raise ValueError("an array of the trees has the wrong type or shape")
    return numbers.astype(dtype)


def _bytes_in_use(binner: Binner, features: Array) -> Array:
    """A mask of the bytes of sets of levels on these features that stand for any bin."""
    expect_within(features, "a feature", 0, len(binner.heights))
    return 8 * np.arange(SUBSET_BYTES) < binner.heights[features][:, None]


def pack_forest(forest: dict[str, Any]) -> dict[str, Any]:
    """The `FIELDS` of a file, from those of a `Forest`."""
    splits = forest["splits"]
    sizes = np.diff(forest["starts"])
    by_set = splits[:, SUBSET] >= 0
    sets = forest["subsets"][splits[by_set, SUBSET]]
    return {
        "binner": forest["binner"],
        "sizes": _narrow(sizes),
        "outputs": _narrow(forest["outputs"]),
        "rounds": _narrow(forest["rounds"]),
        "output_count": forest["output_count"],
        "columns": tuple(_narrow(splits[:, column]) for column in _COLUMNS),
        "by_set": np.packbits(by_set),
        "sets": sets[_bytes_in_use(forest["binner"], splits[by_set, LANE])],
        "gains": _encode(forest["gains"], sizes),
        "values": _encode(forest["values"], sizes + 1),
        "weights": _narrow(forest["weights"]),
    }


def unpack_forest(packed: dict[str, Any]) -> dict[str, Any]:
    """Invert `pack_forest`. No array is made larger than a fixed multiple of one in the file."""
    trees = len(packed["sizes"])
    sizes = _widen(packed["sizes"], np.int64, trees)
    count = int(sizes.sum())
    columns = [_widen(column, np.int32, count) for column in packed["columns"]]
    splits = np.full((count, LEFT), -1, np.int32)
    for place, column in zip(_COLUMNS, columns, strict=True):
        splits[:, place] = column
    expect(packed["by_set"], "the kinds of split", np.uint8, -(-count // 8))
    by_set = np.flatnonzero(np.unpackbits(packed["by_set"], count=count))
    splits[by_set, SUBSET] = np.arange(len(by_set))
    in_use = _bytes_in_use(packed["binner"], splits[by_set, LANE])
    expect(packed["sets"], "the sets of levels", np.uint8, int(in_use.sum()))
    subsets = np.zeros(in_use.shape, np.uint8)
    subsets[in_use] = packed["sets"]
    return {
        "binner": packed["binner"],
        "splits": splits,
        "gains": _decode(packed["gains"], sizes),
        "subsets": subsets,
        "values": _decode(packed["values"], sizes + 1),
        "weights": packed["weights"].astype(np.float32),
        "starts": np.concatenate([[0], np.cumsum(sizes)]),
        "outputs": _widen(packed["outputs"], np.int32, trees),
        "rounds": _widen(packed["rounds"], np.int32, trees),
        "output_count": packed["output_count"],
    }
