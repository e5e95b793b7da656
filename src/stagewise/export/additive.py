"""The terms of an additive model in ONNX operators."""

from collections.abc import Sequence

import numpy as np

from stagewise.export.features import Features
from stagewise.export.graph import INT64, Graph, Value
from stagewise.learners.additive.terms import Axis, Curve, LevelEffects, Surface
from stagewise.models.additive import AdditiveTerms
from stagewise.runtime.arrays import Array


def additive_scores(features: Features, component: AdditiveTerms) -> Value:
    """Return doubles of shape (rows, outputs)."""
    graph = features.graph
    curves = [term for term in component.terms if isinstance(term, Curve)]
    parts = [_curve_scores(features, curves)] if curves else []
    for term in component.terms:
        if isinstance(term, LevelEffects):
            slots = _level_slots(graph, features.value(term.feature), term.values.shape[1] - 1)
            parts.append(graph("Gather", term.values.T.copy(), slots))
        elif isinstance(term, Surface):
            rows = graph("Mul", _cells(features, term.first), term.second.size)
            cells = graph("Add", rows, _cells(features, term.second))
            parts.append(graph("Gather", term.values.reshape(len(term.values), -1).T.copy(), cells))
    return graph("Sum", *parts, component.intercept)


def _padded(arrays: Sequence[Array], width: int, filler: float) -> Array:
    """Join arrays along their first axis, each made `width` long."""
    joined = np.full((len(arrays), width, *arrays[0].shape[1:]), filler)
    for row, array in zip(joined, arrays, strict=True):
        row[: len(array)] = array
    return joined.reshape(-1, *joined.shape[2:])


def _search(graph: Graph, x: Value, table: Array, starts: Array, width: int) -> Value:
    """Find the last entry that is at most `x`, in rising runs of `table` whose `width` is a power of two."""
    entries = graph.constant(table)
    found = graph("Expand", starts, graph("Shape", x))
    while width := width // 2:
        further = graph("Add", found, width)
        found = graph("Where", graph("LessOrEqual", graph("Gather", entries, further), x), further, found)
    return found


def _curve_scores(features: Features, curves: Sequence[Curve]) -> Value:
    graph = features.graph
    matrix, columns = features.matrix([curve.feature for curve in curves], {})
    x = graph("Gather", matrix, np.array(columns), axis=1)
    missing = graph("IsNaN", x)
    x = graph.clip(x, *np.array([curve.knots[[0, -1]] for curve in curves]).T.copy())

    lengths = np.array([len(curve.knots) for curve in curves])
    width = 2 ** int(lengths.max()).bit_length()  # with room for a missing value's effect
    starts = width * np.arange(len(curves))
    knots = _padded([curve.knots for curve in curves], width, np.nan)
    slots = graph("Where", missing, starts + lengths, _search(graph, x, knots, starts, width))
    past = graph("Where", missing, 0.0, graph("Sub", x, graph("Gather", knots, slots)))

    values = _padded([curve.values.T for curve in curves], width, 0.0)
    slopes = _padded(
        [(np.diff(curve.values[:, :-1]) / np.diff(curve.knots)).T for curve in curves], width, 0.0
    )
    rises = graph("Mul", graph("Gather", slopes, slots), graph("Unsqueeze", past, [2]))
    return graph("ReduceSum", graph("Add", graph("Gather", values, slots), rises), [1], keepdims=0)


def _level_slots(graph: Graph, codes: Value, levels: int) -> Value:
    return graph("Cast", graph("Where", graph("Less", codes, float(levels)), codes, float(levels)), to=INT64)


def _cells(features: Features, axis: Axis) -> Value:
    graph = features.graph
    x = features.value(axis.feature)
    if axis.edges is None:
        assert axis.level_cells is not None
        return graph("Gather", axis.level_cells, _level_slots(graph, x, len(axis.level_cells) - 1))
    width = 2 ** len(axis.edges).bit_length()
    table = _padded([np.append(-np.inf, axis.edges)], width, np.nan)
    return graph(
        "Where", graph("IsNaN", x), axis.size - 1, _search(graph, x, table, np.zeros(1, np.int64), width)
    )
