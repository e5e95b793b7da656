"""What the loop asks of a learner."""

from typing import Protocol, TypeVar

from stagewise.runtime.arrays import Array

Weak = TypeVar("Weak")


class Learner(Protocol[Weak]):
    """Prepared once for given rows and weights. Rows of weight zero are scored but never fitted.

    Every array has shape (outputs, rows). Derivatives come unweighted: the learner applies its weights.
    """

    def fit(self, gradient: Array, hessian: Array) -> Weak | None:
        """Fit one weak model to -gradient / hessian, or return None when nothing is left to fit."""

    def add(self, weak: Weak, size: float, scores: Array) -> None:
        """Add `size` times the values of the model just fitted to `scores`, in place."""
