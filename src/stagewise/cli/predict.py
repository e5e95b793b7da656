"""`stagewise predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.flags import Data, Model, check_output, column, find_columns
from stagewise.cli.terminal import tell
from stagewise.tables.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

_OUTPUT_CELLS = 2**22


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
) -> None:
    """Write a prediction for each row of a table, in order."""
    from stagewise.cli.applying import feature_batches, load_predictor, open_for
    from stagewise.tables.schema import listing
    from stagewise.tables.writing import check_format, write_batches

    if output is not None:
        check_format(output)
    fitted = load_predictor(model)
    file = open_for(fitted, data, options)
    check_output(output, model, *file.paths)
    carried = find_columns(file, keep)
    step = max(1, _OUTPUT_CELLS // len(getattr(fitted, "classes_", [None])))
    rows = 0

    def batches() -> Iterator["pa.Table"]:
        import pyarrow as pa

        nonlocal rows
        for X, raw in feature_batches(fitted, file, carried):
            for start in range(0, len(raw), step):
                columns = predictions(fitted, X[start : start + step])
                if clashes := [name for name in carried if name in columns]:
                    raise ValueError(f"Cannot keep {listing(clashes)}: the output has a column of that name.")
                yield pa.table({name: raw[name][start : start + step] for name in carried} | columns)
            rows += len(raw)

    write_batches(output, batches())
    if output is not None:
        tell(f"Wrote {rows:,} prediction(s) to {output}")


def predictions(model: Any, X: Any) -> dict[str, Any]:
    """The output's columns, by name."""
    if hasattr(model, "classes_"):
        shares = model.predict_proba(X)
        columns = {
            f"probability_{label}": share for label, share in zip(model.classes_, shares.T, strict=True)
        }
        if model.predict(X[:1]).ndim == 2:  # several labels a row
            chosen = zip(model.classes_, model.predict(X).T, strict=True)
            return {f"prediction_{label}": values for label, values in chosen} | columns
        return {"prediction": model.classes_[shares.argmax(axis=1)], **columns}
    values = model.predict(X)
    if values.ndim == 1:
        return {"prediction": values}
    labels = model.quantile if getattr(model, "loss", None) == "quantile" else range(values.shape[1])
    return {f"prediction_{label}": value for label, value in zip(labels, values.T, strict=True)}
