"""Levels that people have typed in more than one way."""

from collections import Counter
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from stagewise.tables.columns import Column
from stagewise.tables.options import fold, note
from stagewise.tables.values import spell

_MOST_TYPED_LEVELS = 1000  # more than this are codes, in which case can matter


def merge_letter_case(name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give words that differ only in case their commonest spelling. Codes such as Aa and aa stay apart."""
    if values.type != pa.string() or len(pc.unique(values[:10_000])) > _MOST_TYPED_LEVELS:
        return values
    counts = pc.value_counts(values.drop_null())
    if len(counts) > _MOST_TYPED_LEVELS:
        return values
    levels = [level for _, level in sorted((-row["counts"], row["values"]) for row in counts.to_pylist())]
    usual: dict[str, str] = {}
    merged = [usual.setdefault(fold(x), x) if len(x) > 2 or fold(x) == "no" else x for x in levels]
    changed = [pair for pair in zip(levels, merged, strict=True) if pair[0] != pair[1]]
    if not changed:
        return values
    note(
        f"Column {name!r}: read {len(changed)} value(s) in their usual letter case, such as "
        f"{changed[0][0]!r} as {changed[0][1]!r}. --categorical keeps them apart."
    )
    return pa.array(merged).take(pc.index_in(values, pa.array(levels)))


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
