"""`stagewise drift`."""

from stagewise.cli.flags import Data, Model
from stagewise.cli.terminal import print_table
from stagewise.io.options import ReadOptions

_HEADINGS = ("Column", "Score", "Shift", "Importance", "Missing", "In the fit", "Outside")


def command(model: Model, data: Data, options: ReadOptions) -> None:
    """Rank a model's columns by how far a table has moved from the training rows, times their importance."""
    from stagewise.checks.drift import drift_table
    from stagewise.cli.applying import feature_batches
    from stagewise.cli.expected import load_predictor
    from stagewise.cli.opening import open_for
    from stagewise.estimators.base import TableEstimator

    fitted, expected = load_predictor(model)
    if not isinstance(fitted, TableEstimator):
        raise ValueError(
            f"drift needs summaries of the training rows, and a {type(fitted).__name__} has none."
        )
    monitor = fitted.predictor().drift_monitor()
    file = open_for(expected, data, options)
    batches = (expected.schema.encode(X) for X, _ in feature_batches(expected, file))
    table = drift_table(monitor, fitted.feature_importances_, batches)
    lines = []
    for row in table.to_pylist():
        name, score, shift, *shares = row.values()
        lines.append((name, f"{score:.3f}", f"{shift:.3f}", *(f"{share:.1%}" for share in shares)))
    print_table(_HEADINGS, lines)
