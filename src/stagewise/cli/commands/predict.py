"""`stagewise predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stagewise.cli.flags import Data, Exposure, Model, Offset, Query, check_output, column, find_columns
from stagewise.cli.terminal import tell
from stagewise.io.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from stagewise.cli.answers import Answers
    from stagewise.io.files import TableFile


def command(
    model: Model,
    data: Data,
    options: ReadOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .csv, .parquet, .jsonl or .xlsx file. By default, CSV is printed."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, column("Copy this column to the output. Repeatable.", "--keep", "--id")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="COVERAGE", help="Add intervals, or sets of classes, such as 0.9 for 90%."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each column's Shapley value, on the link scale.")
    ] = False,
    reasons: Annotated[
        int, typer.Option(metavar="N", help="Add each row's N strongest reasons, in words.", min=0)
    ] = 0,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME,...", help="Survival: add the chance of no event by these times."),
    ] = None,
    query: Query = None,
    offset: Offset = None,
    exposure: Exposure = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="By default, as in the fit.", min=1)
    ] = None,
) -> None:
    """Write a prediction for each row of a table, in order."""
    import pyarrow as pa

    from stagewise.cli.answers import Explaining
    from stagewise.cli.expected import load_predictor
    from stagewise.cli.opening import open_for
    from stagewise.cli.tasks.ranking import column_to_rank_by, with_ranks
    from stagewise.cli.tasks.survival import answers_for
    from stagewise.inference.saved import load_to_predict
    from stagewise.io.writing import check_format, write_batches

    if output is not None:
        check_format(output)
    fitted, expected = load_predictor(model, offset, exposure, load_to_predict)
    if threads is not None:
        pa.set_cpu_count(threads)
        if hasattr(fitted, "n_jobs"):
            fitted.n_jobs = threads
    answers = answers_for(fitted, expected, interval, Explaining(explain, reasons), at)
    file = open_for(expected, data, options, keep_empty=True)
    check_output(output, model, *file.paths)
    carried = find_columns(file, keep)
    if query := column_to_rank_by(fitted, expected, file, query):
        batches = with_ranks(_batches(answers, file, [*carried, query]), query, keep_query=query in carried)
    else:
        batches = _batches(answers, file, carried)
    write_batches(output, batches)
    if output is not None:
        tell(f"Wrote {answers.rows:,} prediction(s) to {output}")


def _batches(answers: "Answers", file: "TableFile", carried: list[str]) -> Iterator["pa.Table"]:
    import pyarrow as pa

    from stagewise.cli.applying import feature_batches, offset_roles
    from stagewise.cli.roles import Screen
    from stagewise.tables.schema import listing

    roles = offset_roles(answers.expected, file)
    screen = Screen(roles)
    for X, raw in feature_batches(answers.expected, file, carried, roles.numbers):
        offset = None
        if roles.numbers:
            screen.keep(parsed := file.convert(raw.select(list(roles.numbers))))
            screen.finish()
            offset = roles.offsets(parsed)
        for start in range(0, len(raw), answers.step):
            rows = slice(start, start + answers.step)
            columns = answers.columns(X[rows], None if offset is None else offset[rows])
            if clashes := [name for name in carried if name in columns]:
                raise ValueError(f"Cannot keep {listing(clashes)}: the output has a column of that name.")
            yield pa.table({name: raw[name][rows] for name in carried} | columns)
