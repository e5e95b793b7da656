"""`stagewise fit --scheduler`: the workers of a Dask cluster read the files, and keep the rows."""

import logging.handlers
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from stagewise.cli.reading import Reading, survey
from stagewise.cli.roles import Roles
from stagewise.cli.training import Training
from stagewise.io.files import TableFile
from stagewise.runtime.extras import require
from stagewise.runtime.notes import note
from stagewise.tables.schema import Schema, as_vector, union
from stagewise.tasks.base import by_row

WAIT_SECONDS = 20  # time for a scheduler to start, while a wrong address still fails soon

Part = dict[str, Any]
"""One file's rows, as pandas objects under the names of `Training`'s fields. Empty if it has none."""


@dataclass(frozen=True)
class _Spread(Training):
    """Dask collections, with a partition for each of the futures in `parts`."""

    client: Any = None
    parts: list[Any] = field(default_factory=list)

    def schema(self) -> Schema | None:
        return union(
            self.client.gather(self.client.map(_schema, self.parts, declared=self.reading.categorical))
        )


@contextmanager
def training_on(address: str, file: TableFile, roles: Roles) -> Iterator[Training]:
    """Connect, and yield the arguments of `fit`. Every worker must see the files under the same paths."""
    distributed = require("distributed", "dask")
    from stagewise.distributed.pauses import reporting_pauses

    try:
        client = distributed.Client(address, timeout=WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        with client:
            try:
                client.wait_for_workers(1, WAIT_SECONDS)
            except TimeoutError:
                raise OSError(f"The scheduler has no workers. Start one: dask worker {address}") from None
            with reporting_pauses(client):
                training = _load(client, file, roles)
            yield training
    except (RuntimeError, distributed.KilledWorker) as error:
        raise OSError(f"The cluster failed: {error}") from error


def _load(client: Any, file: TableFile, roles: Roles) -> Training:
    import dask
    import dask.dataframe as dd

    surveyed = client.submit(_survey, file, roles, pure=False)
    reading, remarks = surveyed.result()
    for remark in remarks:
        note(remark)
    futures = client.map(_read, range(len(file.paths)), surveyed=surveyed)
    outlines = client.gather(client.map(_outline, futures))
    filled = [(future, *outline) for future, outline in zip(futures, outlines, strict=True) if outline[0]]
    parts, _, blanks = map(list, zip(*filled, strict=True))
    collections = {
        name: dd.from_delayed(
            [dask.delayed(operator.getitem)(part, name) for part in parts], blank, verify_meta=False
        )
        for name, blank in blanks[0].items()
    }
    return _Spread(reading, **collections, client=client, parts=parts)


def _survey(file: TableFile, roles: Roles) -> tuple[Reading, list[str]]:
    """One worker passes over all files, just as a local fit does, and brings back its remarks."""
    logger = logging.getLogger("stagewise")
    remarks = logging.handlers.BufferingHandler(10_000)
    logger.addHandler(remarks)
    try:
        return survey(file, roles), [record.getMessage() for record in remarks.buffer]
    finally:
        logger.removeHandler(remarks)


def _read(number: int, surveyed: tuple[Reading, list[str]]) -> Part:
    import pandas as pd

    def exactly(kind: pa.DataType) -> Any:  # pandas' own types would turn whole numbers with gaps into floats
        return None if pa.types.is_floating(kind) or pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)

    reading = surveyed[0]
    roles = surveyed[0].roles
    batches = reading.batches([*reading.features, *roles.apart], reading.file.part(number))
    if not (found := list(filter(len, batches))):
        return {}
    table = reading.respelled(pa.concat_tables(found))
    y = reading.target(table)
    classes = reading.classes
    vectors = {
        "y": by_row(y) if classes is None else classes[y[0]],
        "sample_weight": roles.weights(table),
        "groups": as_vector(table[roles.group]) if roles.group else None,
    }
    return {
        "X": table.select(reading.features).to_pandas(types_mapper=exactly, ignore_metadata=True),
        **{
            name: pd.DataFrame(values).squeeze(axis=1)
            for name, values in vectors.items()
            if values is not None
        },
    }


def _outline(part: Part) -> tuple[int, Part]:
    return len(part.get("X", ())), {name: values.iloc[:0].copy() for name, values in part.items()}


def _schema(part: Part, declared: list[str]) -> Schema:
    return Schema.infer(part["X"], declared)
