"""Componentwise boosting: a sum of terms, each in one feature or two."""
