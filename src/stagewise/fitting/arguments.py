"""The arguments of `fit`, as the user gave them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import ALONE, Peers


class Pieces:
    """A table that is read a piece at a time, and can be read again. Subclasses define `__iter__`."""

    shape: tuple[int, int]
    times: Array | None = None
    """Each row's time, if the rows have an order that is not among their columns."""

    def __iter__(self) -> Iterator[Any]:
        """Yield the pieces in order, each a table of any kind that `Schema` takes."""
        return iter(())


@dataclass(frozen=True)
class FitArguments:
    """On a cluster these are one worker's rows, and `numbers` are their places in the whole table."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    offset: Any = None
    eval_set: Any = None
    numbers: Array | None = None
    peers: Peers = ALONE
    eval_numbers: Array | None = None


class EvalSet(NamedTuple):
    X: Any
    y: Any
    weight: Any = None
    offset: Any = None
    groups: Any = None
    """Only rankers fill this in."""


def read_eval_set(given: Any) -> EvalSet:
    """Name the parts of an `eval_set`, which may come in a list of one."""
    if isinstance(given, EvalSet):
        return given
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if not isinstance(given, tuple | list) or not 2 <= len(given) <= 4 or isinstance(given[0], tuple):
        raise ValueError("eval_set must be one tuple: (X, y), (X, y, weight) or (X, y, weight, offset).")
    return EvalSet(*given)
