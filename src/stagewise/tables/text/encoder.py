"""The features of a text: its length, its topics and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record
from stagewise.tables.text.terms import TermMatrix, Vocabulary

if TYPE_CHECKING:
    import pyarrow as pa


@record("text_encoder", "vocabulary topics coefficients strongest")
@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Projects a text's TF-IDF vector on `topics` and on `coefficients`. Both have a row for each term.

    The topics are the leading singular vectors of the training texts. The coefficients are those of a
    linear model of the target, with a column for each output.
    """

    vocabulary: Vocabulary
    topics: Array
    coefficients: Array
    strongest: tuple[str, ...] = ()
    """Common words that move the scores most."""

    def __post_init__(self) -> None:
        if not isinstance(self.vocabulary, Vocabulary) or set(map(type, self.strongest)) - {str}:
            raise ValueError("the words of a text column are not valid")
        terms = len(self.vocabulary.weights)
        expect(self.topics, "the topics", np.float32, terms, None)
        expect(self.coefficients, "the coefficients of terms", np.float32, terms, None)

    @property
    def outputs(self) -> int:
        return int(self.coefficients.shape[1])

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the features."""
        topics = [f"topic_{number}" for number in range(self.topics.shape[1])]
        scores = ["score"] if self.outputs == 1 else [f"score_{number}" for number in range(self.outputs)]
        return ("length", *topics, *scores)

    def pruned(self, used: Array) -> "TextEncoder":
        """An encoder with as many features, which knows no term unless a `used` feature needs them."""
        if used[1:].any():
            return self
        return TextEncoder(Vocabulary.empty(), self.topics[:0], self.coefficients[:0])

    def encode(self, values: "pa.Array") -> Array:
        """An array with a row for each feature."""
        texts, codes = distinct_texts(values)
        matrix = self.vocabulary.matrix(texts)
        return np.hstack([self.describe(texts, matrix), matrix.times(self.coefficients)])[codes].T

    def describe(self, texts: Sequence[str], matrix: TermMatrix) -> Array:
        """For each text, the features that owe nothing to the targets: its length and its topics."""
        lengths = np.array([len(text.strip()) for text in texts], np.float32)
        return np.column_stack([lengths, matrix.times(self.topics)])

    def scores(self, texts: Sequence[str]) -> Array:
        """Shape (texts, outputs)."""
        return self.vocabulary.matrix(texts).times(self.coefficients)


def distinct_texts(values: "pa.Array") -> tuple[list[str], Array]:
    """The distinct texts of an array, and each cell's number among them. A missing text is an empty one."""
    import pyarrow as pa

    from stagewise.tables.values import to_keys

    coded = to_keys(values).cast(pa.large_string()).fill_null("").dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()
