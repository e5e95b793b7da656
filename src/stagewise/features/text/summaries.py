"""What stands out in a column of text: its topics and its strongest words."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.privacy import MIN_ROWS
from stagewise.tables.text.terms import TermMatrix, Vocabulary

_LEAST_TEXTS_PER_TOPIC = 50  # so that a topic describes many texts, and none can be read back from it
# Each topic slows the trees, and only many texts repay more than a few.
_FEW_TOPICS = 8
_MOST_TOPICS = 24
_TEXTS_PER_TOPIC = 400
_POWER_STEPS = 2
_STRONGEST_WORDS = 20


def find_topics(matrix: TermMatrix) -> Array:
    """About the leading right singular vectors, by subspace iteration. Shape (terms, topics)."""
    texts, terms = matrix.shape
    wanted = int(np.clip(texts // _TEXTS_PER_TOPIC, _FEW_TOPICS, _MOST_TOPICS))
    count = min(wanted, texts // _LEAST_TEXTS_PER_TOPIC, terms)
    if not count:
        return np.empty((terms, 0), np.float32)
    by_text = np.random.default_rng(0).standard_normal((texts, 2 * count), np.float32)
    for _ in range(_POWER_STEPS):
        by_text = np.linalg.qr(matrix.times(matrix.transposed_times(by_text)))[0]
    directions = np.linalg.svd(matrix.transposed_times(by_text), full_matrices=False)[0]
    return np.ascontiguousarray(directions[:, :count], np.float32)


def strongest_words(vocabulary: Vocabulary, coefficients: Array, records: Array) -> tuple[str, ...]:
    """The common words that score furthest from zero as a text of their own. `records` counts each term."""
    common = [at for at, word in enumerate(vocabulary.words) if records[at] >= MIN_ROWS and " " not in word]
    words = [vocabulary.words[at] for at in common]
    sizes = np.abs(vocabulary.matrix(words).times(coefficients)).max(axis=1)
    strength = sizes * np.log(records[common])  # a word in more rows matters more
    return tuple(words[at] for at in np.argsort(-strength, kind="stable")[:_STRONGEST_WORDS])
