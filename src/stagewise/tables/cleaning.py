"""How the file of a fit was read, so that the same cells mean the same from any other source."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record


@record("cleaning", "spellings missing")
@dataclass(frozen=True)
class Cleaning(Cached):
    """The rules by which a file's text became values."""

    spellings: dict[int, str]
    """By position, the spelling of each column that the file held as text."""
    missing: tuple[str, ...]
    """The user's own marks for a missing value."""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (*self.spellings.values(), *self.missing)):
            raise ValueError("a spelling or a mark for missing values is not text")

    @cached_property
    def numeric_marks(self) -> list[float]:
        """The marks, such as -999, that another reader of the file takes for numbers."""
        marks = []
        for mark in self.missing:
            with suppress(ValueError):
                marks.append(float(mark))
        return marks

    def blank_marks(self, matrix: Array, features: list[int]) -> Array:
        """Return a copy of `matrix` with NaN for the `numeric_marks` in these features."""
        marked = np.zeros(matrix.shape, bool)
        marked[:, features] = np.isin(matrix[:, features], self.numeric_marks)
        return np.where(marked, np.nan, matrix)
