"""The report's section on the terms of an additive model."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stagewise.estimators.additive import AdditiveEstimator
from stagewise.explain.terms import AdditiveTerm, cells
from stagewise.report.pictures import Picture, picture
from stagewise.report.plots import Axes, draw_labelled_term

_MOST_LISTED = 100  # nobody reads a longer table
_MOST_DRAWN = 12  # each picture adds to the page's time and size


class TermSection(NamedTuple):
    listed: list[tuple[str, ...]]
    total: int
    pictures: list[Picture]


def term_section(model: object) -> TermSection | None:
    """List and draw the largest terms; None unless the model is additive and has some."""
    if not isinstance(model, AdditiveEstimator) or not (terms := list(model.terms_.values())):
        return None
    pictures = [
        picture(f"The effect of {term.name}", partial(_draw, term, model.output_names_), 3.4, 2.8)
        for term in terms[:_MOST_DRAWN]
    ]
    return TermSection([cells(term) for term in terms[:_MOST_LISTED]], len(terms), pictures)


def _draw(term: AdditiveTerm, outputs: list[str], ax: Axes) -> None:
    """Draw the output that the term moves most."""
    values = term.function.values.reshape(len(outputs), -1)
    ax.figure.set_layout_engine("constrained")
    draw_labelled_term(term, outputs, int(np.argmax(values.std(axis=1))), 0.95, ax)
