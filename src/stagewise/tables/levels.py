"""Levels that people have typed in more than one way."""

import math
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.notes import note
from stagewise.runtime.text import fold
from stagewise.tables.columns import Column
from stagewise.tables.matching import Level
from stagewise.tables.values import decoded, from_arrow, to_keys


def usual_letter_case(name: str, counts: Counter[str]) -> dict[str, str]:
    """The commonest spelling of each word typed in several cases. Codes such as Aa and aa stay apart."""
    usual: dict[str, str] = {}
    levels = sorted(counts, key=lambda level: (-counts[level], level))
    merged = {x: usual.setdefault(fold(x), x) for x in levels if len(x) > 2 or fold(x) == "no"}
    changes = {typed: meant for typed, meant in merged.items() if typed != meant}
    if changes:
        typed, meant = next(iter(changes.items()))
        note(
            f"Column {name!r}: read {len(changes)} value(s) in their usual letter case, such as "
            f"{typed!r} as {meant!r}. --categorical keeps them apart."
        )
    return changes


def respell(values: pa.ChunkedArray, changes: dict[str, str]) -> pa.ChunkedArray:
    """Replace the cells that are keys of `changes` by their values."""
    meant = pa.array(changes.values()).take(pc.index_in(values, pa.array(changes.keys())))
    return pc.coalesce(meant, values)


class LevelMatcher:
    """Respells new text as the level that it means, and counts the cells that mean none."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.unseen = 0
        self.example = ""

    def match(self, values: pa.ChunkedArray) -> pa.Array:
        """A cell that is no level stands for the only one that differs in case, spaces or number format."""
        if pa.types.is_null(values.type):
            values = values.cast(pa.string())
        coded = decoded(from_arrow(values)).dictionary_encode()
        cells = coded.dictionary.cast(pa.string()).to_pylist()
        keys = to_keys(coded.dictionary).to_pylist()
        unseen = []
        for position, (cell, key) in enumerate(zip(cells, keys, strict=True)):
            code = self._code(cell, key)
            if math.isnan(code):
                unseen.append(position)
            else:
                cells[position] = self.column.levels[int(code)]
        if unseen:
            self.unseen += pc.sum(pc.is_in(coded.indices, pa.array(unseen, pa.int32()))).as_py()
            self.example = self.example or cells[unseen[0]]
        return pa.DictionaryArray.from_arrays(coded.indices, pa.array(cells, pa.string()))

    def _code(self, text: str, key: Level | None) -> float:
        """Match a cell by its text or, failing that, by its value in the file's own type."""
        if text in self.column.numbering:
            return self.column.numbering[text]
        code = self.column.loose_code(text)
        return self.column.code(key) if math.isnan(code) and self.column.matching != "exact" else code
