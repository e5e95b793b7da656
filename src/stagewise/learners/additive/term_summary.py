"""What is kept about each term for people to read: its size, its uncertainty and where the data lie."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record


@record("additive_summary", "shape size freedom selected errors edges counts whole")
@dataclass(frozen=True, eq=False)
class TermSummary:
    """One term's description. No count is of fewer than five rows, unless it is zero."""

    shape: str
    """The parts that matter, such as "line + steps"."""
    size: float
    """The standard deviation of the effect over the training rows."""
    freedom: float
    selected: float
    """The share of the folds that use the term."""
    errors: Array
    """Standard errors, of shape (outputs, slots). A pair has no slots here."""
    edges: Array
    """For a number: the edges of a histogram."""
    counts: Array
    """The training rows in each bar of the histogram, or at each level; and then those that are missing."""
    whole: bool
    """Whether the feature has only whole numbers."""

    def __post_init__(self) -> None:
        expect(self.errors, "the standard errors", np.float64, None, None)
        expect(self.edges, "a histogram's edges", np.float64, None)
        expect(self.counts, "a histogram", np.int64, len(self.edges) or None)
