"""How each column was read, as rows of a table."""

from typing import NamedTuple

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.report.rows import Table
from stagewise.report.summaries import common_values, tail_means
from stagewise.runtime.arrays import Array
from stagewise.runtime.text import shortened, spell_number
from stagewise.storage.privacy import MIN_ROWS
from stagewise.tables.columns import Column
from stagewise.tables.values import spell

MOST_COLUMNS = 200  # nobody reads a longer table
_EXAMPLES = 4  # levels that fit in one cell of it
_YEARS = (1000, 2999)  # a range within these may be one of years, which take no thousands separator


class ColumnRow(NamedTuple):
    name: str
    kind: str
    values: str = ""
    missing: str = ""
    importance: str = ""


def describe_columns(model: TableEstimator, table: Table | None, in_file: dict[str, str]) -> list[ColumnRow]:
    """The model's columns in order, or the strongest of too many; then the others of the fit's file."""
    schema = model.schema_
    importances = model.feature_importances_
    readings = []
    for position in np.sort(np.argsort(-importances, kind="stable")[:MOST_COLUMNS]).tolist():
        column = schema.columns[position]
        x = None if table is None else table.feature(schema.first_features[position])
        if column.kind == "category" and not column.levels:  # unused, so every cell reads as missing
            x = None
        missing = "" if x is None else _share(np.isnan(x).mean())
        levels = f", {len(column.levels):,} levels" if column.levels else ""
        kind = in_file.get(column.name) or column.kind + levels
        if column.text is not None:
            kind += ", and text"
            if table is not None:  # a text that is no level still has words, so only an empty one is missing
                missing = _share((table.feature(schema.first_features[position] + 1) == 0).mean())
        readings.append(
            ColumnRow(column.name, kind, _values(column, x), missing, f"{importances[position]:.1%}")
        )
    features = set(schema.names or ())
    others = [ColumnRow(name, kind) for name, kind in in_file.items() if name not in features]
    return readings + others[:MOST_COLUMNS]


def _share(share: float) -> str:
    if not share:
        return "none"
    return "<0.1%" if share < 0.001 else f"{share:.1%}"


def _values(column: Column, x: Array | None) -> str:
    """Common levels, or a range. Without rows, nothing tells which levels are common."""
    if x is None or len(x := x[~np.isnan(x)]) < MIN_ROWS:
        return ""
    if column.kind == "category":
        examples = [shortened(spell(column.levels[int(code)])) for code in common_values(x, _EXAMPLES)]
        return " · ".join(examples + ["…"] * (0 < len(examples) < len(column.levels)))
    if column.kind == "boolean":
        return f"{x.mean():.1%} true"
    if not len(ends := tail_means(x)):
        return ""
    if column.kind == "datetime":
        return " to ".join(np.datetime_as_string(ends.astype("M8[s]"), "D"))
    if column.kind == "number" and _YEARS[0] <= ends[0] and ends[1] <= _YEARS[1]:
        return " to ".join(f"{end:.0f}" for end in ends)
    return " to ".join(map(spell_number, ends)) + " seconds" * (column.kind == "duration")
