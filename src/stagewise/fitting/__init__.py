"""The steps of a fit around the boosting: from the user's arguments to a dataset, and on to summaries."""
