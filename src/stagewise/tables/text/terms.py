"""The terms of a text: its words, its pairs of words, and the character n-grams of its words."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CHARACTERS = 10_000
"""Only so much of a text is read, which bounds the time for a row."""
_GRAM_LENGTHS = (3, 4)  # with the spaces around a word; shorter ones cost time and add nothing
_WORD_WEIGHT = 2.0  # a word has about a dozen n-grams, which would otherwise drown it
_CHUNK_TEXTS = 20_000  # bounds the vectorizers' dictionaries, and the product of the two factors
# Each of these is a word by itself: punctuation, symbols and emoji; and kana and ideographs, which are
# written without spaces. Any other run of characters is one word, since `\w` would cut Indic and Thai
# words at their vowels.
_SIGNS = r"!-/:-@\[-`{-~\xa1-\xbf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u303f\U0001f000-\U0001faff"
_SYLLABLES = r"\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
WORD_PATTERN = rf"[{_SIGNS}{_SYLLABLES}]|[^\s{_SIGNS}{_SYLLABLES}]+"


def normalized(text: str) -> str:
    """The start of a text, in one letter case and one Unicode form."""
    return unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold()


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """A matrix of texts by terms, held as the product of `texts` by tokens and `tokens` by terms.

    A token is a word or a pair. Each word's n-grams are then listed once, and not in every text that has
    the word, which makes products several times quicker.
    """

    texts: "csr_array"
    tokens: "csr_array"

    @property
    def shape(self) -> tuple[int, int]:
        return self.texts.shape[0], self.tokens.shape[1]

    def times(self, by_term: Array) -> Array:
        return self.texts @ (self.tokens @ by_term)

    def transposed_times(self, by_text: Array) -> Array:
        return self.tokens.T @ (self.texts.T @ by_text)

    def take(self, texts: Array) -> "TermMatrix":
        """The rows of some texts."""
        return TermMatrix(self.texts[texts], self.tokens)

    def chunks(self) -> Iterator[tuple[slice, "csr_array"]]:
        """The product itself, some rows at a time."""
        for start in range(0, self.shape[0], _CHUNK_TEXTS):
            span = slice(start, start + _CHUNK_TEXTS)
            yield span, self.texts[span] @ self.tokens

    def occurrences(self, counts: Array) -> Array:
        """For each term, the sum of the rows of `counts` of the texts that have it."""
        total = np.zeros((self.shape[1], counts.shape[1]), np.float32)
        for span, chunk in self.chunks():
            chunk.data[:] = 1
            total += chunk.T @ counts[span].astype(np.float32)
        return total

    def weighted(self, weights: Array) -> "TermMatrix":
        """Multiply each term by its weight, and scale each text to length 1."""
        tokens = self.tokens.copy()
        tokens.data *= weights[tokens.indices]
        lengths = np.zeros(self.shape[0], np.float32)
        for span, chunk in TermMatrix(self.texts, tokens).chunks():
            chunk.data = np.square(chunk.data, dtype=np.float64)
            lengths[span] = np.sqrt(chunk.sum(axis=1))
        texts = self.texts.copy()
        texts.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(texts.indptr))
        return TermMatrix(texts, tokens)


@record("vocabulary", "words grams weights")
@dataclass(frozen=True, eq=False)
class Vocabulary(Cached):
    """The terms that a model knows: `words`, pairs among them, and then `grams`. Each has a TF-IDF weight."""

    words: tuple[str, ...]
    grams: tuple[str, ...]
    weights: Array

    def __post_init__(self) -> None:
        for terms in self.words, self.grams:
            if not isinstance(terms, tuple) or set(map(type, terms)) - {str}:
                raise ValueError("a vocabulary has terms that are not text")
        expect(self.weights, "the weights of terms", np.float32, len(self.words) + len(self.grams))

    @classmethod
    def empty(cls) -> "Vocabulary":
        return cls((), (), np.empty(0, np.float32))

    @classmethod
    def learn(cls, texts: Sequence[str], records: Array, most: int) -> tuple["Vocabulary", TermMatrix]:
        """The `most` commonest terms that two records or more have, and the matrix of these texts.

        `records` says how many records have each text.
        """
        from scipy import sparse

        counts, tokens = _count_tokens(texts)
        spelled, grams = _count_grams(tokens)
        itself = sparse.eye_array(len(tokens), dtype=np.float32, format="csr")
        every = TermMatrix(counts, sparse.hstack([itself, spelled], format="csr"))
        in_records, in_texts = every.occurrences(np.column_stack([records, records > 0])).T
        commonest = np.argsort(-in_records, kind="stable")[:most]
        kept = np.zeros(len(in_records), bool)
        kept[commonest] = in_records[commonest] > 1
        weights = 1 + np.log((1 + len(texts)) / (1 + in_texts))
        weights[: len(tokens)] *= _WORD_WEIGHT
        vocabulary = cls(
            tuple(compress(tokens, kept)),
            tuple(compress(grams, kept[len(tokens) :])),
            weights[kept].astype(np.float32),
        )
        return vocabulary, _without_idle_tokens(counts, every.tokens[:, kept]).weighted(vocabulary.weights)

    def matrix(self, texts: Sequence[str]) -> TermMatrix:
        """The TF-IDF matrix of any texts."""
        from scipy import sparse

        starts = range(0, max(len(texts), 1), _CHUNK_TEXTS)
        parts = [self._counts(texts[start : start + _CHUNK_TEXTS]) for start in starts]
        if len(parts) == 1:
            return parts[0].weighted(self.weights)
        counts = sparse.block_diag([part.texts for part in parts], format="csr")
        tokens = sparse.vstack([part.tokens for part in parts], format="csr")
        return TermMatrix(counts, tokens).weighted(self.weights)

    def _counts(self, texts: Sequence[str]) -> TermMatrix:
        from scipy import sparse

        counts, tokens = _count_tokens(texts)
        spelled, grams = _count_grams(tokens)
        parts = [_selection(tokens, self._word_numbers), spelled @ _selection(grams, self._gram_numbers)]
        return _without_idle_tokens(counts, sparse.hstack(parts, format="csr"))

    @cached_property
    def _word_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _gram_numbers(self) -> dict[str, int]:
        return {gram: number for number, gram in enumerate(self.grams)}


def _without_idle_tokens(counts: "csr_array", tokens: "csr_array") -> TermMatrix:
    """Drop the tokens that have no term. Sorted entries make a text's sums the same in any batch."""
    active = np.flatnonzero(np.diff(tokens.indptr))
    return TermMatrix(counts[:, active].sorted_indices(), tokens[active].sorted_indices())


def _selection(found: Sequence[str], numbers: dict[str, int]) -> "csr_array":
    """A matrix with a 1 in each row whose term has a number, in that column."""
    from scipy import sparse

    columns = np.array([numbers.get(term, -1) for term in found], np.int32)
    rows = np.flatnonzero(columns >= 0).astype(np.int32)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, columns[rows])), shape=(len(found), len(numbers)))


def _count_tokens(texts: Sequence[str]) -> tuple["csr_array", list[str]]:
    """One plus the logarithm of how often each text has each word and pair; and those, sorted."""
    counts, tokens = _count(list(map(normalized, texts)), token_pattern=WORD_PATTERN, ngram_range=(1, 2))
    counts.data = 1 + np.log(counts.data)
    return counts, tokens


def _count_grams(tokens: Sequence[str]) -> tuple["csr_array", list[str]]:
    """How often each word has each n-gram, and those, sorted. A pair has none of its own."""
    from scipy import sparse

    words = [token for token in tokens if " " not in token]
    counts, grams = _count(words, analyzer="char_wb", ngram_range=_GRAM_LENGTHS)
    places = _selection(tokens, {word: number for number, word in enumerate(words)})
    return sparse.csr_array(places @ counts), grams


def _count(texts: Sequence[str], **settings: object) -> tuple["csr_array", list[str]]:
    from scipy import sparse
    from sklearn.feature_extraction.text import CountVectorizer

    if not any(text.strip() for text in texts):  # the vectorizer refuses to find nothing
        return sparse.csr_array((len(texts), 0), dtype=np.float32), []
    vectorizer = CountVectorizer(lowercase=False, dtype=np.float32, **settings)
    counts = sparse.csr_array(vectorizer.fit_transform(texts))
    return counts, sorted(vectorizer.vocabulary_)
