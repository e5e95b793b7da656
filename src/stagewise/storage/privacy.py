"""The limit that keeps single training rows out of model files and reports."""

MIN_ROWS = 5
"""The fewest rows that a stored or reported figure may summarise."""
