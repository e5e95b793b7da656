"""What `stagewise fit` noted about its file. A model saved from Python has no such notes."""

from collections.abc import Mapping
from typing import TypeVar

Note = TypeVar("Note")


def source_of(model: object) -> Mapping[str, object]:
    """Return a model's notes on its file."""
    source = getattr(model, "source_", None)
    return source if isinstance(source, dict) else {}


def noted(source: Mapping[str, object], key: str, kind: type[Note]) -> Note:
    """Return the note under `key`, or an empty `kind` if there is none of that type."""
    value = source.get(key)
    return value if isinstance(value, kind) else kind()
