"""The outputs of the graph, for each kind of task."""

import json
from functools import singledispatch

import numpy as np

from stagewise.export.graph import INT64, Graph, Value
from stagewise.export.links import inverse_link
from stagewise.tables.values import spell
from stagewise.tasks.base import Task
from stagewise.tasks.classification import Classes, Labels


@singledispatch
def add_outputs(task: Task, graph: Graph, raw: Value, outputs: int) -> None:
    """Declare the graph's outputs, given scores of shape (rows, outputs). By default there is one."""
    values = inverse_link(graph, raw, task.link, outputs)
    if outputs == 1:
        graph.output("prediction", graph("Squeeze", values, [1]), np.float64, about="the prediction")
    else:
        graph.output("prediction", values, np.float64, outputs, about="a column a target or quantile")


@add_outputs.register
def _classes(task: Classes, graph: Graph, raw: Value, outputs: int) -> None:
    labels = np.array(task.classes.tolist()) if task.classes.dtype == object else task.classes
    if labels.dtype.kind not in "biuf":
        labels = np.array([spell(label) for label in task.classes], object)
    if outputs == 1:  # of equal scores the first wins, as in `predict`
        raw = graph("Concat", graph("Neg", raw), raw, axis=1)
    chances = inverse_link(graph, raw, task.link, outputs)
    if task.threshold is None:
        numbers = graph("ArgMax", raw, axis=1, keepdims=0)
        about = "the likeliest class"
    else:
        second = graph("Gather", chances, np.array(1, np.int64), axis=1)
        numbers = graph("Cast", graph("Greater", second, task.threshold), to=INT64)
        about = f"the second class if its probability is above {task.threshold}"
        graph.model.metadata_props.add(key="threshold", value=str(task.threshold))
    graph.output("label", graph("Gather", labels, numbers), labels.dtype, about=about)
    _add_probabilities(graph, chances, labels.tolist())


@add_outputs.register
def _labels(task: Labels, graph: Graph, raw: Value, outputs: int) -> None:
    chosen = graph("Cast", graph("Greater", raw, 0.0), to=INT64)
    graph.output("label", chosen, np.int64, outputs, about="0 or 1 for each label")
    _add_probabilities(graph, inverse_link(graph, raw, task.link, outputs), task.classes.tolist())


def _add_probabilities(graph: Graph, chances: Value, labels: list[object]) -> None:
    graph.output("probabilities", chances, np.float64, len(labels), about="a column a class")
    graph.model.metadata_props.add(key="classes", value=json.dumps(labels))
