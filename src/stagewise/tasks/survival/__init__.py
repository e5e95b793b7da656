"""Predicting the time to an event that some rows have not had yet."""
