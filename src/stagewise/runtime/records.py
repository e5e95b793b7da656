"""What the dataclasses of a fitted model share."""

from dataclasses import fields
from typing import Any


class Cached:
    """A dataclass whose cached properties stay out of pickles."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
