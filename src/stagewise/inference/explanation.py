"""Shapley values as the object that the library shap draws."""

from typing import Any

import numpy as np

from stagewise.explain.reasons import first_features, readable_cells
from stagewise.inference.predictor import Predictor
from stagewise.runtime.extras import require
from stagewise.tables.values import spell

_SECONDS_IN_A_YEAR = 365.2425 * 86400


def shap_explanation(predictor: Predictor, X: object, offset: object) -> Any:
    """A `shap.Explanation`. Its `data` are numbers for axes and colours, and `display_data` the cells."""
    shap = require("shap", "shap")
    schema = predictor.schema
    matrix = predictor.encode(X)
    values = predictor.shapley_values(matrix, offset)
    names = [column.name for column in schema.columns]
    data = first_features(schema, matrix)
    cells = readable_cells(schema, X, matrix)
    for position, column in schema.special.items():
        if column.kind == "datetime":
            data[:, position] = 1970 + data[:, position] / _SECONDS_IN_A_YEAR
        elif column.kind == "category":
            text = ["(missing)" if cell is None else spell(cell) for cell in cells[:, position]]
            cells[:, position] = text
            # shap needs a number for each text. The model's levels come first, in their order.
            levels = np.nan_to_num(data[:, position], nan=len(column.levels))
            spellings = np.unique(text, return_inverse=True)[1]
            data[:, position] = np.unique(levels * len(text) + spellings, return_inverse=True)[1]

    if (shift := predictor.given_offset(offset, len(data))) is not None:
        names.append("offset")
        data = np.column_stack([data, shift.mean(axis=0)])
        cells = np.column_stack([cells, data[:, -1]])
    outputs = None
    if values.shape[2] == 1:
        values = values[:, :, 0]
    else:
        outputs = predictor.task.output_names([f"y{number}" for number in range(predictor.task.targets)])
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1],
        data=data,
        display_data=cells,
        feature_names=names,
        output_names=outputs,
    )
