"""The Gamma deviance, for positive amounts."""

from stagewise.losses.tweedie import TweedieLoss
from stagewise.storage.registry import record


@record("gamma_loss")
class GammaLoss(TweedieLoss):
    name = "gamma"

    def __init__(self) -> None:
        super().__init__(power=2)
