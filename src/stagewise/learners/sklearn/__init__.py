"""scikit-learn's estimators as base systems."""
