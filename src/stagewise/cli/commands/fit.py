"""`stagewise fit`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.flags import (
    Data,
    Entry,
    Event,
    Exposure,
    Offset,
    Query,
    Upper,
    check_no_table,
    check_output,
    column,
    find_columns,
)
from stagewise.cli.terminal import progress, say
from stagewise.io.options import ReadOptions

if TYPE_CHECKING:
    from stagewise.cli.labelled import Batch
    from stagewise.cli.roles import Roles
    from stagewise.cli.settings import Settings
    from stagewise.cli.training import Training
    from stagewise.estimators.base import TableEstimator
    from stagewise.io.files import TableFile


class TaskChoice(StrEnum):
    regression = "regression"
    classification = "classification"
    survival = "survival"
    ranking = "ranking"


def _flag(metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **limits)


def command(
    data: Data,
    target: Annotated[list[str], column("The column to predict. Repeatable.", "--target", "-t")],
    options: ReadOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The model file. By default, NAME.model in this folder."),
    ] = None,
    task: Annotated[
        TaskChoice | None, typer.Option(help="By default, chosen from the target's values.")
    ] = None,
    drop: Annotated[list[str] | None, column("A column to ignore. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, column("Read this column as a category. Repeatable.")] = None,
    numeric: Annotated[list[str] | None, column("Read this column as numbers. Repeatable.")] = None,
    weight: Annotated[str | None, column("The weight of each row.")] = None,
    offset: Offset = None,
    exposure: Exposure = None,
    event: Event = None,
    upper: Upper = None,
    entry: Entry = None,
    query: Query = None,
    cutoff: Annotated[int | None, _flag("K", "Ranking: the k of NDCG@k. By default, 10.", min=1)] = None,
    gain: Annotated[str | None, _flag("NAME", "Ranking: exponential, 2**label - 1, or linear.")] = None,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Leave out rows with no target.")
    ] = False,
    loss: Annotated[
        str | None,
        _flag("NAME", "squared_error, absolute_error, huber, quantile, poisson, gamma, tweedie, cox or aft."),
    ] = None,
    quantile: Annotated[list[str] | None, _flag("LEVEL", "Predict these quantiles, such as 0.1,0.9.")] = None,
    class_weight: Annotated[
        list[str] | None, _flag("LABEL=WEIGHT", "A class's weight, or the word balanced. Repeatable.")
    ] = None,
    threshold: Annotated[
        str | None,
        _flag(
            "P|SCORE", "Of two classes, predict the second above this probability; or a score, such as f1."
        ),
    ] = None,
    monotone: Annotated[
        list[str] | None, _flag("COLUMN=up|down", "Predictions only rise, or only fall, with it. Repeatable.")
    ] = None,
    interactions: Annotated[
        list[str] | None, _flag("COLUMN,...", "Columns that may interact; or pairwise, or none. Repeatable.")
    ] = None,
    folds: Annotated[int | None, _flag("N", "The number of folds.", min=2, max=1000)] = None,
    group: Annotated[str | None, column("Rows with the same value stay in one fold.")] = None,
    time: Annotated[str | None, column("Validate on later rows only, in the order of this column.")] = None,
    validation: Annotated[Path | None, _flag("FILE", "Stop on this table, in place of folds.")] = None,
    scoring: Annotated[str | None, _flag("NAME", "A scikit-learn score to stop on, such as roc_auc.")] = None,
    time_limit: Annotated[float | None, _flag("SECONDS", "Stop the fit after this long.")] = None,
    additive: Annotated[
        bool, typer.Option("--additive", help="Fit a sum of terms that a person can read.")
    ] = False,
    pairs: Annotated[
        int | None,
        _flag("N", "With --additive: the most pairs of columns. By default, all that help.", min=0),
    ] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Save one small tree ensemble that imitates the model.")
    ] = False,
    checkpoint: Annotated[Path | None, _flag("FILE", "Keep progress here, and resume from it.")] = None,
    scheduler: Annotated[str | None, _flag("ADDRESS", "Read and fit on this Dask cluster.")] = None,
    seed: Annotated[int, _flag("N", "The seed of all random choices.", min=0, max=2**32 - 1)] = 0,
    threads: Annotated[int | None, _flag("N", "By default, one for each available core.", min=1)] = None,
) -> None:
    """Fit the default model, or an additive one, to a table, and save it."""
    from stagewise.cli.roles import Roles
    from stagewise.cli.settings import Settings, read_threshold
    from stagewise.cli.summary import describe, summarize
    from stagewise.cli.training import load_validation
    from stagewise.io.files import TableFile

    plain = {"scoring": scoring, "time_limit": time_limit, "random_state": seed, "n_jobs": threads}
    if pairs is not None and not additive:
        raise ValueError("--pairs needs --additive.")
    if additive and (compact or scheduler):
        raise ValueError(
            "An additive model is small, and fitted on one machine: not --compact or --scheduler."
        )
    plain["pairs"] = pairs
    plain["threshold"] = read_threshold(threshold)
    plain |= {"k": cutoff, "gain": gain}
    settings = Settings(
        loss, quantile, class_weight, monotone, interactions, folds, bool(exposure), plain, additive
    )
    if validation and (folds or group or time):
        raise ValueError(
            "--validation takes the place of folds, so --folds, --group and --time do not apply."
        )
    if scheduler and (time or compact):
        raise ValueError("--time and --compact need all rows on one machine, so not --scheduler.")
    file = TableFile(data, options)
    validation_file = validation and TableFile(validation, options)
    output = output or _default_output(data)
    _check_outputs(output, checkpoint, [*file.paths, *(validation_file.paths if validation_file else ())])
    singles = {"weight": weight, "group": group, "time": time, "offset": offset, "exposure": exposure}
    events = {"event": event, "upper": upper, "entry": entry}
    singles |= events
    calls = {f"--{role}": "survival" for role, name in events.items() if name}
    singles |= {"query": query, "group": group or query}
    ranking = {"--query": query, "--cutoff": cutoff, "--gain": gain}
    calls |= {flag: "ranking" for flag, value in ranking.items() if value}
    named: dict[str, Any] = {role: file.find(name)[0] for role, name in singles.items() if name}
    roles = Roles(
        find_columns(file, target),
        settings.task(task and task.value, calls),
        drop=find_columns(file, drop),
        kinds=_declared(file, categorical, numeric),
        skip_unlabelled=skip_unlabelled,
        **named,
    )
    with _loaded(file, roles, scheduler, threads) as training:
        describe(training.reading, settings.loss_name, chosen=roles.task is None)
        eval_set = load_validation(training, validation_file) if validation_file else None
        model = _fit(training, settings, eval_set, checkpoint)
        saved = model.compact(training.X) if compact else model
        saved.source_ = model.source_ = training.reading.source
        saved.schema_ = saved.schema_.with_cleaning(training.reading.cleaning)
        saved.save(output)
        summarize(model, training, eval_set)
    say()
    if compact:
        say(f"The scores are the blend's. The compact model imitates it in {saved.n_estimators_:,} rounds.")
    say(f"Saved the model to {output}")


def _default_output(data: Path) -> Path:
    from stagewise.io.paths import split_suffix

    if not data.exists():  # a glob
        return Path("stagewise.model")
    name = data.resolve().name if data.is_dir() else data.name[: -len("".join(split_suffix(data))) or None]
    return Path(f"{name}.model")


def _check_outputs(output: Path, checkpoint: Path | None, inputs: list[Path]) -> None:
    for path in output, checkpoint:
        check_output(path, *inputs)
    check_no_table(output)
    if checkpoint is not None and checkpoint.resolve() == output.resolve():
        raise ValueError("--checkpoint and --output must name different files.")


def _declared(file: "TableFile", categorical: list[str] | None, numeric: list[str] | None) -> dict[str, str]:
    kinds = dict.fromkeys(find_columns(file, categorical), "category")
    for name in find_columns(file, numeric):
        if kinds.setdefault(name, "number") != "number":
            raise ValueError(f"Column {name!r} cannot be both --categorical and --numeric.")
    return kinds


@contextmanager
def _loaded(
    file: "TableFile", roles: "Roles", scheduler: str | None, threads: int | None
) -> Iterator["Training"]:
    import pyarrow as pa

    from stagewise.cli.training import load_training

    if scheduler is None:
        pa.set_cpu_count(threads or pa.cpu_count())
        yield load_training(file, roles)
    else:
        from stagewise.cli.cluster import training_on

        with training_on(scheduler, file, roles) as training:
            yield training


def _fit(
    training: "Training", settings: "Settings", eval_set: "Batch | None", checkpoint: Path | None
) -> "TableEstimator":
    arguments = training.X, training.y, training.sample_weight, training.groups
    validation: dict[str, Any] = {}
    if eval_set is not None:
        validation["eval_set"] = eval_set.X, eval_set.y, eval_set.weight, eval_set.offset
        if eval_set.groups is not None:
            validation["eval_groups"] = eval_set.groups
    with progress() as callback:
        return settings.estimator(training.reading).fit(
            *arguments, **validation, callbacks=callback, checkpoint=checkpoint
        )
