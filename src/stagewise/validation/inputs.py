"""Checking what users pass: parameters, weights and other columns beside X."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import ALONE, Peers
from stagewise.tables.schema import as_vector


def check_integer(
    name: str, value: Any, low: int = 1, high: float = math.inf, also: Collection[Any] = ()
) -> Any:
    """Return `value` if it is an integer in [low, high] or one of `also`."""
    if _among(value, also):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be an integer {span}{_or(also)}, not {value!r}.")
    return int(value)


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    zero: bool = False,
    also: Collection[Any] = (),
) -> Any:
    """Return `value` if it is a finite number in (low, high] or one of `also`. `zero` allows `low` too."""
    if _among(value, also):
        return value
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and (low < number <= high or (zero and number == low))):
        span = f"{'at least' if zero else 'above'} {low:g}" + (
            f" and at most {high:g}" if high < math.inf else ""
        )
        raise ValueError(f"{name} must be a number {span}{_or(also)}, not {value!r}.")
    return number


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return the value, or raise if it is none of the choices."""
    if not _among(value, choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def _among(value: Any, choices: Collection[Any]) -> bool:
    return isinstance(value, str | bool | None) and value in choices


def _or(choices: Collection[Any]) -> str:
    return "".join(f" or {choice!r}" for choice in choices)


def seed_of(random_state: Any) -> int:
    """An integer seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_integer("random_state", random_state, 0, 2**62, also=[None]))


def column(name: str, values: Any, rows: int) -> Array:
    """`values` as an array with one entry, or one row, for each row of X."""
    array = as_vector(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one value for each row, but it has shape {array.shape}.")
    if len(array) != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows:,} rows and {name} has {len(array):,}."
        )
    return array


def missing(array: Array) -> Array:
    """A mask of the rows that hold None or NaN."""
    absent = array != array
    if array.dtype == object:
        absent |= np.equal(array, None)  # type: ignore[call-overload]
    return absent if absent.ndim == 1 else absent.any(axis=1)


def finite_numbers(name: str, array: Array) -> Array:
    """`array` as float64, or an error that counts the rows that are not finite numbers."""
    if count := np.count_nonzero(missing(array)):
        raise ValueError(
            f"{name} is missing (NaN) in {count:,} of {len(array):,} rows. Drop or fill those rows."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    try:
        if array.dtype.kind in "Mm":
            raise ValueError("it holds dates or durations")
        numbers = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but {error}.") from None
    if count := np.count_nonzero(~np.isfinite(numbers)):
        raise ValueError(f"{name} contains infinity in {count:,} of {len(array):,} rows.")
    return numbers


def check_weights(sample_weight: Any, rows: int) -> Array | None:
    """Weights as float64, each finite and at least zero; None if none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weight = finite_numbers("sample_weight", column("sample_weight", sample_weight, rows))
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must have one value for each row, but it has shape {weight.shape}.")
    if count := np.count_nonzero(weight < 0):
        raise ValueError(f"sample_weight is negative in {count:,} rows.")
    return weight


def check_offset(offset: Any, rows: int, outputs: int) -> Array:
    """An offset as an array of shape (outputs, rows). A single column applies to every output."""
    values = np.atleast_2d(finite_numbers("offset", column("offset", offset, rows)).T)
    if len(values) not in (1, outputs):
        raise ValueError(
            f"offset has {len(values)} columns, but the model has {outputs} scores for each row."
        )
    return np.broadcast_to(values, (outputs, rows))


def group_numbers(
    name: str, groups: Any, rows: int, kept: Array | None = None, peers: Peers = ALONE
) -> Array:
    """For each row, or each that is `kept`, its group's place among the sorted groups of all workers."""
    keys = column(name, groups, rows)
    keys = keys if kept is None else keys[kept]
    if keys.ndim != 1 or missing(keys).any():
        raise ValueError(f"{name} must be one column with no missing values.")
    own, inverse = np.unique(keys.astype(str) if keys.dtype == object else keys, return_inverse=True)
    every = np.unique(np.concatenate([part for part in peers.gather(own) if len(part)]))
    return np.searchsorted(every, own)[inverse]
