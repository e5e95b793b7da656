"""`stagewise fit`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stagewise
from stagewise.cli.flags import Data, check_output, column, find_columns
from stagewise.cli.terminal import print_table, progress, say
from stagewise.tables.options import ReadOptions, note

if TYPE_CHECKING:
    from stagewise.cli.training import Training

_MOST_LINES = 100
_STRONGEST = 10


class Task(StrEnum):
    regression = "regression"
    classification = "classification"


def command(
    data: Data,
    target: Annotated[str, column("The column to predict.", "--target", "-t")],
    options: ReadOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The model file. By default, NAME.model in this folder."),
    ] = None,
    task: Annotated[Task | None, typer.Option(help="By default, chosen from the target's values.")] = None,
    drop: Annotated[list[str] | None, column("A column to ignore. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, column("Read this column as a category. Repeatable.")] = None,
    numeric: Annotated[list[str] | None, column("Read this column as numbers. Repeatable.")] = None,
    weight: Annotated[str | None, column("The weight of each row.")] = None,
    group: Annotated[str | None, column("Rows with the same value stay in one fold.")] = None,
    time: Annotated[str | None, column("Validate on later rows only, in the order of this column.")] = None,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Leave out rows with no target.")
    ] = False,
    scoring: Annotated[
        str | None, typer.Option(help="A scikit-learn score to stop on, such as roc_auc.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop the fit after this long.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The seed of all random choices.")] = 0,
    threads: Annotated[
        int | None, typer.Option(min=1, help="By default, one for each available core.")
    ] = None,
) -> None:
    """Fit the default model to a table, and save it."""
    import pyarrow as pa

    from stagewise.cli.training import Roles, load_training
    from stagewise.tables.files import TableFile

    pa.set_cpu_count(threads or pa.cpu_count())
    file = TableFile(data, options)
    output = output or _default_output(data)
    check_output(output, *file.paths)
    weight, group, time = (file.find(name)[0] if name else None for name in (weight, group, time))
    kinds = dict.fromkeys(find_columns(file, categorical), "category")
    for name in find_columns(file, numeric):
        if kinds.setdefault(name, "number") != "number":
            raise ValueError(f"Column {name!r} cannot be both --categorical and --numeric.")
    roles = Roles(
        file.find(target)[0], task, weight, group, time, find_columns(file, drop), kinds, skip_unlabelled
    )
    training = load_training(file, roles)
    describe(training, chosen=task is None)
    model = fit_model(training, scoring=scoring, time_limit=time_limit, random_state=seed, n_jobs=threads)
    model.save(output)
    summarize(model, training)
    say()
    say(f"Saved the model to {output}")


def _default_output(data: Path) -> Path:
    from stagewise.tables.formats import split_suffix

    if not data.exists():  # a glob
        return Path("stagewise.model")
    name = data.resolve().name if data.is_dir() else data.name[: -len("".join(split_suffix(data))) or None]
    return Path(f"{name}.model")


def describe(training: "Training", chosen: bool) -> None:
    """Print how each column was read, and the task."""
    say(f"Read {len(training.y):,} rows and {len(training.readings):,} columns.")
    shown = list(training.readings.items())
    if len(shown) > _MOST_LINES:
        shown = [(name, reading) for name, reading in shown if not reading.startswith("number")]
        shown.append((f"{len(training.readings) - len(shown):,} others", "number"))
    print_table(("Column", "Read as"), shown)
    say()
    line = f"Task: {training.task} of {training.source['target']!r}"
    if training.task == "classification":
        line += f", {len(set(training.y.tolist()))} classes"
    other = "regression" if training.task == "classification" else "classification"
    say(line + (f" (--task {other} overrides this)." if chosen and training.y.dtype.kind in "if" else "."))


def fit_model(training: "Training", **parameters: Any) -> Any:
    """Fit the default model with these parameters. Those that are None keep their defaults."""
    from sklearn.model_selection import TimeSeriesSplit

    parameters["categorical_features"] = training.categorical or None
    if training.source["time"] is not None:
        parameters["cv"] = TimeSeriesSplit(5)
    kind = (
        stagewise.StagewiseClassifier if training.task == "classification" else stagewise.StagewiseRegressor
    )
    model = kind(**{name: value for name, value in parameters.items() if value is not None})
    with progress() as callback:
        model.fit(
            training.X, training.y, training.sample_weight, groups=training.groups, callbacks=[callback]
        )
    model.source_ = training.source
    return model


def summarize(model: Any, training: "Training") -> None:
    """Print the members, the out-of-fold scores and the strongest features."""
    from stagewise.cli.scores import print_scores

    for sentence in model.notes_:
        note(sentence)
    members = [(one.name, float(one.weight), one.rounds, float(one.loss)) for one in model.members_]
    print_table(("Member", "Weight", "Rounds", "Loss"), members)
    print_scores("Out of fold", model, training.y, model.oof_prediction_, training.sample_weight)
    ranked = sorted(
        zip(training.X.column_names, model.feature_importances_, strict=True), key=lambda x: -x[1]
    )
    if strongest := [(name, f"{share:.1%}") for name, share in ranked[:_STRONGEST] if share > 0]:
        print_table(("Strongest features", "Importance"), strongest)
