"""JSON Lines, or one array of objects. A key may be absent from any object, and text stays text."""

import json
from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain, groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from stagewise.io import spool, streams
from stagewise.io.options import ReadOptions
from stagewise.io.streams import Block

_LARGEST_EXACT = 2**53  # a float rounds whole numbers past this one


class JsonLines:
    """Opening the file reads it through, because any line may bring a new key."""

    separator: str | None = None

    def __init__(self, path: Path, options: ReadOptions, alone: bool = False) -> None:
        """If the file is `alone` in its table and small, its rows are kept, which saves a second reading."""
        self.path = path
        self.encoding = options.encoding
        self.remarks: list[str] = []
        self._kept = spool.Spool(spills=False)
        schemas: dict[pa.Schema, None] = {}  # in the order of the file
        for table in self._parse_file():
            schemas[table.schema] = None
            if alone:
                self._kept.append(table)
        self.schemas = list(schemas)
        if not any(self.schemas):
            raise ValueError("It is empty.")

    def __getstate__(self) -> dict[str, object]:
        """A worker of a cluster reads the file for itself."""
        return vars(self) | {"_kept": spool.Spool(spills=False)}

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """All rows, with the keys that each batch has."""
        if len(self._kept):
            return (self._kept[number] for number in range(len(self._kept)))
        return self._parse_file()

    def _parse_file(self) -> Iterator[pa.Table]:
        blocks = streams.read_blocks(self.path, self.encoding, streams.BLOCK_BYTES)
        if (first := next(blocks, None)) is None:
            return
        if first.data.lstrip().startswith(b"["):
            yield _from_objects(json.loads(b"".join(block.data for block in chain([first], blocks))))
            return
        (table,) = _joined([(first, _parse(first))])
        yield table
        parse = partial(_parse, text_keys=[field.name for field in table.schema if field.type == pa.string()])
        for batch in streams.parse_in_batches(parse, blocks, streams.BLOCK_BYTES):
            yield from _joined([(block, future.result()) for block, future in batch])


def _joined(parsed: list[tuple[Block, pa.Table]]) -> Iterator[pa.Table]:
    """One table for each run of blocks with the same types. Python reads again what Arrow has rounded."""
    for _, run in groupby(parsed, lambda pair: pair[1].schema):
        blocks, tables = zip(*run, strict=True)
        table = pa.concat_tables(tables)
        ranges = (pc.min_max(column) for column in table.columns if column.type == pa.float64())
        if any(abs(end.as_py() or 0) >= _LARGEST_EXACT for ends in ranges for end in ends.values()):
            table = _parse_with_python(reduce(Block.followed_by, blocks))
        yield table


def _parse(block: Block, text_keys: list[str] | None = None) -> pa.Table:
    """Arrow parses six times as fast as Python, but takes no key with both numbers and text."""
    try:
        return _parse_with_arrow(block, text_keys or [])
    except pa.ArrowInvalid:
        return _parse_with_python(block)


def _parse_with_arrow(block: Block, text_keys: list[str]) -> pa.Table:
    table = arrow_json.read_json(
        pa.py_buffer(block.data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
        arrow_json.ParseOptions(explicit_schema=pa.schema(dict.fromkeys(text_keys, pa.string()))),
    )
    if dates := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
        return _parse_with_arrow(block, text_keys + dates).select(table.column_names)
    return table


def _parse_with_python(block: Block) -> pa.Table:
    objects = []
    for number, line in enumerate(block.data.decode().split("\n"), block.first_line):
        try:
            objects += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"Line {number} is not valid JSON: {error.msg}.") from None
    return _from_objects(objects)


def _from_objects(objects: list[dict[str, object]]) -> pa.Table:
    if not all(isinstance(item, dict) for item in objects):
        raise ValueError("Each row must be a JSON object, from column names to values.")
    keys = dict.fromkeys(chain.from_iterable(objects))
    return pa.table({key: _column([item.get(key) for item in objects]) for key in keys})


def _column(cells: list[object]) -> pa.Array:
    """The cells in their own type if one holds them all exactly, and otherwise as text."""
    types = set(map(type, cells)) - {type(None)}
    largest = max((abs(cell) for cell in cells if isinstance(cell, int)), default=0)
    exact = largest <= _LARGEST_EXACT if float in types else largest < 2**63
    if types <= {bool} or (types <= {int, float} and exact):
        return pa.array(cells, from_pandas=True)
    text = (cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells)
    return pa.array(text, pa.string())
