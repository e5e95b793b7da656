"""What the `smooth`, `density` and `denoise` commands share: picking columns, and writing the results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stagewise.cli.flags import check_output
from stagewise.cli.terminal import tell
from stagewise.io.options import ReadOptions
from stagewise.runtime.extras import require
from stagewise.runtime.files import replacing

if TYPE_CHECKING:
    import pyarrow as pa

    from stagewise.runtime.arrays import Array

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="A .csv, .parquet, .jsonl or .xlsx file. By default, CSV is printed."
    ),
]
Picture = Annotated[
    Path | None, typer.Option("--plot", help="Also draw a picture: a .png, .svg or .pdf file.")
]
Bandwidth = Annotated[float | None, typer.Option(help="The kernel's deviation, in the units of x.")]
MOST_GRID = 10**7  # points; about half a gigabyte of CSV


class CurveJob:
    """One input table, with outputs that are checked before any work is done."""

    def __init__(self, data: Path, options: ReadOptions, output: Path | None, picture: Path | None) -> None:
        from stagewise.io.files import read_table
        from stagewise.io.paths import find_files
        from stagewise.io.writing import check_format

        if output is not None:
            check_format(output)
        if picture is not None:
            if picture.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise ValueError(f"Cannot draw {picture}: end its name in .png, .svg or .pdf.")
            require("matplotlib", "report")
        for path in (output, picture):
            check_output(path, *find_files(data))
        self.table = read_table(data, options)
        self.output = output
        self.picture = picture

    def pick(self, flag: str, given: str | None, times: bool, others: Sequence[str | None] = ()) -> str:
        """The column that a flag names, or else the one called as the flag is, or else the only candidate."""
        from stagewise.tables.schema import listing

        names = self.table.column_names
        usable = self.usable(times, others)
        wanted = given if given is not None else flag.lstrip("-")
        candidates = usable if given is None else names
        found = [name for name in candidates if name.casefold() == wanted.casefold()]
        if wanted in found:
            found = [wanted]
        elif not found and given is None:
            found = usable
        if len(found) != 1:
            if given is not None:
                cause = f"There is no column {given!r}."
            elif usable:
                cause = f"Name a column with {flag}."
            else:
                cause = f"No column of numbers is left for {flag}."
            raise ValueError(f"{cause} The columns are {listing(names)}.")
        if found[0] not in self.usable(times):
            raise ValueError(f"Column {found[0]!r} does not hold numbers.")
        return found[0]

    def usable(self, times: bool, others: Sequence[str | None] = ()) -> list[str]:
        """The columns of numbers, and if `times`, of dates and durations."""
        from pyarrow import types

        kinds = [types.is_integer, types.is_floating, types.is_decimal, types.is_boolean]
        kinds += [types.is_timestamp, types.is_date, types.is_duration] if times else []
        fields = [field for field in self.table.schema if field.name not in others]
        return [field.name for field in fields if any(kind(field.type) for kind in kinds)]

    def pair(self, x: str | None, y: str | None, weight: str | None = None) -> tuple[str, str]:
        """Of two columns that nothing tells apart, the first is x."""
        rest = self.usable(True, [weight])
        if x is None and y is None and len(rest) == 2 and not {"x", "y"} & {name.casefold() for name in rest}:
            x, y = rest if rest[1] in self.usable(False) else rest[::-1]
        if y is not None or "y" in map(str.casefold, rest):
            y = self.pick("--y", y, False, [x, weight])
        x = self.pick("--x", x, True, [y, weight])
        return x, self.pick("--y", y, False, [x, weight])

    def numbers(self, name: str) -> "Array":
        """A column as floats, with NaN for missing and seconds for times."""
        import numpy as np

        from stagewise.tables.schema import Schema

        column = self.table.select([name])
        values = np.asarray(Schema.infer(column).encode(column)[:, 0], float)
        if np.isinf(values).any():
            raise ValueError(f"Column {name!r} is infinite in row {np.isinf(values).argmax() + 1:,}.")
        return values

    def complete(self, columns: dict[str, "Array"]) -> "Array":
        """Which rows have a value in every column. Says how many do not."""
        import numpy as np

        present = ~np.any([np.isnan(values) for values in columns.values()], axis=0)
        names = " or ".join(map(repr, columns))
        if not present.any():
            raise ValueError(f"Every row lacks {names}.")
        if not present.all():
            tell(f"Note: {np.count_nonzero(~present):,} row(s) lack {names}, and are left out of the fit.")
        return present

    def finish(
        self, kept: "pa.Table | None", results: Iterable[tuple[str, "Array"]], *panels: Callable[[Any], Any]
    ) -> None:
        """Write the kept columns and the results, and draw each panel. A failure changes neither file."""
        import pyarrow as pa

        from stagewise.io.writing import write_table

        columns = {} if kept is None else dict(zip(kept.column_names, kept.columns, strict=True))
        for name, values in results:
            while name.casefold() in map(str.casefold, columns):
                name += "_"
            columns[name] = pa.array(values, from_pandas=True)
        with ExitStack() as stack:
            if self.picture is not None:
                figure = require("matplotlib.figure", "report").Figure((10, 4.5), 120, layout="constrained")
                for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
                    panel(ax)
                figure.savefig(
                    stack.enter_context(replacing(self.picture)), format=self.picture.suffix[1:].lower()
                )
            write_table(self.output, pa.table(columns))
        for path in filter(None, (self.output, self.picture)):
            tell(f"Wrote {path}")
