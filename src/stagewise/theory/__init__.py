"""Angular spans, and the bounds and limits of boosting that follow from them."""

from stagewise.theory.atoms import (
    cell_atoms,
    expert_atoms,
    orthant_atoms,
    step_atoms,
    stump_atoms,
    tree_atoms,
)
from stagewise.theory.bounds import (
    classification_error_bounds,
    nearest_neighbour_rounds,
    oracle_bound,
    oracle_risk,
    regression_error_bounds,
    residual_bound,
    sparse_risk,
    training_error_bound,
)
from stagewise.theory.kernels import equivalent_kernel, residual_factor
from stagewise.theory.limits import (
    bayes_error,
    cell_log_odds,
    cells_per_axis,
    classification_limit,
    quantized_rate,
    regression_limit,
)
from stagewise.theory.spans import angular_span, span_bounds

__all__ = [
    "angular_span",
    "bayes_error",
    "cell_atoms",
    "cell_log_odds",
    "cells_per_axis",
    "classification_error_bounds",
    "classification_limit",
    "equivalent_kernel",
    "expert_atoms",
    "nearest_neighbour_rounds",
    "oracle_bound",
    "oracle_risk",
    "orthant_atoms",
    "quantized_rate",
    "regression_error_bounds",
    "regression_limit",
    "residual_bound",
    "residual_factor",
    "span_bounds",
    "sparse_risk",
    "step_atoms",
    "stump_atoms",
    "training_error_bound",
    "tree_atoms",
]
