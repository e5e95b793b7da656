"""The default model's kernel smoother in ONNX operators."""

import numpy as np

from stagewise.export.features import Features
from stagewise.export.graph import DOUBLE, Graph, Value
from stagewise.learners.kernels.embedding import IS_MISSING, NUMBER, PHASE, SOFT_LIMIT, Embedding
from stagewise.models.smoother import KernelSmoother
from stagewise.runtime.arrays import Array

_FARTHEST = 1e8  # every kernel is zero out there, and squares stay finite


def _standardised(graph: Graph, x: Value, embedding: Embedding, axes: Array) -> Value:
    halves = graph("Mul", graph.clip(x, *embedding.limits[axes].T.copy()), 0.5)
    z = graph("Div", graph("Sum", halves, -embedding.centres[axes] / 2), embedding.spreads[axes])
    z = graph("Mul", z, 2.0)
    return graph("Clip", graph("Where", graph("IsNaN", z), 0.0, z), -_FARTHEST, _FARTHEST)


def _softly_clipped(graph: Graph, z: Value) -> Value:
    return graph("Div", z, graph("Sqrt", graph("Add", graph("Mul", graph("Mul", z, z), SOFT_LIMIT**-2), 1.0)))


def _embedded(features: Features, embedding: Embedding) -> tuple[Value, Array]:
    """The embedded rows, with the axes of each kind together, and the order of the axes."""
    graph = features.graph
    levels = embedding.levels
    used, inverse = np.unique(embedding.features, return_inverse=True)
    matrix, columns = features.matrix(used.tolist(), {})
    numbers, phases, absences = (np.flatnonzero(levels == kind) for kind in (NUMBER, PHASE, IS_MISSING))
    flags = np.flatnonzero(levels >= 0)

    def read(axes: Array) -> Value:
        return graph("Gather", matrix, np.array(columns)[inverse[axes]], axis=1)

    def centred(mask: Value, axes: Array) -> Value:
        return graph("Sub", graph("Cast", mask, to=DOUBLE), embedding.centres[axes])

    blocks = []
    if len(numbers):
        blocks.append(_softly_clipped(graph, _standardised(graph, read(numbers), embedding, numbers)))
    if len(phases):
        blocks.append(graph("Sin", _standardised(graph, read(phases), embedding, phases)))
    if len(absences):
        blocks.append(centred(graph("IsNaN", read(absences)), absences))
    if len(flags):
        blocks.append(centred(graph("Equal", read(flags), levels[flags].astype(np.float64)), flags))
    order = np.concatenate([numbers, phases, absences, flags])
    return graph("Mul", graph("Concat", *blocks, axis=1), embedding.weights[order]), order


def smoother_scores(features: Features, smoother: KernelSmoother) -> Value:
    """Doubles of shape (rows, outputs)."""
    graph = features.graph
    sums = smoother.landmarks
    rows, order = _embedded(features, smoother.embedding)
    points = sums.points[:, order]
    # With each row's squared norm as one more axis, a single product gives minus the squared distances.
    extended = graph("Concat", rows, graph("ReduceSum", graph("Mul", rows, rows), [1]), axis=1)
    factors = sums.gamma * np.vstack([2 * points.T, -np.ones(len(points))])
    exponents = graph("Gemm", extended, factors, -sums.gamma * np.square(points).sum(axis=1))
    values = graph("MatMul", graph("Exp", exponents), np.ascontiguousarray(sums.coefficients.T))
    return graph("Min", graph("Max", values, smoother.bounds[:, 0]), smoother.bounds[:, 1])
