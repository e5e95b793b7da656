"""`stagewise export`."""

from pathlib import Path
from typing import Annotated

import typer

import stagewise
from stagewise.cli.flags import Model, check_no_table, check_output
from stagewise.cli.terminal import print_table, say

_MOST_LINES = 100  # a wide table would flood the terminal


def command(
    model: Model,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The ONNX file. By default, NAME.onnx in this folder."),
    ] = None,
) -> None:
    """Write a saved model as an ONNX graph that takes the table's own columns."""
    from stagewise.export.graph import library

    output = output or Path(f"{model.stem}.onnx")
    check_output(output, model)
    check_no_table(output)
    graph = stagewise.to_onnx(stagewise.load(model), output).graph
    say(f"Wrote {output} ({output.stat().st_size:,} bytes)" if output.is_file() else f"Wrote {output}")
    for title, values in ("Input", graph.input), ("Output", graph.output):
        rows = []
        for value in values[:_MOST_LINES]:
            kind = value.type.tensor_type
            shape = ", ".join(axis.dim_param or str(axis.dim_value) for axis in kind.shape.dim)
            name = library().TensorProto.DataType.Name(kind.elem_type).lower()
            rows.append((value.name, f"{name}[{shape}]", value.doc_string))
        if len(values) > _MOST_LINES:
            rows.append((f"{len(values) - _MOST_LINES:,} others", "", ""))
        print_table((title, "Type", "Holds"), rows)
