"""Levels that people have typed in more than one way."""

from collections import Counter
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.notes import note
from stagewise.runtime.text import fold
from stagewise.tables.columns import Column
from stagewise.tables.values import spell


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
    meant = pa.array(changes.values()).take(pc.index_in(values, pa.array(changes.keys())))
    return pc.coalesce(meant, values)


def _loosely(text: str) -> str:
    try:
        return str(int(text)) if text.isdigit() else spell(float(text))
    except ValueError:
        return fold(text)


class LevelMatcher:
    """Respells new text as the level that it means, and counts the cells that mean none."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.unseen, self.example = 0, ""

    @cached_property
    def _loose(self) -> dict[str, str]:
        keys = list(map(_loosely, self.column.levels))
        counts = Counter(keys)
        return {key: level for key, level in zip(keys, self.column.levels, strict=True) if counts[key] == 1}

    def match(self, values: pa.ChunkedArray) -> pa.Array:
        """A cell that is no level stands for the only one that differs in case, spaces or number format."""
        coded = values.cast(pa.string()).combine_chunks().dictionary_encode()
        known = self.column.numbering
        cells = [x if x in known else self._loose.get(_loosely(x), x) for x in coded.dictionary.to_pylist()]
        if unseen := [position for position, cell in enumerate(cells) if cell not in known]:
            self.unseen += pc.sum(pc.is_in(coded.indices, pa.array(unseen, pa.int32()))).as_py()
            self.example = self.example or cells[unseen[0]]
        return pa.DictionaryArray.from_arrays(coded.indices, pa.array(cells, pa.string()))
