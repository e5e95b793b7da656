"""The model file, as arrays and JSON. Knows no estimator."""
