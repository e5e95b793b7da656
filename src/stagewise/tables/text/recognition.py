"""Telling words from codes, by their look alone."""

import re
from collections.abc import Sequence

_GLANCED_TEXTS = 500
_GLANCED_CHARACTERS = 200
_LEAST_LETTER_BYTES = 4  # on average: four Latin letters, or two of most other scripts
_NUMBER = re.compile(r"\d+")


def looks_like_words(texts: Sequence[str]) -> bool:
    """Whether distinct texts are mostly letters, and differ in more than their numbers.

    That rules out serial numbers, hexadecimal ids, dates, short codes and names such as "store 12".
    """
    sample = _glance(texts)
    joined = "".join(sample)
    letters = len("".join(filter(str.isalpha, joined)).encode())
    digits = sum(map(str.isdigit, joined))
    if letters < max(digits, _LEAST_LETTER_BYTES * len(sample)):
        return False
    return len({_NUMBER.sub("", text) for text in sample}) > 1


def looks_like_phrases(texts: Sequence[str]) -> bool:
    """Whether texts look like words, and most have several: unlike e-mail addresses and user names."""
    sample = _glance(texts)
    several = [" " in text.strip() or not text.isascii() for text in sample]  # some scripts use no spaces
    return 2 * sum(several) > len(sample) and looks_like_words(texts)


def _glance(texts: Sequence[str]) -> list[str]:
    """The starts of some texts, evenly spaced."""
    return [text[:_GLANCED_CHARACTERS] for text in texts[:: 1 + len(texts) // _GLANCED_TEXTS]]
