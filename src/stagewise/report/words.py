"""The strongest words of each text column, as rows of a table."""

from typing import NamedTuple

import numpy as np

from stagewise.runtime.text import shortened
from stagewise.tables.schema import Schema


class WordRow(NamedTuple):
    word: str
    output: str
    score: float


def word_tables(schema: Schema, names: list[str]) -> dict[str, list[WordRow]]:
    """By column, each word with the output that it moves most, and its score as a text of its own."""
    tables = {}
    for column in schema.special.values():
        if column.text is None or not column.text.strongest:
            continue
        scores = column.text.scores(column.text.strongest)
        outputs = names[-column.text.outputs :]  # the one score of two classes is that of the second
        moved = np.abs(scores).argmax(axis=1)
        tables[column.name] = [
            WordRow(shortened(word), outputs[output], float(own[output]))
            for word, own, output in zip(column.text.strongest, scores, moved, strict=True)
        ]
    return tables
