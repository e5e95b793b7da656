"""Importing the optional parts."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module}, which comes with the extra '{extra}'. "
            f'In the stagewise checkout, run: pip install ".[{extra}]"'
        ) from error
