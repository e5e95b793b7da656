"""The trend past the training period, in ONNX operators."""

import numpy as np

from stagewise.export.features import Features
from stagewise.export.graph import Value
from stagewise.export.trees import forest_scores
from stagewise.models.trend import Trend


def trend_scores(features: Features, trend: Trend) -> Value:
    """Doubles of shape (rows, outputs)."""
    graph = features.graph
    period = trend.period
    distance = graph("Div", graph("Sub", features.value(period.feature), period.end), period.length)
    lines = forest_scores(features, trend.lines)
    level = graph("Gather", lines, 0, axis=1)
    slope = graph("Gather", lines, 1, axis=1)
    line = graph("Add", level, graph("Mul", slope, graph.clip(distance, 0.0, trend.reach)))
    # Greater is false for a missing time.
    later = graph("Where", graph("Greater", distance, 0.0), line, np.zeros(1))
    return graph("Mul", graph("Unsqueeze", later, [1]), trend.loadings)
