"""Comparing text as a person would."""

import unicodedata


def fold(text: str) -> str:
    """What is left of a name or a level when letter case, outer spaces and Unicode form are ignored."""
    return unicodedata.normalize("NFKC", text).strip().casefold()
