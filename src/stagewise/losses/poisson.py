"""The Poisson deviance, for counts."""

from stagewise.losses.tweedie import TweedieLoss
from stagewise.storage.registry import record


@record("poisson_loss")
class PoissonLoss(TweedieLoss):
    name = "poisson"

    def __init__(self) -> None:
        super().__init__(power=1)
