"""`stagewise evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.flags import (
    Data,
    Entry,
    Event,
    Exposure,
    Model,
    Offset,
    Query,
    Upper,
    column,
    find_columns,
)
from stagewise.io.options import ReadOptions
from stagewise.runtime.notes import note

if TYPE_CHECKING:
    from stagewise.cli.labelled import Batch
    from stagewise.estimators.persistence import Saveable
    from stagewise.runtime.arrays import Array

Targets = Annotated[
    list[str] | None, column("The true values. By default, as in the fit. Repeatable.", "--target", "-t")
]
Weight = Annotated[str | None, column("The weight of each row. By default, as in the fit.")]
Skip = Annotated[bool, typer.Option("--skip-unlabelled", help="Leave out rows with no target.")]


def command(
    model: Model,
    data: Data,
    options: ReadOptions,
    target: Targets = None,
    weight: Weight = None,
    offset: Offset = None,
    exposure: Exposure = None,
    event: Event = None,
    upper: Upper = None,
    entry: Entry = None,
    query: Query = None,
    skip_unlabelled: Skip = False,
) -> None:
    """Score a saved model on a labelled table."""
    from stagewise.cli.expected import load_predictor
    from stagewise.cli.labelled import labelled_batches
    from stagewise.cli.opening import open_for
    from stagewise.cli.scores import (
        counted_rows,
        log_exposures,
        predict_values,
        print_scores,
        scoring_columns,
    )
    from stagewise.cli.tasks.ranking import with_query_column
    from stagewise.cli.tasks.survival import with_event_columns
    from stagewise.inference.assessment import assess, task_of

    fitted, expected = load_predictor(model, offset, exposure)
    expected = with_event_columns(fitted, expected, event, upper, entry)
    expected = with_query_column(fitted, expected, query)
    file = open_for(expected, data, options)
    targets, weight = scoring_columns(expected, file, find_columns(file, target), weight)
    parts = [
        (
            batch.y,
            predict_values(fitted, batch.X, batch.offset),
            batch.weight,
            log_exposures(fitted, batch.X, batch.offset),
            batch.groups,
            _hashes(fitted, batch),
        )
        for batch in labelled_batches(expected, file, targets, weight, skip_unlabelled)
    ]
    *columns, hashes = map(joined, zip(*parts, strict=True))
    scored = assess(fitted, hashes, lambda: counted_rows(fitted, *columns))
    note(scored.about)
    print_scores(
        "Out of fold" if scored.out_of_fold else "Score", task_of(fitted), scored.evaluation, targets
    )


def joined(parts: Any) -> Any:
    """One array from those of the batches, or None if they have none."""
    import numpy as np

    return None if parts[0] is None else np.concatenate(parts)


def _hashes(model: "Saveable", batch: "Batch") -> "Array | None":
    """Those of the rows that count, if the model can recognise its training table."""
    from stagewise.inference.assessment import hashes_for

    if not hasattr(model, "digest_"):
        return None
    rows = slice(None) if batch.weight is None else batch.weight > 0
    return hashes_for(
        model, model.schema_.encode(batch.X)[rows], model.task_.encode(batch.y[rows], "The target")
    )
