"""Columns of text: recognising them, and turning their words into features."""
