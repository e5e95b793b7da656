"""`stagewise report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stagewise
from stagewise.cli.commands.evaluate import Skip, Targets, Weight, joined
from stagewise.cli.flags import (
    Entry,
    Event,
    Exposure,
    Model,
    Offset,
    Query,
    Upper,
    check_no_table,
    check_output,
    find_columns,
)
from stagewise.cli.terminal import say
from stagewise.io.options import ReadOptions

if TYPE_CHECKING:
    from stagewise.cli.expected import Expected
    from stagewise.io.files import TableFile


def command(
    model: Model,
    options: ReadOptions,
    data: Annotated[
        Path | None, typer.Argument(help="A labelled table: the training file or new rows. Optional.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The HTML file. By default, NAME.html in this folder."),
    ] = None,
    target: Targets = None,
    weight: Weight = None,
    offset: Offset = None,
    exposure: Exposure = None,
    event: Event = None,
    upper: Upper = None,
    entry: Entry = None,
    query: Query = None,
    skip_unlabelled: Skip = False,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
) -> None:
    """Write a report on a saved model, as one HTML file."""
    from stagewise.cli.expected import load_predictor
    from stagewise.cli.opening import open_for
    from stagewise.cli.tasks.ranking import with_query_column
    from stagewise.cli.tasks.survival import with_event_columns
    from stagewise.export.support import check_table_model

    output = output or Path(f"{model.stem}.html")
    check_output(output, model)
    check_no_table(output)
    fitted, expected = load_predictor(model, offset, exposure)
    check_table_model(fitted, "have a report")
    rows = {}
    if data is not None:
        expected = with_event_columns(fitted, expected, event, upper, entry)
        expected = with_query_column(fitted, expected, query)
        file = open_for(expected, data, options)
        check_output(output, *file.paths)
        rows = _read(expected, file, find_columns(file, target), weight, skip_unlabelled)
    stagewise.write_report(fitted, path=output, title=title, **rows)
    say(f"Wrote the report to {output}")


def _read(
    expected: "Expected", file: "TableFile", targets: list[str], weight: str | None, skip: bool
) -> dict[str, Any]:
    """The arguments of `write_report` that describe the rows."""
    import pyarrow as pa

    from stagewise.cli.labelled import labelled_batches
    from stagewise.cli.scores import scoring_columns

    targets, weight = scoring_columns(expected, file, targets, weight)
    batches = list(labelled_batches(expected, file, targets, weight, skip))
    X = pa.concat_tables([batch.X for batch in batches], promote_options="permissive")
    fields = {"y": "y", "sample_weight": "weight", "offset": "offset", "groups": "groups"}
    rows = {name: joined([getattr(batch, field) for batch in batches]) for name, field in fields.items()}
    return {"X": X, "target_names": targets, **rows}
