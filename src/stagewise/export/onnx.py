"""A fitted model of a table as an ONNX graph that takes the user's own columns."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

import stagewise
from stagewise.estimators.base import TableEstimator
from stagewise.export.components import model_scores
from stagewise.export.features import Features
from stagewise.export.graph import Graph, Value
from stagewise.export.support import check_table_model
from stagewise.export.tasks import add_outputs
from stagewise.inference.predictor import Predictor
from stagewise.runtime.files import StrPath, replacing

if TYPE_CHECKING:
    import onnx


def to_onnx(model: TableEstimator, path: StrPath | None = None) -> "onnx.ModelProto":
    """Return a fitted `Stagewise*` or `GradientBoosting*` model as an `onnx.ModelProto`; save it to `path`.

    The graph has one input for each column, or the matrix `X` for a model fitted to an array of numbers.
    A regressor's output is `prediction`; a classifier's are `label` and `probabilities`.
    """
    check_table_model(model, "be exported to ONNX")
    predictor = model.predictor()
    if model.handle_unknown == "error" and predictor.schema.level_counts.any():
        message = "The graph cannot honour handle_unknown='error': it counts an unseen level as missing."
        warnings.warn(message, stacklevel=2)
    graph = Graph(predictor.schema.names or ())
    add_outputs(predictor.task, graph, _raw_scores(graph, predictor), predictor.model.outputs)
    proto = graph.model
    proto.producer_name = "stagewise"
    proto.producer_version = stagewise.__version__
    proto.metadata_props.add(key="estimator", value=type(model).__name__)
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_bytes(proto.SerializeToString())
    return proto


def _raw_scores(graph: Graph, predictor: Predictor) -> Value:
    """Scores on the link scale, with any offsets, of shape (rows, outputs)."""
    model = predictor.model
    features = Features(graph, predictor.schema, model.derived)
    raw = model_scores(model, features)
    for role, feature in predictor.offset_columns.features(predictor.schema).items():
        values = features.value(feature)
        term = graph("Log", values) if role == "exposure" else values
        raw = graph("Add", raw, graph("Unsqueeze", term, [1]))
    if not predictor.uses_offset:
        return raw
    shape = [model.outputs] if model.outputs > 1 else []
    offset = graph.input(graph.claim("offset"), np.float64, *shape, about="added on the link scale")
    return graph("Add", raw, offset if shape else graph("Unsqueeze", offset, [1]))
