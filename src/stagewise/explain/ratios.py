"""The terms of an additive model as ratios between two values of a column, such as hazard ratios."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stagewise.explain.terms import AdditiveTerm
from stagewise.runtime.arrays import Array

_MOST_LEVELS = 8  # of one column in a summary, beside the reference


class Ratios(NamedTuple):
    """The ratio at each of the values or levels `x`, with its band."""

    x: Array
    ratio: Array
    lower: Array
    upper: Array


def term_ratios(
    term: AdditiveTerm, factor: float, x: ArrayLike | None, reference: object, coverage: float
) -> Ratios:
    """Return exp(factor * effect), against the `reference` value or, for None, against the mean effect.

    The errors at `x` and at the reference are added. That is exact for two levels, and for a line on both
    sides of its mean, whose errors are opposed. Otherwise it errs on the wide side.
    """
    curve = term.curve(x, coverage)
    effect = curve.effect
    reach = curve.upper - curve.effect
    if reference is not None:
        levels = term.levels[0]
        if levels is not None and reference not in levels:
            raise ValueError(f"The model has no level {reference!r} of {term.name!r}.")
        base = term.curve(np.array([reference], object), coverage)
        effect = effect - base.effect
        reach = np.where(curve.x == base.x, 0, reach + base.upper - base.effect)
    effect = factor * effect
    reach = abs(factor) * reach
    with np.errstate(over="ignore"):
        return Ratios(curve.x, np.exp(effect), np.exp(effect - reach), np.exp(effect + reach))


def ratio_rows(terms: Iterable[AdditiveTerm], factor: float) -> Iterator[tuple[str, str, str, str]]:
    """Yield a column's name, a comparison, its ratio and its 95% band, as text. Pairs are left out."""
    for term in terms:
        if len(term.columns) > 1:
            continue
        reference, *others = _quartiles(term) if term.levels[0] is None else _commonest_levels(term)
        ratios = term_ratios(term, factor, np.array(others, object), reference, 0.95)
        for value, ratio, lower, upper in zip(others, *ratios[1:], strict=True):
            comparison = f"{_text(value)} against {_text(reference)}"
            yield _text(term.name), comparison, f"{ratio:.3g}", f"{lower:.3g} to {upper:.3g}"


def _commonest_levels(term: AdditiveTerm) -> list[object]:
    levels = term.levels[0] or ()
    order = np.argsort(-term.summary.counts[: len(levels)], kind="stable")
    return [levels[code] for code in order[: 1 + _MOST_LEVELS]]


def _quartiles(term: AdditiveTerm) -> list[object]:
    """Round values near the lower and the upper quartile; or near the ends, if most rows share one value."""
    edges = term.summary.edges
    below = np.append(0, np.cumsum(term.summary.counts[:-1]))
    low, high = np.interp([below[-1] / 4, below[-1] * 3 / 4], below, edges).tolist()
    if not term.summary.whole:
        digits = 1 - int(np.floor(np.log10(high - low))) if high > low else 15
        return [round(low, digits), round(high, digits)]
    if round(low) == round(high):
        return [int(np.ceil(edges[0])), int(np.floor(edges[-1]))]
    return [round(low), round(high)]


def _text(value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else ascii(text)
