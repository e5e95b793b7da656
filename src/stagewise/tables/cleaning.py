"""How the file of a fit was read, so that the same cells mean the same from any other source."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record
from stagewise.tables.columns import Column

if TYPE_CHECKING:
    import pyarrow as pa


@record("cleaning", "spellings units missing")
@dataclass(frozen=True)
class Cleaning(Cached):
    """The rules by which a file's text became values."""

    spellings: dict[int, str]
    """By position, the name of the `Spelling` of each column that the file held as text."""
    units: dict[int, str]
    """By position, the unit that followed a column's numbers."""
    missing: tuple[str, ...]
    """The user's own marks for a missing value."""

    def __post_init__(self) -> None:
        texts = (*self.spellings.values(), *self.units.values(), *self.missing)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("a spelling, a unit or a mark for missing values is not text")

    def read(self, position: int, column: Column, values: "pa.Array") -> "pa.Array":
        """Return text as the values that it spells. Values that have a type already are kept."""
        import pyarrow as pa

        from stagewise.tables.instants import looks_like_iso
        from stagewise.tables.spellings import MISSING, Spelling, tidy
        from stagewise.tables.values import decoded, from_arrow, is_text

        if position not in self.spellings:
            return values
        if column.kind == "category" and pa.types.is_dictionary(values.type):
            levels = self.read(position, column, from_arrow(values.dictionary))  # once, however many rows
            return pa.DictionaryArray.from_arrays(values.indices, levels)
        values = decoded(values)
        if not is_text(values.type):
            return values
        if column.kind == "datetime":
            filled = tidy(values.cast(pa.string()), MISSING + self.missing)
            if looks_like_iso(filled):  # which means the same, however the file wrote its dates
                return filled
        spelling = Spelling(self.spellings[position], self.missing, self.units.get(position))
        text = pa.chunked_array([values.cast(pa.string())])
        if (parsed := spelling.try_parse(text)) is None:
            cell = text[spelling.first_unreadable(text)].as_py()
            raise ValueError(f"{cell[:60]!r} is not written like the cells in the file of the fit.")
        return from_arrow(parsed)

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
