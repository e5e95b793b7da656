"""`stagewise evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.flags import Data, Model, column
from stagewise.tables.options import ReadOptions, note

if TYPE_CHECKING:
    from stagewise.runtime.arrays import Array
    from stagewise.tables.files import TableFile


def command(
    model: Model,
    data: Data,
    options: ReadOptions,
    target: Annotated[
        str | None, column("The true values. By default, as in the fit.", "--target", "-t")
    ] = None,
    weight: Annotated[str | None, column("The weight of each row. By default, as in the fit.")] = None,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Leave out rows with no target.")
    ] = False,
) -> None:
    """Score a saved model on a labelled table."""
    from stagewise.cli.applying import load_predictor, open_for, remembered
    from stagewise.cli.scores import print_scores

    fitted = load_predictor(model)
    file = open_for(fitted, data, options)
    target = target or remembered(fitted, "target", str)
    if target is None:
        raise ValueError(f"{model} was saved from Python and does not name its target. Pass --target.")
    if weight is not None:
        (weight,) = file.find(weight)
    elif (usual := remembered(fitted, "weight", str)) is not None:
        try:
            (weight,) = file.find(usual)
        except ValueError:
            note(f"{data} lacks the fit's weight column {usual!r}, so all rows count equally.")
    print_scores(
        "Score", fitted, *labelled_predictions(fitted, file, file.find(target)[0], weight, skip_unlabelled)
    )


def labelled_predictions(
    model: Any, file: "TableFile", target: str, weight: str | None, skip: bool
) -> tuple["Array", "Array", "Array | None"]:
    """The targets, the predicted values or probabilities, and the weights."""
    import numpy as np
    import pyarrow as pa

    from stagewise.cli.applying import feature_batches, kind_to_read
    from stagewise.cli.training import labelled_rows, weights
    from stagewise.tables.levels import LevelMatcher
    from stagewise.tables.schema import Column, as_vector

    classes = getattr(model, "classes_", None)
    labels = Column(target, "number")
    if classes is not None:
        flags = isinstance(classes[0], bool | np.bool_)
        labels = Column(target, "boolean") if flags else Column(target, "category", tuple(classes.tolist()))
    kinds: dict[str, str | None] = {target: kind_to_read(labels)}
    if weight is not None:
        kinds[weight] = "number"
    truths: list[pa.Table] = []
    guesses = []
    for X, raw in feature_batches(model, file, parsed=kinds):
        if not truths and model.predict(X[:1]).ndim == 2 and getattr(model, "loss", None) != "quantile":
            raise ValueError("The model has several targets, and evaluate scores one. Score it in Python.")
        truths.append(file.convert(raw.select(list(kinds))))
        guesses.append(model.predict(X) if classes is None else model.predict_proba(X))
    table = pa.concat_tables(truths)
    rows = labelled_rows(table[target], target, skip, labels.levels)
    table, predicted = table.filter(rows), np.concatenate(guesses)[rows]
    y = table[target]
    if labels.levels and isinstance(labels.levels[0], str):
        y = LevelMatcher(labels).match(y)
    elif kinds[target] == "category":
        y = y.cast(pa.int64())
    return as_vector(y), predicted, weights(table, weight)
