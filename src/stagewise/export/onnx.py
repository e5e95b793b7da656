"""A fitted model of a table as an ONNX graph that takes the user's own columns."""

import json
import warnings
from typing import Any

import numpy as np

import stagewise
from stagewise.boosting.model import TableModel
from stagewise.estimators.fitted import TableEstimator
from stagewise.export.features import Features
from stagewise.export.graph import INT64, Graph, Value
from stagewise.export.smoother import smoother_scores
from stagewise.export.support import check_table_model
from stagewise.export.trees import forest_scores
from stagewise.losses.links import INVERSE
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath, replacing
from stagewise.tables.values import spell


def to_onnx(model: Any, path: StrPath | None = None) -> Any:
    """Return a fitted `Stagewise*` or `GradientBoosting*` model as an `onnx.ModelProto`; save it to `path`.

    The graph has one input for each column, or the matrix `X` for a model fitted to an array of numbers.
    A regressor's output is `prediction`; a classifier's are `label` and `probabilities`.
    """
    check_table_model(model, "be exported to ONNX")
    if model.handle_unknown == "error" and model.schema_.level_counts.any():
        message = "The graph cannot honour handle_unknown='error': it counts an unseen level as missing."
        warnings.warn(message, stacklevel=2)
    graph = Graph(model.schema_.names or ())
    raw, link, outputs = _raw_scores(graph, model), model.model_.link, len(model.model_.base)
    if hasattr(model, "classes_"):
        _classify(graph, raw, link, outputs, model.classes_)
    else:
        values = _inverse_link(graph, raw, link, outputs)
        if outputs == 1:
            graph.output("prediction", graph("Squeeze", values, [1]), np.float64, about="the prediction")
        else:
            graph.output("prediction", values, np.float64, outputs, about="a column a target or quantile")
    proto = graph.model
    proto.producer_name, proto.producer_version = "stagewise", stagewise.__version__
    proto.metadata_props.add(key="estimator", value=type(model).__name__)
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_bytes(proto.SerializeToString())
    return proto


def _raw_scores(graph: Graph, model: TableEstimator) -> Value:
    """Scores on the link scale, of shape (rows, outputs)."""
    parts, outputs = model.model_, len(model.model_.base)
    features = Features(graph, model.schema_, parts.derived)
    # Not Add: onnxruntime drops the addition of a constant that is zero as a float32.
    raw = graph("Sum", forest_scores(features, parts.forest), parts.base)
    if parts.smoother is not None:
        raw = graph("Add", raw, smoother_scores(features, parts.smoother))
    if parts.floor:
        raw = _floored(graph, raw, parts)
    for role, feature in model.offset_columns_.features(model.schema_).items():
        values = features.value(feature)
        term = graph("Log", values) if role == "exposure" else values
        raw = graph("Add", raw, graph("Unsqueeze", term, [1]))
    if not model.uses_offset_:
        return raw
    shape = [outputs] if outputs > 1 else []
    offset = graph.input(graph.claim("offset"), np.float64, *shape, about="added on the link scale")
    return graph("Add", raw, offset if shape else graph("Unsqueeze", offset, [1]))


def _floored(graph: Graph, raw: Value, model: TableModel) -> Value:
    """Scores that give the same probabilities as `TableModel.floored`."""

    def log_mixed(scores: Value, base: Array) -> Value:
        chances = _inverse_link(graph, scores, model.link, len(base))
        least = model.floor * INVERSE[model.link](base[:, None])[:, 0]
        return graph("Log", graph("Sum", graph("Mul", chances, 1 - model.floor), least))

    if model.link == "softmax":
        return log_mixed(raw, model.base)
    return graph("Sub", log_mixed(raw, model.base), log_mixed(graph("Neg", raw), -model.base))


def _inverse_link(graph: Graph, raw: Value, link: str, outputs: int) -> Value:
    match link:
        case "identity":
            return raw
        case "sorted":
            return graph.node("TopK", [raw, [outputs]], outputs=2, largest=0).output[0]
        case "log":
            return graph("Exp", raw)
        case "logit":  # not Sigmoid, which runtimes approximate
            return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", raw)), 1.0))
        case "softmax":
            return graph("Softmax", raw)
    raise ValueError(f"The link {link!r} cannot be exported to ONNX.")


def _classify(graph: Graph, raw: Value, link: str, outputs: int, classes: Array) -> None:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind not in "biuf":
        labels = np.array([spell(label) for label in classes], object)
    if link == "logit" and outputs > 1:
        chosen = graph("Cast", graph("Greater", raw, 0.0), to=INT64)
        graph.output("label", chosen, np.int64, outputs, about="0 or 1 for each label")
    else:
        if outputs == 1:  # of equal scores the first wins, as in `predict`
            raw = graph("Concat", graph("Neg", raw), raw, axis=1)
        chosen = graph("Gather", labels, graph("ArgMax", raw, axis=1, keepdims=0))
        graph.output("label", chosen, labels.dtype, about="the likeliest class")
    chances = _inverse_link(graph, raw, link, outputs)
    graph.output("probabilities", chances, np.float64, len(classes), about="a column a class")
    graph.model.metadata_props.add(key="classes", value=json.dumps(labels.tolist()))
