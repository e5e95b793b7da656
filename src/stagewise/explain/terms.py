"""The terms of an additive model, under the user's names for columns and levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stagewise.learners.additive.term_summary import TermSummary
from stagewise.learners.additive.terms import Curve, LevelEffects, Surface, Term
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

HEADINGS = ("Term", "Shape", "Size", "df", "Selected")


class TermCurve(NamedTuple):
    """An effect on the link scale, with its band. With several outputs, each has a column."""

    x: Array
    """Values of the column, or its levels. NaN or None stands for a missing one."""
    effect: Array
    lower: Array
    upper: Array


def levels_of(schema: Schema, feature: int) -> tuple[object, ...] | None:
    """Return what a feature's codes 0, 1, ... stand for, or None if it is a quantity."""
    column = schema.column(int(schema.sources[feature]))
    if column.kind == "boolean":
        return (False, True)
    return column.levels if column.kind == "category" else None


@dataclass(frozen=True, eq=False)
class AdditiveTerm:
    """One term of a fitted additive model: the effect of a column, or of a pair beyond their own."""

    name: str
    columns: tuple[str, ...]
    shape: str
    """The parts that matter, such as "line + steps"; or "levels", or "pair"."""
    size: float
    """The effect's standard deviation over the training rows, on the link scale."""
    degrees_of_freedom: float
    selection_frequency: float
    """The share of the folds whose models use the term."""
    levels: tuple[tuple[object, ...] | None, ...] = field(repr=False)
    """For each column: its levels, or None if it is a quantity."""
    function: Term = field(repr=False)
    summary: TermSummary = field(repr=False)

    def curve(self, x: ArrayLike | None = None, coverage: float = 0.95) -> TermCurve:
        """Return the effect and its band at the values or levels `x`, or all along the column.

        The effect has a mean of zero over the training rows. On average along the column, the band holds
        the true effect with the chance `coverage`.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage!r}.")
        function = self.function
        if isinstance(function, Surface):
            raise ValueError(f"{self.name!r} is a pair, which has no curve. rating_table() lists its cells.")
        shown, codes = self._points(x)
        if isinstance(function, Curve):
            errors = Curve(function.feature, function.knots, self.summary.errors)(codes)
        else:
            errors = LevelEffects(function.feature, self.summary.errors)(codes)
        effect = function(codes)
        reach = NormalDist().inv_cdf((1 + coverage) / 2) * errors
        bands = (effect, effect - reach, effect + reach)
        return TermCurve(shown, *(band[0] if len(band) == 1 else band.T for band in bands))

    def _points(self, x: ArrayLike | None) -> tuple[Array, Array]:
        """Return points as the user knows them, and as the model does."""
        levels = self.levels[0]
        if levels is None:
            if x is None:
                assert isinstance(self.function, Curve)
                x = self.function.knots
                x = x[(x >= self.summary.edges[0]) & (x <= self.summary.edges[-1])]
            numbers = np.array(x, np.float64).reshape(-1)
            return numbers, numbers
        if x is None:
            shown = np.array([*levels, None] if self.summary.counts[-1] else levels, object)
        else:
            shown = np.array(x, object).reshape(-1)
        codes = {level: code for code, level in enumerate(levels)}
        return shown, np.array([codes.get(level, np.nan) for level in shown], np.float64)


def name_terms(
    schema: Schema, functions: Sequence[Term], summaries: Sequence[TermSummary]
) -> dict[str, AdditiveTerm]:
    """Return the terms by name, in their own order."""
    terms = {}
    for function, summary in zip(functions, summaries, strict=True):
        columns = tuple(schema.feature_names[feature] for feature in function.features)
        name = " & ".join(columns)
        while name in terms:  # a column may have the name of a pair, or of a date's part
            name += "_"
        terms[name] = AdditiveTerm(
            name=name,
            columns=columns,
            shape=summary.shape,
            size=summary.size,
            degrees_of_freedom=summary.freedom,
            selection_frequency=summary.selected,
            levels=tuple(levels_of(schema, feature) for feature in function.features),
            function=function,
            summary=summary,
        )
    return terms


def unused_term(schema: Schema, feature: int, outputs: int) -> AdditiveTerm:
    """Return a term that is zero everywhere, for a feature of which the model knows nothing."""
    knots = np.array([0.0, 1.0])
    zeros = np.zeros((outputs, 3))
    summary = TermSummary("none", 0.0, 0.0, 0.0, zeros, knots, np.zeros(2, np.int64), False)
    (term,) = name_terms(schema, [Curve(feature, knots, zeros)], [summary]).values()
    return term


class Summary(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def cells(term: AdditiveTerm) -> tuple[str, ...]:
    """Return a term's line in a table under `HEADINGS`."""
    name = term.name if term.name.isprintable() else ascii(term.name)
    freedom = "" if np.isnan(term.degrees_of_freedom) else f"{term.degrees_of_freedom:.1f}"
    return name, term.shape, f"{term.size:.3g}", freedom, f"{term.selection_frequency:.0%}"


def summarize(
    heading: Sequence[str], terms: Sequence[AdditiveTerm], tables: Sequence[Sequence[tuple[str, ...]]] = ()
) -> Summary:
    """Return some lines, and under them a table of the terms and any further `tables`."""
    described = _aligned([HEADINGS, *map(cells, terms)]) if terms else "No column has an effect."
    return Summary("\n\n".join(["\n".join(heading), described, *map(_aligned, tables)]))


def _aligned(rows: Sequence[tuple[str, ...]]) -> str:
    """Lay out a table whose first two columns are words, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<<".ljust(len(widths), ">")
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    )
