"""A LETOR file: SVMlight's lines of `label qid:QUERY 1:VALUE 2:VALUE ... # comment`."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stagewise.io.options import ReadOptions
from stagewise.io.streams import BATCH_BYTES, open_text, read_blocks
from stagewise.runtime.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

LABEL = "label"
QUERY = "qid"
MOST_FEATURES = 10_000
"""The table is dense, so a file of sparse words does not fit."""
_BATCH_CELLS = 2**22
_SNIFFED_CHARACTERS = 2**16
_FIRST_ROW = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*[-+.\deE]+[ \t]+qid:\d+(?:[ \t]+\d+:|[ \t]*[#\n])")


def is_letor(path: Path, options: ReadOptions) -> bool:
    """Whether the first row reads as LETOR's. Such files have no extension of their own."""
    with open_text(path, options.encoding or "latin-1") as stream:
        return _FIRST_ROW.match(stream.read(_SNIFFED_CHARACTERS)) is not None


class Letor:
    """The columns are `label`, `qid`, and `f1`, `f2` and so on by the file's own numbers."""

    separator: str | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding
        self.remarks: list[str] = []
        numbers: set[int] = set()
        for features, _, _ in self._blocks():
            numbers.update(np.unique(features.indices).tolist())
            if len(numbers) > MOST_FEATURES:
                raise ValueError(
                    f"It has over {MOST_FEATURES:,} features. In Python, fit to the sparse matrix that "
                    "sklearn.datasets.load_svmlight_file gives."
                )
        floats = {name: pa.float64() for name in map("f{}".format, sorted(numbers))}
        self.schemas = [pa.schema({LABEL: pa.float64(), QUERY: pa.int64(), **floats})]

    @staticmethod
    def implies(name: str) -> bool:
        """Whether this names a feature. The format leaves zeros out, so every file has every feature."""
        return re.fullmatch(r"f(0|[1-9]\d{0,8})", name) is not None

    def _blocks(self) -> Iterator[tuple["csr_matrix", Array, Array]]:
        """The features, labels and queries of each block of lines."""
        from sklearn.datasets import load_svmlight_file

        for block in read_blocks(self.path, self.encoding, BATCH_BYTES):
            lines = f"lines {block.first_line:,} to {block.first_line + block.lines - 1:,}"
            try:
                rows = load_svmlight_file(io.BytesIO(block.data), zero_based=True, query_id=True)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"One of {lines} is not in the LETOR format: {error}") from error
            features, labels, queries = rows
            if len(queries) != len(labels):
                raise ValueError(f"{len(labels) - len(queries):,} of {lines} have no qid.")
            yield features, labels, queries

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """The labels, the queries, and the named features."""
        wanted = list(filter(self.implies, names))
        numbers = [int(name[1:]) for name in wanted]
        step = max(1, _BATCH_CELLS // max(1, len(wanted)))
        for features, labels, queries in self._blocks():
            features.resize(len(labels), max(numbers, default=0) + 1)
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                columns = features[rows][:, numbers].toarray(order="F").T
                yield pa.table([labels[rows], queries[rows], *columns], [LABEL, QUERY, *wanted])
