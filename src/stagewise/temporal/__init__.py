"""Time: forward folds, and what a model may say of rows later than its training period."""
