"""The graph's inputs, and the features that it computes from them."""

import copy
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from stagewise.export.calendar import calendar_parts, local_clock
from stagewise.export.graph import Graph, Value
from stagewise.models.derived import OPERATIONS, DerivedFeatures
from stagewise.tables.matching import Level
from stagewise.tables.schema import Column, Schema

_OPERATORS = {np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"}
_LETTER_CASES = (str, str.lower, str.upper, str.title, str.capitalize)
_PADDINGS = ("{}", " {}", "{} ", " {} ")
_MEANINGS = {
    "number": "a number",
    "boolean": "1 for true, 0 for false",
    "category": "a level",
    "datetime": "seconds since 1970 in UTC",
    "duration": "seconds",
}


def takes_text(column: Column) -> bool:
    """Levels that are numbers come as doubles, unless doubles would round them."""
    return column.kind == "category" and not column.takes_numbers


def _level_keys(column: Column) -> dict[Level, float]:
    """The inputs that mean a level, each with the level's number.

    A graph can only look a value up. So where the column matches more than its exact levels, the usual
    other ways to write each are listed too.
    """
    if not takes_text(column):
        doubles = np.array(column.levels, np.float64)
        singles = doubles[np.abs(doubles) < 2**24].astype(np.float32)
        candidates: list[Level] = [*doubles.tolist(), *singles.tolist(), *map(float, map(str, singles))]
    elif column.matching == "loose":
        cased = [case(level) for level in column.levels for case in _LETTER_CASES]
        candidates = [padding.format(text) for text in cased for padding in _PADDINGS]
    else:
        candidates = list(map(str, column.levels))
    codes = {key: column.code(key) for key in candidates}
    return {key: code for key, code in codes.items() if not math.isnan(code)}


def _about(column: Column) -> str:
    """The description of a column's input."""
    if column.kind == "datetime" and column.zone is None:
        return "seconds since 1970, with the clock time taken as UTC; NaN if missing"
    if not takes_text(column):
        return f"{_MEANINGS[column.kind]}; NaN if missing"
    blank = ""
    while blank in column.numbering:
        blank += "?"
    form = ""
    if column.matching == "loose":
        form = ", as in the fit or in lower, upper or title case, with at most one space at each end"
    elif column.levels and not column.has_text_levels:
        form = " in decimal digits"
    return f'a level{form}; "{blank}" if missing'


class Features:
    """Declares the inputs. A feature enters the graph when it is first asked for, as a vector."""

    def __init__(self, graph: Graph, schema: Schema, derived: DerivedFeatures | None) -> None:
        self.graph = graph
        self._schema = schema
        self._matrix: Value | None = None
        self._inputs: list[Value] = []
        if schema.names is None and not any(map(takes_text, schema.special.values())):
            about = "the columns, in the order of the fit; NaN if missing"
            self._matrix = graph.input(graph.claim("X"), np.float64, schema.width, about=about)
        else:
            for position, column in enumerate(schema.columns):
                name = column.name or graph.claim(f"x{position}")  # ONNX has no empty names
                dtype = object if takes_text(column) else np.float64
                self._inputs.append(graph.input(name, dtype, about=_about(column)))
        self.digits = cache(self._digits)
        self._column = cache(self._read_column)
        self._calendar = cache(self._read_calendar)
        self._derive(derived)

    def _derive(self, derived: DerivedFeatures | None) -> None:
        self._derived = derived or DerivedFeatures.of_statistics(len(self._schema.sources))
        self._statistics = [
            (number, values)
            for number, statistic in enumerate(self._derived.statistics)
            for values in statistic.values.T
        ]
        self.value = cache(self._value)
        self._row = cache(self._find_row)

    def with_derived(self, derived: DerivedFeatures | None) -> "Features":
        """The same inputs, followed by other derived features."""
        other = copy.copy(self)
        other._derive(derived)
        return other

    def matrix(self, features: Sequence[int], replaced: dict[int, Value]) -> tuple[Value, list[int]]:
        """A matrix that holds these features, or what has `replaced` them, and the column of each."""
        graph = self.graph
        places = {}
        if self._matrix is not None:  # its plain columns need no copying
            places = {
                f: int(self._schema.sources[f]) for f in features if self._plain(f) and f not in replaced
            }
        others = [feature for feature in features if feature not in places]
        blocks = [self._matrix] if places else []
        places |= {feature: at for at, feature in enumerate(others, self._schema.width if places else 0)}
        if others:
            blocks.append(graph.side_by_side([replaced.get(f) or self.value(f) for f in others]))
        return graph("Concat", *blocks, axis=1), [places[feature] for feature in features]

    def any_matrix(self) -> Value:
        """Doubles with a row for each row, for a model that reads no feature."""
        return self.matrix([0], {})[0]

    def _plain(self, feature: int) -> bool:
        """Whether a feature is one of the inputs as it stands."""
        if feature >= self._derived.width or feature in self._schema.marked_features:
            return False
        return int(self._schema.sources[feature]) not in self._schema.special

    def _read_column(self, position: int) -> Value:
        if self._matrix is None:
            return self._inputs[position]
        return self.graph("Gather", self._matrix, position, axis=1)

    def _read_calendar(self, position: int) -> dict[str, Value]:
        clock = local_clock(self.graph, self._column(position), self._schema.columns[position].zone)
        return calendar_parts(self.graph, clock)

    def _digits(self, feature: int) -> Value:
        """For a category: the number of the level from 1, or 0 if it is missing or unseen."""
        position = int(self._schema.sources[feature])
        column = self._schema.columns[position]
        if not column.levels:
            blank = np.array([""], object) if takes_text(column) else np.zeros(1)
            return self.graph.look_up(self._column(position), blank, np.zeros(1), 0)
        codes = _level_keys(column)
        keys = np.array(list(codes), object if takes_text(column) else np.float64)
        return self.graph.look_up(self._column(position), keys, np.array(list(codes.values())) + 1, 0)

    def _value(self, feature: int) -> Value:
        """What `Schema.encode` and `DerivedFeatures.extend` give."""
        if feature >= self._derived.width:
            return self._added(feature - self._derived.width)
        position = int(self._schema.sources[feature])
        column = self._schema.columns[position]
        if column.text is not None and feature != self._schema.first_features[position]:
            raise ValueError(
                f"Column {column.name!r} is read as text, which cannot be exported to ONNX. Fit with it in "
                "categorical_features (--categorical on the command line), or without it."
            )
        if column.kind == "category":
            return self.graph(
                "Gather", np.append(np.nan, np.arange(len(column.levels))), self.digits(feature)
            )
        if part := feature - int(self._schema.first_features[position]):
            return self._calendar(position)[column.feature_names[part].rpartition(".")[2]]
        value = self._column(position)
        if self._schema.cleaning is not None and feature in self._schema.marked_features:
            for mark in self._schema.cleaning.numeric_marks:
                value = self.graph("Where", self.graph("Equal", value, mark), np.nan, value)
        return value

    def _added(self, number: int) -> Value:
        """A derived feature: arithmetic on two others, or a statistic of some categories."""
        arithmetic = self._derived.arithmetic
        if number < len(arithmetic):
            operation, *parents = arithmetic[number].tolist()
            pairs = zip(parents, self._derived.limits[number], strict=True)
            operands = [self.graph.clip(self.value(feature), *limits) for feature, limits in pairs]
            return self.graph(_OPERATORS[OPERATIONS[operation]], *operands)
        statistic, values = self._statistics[number - len(arithmetic)]
        return self.graph("Gather", values.astype(np.float64), self._row(statistic))

    def _find_row(self, number: int) -> Value:
        """Each row's place in one table of statistics."""
        graph = self.graph
        statistic = self._derived.statistics[number]
        first, *others = statistic.features.tolist()
        keys = self.digits(first)
        for feature, radix in zip(others, statistic.radices[1:].tolist(), strict=True):
            keys = graph("Add", graph("Mul", keys, radix), self.digits(feature))
        return graph.look_up(keys, statistic.keys, np.arange(len(statistic.keys)), len(statistic.keys))
