"""Fitting and predicting on Dask collections. The modules here import Dask; this one does not."""

from typing import Any


def is_dask(value: Any) -> bool:
    """Whether this is a Dask collection."""
    kind = type(value)
    return hasattr(kind, "__dask_graph__") and kind.__module__.startswith("dask")
