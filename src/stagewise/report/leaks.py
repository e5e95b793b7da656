"""Finding a column that all but gives the target away."""

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.report.rows import Table
from stagewise.runtime.arrays import Array

_ROWS = 20_000  # a sample bounds the time, and shows a leak as plainly as the whole table
_LEAST_ROWS = 30  # on fewer, chance alone can explain nearly everything
_COLUMNS = 10  # a leaking column is among the model's strongest
_OUTPUTS = 20  # targets or classes tested, to bound the time
# Shares of the variation explained. A cell that straddles two classes costs more than one on a smooth trend.
_OF_NUMBERS = 0.97
_OF_CLASSES = 0.9
_DOMINANT = 0.95  # of the importance: the other columns then hardly matter
_ADVICE = "Check that it is known at the time of prediction, and is not derived from the target."


def leak_notices(model: TableEstimator, table: Table | None) -> list[str]:
    """Test the strongest columns, each alone. Without targets, only the importances can raise a doubt."""
    schema = model.schema_
    importances = model.feature_importances_
    strongest = np.argsort(-importances, kind="stable")[:_COLUMNS].tolist()
    if table is None or table.y is None or table.y.shape[1] < _LEAST_ROWS:
        if schema.width == 1 or (share := importances[strongest[0]]) < _DOMINANT:
            return []
        return [f"Column “{schema.columns[strongest[0]].name}” has {share:.1%} of the importance. {_ADVICE}"]
    rows = table.sample(_ROWS)
    classifier = model.task_.discrete
    targets = [
        _indicators(y) if classifier else np.array([_scaled(y), _ranks(y)])
        for y in model.task_.outcomes(table.y)[:_OUTPUTS, rows]
    ]
    notices = []
    for position in strongest:
        feature = schema.first_features[position]
        cells = _cells(table.feature(feature, rows), bool(schema.level_counts[feature]))
        share = max(_explained(cells, target, pooled=classifier) for target in targets)
        if share >= (_OF_CLASSES if classifier else _OF_NUMBERS):
            notices.append(
                f"Column “{schema.columns[position].name}” all but gives the target away: alone, it explains "
                f"{share:.1%} of the variation in {'the' if len(table.y) == 1 else 'one'} target. {_ADVICE}"
            )
    return notices


def _ranks(values: Array) -> Array:
    """Ties share the lowest of their ranks, and missing values come last."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[inverse]


def _scaled(y: Array) -> Array:
    return y / (np.abs(y).max() or 1)


def _indicators(labels: Array) -> Array:
    commonest = np.argsort(-np.bincount(labels.astype(np.intp)), kind="stable")[:_OUTPUTS]
    return (labels == commonest[:, None]).astype(np.float64)


def _cells(x: Array, category: bool) -> Array:
    """A cell for each level, or for each few neighbouring numbers. A common value has one to itself."""
    ranks = _ranks(x)
    size = 1 if category else int(np.clip(len(x) // 25, 3, 16))
    alone = (np.bincount(ranks)[ranks] >= size) | np.isnan(x)
    return np.where(alone, len(x) + ranks, ranks // size)


def _explained(cells: Array, outputs: Array, pooled: bool) -> float:
    """The R² of predicting each row by the other rows of its cell: of all outputs together, or the best."""
    others = np.bincount(cells)[cells] - 1
    errors = []
    outputs = outputs - outputs.mean(axis=1, keepdims=True)
    for y in outputs:
        errors.append(np.square(y - (np.bincount(cells, y)[cells] - y) / np.maximum(others, 1)).sum())
    left = np.array(errors)
    total = np.square(outputs).sum(axis=1)
    if not np.ptp(outputs, axis=1).all() and not (pooled and np.ptp(outputs, axis=1).any()):
        return 0.0
    return float(1 - (left.sum() / total.sum() if pooled else (left / total).min()))
