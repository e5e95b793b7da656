"""The scores of a model and of each kind of component, in ONNX operators."""

from functools import singledispatch

import numpy as np

from stagewise.export.additive import additive_scores
from stagewise.export.features import Features
from stagewise.export.graph import Graph, Value
from stagewise.export.links import inverse_link
from stagewise.export.smoother import smoother_scores
from stagewise.export.trees import forest_scores
from stagewise.export.trend import trend_scores
from stagewise.losses.links import INVERSE
from stagewise.models.additive import AdditiveTerms
from stagewise.models.component import Component
from stagewise.models.floor import ProbabilityFloor
from stagewise.models.model import Model
from stagewise.models.smoother import KernelSmoother
from stagewise.models.submodel import Submodel
from stagewise.models.trees import TreeComponent
from stagewise.models.trend import Trend
from stagewise.runtime.arrays import Array


@singledispatch
def scores_of(component: Component, features: Features) -> Value:
    """Doubles of shape (rows, outputs). Register a function here for each kind of component."""
    raise ValueError(f"The model has a {type(component).__name__}, which cannot be exported to ONNX.")


@scores_of.register
def _trees(component: TreeComponent, features: Features) -> Value:
    return forest_scores(features, component.forest)


@scores_of.register
def _smoother(component: KernelSmoother, features: Features) -> Value:
    return smoother_scores(features, component)


@scores_of.register
def _submodel(component: Submodel, features: Features) -> Value:
    own = model_scores(component.model, features.with_derived(component.model.derived))
    return features.graph("MatMul", own, np.eye(component.outputs)[component.own_outputs])


@scores_of.register
def _additive(component: AdditiveTerms, features: Features) -> Value:
    return additive_scores(features, component)


@scores_of.register
def _trend(component: Trend, features: Features) -> Value:
    return trend_scores(features, component)


def model_scores(model: Model, features: Features) -> Value:
    """What `Model.raw` gives, of shape (rows, outputs). `features` must have the model's derived ones."""
    graph = features.graph
    # Not Add: onnxruntime drops the addition of a constant that is zero as a float32.
    raw = graph("Sum", *(scores_of(component, features) for component in model.components), model.base)
    return raw if model.floor is None else _floored(graph, raw, model.floor, model.base)


def _floored(graph: Graph, raw: Value, floor: ProbabilityFloor, base: Array) -> Value:
    """Scores that give the same probabilities as the floor's."""
    link = "softmax" if floor.exclusive else "logit"

    def log_mixed(scores: Value, base: Array) -> Value:
        chances = inverse_link(graph, scores, link, len(base))
        least = floor.weight * INVERSE[link](base[:, None])[:, 0]
        return graph("Log", graph("Sum", graph("Mul", chances, 1 - floor.weight), least))

    if floor.exclusive:
        return log_mixed(raw, base)
    return graph("Sub", log_mixed(raw, base), log_mixed(graph("Neg", raw), -base))
