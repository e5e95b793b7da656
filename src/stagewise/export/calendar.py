"""The Gregorian calendar in arithmetic, since ONNX has no dates."""

import numpy as np

from stagewise.export.graph import INT64, Graph, Value
from stagewise.runtime.arrays import Array
from stagewise.tables.zones import CYCLE, DAY, FIRST_CHANGE, REPEATS_FROM, YEAR, offset_table

_DAY = float(DAY)
_DAYS_TO_1970 = 719_468.0  # from 1 March of the year 0
_CYCLE = 146_097.0  # days in 400 years
_DAYS_TO_JANUARY = 306.0  # from 1 March


def local_clock(graph: Graph, seconds: Value, zone: str | None) -> Value:
    """What the zone's clocks read at these instants, as seconds since 1970.

    The graph holds the zone's changes of offset up to the end of one calendar cycle, after which they repeat.
    """
    if zone in (None, "UTC"):
        return seconds
    starts, offsets = offset_table(str(zone), range(FIRST_CHANGE // YEAR, (REPEATS_FROM + CYCLE) // YEAR))
    cycles = graph("Floor", graph("Div", graph("Sub", seconds, float(REPEATS_FROM)), float(CYCLE)))
    in_table = graph("Sub", seconds, graph("Mul", graph("Max", cycles, 0.0), float(CYCLE)))
    position = _last_at_or_before(graph, starts, in_table)
    return graph("Add", seconds, graph("Gather", offsets.astype(np.float64), position))


def _last_at_or_before(graph: Graph, starts: Array, values: Value) -> Value:
    """A binary search, which ONNX lacks. NaN, and a value before all `starts`, give position 0."""
    depth = len(starts).bit_length()
    padded = np.full(2**depth, np.nan)  # no value is at or after NaN
    padded[: len(starts)] = starts
    table = graph.constant(padded)
    position = graph.constant(0)
    for power in reversed(range(depth)):
        ahead = graph("Add", position, 2**power)
        position = graph(
            "Where", graph("GreaterOrEqual", values, graph("Gather", table, ahead)), ahead, position
        )
    return position


def calendar_parts(graph: Graph, seconds: Value) -> dict[str, Value]:
    """Each of `CALENDAR_PARTS`. Years start in March here, so that a leap day is the last of its year.

    Whole numbers stay doubles, which hold them exactly and carry NaN through.
    """

    def quotient(value: Value, divisor: float) -> Value:
        return graph("Floor", graph("Div", value, divisor))

    def remainder(value: Value, divisor: float) -> Value:
        return graph("Sub", value, graph("Mul", quotient(value, divisor), divisor))

    def line(value: Value, slope: float, intercept: float) -> Value:
        return graph("Add", graph("Mul", value, slope), intercept)

    days = quotient(seconds, _DAY)
    in_cycle = line(remainder(graph("Add", days, _DAYS_TO_1970), _CYCLE), 4.0, 3.0)  # in quarter days
    in_century = line(quotient(remainder(in_cycle, _CYCLE), 4.0), 4.0, 3.0)
    in_year = quotient(remainder(in_century, 1461.0), 4.0)
    in_fifths = line(in_year, 5.0, 2.0)  # five months take 153 days
    year = graph("Add", graph("Mul", quotient(in_cycle, _CYCLE), 100.0), quotient(in_century, 1461.0))
    years = np.arange(400)
    march_first = 60.0 + ((years % 4 == 0) & ((years % 100 != 0) | (years == 0)))
    known = graph("Cast", graph("Where", graph("IsNaN", year), 0.0, year), to=INT64)
    day_of_year = graph(
        "Where",
        graph("Less", in_year, _DAYS_TO_JANUARY),
        graph("Add", in_year, graph("Gather", march_first, graph("Clip", known, 0, 399))),
        graph("Sub", in_year, _DAYS_TO_JANUARY - 1),
    )
    return {
        "month": graph("Add", remainder(graph("Add", quotient(in_fifths, 153.0), 2.0), 12.0), 1.0),
        "day": graph("Add", quotient(remainder(in_fifths, 153.0), 5.0), 1.0),
        "weekday": remainder(graph("Add", days, 3.0), 7.0),
        "day_of_year": day_of_year,
        "hour": graph("Div", remainder(seconds, _DAY), 3600.0),
    }
