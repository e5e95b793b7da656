"""The default model's kernel smoother in ONNX operators."""

import numpy as np

from stagewise.boosting.smoothing import Smoother
from stagewise.export.features import Features
from stagewise.export.graph import DOUBLE, Graph, Value
from stagewise.learners.kernels.embedding import IS_MISSING, NUMBER, SOFT_LIMIT, Embedding
from stagewise.runtime.arrays import Array

_FARTHEST = 1e8


def _softly_clipped(graph: Graph, x: Value, centres: Array, spreads: Array) -> Value:
    z = graph("Mul", graph("Div", graph("Sum", graph("Mul", x, 0.5), -centres / 2), spreads), 2.0)
    z = graph("Clip", graph("Where", graph("IsNaN", z), 0.0, z), -_FARTHEST, _FARTHEST)
    return graph("Div", z, graph("Sqrt", graph("Add", graph("Mul", graph("Mul", z, z), SOFT_LIMIT**-2), 1.0)))


def _embedded(features: Features, embedding: Embedding) -> tuple[Value, Array]:
    """The embedded rows, with the axes of each kind together, and the order of the axes."""
    graph, levels = features.graph, embedding.levels
    used, inverse = np.unique(embedding.features, return_inverse=True)
    matrix, columns = features.matrix(used.tolist(), {})
    numbers, absences, flags = map(np.flatnonzero, (levels == NUMBER, levels == IS_MISSING, levels >= 0))

    def read(axes: Array) -> Value:
        return graph("Gather", matrix, np.array(columns)[inverse[axes]], axis=1)

    def centred(mask: Value, axes: Array) -> Value:
        return graph("Sub", graph("Cast", mask, to=DOUBLE), embedding.centres[axes])

    blocks = []
    if len(numbers):
        blocks.append(
            _softly_clipped(graph, read(numbers), embedding.centres[numbers], embedding.spreads[numbers])
        )
    if len(absences):
        blocks.append(centred(graph("IsNaN", read(absences)), absences))
    if len(flags):
        blocks.append(centred(graph("Equal", read(flags), levels[flags].astype(np.float64)), flags))
    order = np.concatenate([numbers, absences, flags])
    return graph("Mul", graph("Concat", *blocks, axis=1), embedding.weights[order]), order


def smoother_scores(features: Features, smoother: Smoother) -> Value:
    """Doubles of shape (rows, outputs)."""
    graph, sums = features.graph, smoother.landmarks
    rows, order = _embedded(features, smoother.embedding)
    points = sums.points[:, order]
    # With each row's squared norm as one more axis, a single product gives minus the squared distances.
    extended = graph("Concat", rows, graph("ReduceSum", graph("Mul", rows, rows), [1]), axis=1)
    factors = sums.gamma * np.vstack([2 * points.T, -np.ones(len(points))])
    exponents = graph("Gemm", extended, factors, -sums.gamma * np.square(points).sum(axis=1))
    values = graph("MatMul", graph("Exp", exponents), np.ascontiguousarray(sums.coefficients.T))
    return graph("Min", graph("Max", values, smoother.bounds[:, 0]), smoother.bounds[:, 1])
