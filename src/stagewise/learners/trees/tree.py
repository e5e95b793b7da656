"""One tree, as three arrays.

Splits are listed level by level. Every row starts in leaf 0. Split s looks at the rows in leaf
`splits[s, SLOT]`: those whose bin lies in [LOW, HIGH] stay, and the others move to leaf s + 1. Staying is
called going left. A split on a set of categories has a row of 256 bits in `subsets` instead of an
interval. LEFT and RIGHT restate the same shape: the next split, or ~leaf.
"""

from typing import NamedTuple

from stagewise.runtime.arrays import Array

LANE, LOW, HIGH, SUBSET, SLOT, LEFT, RIGHT = range(7)
SPLIT_FIELDS = 7
VALUE, WEIGHT, HESSIAN, GAIN = range(4)  # GAIN belongs to the split that made the leaf
LEAF_FIELDS = 4
SUBSET_BYTES = 32


class Tree(NamedTuple):
    splits: Array  # int32 (splits, SPLIT_FIELDS)
    leaves: Array  # float64 (splits + 1, LEAF_FIELDS), and a column more for each output of a vector leaf
    subsets: Array  # uint8 (sets, SUBSET_BYTES)
