"""Choosing the spelling of each column of text, from all of its cells."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.io.options import ReadOptions
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tables.numbers import FEW_LEVELS, find_unit, holds
from stagewise.tables.spellings import MISSING, Spelling, tidy
from stagewise.tables.times import offset_samples
from stagewise.tables.zones import find_zone

_NUMBERS = (".", ",")
_DATES = ("ymd", "dmy", "mdy")
_DURATIONS = ("clock", "duration")
_CANDIDATES = {
    None: (*_NUMBERS, "true", *_DATES, *_DURATIONS, "text"),
    "number": (*_NUMBERS, "true"),
    "quantity": (*_NUMBERS, "true", *_DURATIONS),
    "boolean": ("yes",),
    "datetime": _DATES,
    "duration": _DURATIONS,
    "category": ("text",),
}
"""For each kind that a column may be asked to be, its spellings in the order in which they are tried."""
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_NOUNS = {
    "number": "a number",
    "quantity": "a number",
    "boolean": "true or false",
    "datetime": "a date",
    "duration": "a time of day or a duration",
}
_SHAPES = {
    "number": re.compile(r"[-+−(]?[$€£]?(\d[\d ,']*(\.\d*)?|\d[\d .]*,\d*|\.\d+)([eE][-+]?\d+)?[)%]?"),
    "datetime": re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?"),
    "duration": re.compile(r"\d+:\d\d(:\d\d)?|\d+h ?\d+m"),
}
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?([^\d\s.,]{1,8})")
_FRACTION = re.compile(r"\.(\d\d?|\d{4,})$")  # a point that cannot mark thousands
_SAMPLE = 200  # cells: enough to tell a column's kind without parsing it all
_NEARLY_ALL = 0.85  # the rest are then more likely stray cells than levels


@dataclass(frozen=True)
class Habits:
    """How the columns of one file were written, by name. It decides what a later file leaves open."""

    spellings: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)


class Survey:
    """Reads the batches of one column in the first spelling that fits them all.

    A `kind` narrows the choice. With `habits`, numbers may have no other unit than the one that it names.
    """

    def __init__(self, name: str, kind: str | None, options: ReadOptions, habits: Habits | None) -> None:
        self.name = name
        self.kind = kind
        self.stale = False
        """Whether earlier batches were read in a spelling that has since changed."""
        self.refusal: str | None = None
        """Why the column cannot be read."""
        barred = [_RIVALS[given] for given in (options.decimal, options.date_order) if given]
        self._candidates = [spelling for spelling in _CANDIDATES[kind] if spelling not in barred]
        self._missing = options.missing
        self._unit = habits.units.get(name) if habits else None
        self._seeks_unit = habits is None
        self._usual = habits.spellings.get(name) if habits else None
        self._zone: str | None = None
        self._offsets: list[Array] = []
        self._proven = False  # whether a cell rules out the rival spelling
        self._ambiguous: tuple[int, str] | None = None  # a row and cell that the rival reads otherwise
        self._failures: dict[str, tuple[int, pa.ChunkedArray]] = {}
        self._first_batch: pa.ChunkedArray | None = None

    @property
    def spelling(self) -> Spelling:
        return self._spelling(self._candidates[0])

    @property
    def proven(self) -> str | None:
        """The decimal mark or order of dates that the column's own cells show."""
        return self._candidates[0] if self._proven else None

    def _spelling(self, name: str) -> Spelling:
        unit = self._unit if name in _NUMBERS else None
        return Spelling(name, self._missing, unit, self._zone if name in _DATES else None)

    def read(self, text: pa.ChunkedArray, start: int) -> pa.Array | pa.ChunkedArray:
        """Read the batch that begins after `start` rows. After a `refusal`, the result means nothing."""
        if self.refusal:
            return text
        while (values := self._attempt(text, self._candidates[0], start)) is None:
            if self._candidates[0] in _NUMBERS and self._seeks_unit and self._unit is None:
                self._unit = find_unit(self._sample(text), certain=self.kind is not None)
                if self._unit:
                    del self._failures[self._candidates[0]]
                    continue
            if len(self._candidates) == 1:
                self.refusal = self._name_odd_cell(str(self.kind))
                return text
            self._candidates.pop(0)
            self.stale |= start > 0
            self._ambiguous = None
            self._proven = _RIVALS.get(self._candidates[0]) in self._failures
        if start == 0 and self.kind is None:
            self._first_batch = text
        if _RIVALS.get(self._candidates[0]) in self._candidates:
            self._try_rival(text, values, start)
        if self._candidates[0] in _DATES and values.type.tz:
            return self._in_zone(text, values, start)
        return values

    def _attempt(self, text: pa.ChunkedArray, name: str, start: int) -> pa.Array | pa.ChunkedArray | None:
        spelling = self._spelling(name)
        # A wrong spelling is slow to fail on a long column, so its first cells go ahead.
        hopeless = start == 0 and len(text) > 5 * _SAMPLE and spelling.try_parse(text[:16]) is None
        values = None if hopeless else spelling.try_parse(text)
        if values is None:
            self._failures[name] = (start, text)
        return values

    def _try_rival(self, text: pa.ChunkedArray, values: pa.Array | pa.ChunkedArray, start: int) -> None:
        """Rule out the other decimal mark or order of dates, or find a cell that it reads otherwise."""
        rival = _RIVALS[self._candidates[0]]
        plainly = rival == "," and any(_FRACTION.search(cell.as_py() or "") for cell in islice(text, 10))
        if rival == "," and not plainly and not holds(text, b".,"):
            return
        other = None if plainly else self._attempt(text, rival, start)
        if other is None:
            self._candidates.remove(rival)
            self._proven = True
            self._ambiguous = None
        elif self._ambiguous is None:
            differs = pc.and_(pc.not_equal(values, other), pc.equal(values, values))
            if (row := pc.index(differs, True).as_py()) >= 0:
                self._ambiguous = (start + row + 1, text[row].as_py())

    def _in_zone(self, text: pa.ChunkedArray, instants: pa.Array, start: int) -> pa.Array:
        """Gather the offsets. The zone of the first batch that has any holds until `settle`."""
        if self.kind is None:  # a model has its own zone
            cells = tidy(text.combine_chunks(), MISSING + self._missing)
            self._offsets.append(offset_samples(cells, instants))
        if self._zone is None:
            self._zone = find_zone(self._offsets[0]) if self._offsets else "UTC"
            self.stale |= start > 0
        return instants.cast(pa.timestamp("us", self._zone))

    def settle(self, proven: set[str | None], separator: str | None) -> None:
        """Decide what all cells leave open, given what the file's columns have `proven`. May turn stale."""
        if self._offsets and self._candidates[0] in _DATES:
            zone = find_zone(np.concatenate(self._offsets))
            self.stale |= zone != self._zone
            self._zone = zone
        if self._ambiguous is None:
            return
        row, cell = self._ambiguous
        if spelling := self._likeliest(cell, proven, separator):
            self.stale |= spelling != self._candidates[0]
            self._candidates = [spelling]
            self._ambiguous = None
            return
        advice = "the day or the month may come first. Pass --date-order dmy or --date-order mdy"
        if self._candidates[0] == ".":
            advice = "its mark may start decimals or thousands. Pass --decimal . or --decimal ,"
        self.refusal = f"Column {self.name!r}, row {row}: {cell!r} is ambiguous, as {advice}"

    def _likeliest(self, cell: str, proven: set[str | None], separator: str | None) -> str | None:
        """The spelling of an ambiguous column: as the file's other columns show, or as it was before."""
        name = self._candidates[0]
        has_point = name == "." and "," not in cell
        if has_point and separator is None:  # outside CSV, this may be a true number beside cells of text
            return "."
        if shown := self._shown(proven):
            return shown
        if self._usual in (name, _RIVALS[name]):
            return self._usual
        return "." if has_point and separator != ";" else None

    def _shown(self, proven: set[str | None]) -> str | None:
        shown = proven & {self._candidates[0], _RIVALS[self._candidates[0]]}
        return shown.pop() if len(shown) == 1 else None

    def habit(self, proven: set[str | None]) -> str | None:
        """The decimal mark or order of dates that a later file probably has in this column."""
        name = self._candidates[0]
        if name not in _RIVALS:
            return None
        return self._shown(proven) if _RIVALS[name] in self._candidates else name

    def check_text(self) -> None:
        """Refuse a column that fell through to text, though nearly all of it is numbers or dates."""
        if self.refusal or self._first_batch is None or self._candidates[0] != "text":
            return
        batches = dict([(0, self._first_batch), *self._failures.values()]).values()
        cells = {cell for text in batches for cell in self._sample(text)}
        counts = {kind: sum(bool(shape.fullmatch(cell)) for cell in cells) for kind, shape in _SHAPES.items()}
        units = [match[1] for cell in cells if (match := _WITH_UNIT.fullmatch(cell))]
        counts["number"] += max(map(units.count, set(units)), default=0)
        kind = max(counts, key=counts.__getitem__)
        if counts[kind] >= max(FEW_LEVELS, _NEARLY_ALL * len(cells)):
            self.refusal = f"{self._name_odd_cell(kind)} If the column is a category, pass --categorical."
        elif counts[kind] > len(cells) / 2:
            note(f"{self._name_odd_cell(kind)} The column is read as text.")

    def _sample(self, text: pa.ChunkedArray) -> list[str]:
        """Filled cells from all over a batch."""
        cells = text.take(pa.array(range(0, len(text), 1 + len(text) // _SAMPLE), pa.int64()))
        return tidy(cells.combine_chunks(), MISSING + self._missing).drop_null().to_pylist()

    def _name_odd_cell(self, kind: str) -> str:
        """Name the cell at which the spelling that got furthest failed."""
        found = []
        for name in self._failures.keys() & _CANDIDATES[kind]:
            start, text = self._failures[name]
            row = self._spelling(name).first_unreadable(text)
            found.append((start + row + 1, text[row].as_py()))
        row, cell = max(found)
        noun = _NOUNS[kind] + (f" in {self._unit}" if self._unit and _NOUNS[kind] == "a number" else "")
        advice = "Correct it, or pass it to --missing if it marks a missing value."
        if row <= 3:
            advice += " If the row is part of the header, pass the number of header rows to --header."
        return f"Column {self.name!r}, row {row}: {cell[:60]!r} is not {noun}. {advice}"
