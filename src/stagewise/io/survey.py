"""Choosing the spelling of a column of text, from all of its cells."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from stagewise.io.options import ReadOptions
from stagewise.io.spellings import MISSING, first_unreadable, holds, tidy, try_parse
from stagewise.runtime.notes import note

_CANDIDATES = {
    None: (".", ",", "true", "ymd", "dmy", "mdy", "clock", "text"),
    "number": (".", ",", "true"),
    "boolean": ("yes",),
    "datetime": ("ymd", "dmy", "mdy"),
    "duration": ("clock",),
    "category": ("text",),
}
RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_NOUNS = {"number": "a number", "boolean": "true or false", "datetime": "a date", "duration": "a time of day"}
_SHAPES = {
    "number": re.compile(r"[-+−(]?[$€£]?(\d[\d ,']*(\.\d*)?|\d[\d .]*,\d*|\.\d+)([eE][-+]?\d+)?[)%]?"),
    "datetime": re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?"),
}
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?([^\d\s.,]{1,8})")
_FRACTION = re.compile(r"\.(\d\d?|\d{4,})$")  # a point that cannot mark thousands
_NO_CELLS = pa.nulls(0, pa.string())
_SAMPLE = 200


class Survey:
    """Reads batches of one column in the first spelling that fits them all. A `kind` narrows the choice."""

    def __init__(self, name: str, kind: str | None, options: ReadOptions) -> None:
        self.name, self.kind, self.missing = name, kind, options.missing
        barred = {RIVALS[given] for given in (options.decimal, options.date_order) if given}
        self.candidates = [spelling for spelling in _CANDIDATES[kind] if spelling not in barred]
        self.stale = False  # whether earlier batches were read in a spelling that has since failed
        self.proven = False  # whether a cell rules out the rival spelling
        self.ambiguous: tuple[int, str] | None = None  # a row and cell that the rival reads otherwise
        self._failures: dict[str, tuple[int, pa.Array]] = {}
        self._first = _NO_CELLS

    @property
    def spelling(self) -> str:
        return self.candidates[0]

    def read(self, text: pa.Array, start: int) -> pa.Array:
        """Read the batch that begins after `start` rows."""
        if start == 0:
            self._first = text
        while (values := self._attempt(text, self.spelling, start)) is None:
            if len(self.candidates) == 1:
                raise ValueError(self._refusal(str(self.kind)))
            self.candidates.pop(0)
            self.stale, self.ambiguous = self.stale or start > 0, None
            self.proven = RIVALS.get(self.spelling) in self._failures
        rival = RIVALS.get(self.spelling)
        if rival in self.candidates and (rival != "," or holds(text, b".,")):
            plainly = self.spelling == "." and any(_FRACTION.search(x or "") for x in text[:10].to_pylist())
            other = None if plainly else self._attempt(text, rival, start)
            if other is None:
                self.candidates.remove(rival)
                self.proven, self.ambiguous = True, None
            elif self.ambiguous is None:
                differs = pc.and_(pc.not_equal(values, other), pc.equal(values, values))
                if (row := pc.index(differs, True).as_py()) >= 0:
                    self.ambiguous = (start + row + 1, text[row].as_py())
        return values

    def _attempt(self, text: pa.Array, spelling: str, start: int) -> pa.Array | None:
        values = None
        if start or len(text) < 1000 or try_parse(text[:_SAMPLE], spelling, self.missing) is not None:
            values = try_parse(text, spelling, self.missing)
        if values is None:
            self._failures[spelling] = (start, text)
        return values

    def decide(self, spelling: str | None) -> None:
        """Settle an ambiguous column, or say how the user can."""
        assert self.ambiguous is not None
        row, cell = self.ambiguous
        if spelling is None:
            doubt, flag = "the day or the month may come first", "--date-order dmy or --date-order mdy"
            if self.spelling == ".":
                doubt, flag = "its mark may start decimals or thousands", "--decimal . or --decimal ,"
            raise ValueError(
                f"Column {self.name!r}, row {row}: {cell!r} is ambiguous, as {doubt}. Pass {flag}"
            )
        self.stale = spelling != self.spelling
        self.candidates, self.ambiguous = [spelling], None

    def check_text(self) -> None:
        """Object if a column that fell through to text is mostly numbers or dates."""
        if self.kind is not None or self.spelling != "text":
            return
        batches = (self._first, *(text for _, text in self._failures.values()))
        sample = pa.concat_arrays([text[:: 1 + len(text) // _SAMPLE] for text in batches])
        cells = pc.unique(tidy(sample, MISSING + self.missing)).drop_null().to_pylist()
        units = Counter(match[1] for cell in cells if (match := _WITH_UNIT.fullmatch(cell)))
        counts = {kind: sum(bool(shape.fullmatch(cell)) for cell in cells) for kind, shape in _SHAPES.items()}
        counts["number"] += max(units.values(), default=0)
        kind = max(counts, key=counts.__getitem__)
        if counts[kind] >= max(12, 0.85 * len(cells)):
            raise ValueError(f"{self._refusal(kind)} If the column is a category, pass --categorical.")
        if counts[kind] > len(cells) / 2:
            note(f"{self._refusal(kind)} The column is read as text.")

    def _refusal(self, kind: str) -> str:
        """Name the cell at which the spelling that got furthest failed."""
        found = []
        for spelling in set(_CANDIDATES[kind]) & set(self._failures):
            start, text = self._failures[spelling]
            row = first_unreadable(text, spelling, self.missing)
            found.append((start + row + 1, text[row].as_py()))
        row, cell = max(found)
        return (
            f"Column {self.name!r}, row {row}: {cell[:60]!r} is not {_NOUNS[kind]}. "
            "Correct it, or pass it to --missing if it marks a missing value."
        )
