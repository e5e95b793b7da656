"""Which estimators the ONNX export and the report take."""

from sklearn.utils.validation import check_is_fitted

from stagewise.estimators.base import TableEstimator


def check_table_model(model: object, action: str) -> None:
    """Raise unless this is a fitted estimator of tables, saying that it cannot do `action`."""
    if not isinstance(model, TableEstimator):
        raise TypeError(
            f"{type(model).__name__} cannot {action}. Only StagewiseRegressor, StagewiseClassifier, "
            "AdditiveRegressor, AdditiveClassifier, "
            "GradientBoostingRegressor and GradientBoostingClassifier can."
        )
    check_is_fitted(model)
