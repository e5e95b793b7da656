"""Shapley values, and the table of trees."""
