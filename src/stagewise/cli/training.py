"""From a file to the arguments of `fit`. A large table is never whole in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.cli.expected import Expected
from stagewise.cli.labelled import Batch, labelled_batches
from stagewise.cli.reading import Reading, survey
from stagewise.cli.roles import Roles, times
from stagewise.fitting.arguments import Pieces
from stagewise.fitting.offsets import OffsetColumns
from stagewise.io.files import TableFile
from stagewise.io.spool import Spool
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema, union
from stagewise.tables.values import from_arrow, to_keys


class _Rows(Pieces):
    """Some columns of the rows to fit: from the spool or, if it has none, from the file."""

    def __init__(self, reading: Reading, spool: Spool, names: list[str]) -> None:
        self.reading = reading
        self.spool = spool
        self.names = names
        self.shape = reading.rows, len(names)

    def __iter__(self) -> Iterator[pa.Table]:
        batches = self.spool if len(self.spool) else self.reading.batches(self.names)
        for batch in filter(len, batches):
            yield self.reading.respelled(batch.select(self.names))
        pa.default_memory_pool().release_unused()


@dataclass(frozen=True)
class Training:
    """The arguments of `fit`."""

    reading: Reading
    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None

    def schema(self) -> Schema | None:
        pieces = self.X if isinstance(self.X, Pieces) else [self.X]
        return union(Schema.infer(piece, self.reading.categorical) for piece in pieces)

    def expected(self) -> Expected:
        """Say what the model will expect of a file, once it is fitted."""
        reading = self.reading
        roles = reading.roles
        labels = reading.classes
        if reading.task == "classification" and labels is None:  # several columns of labels
            labels = np.arange(len(roles.targets))
        positions = {role: reading.features.index(name) for role, name in roles.offset_columns.items()}
        schema = self.schema()
        assert schema is not None  # a file without rows has been refused
        return Expected(schema, reading.source, OffsetColumns(**positions), labels)


def load_training(file: TableFile, roles: Roles) -> Training:
    """Settle how the file is read, and take the columns that have a role into memory."""
    spool = Spool(spills=not file.typed)
    reading = survey(file, roles, spool)
    X = _Rows(reading, spool, reading.features)
    if roles.time and roles.time not in reading.features:
        X.times = np.concatenate([times(batch, roles.time) for batch in _Rows(reading, spool, [roles.time])])
    small = len(spool) and spool.in_memory and X.times is None
    return Training(reading, next(iter(X)) if small else X, **_vectors(reading, spool))


def load_validation(training: Training, file: TableFile) -> Batch:
    """Read an `eval_set` into memory, as `stagewise evaluate` would read it."""
    roles = training.reading.roles
    targets = file.find(*roles.targets)
    weight = file.find(roles.weight)[0] if roles.weight else None
    expected = training.expected()
    try:
        batches = labelled_batches(expected, file, targets, weight, roles.skip_unlabelled)
        X, *vectors = zip(*batches, strict=True)
    except ValueError as error:
        raise ValueError(f"--validation: {error}") from None
    y, *others = (None if parts[0] is None else np.concatenate(parts) for parts in vectors)
    assert y is not None
    return Batch(pa.concat_tables(X), y, *others)


def _vectors(reading: Reading, spool: Spool) -> dict[str, Any]:
    roles = reading.roles
    readers = {"y": reading.target, "sample_weight": roles.weights}
    names = [name for name in roles.apart if name != roles.group]
    vectors: dict[str, Any] = _collect(readers, _Rows(reading, spool, names), reading.rows)
    y = vectors["y"]
    classes = reading.classes
    if classes is not None:  # a byte or two a row, whatever the labels are
        vectors["y"] = pa.DictionaryArray.from_arrays(y[0], pa.array(classes))
    else:
        vectors["y"] = y[0] if len(y) == 1 else y.T
    if roles.group:
        keys = pa.chunked_array(to_keys(from_arrow(b[0])) for b in _Rows(reading, spool, [roles.group]))
        vectors["groups"] = pc.index_in(keys, pc.unique(keys).sort()).to_numpy()
    return vectors


def _collect(
    readers: Mapping[str, Callable[[pa.Table], Array | None]], batches: Iterable[pa.Table], rows: int
) -> dict[str, Array]:
    """Each reader's values for all batches, end to end along the last axis, with no second copy."""
    arrays: dict[str, Array] = {}
    start = 0
    for batch in batches:
        if start + len(batch) > rows:
            break
        for name, read in readers.items():
            if (values := read(batch)) is not None:
                if name not in arrays:
                    arrays[name] = np.empty((*values.shape[:-1], rows), values.dtype)
                arrays[name][..., start : start + len(batch)] = values
        start += len(batch)
    if start != rows:
        raise ValueError("The table changed while it was being read.")
    return arrays
