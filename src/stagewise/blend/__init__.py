"""The default model: members that are boosted on the same folds, and blended."""
