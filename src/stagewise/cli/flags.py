"""Arguments that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.io.options import SPACES, ReadOptions
from stagewise.io.paths import TABLE_SUFFIXES, split_suffix
from stagewise.runtime.files import StrPath

if TYPE_CHECKING:
    from stagewise.io.files import TableFile

_SEPARATOR_WORDS = {"tab": "\t", r"\t": "\t", "space": SPACES}
_OWN_SUFFIXES = (".model", ".html", ".htm", ".onnx")

Data = Annotated[
    Path, typer.Argument(help="A CSV, Parquet, JSON Lines or Excel file, a folder, or a quoted glob.")
]
Model = Annotated[Path, typer.Argument(help="A saved model.")]


def column(help: str, *names: str) -> Any:
    """A flag that names a column."""
    return typer.Option(*names, metavar="COLUMN", help=help)


Offset = Annotated[str | None, column("Added to each row's score, on the link scale.", "--offset")]
Query = Annotated[str | None, column("Ranking: the query that each row belongs to.")]
Event = Annotated[
    str | None, column("Survival: 1 if the event came at the target's time, 0 if it had not yet.", "--event")
]
Upper = Annotated[
    str | None, column("Survival: the event came between the target's time and this one, if any.", "--upper")
]
Entry = Annotated[str | None, column("Survival: the time at which a row's observation began.", "--entry")]
Exposure = Annotated[
    str | None, column("Each row's time or size at risk, which multiplies its prediction.", "--exposure")
]


def _read_options(
    separator: Annotated[
        str | None, typer.Option(help="The character between CSV cells, or tab, or space.")
    ] = None,
    header: Annotated[
        int | None, typer.Option(metavar="ROWS", min=0, max=100, help="How many rows hold names; 0 for none.")
    ] = None,
    skip_rows: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="How many lines come before the table.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy", help="How to read 01/02/2024.")] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="Text that marks a missing value. Repeatable.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook, if not the first.")] = None,
) -> ReadOptions:
    return ReadOptions(
        separator=_SEPARATOR_WORDS.get(separator or "", separator),
        decimal=decimal,
        date_order=date_order,
        missing=tuple(missing or ()),
        encoding=encoding,
        sheet=sheet,
        header=header,
        skip_rows=skip_rows,
    )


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


def check_no_table(output: Path | None) -> None:
    """Refuse to put a model, a report or an export in the place of what may be the user's data."""
    if output is None or not output.is_file() or output.suffix.lower() in _OWN_SUFFIXES:
        return
    with output.open("rb") as file:
        start = file.read(64)  # a model names stagewise within this many bytes
    is_text = b"\0" not in start
    is_ours = start.lower().startswith(b"<!doctype html") if is_text else b"stagewise" in start
    suffix, compression = split_suffix(output)
    if start and not is_ours and (is_text or compression or suffix in TABLE_SUFFIXES):
        raise ValueError(f"Cannot write {output}: it exists, and may be a table. Choose another name.")
