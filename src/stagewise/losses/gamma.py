"""The Gamma deviance, for positive amounts."""

from stagewise.losses.tweedie import TweedieLoss


class GammaLoss(TweedieLoss):
    name = "gamma"

    def __init__(self) -> None:
        super().__init__(power=2)
