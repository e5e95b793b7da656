"""Losses: each owns its link, derivatives, starting value and valid targets."""

import functools
import pkgutil
from importlib import import_module

from stagewise.losses.base import Loss
from stagewise.losses.huber import HuberLoss
from stagewise.losses.tweedie import TweedieLoss

__all__ = ["HuberLoss", "Loss", "TweedieLoss", "named_losses"]


@functools.cache
def named_losses() -> dict[str, type[Loss]]:
    """The regression losses: every class in this package's files that has a `name`."""
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    kinds = [kind for module in modules for kind in vars(module).values() if isinstance(kind, type)]
    return {vars(kind)["name"]: kind for kind in kinds if issubclass(kind, Loss) and "name" in vars(kind)}
