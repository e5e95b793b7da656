"""The one loop, its stopping rules, folds and the blend."""
