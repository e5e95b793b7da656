"""Arguments that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.io.options import ReadOptions
from stagewise.runtime.files import StrPath

if TYPE_CHECKING:
    from stagewise.io.files import TableFile

Data = Annotated[
    Path, typer.Argument(help="A CSV, Parquet, JSON Lines or Excel file, a folder, or a quoted glob.")
]
Model = Annotated[Path, typer.Argument(help="A saved model.")]


def column(help: str, *names: str) -> Any:
    """A flag that names a column."""
    return typer.Option(*names, metavar="COLUMN", help=help)


Offset = Annotated[str | None, column("Added to each row's score, on the link scale.", "--offset")]
Exposure = Annotated[
    str | None, column("Each row's time or size at risk, which multiplies its prediction.", "--exposure")
]


def _read_options(
    separator: Annotated[str | None, typer.Option(help="The character between CSV cells, or tab.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy", help="How to read 01/02/2024.")] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="Text that marks a missing value. Repeatable.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook, if not the first.")] = None,
) -> ReadOptions:
    separator = "\t" if separator in ("tab", r"\t") else separator
    return ReadOptions(separator, decimal, date_order, tuple(missing or ()), encoding or "utf-8-sig", sheet)


def with_read_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags that describe a file in the place of the command's `ReadOptions` parameter."""
    own = dict(inspect.signature(command, eval_str=True).parameters)
    name = next((name for name, parameter in own.items() if parameter.annotation is ReadOptions), None)
    if name is None:
        return command
    del own[name]
    flags = inspect.signature(_read_options).parameters
    parameters = [
        one.replace(kind=inspect.Parameter.KEYWORD_ONLY) for one in (*own.values(), *flags.values())
    ]

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        options = _read_options(**{flag: arguments.pop(flag) for flag in flags})
        command(**arguments, **{name: options})

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def find_columns(file: "TableFile", given: list[str] | None) -> list[str]:
    """The columns that a repeatable flag names. A value that is no column is a list with commas."""
    names = []
    for value in given or ():
        try:
            names += file.find(value)
        except ValueError:
            names += file.find(*value.split(","))
    return list(dict.fromkeys(names))


def check_output(output: StrPath | None, *inputs: StrPath) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of the inputs."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {output}: it is a folder.")
    if path.is_file() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"Cannot write {output}: it is also an input. Choose another name with -o.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {output}: the folder {folder} does not exist.")
    needed = [path] if path.exists() and not path.is_file() else [folder, *filter(Path.exists, [path])]
    if not all(os.access(place, os.W_OK) for place in needed):
        raise PermissionError(f"Cannot write {output}: permission denied.")
