"""`stagewise rating`."""

from pathlib import Path
from typing import Annotated

import typer

import stagewise
from stagewise.cli.flags import Model, check_output
from stagewise.cli.terminal import tell


def command(
    model: Model,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .xlsx or .parquet file. By default, CSV is printed."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="ERROR", help="The most that the table may be off, on the link scale."),
    ] = None,
) -> None:
    """Write the rating table of a model from `stagewise fit --additive`."""
    from stagewise.estimators.additive import AdditiveEstimator

    check_output(output, model)
    estimator = stagewise.load(model)
    if not isinstance(estimator, AdditiveEstimator):
        raise ValueError(f"A {type(estimator).__name__} has no rating table. Fit with --additive.")
    rating = estimator.rating_table(tolerance=tolerance)
    rating.write(output)
    rule = "Multiply the factors" if rating.unit == "factor" else "Add the points"
    tell(
        f"Wrote {rating.table.num_rows:,} entries. {rule} that apply to a row: "
        f"the result is within {rating.tolerance:.3g} of the model, on the {estimator.task_.link} scale."
    )
