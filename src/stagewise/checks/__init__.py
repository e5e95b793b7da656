"""What a model says of itself and of new rows: findings, importances, warnings and drift."""
