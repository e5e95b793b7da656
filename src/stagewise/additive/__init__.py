"""Fitting additive models: the booster, the choice of pairs, and the steps of a whole fit."""
