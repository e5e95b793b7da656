"""Losses on the rows of a query."""
