"""Fitted models of tables: a base score, derived features and a list of components."""
