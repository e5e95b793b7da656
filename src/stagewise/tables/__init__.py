"""Dataframes and arrays to features: schema, categories, dates."""
